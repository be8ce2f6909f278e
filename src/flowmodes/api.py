"""The Python API: the command line's configs and runs, without any Hydra in sight."""

import warnings
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from hydra.types import RunMode
from omegaconf import OmegaConf

from flowmodes.config import absolute, compose, config_errors, dotted_keys, to_plain
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.store import Source
from flowmodes.errors import FlowmodesError
from flowmodes.jobs import run_job, start_job
from flowmodes.models.decomposition import Decomposition
from flowmodes.reporting.scores import COLLAPSED
from flowmodes.runs.building import build_data, build_model
from flowmodes.runs.folder import Config, RunFolder
from flowmodes.runs.process import process_settings, resolve_threads
from flowmodes.runs.ranks import is_distributed
from flowmodes.runs.resuming import work_left
from flowmodes.runs.run import Run

GROUPS = ("data", "model", "network", "trainer", "callbacks", "experiment")
# Where a bare name is looked for, in this order.
SECTIONS = ("", "model.", "data.", "trainer.", "optimizer.", "network.")


def _plain(value: Any) -> Any:
    if isinstance(value, Path | date | np.datetime64):
        return str(value)
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic | np.ndarray) else value


def _dotted(config: Config, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings under their full keys. `latent_dim` is short for `model.latent_dim`."""
    known = set(dotted_keys(config))
    found: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            found |= _dotted(config, {f"{name}.{key}": item for key, item in value.items()})
            continue
        key = next((section + name for section in SECTIONS if section + name in known), None)
        # The Trainer has more arguments than its config lists, and checks them itself.
        if key is None and not name.startswith("trainer."):
            names = sorted({key.rsplit(".", 1)[-1] for key in known} - {"_target_", "name"})
            raise FlowmodesError(f"There is no setting `{name}`. The settings: {', '.join(names)}.")
        found[key or name] = _plain(value)
    return found


def _configure(
    source: Source | None, settings: dict[str, Any]
) -> tuple[Config, Source | None, str]:
    """The config, the data if it is not a store on disk, and the default run folder."""
    config_dir = settings.pop("config_dir", None)
    groups = {name: settings.pop(name) for name in GROUPS if isinstance(settings.get(name), str)}
    composed = compose([f"{name}={option}" for name, option in groups.items()], config_dir)
    if composed.hydra.mode == RunMode.MULTIRUN:
        raise FlowmodesError("That preset is a sweep. Run it with `flowmodes train`.")
    OmegaConf.set_struct(composed, False)
    with config_errors():
        for key, value in _dotted(to_plain(composed), settings).items():
            OmegaConf.update(composed, key, value, merge=False)
        config = to_plain(composed)
    if source is not None:
        on_disk = isinstance(source, str | Path)
        config["data"]["path"], source = (absolute(source), None) if on_disk else (None, source)
    if is_distributed(config):
        raise FlowmodesError("For several devices use `flowmodes train`, or `build` and a Trainer.")
    return config, source, composed.hydra.run.dir


def fit(source: Source | None = None, *, out: str | Path | None = None, **settings: Any) -> Run:
    """Fit a model to a Dataset or a store, by default the bundled urban flow, in a new run folder.

    `model`, `network`, `data` and `experiment` choose configs as on the command line. Any setting
    goes by its last name (`latent_dim=3`), or by section (`network={"width": 128}`).
    """
    config, source, default_folder = _configure(source, settings)
    run = start_job(RunFolder(out or default_folder), config, source)
    if not run.metrics["active"]:
        warnings.warn(COLLAPSED, stacklevel=2)
    return run


def build(source: Source | None = None, **settings: Any) -> tuple[Decomposition, FlowDataModule]:
    """The untrained model and the DataModule that `fit` would use, for your own Trainer."""
    config, source, _ = _configure(source, settings)
    with process_settings(resolve_threads(config, 1)):
        data = build_data(config, source)
        return build_model(config, data), data


def load(path: str | Path, trust: bool = False) -> Run:
    """Open a run folder. One that names a class outside flowmodes needs `trust`."""
    return Run(path, trust)


def resume(
    path: str | Path, source: Source | None = None, *, trust: bool = False, **settings: Any
) -> Run:
    """Continue a run, or train it on to `max_epochs`. One fitted to a Dataset needs it again."""
    folder = RunFolder(path)
    config = work_left(folder, _dotted(folder.config(), settings), trust)
    return run_job(folder, config, source) if config else Run(path, trust)
