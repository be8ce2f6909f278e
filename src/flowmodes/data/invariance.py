"""Whether snapshots (time, *axes) have statistics that a shift or a mirror leaves unchanged.

No finite record is exactly symmetric. Its asymmetry counts only if it is large enough to matter,
and steadier than the scatter between stretches of the record can explain.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import fdtri

STRETCHES = 16
# An asymmetry matters from this share of the fluctuations' energy, or of their squared variance.
MEAN_SHARE, VARIANCE_SHARE = 0.02, 0.04
CONFIDENCE = 0.999
# Likeness between stretches never raises the F ratio that is asked for beyond this.
LARGEST_RATIO = 20
MIN_FOR_VARIANCE = 8  # snapshots

Axes = tuple[int, ...]  # counted from the end
Part = Callable[[np.ndarray], np.ndarray]


def _average(x: np.ndarray, axes: Axes | None = None) -> np.ndarray:
    """The mean of the values that are not NaN, with the axes kept."""
    known = ~np.isnan(x)
    if known.all():
        return x.mean(axes, keepdims=True)
    count = known.sum(axes, keepdims=True)
    return x.sum(axes, keepdims=True, where=known) / np.where(count, count, np.nan)


def _stretch_means(x: np.ndarray) -> np.ndarray:
    """(stretch, *axes). NaN at the points that are missing most of the time."""
    parts = np.array_split(x, min(STRETCHES, len(x)))
    known = [~np.isnan(part) for part in parts]
    sums = np.stack([part.sum(0, where=here) for part, here in zip(parts, known, strict=True)])
    counts = np.stack([here.sum(0) for here in known])
    total = np.where(2 * counts.sum(0) < len(x), np.nan, counts.sum(0))
    mean, lengths = sums.sum(0) / total, np.reshape(list(map(len, parts)), (-1, *[1] * total.ndim))
    # The values that are there make up for the scatter of those that are not.
    return mean + (sums - counts * mean) * len(x) / (total * lengths)


def _is_steady(part: np.ndarray, least: float) -> bool:
    """An F test that the mean of `part` (stretch, ...) has a mean square of over `least`."""
    part = part.reshape(len(part), -1)
    part = part[:, ~np.isnan(part).any(0)]
    if len(part) < 2 or not part.size or (steady := np.square(part.mean(0)).mean()) <= least:
        return False
    scatter = part - part.mean(0)
    gram = scatter @ scatter.T / part.shape[1]
    variance = gram.trace() / (len(part) - 1)
    if variance <= 1e-12 * steady:
        return True
    # Stretches that resemble the next count as fewer, and so do points that move together.
    likeness = np.clip(1 - np.square(np.diff(part, axis=0)).mean() / (2 * variance), 0, 1)
    count = max(2, len(part) * (1 - likeness) / (1 + likeness))
    patterns = gram.trace() ** 2 / np.square(gram).sum()
    alike, apart = fdtri(patterns, patterns * (np.array([count, len(part)]) - 1), CONFIDENCE)
    ratio = max(min(alike, LARGEST_RATIO), apart)
    return bool(steady > least + ratio * variance / count)


class Statistics:
    """One variable's mean and variance, taken also over the axes `pooled`.

    A symmetry among samples is `presumed`, since a mean for each place would take much of a short
    record's fluctuations with it.
    """

    def __init__(self, snapshots: np.ndarray, pooled: Axes, presumed: bool) -> None:
        self.presumed = presumed
        # Measured from its own level and in its own unit, so that nothing overflows.
        self.level = float(np.nan_to_num(_average(snapshots).item()))
        centred = snapshots - self.level
        self.unit = float(np.nanmax(np.abs(centred), initial=0)) or abs(self.level) or 1.0
        centred /= self.unit
        self.pooled, self.fluctuation = pooled, centred - _average(centred, (0, *pooled))
        self.means = _average(_stretch_means(centred), pooled)
        self.variances = _average(_stretch_means(np.square(self.fluctuation)), pooled)
        self.energy = _average(self.variances).item()

    def mean_has(self, part: Part, may_be_frozen: bool = False) -> bool:
        """Whether the mean has the asymmetric `part`.

        One that outweighs the fluctuations counts however short the record is, unless it
        `may_be_frozen` turbulence that has had no time to move.
        """
        found, least = part(self.means), MEAN_SHARE * self.energy + 1e-12
        if not may_be_frozen and _average(np.square(found.mean(0))).item() > self.energy + least:
            return True
        # A deflected jet shows best against the weak fluctuations at its own place.
        local = np.sqrt(self.variances.mean(0) + least)
        return _is_steady(found, least) or (
            not self.presumed and _is_steady(found / local, MEAN_SHARE)
        )

    def variance_has(self, part: Part) -> bool:
        size = _average(np.square(self.variances.mean(0))).item()
        enough = len(self.variances) >= MIN_FOR_VARIANCE
        return enough and _is_steady(part(self.variances), VARIANCE_SHARE * size + 1e-24)

    def varies_along(self, axis: int) -> bool:
        def part(x: np.ndarray) -> np.ndarray:
            return x - _average(x, (axis,))

        return self.mean_has(part, self.presumed) or self.variance_has(part)

    def images(self, axis: int) -> dict[int, float]:
        """The signs s that a mirror across `axis` may have, each with its c in u → s u + c."""

        def odd_part(x: np.ndarray) -> np.ndarray:
            return (x - np.flip(x, axis)) / 2

        def even_part(centre: float) -> Part:
            return lambda x: (x + np.flip(x, axis)) / 2 - (centre - self.level) / self.unit

        if self.variance_has(odd_part):
            return {}
        found = {} if self.mean_has(odd_part) else {1: 0.0}
        # The quiet points, such as those at walls of a fixed temperature, tell the centre best.
        even = even_part(self.level)(self.means).mean(0)
        trust = 1 / (self.variances + np.flip(self.variances, axis) + 1e-9).mean(0)
        middle = self.level + self.unit * (_average(trust * even) / _average(trust)).item()
        for centre in (0.0, middle):
            if not self.mean_has(even_part(centre)):
                return found | {-1: 2 * centre}
        return found

    def overlaps(self, axis: int) -> np.ndarray:
        """(time, time): each fluctuation's product with the mirror image of each other one."""
        x = np.nan_to_num(self.fluctuation).astype(np.float32)
        return x.reshape(len(x), -1) @ np.flip(x, axis).reshape(len(x), -1).T

    def skew_sign(self, axis: int) -> int:
        """The sign that leaves the third moment unchanged by the mirror; 0 if none stands out."""
        cubes = _average(_stretch_means(self.fluctuation**3), self.pooled)
        least = 1e-2 * _average(self.variances.mean(0) ** 3).item()
        even, odd = (_is_steady((cubes + s * np.flip(cubes, axis)) / 2, least) for s in (1, -1))
        return even - odd


