"""From the config of a forecast or a sensor job to its model and data."""

from pathlib import Path
from typing import Any

import torch

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.store import Sources
from flowmodes.dynamics.model import StateModel, from_source, restored
from flowmodes.errors import FlowmodesError
from flowmodes.formats import checkpoints
from flowmodes.runs.building import data_module
from flowmodes.runs.folder import RunFolder
from flowmodes.settings import Config


def build(
    config: Config,
    source: Sources | None = None,
    last: dict[str, Any] | None = None,
    cache: Path | None = None,
) -> tuple[StateModel, FlowDataModule]:
    """The model is ready to be fitted, or to take up the checkpoint `last`."""
    if source is None and not config["data"]["path"]:
        raise FlowmodesError(
            "The run was fitted to data in memory. Give it again: as `source` in Python, or as a "
            "store with data.path=STORE."
        )
    if last:
        model = restored(config, last)
    else:
        model = from_source(config, checkpoints.load(RunFolder(config["run"]).best))
    data = data_module(config, source, saved=model.data_state)
    torch.default_generator.manual_seed(config["seed"])
    model.prepare(data)
    return model, data
