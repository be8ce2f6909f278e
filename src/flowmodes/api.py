"""The Python API: the command line's configs and runs, without any Hydra in sight."""

import warnings
from datetime import date
from pathlib import Path
from typing import Any, cast

import numpy as np
from hydra.types import RunMode
from omegaconf import OmegaConf

from flowmodes.config import GROUPS, Composer
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.sources import absolute, on_disk
from flowmodes.data.store import Sources
from flowmodes.errors import FlowmodesError
from flowmodes.jobs import run_job
from flowmodes.models.decomposition import Decomposition
from flowmodes.reporting.advice import nothing_learnt
from flowmodes.runs import building, settling
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.process import process_settings
from flowmodes.runs.resuming import work_left
from flowmodes.runs.run import Run
from flowmodes.settings import Config, flatten

# Where a bare name is looked for, in this order.
SECTIONS = ("", "model.", "data.", "trainer.", "optimizer.", "network.", "loss.")
# Their classes have more arguments than the configs list, and check them.
OPEN_SECTIONS = ("trainer.", "optimizer.", "callbacks.", "logger.")


def _plain(value: Any) -> Any:
    if isinstance(value, Path | date | np.datetime64):
        return str(value)
    if isinstance(value, list | tuple | set) or (isinstance(value, np.ndarray) and value.ndim):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic | np.ndarray) else value


def _dotted(config: Config, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings under their full keys. `latent_dim` is short for `model.latent_dim`."""
    known, found = flatten(config), {}
    for name, value in flatten(settings).items():
        key = next((section + name for section in SECTIONS if section + name in known), None)
        if key is None and not name.startswith(OPEN_SECTIONS):
            names = sorted({key.rsplit(".", 1)[-1] for key in known} - {"_target_", "name"})
            raise FlowmodesError(f"There is no setting `{name}`. The settings: {', '.join(names)}.")
        found[key or name] = _plain(value)
    return found


def _configure(
    source: Sources | None, settings: dict[str, Any], out: str | Path | None = None
) -> tuple[RunFolder, Config, Sources | None]:
    """The run folder, the config, and the data if it is not a store on disk."""
    groups = {name: settings.pop(name) for name in GROUPS if isinstance(settings.get(name), str)}
    with Composer(settings.pop("config_dir", None)) as composer:
        composed = composer.compose([f"{name}={option}" for name, option in groups.items()])
        if composed.hydra.mode == RunMode.MULTIRUN:
            raise FlowmodesError("That preset is a sweep. Run it with `flowmodes train`.")
        folder = RunFolder(out or composed.hydra.run.dir)
        if init := settings.pop("init", None):
            composed.init = str(init.path if isinstance(init, Run) else init).replace("${", "\\${")
        given = _dotted(composer.plain(composed, folder.path), settings)
        for key, value in given.items():
            OmegaConf.update(composed, key, value, merge=False, force_add=True)
        config = composer.plain(composed, folder.path, given)
    if source is not None:
        config["data"]["path"] = absolute(source) if on_disk(source) else None
    return folder, config, None if on_disk(source) else source


def _run(folder: RunFolder, config: Config, source: Sources | None, new: bool) -> Run:
    if settling.ranks_of(settling.for_machine(config)) != (1, 1):
        raise FlowmodesError("For several devices use `flowmodes train`, or `build` and a Trainer.")
    run = cast(Run, run_job(folder, config, source, new=new))
    if caution := nothing_learnt(run.metrics):
        warnings.warn(caution, stacklevel=3)
    return run


def fit(source: Sources | None = None, *, out: str | Path | None = None, **settings: Any) -> Run:
    """Fit a model to a Dataset or a store, by default the bundled urban flow, in a new run folder.

    Several cases come as a dict, a list or a pattern. `init` names a run to fine-tune.
    `model`, `network`, `data` and `experiment` choose configs as on the command line. Any setting
    goes by its last name (`latent_dim=3`), or by section (`network={"width": 128}`).
    """
    return _run(*_configure(source, settings, out), new=True)


def build(source: Sources | None = None, **settings: Any) -> tuple[Decomposition, FlowDataModule]:
    """The untrained model and the DataModule that `fit` would use, for your own Trainer."""
    _, config, source = _configure(source, settings)
    config = settling.for_machine(config)
    with process_settings(config["threads"]):
        return building.build(config, source)


def load(path: str | Path, trust: bool = False) -> Run:
    """Open a run folder. One that names a class outside flowmodes needs `trust`."""
    return Run(path, trust)


def resume(
    path: str | Path, source: Sources | None = None, *, trust: bool = False, **settings: Any
) -> Run:
    """Continue a run, or train it on to `max_epochs`. One fitted to a Dataset needs it again."""
    folder = RunFolder(path)
    config = work_left(folder, _dotted(folder.config(), settings), trust)
    return _run(folder, config, source, new=False) if config else Run(path, trust)
