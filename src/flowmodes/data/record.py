"""A record: one store, with its layout, the times that are used, and their split."""

import copy
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from flowmodes.data.layout import Layout
from flowmodes.data.reader import Reader, missing_marks
from flowmodes.data.splits import Split, select_times
from flowmodes.data.store import CELL_SIZE, Source, Stamp, open_store
from flowmodes.data.views import read_layout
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


class Record:
    """`view` holds the arguments of `read_layout`."""

    def __init__(
        self,
        source: Source,
        split: Split,
        time_range: Sequence[Any] | None,
        stride: int,
        **view: Any,
    ) -> None:
        self.source, self.settings = source, (split, time_range, stride, view)
        self._open(zero_is_missing=False)

    def _open(self, zero_is_missing: bool) -> None:
        split, time_range, stride, view = self.settings
        self._dataset = dataset = open_store(self.source, False, zero_is_missing)
        self.stamp = Stamp(self.source)
        self.layout = read_layout(dataset, **view)
        times = select_times(dataset, time_range, stride)
        self.time = dataset["time"].variable[times]
        self.split, self.blocked = split.labels(len(times)), split.split == "blocked"
        self._packed = open_store(self.source, True, zero_is_missing)
        self.reader = Reader(self._packed, self.layout, times)
        self._state: dict[str, Any] = {
            "zero_is_missing": zero_is_missing,
            "meaning": self._meaning(),
        }

    def _meaning(self) -> dict[str, Any]:
        """What the values mean, beyond what a saved layout tells."""
        marks = [[float(m) for m in missing_marks(array.attrs)] for array in self.reader.arrays]
        coords = self.layout.grid.coords.items()
        return {
            "time axis": [_checksum(self.time.values), str(self.time.attrs.get("units"))],
            "split": _checksum(self.split),
            "mark of missing values": marks,
            "choice of velocity components": self.layout.components,
            "radial axis": self.layout.radial_axis,
            "grid": {n: [a.attrs.get("units"), a.attrs.get("standard_name")] for n, a in coords},
        }

    def state(self) -> dict[str, Any]:
        return self._state

    def as_saved(self, saved: dict[str, Any]) -> "Record":
        """The record as a run has read it before, unless the store now means something else."""
        record, layout = copy.copy(self), Layout.from_state(saved["layout"])
        if saved["record"]["zero_is_missing"]:
            record._open(zero_is_missing=True)
        now = _declared(record.layout) | record._state["meaning"]
        for part, value in (_declared(layout) | saved["record"]["meaning"]).items():
            if now[part] != value:
                raise other_data(part)
        dataset = layout.our_names(record._dataset)
        for name, coord in layout.grid.coords.items():
            found = record.layout.grid.get(name, dataset.get(name))
            if found is None or not np.array_equal(found, coord, equal_nan=True):
                raise other_data(f"{name} coordinate")
        record.layout, record.reader = layout, Reader(record._packed, layout, record.reader.times)
        return record
