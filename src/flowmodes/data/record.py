"""A record: the snapshots of one case, not yet read."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from flowmodes.data.case_axis import joined_cases
from flowmodes.data.store import open_store, unpacked
from flowmodes.errors import FlowmodesError


@dataclass(frozen=True)
class Record:
    name: str  # of its case; empty for a record on its own
    packed: xr.Dataset  # its fields may still have scale factors and fill values to apply

    @cached_property
    def dataset(self) -> xr.Dataset:
        return unpacked(self.packed)

    def numbers(self) -> dict[str, float]:
        """Its numeric attributes and single-valued coordinates, such as Re."""
        labels = {
            name: coord.values.flat[0]
            for name, coord in self.packed.coords.items()
            if coord.dims in ((), ("time",)) and name != "time" and len(set(coord.values.flat)) == 1
        }
        return {
            str(name): float(value)
            for name, value in (self.packed.attrs | labels).items()
            if isinstance(value, int | float | np.integer | np.floating)
            and not isinstance(value, bool)
            and math.isfinite(value)
        }


@contextmanager
def naming(case: str) -> Iterator[None]:
    """Errors say which case they concern."""
    try:
        yield
    except FlowmodesError as error:
        if not case:
            raise
        raise FlowmodesError(f"Case {case}: {error}") from error


def open_records(
    sources: dict[str, Any], case_axis: Any, directions: Any, zero_is_missing: bool = False
) -> list[Record]:
    """One for each of the `named_sources`, or for each of the cases that one holds."""
    records = []
    for name, source in sources.items():
        with naming(name):
            packed = open_store(source, True, zero_is_missing)
            cases = joined_cases(packed, case_axis, directions)
        records += [
            Record(f"{name}/{case}" if name else case, packed.isel(index))
            for case, index in cases.items()
        ] or [Record(name, packed)]
    return records


def joined_time(records: list[Record], times: list[np.ndarray]) -> dict[str, xr.Variable]:
    """The coordinates of these snapshots in a row: `time` and, with names, `case`."""
    parts = [record.packed["time"].values[t] for record, t in zip(records, times, strict=True)]
    kinds = ["f" if part.dtype.kind in "iu" else part.dtype.kind for part in parts]
    for record, kind in zip(records, kinds, strict=True):
        if kind != kinds[0] and {kind, kinds[0]} & set("fmM"):
            raise FlowmodesError(
                f"Case {record.name}: its times are of another kind than those of "
                f"{records[0].name}. Give all as numbers, or all as dates."
            )
    coords = {"time": xr.Variable("time", np.concatenate(parts), records[0].packed["time"].attrs)}
    if records[0].name:
        names = np.array([record.name for record in records], object)
        coords["case"] = xr.Variable("time", names.repeat(list(map(len, parts))))
    return coords
