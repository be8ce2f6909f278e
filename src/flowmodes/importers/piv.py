"""Bad vectors: those that their writer marked, placeholders, and spurious ones."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

# The normalised median test of Westerweel and Scarano. Their noise level is 0.1 pixel; stores
# have other units, so it is a share of the snapshot's typical speed.
THRESHOLD = 2.0
NOISE = 0.1
MIN_NEIGHBOURS = 3

_OFFSETS = [(row, column) for row in range(3) for column in range(3) if (row, column) != (1, 1)]

Mark = Callable[[np.ndarray], np.ndarray]  # from a flag's values to where the vectors are bad

_MARKS: dict[str, Mark] = {
    r"isvalid|vtkvalidpointmask": lambda valid: valid == 0,  # DaVis, ParaView
    r"isnan\??|civ\d_ff": lambda bad: bad != 0,  # PIVlab, UVMAT
    # PIVlab. Its types 2 and 3 are replaced vectors, and NaN where none was found.
    r"vector[ _]type|(.*_)?typevector.*": lambda kind: kind == 0,
}
# Elsewhere a `mask` of 1 may mean valid, so these count only in OpenPIV's own layout.
_OPENPIV = re.compile(r"x y u v( sig2noise| s2n)? (flags|mask)\b|.*\b(flags mask|mask flags)\b")


@lru_cache(maxsize=1024)
def mark(name: str) -> Mark | None:
    """How a variable of this name marks bad vectors in any kind of file."""
    return next((bad for flag, bad in _MARKS.items() if re.fullmatch(flag, name.lower())), None)


def _dantec(status: np.ndarray) -> np.ndarray:
    """Rejected (1), disabled (4) and the like; not valid (0) or substituted (16)."""
    good = ("Valid", "Substituted") if status.dtype == object else (0, 16)
    return (status != good[0]) & (status != good[1])


def column_marks(names: Sequence[str], dantec: bool) -> dict[str, Mark]:
    """The columns of a table that mark bad vectors."""
    own: dict[str, Mark] = {"chc": lambda code: code <= 0}  # TSI Insight
    if dantec:
        own["status"] = _dantec
    if _OPENPIV.match(" ".join(names).lower()):
        own["flags"] = own["mask"] = lambda flag: flag > 0
    return {name: bad for name in names if (bad := mark(name) or own.get(name.lower()))}


def placeholders(components: Sequence[np.ndarray], value: float) -> np.ndarray:
    """Where every component equals `value`."""
    return np.logical_and.reduce([component == value for component in components])


def _median(rows: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The median of each row's `count` numbers. Sorting puts NaN last."""
    ordered, row = np.sort(rows, axis=1), np.arange(len(rows))
    return (ordered[row, np.maximum(count - 1, 0) // 2] + ordered[row, count // 2]) / 2


def _neighbours(padded: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median of the eight neighbours of some points, and their median distance from it."""
    width = padded.shape[-1]
    steps = np.array([(row - 1) * width + column - 1 for row, column in _OFFSETS])
    around = padded.ravel()[index[:, None] + steps]
    count = len(steps) - np.isnan(around).sum(axis=1)
    median = _median(around, count)
    median[count < MIN_NEIGHBOURS] = np.nan
    return median, _median(np.abs(around - median[:, None]), count)


def _suspects(padded: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Flat indices of the points that can fail the test, found without sorting.

    A value more than THRESHOLD × noise from the median is that far from half of its neighbours.
    """
    flat, width = padded.reshape(len(padded), -1), padded.shape[-1]
    centre = flat[:, width + 1 : -width - 1]
    low, high = centre - THRESHOLD * noise[:, None], centre + THRESHOLD * noise[:, None]
    above, below, known = (np.zeros(centre.shape, np.uint8) for _ in range(3))
    finite = np.isfinite(flat)
    for row, column in _OFFSETS:
        window = slice(row * width + column, row * width + column + centre.shape[1])
        above += (flat[:, window] > high).view(np.uint8)
        below += (flat[:, window] < low).view(np.uint8)
        known += finite[:, window].view(np.uint8)
    far = (2 * np.maximum(above, below) >= known) & (known >= MIN_NEIGHBOURS)
    snapshot, index = np.divmod(np.flatnonzero(far), centre.shape[1])
    return snapshot * flat.shape[1] + index + width + 1


def median_test(
    components: Sequence[np.ndarray],
) -> tuple[tuple[np.ndarray, ...], list[np.ndarray]]:
    """Find spurious vectors in components of shape (time, ..., rows, columns).

    Returns their indices, and for each component the median of their neighbours.
    """
    # A median speed, so that the spurious vectors do not raise it; zeros are masked areas.
    flat = [component.reshape(len(component), -1) for component in components]
    stride = 1 + 2 * (flat[0].shape[1] // 2000)
    speed = np.sqrt(sum(np.square(values[:, ::stride], dtype=float) for values in flat))
    speed[speed == 0] = np.nan
    count = np.isfinite(speed).sum(axis=1)
    noise = NOISE * np.nan_to_num(_median(speed, count))

    rim = [(0, 0)] * (components[0].ndim - 2) + [(1, 1), (1, 1)]
    padded = [np.pad(component, rim, constant_values=np.nan) for component in components]
    failed = []
    for values in padded:
        index = _suspects(values, noise.astype(values.dtype))
        median, spread = _neighbours(values, index)
        allowed = THRESHOLD * (spread + noise[index // values[0].size])
        failed.append(index[np.abs(values.ravel()[index] - median) > allowed])
    index = np.unique(np.concatenate(failed))
    *outer, row, column = np.unravel_index(index, padded[0].shape)
    return (*outer, row - 1, column - 1), [_neighbours(values, index)[0] for values in padded]
