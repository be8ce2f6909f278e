"""Turns a field on any grid into something to draw: a line, or a picture of one plane."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy.spatial import Delaunay, KDTree, QhullError

from flowmodes.checks import number, one_of
from flowmodes.errors import FlowmodesError
from flowmodes.plots.style import label

MOST_CELLS = 800  # along one side of a picture
RASTER_CELLS = 40_000  # in a picture of scattered points
TRIANGULATED_POINTS = 10_000  # with more, a cell is hardly larger than a pixel
NEIGHBOURS = 8
_ACROSS_FIRST = ("x", "lon", "longitude", "z")

Window = Mapping[str, tuple[float, float]]
Plane = str | Mapping[str, float] | None


@dataclass(frozen=True)
class View:
    """`sample` maps a field's values, in the order of `dims`, to (across,) or (up, across)."""

    dims: tuple[str, ...]
    across: xr.DataArray
    up: xr.DataArray | None
    sample: Callable[[np.ndarray], np.ndarray]
    plane: str = ""  # where a volume is cut

    def of(self, field: xr.DataArray) -> np.ndarray:
        return self.sample(field.transpose(*self.dims).values)

    @property
    def axes(self) -> list[xr.DataArray]:
        return [self.across] if self.up is None else [self.up, self.across]

    def zoomed(self, window: Window) -> "View":
        """The part within the given ranges."""
        for name in window:
            one_of("Each axis of `zoom` or `frame`", name, [str(axis.name) for axis in self.axes])
            if (ends := np.asarray(window[name])).shape != (2,) or ends.dtype.kind not in "iuf":
                raise FlowmodesError(f"Give the range of {name} as two numbers, such as (0, 2).")
        inside = []
        for axis in self.axes:
            low, high = sorted(window.get(str(axis.name), (-np.inf, np.inf)))
            inside.append(np.flatnonzero((axis.values >= low) & (axis.values <= high)))
            if not len(inside[-1]):
                raise FlowmodesError(f"No {axis.name} value lies between {low:g} and {high:g}.")
        return replace(
            self,
            across=self.across[inside[-1]],
            up=None if self.up is None else self.up[inside[0]],
            sample=lambda values: self.sample(values)[np.ix_(*inside)],
        )


def edges(centres: np.ndarray) -> np.ndarray:
    """The boundaries of the cells around ascending points."""
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5])
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def _locations(field: xr.DataArray) -> dict[str, xr.DataArray]:
    """The x, y and z of scattered or curvilinear points; empty on a grid of plain axes."""
    given = {name: field[name] for name in "xyz" if name in field.coords and field[name].ndim}
    if all(coord.dims == (name,) for name, coord in given.items()) or set(field.dims) <= set(given):
        return {}
    covered = {dim for coord in given.values() for dim in coord.dims}
    finite = all(np.isfinite(coord.values).all() for coord in given.values())
    varying = {name: coord for name, coord in given.items() if np.ptp(coord.values) > 0}
    return varying if finite and covered == set(field.dims) else {}


def space_axes(field: xr.DataArray) -> dict[str, xr.DataArray]:
    """The coordinates along which a field extends."""
    gridded = {str(dim): field[dim] for dim in field.dims}
    long = {name: coord for name, coord in gridded.items() if coord.size > 1}
    return _locations(field) or long or dict(list(gridded.items())[-1:])


def _across_then_up(names: list[str]) -> list[str]:
    """x runs across. With other names, the last axis does, as in a picture of an array."""
    first = (name for wanted in _ACROSS_FIRST for name in names if name.lower() == wanted)
    across = next(first, names[-1])
    return [across, *(name for name in names if name != across)]


def _strongest(strength: xr.DataArray, coord: xr.DataArray) -> float:
    """Where along a coordinate the plane with the largest mean strength lies."""
    if coord.dims == (coord.name,):
        profile = strength.mean([dim for dim in strength.dims if dim != coord.name])
        return float(coord[int(np.argmax(profile.values))])
    places = coord.broadcast_like(strength).values.ravel()
    # Among scattered points, the plane must also be one with many points near it.
    totals, bounds = np.histogram(places, 9, weights=strength.values.ravel())
    return float(bounds[totals.argmax() :][:2].mean())


def _axis(coord: xr.DataArray, values: np.ndarray) -> xr.DataArray:
    return xr.DataArray(values.astype(float), name=coord.name, attrs=coord.attrs)


def _grid_view(field: xr.DataArray, shown: list[str], cut: dict[str, int]) -> View:
    dims = (*(str(dim) for dim in field.dims if dim not in shown), *shown[::-1])
    fixed = tuple(cut.get(dim, 0) for dim in dims[: -len(shown)])
    most = MOST_CELLS if len(shown) == 2 else 20 * MOST_CELLS
    orders = [
        np.argsort(field[name].values)[:: math.ceil(field.sizes[name] / most)] for name in shown
    ]
    coords = [field[name] for name in shown]
    if len(shown) == 1 and "y_plus" in field.coords and field["y_plus"].dims == (shown[0],):
        coords = [field["y_plus"]]
    axes = [_axis(coord, coord.values[order]) for coord, order in zip(coords, orders, strict=True)]
    up = axes[1] if len(axes) > 1 else None
    return View(dims, axes[0], up, lambda values: values[fixed][np.ix_(*orders[::-1])])


