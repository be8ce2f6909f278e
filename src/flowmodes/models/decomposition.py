"""What every model is, and its life cycle.

A new model is made from its settings, and `prepare` shows it the data. A Trainer or its own `fit`
fits it, `conclude` ends that, and `rank` and `findings` give its results. A saved model is made
from its settings too, but `resize` takes the place of `prepare`. For fine-tuning, `start_over`
then shows it the new data.
"""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from flowmodes.classes import Factory, require_trust
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.layout import Layout
from flowmodes.data.scaling import Scaling
from flowmodes.errors import FlowmodesError
from flowmodes.formats import checkpoints
from flowmodes.formats.upgrade import FORMAT_VERSION, MODEL_SETTINGS
from flowmodes.metrics.energy import energy_percent, sum_of_squares
from flowmodes.metrics.scoring import Scorer, mean_effects, rank_latents
from flowmodes.settings import Config
from flowmodes.training.guards import Guards

# What a model adds to metrics.json, and to modes.zarr.
Findings = tuple[dict[str, Any], dict[str, Any]]


class Assessment(NamedTuple):
    """One row for each sample of a validation or a test."""

    latents: Tensor
    error: Tensor
    energy: Tensor
    loss: Tensor


def only(latents: Tensor, keep: Sequence[int] | None) -> Tensor:
    """The latents with all but `keep` at zero."""
    if keep is None:
        return latents
    mask = latents.new_zeros(latents.shape[1])
    mask[list(keep)] = 1
    return latents * mask


def used_length(latents: Tensor) -> Tensor:
    """(sample,): how many latents there are up to the last one that is not zero."""
    return ((latents != 0) * torch.arange(1, latents.shape[1] + 1, device=latents.device)).amax(1)


