"""From a config to the DataModule and the model."""

from pathlib import Path
from typing import Any

import torch

from flowmodes.checks import whole_number
from flowmodes.classes import parameters
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import Split
from flowmodes.data.store import Sources
from flowmodes.data.study import Study
from flowmodes.data.views import read_layout
from flowmodes.errors import FlowmodesError
from flowmodes.formats import checkpoints
from flowmodes.models.decomposition import Decomposition, make_model, restore
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.origin import origin_of
from flowmodes.settings import Config


def data_module(
    config: Config, source: Sources | None, cache: Path | None = None, **earlier: Any
) -> FlowDataModule:
    """`earlier` may hold the data's state in a `saved` run, or in the one at its `start`."""
    rest = dict(config["data"])
    path = rest.pop("path")
    if source is None and not path:
        raise FlowmodesError("No data was given. Name a store, as in data.path=flow.zarr.")
    ours = {"seed", "cache", "saved", "start", "source", "study"}
    split, serving = (
        {key: rest.pop(key) for key in parameters(part) & set(rest) - ours}
        for part in (Split, FlowDataModule)
    )
    if unknown := sorted(set(rest) - (parameters(Study) - ours) - parameters(read_layout)):
        raise FlowmodesError(f"data.{unknown[0]} is not a data setting.")
    study = Study(path if source is None else source, Split(**split), **rest, **earlier)
    seed = whole_number("seed", config["seed"], 0)
    return FlowDataModule(study, seed=seed, cache=cache, **serving, **earlier)


def build(
    config: Config,
    source: Sources | None = None,
    last: dict[str, Any] | None = None,
    cache: Path | None = None,
) -> tuple[Decomposition, FlowDataModule]:
    """The model is ready to be fitted, or to take up the checkpoint `last`."""
    old = checkpoints.load(RunFolder(config["init"]).best) if config["init"] and not last else None
    data = data_module(
        config, source, cache, saved=last and last["data"], start=old and old["data"]
    )
    torch.default_generator.manual_seed(config["seed"])
    model: Any = make_model(config, data.state())
    if last:
        model.resize(last["state_dict"])
    elif old:
        restore(model, old)
        model.start_over(data, origin_of(model.eval(), data, config["init"], old["ranking"]))
    else:
        model.prepare(data)
    return model, data