def _triangles(points: np.ndarray, pixels: np.ndarray, nearest: np.ndarray) -> list[np.ndarray]:
    """The corners of each pixel's triangle, their weights, and its longest side."""
    mesh = Delaunay(points - points[0])
    found = mesh.find_simplex(pixels - points[0])
    inside, affine = (found >= 0)[..., None], mesh.transform[found]
    two = np.einsum("...ij,...j", affine[..., :2, :], pixels - points[0] - affine[..., 2, :])
    weights = np.where(inside, np.concatenate([two, 1 - two.sum(-1, keepdims=True)], -1), 1 / 3)
    ends = points[mesh.simplices]
    sides = np.linalg.norm(ends - np.roll(ends, 1, 1), axis=2).max(1)
    corners = np.where(inside, mesh.simplices[found], nearest[..., None])
    return [corners, weights, np.where(found >= 0, sides[found], np.inf)]


def _point_view(field: xr.DataArray, shown: list[str], cut: dict[str, float]) -> View:
    """A pixel takes its nearest point's value, or on a coarse plane mesh that of its triangle."""
    dims, names = tuple(map(str, field.dims)), [*shown, *cut]
    points = np.column_stack([field[name].broadcast_like(field).values.ravel() for name in names])
    if len(shown) == 1:
        order = np.argsort(points[:, 0])
        return View(
            dims, _axis(field[shown[0]], points[order, 0]), None, lambda v: v.ravel()[order]
        )
    low, size = points.min(0)[:2], np.ptp(points, axis=0)[:2]
    counts = np.sqrt(RASTER_CELLS * size / size[::-1]).clip(40, MOST_CELLS).astype(int)
    across, up = (np.linspace(a, a + b, n) for a, b, n in zip(low, size, counts, strict=True))
    pixels = np.stack(np.broadcast_arrays(across, up[:, None], *cut.values()), axis=-1)
    tree = KDTree(points, balanced_tree=False)
    distance, nearest = tree.query(pixels)
    used, places = np.unique(nearest, return_inverse=True)
    reach = tree.query(points[used], k=[min(NEIGHBOURS + 1, len(points))])[0][:, 0]
    # The floor is for the thin cells at walls, whose neighbours all lie in one direction.
    reach, floor = reach[places].reshape(nearest.shape), 0.02 * size.min()
    corners, weights = nearest[..., None], np.ones((*nearest.shape, 1))
    if not cut and len(points) <= TRIANGULATED_POINTS:
        with suppress(QhullError):  # points on one line
            corners, weights, longest = _triangles(points, pixels, nearest)
            reach = np.where(longest > 2 * reach, 0.35 * reach, reach)  # it spans a hole
    hole = distance > reach.clip(floor)

    def sample(values: np.ndarray) -> np.ndarray:
        between = (values.ravel()[corners] * weights).sum(-1)
        return np.where(hole, np.nan, np.where(np.isnan(between), values.ravel()[nearest], between))

    return View(dims, _axis(field[shown[0]], across), _axis(field[shown[1]], up), sample)


def normal_axis(field: xr.DataArray, plane: Plane) -> str:
    """The axis across which a volume is cut, by default its shortest; empty for no volume."""
    if len(axes := space_axes(field)) < 3:
        return ""
    shortest = min(axes, key=lambda name: np.ptp(axes[name].values))
    return one_of(
        "plane", plane if isinstance(plane, str) else next(iter(plane or [shortest])), axes
    )


def view_of(strength: xr.DataArray, plane: Plane = None) -> View:
    """How to draw fields like `strength`, their mean square.

    A volume is cut at `plane`, such as {"y": 0.1}. Given only an axis, the cut is where the fields
    are strongest; by default the axis is the shortest.
    """
    if not 1 <= strength.ndim <= 3 - bool({"time", "mode"} & set(strength.dims)):
        raise FlowmodesError(
            f"A field to draw has one to three space axes, not {strength.dims}. "
            "Select a snapshot first, as in `.isel(time=0)`."
        )
    axes, scattered = space_axes(strength), bool(_locations(strength))
    draw = _point_view if scattered else _grid_view
    if len(axes) < 3:
        view = draw(strength, _across_then_up(list(axes)), {})
        height = strength.coords.get("y_plus")
        is_plane = height is not None and not height.ndim
        return replace(view, plane=f"y⁺ = {height:.3g}") if is_plane else view
    normal = normal_axis(strength, plane)
    coord, shown = axes[normal], _across_then_up([name for name in axes if name != normal])
    if isinstance(plane, Mapping) and plane:
        place = number(
            f"The plane's {normal}", plane[normal], coord.min().item(), coord.max().item()
        )
    else:
        place = _strongest(strength, coord)
    if scattered:
        view = _point_view(strength, shown, {normal: place})
    else:
        index = int(np.abs(coord.values - place).argmin())
        view, place = _grid_view(strength, shown, {normal: index}), float(coord[index])
    return replace(view, plane=f"{label(coord)} = " + f"{place:.3g}".replace("-", "−"))
