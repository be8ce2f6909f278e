"""The CNN-AE, and the base of the other autoencoders: a network, a mask and a loss."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from flowmodes.checks import whole_number
from flowmodes.data.coefficients import Coefficients
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.layout import Layout
from flowmodes.data.loaders import Loaders
from flowmodes.linear.projection import project
from flowmodes.models.decomposition import Decomposition, only
from flowmodes.models.schedule import Recipe
from flowmodes.models.training import StagedTraining

MAX_LATENT_DIM = 1024


class _SumOfSquaredErrors(torch.autograd.Function):
    """One full-size array for both passes, where `mse_loss` with a mask makes four."""

    @staticmethod
    def forward(
        ctx: Any, output: Tensor, target: Tensor, mask: Tensor | None, missing: Tensor | None
    ) -> Tensor:
        error = output - target
        if mask is not None:
            error.mul_(mask)
        if missing is not None:
            error.masked_fill_(missing, 0)
        ctx.save_for_backward(error)
        with torch.autocast(error.device.type, enabled=False):
            return error.flatten() @ error.flatten()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.saved_tensors[0].mul_(2 * gradient), None, None, None


class Autoencoder(Decomposition, StagedTraining):
    """Minimises the mean squared error of the reconstruction.

    `network(shape=, periodic=, code_dim=, latent_dim=)` makes a module with `encode` and `decode`.
    `valid` (channel, *features) is false at solids. With a `basis` (mode, feature), the network
    works on POD coefficients and not on fields. `gaps` says that batches may hold NaN.
    """

    ranked: ClassVar[bool] = False
    mask: Tensor | None
    basis: Tensor | None

    def __init__(
        self,
        layout: Layout,
        valid: Tensor,
        gaps: bool,
        basis: Tensor | None,
        network: Callable[..., nn.Module],
        recipe: Recipe,
        seed: int,
        latent_dim: int,
    ) -> None:
        super().__init__(recipe, seed)
        self.latent_dim = whole_number("model.latent_dim", latent_dim, 1, MAX_LATENT_DIM)
        self.shape, self.points = layout.shape, int(valid.sum())
        self.gaps = gaps and basis is None
        whole = basis is not None or valid.all()
        self.register_buffer("mask", None if whole else valid.float(), persistent=False)
        self.register_buffer("basis", basis)
        self.networks = nn.ModuleList(
            network(
                shape=self.shape if basis is None else (len(basis) + 1,),
                periodic=[axis in layout.periodic for axis in layout.feature_axes],
                code_dim=latent_dim * (2 if self.variational else 1),
                latent_dim=latent_dim,
            )
            for _ in range(self.stages)
        )

    def training_data(self, data: FlowDataModule) -> Loaders:
        return data if self.basis is None else Coefficients(data, self.basis.cpu())

    def embed(self, batch: Tensor) -> Tensor:
        """The latents of samples in the network's own form."""
        return self.network.encode(batch).float()

    def output(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        """What the decoder gives, at solids too."""
        return self.network.decode(only(latents, keep))

    def rebuild(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        """Samples in the network's own form."""
        output = self.output(latents, keep)
        return output if self.mask is None else output * self.mask

    def encode(self, x: Tensor) -> Tensor:
        x = x.nan_to_num(0)
        return self.embed(x if self.basis is None else project(x.flatten(1), self.basis))

    def decode(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        x = self.rebuild(latents, keep)
        return x if self.basis is None else (x[:, :-1] @ self.basis).view(-1, *self.shape)

    def filled(self, batch: Tensor) -> Tensor:
        return batch.nan_to_num(0) if self.gaps else batch

    def squared_error(self, output: Tensor, batch: Tensor) -> Tensor:
        """The mean over the points that have values."""
        count: Tensor | int = len(batch) * self.points
        missing = batch.isnan() if self.gaps else None
        if missing is not None:
            count = (count - missing.sum()).clamp(min=1)
        return _SumOfSquaredErrors.apply(output.float(), batch, self.mask, missing) / count

    def loss(self, batch: Tensor) -> Tensor:
        return self.squared_error(self.output(self.embed(self.filled(batch))), batch)

    def assess(self, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        latents = self.embed(self.filled(batch))
        output = self.rebuild(latents)
        return latents, output, self.squared_error(output, batch)
