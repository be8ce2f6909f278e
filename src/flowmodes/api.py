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
from flowmodes.dynamics.forecast.fitted import Forecaster
from flowmodes.dynamics.sense.fitted import Estimator
from flowmodes.errors import FlowmodesError
from flowmodes.jobs import is_distributed, run_job
from flowmodes.models.decomposition import Decomposition
from flowmodes.reporting.advice import nothing_learnt
from flowmodes.runs import building, settling
from flowmodes.runs.finished import Finished
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.process import process_settings
from flowmodes.runs.resuming import work_left
from flowmodes.runs.run import Run
from flowmodes.settings import Config, flatten
from flowmodes.tasks import step

# Where a bare name is looked for, in this order.
SECTIONS = ("", "sensors.", "model.", "data.", "trainer.", "optimizer.", "network.", "loss.")
# Their classes have more arguments than the configs list, and check them.
OPEN_SECTIONS = ("trainer.", "optimizer.", "callbacks.", "logger.")


def _plain(value: Any) -> Any:
    if isinstance(value, Path | date | np.datetime64):
        return str(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set) or (isinstance(value, np.ndarray) and value.ndim):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic | np.ndarray) else value


def _dotted(config: Config, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings under their full keys. `latent_dim` is short for `model.latent_dim`."""
    known = flatten(config)
    found: dict[str, Any] = {}
    for name, value in settings.items():
        key = next((section + name for section in SECTIONS if section + name in known), None)
        if key is None and isinstance(value, dict):
            found |= _dotted(config, {f"{name}.{part}": item for part, item in value.items()})
            continue
        if key is None and not name.startswith(OPEN_SECTIONS):
            names = sorted({key.rsplit(".", 1)[-1] for key in known} - {"_target_", "name"})
            raise FlowmodesError(f"There is no setting `{name}`. The settings: {', '.join(names)}.")
        found[key or name] = _plain(value)
    return found


def _path(run: Finished | str | Path) -> str | Path:
    return run.path if isinstance(run, Finished) else run


def _configure(
    source: Sources | None,
    settings: dict[str, Any],
    out: str | Path | None = None,
    task: str = "train",
) -> tuple[RunFolder, Config, Sources | None]:
    """The run folder, the config, and the data if it is not a store on disk."""
    groups = {name: settings.pop(name) for name in GROUPS if isinstance(settings.get(name), str)}
    with Composer(settings.pop("config_dir", None), task=task) as composer:
        composed = composer.choose(groups)
        if composed.hydra.mode == RunMode.MULTIRUN:
            raise FlowmodesError("That preset is a sweep. Run it with `flowmodes train`.")
        folder = RunFolder(out or composed.hydra.run.dir)
        for key in {"init", "run"} & set(settings) & set(composed):
            if run := settings.pop(key):
                composed[key] = str(_path(run)).replace("${", "\\${")
        if "trust" in composed:
            composed.trust = settings.pop("trust", False)
        given = _dotted(composer.plain(composed, folder.path), settings)
        for key, value in given.items():
            OmegaConf.update(composed, key, value, merge=False, force_add=True)
        config = composer.plain(composed, folder.path, given)
    if source is not None:
        config["data"]["path"] = absolute(source) if on_disk(source) else None
    return folder, config, None if on_disk(source) else source


def _run(folder: RunFolder, config: Config, source: Sources | None, new: bool) -> Any:
    if is_distributed(config):
        raise FlowmodesError("For several devices use `flowmodes train`, or `build` and a Trainer.")
    run = cast(Finished, run_job(folder, config, source, new=new))
    run.dataset = source
    if run.task == "train" and (caution := nothing_learnt(run.metrics)):
        warnings.warn(caution, stacklevel=3)
    return run


def fit(source: Sources | None = None, *, out: str | Path | None = None, **settings: Any) -> Run:
    """Fit a model to a Dataset or a store, by default the bundled urban flow, in a new run folder.

    Several cases come as a dict, a list or a pattern. `init` names a run to fine-tune.
    `model`, `network`, `data` and `experiment` choose configs as on the command line. Any setting
    goes by its last name (`latent_dim=3`), or by section (`network={"width": 128}`).
    """
    return _run(*_configure(source, settings, out), new=True)


def _fit_to_run(
    task: str, run: Run | str | Path, source: Sources | None, out: Any, settings: dict[str, Any]
) -> Any:
    if isinstance(run, Finished):  # whoever opened it has trusted it
        settings, source = {"trust": True} | settings, run.dataset if source is None else source
    return _run(*_configure(source, settings | {"run": run}, out, task), new=True)


def fit_forecaster(
    run: Run | str | Path,
    source: Sources | None = None,
    *,
    out: str | Path | None = None,
    **settings: Any,
) -> Forecaster:
    """Learn how a run's flow changes in time, with the settings of `flowmodes forecast`.

    `source` is the run's data, if that has moved, or was in memory when a saved run was fitted.
    """
    return _fit_to_run("forecast", run, source, out, settings)


def fit_estimator(
    run: Run | str | Path,
    source: Sources | None = None,
    *,
    out: str | Path | None = None,
    **settings: Any,
) -> Estimator:
    """Learn to estimate a run's fields from sensors, with the settings of `flowmodes sense`.

    Give a `count`, perhaps with a `region`, or `positions`. `source` is as in `fit_forecaster`.
    """
    return _fit_to_run("sense", run, source, out, settings)


def build(source: Sources | None = None, **settings: Any) -> tuple[Decomposition, FlowDataModule]:
    """The untrained model and the DataModule that `fit` would use, for your own Trainer."""
    _, config, source = _configure(source, settings)
    config = settling.for_machine(config)
    with process_settings(config["threads"]):
        return building.build(config, source)


def load(path: str | Path, trust: bool = False) -> Any:
    """Open a Run, a Forecaster or an Estimator. A class from outside flowmodes needs `trust`."""
    return step(RunFolder(path).config(), "open")(path, trust)


def resume(
    path: str | Path, source: Sources | None = None, *, trust: bool = False, **settings: Any
) -> Any:
    """Continue a run, or train it on to `max_epochs`. One fitted to a Dataset needs it again."""
    folder = RunFolder(path)
    config = work_left(folder, _dotted(folder.config(), settings), trust)
    return _run(folder, config, source, new=False) if config else load(path, trust)
