"""Which coordinates are positions, and the size of the cell around each point."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import xarray as xr
from scipy.ndimage import distance_transform_edt

from flowmodes.data.grid import cell_widths

CARTESIAN = ("x", "y", "z")
_NORTH = re.compile(r"degrees?_?n(orth)?|(grid_)?lat(itude)?")
_EAST = re.compile(r"degrees?_?e(ast)?|(grid_)?lon(gitude)?")


def _is(kind: re.Pattern[str], array: xr.DataArray) -> bool:
    marks = array.name, array.attrs.get("units"), array.attrs.get("standard_name")
    return any(kind.fullmatch(str(mark).lower()) for mark in marks)


def _is_latitude(array: xr.DataArray) -> bool:
    return _is(_NORTH, array) and bool(np.abs(array.values).max() <= 90.001)


def _radians(array: xr.DataArray) -> xr.Variable:
    unit = 1 if str(array.attrs.get("units")).lower().startswith("rad") else np.pi / 180
    return array.variable.to_base_variable() * unit


def _extras(grid: xr.Dataset) -> dict[str, xr.DataArray]:
    named = {str(n): a for n, a in grid.coords.items() if str(n).lower() in CARTESIAN}
    return {name: array for name, array in named.items() if name not in grid.dims}


def _located(grid: xr.Dataset, radial: str | None) -> set[str]:
    """The axes whose own values say where their points are."""
    extras = {name.lower() for name in _extras(grid)}

    def is_located(axis: str) -> bool:
        if axis == radial or _is(_NORTH, grid[axis]) or _is(_EAST, grid[axis]):
            return len(extras) < 2
        return axis.lower() in set(CARTESIAN) - extras

    return set(filter(is_located, map(str, grid.dims)))


def places(grid: xr.Dataset, radial: str | None) -> dict[str, xr.DataArray]:
    """The arrays called x, y or z that are no axes, and that say where the points are.

    They do so only along axes that do not say it themselves, and only if there are enough of them.
    So a height of the ground, z(lat, lon), is a field.
    """
    given, located = _extras(grid), _located(grid, radial)
    lines = {name: a for name, a in given.items() if a.ndim == 1 and a.dims[0] not in located}
    located |= {str(array.dims[0]) for array in lines.values()}
    meshes = {name: a for name, a in given.items() if set(a.dims) - located}
    free = {dim for array in meshes.values() for dim in array.dims} - located
    return lines | (meshes if len(meshes) >= len(free) else {})


def positions(grid: xr.Dataset, radial: str | None) -> list[str]:
    """The coordinates, beside the axes, that tell one grid from another."""
    angles = [str(name) for name, a in grid.coords.items() if _is(_NORTH, a) or _is(_EAST, a)]
    return [name for name in (*places(grid, radial), *angles) if name not in grid.dims]


def _globe(grid: xr.Dataset) -> list[xr.DataArray]:
    """Latitude and longitude, where they are given for each point of two index axes."""
    meshes = [array for array in grid.coords.values() if array.ndim == 2]
    pair = [[a for a in meshes if _is_latitude(a)], [a for a in meshes if _is(_EAST, a)]]
    if all(pair) and all((np.diff(grid[dim].values) == 1).all() for dim in pair[0][0].dims):
        return [found[0] for found in pair]
    return []


def circles(grid: xr.Dataset, axis: str, radial: str | None) -> np.ndarray:
    """The relative length of the circle through each point of an axis; 1 on a straight one."""
    points, names = grid[axis].values, {str(dim).lower() for dim in grid.dims}
    spherical = radial is not None and {"theta", "phi"} <= names
    if axis == radial:
        radius = np.abs(points)
    elif _is_latitude(grid[axis]):
        radius = np.cos(points := _radians(grid[axis]).values)
    elif spherical and axis.lower() == "theta":
        radius = np.abs(np.sin(points := np.radians(points) if points.max() > 7 else points))
    else:
        return np.ones(len(points))
    if len(points) < 2:
        return np.ones(1)
    # A point on the axis or at a pole stands for the disc around it.
    radius = np.maximum(radius, np.abs(np.gradient(points)) / 8)
    return radius**2 if spherical and axis == radial else radius


def _jacobian(arrays: list[xr.Variable], sizes: Mapping[str, int]) -> np.ndarray:
    points = np.stack([p.set_dims(dict(sizes)).transpose(*sizes).values for p in arrays], -1)
    extended = [index for index, size in enumerate(sizes.values()) if size > 1]
    jacobian = np.stack([np.gradient(points, axis=index) for index in extended], -1)
    unknown = np.isnan(jacobian).any((-1, -2))
    if unknown.any():  # beside points without a position, as in a solid: the nearest known cell
        nearest = distance_transform_edt(unknown, return_distances=False, return_indices=True)
        jacobian = jacobian[tuple(nearest)]
    return np.sqrt(np.abs(np.linalg.det(jacobian.swapaxes(-1, -2) @ jacobian)))


def cell_sizes(grid: xr.Dataset, axes: Sequence[str], radial: str | None) -> np.ndarray:
    """(*axes): lengths, areas or volumes, in arbitrary units."""
    arrays = [array.variable for array in places(grid, radial).values()]
    located = _located(grid, radial)
    if not arrays and (pair := _globe(grid)):
        north, east = map(_radians, pair)
        arrays = [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]  # type: ignore[list-item]
        located -= set(north.dims)
    arrays = [a for a in arrays if set(a.dims) <= set(axes) and a.max() > a.min()]
    own = [axis for axis in axes if axis in located or not any(axis in a.dims for a in arrays)]
    rings = [circles(grid, a, radial) if a in own else np.ones(grid.sizes[a]) for a in axes]
    if not arrays:
        widths = [cell_widths(grid[axis].values) for axis in axes]
        return reduce(np.multiply.outer, map(np.multiply, widths, rings))
    # Index axes with positions on them, perhaps curved.
    arrays += [grid[axis].variable for axis in own]
    return _jacobian(arrays, {a: grid.sizes[a] for a in axes}) * reduce(np.multiply.outer, rings)
