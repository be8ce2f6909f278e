"""From a config to the DataModule and the model."""

from pathlib import Path
from typing import Any

import torch

from flowmodes.checks import whole_number
from flowmodes.classes import parameters
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.record import Record
from flowmodes.data.splits import Split
from flowmodes.data.store import Source
from flowmodes.data.views import read_layout
from flowmodes.errors import FlowmodesError
from flowmodes.models.decomposition import Decomposition, make_model
from flowmodes.settings import Config


def _data(config: Config, source: Source | None, **passed: Any) -> FlowDataModule:
    rest = dict(config["data"])
    path = rest.pop("path")
    if source is None and not path:
        raise FlowmodesError("No data was given. Name a store, as in data.path=flow.zarr.")
    split, serving = (
        {key: rest.pop(key) for key in parameters(part) & set(rest) - {"seed", *passed}}
        for part in (Split, FlowDataModule)
    )
    if unknown := sorted(set(rest) - parameters(Record) - parameters(read_layout)):
        raise FlowmodesError(f"data.{unknown[0]} is not a data setting.")
    record = Record(str(path) if source is None else source, Split(**split), **rest)
    return FlowDataModule(record, seed=whole_number("seed", config["seed"], 0), **serving, **passed)


def build(
    config: Config,
    source: Source | None = None,
    last: dict[str, Any] | None = None,
    cache: Path | None = None,
) -> tuple[Decomposition, FlowDataModule]:
    """The model is ready to be fitted, or to take up the checkpoint `last`."""
    data = _data(config, source, cache=cache, saved=last and last["data"])
    torch.default_generator.manual_seed(config["seed"])
    model = make_model(config, data.state())
    if last:
        model.resize(last["state_dict"])
    else:
        model.prepare(data)
    return model, data