def _relative_sign(first: np.ndarray, second: np.ndarray) -> int:
    """From two variables' `overlaps`, the product of their signs; 0 if they are unrelated.

    The sum is the product of their two-point correlation with its own mirror image.
    """
    products = first.astype(float) * second
    edges = np.linspace(0, len(products), min(STRETCHES, len(products)) + 1)[:-1].astype(int)
    pairs = np.triu(np.add.reduceat(np.add.reduceat(products, edges, 0), edges, 1), 1)
    total = pairs.sum()
    return int(np.sign(total)) if total**2 > 16 * np.square(pairs).sum() else 0


def settle_signs(
    variables: list[Statistics], axis: int, allowed: list[list[int]], usual: list[int]
) -> dict[int, int]:
    """Each variable's sign under a mirror, from those that its mean has `allowed`.

    Where that is both, its correlation with the others tells, else its skewness. If neither does,
    the sign hardly matters, and it is the `usual` one.
    """
    signs = {c: choices[0] for c, choices in enumerate(allowed) if len(choices) == 1}
    undecided = [c for c in range(len(variables)) if c not in signs]
    overlaps = [each.overlaps(axis) for each in variables] if undecided and allowed[1:] else []
    skewed = {c: variables[c].skew_sign(axis) for c in undecided}
    while undecided:
        told = [
            (c, sign * _relative_sign(overlaps[c], overlaps[other]))
            for c in undecided
            for other, sign in signs.items()
        ]
        told += [(c, skewed[c]) for c in undecided] + [(c, usual[c]) for c in undecided]
        c, sign = next(pair for pair in told if pair[1])
        signs[c] = sign
        undecided.remove(c)
    return signs
