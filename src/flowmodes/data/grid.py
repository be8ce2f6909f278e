"""Cell sizes along an axis, and the folding of a channel about its centre."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowmodes.errors import FlowmodesError

# Exported coordinates are rounded. Points within this share of a cell of their place are on it.
ROUNDING = 0.02


def float32_error(points: np.ndarray) -> float:
    """How far rounding may have moved points that float32 holds exactly; else 0."""
    with np.errstate(over="ignore"):
        rounded = points.astype(np.float32)
    return float(np.spacing(np.abs(rounded).max())) if (rounded == points).all() else 0.0


def is_uniform(points: np.ndarray) -> bool:
    if len(points) < 3:
        return True
    even = np.linspace(points[0], points[-1], len(points))
    step = abs(even[1] - even[0])
    slack = max(ROUNDING * step, min(float32_error(points), step / 2))
    return bool(np.abs(points - even).max() <= slack)


def cell_widths(points: np.ndarray) -> np.ndarray:
    """The length that each point of an axis stands for; equal on a uniform axis."""
    return np.ones(len(points)) if is_uniform(points) else np.abs(np.gradient(points))


def is_symmetric(points: np.ndarray, centre: float | None = None) -> bool:
    """Whether reversing the axis mirrors it, about `centre` or its own middle."""
    if len(points) < 2:
        return centre is None
    twice = points[0] + points[-1] if centre is None else 2 * centre
    spacing = np.abs(np.gradient(points))
    return bool((np.abs(points + points[::-1] - twice) <= 5 * ROUNDING * spacing).all())


@dataclass(frozen=True)
class Fold:
    """The wall-normal axis of a channel, seen from each of its walls.

    `rows[w][j]` is the index, along the store's axis, of the point at `distance[j]` from wall w.
    `directions[w]` is -1 where the flow lies below the wall, so the normal velocity changes sign.
    """

    axis: str
    walls: list[float]
    directions: list[int]
    rows: list[list[int]]
    distance: list[float]
    widths: list[float]
    half_height: float


def fold_channel(axis: str, points: np.ndarray, walls: Sequence[float]) -> Fold:
    """Find the points between each wall and the centre, without any on the wall itself."""
    walls = sorted(walls)
    if len(points) < 2 or len(set(walls)) != len(walls) or len(walls) > 2:
        raise FlowmodesError(f"A channel needs one or two walls and two or more {axis} values.")
    tolerance = ROUNDING * np.abs(np.diff(points)).min()
    if len(walls) == 2:
        directions, half_height = [1, -1], (walls[1] - walls[0]) / 2
    else:
        directions = [1 if points.mean() > walls[0] else -1]
        ordered = np.sort(directions[0] * (points - walls[0]))
        # Nodes run from the wall to the centre; cell centres stop half a cell short of both.
        nodal = abs(ordered[0]) <= tolerance
        half_height = ordered[-1] + (0 if nodal else (ordered[-1] - ordered[-2]) / 2)
    distances = [sign * (points - wall) for wall, sign in zip(walls, directions, strict=True)]
    if min(distance.min() for distance in distances) < -tolerance:
        raise FlowmodesError(
            f"{axis} runs from {points.min():g} to {points.max():g}, beyond the walls at {walls}. "
            "Set data.walls to their positions."
        )
    halves = []
    for wall, direction, distance in zip(walls, directions, distances, strict=True):
        order = np.argsort(distance)
        inside = (distance[order] > tolerance) & (distance[order] <= half_height + tolerance)
        if inside.sum() > 1:
            halves.append((wall, direction, order[inside], distance[order[inside]]))
    if not halves:
        raise FlowmodesError(f"Fewer than two {axis} values lie between a wall and the centre.")
    first, last = halves[0][3], halves[-1][3]
    if len(first) != len(last) or (abs(first - last) > 5 * ROUNDING * np.gradient(first)).any():
        raise FlowmodesError(
            f"The {axis} values are not symmetric between the walls at {walls}. "
            "Check data.walls, or crop the store to one half."
        )
    outer = min(half_height, first[-1] + (first[-1] - first[-2]))
    edges = np.concatenate([[0], (first[1:] + first[:-1]) / 2, [outer]])
    return Fold(
        axis=axis,
        walls=[float(half[0]) for half in halves],
        directions=[half[1] for half in halves],
        rows=[half[2].tolist() for half in halves],
        distance=first.tolist(),
        widths=np.diff(edges).tolist(),
        half_height=float(half_height),
    )
