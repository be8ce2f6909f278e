"""A model's latents, errors and ranking, over samples that come in pieces."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from flowmodes.metrics.energy import counted, energy_percent, sum_of_squares
from flowmodes.metrics.ranking import FEWEST, contenders, greedy_ranking, steadied

# From latents and, if given, those of them to keep.
Decode = Callable[..., Tensor]
# Each call starts a new pass over the same samples.
Pieces = Callable[[], Iterable[Tensor]]
# The mean effects share this many samples, of which each takes between the two limits.
EFFECT_TOTAL, EFFECT_SAMPLES = 1280, (64, 256)
EFFECT_VALUES = 2**19  # decoded at a time
# The ranking holds a random sample of this many values, and first tries it with these decodings.
SAMPLE_VALUES, FIRST_DECODINGS = 2**23, 1024


def _squared_distance(x: Tensor, decoded: Tensor) -> Tensor:
    return sum_of_squares(x - decoded)


@dataclass(frozen=True)
class Scorer:
    """Samples, and a decoder to compare them with, in whatever form makes that cheapest."""

    decode: Decode
    pieces: Pieces
    energy: Callable[[Tensor], Tensor] = sum_of_squares
    error: Callable[[Tensor, Tensor], Tensor] = _squared_distance


def _held_sample(scorer: Scorer, count: int) -> tuple[Tensor, Tensor, int, np.ndarray]:
    """Some of the `count` samples in a random order, and their numbers.

    Then the size of a piece, and the energies of all.
    """
    start, size, energy = 0, 1, np.empty(count)
    for piece in scorer.pieces():
        if not start:
            # What a fifth of a long record leaves open is decided by all of it.
            room = max(FEWEST, min(SAMPLE_VALUES // piece[0].numel(), max(count // 5, 256)))
            rows = torch.randperm(count, generator=torch.Generator().manual_seed(0))[:room]
            held = piece.new_empty(len(rows), *piece.shape[1:])
        here = ((rows >= start) & (rows < start + len(piece))).nonzero().flatten()
        held[here] = piece[rows[here] - start]
        energy[start : start + len(piece)] = scorer.energy(piece).cpu().numpy()
        start, size = start + len(piece), max(size, len(piece))
    return held, rows, size, energy


@torch.no_grad()
def rank_latents(
    scorer: Scorer, latents: Tensor, order: list[int] | None, active: Tensor | None = None
) -> tuple[list[int], list[float]]:
    """The order of the latents, and E_k with the first 1, 2, ... of them.

    Unless the `order` is given, the `active` ones, by default all, are ranked greedily, and the
    others follow. A sample settles the order, except for close calls. The scores are exact.
    """
    everyone = order or list(range(latents.shape[1]))
    free = [] if order else [i for i in everyone if active is None or active[i]]
    exact: dict[frozenset[int], float] = {}

    def score(subsets: list[list[int]]) -> list[float]:
        if new := [each for each in subsets if frozenset(each) not in exact]:
            exact.update(zip(map(frozenset, new), energies(scorer, latents, new), strict=True))
        return [exact[frozenset(each)] for each in subsets]

    def choose(subsets: list[list[int]]) -> int:
        def gains(places: list[int], part: slice) -> np.ndarray:
            chosen, these = [subsets[i] for i in places], rows[part].numpy()
            some = replace(scorer, pieces=lambda: held[part].split(size))
            sums = _sums(some, latents[these], [subsets[0][:-1], *chosen])[:, used[these]]
            new = [each[-1] for each in chosen]
            found, guide = 100 * (sums[1] - sums[2:]) / sums[0], squares[these[used[these]]][:, new]
            return steadied(found, guide.T, usual[new])

        first = max(FEWEST, 2 * FIRST_DECODINGS // (len(free) * (len(free) + 1)))
        left = contenders(gains, len(subsets), first, len(held))
        if len(left) == 1 or len(held) == len(latents):
            return left[0]
        return left[int(np.argmax(score([subsets[i] for i in left])))]

    if len(free) > 1:
        held, rows, size, energy = _held_sample(scorer, len(latents))
        used = counted(energy)
        # What a latent adds to a sample's E_k goes roughly with this; in a linear model, exactly.
        squares = latents.cpu().numpy() ** 2 / np.where(used, energy, np.inf)[:, None]
        usual = squares.sum(0) / max(used.sum(), 1)
    order = greedy_ranking(choose, free) + [i for i in everyone if i not in free]
    return order, score([order[: q + 1] for q in range(len(order))])


def _sums(scorer: Scorer, latents: Tensor, subsets: Sequence[Sequence[int]]) -> np.ndarray:
    """(1 + subset, sample): the energy, then the squared error with each subset of the latents."""
    adds = latents.any(0).tolist()  # a latent that is always zero changes nothing
    distinct = [tuple(i for i in keep if adds[i]) for keep in subsets]
    sums, start = latents.new_empty(1 + len(subsets), len(latents)), 0
    for piece in scorer.pieces():
        x, z = piece.to(latents.device), latents[start : start + len(piece)]
        errors = {keep: scorer.error(x, scorer.decode(z, list(keep))) for keep in set(distinct)}
        sums[:, start : start + len(x)] = torch.stack(
            [scorer.energy(x), *(errors[k] for k in distinct)]
        )
        start += len(piece)
    return np.asarray(sums.cpu())


@torch.no_grad()
def energies(scorer: Scorer, latents: Tensor, subsets: Sequence[Sequence[int]]) -> list[float]:
    """E_k with each subset of the latents, from one pass over the samples."""
    energy, *by_subset = _sums(scorer, latents, subsets)
    return [energy_percent(error, energy) for error in by_subset]


@torch.no_grad()
def mean_effects(decode: Decode, latents: Tensor, active: Tensor, shape: Sequence[int]) -> Tensor:
    """[decode(z + σᵢeᵢ) − decode(z − σᵢeᵢ)] / 2 for each latent i, averaged over the `latents` z.

    For a linear model that is the usual mode. `shape` is that of a sample.
    """
    count = int(np.clip(EFFECT_TOTAL // max(int(active.sum()), 1), *EFFECT_SAMPLES))
    rows = torch.linspace(0, len(latents) - 1, min(len(latents), count)).round().long()
    effects = latents.new_zeros(latents.shape[1], *shape)
    steps = torch.diag(latents.std(0, correction=0))
    for z in latents[rows].split(max(1, EFFECT_VALUES // math.prod(shape))):
        for i in active.nonzero().flatten().tolist():
            effects[i] += (decode(z + steps[i]) - decode(z - steps[i])).sum(0)
    return effects / (2 * len(rows))
