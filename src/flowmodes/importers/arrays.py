"""Snapshots from files of arrays, read block by block."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flowmodes.errors import FlowmodesError
from flowmodes.importers.axes import Roles, in_space
from flowmodes.importers.catalogue import catalogue
from flowmodes.importers.containers import Array, Contents, held, open_contents
from flowmodes.importers.conventions import apply_conventions
from flowmodes.importers.evidence import Evidence
from flowmodes.importers.geometry import Geometry
from flowmodes.importers.names import listing, series_name
from flowmodes.importers.options import Options
from flowmodes.importers.record import (
    COMPONENT,
    TIME,
    TRAJECTORY,
    Part,
    Snapshot,
    check_size,
    floats,
    reading,
)
from flowmodes.importers.selection import Layout, is_coordinate, select
from flowmodes.importers.timeline import may_tell_time

BLOCK_VALUES = 2**23
_KEPT_ATTRS = ("units", "long_name", "standard_name", "velocity_component")
_TIME_ATTRS = ("units", "calendar", "long_name")


def _block(source: Any, roles: Roles, lead: Roles, run: int, picks: np.ndarray) -> np.ndarray:
    """The snapshots `picks`, ascending, as (time, component, point) in the lead array's order."""
    steps = np.unique(np.diff(picks))
    evenly = slice(int(picks[0]), int(picks[-1]) + 1, int(steps[0]) if len(steps) else 1)
    index = {TIME: evenly if len(steps) < 2 else picks, TRAJECTORY: slice(run, run + 1)}
    values = np.asarray(source[tuple(index.get(role, slice(None)) for role in roles)])
    count = values.shape[roles.index(COMPONENT)] if COMPONENT in roles else 1
    order = [TIME, COMPONENT, *lead, ""]
    values = values.transpose(sorted(range(len(roles)), key=lambda axis: order.index(roles[axis])))
    return floats(np.ascontiguousarray(values)).reshape(len(picks), count, -1)


def _scalars(evidence: Evidence, attrs: dict[str, Any]) -> dict[str, float]:
    found = {name: value for name, value in attrs.items() if type(value) in (int, float)}
    single = (n for n, a in evidence.arrays.items() if a.size == 1 and may_tell_time(n))
    return found | {name: evidence.arrays[name].values().item() for name in single}


