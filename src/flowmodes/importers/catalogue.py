"""A file's arrays under plain names, with numbered ones joined into a series."""

import re
import shlex
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flowmodes.importers.containers import Array, held
from flowmodes.importers.names import axis_name, best_time, find_axes, is_time
from flowmodes.importers.options import Options
from flowmodes.importers.record import TIME, TRAJECTORY
from flowmodes.importers.sources import as_number, natural_order

_NUMBER = r"\{?\d+(?:\.\d+)?(?:e[+-]?\d+)?\}?"
_POSITIONS = ("coords", "coordinates", "points", "nodes", "xy", "xyz", "pos", "positions")


def _uneven(path: Path, members: dict[str, Array]) -> str:
    (name, first), *rest = members.items()
    for other, array in reversed(rest):
        if array.shape != first.shape:
            alone = f" To take one group alone, name its fields, as in --vars {shlex.quote(other)}."
            return (
                f"{path}: {other} has shape {array.shape}, but {name} has {first.shape}. Every "
                "snapshot must be on the same grid." + alone * bool(re.search(r"\d.*/", other))
            )
    return ""


def _moves(path: Path, members: dict[str, Array]) -> str:
    (one, first), *_, (other, last) = members.items()
    same = np.array_equal(first.values(), last.values(), equal_nan=True)
    return "" if same else f"{path}: {one} and {other} differ; the grid moves."


class _Series:
    """Arrays of one shape, seen as one with a leading axis."""

    def __init__(self, members: dict[str, Array]) -> None:
        self.members = list(members.values())

    def __getitem__(self, index: Any) -> np.ndarray:
        first, rest = (index, index) if index is ... else (index[0], index[1:] or ...)
        picks = np.arange(len(self.members))[first]
        return np.stack([np.asarray(self.members[pick].load()[rest]) for pick in picks])


def name_from_file(path: Path) -> str:
    """u.npy, u_0001.npy and u_pt2.npy all hold u."""
    return (
        re.sub(rf"(?:[_\-. ]+(?:pt|part|t)?[_\-]?)?{_NUMBER}", "", path.stem).strip("_-. ") or "u"
    )


def _leaf(name: str) -> str:
    return name.rsplit("/", 1)[-1]


def _join_series(path: Path, arrays: dict[str, Array]) -> dict[str, Array]:
    """Join step_1/u, step_2/u and so on, or the cells of a MATLAB cell array."""
    families: dict[str, list[str]] = {}
    for name in arrays:
        # A digit in the last part, as in step_7/u2, belongs to the variable.
        groups, slash, leaf = name.rpartition("/")
        numbered = re.search(r"\d", groups) and not re.fullmatch(_NUMBER, leaf)
        key = (
            re.sub(_NUMBER, "#", groups)
            + slash
            + (leaf if numbered else re.sub(_NUMBER, "#", leaf))
        )
        families.setdefault(key, []).append(name)

    joined: dict[str, Array] = {}
    steps = None
    # Groups that each have a vector of times are whole runs.
    runs = any(
        len(names) > 1
        and is_time(_leaf(key))
        and _leaf(key) != "T"
        and len(arrays[names[0]].extent) == 1
        for key, names in families.items()
    )
    for key, names in families.items():
        # u1, u2, u3 are components, and arr_0, arr_1 are whatever np.savez was given.
        lettered = "#" in _leaf(key) and _leaf(key) != "#"
        timed = any(map(is_time, arrays[names[0]].dims))
        if len(names) < (4 if lettered else 2) or key == "arr_#" or (lettered and timed):
            joined |= {name: arrays[name] for name in names}
            continue
        names = natural_order(names)
        members = {name: arrays[name] for name in names}
        first, name = arrays[names[0]], re.sub(r"[_\-./]*#", "", key).strip("/_")
        if axis_name(_leaf(name)):
            joined[name] = replace(first, flaw=_moves(path, members))
            continue
        dims = (TRAJECTORY if runs else TIME, *(first.dims or [""] * len(first.shape)))
        shape, flaw = (len(members), *first.shape), _uneven(path, members)
        joined[name] = Array(shape, partial(_Series, members), dims, first.attrs, flaw)
        if "#" in key.split("/"):
            steps = [as_number(n.split("/")[key.split("/").index("#")]) for n in names]
    if steps and None not in steps and not best_time(map(_leaf, joined)):
        joined["time"] = held(np.array(steps))
    return joined


def _single_meshgrids(arrays: dict[str, Array]) -> dict[str, Array]:
    """One copy of meshgrids that are saved again with every snapshot, as x(ny, nx, nt)."""
    coords = {name: arrays[name] for name in find_axes(arrays).values() if arrays[name].size > 1}
    coords = {name: coord for name, coord in coords.items() if not coord.flaw}
    extents = {coord.extent for coord in coords.values()}
    if len(coords) < 2 or len(extents) > 1 or len(extent := extents.pop()) < 2:
        return {}
    values = {name: coord.values() for name, coord in coords.items()}
    for axis in range(len(extent)):
        if not any(np.ptp(grid, axis=axis).any() for grid in values.values()):
            return {name: held(v.take(0, axis), **coords[name].attrs) for name, v in values.items()}
    return {}


def catalogue(path: Path, arrays: dict[str, Array], options: Options) -> dict[str, Array]:
    """Name each array by the last part of its path, where that tells it from the others."""
    # Numbered arrays are no series if --vars asks for one of them, as for one pass of PIV.
    asked = [name for name in options.select(arrays) if "/" in name or name in options.vars]
    asked = asked if options.vars else []
    if not any(re.search(r"\d", name) for name in asked):
        arrays = _join_series(path, arrays)
    if list(arrays) == ["arr_0"]:
        arrays = {"": arrays["arr_0"]}
    leaves = Counter(map(_leaf, arrays))
    named: dict[str, Array] = {}
    for full, array in sorted(arrays.items(), key=lambda item: item[0].count("/")):
        leaf = _leaf(full) or name_from_file(path)
        if is_time(leaf) and len(array.extent) <= 1:
            named.setdefault(leaf, array)
        else:
            short = leaves[leaf] <= 1 and (full not in asked or leaf in options.vars)
            named[leaf if short else full.replace("/", "_")] = array

    for name, array in list(named.items()):
        if name.lower() in _POSITIONS and len(array.shape) == 2 and min(array.shape) in (2, 3):
            table, along = array.values(), int(array.shape[0] < array.shape[1])
            dims = array.dims[along : along + 1]
            for axis, values in zip("xyz", table if along else table.T, strict=False):
                named.setdefault(axis, replace(held(values, dims), attrs=array.attrs))
            del named[name]
    return named | _single_meshgrids(named)
