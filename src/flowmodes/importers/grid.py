"""Finding the grid that a file's values lie on, and putting them there."""

import itertools
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flowmodes.errors import FlowmodesError
from flowmodes.importers.names import direction
from flowmodes.importers.record import Attrs, Space, floats

Coords = dict[str, np.ndarray]

# Gaps between coordinates that are this many times smaller than the rest may be rounding.
ROUNDING_RATIO = 20
# The share of neighbours on a grid of which one has a value and the other none.
MAX_EDGES = 0.2
# Two files agree on a point if they differ by less than this share of the local spacing.
TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class Placement:
    """A space, and for each of its points the flat index of its value; -1 where it has none."""

    space: Space
    source: np.ndarray | None = None  # None: the values are in order already

    def __call__(self, values: np.ndarray) -> np.ndarray:
        values = floats(values)
        if self.source is None:
            return values.reshape(self.space.shape)
        placed = values.ravel().take(self.source)
        placed[self.source < 0] = np.nan
        return placed


def _require_finite(path: Path, coords: Coords) -> None:
    for axis, values in coords.items():
        if not np.isfinite(values).all():
            raise FlowmodesError(
                f"{path}: {axis} is missing or not finite at point "
                f"{np.isfinite(values).argmin() + 1}. Every point needs its coordinates."
            )


def from_axes(path: Path, coords: Coords, attrs: Attrs, order: str = "C") -> Placement:
    """Place an array that has one coordinate for each axis, making every axis ascend."""
    _require_finite(path, coords)
    ranks = {axis: np.argsort(values, kind="stable") for axis, values in coords.items()}
    axes = {axis: coords[axis][rank] for axis, rank in ranks.items()}
    for axis, values in axes.items():
        if (np.diff(values) == 0).any():
            raise FlowmodesError(f"{path}: the coordinate {axis} repeats a value. Correct it.")
    shape = [len(values) for values in axes.values()]
    plane: dict[str, float] = {}
    for axis in sorted(axes, key=lambda axis: direction(axis) != "z"):
        if len(axes[axis]) == 1 and len(axes) > 2:
            plane[axis] = float(axes.pop(axis)[0])
    if not 1 <= len(axes) <= 3:
        raise FlowmodesError(
            f"{path} has {len(axes)} space axes ({', '.join(axes)}); a store takes one to three. "
            "Name the axes with --dims, where one may be time, one component and one trajectory."
        )
    space = Space(axes, attrs=attrs, plane=plane)
    if order == "C" and all((np.diff(rank) > 0).all() for rank in ranks.values()):
        return Placement(space)
    index = np.arange(math.prod(shape))
    index = index.reshape(shape) if order == "C" else index.reshape(shape[::-1]).T
    return Placement(space, index[np.ix_(*ranks.values())].reshape(space.shape))


def _grid_lines(values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Ways to group a coordinate into grid lines: (positions, the line of each point)."""
    distinct, which = np.unique(values, return_inverse=True)
    gaps = np.diff(distinct)
    sizes = np.unique(gaps)
    ways = [(distinct, which)]
    for rounding in sizes[:-1][sizes[1:] > ROUNDING_RATIO * sizes[:-1]][-3:]:
        line = np.concatenate([[0], np.cumsum(gaps > rounding)])
        ways.append((np.bincount(line, distinct) / np.bincount(line), line[which]))
    return ways


def from_points(path: Path, coords: Coords, attrs: Attrs, min_fill: float = 0.5) -> Placement:
    """Place values listed in any order: on a grid if they fill `min_fill` of one, else as points.

    `coords` runs from the fastest axis, x, to the slowest.
    """
    _require_finite(path, coords)
    count = len(next(iter(coords.values())))
    extent = max(np.ptp(values) for values in coords.values())
    plane = {a: float(np.median(c)) for a, c in coords.items() if np.ptp(c) <= 1e-6 * extent}
    if extent == 0 or len(coords) < 3:
        plane = {}
    coords = {axis: values.copy() for axis, values in coords.items() if axis not in plane}
    axes = list(coords)[::-1]

    ways = itertools.product(*(_grid_lines(coords[axis]) for axis in axes))
    for way in sorted(ways, key=lambda way: math.prod(len(lines) for lines, _ in way)):
        shape = [len(lines) for lines, _ in way]
        if not min_fill * math.prod(shape) <= count <= math.prod(shape):
            continue
        source = np.full(shape, -1)
        source[tuple(line for _, line in way)] = np.arange(count)
        filled = source >= 0
        # Holes are compact. Gaps all over mean a triangular or locally refined mesh.
        edges = sum(np.diff(filled, axis=axis).sum() for axis in range(len(shape)))
        if filled.sum() == count and edges <= MAX_EDGES * filled.size * len(shape):
            grid = {axis: lines for axis, (lines, _) in zip(axes, way, strict=True)}
            return Placement(Space(grid, attrs=attrs, plane=plane), source)
    return Placement(Space(coords, scattered=True, attrs=attrs, plane=plane))


def spacing(values: np.ndarray) -> np.ndarray:
    """The distance from each point of an ascending axis to its nearer neighbour."""
    if len(values) == 1:
        return np.abs(values) * 1e-3
    gaps = np.diff(values)
    return np.minimum(np.append(gaps, gaps[-1]), np.insert(gaps, 0, gaps[0]))


def align(space: Space, reference: Space) -> Placement | None:
    """How to put values from `space` on `reference`; None if it holds other points."""
    if space.scattered != reference.scattered or space.shape != reference.shape:
        return None
    if list(space.coords) != list(reference.coords):
        return None
    extent = max(np.ptp(values) for values in reference.coords.values())
    for axis in space.plane.keys() & reference.plane.keys():
        if abs(space.plane[axis] - reference.plane[axis]) > 1e-4 * extent:
            return None
    same = Placement(reference)
    pairs = [(space.coords[axis], values) for axis, values in reference.coords.items()]
    if not space.scattered:
        close = all((np.abs(own - ref) <= TOLERANCE * spacing(ref)).all() for own, ref in pairs)
        return same if close else None
    if all(np.array_equal(own, ref) for own, ref in pairs):
        return same

    from scipy.spatial import KDTree

    own, ref = (np.column_stack(columns) for columns in zip(*pairs, strict=True))
    if np.abs(own - ref).max() <= 1e-6 * extent:
        return same
    distance, nearest = KDTree(own).query(ref, k=2)
    if (distance[:, 0] >= TOLERANCE * distance[:, 1]).any():
        return None
    return replace(same, source=nearest[:, 0])


class Placer:
    """`from_points`, worked out again only when a file's coordinates differ from the last."""

    def __init__(self) -> None:
        self._last: tuple[Coords, Placement] | None = None

    def __call__(self, path: Path, coords: Coords, attrs: Attrs) -> Placement:
        if last := self._last:
            known, placement = last
            same = known.keys() == coords.keys() and placement.space.attrs == attrs
            if same and all(np.array_equal(known[axis], coords[axis]) for axis in coords):
                return placement
        placement = from_points(path, coords, attrs)
        if placement.space.scattered:
            points = np.column_stack(list(coords.values()))
            if 2 * len(np.unique(points, axis=0)) <= len(points):
                raise FlowmodesError(
                    f"{path} lists each position ({', '.join(coords)}) several times. If a column "
                    "holds time or another coordinate, name it time, y or z with --columns."
                )
        self._last = (coords, placement)
        return placement