class _Reader:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.geometry = Geometry()
        self.shared: dict[str, Array] = {}  # from files that hold only coordinates
        self.kept: dict[Path, tuple[Evidence, Contents]] = {}

    @contextmanager
    def open(self, path: Path, in_series: bool) -> Iterator[tuple[Evidence, Contents]]:
        with reading(path):
            if path in self.kept:
                yield self.kept[path]
                return
            with open_contents(path) as contents:
                apply_conventions(contents)
                arrays = self.shared | catalogue(path, contents.arrays, self.options)
                yield Evidence(path, arrays, contents.labels, self.options, in_series), contents

    def take_coordinates(self, path: Path) -> bool:
        """Keep the arrays of a file such as x.npy or grid.h5, for the other files to use."""
        with self.open(path, in_series=False) as (evidence, _):
            arrays = {name: array for name, array in evidence.arrays.items() if array.size > 1}
            if not arrays or not all(is_coordinate(name, evidence) for name in arrays):
                return False
            for name, array in arrays.items():
                values = array.values().reshape(array.shape)
                self.shared[name] = replace(held(values, array.dims), attrs=array.attrs)
            return True

    def describe(self, path: Path, in_series: bool) -> list[Part]:
        """A part for each of the file's trajectories."""
        with self.open(path, in_series) as (evidence, contents):
            if "resultslist" in evidence.arrays and not self.options.vars:
                raise FlowmodesError(
                    f"{path} is a PIVlab session, which flowmodes does not read. "
                    "Export all frames from PIVlab as a MAT file or as text."
                )
            if not (layouts := select(evidence)):
                names = [name for name, array in evidence.arrays.items() if len(array.extent) > 1]
                return [Part(path, names, 0, lambda *_: iter(()))]
            name = layouts[0].lead
            lead, roles = evidence.arrays[name], layouts[0].roles[name]
            sizes = dict(zip(roles, lead.shape, strict=True))
            count, runs = sizes.get(TIME, 1), sizes.get(TRAJECTORY, 1)
            check_size(f"{path}: {name}", lead.size // (count * runs), count * runs)
            dim = lead.dims[roles.index(TIME)] if lead.dims and TIME in roles else ""
            names = [field for layout in layouts for field in layout.fields]
            whole = Part(path, names, count, lambda *_: iter(()), attrs=contents.attrs)
            whole.scalars, times = _scalars(evidence, contents.attrs), None
            if clock := evidence.clock(dim, count, runs):
                times = np.broadcast_to(clock.values().reshape(-1, count), (runs, count))
                whole.time_attrs = {k: clock.attrs[k] for k in _TIME_ATTRS if k in clock.attrs}
                written = np.isfinite(times).all(axis=0)
                if 0 < written.sum() == written.argmin():  # a run that stopped early
                    whole.count = int(written.sum())
                    self.options.note(f"Left out the last snapshots of {path}: they have no time.")
            elif evidence.time and evidence.time.size > 1:
                self.options.note("The time array does not fit the snapshots and is not used.")
        if runs > 64:  # listing a file's arrays again for each would take quadratic time
            self.kept[path] = self.options.cleanup.enter_context(self.open(path, in_series))
        return [
            replace(
                whole,
                read=partial(self.read, path, in_series, layouts, run),
                times=None if times is None else times[run, : whole.count],
                trajectory=run if runs > 1 or (clock and TRAJECTORY in roles) else None,
            )
            for run in range(runs)
        ]

    def _snapshots(
        self,
        evidence: Evidence,
        layout: Layout,
        run: int,
        indices: Sequence[int],
        names: list[str],
        settings: tuple[bool, bool],
    ) -> Iterator[Snapshot]:
        arrays, lead = evidence.arrays, layout.roles[layout.lead]
        keys = [*dict.fromkeys(layout.fields[field][0] for field in names), *layout.marks]
        sources = {key: arrays[key].open() for key in keys}

        def block(key: str, picks: np.ndarray) -> np.ndarray:
            try:
                return _block(sources[key], layout.roles[key], lead, run, picks)
            except np.exceptions.ComplexWarning:
                evidence.stop(f"{key} is complex", "Take real fields with --vars.")

        def sample() -> np.ndarray:
            return block(keys[0], np.array(indices[-1:]))[0, 0]

        place = self.geometry.place(evidence.about(layout.lead), lead, sample, *settings)
        attrs = {}
        for field in names:
            own = arrays[layout.fields[field][0]].attrs
            attrs[field] = {key: own[key] for key in _KEPT_ATTRS if key in own}
        points = math.prod(arrays[layout.lead].shape[axis] for axis in in_space(lead))
        length = max(1, BLOCK_VALUES // (points * len(names)))
        for start in range(0, len(indices), length):
            picks, rows = np.unique(indices[start : start + length], return_inverse=True)
            blocks = {key: block(key, picks) for key in keys}
            for bad in [marks(blocks[key]) for key, marks in layout.marks.items()]:
                blocks = {key: np.where(bad, np.nan, values) for key, values in blocks.items()}
            for row in rows:
                found = ((field, *layout.fields[field]) for field in names)
                fields = {field: place(blocks[key][row, c]) for field, key, c in found}
                yield Snapshot(place.space, fields, attrs)

    def read(
        self,
        path: Path,
        in_series: bool,
        layouts: list[Layout],
        run: int,
        indices: Sequence[int],
        names: list[str],
    ) -> Iterator[Snapshot]:
        with self.open(path, in_series) as (evidence, contents):
            settings = contents.matlab, len(layouts) > 1
            streams = [
                self._snapshots(evidence, layout, run, indices, own, settings)
                for layout in layouts
                if (own := [name for name in names if name in layout.fields])
            ]
            for first, *beside in zip(*streams, strict=True):
                yield replace(first, beside=beside)


def scan(paths: list[Path], options: Options) -> list[Part]:
    reader = _Reader(options)
    kinds = list(map(series_name, paths))
    counts = Counter(kinds)
    data = [
        (path, counts[kind] > 1)
        for path, kind in zip(paths, kinds, strict=True)
        if len(paths) == 1 or counts[kind] > 1 or not reader.take_coordinates(path)
    ]
    if not data:
        raise FlowmodesError(f"{listing(paths)} hold coordinates but no field.")
    return [part for path, in_series in data for part in reader.describe(path, in_series)]
