"""Which settings may change when a run is resumed."""

import copy
from typing import Any

from flowmodes.checks import whole_number
from flowmodes.classes import require_trust
from flowmodes.data.sources import absolute
from flowmodes.errors import FlowmodesError
from flowmodes.runs.folder import RunFolder
from flowmodes.settings import Config

# These say how long and where to train. Any other change would make it a different run.
CHANGEABLE = (
    "trainer.max_epochs",
    "trainer.accelerator",
    "trainer.precision",
    "trainer.enable_progress_bar",
    "optimizer.lr",
    "data.path",
    "data.memory_mb",
    "threads",
    "report",
)


def changed_config(config: Config, changes: dict[str, Any], started: bool) -> Config:
    """The config with `changes` (dotted keys) applied, or the reason why one cannot be."""
    updated = copy.deepcopy(config)
    for key, value in changes.items():
        *parents, last = key.split(".")
        section = updated
        for parent in parents:
            section = section.get(parent) if isinstance(section, dict) else None  # type: ignore[assignment]
        if not isinstance(section, dict) or last not in section:
            raise FlowmodesError(f"{key} is not a setting of this run.")
        old, value = section[last], absolute(value) if key == "data.path" else value
        if value == old or (isinstance(old, dict) and value == old.get("name")):
            continue
        if key not in CHANGEABLE:
            raise FlowmodesError(
                f"{key} cannot change on resume: the saved training depends on it. Train a new run "
                f"instead. These can change: {', '.join(CHANGEABLE)}."
            )
        if key == "trainer.max_epochs" and not config.get("trained", True):
            continue  # so that one command extends a sweep over models
        if key == "optimizer.lr" and started and section["scheduler"]:
            raise FlowmodesError(
                f"{key} cannot change: optimizer.scheduler has saved its own rate."
            )
        if key == "trainer.max_epochs" and started:
            whole_number(f"On resume, {key} can only grow, so it", value, old)
        section[last] = value
    return updated


def work_left(folder: RunFolder, changes: dict[str, Any], trust: bool) -> Config | None:
    """The config to go on with, or None if the run is finished as it stands."""
    saved = folder.config()
    config = changed_config(saved, changes, started=folder.last.exists())
    if config == saved and folder.status() == "finished":
        return None
    require_trust(config, folder.path, trust)
    return config
