"""What the columns of a table mean: coordinates, time, validity flags and fields."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from flowmodes.errors import FlowmodesError
from flowmodes.importers import piv
from flowmodes.importers.grid import Placer
from flowmodes.importers.names import (
    SECOND_CHOICE,
    axes_in,
    axis_name,
    best_time,
    by_affix,
    find_axes,
    is_index,
    is_time,
    listing,
    split_unit,
    velocity_in,
)
from flowmodes.importers.options import Options
from flowmodes.importers.record import Snapshot

Table = Sequence[np.ndarray]

# DaVis names itself only in .txt files. It also shows in a column's or a zone's name.
_DAVIS = re.compile(r'#DaVis|Velocity \|V\||(?s:"Vx.*ZONE T="Frame \d)')
_DANTEC = re.compile(r"DSExport|DynamicStudio|\(mm?\)\[mm?\]")
_BOOKKEEPING = re.compile(r"|index|(point|cell|node) ?(id|number)|vtk(original|ghost).*")


def coordinate_columns(names: Sequence[str]) -> dict[str, str]:
    groups = (group for group in reversed(by_affix(tuple(names)).values()) if velocity_in(group))
    return find_axes(names) or next(filter(None, map(axes_in, groups)), {})


class Columns:
    """The meaning of a header. `words` are the columns that hold text."""

    def __init__(
        self,
        path: Path,
        labels: Sequence[str],
        options: Options,
        words: Sequence[int] = (),
        title: str = "",
    ) -> None:
        pairs = [split_unit(label) for label in labels]
        names = [name for name, _ in pairs]
        # "u [px]" and "u [m/s]" differ by their units alone.
        names = [f"{n} {unit}".strip() if n and names.count(n) > 1 else n for n, unit in pairs]
        self.axes, self.time = coordinate_columns(names), best_time(names)
        self.flags = piv.column_marks(names, bool(_DANTEC.search(" ".join([title, *labels]))))
        # Dantec gives each position three times: as an index, in pixels and in mm.
        self.positions = [
            name
            for name in names
            if name in self.axes.values()
            or (axis_name(name) in self.axes and not SECOND_CHOICE.fullmatch(name))
        ]
        used = {*options.select(names), *self.positions, *self.flags, self.time}
        self.unused = tuple(index for index, name in enumerate(names) if name not in used)
        if twice := [name for name in names if name and name in used and names.count(name) > 1]:
            raise FlowmodesError(
                f"{path} has two columns called '{twice[0]}'. Name them all with --columns."
            )
        self.count = len(names)
        self.index = {name: index for index, name in enumerate(names)}
        self.units = {name: unit for name, (_, unit) in zip(names, pairs, strict=True) if unit}
        self.davis = bool(_DAVIS.search(title)) and not self.flags
        self.vector = [
            name for name in names if re.fullmatch(r"(?i)[uvw]|(v|velocity )[xyzuvw]", name)
        ]
        if self.davis:
            options.note("DaVis writes masked vectors as zeros; they became missing.")
            self.unused = ()
        self.words = [names[index] for index in words if index < len(names)]
        self.fields = [
            name
            for index, name in enumerate(names)
            if index not in words
            and name not in (*self.positions, *self.flags)
            and not (is_time(name) and len(name) > 1)
            and not _BOOKKEEPING.fullmatch(name.lower())
        ]

    def require_axes(self, path: Path) -> None:
        if not self.axes:
            raise FlowmodesError(
                f"{path} has no coordinate among its columns ({listing(self.index)}). "
                "Name the columns in their order, as in --columns x,y,u,v."
            )

    def _numbers(self, path: Path, table: Table, name: str) -> np.ndarray:
        column = table[self.index[name]]
        if column.dtype == object:
            raise FlowmodesError(
                f"{path}: {name} holds '{column[0]}', not a plain number such as -1234.5."
            )
        return column

    def times(self, path: Path, table: Table) -> tuple[np.ndarray | None, dict[str, str]]:
        """The time of each row, if a column gives it, and its attributes."""
        if self.time is None:
            return None, {}
        column = table[self.index[self.time]]
        if column.dtype == object:
            dates = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce")
            if dates.isna().any():
                raise FlowmodesError(
                    f"{path}: the time '{column[dates.isna()][0]}' is neither a number nor a date "
                    "like 2024-01-31 12:00:00, and other spellings are ambiguous. Rewrite it."
                )
            seconds = (dates - pd.Timestamp(0, tz="UTC")).total_seconds()
            return seconds.to_numpy(), {"units": "seconds since 1970-01-01"}
        if len(self.time) == 1:
            # T may be temperature. It is time if each value has the same points.
            values, counts = np.unique(column, return_counts=True)
            even = counts.min() == counts.max() > 1
            if self.time == "T" and even:
                coords = (table[self.index[name]] for name in self.axes.values())
                even = len(values) > 1 and all(
                    np.ptp([c[column == value].mean() for value in values[:2]]) <= 1e-6 * np.ptp(c)
                    for c in coords
                )
            if not even:
                return None, {}
        if not np.isfinite(column).all():
            raise FlowmodesError(f"{path}: a row has no {self.time}. Every row needs its time.")
        return column, {"units": self.units[self.time]} if self.time in self.units else {}

    def snapshot(self, path: Path, table: Table, names: list[str], placer: Placer) -> Snapshot:
        def counts(name: str) -> bool:
            return name not in self.units and is_index(self._numbers(path, table, name))

        axes = find_axes(self.positions, counts) or self.axes
        coords = {axis: self._numbers(path, table, name) for axis, name in axes.items()}
        units = {a: {"units": self.units[name]} for a, name in axes.items() if name in self.units}
        place = placer(path, coords, units)
        fields = {name: table[self.index[name]] for name in names}
        marked = [
            bad(table[self.index[n]] if n.lower() == "status" else self._numbers(path, table, n))
            for n, bad in self.flags.items()
        ]
        if self.davis and self.vector:
            marked.append(piv.placeholders([table[self.index[name]] for name in self.vector], 0))
        for mask in marked:
            fields = {name: np.where(mask, np.nan, values) for name, values in fields.items()}
        attrs = {name: {"units": self.units[name]} if name in self.units else {} for name in names}
        return Snapshot(place.space, {name: place(v) for name, v in fields.items()}, attrs)


def check_count(path: Path, found: int, declared: int | None, unit: str = "rows") -> None:
    if declared is not None and found != declared:
        raise FlowmodesError(
            f"{path} has {found:,} {unit}, but its header declares {declared:,}. "
            "The file may be truncated: export it again, or leave it out."
        )
