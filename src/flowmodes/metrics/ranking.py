"""Greedy ranking of latents by the energy that they add."""

from collections.abc import Callable, Sequence

import numpy as np


def greedy_ranking(
    score: Callable[[list[list[int]]], Sequence[float]], latent_dim: int
) -> tuple[list[int], list[float]]:
    """Switch on the latent that gives the highest score, keep it, and repeat.

    `score` rates several sets of latents at once, so that a round needs one pass over the data.
    Returns the order, and the score with the first 1, 2, ... of it.
    """
    order: list[int] = []
    scores: list[float] = []
    while rest := [i for i in range(latent_dim) if i not in order]:
        found = score([[*order, i] for i in rest])
        best = int(np.argmax(found))
        order.append(rest[best])
        scores.append(float(found[best]))
    return order, scores
