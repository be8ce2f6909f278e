"""Finds a start-up transient at the beginning of a record.

The record is given by each snapshot's fluctuation `energy` (time,) and its leading POD
`coefficients` (time, mode), in the same units. Its second half stands for the settled flow.
"""

import numpy as np
from scipy.special import stdtrit

from flowmodes.metrics.autocorrelation import autocorrelation

MIN_SNAPSHOTS = 20
# The start must differ from the settled flow both beyond chance and by enough to matter.
CHANCE = 1e-4
MIN_CHANGE = 0.1
# A change of energy under this share is no longer part of the transient.
SETTLED = 0.01
# A short series seems to hold about this many more independent values than it does.
OVERCOUNT = 5
GAUSSIAN_LIMIT = 3.3  # standard deviations
MIN_MODES = 4
FEW = 20  # degrees of freedom


def distance_from_settled(energy: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """(time,): each snapshot's fluctuation energy about the settled flow's mean.

    This one series shows both a mean that still moves and fluctuations that still grow or decay.
    """
    coefficients = coefficients.astype(np.float64)
    settled = coefficients[len(coefficients) // 2 :].mean(0)
    return (energy - 2 * coefficients @ settled + settled @ settled).clip(0)


def _memory(series: np.ndarray) -> float:
    """How many successive snapshots count as one, for a mean."""
    correlation = autocorrelation(series)
    return float(2 * correlation[: np.append(correlation <= 0, True).argmax()].sum() - 1)


def _truncation(series: np.ndarray) -> int:
    """The cut, within the first half, that leaves the smallest standard error (the MSER rule)."""
    backwards, counts = series[::-1] - series[-1], np.arange(1, len(series) + 1)
    variance = np.cumsum(backwards**2) / counts - (np.cumsum(backwards) / counts) ** 2
    return int((variance / counts)[::-1][: len(series) // 2 + 1].argmin())


def _chance_deviation(settled: np.ndarray, coefficients: np.ndarray, independent: float) -> float:
    """The most that chance moves one value of the series from its level.

    Student's bound needs many independent snapshots. With few, a Gaussian flow of the same POD
    spectrum gives a tighter one, which is sound if several modes share the energy.
    """
    covariance = np.atleast_2d(np.cov(coefficients, rowvar=False))
    # One over the number of modes that share the energy.
    concentration = (covariance**2).sum() / max(np.mean(settled**3) ** 2, 1e-300)
    spread = max(settled.std(), settled.mean() * np.sqrt(2 / 9 * concentration))
    freedom = independent - OVERCOUNT - 1
    student = -stdtrit(freedom, CHANCE / 2) * settled.std() if freedom >= 1 else np.inf
    if freedom < FEW and concentration * MIN_MODES <= 1:
        return float(min(student, GAUSSIAN_LIMIT * spread))
    return float(student)


def transient_length(energy: np.ndarray, coefficients: np.ndarray) -> int:
    """How many leading snapshots to drop, at most half; 0 if no start-up stands out."""
    if len(energy) < MIN_SNAPSHOTS:
        return 0
    # The cube root of a sum of squares is close to Gaussian, and changes a third as much.
    series, half = np.cbrt(distance_from_settled(energy, coefficients)), len(energy) // 2
    settled, level = series[half:], series[half:].mean()
    memory = max(_memory(settled), _memory(coefficients[half:]))
    independent = len(settled) / memory
    deviation = _chance_deviation(settled, coefficients[half:], independent)
    # The settled snapshots are nearer to their own mean than any others are.
    highest = level * np.cbrt((independent + 1) / max(independent - 3, 0.1))
    unsettled = np.flatnonzero(np.abs(series - level) > level * SETTLED / 3)
    cut = min(_truncation(series), int(unsettled.max(initial=-1)) + 1)
    # A transient fades, so its first part may stand out where the whole does not.
    for length in {cut >> halvings for halvings in range(6)} - {0}:
        error = deviation * np.sqrt(min(1, memory / length) + 1 / independent)
        margin = max(error, level * MIN_CHANGE / 3)
        if not level - margin <= series[:length].mean() <= highest + margin:
            return cut
    return 0
