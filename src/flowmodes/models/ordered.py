"""An autoencoder whose latents come out ranked and uncorrelated from one training."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.models.autoencoder import Autoencoder
from flowmodes.models.decomposition import only, used_length
from flowmodes.training.guards import squared_covariances

# The share of samples that lose a random tail of their latents, and the penalty's weight.
DROPPED = 0.3
PENALTY = 0.02


def moment_penalty(latents: Tensor) -> Tensor:
    """The squared distance of the latents' mean and second moments from 0 and the identity."""
    return squared_covariances(torch.cat([latents, torch.ones_like(latents[:, :1])], 1)).sum()


class OrderedAutoencoder(Autoencoder):
    """Nested dropout (Rippel, Gelbart and Adams, 2014) with a correlation penalty.

    `conclude` then removes what correlation is left. Its map is triangular, so the first q
    latents still depend on, and give back, the network's first q alone.
    """

    ranked: ClassVar[bool] = True
    effort: ClassVar[float] = 1.5
    centre: Tensor
    cholesky: Tensor

    def __init__(self, **base: Any) -> None:
        super().__init__(**base)
        self.register_buffer("centre", torch.zeros(self.latent_dim))
        self.register_buffer("cholesky", torch.eye(self.latent_dim))

    @torch.no_grad()
    def conclude(self, data: FlowDataModule) -> None:
        if self.origin:  # the latents keep the old run's axes
            return
        pieces = self.loaders(data).samples.pieces(data.rows(TRAIN, VAL), self.piece_size(data))
        latents = torch.cat([self.encode(x.to(self.device)) for x in pieces])
        raw = (latents @ self.cholesky.T + self.centre).cpu().double()
        covariance = torch.atleast_2d(torch.cov(raw.T, correction=0))
        # A ridge, for when there are more latents than the data has dimensions.
        covariance += 1e-9 * covariance.trace() * torch.eye(self.latent_dim)
        self.centre.copy_(raw.mean(0))
        self.cholesky.copy_(torch.linalg.cholesky(covariance))

    def encode(self, x: Tensor) -> Tensor:
        centred = super().encode(x) - self.centre
        return torch.linalg.solve_triangular(self.cholesky.T, centred, upper=True, left=False)

    def decode_batch(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        latents = only(latents, keep)
        return self._decode_first(latents @ self.cholesky.T + self.centre, used_length(latents))

    def _decode_first(self, raw: Tensor, length: Tensor) -> Tensor:
        used = torch.arange(self.latent_dim, device=self.device) < length.view(-1, 1)
        return super().decode_batch(raw * used)

    def loss(self, batch: Tensor) -> Tensor:
        latents = super().encode(batch)
        d, rows = self.latent_dim, (len(batch), 1)
        length = torch.randint(1, max(d, 2), rows, device=self.device)
        length = torch.where(torch.rand(rows, device=self.device) < DROPPED, length, d)
        output = self._decode_first(latents, length)
        return self.squared_error(output, batch) + PENALTY * moment_penalty(latents)
