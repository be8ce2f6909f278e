"""The CNN-AE, and the base of the other autoencoders: a network, a mask and a loss."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from flowmodes.checks import whole_number
from flowmodes.classes import Factory
from flowmodes.data.coefficients import Coefficients, CoefficientsFirst
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.loaders import Loaders
from flowmodes.data.scaling import Scaling
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.errors import FlowmodesError
from flowmodes.linear.projection import project
from flowmodes.metrics.scoring import Decode, Scorer, mean_effects
from flowmodes.models.decomposition import only
from flowmodes.models.trained import TrainedModel
from flowmodes.training.guards import Guards, surrogate_weight, surrogates

MAX_LATENT_DIM = 1024
# A network's starting point comes from this much of the training data.
INITIAL_SAMPLES, INITIAL_VALUES = 4096, 2**24
# Coefficients take missing values for zeros, so beyond this share a core does not train alone.
FEW_MISSING = 0.02


class _SumOfSquaredErrors(torch.autograd.Function):
    """One full-size array for both passes, where `mse_loss` with a mask makes four."""

    @staticmethod
    def forward(
        ctx: Any,
        output: Tensor,
        target: Tensor,
        weights: Tensor,
        mask: Tensor | None,
        missing: Tensor | None,
    ) -> Tensor:
        error = output - target
        if mask is not None:
            error.mul_(mask)
        if missing is not None:
            error.masked_fill_(missing, 0)
        ctx.save_for_backward(error, weights)
        return (torch.linalg.vector_norm(error.flatten(1), dim=1).square_() * weights).sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None, None]:
        error, weights = ctx.saved_tensors
        factors = (2 * gradient * weights).view(-1, *[1] * (error.ndim - 1))
        return error.mul_(factors), None, None, None, None


class Autoencoder(TrainedModel):
    """Minimises the mean squared error of the reconstruction.

    A network whose class has `choose_basis` works on the samples' coefficients on that basis
    (mode, feature). Its batches are then those coefficients, and otherwise the samples themselves.
    """

    ranked: ClassVar[bool] = False
    codes_per_latent: ClassVar[int] = 1  # outputs of the encoder
    caution: ClassVar[float] = 1  # multiplies the `auto` weight of surrogates
    mask: Tensor | None
    basis: Tensor | None

    def __init__(
        self, scaling: Scaling, network: Factory, guards: Guards, latent_dim: int, **base: Any
    ) -> None:
        super().__init__(**base)
        self.guards = guards
        self.latent_dim = whole_number("model.latent_dim", latent_dim, 1, MAX_LATENT_DIM)
        self.scaling, self._network, self.points = scaling, network, int(scaling.valid.sum())
        self.gaps = True  # whether batches may hold NaN
        self._on_basis = hasattr(network.target, "choose_basis")
        whole = self._on_basis or scaling.valid.all()
        self.register_buffer("mask", None if whole else scaling.valid.float(), persistent=False)
        self.register_buffer("basis", None)

    def _make_networks(self) -> None:
        self.networks.extend(
            self._network(
                shape=self.shape if self.basis is None else (len(self.basis) + 1,),
                periodic=[axis in self.layout.periodic for axis in self.layout.feature_axes],
                code_dim=self.latent_dim * self.codes_per_latent,
                latent_dim=self.latent_dim,
            )
            for _ in range(self.stages)
        )

    def _meet(self, data: FlowDataModule) -> None:
        if not len(data.rows(VAL)):
            raise FlowmodesError(
                "An autoencoder needs validation snapshots: raise data.val_fraction."
            )
        if self.guards.surrogates == "auto":
            weight = min(surrogate_weight(data), self.guards.surrogates_limit)
            weight = round(self.caution * weight, 2)
            self.guards.surrogates = self.hparams["loss"]["surrogates"] = weight

    def start_over(self, data: FlowDataModule, origin: dict[str, Any]) -> None:
        super().start_over(data, origin)
        self._meet(data)

    def prepare(self, data: FlowDataModule) -> None:
        kind, d = self._network.target, self.latent_dim
        self._meet(data)
        if self.layout.is_scattered and getattr(kind, "needs_grid", False):
            raise FlowmodesError(
                "A CNN needs a grid, and this store holds scattered points. Use network=pod_mlp, "
                "model=pod or model=ica, or resample with `flowmodes import --grid 192x96`."
            )
        if self._on_basis:
            self.basis, chosen = kind.choose_basis(data, d, **self._network.settings)
            self.hparams["network"] |= chosen
            self._network.settings |= chosen
        gappy = data.survey.missing_in_fit > FEW_MISSING * self.points * len(data.rows(TRAIN, VAL))
        if gappy and self._network.settings.get("core_first"):
            self._network.settings["core_first"] = self.hparams["network"]["core_first"] = 0
        self._make_networks()
        if hasattr(self.network, "initialise"):
            loaders = self.loaders(data)
            room = INITIAL_VALUES // math.prod(loaders.samples.shape)
            count = max(min(INITIAL_SAMPLES, room), 2 * d, 8)
            self.network.initialise(loaders.examples(count))

    def resize(self, state_dict: dict[str, Tensor]) -> None:
        # A resumed run keeps its basis: rounding could flip the signs of a new one.
        self.basis = state_dict.get("basis")
        self._make_networks()

    def loaders(self, data: FlowDataModule) -> Loaders:
        self.gaps = data.survey.missing_in_fit > 0 and self.basis is None
        if self.basis is not None:
            return Coefficients(data, self.basis.cpu())
        if not self._core_share or data.copies > 1 or data.symmetries.shifts:
            return data
        if 4 * self.network.modes * len(data.rows(TRAIN)) > data.budget:
            return data
        return CoefficientsFirst(
            data,
            lambda: self._for_core if self._core_trains_alone else None,
            self.network.core_batch,
        )

    def as_batch(self, batch: Tensor) -> Tensor:
        batch = super().as_batch(batch)
        if self.basis is None or batch.ndim == 2:
            return batch
        return project(batch.nan_to_num(0).flatten(1), self.basis)

    def inputs(self, x: Tensor) -> Tensor:
        """What the encoder reads of samples, or of a batch."""
        return self.as_batch(x).nan_to_num(0)

    def encode(self, x: Tensor) -> Tensor:
        return self.network.encode(self.inputs(x)).float()

    def embed(self, x: Tensor) -> Tensor:
        return self.encode(x)

    def decode_batch(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        """What the decoder gives: samples with values at solids too, or coefficients."""
        return self.network.decode(only(latents, keep))

    def decode(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        return self._fields(self.decode_batch(latents, keep))

    def _fields(self, x: Tensor) -> Tensor:
        if self.basis is not None:
            return (x[:, :-1] @ self.basis).view(-1, *self.shape)
        return x if self.mask is None else x * self.mask

    @property
    def batch_decoder(self) -> Decode:
        """Whichever of the two can be subtracted from a batch."""
        on_grid = self.basis is None and not getattr(self.network, "core_only", False)
        return self.decode if on_grid else self.decode_batch

    @property
    def _is_testing(self) -> bool:
        return bool(self._trainer and self.trainer.testing)

    def squared_error(self, output: Tensor, batch: Tensor, weights: Tensor | None = None) -> Tensor:
        """The mean over the points that have values. `weights` (sample,) replace 1 / samples."""
        if weights is None:
            weights = batch.new_full((len(batch),), 1 / len(batch))
        points: Tensor | int = self.points
        missing = batch.isnan() if self.gaps or self._is_testing else None
        if missing is not None:
            points = (len(batch) * points - missing.sum()).clamp(min=1) / len(batch)
        mask = self.mask if batch.ndim > 2 else None
        return _SumOfSquaredErrors.apply(output.float(), batch, weights / points, mask, missing)

    def _error(self, batch: Tensor) -> Tensor:
        return self.squared_error(self.decode_batch(self.encode(batch)), batch)

    def loss(self, batch: Tensor) -> Tensor:
        return self._error(batch)

    @property
    def _core_share(self) -> float:
        return float(getattr(self.network, "core_first", 0)) if len(self.networks) else 0

    @property
    def _core_trains_alone(self) -> bool:
        return self.progress.epoch < int(self._core_share * self.progress.first_plan)

    def _outer_parameters(self) -> list[Tensor]:
        named = self.networks.named_parameters()
        return [value for name, value in named if ".dense." not in name]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Layers that join late have their own rate: at the core's, they would hardly move."""
        if not 0 < self._core_share < 1 or self.recipe.scheduler:
            return super().parameter_groups()
        outer = self._outer_parameters()
        core = [each for each in self.parameters() if not any(each is late for late in outer)]
        boost = max(1, self.recipe.decay / (1 - self._core_share))
        return [
            {"params": core, "name": "core"},
            {"params": outer, "name": "outer", "boost": boost, "factor": self.network.outer_rate},
        ]

    def _for_core(self, samples: Tensor) -> Tensor:
        samples = samples.to(self.device)
        return self.network.coefficients(samples.nan_to_num(0) if self.gaps else samples)

    @contextmanager
    def _cores_only(self, on: bool = True) -> Iterator[None]:
        networks: list[Any] = list(self.networks) if on else []
        for network in networks:
            network.core_only = True
        try:
            yield
        finally:
            for network in networks:
                network.core_only = False

    @contextmanager
    def shortcut(self) -> Iterator[Callable[[Tensor], Tensor]]:
        """While a core trains alone, work on coefficients. Yields what turns a batch into them."""
        with self._cores_only(alone := self._core_trains_alone):
            yield lambda batch: self._for_core(batch) if alone and batch.ndim > 2 else batch

    def training_step(self, batch: Tensor, index: int) -> Tensor:
        network, batch = self.network, self.as_batch(batch)
        if not self._core_trains_alone:
            return self._guarded_loss(
                network.augment(batch) if hasattr(network, "augment") else batch
            )
        with self.shortcut() as shortened:
            loss = self._guarded_loss(shortened(batch))
        # DDP waits for a gradient of every parameter.
        shared = self._trainer and self.trainer.world_size > 1
        return loss + 0 * sum(each.sum() for each in network.parameters()) if shared else loss

    def on_after_backward(self) -> None:
        if self.trainer.world_size > 1 and self._core_trains_alone:
            # Or weight decay would act on DDP's zero gradients, and the projection would change.
            for parameter in self._outer_parameters():
                parameter.grad = None

    def _surrogates(self, batch: Tensor) -> Tensor:
        mixed = surrogates(self.inputs(batch))
        # With the snapshots' gaps, so that the network may make up for them in both alike.
        return mixed.masked_fill_(batch.isnan(), math.nan) if self.gaps else mixed

    def _guarded_loss(self, batch: Tensor) -> Tensor:
        loss, weight = self.loss(batch), self.guards.surrogates
        return loss + weight * self._error(self._surrogates(batch)) if weight else loss

    def assess(self, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        latents = self.encode(batch)
        rebuilt = self.batch_decoder(latents)
        return latents, rebuilt, self.squared_error(rebuilt, batch)

    def spatial_modes(self, latents: Tensor) -> Tensor:
        if self.basis is None:
            return super().spatial_modes(latents)
        shape = (len(self.basis) + 1,)
        return self._fields(mean_effects(self.decode_batch, latents, self.active(latents), shape))

    def piece_size(self, data: FlowDataModule) -> int | None:
        # A CNN's activations are far larger than its input.
        return data.val_dataloader().size if self.basis is None else None

    def scoring(self, data: FlowDataModule, rows: np.ndarray) -> Scorer:
        plain = super().scoring(data, rows)
        if data.samples.gaps:  # the short forms would take missing values for zeros
            return plain
        if self.basis is not None:
            return Scorer(self.decode_batch, lambda: self.loaders(data).samples.pieces(rows))
        # A model that has trained on coefficients answers in them, unless it has its own `decode`.
        usual = self._core_share and self.stages == 1 and type(self).decode is Autoencoder.decode
        if not (usual and hasattr(self.network, "folded")):
            return plain
        decode = self._cores_only()(self.decode_batch)
        return self.network.folded(self.mask).scorer(decode, data, rows)
