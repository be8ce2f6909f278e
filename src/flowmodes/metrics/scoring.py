"""A model's latents, errors and ranking, over samples that come in pieces."""

import math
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
# A mean effect takes this many samples, and decodes this many values at a time.
EFFECT_SAMPLES, EFFECT_VALUES = 256, 2**19


@torch.no_grad()
def rank_latents(
    decode: Decode,
    pieces: Pieces,
    latents: Tensor,
    order: list[int] | None,
    active: Tensor | None = None,
) -> tuple[list[int], list[float]]:
    """The order of the latents, and E_k with the first 1, 2, ... of them.

    Unless the `order` is given, the `active` ones, by default all, are ranked greedily, and the
    others follow.
    """
    everyone = order or list(range(latents.shape[1]))
    free = [] if order else [i for i in everyone if active is None or active[i]]
    places, scores = greedy_ranking(
        lambda subsets: energies(decode, pieces, latents, [[free[i] for i in s] for s in subsets]),
        len(free),
    )
    order = [free[i] for i in places] + [i for i in everyone if i not in free]
    rest = [order[: q + 1] for q in range(len(free), len(order))]
    return order, scores + (energies(decode, pieces, latents, rest) if rest else [])


@torch.no_grad()
def energies(
    decode: Decode, pieces: Pieces, latents: Tensor, subsets: Sequence[Sequence[int]]
) -> list[float]:
    """E_k with each subset of the latents, from one pass over the samples."""
    sums, start = latents.new_empty(1 + len(subsets), len(latents)), 0
    for piece in pieces():
        x, z = piece.to(latents.device), latents[start : start + len(piece)]
        errors = [sum_of_squares(x - decode(z, keep)) for keep in subsets]
        sums[:, start : start + len(x)] = torch.stack([sum_of_squares(x), *errors])
        start += len(piece)
    energy, *by_subset = np.asarray(sums.cpu())
    return [energy_percent(error, energy) for error in by_subset]


@torch.no_grad()
def mean_effects(decode: Decode, latents: Tensor, active: Tensor, shape: Sequence[int]) -> Tensor:
    """[decode(z + σᵢeᵢ) − decode(z − σᵢeᵢ)] / 2 for each latent i, averaged over the `latents` z.

    For a linear model that is the usual mode. `shape` is that of a sample.
    """
    rows = torch.linspace(0, len(latents) - 1, min(len(latents), EFFECT_SAMPLES)).round().long()
    effects = latents.new_zeros(latents.shape[1], *shape)
    steps = torch.diag(latents.std(0, correction=0))
    for z in latents[rows].split(max(1, EFFECT_VALUES // math.prod(shape))):
        for i in active.nonzero().flatten().tolist():
            effects[i] += (decode(z + steps[i]) - decode(z - steps[i])).sum(0)
    return effects / (2 * len(rows))