class Decomposition(pl.LightningModule):
    """Maps scaled samples (sample, channel, *features) to latents (sample, latent) and back."""

    trained: ClassVar[bool] = False  # whether a Trainer fits it
    ranked: ClassVar[bool] = True  # whether the latents come in their own order
    latent_dim: int

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, self.shape = layout, layout.shape
        self.data_state: dict[str, Any] = {}
        self.origin: dict[str, Any] | None = None  # of a model that is fine-tuned
        self._seen: list[Assessment] = []

    def encode(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def decode(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        """Reconstruct from the latents in `keep`, by default all of them."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.decode(self.encode(x))

    def prepare(self, data: FlowDataModule) -> None:
        """Take from the data what is needed before fitting. Choices go into `hparams`."""

    def resize(self, state_dict: dict[str, Tensor]) -> None:
        """In place of `prepare`, take the sizes of these saved weights."""

    def fit(self, data: FlowDataModule) -> None:
        """Fit without a Trainer."""
        raise NotImplementedError

    def conclude(self, data: FlowDataModule) -> None:
        """A last check or adjustment of the fitted model."""

    def findings(self, data: FlowDataModule, latents: Tensor) -> Findings:
        """`latents` are those of every sample."""
        return {}, {}

    def active(self, latents: Tensor) -> Tensor:
        """(latent,): which latents carry information."""
        return latents.var(0, correction=0) > 0

    def spatial_modes(self, latents: Tensor) -> Tensor:
        """(latent, channel, *features), given the latents of the training samples."""
        return mean_effects(self.decode, latents, self.active(latents), self.shape)

    def piece_size(self, data: FlowDataModule) -> int | None:
        """How many samples to score at a time, if fewer than fill the processor's cache."""
        return None

    def prefix_errors(self, x: Tensor, latents: Tensor) -> Tensor | None:
        """(sample, q): the squared error with the first q + 1 latents, if that spares `rank`."""
        return None

    def scoring(self, data: FlowDataModule, rows: np.ndarray) -> Scorer:
        """The cheapest way to exact errors on these rows."""
        return Scorer(self.decode, lambda: data.samples.pieces(rows, self.piece_size(data)))

    @property
    def order(self) -> list[int] | None:
        """That of the latents, unless they are to be ranked by energy."""
        if self.origin:
            return self.origin["ranking"]
        return list(range(self.latent_dim)) if self.ranked else None

    def rank(
        self, data: FlowDataModule, rows: np.ndarray, latents: Tensor
    ) -> tuple[list[int], list[float]]:
        """The order of the latents on these rows, and E_k with the first 1, 2, ... of them."""
        return rank_latents(self.scoring(data, rows), latents, self.order, self.active(latents))

    def as_batch(self, batch: Tensor) -> Tensor:
        """Samples in the form in which the model computes its loss. A DataLoader may wrap them."""
        return batch[0] if isinstance(batch, list | tuple) else batch

    def assess(self, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Latents, reconstruction and loss, with nothing random in them."""
        latents = self.encode(batch)
        rebuilt = self.decode(latents)
        return latents, rebuilt, (batch - rebuilt).square().nanmean()

    @property
    def assessment(self) -> Assessment:
        """The current or latest validation or test, on the CPU."""
        return Assessment(*(torch.cat(column).cpu() for column in zip(*self._seen, strict=True)))

    def validation_step(self, batch: Tensor, index: int) -> None:
        with torch.autocast(self.device.type, enabled=False):
            batch = self.as_batch(batch)
            latents, rebuilt, loss = self.assess(batch)
        error, energy = sum_of_squares(batch - rebuilt), sum_of_squares(batch)
        self._seen[index:] = [Assessment(latents, error, energy, loss.expand(len(batch)))]

    test_step = validation_step

    def predict_step(self, batch: Tensor, *_: Any) -> Tensor:
        return self(self.as_batch(batch))

    def _log_scores(self, split: str) -> None:
        _, error, energy, loss = self.assessment
        scores = {"loss": float(loss.mean()), "E_k": energy_percent(error.numpy(), energy.numpy())}
        # Every rank has scored the whole split, and all must act on the same figures.
        for name, value in self.trainer.strategy.broadcast(scores).items():
            self.log(f"{split}/{name}", value)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"format_version": FORMAT_VERSION, "data": self.data_state}

    def best_checkpoint(self) -> dict[str, Any]:
        """A checkpoint of the best weights, without what only training needs."""
        checkpoint = {
            "pytorch-lightning_version": pl.__version__,
            "hyper_parameters": dict(self.hparams),
            "state_dict": dict(self.state_dict()),
        }
        self.on_save_checkpoint(checkpoint)
        return checkpoint

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | Path,
        map_location: Any = "cpu",
        *,
        strict: bool = True,
        weights_only: bool | None = True,
        trust: bool = False,
    ) -> "Decomposition":
        """Lightning's own would run any class that the file names; here that needs `trust`.

        Nothing is ever unpickled, whatever `weights_only` says.
        """
        file = Path(checkpoint_path)
        checkpoint = checkpoints.load(file)
        settings = checkpoint["hyper_parameters"]
        # The caller vouches for the class on which this is called.
        own = settings["model"]["_target_"] == f"{cls.__module__}.{cls.__qualname__}"
        model_keys = {k: v for k, v in settings["model"].items() if k != "_target_" or not own}
        require_trust(settings | {"model": model_keys}, file, trust)
        if not trust:
            settings["config_dir"] = None  # on `sys.path`, it could supply any later import
        model = restored_model(checkpoint, strict)
        if not isinstance(model, cls):
            raise FlowmodesError(f"{file} holds a {type(model).__name__}, not a {cls.__name__}.")
        return model.to(map_location or "cpu")


def make_model(config: Config, data_state: dict[str, Any]) -> Decomposition:
    """The model that a config names, before `prepare` or `resize`."""
    folder = config["config_dir"]
    model = Factory("model", config["model"], folder)(
        layout=Layout.from_state(data_state["layout"]),
        scaling=Scaling(**data_state["scaling"]),
        network=Factory("network", config["network"], folder),
        optimizer=config["optimizer"],
        guards=Guards.of(config["loss"]),
        seed=config["seed"],
        config_dir=folder,
    )
    if not isinstance(model, Decomposition):
        raise FlowmodesError("model._target_ must name a subclass of Autoencoder or LinearModel.")
    model.data_state = data_state
    model.save_hyperparameters({key: copy.deepcopy(config[key]) for key in MODEL_SETTINGS})
    return model


def restore(model: Decomposition, checkpoint: dict[str, Any], strict: bool = True) -> None:
    model.resize(checkpoint["state_dict"])
    model.on_load_checkpoint(checkpoint)
    try:
        model.load_state_dict(checkpoint["state_dict"], strict)
    except RuntimeError as error:
        raise FlowmodesError(
            f"The saved weights no longer fit {type(model).__name__} and its network. "
            "Keep the settings that they were trained with."
        ) from error


def restored_model(checkpoint: dict[str, Any], strict: bool = True) -> Decomposition:
    with torch.random.fork_rng(devices=[]):
        model = make_model(checkpoint["hyper_parameters"], checkpoint["data"])
        restore(model, checkpoint, strict)
    return model.float()
