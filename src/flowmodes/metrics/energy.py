"""E_k: the share of the fluctuation energy that a reconstruction keeps."""

from collections.abc import Callable, Iterable

import numpy as np
from torch import Tensor

# A sample with less than this share of the mean energy would swamp a mean of ratios.
QUIET = 1e-6
# A model that keeps less than this percentage of its training data's energy has learnt nothing.
NOTHING_LEARNT = 0.1


def sum_of_squares(x: Tensor, start_dim: int = 1) -> Tensor:
    """Sum x² over the axes from `start_dim` on, leaving out missing values."""
    # `vector_norm` is faster, but loses 0.07% of ten million values.
    return x.square().flatten(start_dim).nansum(-1)


def energy_about_mean(pieces: Callable[[], Iterable[Tensor]]) -> np.ndarray:
    """(sample,): each one's energy about the mean of them all. Each call starts a pass."""
    total, count = 0, 0
    for x in pieces():
        total, count = total + x.nansum(0).double(), count + len(x) - x.isnan().sum(0)  # type: ignore[assignment]
    if not isinstance(total, Tensor):
        return np.zeros(0)
    mean = (total / count).float()
    return np.concatenate([sum_of_squares(x - mean).numpy() for x in pieces()])


def counted(energy: np.ndarray) -> np.ndarray:
    """Which samples enter E_k."""
    return (energy > 0) & (energy >= QUIET * energy.mean()) if len(energy) else energy > 0


def energy_percent(error: np.ndarray, energy: np.ndarray) -> float:
    """E_k = 100 (1 − mean of error / energy), from one sum of squares for each sample."""
    used = counted(energy)
    ratios = error[used].astype(np.float64) / energy[used]
    return float(100 * (1 - ratios.mean())) if used.any() else np.nan


def pooled_energy_percent(error: np.ndarray, energy: np.ndarray) -> float:
    """100 (1 − Σ error / Σ energy): POD's usual figure."""
    total = energy.sum(dtype=np.float64)
    return float(100 * (1 - error.sum(dtype=np.float64) / total)) if total > 0 else np.nan
