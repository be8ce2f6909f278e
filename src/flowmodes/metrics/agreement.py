"""How well two sets of modes agree: those of two seeds, or of a record's two halves."""

import numpy as np
from scipy.optimize import linear_sum_assignment

COMPARED_MODES = 5
MIN_HALF = 3  # snapshots

# Falling energies, and the modes as rows.
Modes = tuple[np.ndarray, np.ndarray]


def matched_similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """|cosine| of each row of `first` with its partner in `second`, in percent; 0 without one.

    Order and sign are arbitrary, so the rows are paired to make the sum largest.
    """

    def unit(rows: np.ndarray) -> np.ndarray:
        rows = np.nan_to_num(rows.astype(np.float64))
        norms = np.linalg.norm(rows, axis=1, keepdims=True)
        return rows / np.where(norms > 0, norms, 1)

    cosines = np.abs(unit(first) @ unit(second).T).clip(0, 1)
    pairs = linear_sum_assignment(cosines, maximize=True)
    similarity = np.zeros(len(first))
    similarity[pairs[0]] = 100 * cosines[pairs]
    return similarity


def compared_count(snapshots: int, features: int) -> int:
    """How many modes of a record's halves to compare; 0 where the check could not fail."""
    # Half of the features at most, or any two sets would span much the same space.
    return min(COMPARED_MODES, features // 2) if snapshots >= 2 * MIN_HALF else 0


def _pod(half: np.ndarray) -> Modes:
    samples = half.reshape(-1, half.shape[-1]).astype(np.float64)
    samples -= samples.mean(0)
    energies, vectors = np.linalg.eigh(samples.T @ samples)
    return energies[::-1].clip(0), vectors.T[::-1]


def halves_agreement(coefficients: np.ndarray, count: int) -> tuple[float, np.ndarray]:
    """The `overlap` of the POD modes of the two halves of a record (time, ..., coefficient)."""
    first, second = np.array_split(coefficients, 2)
    return overlap(_pod(first), _pod(second), count)


def overlap(first: Modes, second: Modes, count: int) -> tuple[float, np.ndarray]:
    """Compare the first `count` modes of two PODs.

    Returns, in percent, the energy-weighted share of each one's modes that lies in the span of the
    other's, and the share of each mode that lies along its partner. Only the first is blind to
    the mixing of modes of equal energy, such as the pair that makes a travelling wave.
    """
    (energy_a, modes_a), (energy_b, modes_b) = first, second
    squares = (modes_a @ modes_b.T) ** 2
    shares = []
    for energy, each in ((energy_a[:count], squares), (energy_b[:count], squares.T)):
        # One more of the other half's modes, in case the cut falls within a pair.
        inside = each[:count, : count + 1].sum(1)
        shares.append(energy @ inside / energy.sum() if energy.any() else 0)
    cosines = matched_similarity(modes_a[:count], modes_b[: count + 1])
    return float(100 * np.mean(shares)), cosines**2 / 100
