"""A study: the records of one or several cases on one grid, as one row of snapshots."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from flowmodes.data.alignment import aligned
from flowmodes.data.case_axis import refuse_interleaving
from flowmodes.data.layout import Layout
from flowmodes.data.reader import Reader, missing_marks
from flowmodes.data.record import Record, joined_time, naming, open_records
from flowmodes.data.sources import case_name, named_sources
from flowmodes.data.splits import TEST, Split, select_times
from flowmodes.data.store import CELL_SIZE, Sources, Stamp
from flowmodes.data.variables import choose_variables
from flowmodes.data.views import declared, read_layout
from flowmodes.errors import FlowmodesError


def other_data(part: str) -> FlowmodesError:
    return FlowmodesError(
        f"The data's content is not what this run was trained on: it differs in its {part}. "
        "Give it the original data (data.path=STORE), or train a new run."
    )


def _checksum(values: np.ndarray) -> int:
    kind = {"M": "M8[ns]", "m": "m8[ns]"}.get(values.dtype.kind, "f8")
    numeric = values.dtype.kind in "iufMm"
    text = values.astype(kind).tobytes() if numeric else repr(list(map(str, values))).encode()
    return zlib.crc32(text)


def _declared(layout: Layout) -> dict[str, Any]:
    def axes(names: list[str]) -> list[str]:
        return [layout.store_name(name) for name in names]

    return {
        "units": {name: labels.get("units") for name, labels in layout.variables.items()},
        "order of axes": axes(layout.axes),
        CELL_SIZE: CELL_SIZE in layout.grid.coords,
        "`periodic`": axes(layout.periodic),
        "`mirror`": axes(layout.mirror),
        "`walls`": layout.walls,
        "`re_tau`": layout.re_tau,
    }


def _held_out(records: list[Record], test_cases: Any) -> set[str]:
    given = test_cases if isinstance(test_cases, list | tuple) else [test_cases]
    names = [record.name for record in records]
    wanted = {case_name(name) for name in given if name is not None}
    wanted = {name if name in names else name.removesuffix(".zarr") for name in wanted}
    if wanted and not names[0]:
        raise FlowmodesError("data.test_cases needs several cases, as in 'data.path=runs/*.zarr'.")
    if unknown := sorted(wanted - set(names)):
        listing = ", ".join(names[:30]) + ", …" * (len(names) > 30)
        raise FlowmodesError(f"There is no case {unknown[0]} to test on. The cases: {listing}.")
    if len(wanted) == len(names):
        raise FlowmodesError("data.test_cases leaves no case to train on. Name fewer.")
    return wanted


def _shared_layout(training: list[Record], view: dict[str, Any]) -> Layout:
    """That of the first case, with only the symmetries that all of these declare."""
    first, *others = training
    with naming(first.name):
        layout = read_layout(first.packed, **view)
    for record in others:
        for key in ("periodic", "mirror"):
            theirs = list(map(str, declared(record.packed, key, view[key])))
            kept = [axis for axis in getattr(layout, key) if layout.store_name(axis) in theirs]
            layout = replace(layout, **dict[str, Any]({key: kept}))
    return layout


def _check_alike(records: list[Record], layout: Layout, view: dict[str, Any]) -> None:
    """Refuse what differs between the cases, beyond what `aligned` sees."""
    first: dict[str, tuple[str, Any]] = {}
    for record in records:
        dataset = record.packed
        with naming(record.name):
            names = choose_variables(dataset, view["variables"])
            found: dict[str, Any] = {"variables": ", ".join(sorted(names))}
            for name in (*names, "time", *map(layout.store_name, layout.axes)):
                labels = dataset.variables[name].attrs if name in dataset.variables else {}
                found[f"unit of {name}"] = labels.get("units")
            if CELL_SIZE in dataset.variables:
                found[f"sum of {CELL_SIZE}"] = f"{dataset[CELL_SIZE].values.sum():.4g}"
            for key in ("walls", "re_tau") if layout.fold else ():
                found[f"data.{key}"] = [float(x) for x in declared(dataset, key, view[key])]
            for part, value in found.items():
                other, wanted = first.setdefault(part, (record.name, value)) if value else ("", 0)
                if other and value != wanted:
                    raise FlowmodesError(
                        f"It differs from {other} in its {part}: {value}, not {wanted}. "
                        "Make the cases alike, or leave this one out."
                    )


class Study:
    """Cases that are test as a whole come last, so that nothing before them depends on them.

    `view` holds the arguments of `read_layout`. `saved` is the data's state in a run that is
    resumed, and `start` in one whose grid and variables these cases must have.
    """

    def __init__(
        self,
        source: Sources,
        split: Split,
        time_range: Sequence[Any] | None,
        stride: int,
        test_cases: Any,
        case_axis: Any,
        saved: dict[str, Any] | None = None,
        start: dict[str, Any] | None = None,
        **view: Any,
    ) -> None:
        sources, zero = named_sources(source), bool(saved and saved["record"]["zero_is_missing"])
        directions = [view[key] for key in ("periodic", "mirror", "radial_axis", "wall_axis")]
        records = open_records(sources, case_axis, directions, zero)
        self.stamp, self.test_cases = Stamp(*sources.values()), _held_out(records, test_cases)
        self.records = records = sorted(records, key=lambda each: each.name in self.test_cases)
        self.layout = own = _shared_layout(records[: len(records) - len(self.test_cases)], view)
        _check_alike(records, own, view)
        for record in records if case_axis is None else []:
            with naming(record.name):
                refuse_interleaving(record.packed)
        self.blocked = split.split == "blocked"
        self.times, labels = zip(
            *(self._use(r, split, time_range, stride) for r in records), strict=True
        )
        self.split, self.coords = np.concatenate(labels), joined_time(records, list(self.times))
        edges = np.cumsum([0, *map(len, labels)]).tolist()
        self.cases = {r.name: slice(*e) for r, e in zip(records, pairwise(edges), strict=True)}
        self.settings = split, time_range, stride, list(self.cases), test_cases, case_axis, view

        meaning = self._meaning()
        self._state: dict[str, Any] = {"zero_is_missing": zero, "meaning": meaning}
        if saved:
            self._check_against(saved)
        if other := saved or start:
            self.layout = Layout.from_state(other["layout"])
            self._state = saved["record"] if saved else self._state | {"layout": own.state()}
        like = "the run" if other else f"case {records[0].name}"
        self.reader = Reader(aligned(records, self.layout, like), self.layout, self.times)

    def _use(
        self, record: Record, split: Split, time_range: Sequence[Any] | None, stride: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The record's snapshots that are used, and the split of each."""
        with naming(record.name):
            times = select_times(record.packed, time_range, stride)
            if record.name in self.test_cases:
                return times, np.full(len(times), TEST, np.int8)
            split = replace(split, test_fraction=0) if self.test_cases else split
            return times, split.labels(len(times))

    @property
    def held_out_from(self) -> int:
        """The first snapshot of the test cases; without any, the number of snapshots."""
        return min((self.cases[name].start for name in self.test_cases), default=len(self.split))

    def _meaning(self) -> dict[str, Any]:
        """What the values mean, beyond what a saved layout tells."""
        layout, time = self.layout, self.coords["time"]
        arrays = [each.packed.variables[n] for each in self.records for n in layout.variables]
        coords = layout.grid.coords.items()
        return {
            "cases": list(self.cases),
            "time axis": [_checksum(time.values), str(time.attrs.get("units"))],
            "split": _checksum(self.split),
            "mark of missing values": [list(map(float, missing_marks(a.attrs))) for a in arrays],
            "choice of velocity components": layout.components,
            "radial axis": layout.radial_axis,
            "grid": {n: [a.attrs.get("units"), a.attrs.get("standard_name")] for n, a in coords},
        }

    def state(self) -> dict[str, Any]:
        return self._state

    def _check_against(self, saved: dict[str, Any]) -> None:
        """Refuse stores that now mean something else than when the run read them."""
        before = Layout.from_state(saved["record"].get("layout", saved["layout"]))
        now = _declared(self.layout) | self._state["meaning"]
        for part, value in (_declared(before) | saved["record"]["meaning"]).items():
            if now[part] != value:
                raise other_data(part)
        dataset = before.our_names(self.records[0].packed)
        for name, coord in before.grid.coords.items():
            found = self.layout.grid.get(name, dataset.get(name))
            if found is None or not np.array_equal(found, coord, equal_nan=True):
                raise other_data(f"{name} coordinate")
