"""Axes and coordinates that a writer's documents define, and its files leave unsaid."""

import re

import numpy as np

from flowmodes.importers.containers import Array, Contents, held
from flowmodes.importers.record import COMPONENT, TIME, TRAJECTORY

_WRF_AXES = {"west_east": "x", "south_north": "y", "bottom_top": "z"}


def _name_axes(array: Array, *names: str) -> None:
    """Any axes beyond those named hold a vector or a tensor."""
    if 0 <= len(array.shape) - len(names) <= 2:
        array.dims = (*names, COMPONENT, "column")[: len(array.shape)]


def _wrf(contents: Contents) -> None:
    """WRF gives only the spacing. Its levels move with the air, so they are numbered."""
    names = {old + end: new + end for old, new in _WRF_AXES.items() for end in ("", "_stag")}
    sizes: dict[str, int] = {}
    for array in contents.arrays.values():
        sizes |= {names[d]: n for d, n in zip(array.dims, array.shape, strict=False) if d in names}
        array.dims = tuple(names.get(dim, dim) for dim in array.dims)
    for dim, size in sizes.items():
        steps = np.arange(size) - 0.5 * dim.endswith("_stag")
        if dim[0] == "z":
            contents.arrays[dim] = held(steps, (dim,), long_name="model level")
        else:
            spacing = contents.attrs[f"D{dim[0].upper()}"]
            contents.arrays[dim] = held((steps + 0.5) * spacing, (dim,), units="m")


def _the_well(contents: Contents, space: list[str]) -> None:
    for name, array in contents.arrays.items():
        if re.match(r"t\d_fields/", name):
            flags = {TRAJECTORY: "sample_varying", TIME: "time_varying"}
            _name_axes(array, *(a for a, key in flags.items() if array.attrs.get(key, 1)), *space)


def _pdebench(contents: Contents) -> None:
    """Its three layouts all hold x before y, which the lengths of a square grid cannot tell."""
    arrays = contents.arrays
    if "t-coordinate" in arrays:
        space = [axis for axis in "xyz" if f"{axis}-coordinate" in arrays]
        for array in arrays.values():
            if len(array.shape) == 2 + len(space):
                _name_axes(array, TRAJECTORY, TIME, *space)
                # Its solvers save one time more than they have snapshots.
                arrays["t-coordinate"] = held(arrays["t-coordinate"].values()[: array.shape[1]])
    elif {"t", "velocity", "particles"} <= arrays.keys() and len(arrays["t"].shape) == 2:
        for name in ("velocity", "particles"):
            _name_axes(arrays[name], TRAJECTORY, TIME, "x", "y")
    for name, array in arrays.items():
        if (seed := re.fullmatch(r"(\d+)/data", name)) and f"{seed[1]}/grid/t" in arrays:
            _name_axes(array, TIME, *(a for a in "xyz" if f"{seed[1]}/grid/{a}" in arrays))
            if array.dims[-1:] == (COMPONENT,) and array.shape[-1] > 1:  # species, not a vector
                contents.labels[COMPONENT] = [f"data_{n}" for n in range(array.shape[-1])]


def apply_conventions(contents: Contents) -> None:
    if {"DX", "DY"} <= contents.attrs.keys():
        _wrf(contents)
    elif space := contents.groups.get("dimensions", {}).get("spatial_dims"):
        _the_well(contents, np.atleast_1d(space).tolist())
    else:
        _pdebench(contents)
