"""How much successive snapshots repeat each other."""

import numpy as np
from scipy import fft


def _covariance(series: np.ndarray) -> np.ndarray:
    count = len(series)
    series = series.reshape(count, -1)
    length = fft.next_fast_len(2 * count)
    power = (np.abs(fft.rfft(series - series.mean(0), length, axis=0)) ** 2).sum(1, dtype=float)
    return fft.irfft(power, length)[:count]


def autocorrelation(*records: np.ndarray) -> np.ndarray:
    """The correlation at lags 0, 1, ... of (time, ...) series, pooled by their energy.

    No pair of snapshots comes from two records. There are as many lags as snapshots in all.
    """
    covariance = np.zeros(sum(map(len, records)))
    for series in records:
        covariance[: len(series)] += _covariance(series)
    return covariance / covariance[0] if covariance[0] > 0 else np.eye(1, len(covariance))[0]


def effective_count(correlation: np.ndarray) -> float:
    """The number of independent snapshots that would fix a second moment equally well.

    Bartlett's formula, n / (1 + 2 Σ ρ²), summed until the correlation first changes sign.
    """
    crossings = np.flatnonzero(correlation <= 0)
    lags = correlation[1 : crossings[0] if len(crossings) else None]
    return float(len(correlation) / (1 + 2 * (lags**2).sum()))
