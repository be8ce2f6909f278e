"""Wu and He's measures of wall-normal profiles. The last axis is the wall distance, ascending."""

import numpy as np
from scipy import fft

# Where a variable has less than this share of its peak energy, it does not fluctuate.
STILL = 1e-12


def height_and_size(energy: np.ndarray, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """γ = ∫y g² / ∫g² and d = (12 ∫(y − γ)² g² / ∫g²)^½, from each cell's energy g² Δy."""
    shares = energy / energy.sum(-1, keepdims=True)
    height = shares @ distance
    return height, np.sqrt(12 * (shares * (distance - height[..., None]) ** 2).sum(-1))


def local_share(part: np.ndarray, total: np.ndarray, families: list[list[int]]) -> np.ndarray:
    """(..., y): the energy `part` (..., variable, y) over `total` (variable, y), at each height.

    The variables of a family, such as the velocity components, are summed; the largest ratio of
    any family counts. It is NaN where nothing fluctuates.
    """
    ratios = []
    for family in families:
        whole = np.nansum(total[family], 0)
        whole = np.where(whole > STILL * whole.max(), whole, np.nan)
        ratios.append(np.nansum(part[..., family, :], -2) / whole)
    return np.fmax.reduce(ratios)


def summed_moments(modes: np.ndarray, skewness: np.ndarray) -> dict[str, np.ndarray]:
    """The statistics that independent modes would add up to.

    `modes` (mode, y) are σᵢ gᵢ, with σᵢ² = ⟨sᵢ²⟩, and `skewness` is ⟨sᵢ³⟩ / σᵢ³.
    """
    return {
        "second_moment": (modes**2).sum(0),
        "third_moment": skewness @ modes**3,
        "correlation": modes.T @ modes,
    }


def rescaled(
    modes: np.ndarray, distance: np.ndarray, height: np.ndarray, at: np.ndarray
) -> np.ndarray:
    """(mode, at): each profile over its peak, against y/γ; NaN outside the grid."""
    known = np.isfinite(modes).all(0)
    modes, distance = modes[:, known], distance[known]
    peaks = np.take_along_axis(modes, np.abs(modes).argmax(1)[:, None], 1)
    unit = modes / np.where(peaks == 0, np.nan, peaks)
    pairs = zip(unit, height, strict=True)
    return np.array([np.interp(at * h, distance, g, np.nan, np.nan) for g, h in pairs])


def power_law(height: np.ndarray, size: np.ndarray) -> tuple[float, float]:
    """The correlation and the slope of log size against log height; both 1 if self-similar."""
    logs = np.log([height[size > 0], size[size > 0]])
    if logs.shape[1] < 3 or not logs.std(1).all():
        return np.nan, np.nan
    correlation = np.corrcoef(logs)[0, 1]
    return float(correlation), float(correlation * logs[1].std() / logs[0].std())


def sign_change(profile: np.ndarray, distance: np.ndarray) -> float:
    """Where a profile first turns from positive to negative, or NaN."""
    values, y = profile[np.isfinite(profile)], distance[np.isfinite(profile)]
    for j in np.flatnonzero((values[:-1] > 0) & (values[1:] <= 0))[:1]:
        return float(y[j] + (y[j + 1] - y[j]) * values[j] / (values[j] - values[j + 1]))
    return np.nan


def lagged_products(lines: np.ndarray, periodic: bool) -> np.ndarray:
    """(..., lag): Σ s(z) s(z + lag) over lines (line, ..., z), up to half of their length."""
    count = lines.shape[-1]
    length = count if periodic else 2 * count
    power = (np.abs(fft.rfft(lines, length)) ** 2).sum(0, dtype=float)
    return fft.irfft(power, length)[..., : count // 2 + 1]


def first_minimum(curve: np.ndarray) -> float:
    """The index of a curve's first negative local minimum, refined by a parabola, or NaN."""
    left, middle, right = curve[:-2], curve[1:-1], curve[2:]
    for j in np.flatnonzero((middle < left) & (middle <= right) & (middle < 0))[:1]:
        return float(j + 1 + (left[j] - right[j]) / (2 * (left[j] - 2 * middle[j] + right[j])))
    return np.nan
