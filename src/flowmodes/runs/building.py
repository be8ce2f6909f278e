"""From a config to the DataModule and the model."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from flowmodes.analysis.basis import choose_basis
from flowmodes.checks import whole_number
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.layout import Layout
from flowmodes.data.record import Record
from flowmodes.data.splits import VAL, Split
from flowmodes.data.store import Source
from flowmodes.data.views import read_layout
from flowmodes.errors import FlowmodesError
from flowmodes.machine import memory_budget_mb
from flowmodes.models.autoencoder import Autoencoder
from flowmodes.models.decomposition import Decomposition
from flowmodes.models.schedule import Recipe
from flowmodes.networks.dense import PodMlp
from flowmodes.runs.classes import call, factory, parameters
from flowmodes.runs.folder import Config

# A network's starting point comes from this much of the training data.
INITIAL_SAMPLES, INITIAL_VALUES = 512, 2**24


def build_data(
    config: Config,
    source: Source | None = None,
    cache: Path | None = None,
    processes: int = 1,
    saved: dict[str, Any] | None = None,
) -> FlowDataModule:
    """Make the DataModule, and write what it chose automatically into `config`."""
    settings = config["data"]
    if source is None and not settings["path"]:
        raise FlowmodesError("No data was given. Name a store, as in data.path=flow.zarr.")
    if settings["memory_mb"] == "auto":
        settings["memory_mb"] = memory_budget_mb(processes)
    rest = {key: value for key, value in settings.items() if key != "path"}
    split, serving = (
        {key: rest.pop(key) for key in parameters(part) & set(rest)}
        for part in (Split, FlowDataModule)
    )
    if unknown := sorted(set(rest) - parameters(Record) - parameters(read_layout)):
        raise FlowmodesError(f"data.{unknown[0]} is not a data setting.")
    record = Record(str(settings["path"]) if source is None else source, Split(**split), **rest)
    seed = whole_number("seed", config["seed"], 0)
    data = FlowDataModule(record, seed=seed, cache=cache, saved=saved, **serving)
    settings |= {"variables": list(data.layout.variables), "batch_size": data.batch_size}
    return data


def blank_model(
    config: Config, layout: Layout, valid: Tensor, gaps: bool = False, basis: Tensor | None = None
) -> Decomposition:
    """The model, before it has seen any samples."""
    recipe = {key: value for key, value in config["optimizer"].items() if key != "steps"}
    return call(
        "model",
        factory("model", config["model"]),
        layout=layout,
        valid=valid,
        gaps=gaps,
        basis=basis,
        network=lambda **shapes: call("network", factory("network", config["network"]), **shapes),
        recipe=call("optimizer", partial(Recipe, **recipe)),
        seed=config["seed"],
    )


def _basis(config: Config, data: FlowDataModule, basis: Tensor | None) -> Tensor | None:
    """The POD modes, if the network works on their coefficients."""
    if factory("network", config["network"]).func is PodMlp:
        d = whole_number("model.latent_dim", config["model"]["latent_dim"], 1)
        network = config["network"]
        if basis is None:
            basis, network["windows"] = choose_basis(data, d, network["modes"], network["windows"])
        return basis
    if data.layout.is_scattered and config["network"]["_target_"].startswith("flowmodes."):
        raise FlowmodesError(
            "A CNN needs a grid, and this store holds scattered points. Use network=pod_mlp, "
            "model=pod or model=ica, or resample with `flowmodes import --grid 192x96`."
        )
    return None


def build_model(
    config: Config, data: FlowDataModule, last: dict[str, Any] | None = None
) -> Decomposition:
    """The model, ready to be fitted to `data`, or to take up the checkpoint `last`."""
    torch.default_generator.manual_seed(config["seed"])
    trained: Any = factory("model", config["model"]).func
    valid = data.survey.scaling.valid
    if not issubclass(trained, Autoencoder):
        return blank_model(config, data.layout, valid)
    if not len(data.rows(VAL)):
        raise FlowmodesError("An autoencoder needs validation snapshots: raise data.val_fraction.")
    # A resumed run keeps its basis: rounding could flip the signs of a new one.
    basis = _basis(config, data, last["state_dict"].get("basis") if last else None)
    model: Any = blank_model(config, data.layout, valid, data.samples.gaps, basis)
    if not last and hasattr(model.network, "initialise"):
        values = math.prod(model.training_data(data).samples.shape)
        count = max(min(INITIAL_SAMPLES, INITIAL_VALUES // values), 2 * model.latent_dim, 8)
        model.network.initialise(
            model.training_data(data).examples(max(count, INITIAL_VALUES // 16 // values))
        )
    return model
