"""Linear interpolation onto a uniform grid, with NaN where the source has no flow."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from flowmodes.errors import FlowmodesError
from flowmodes.importers.options import Bounds
from flowmodes.importers.record import Space
from flowmodes.importers.region import crop

MAX_TARGETS = 2**25
MAX_TRIANGULATED = 5_000_000
# Without a mesh, a triangle spans a hole if it is this much longer than those at its corners.
_HOLE = 3


@dataclass(frozen=True, eq=False)
class Interpolation:
    space: Space
    corners: np.ndarray  # (target, corner): flat indices into the source
    weights: np.ndarray  # (target, corner); NaN outside

    def __call__(self, values: np.ndarray) -> np.ndarray:
        mixed = np.einsum("tc,tc->t", values.ravel()[self.corners], self.weights)
        return mixed.astype(values.dtype).reshape(self.space.shape)


def _on_grid(space: Space, targets: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    sides = []
    for axis, values in space.coords.items():
        position = np.interp(targets[axis], values, np.arange(len(values)))
        below = np.floor(position).astype(int)
        share = position - below
        sides.append([(below, 1 - share), (np.minimum(below + 1, len(values) - 1), share)])
    corners, weights = [], []
    for corner in itertools.product(*sides):
        corners.append(np.ravel_multi_index([index for index, _ in corner], space.shape))
        weights.append(np.prod([weight for _, weight in corner], axis=0))
    return np.column_stack(corners), np.column_stack(weights)


def _spans_hole(points: np.ndarray, simplices: np.ndarray) -> np.ndarray:
    ends = simplices[:, list(itertools.permutations(range(simplices.shape[1]), 2))]
    lengths = np.linalg.norm(points[ends[..., 0]] - points[ends[..., 1]], axis=-1)
    owner = ends[..., 0].ravel()
    counts = np.bincount(owner, minlength=len(points))
    middle = np.minimum(counts.cumsum() - counts + counts // 2, len(owner) - 1)

    def median_at_points(of_edges: np.ndarray) -> np.ndarray:
        return of_edges.ravel()[np.lexsort((of_edges.ravel(), owner))[middle]]

    # Most edges of a point on a hole's rim may cross the hole, so its neighbours have the say.
    usual = median_at_points(median_at_points(lengths)[ends[..., 1]])
    return lengths.max(axis=1) > _HOLE * usual[simplices].max(axis=1)


def _on_points(space: Space, targets: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial import Delaunay, KDTree, QhullError

    points = np.column_stack(list(space.coords.values()))
    if len(points) > MAX_TRIANGULATED:
        raise FlowmodesError(
            f"--grid triangulates at most {MAX_TRIANGULATED:,} points, not {len(points):,}. "
            "Take a plane with --slice."
        )
    wanted = np.column_stack([targets[axis] for axis in space.coords])
    try:
        mesh = Delaunay(points - points.mean(axis=0))
    except (QhullError, ValueError):
        raise FlowmodesError(
            f"--grid needs points that fill an area or a volume along the axes, not {space}."
        ) from None
    centred = wanted - points.mean(axis=0)
    simplex = mesh.find_simplex(centred, tol=1e-9)
    transform = mesh.transform[simplex]
    shares = np.einsum("tij,tj->ti", transform[:, :-1], centred - transform[:, -1])
    corners, weights = mesh.simplices[simplex], np.column_stack([shares, 1 - shares.sum(axis=1)])
    if space.inside is None:
        inside = (simplex >= 0) & ~_spans_hole(points, mesh.simplices)[simplex]
    else:
        # Between the outermost cell centres and the boundary, the nearest cell holds.
        rim = simplex < 0
        corners[rim] = KDTree(points).query(wanted[rim])[1][:, None]
        weights[rim] = 1 / weights.shape[1]
        inside = space.inside(targets)
    weights[~inside] = np.nan
    return corners, weights


def onto_grid(space: Space, sizes: tuple[int, ...], bounds: Bounds) -> Interpolation:
    """Resample to `sizes`, given from x on, over the extent of `space` within the bounds."""
    axes = list(space.coords) if space.scattered else list(space.coords)[::-1]
    axes = sorted(axes) if set(axes) <= set("xyz") else axes
    if len(sizes) != len(axes) or min(sizes) < 2:
        raise FlowmodesError(
            f"--grid needs a size of 2 or more for each of {', '.join(axes)}. "
            "For a plane of a volume, add --slice, as in --slice z=0.5."
        )
    if math.prod(sizes) > MAX_TARGETS:
        raise FlowmodesError(
            f"--grid has {math.prod(sizes):,} points; the limit is {MAX_TARGETS:,}."
        )
    crop(space, bounds)  # refuses bounds that miss the data
    limits = {name.lower(): span for name, span in bounds.items()}
    coords = {}
    for axis, size in reversed(list(zip(axes, sizes, strict=True))):
        low, high = limits.get(axis.lower(), (-np.inf, np.inf))
        low, high = max(low, space.coords[axis].min()), min(high, space.coords[axis].max())
        if low >= high:
            raise FlowmodesError(f"--grid has no extent along {axis}. Widen --crop.")
        coords[axis] = np.linspace(low, high, size)
    mesh = np.meshgrid(*coords.values(), indexing="ij")
    targets = {axis: values.ravel() for axis, values in zip(coords, mesh, strict=True)}
    corners, weights = (_on_points if space.scattered else _on_grid)(space, targets)
    # A missing value with no weight must not spoil the target.
    heaviest = np.take_along_axis(corners, weights.argmax(axis=1)[:, None], axis=1)
    corners = np.where(np.abs(weights) < 1e-9, heaviest, corners)
    return Interpolation(Space(coords, attrs=space.attrs, plane=space.plane), corners, weights)
