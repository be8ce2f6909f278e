"""The settings that a forecaster or an estimator takes from its run. Needs no PyTorch."""

from collections.abc import Iterable

from flowmodes.classes import require_trust
from flowmodes.errors import FlowmodesError
from flowmodes.formats.upgrade import MODEL_SETTINGS
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.sweep_folder import SweepFolder
from flowmodes.settings import Config

OWN_DATA = ("data.path", "data.memory_mb", "data.batch_size")


def inherited(config: Config, given: Iterable[str]) -> Config:
    """With the run's data settings, and under `source` what is needed to rebuild its model."""
    config = dict(config)
    for key in given:
        if key in ("task", "init") or (key.startswith("data.") and key not in OWN_DATA):
            raise FlowmodesError(f"{key} is fixed by the run. Train a new run to change it.")
    if not config["run"]:
        raise FlowmodesError(f"Name a finished run, as in `flowmodes {config['task']} run=RUN`.")
    folder = RunFolder(str(config["run"]))
    if SweepFolder(folder.path).exists:
        raise FlowmodesError(f"{folder.path} holds a sweep. Name the folder of one of its jobs.")
    old = folder.config("train")
    folder.require_results()
    source = {key: old[key] for key in MODEL_SETTINGS}
    require_trust(source, folder.path, config.pop("trust"))
    data = old["data"] | {key: value for key, value in config["data"].items() if value is not None}
    return config | {"run": str(folder.path), "data": data, "source": source}
