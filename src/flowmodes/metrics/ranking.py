"""Greedy ranking of latents by the energy that they add."""

from collections.abc import Callable

import numpy as np

# A comparison starts on this many samples or more.
FEWEST = 16
# A candidate drops out once it cannot beat the leader by TIE points, at CONFIDENCE standard errors.
TIE, CONFIDENCE = 0.2, 3.0


def greedy_ranking(choose: Callable[[list[list[int]]], int], latents: list[int]) -> list[int]:
    """Switch on the best of the latents, keep it, and repeat.

    `choose` gives the place of the best among several sets of latents.
    """
    order, rest = list[int](), list(latents)
    while len(rest) > 1:
        order.append(rest.pop(choose([[*order, i] for i in rest])))
    return order + rest


def steadied(values: np.ndarray, guide: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Values (candidate, sample) without the scatter that they share with a positive `guide`.

    `usual` is the guide's mean over the whole record. The result's mean is the ratio estimate of
    that of the values.
    """
    total = guide.sum(1, keepdims=True)
    ratio = values.sum(1, keepdims=True) / np.where(total > 0, total, np.inf)
    return values + ratio * (usual[:, None] - guide)


def contenders(
    scores: Callable[[list[int], slice], np.ndarray], candidates: int, first: int, samples: int
) -> list[int]:
    """The leader, then any others that may have a higher mean score.

    `scores` gives (candidate, sample) for some candidates on a slice of the shuffled `samples`.
    It sees the `first` few, and then ever more for as long as several candidates are left.
    """
    left, seen, done = list(range(candidates)), np.empty((candidates, 0)), 0
    while len(left) > 1 and done < samples:
        part = slice(done, done := max(first, 3 * done))
        seen = np.hstack([seen, scores(left, part)])
        if seen.shape[1]:
            order = np.argsort(-seen.mean(1), kind="stable")
            lead = seen[order] - seen[order[0]]
            possible = lead.mean(1) + CONFIDENCE * lead.std(1) / seen.shape[1] ** 0.5 > TIE
            kept = order[possible | (order == order[0])]
            left, seen = [left[i] for i in kept], seen[kept]
    return left
