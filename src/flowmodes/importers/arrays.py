"""Snapshots from files of arrays: choosing the fields and reading them block by block."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from flowmodes.data.store import CELL_SIZE
from flowmodes.errors import FlowmodesError
from flowmodes.importers.axes import COMPONENT, TIME, Evidence, Roles, find_roles, roles_like
from flowmodes.importers.catalogue import catalogue
from flowmodes.importers.containers import Array, Contents, held, open_contents
from flowmodes.importers.geometry import Geometry
from flowmodes.importers.names import axis_name, components, is_time, listing, velocities
from flowmodes.importers.options import Options, matches
from flowmodes.importers.record import Part, Snapshot, check_size, floats, reading

BLOCK_VALUES = 2**23
_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value")
_KEPT_ATTRS = ("units", "long_name", "standard_name", "velocity_component")
_TIME_ATTRS = ("units", "calendar", "long_name")
_NETCDF_UNWRITTEN = 9.969209968386869e36


@dataclass(frozen=True)
class Layout:
    """The fields of one file."""

    roles: dict[str, Roles]  # for each array; the first one leads
    fields: dict[str, tuple[str, int]]  # a field's array and its component


def _is_coordinate(name: str, array: Array, evidence: Evidence) -> bool:
    if array.dims == (name,) or name == CELL_SIZE or (is_time(name) and len(array.extent) <= 1):
        return True
    # A file may hold an axis twice, as the vector x and the meshgrid X.
    return axis_name(name) in evidence.coords


def _field_names(evidence: Evidence, name: str, array: Array, roles: Roles) -> list[str]:
    if COMPONENT not in roles:
        return [name]
    axis = roles.index(COMPONENT)
    labels = evidence.labels.get(array.dims[axis]) if array.dims else None
    if not labels:
        return components(name, array.shape[axis])
    return [f"{name}_{label}" if axis_name(label) else label for label in labels]


def _layout(evidence: Evidence) -> Layout | None:
    """Choose the arrays that share the velocity's times and points; None if --vars wants none."""
    options = evidence.options
    arrays = {
        name: array
        for name, array in evidence.arrays.items()
        if array.size > 1 and not _is_coordinate(name, array, evidence)
    }
    if options.vars:
        whole = [re.sub(r"_[xyz\d]$", "", wanted) for wanted in options.vars]
        asked = options.select(arrays) or [n for w in whole for n in matches(w, list(arrays))]
        if not asked and not evidence.labels:
            return None
        arrays = {name: arrays[name] for name in asked} or arrays
    if not arrays:
        evidence.stop("there is no field of numbers", "Export it again, or leave it out.")

    largest = max(array.size for array in arrays.values())
    large = {name: array.attrs for name, array in arrays.items() if array.size * 10 >= largest}
    velocity = velocities(large)
    name = max(velocity or large, key=lambda name: arrays[name].size)
    lead = arrays[name]
    check_size(f"{evidence.path}: {name}", 1, values=lead.size)
    roles = {name: find_roles(evidence, name, lead, scalar=len(velocity) > 1)}
    others = []
    for other, array in arrays.items():
        if other == name:
            continue
        if like := roles_like(array, lead, roles[name]):
            roles[other] = like
        elif options.vars or (other in velocity and len(array.shape) == len(lead.shape)):
            evidence.stop(
                f"{other} is not on the same times and points as {name}",
                f"Choose variables that are, as in --vars {name}.",
            )
        elif len(array.extent) > 1:
            others.append(f"{other} {array.shape}")
    if others:
        options.note(f"Left out, as not on the times and points of {name}: {listing(others, 6)}.")
    fields = {
        field: (key, component)
        for key in arrays
        if key in roles
        for component, field in enumerate(_field_names(evidence, key, arrays[key], roles[key]))
    }
    return Layout(roles, fields)


def _block(source: Any, array: Array, roles: Roles, lead: Roles, picks: np.ndarray) -> np.ndarray:
    """The snapshots `picks`, ascending, as (time, component, point) in the lead array's order."""
    steps = np.unique(np.diff(picks))
    evenly = slice(int(picks[0]), int(picks[-1]) + 1, int(steps[0]) if len(steps) else 1)
    when = evenly if len(steps) < 2 else picks
    values = np.asarray(source[tuple(when if role == TIME else slice(None) for role in roles)])
    if packing := {key: array.attrs[key] for key in _PACKING if key in array.attrs}:
        packed = xr.Dataset({"a": ("i", values.ravel(), packing)})
        values = xr.decode_cf(packed)["a"].values.reshape(values.shape)
    order = [TIME, COMPONENT, *lead, ""]
    values = values.transpose(sorted(range(len(roles)), key=lambda axis: order.index(roles[axis])))
    count = array.shape[roles.index(COMPONENT)] if COMPONENT in roles else 1
    values = floats(np.ascontiguousarray(values)).reshape(len(picks), count, -1)
    unwritten = values == _NETCDF_UNWRITTEN
    return np.where(unwritten, np.nan, values) if unwritten.any() else values


