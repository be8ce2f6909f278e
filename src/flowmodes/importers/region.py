"""Cutting a box or a plane out of a space."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from flowmodes.errors import FlowmodesError
from flowmodes.importers.grid import Placement, spacing
from flowmodes.importers.names import direction
from flowmodes.importers.options import Bounds
from flowmodes.importers.record import Space


def axis_of(space: Space, name: str, option: str) -> str:
    exact = (axis for axis in space.coords if axis.lower() == name.lower())
    axis = next(exact, next((a for a in space.coords if direction(a) == direction(name)), None))
    if axis is None:
        raise FlowmodesError(f"{option}: there is no axis {name}. The data is on {space}.")
    return axis


def _is_longitude(space: Space, axis: str) -> bool:
    attrs = space.attrs.get(axis, {})
    east = re.fullmatch(r"degrees?_?e(ast)?", str(attrs.get("units")), re.IGNORECASE)
    return (
        bool(east)
        or axis.lower() in ("lon", "longitude")
        or attrs.get("standard_name") == "longitude"
    )


def turned(space: Space, bounds: Bounds) -> tuple[list[Placement], Bounds]:
    """Count longitudes so that a range across 0 or 180 is of one piece: 350:10 is -10:10."""
    steps, bounds = [], {axis_of(space, name, "--crop"): span for name, span in bounds.items()}
    for axis, (low, high) in bounds.items():
        if not _is_longitude(space, axis) or not math.isfinite(high - low):
            continue
        low, high = bounds[axis] = low - 360 * (low > high), high
        values = space.coords[axis]
        if values.min() <= low and high <= values.max():
            continue
        inside = (values >= low) & (values <= high)
        values = np.where(
            inside, values, values + 360 * np.round(((low + high) / 2 - values) / 360)
        )
        source = np.arange(math.prod(space.shape)).reshape(space.shape)
        if not space.scattered:
            values, order = np.unique(values, return_index=True)
            source = source.take(order, space.dims.index(axis))
        space = replace(space, coords=space.coords | {axis: values})
        steps.append(Placement(space, source))
    return steps, bounds


def crop(space: Space, bounds: Bounds) -> Placement:
    """The points whose coordinates lie within the bounds, ends included."""
    keep = {axis: np.ones(len(values), bool) for axis, values in space.coords.items()}
    for name, (low, high) in bounds.items():
        axis = axis_of(space, name, "--crop")
        values = space.coords[axis]
        slack = 1e-6 * np.ptp(values) if space.scattered else 0.01 * spacing(values)
        keep[axis] = (values >= low - slack) & (values <= high + slack)
    if space.scattered:
        source = np.flatnonzero(np.logical_and.reduce(list(keep.values())))
        sizes = None if space.cell_size is None else space.cell_size[source]
        cut = replace(
            space, coords={a: c[source] for a, c in space.coords.items()}, cell_size=sizes
        )
    else:
        source = np.arange(math.prod(space.shape)).reshape(space.shape)[np.ix_(*keep.values())]
        cut = replace(space, coords={a: c[keep[a]] for a, c in space.coords.items()})
    if not source.size:
        raise FlowmodesError(f"--crop leaves no point. It takes coordinates, and has {space}.")
    return Placement(cut, source)


def nearest_plane(space: Space, name: str, position: float) -> Placement:
    """The plane of a grid that lies nearest to a position."""
    if space.scattered or len(space.coords) < 2:
        raise FlowmodesError(f"--slice needs a mesh or a grid, not {space}. Use --crop or --grid.")
    axis = axis_of(space, name, "--slice")
    values = space.coords[axis]
    index = int(np.abs(values - position).argmin())
    if not values[0] - spacing(values)[0] <= position <= values[-1] + spacing(values)[-1]:
        raise FlowmodesError(f"--slice {name}={position:g} misses the grid: {space}.")
    source = np.arange(math.prod(space.shape)).reshape(space.shape)
    coords = {other: c for other, c in space.coords.items() if other != axis}
    plane = replace(space, coords=coords, plane=space.plane | {axis: float(values[index])})
    return Placement(plane, np.moveaxis(source, space.dims.index(axis), 0)[index].copy())


def listed(attrs: dict[str, Any], key: str) -> list[str]:
    return re.findall(r"\w+", str(attrs.get(key, "")))


def symmetries(attrs: dict[str, Any], whole: Space, cut: Space) -> dict[str, Any]:
    """A flow's attributes, with those of its symmetries that still hold for a part of it."""
    kept = dict(attrs)
    for key in ("mirror", "periodic", "radial_axis"):
        # The centres of a staggered grid are on x, whatever the file calls that axis.
        axes = [direction(a) if direction(a) in whole.coords else a for a in listed(attrs, key)]
        kept |= {key: axes} if axes != listed(attrs, key) else {}
    if cut is whole:
        return kept
    both = [(axis, whole.coords[axis], new) for axis, new in cut.coords.items()]
    unchanged = {axis for axis, old, new in both if np.array_equal(old, new)}
    centred = {
        axis
        for axis, old, new in both
        if abs(new.min() + new.max() - old.min() - old.max()) <= 1e-4 * np.ptp(old)
    }
    for key, valid in (("periodic", unchanged), ("mirror", centred)):
        kept[key] = [axis for axis in listed(kept, key) if axis in valid]
    if "y" not in cut.coords:
        kept.pop("walls", None)
    elif "walls" in kept and "y" not in centred:
        # What is left of a channel belongs to the nearer wall.
        walls = np.ravel(kept["walls"]).tolist()
        kept["walls"] = sorted(walls, key=lambda wall: abs(wall - cut.coords["y"].mean()))[:1]
    return {key: value for key, value in kept.items() if value != []}
