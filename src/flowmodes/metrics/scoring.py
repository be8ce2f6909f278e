"""A model's latents, errors and ranking, over samples that come in pieces."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from flowmodes.metrics.energy import energy_percent, sum_of_squares
from flowmodes.metrics.ranking import greedy_ranking

# From latents and, if given, those of them to keep.
Decode = Callable[..., Tensor]
# Each call starts a new pass over the same samples.
Pieces = Callable[[], Iterable[Tensor]]


@torch.no_grad()
def rank_latents(
    decode: Decode, pieces: Pieces, latents: Tensor, ranked: bool
) -> tuple[list[int], list[float]]:
    """The order of the latents, and E_k with the first 1, 2, ... of them.

    Latents that are already `ranked` keep their order; others are ranked greedily.
    """

    def score(subsets: Sequence[Sequence[int]]) -> list[float]:
        sums, start = latents.new_empty(1 + len(subsets), len(latents)), 0
        for piece in pieces():
            x, z = piece.to(latents.device), latents[start : start + len(piece)]
            errors = [sum_of_squares(x - decode(z, keep)) for keep in subsets]
            sums[:, start : start + len(x)] = torch.stack([sum_of_squares(x), *errors])
            start += len(piece)
        energy, *by_subset = np.asarray(sums.cpu())
        return [energy_percent(error, energy) for error in by_subset]

    order = list(range(latents.shape[1]))
    if ranked:
        return order, score([order[: q + 1] for q in order])
    return greedy_ranking(score, len(order))


@torch.no_grad()
def spatial_modes(decode: Callable[[Tensor], Tensor], spread: Tensor) -> Tensor:
    """(latent, channel, *features): decode(σᵢ eᵢ) − decode(0), for each latent's spread σᵢ."""
    origin = decode(torch.zeros_like(spread)[None])
    return torch.cat([decode(row[None]) - origin for row in torch.diag(spread)])