class _Reader:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.geometry = Geometry()
        self.shared: dict[str, Array] = {}  # from files that hold only coordinates

    @contextmanager
    def open(self, path: Path, in_series: bool) -> Iterator[tuple[Evidence, Contents]]:
        with reading(path), open_contents(path) as contents:
            arrays = self.shared | catalogue(path, contents.arrays)
            yield Evidence(path, arrays, contents.labels, self.options, in_series), contents

    def take_coordinates(self, path: Path) -> bool:
        """Keep the arrays of a file such as x.npy or grid.h5, for the other files to use."""
        with self.open(path, in_series=False) as (evidence, _):
            arrays = {name: array for name, array in evidence.arrays.items() if array.size > 1}
            if not arrays or not all(_is_coordinate(n, a, evidence) for n, a in arrays.items()):
                return False
            for name, array in arrays.items():
                values = array.values().reshape(array.shape)
                self.shared[name] = replace(held(values, array.dims), attrs=array.attrs)
            return True

    def describe(self, path: Path, in_series: bool) -> Part:
        with self.open(path, in_series) as (evidence, contents):
            layout = _layout(evidence)
            if layout is None:
                names = [name for name, array in evidence.arrays.items() if len(array.extent) > 1]
                return Part(path, names, 0, lambda *_: iter(()))
            name, roles = next(iter(layout.roles.items()))
            lead = evidence.arrays[name]
            count = lead.shape[roles.index(TIME)] if TIME in roles else 1
            if not lead.size:
                raise FlowmodesError(f"{path}: {name} is empty. Leave the file out.")
            check_size(f"{path}: {name}", lead.size // count, count)
            own = lead.dims[roles.index(TIME)] if lead.dims and TIME in roles else ""
            time = evidence.arrays.get(own) or evidence.time
            part = Part(
                path, list(layout.fields), count, partial(self.read, path, in_series, layout)
            )
            if time and time.size == count:
                part.times = time.values()
                part.time_attrs = {k: time.attrs[k] for k in _TIME_ATTRS if k in time.attrs}
            elif time and time.size > 1:
                self.options.note("The time array does not fit the snapshots and is not used.")
            part.attrs = contents.attrs
            return part

    def read(
        self, path: Path, in_series: bool, layout: Layout, indices: Sequence[int], names: list[str]
    ) -> Iterator[Snapshot]:
        with self.open(path, in_series) as (evidence, contents):
            arrays = evidence.arrays
            name, lead = next(iter(layout.roles.items()))
            keys = dict.fromkeys(layout.fields[field][0] for field in names)
            sources = {key: arrays[key].load() for key in keys}
            for key, source in sources.items():
                if getattr(source, "dtype", np.dtype(float)).kind == "c":
                    raise FlowmodesError(f"{path}: {key} is complex. Take real fields with --vars.")

            def block(key: str, picks: np.ndarray) -> np.ndarray:
                return _block(sources[key], arrays[key], layout.roles[key], lead, picks)

            def sample() -> np.ndarray:
                return block(next(iter(keys)), np.array(indices[-1:]))[0, 0]

            place = self.geometry.place(evidence, arrays[name], lead, sample, contents.matlab)
            attrs = {}
            for field in names:
                own = arrays[layout.fields[field][0]].attrs
                attrs[field] = {key: own[key] for key in _KEPT_ATTRS if key in own}
            length = max(1, BLOCK_VALUES // (math.prod(place.space.shape) * len(names)))
            for start in range(0, len(indices), length):
                picks, rows = np.unique(indices[start : start + length], return_inverse=True)
                blocks = {key: block(key, picks) for key in keys}
                for row in rows:
                    found = ((field, *layout.fields[field]) for field in names)
                    fields = {field: place(blocks[key][row, c]) for field, key, c in found}
                    yield Snapshot(place.space, fields, attrs)


def scan(paths: list[Path], options: Options) -> list[Part]:
    reader = _Reader(options)
    kinds = [re.sub(r"[\d.]+(e[+-]?\d+)?", "", path.name) for path in paths]
    counts = Counter(kinds)
    data = [
        (path, counts[kind] > 1)
        for path, kind in zip(paths, kinds, strict=True)
        if len(paths) == 1 or counts[kind] > 1 or not reader.take_coordinates(path)
    ]
    if not data:
        raise FlowmodesError(f"{listing(paths)} hold coordinates but no field.")
    return list(itertools.starmap(reader.describe, data))
