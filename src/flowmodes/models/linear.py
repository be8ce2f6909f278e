"""Decompositions whose encoder and decoder are matrices."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from flowmodes.data.layout import Layout
from flowmodes.metrics.energy import sum_of_squares
from flowmodes.models.decomposition import Decomposition, only


class LinearModel(Decomposition):
    """latents = x analysisᵀ and x ≈ latents synthesis; both are (latent, feature)."""

    analysis: Tensor
    synthesis: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        empty = torch.empty(0, math.prod(self.shape))
        self.set_matrices(empty, empty)

    def resize(self, state_dict: dict[str, Tensor]) -> None:
        self.set_matrices(state_dict["analysis"], state_dict["synthesis"])

    def set_matrices(self, analysis: Tensor, synthesis: Tensor) -> None:
        self.register_buffer("analysis", analysis.float())
        self.register_buffer("synthesis", synthesis.float())
        self.latent_dim = len(analysis)

    def encode(self, x: Tensor) -> Tensor:
        return x.nan_to_num(0).flatten(1) @ self.analysis.T

    def decode(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        return (only(latents, keep) @ self.synthesis).view(-1, *self.shape)

    def spatial_modes(self, latents: Tensor) -> Tensor:
        return self.decode(torch.diag(latents.std(0, correction=0)))

    def prefix_errors(self, x: Tensor, latents: Tensor) -> Tensor | None:
        if not self.ranked:
            return None
        if x.isnan().any():
            rebuilt = (self.decode(latents, range(q + 1)) for q in range(self.latent_dim))
            return torch.stack([sum_of_squares(x - each) for each in rebuilt], 1)
        # |x − Σ zᵢgᵢ|², expanded and summed one mode at a time, with no field rebuilt.
        gram, z = (self.synthesis @ self.synthesis.T).double(), latents.double()
        overlap = (x.flatten(1) @ self.synthesis.T).double()
        steps = z * (z * gram.diag() + 2 * z @ gram.triu(1) - 2 * overlap)
        return (sum_of_squares(x)[:, None] + steps.cumsum(1)).clamp(min=0).float()
