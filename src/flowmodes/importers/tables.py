"""Text tables with a row for each point: CSV, ParaView, DaVis, OpenPIV, PIVlab, OpenFOAM raw."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from flowmodes.errors import FlowmodesError
from flowmodes.importers import tecplot, text
from flowmodes.importers.columns import Columns, Table, check_count
from flowmodes.importers.grid import Placer, from_points
from flowmodes.importers.names import find_axes, listing, split_unit
from flowmodes.importers.options import Options
from flowmodes.importers.record import Part, Snapshot, check_size, reading
from flowmodes.importers.text import BLANKS, Dialect, Line

MAX_ROW_BYTES = text.HEAD_BYTES // 8
_DAVIS_COLUMNS = {4: "xyuv", 5: "xyuvw", 6: "xyzuvw"}
_DECLARED = re.compile(r'#DaVis[^"]* (\d+) (\d+) "|#.*(?:POINT|FACE)_DATA\s+(\d+)')


@dataclass(frozen=True)
class Header:
    path: Path
    labels: tuple[str, ...]
    dialect: Dialect
    start: int  # the byte at which the rows begin
    rows: int | None = None  # as declared

    def read(self) -> Table:
        columns = len(self.labels) or self.dialect.width
        table = text.read_columns(self.path, self.dialect, columns, self.start)
        check_count(self.path, len(table[0]), self.rows)
        return table


@lru_cache(maxsize=64)
def _splits(line: str, separator: str, counts: range) -> list[tuple[str, ...]]:
    """The ways to read a line as column names. They need not be separated as the rows are."""
    if line.startswith("#DaVis"):
        quoted = re.findall(r'"([^"]*)"', line)
        if ";" in line or len(quoted) < 6:
            return [tuple(quoted)]
        # Up to DaVis 8: a quantity and a unit for x, for y and for the vector.
        units = {"x": quoted[1], "y": quoted[3], "z": quoted[3]}
        names = _DAVIS_COLUMNS.get(counts.start, "")
        return [tuple(f"{name} [{units.get(name, quoted[-1])}]" for name in names)]
    line = line.lstrip("#%!/ ")
    spaced = re.findall(r'"[^"]*"|[^\s,;]+(?:\s+[\[(][^\])]*[\])])?', line)
    ways = [[label.strip('"') for label in spaced]]
    ways[:0] = [text.cells(line, mark) for mark in (separator, "\t") if mark != BLANKS and line]
    return [tuple(label.lstrip("# ") for label in way[: text.filled(way)]) for way in ways]


@lru_cache(maxsize=64)
def _has_axes(labels: tuple[str, ...]) -> bool:
    return bool(find_axes(split_unit(label)[0] for label in labels))


def _with_units(labels: tuple[str, ...], line: Line, separator: str) -> tuple[str, ...]:
    """Join a row of units, below the names, to those names."""
    units = [cell.strip("[]()") for cell in text.cells(line.text.lstrip("#% "), separator)]
    if len(units) < len(labels) or any(split_unit(label)[1] for label in labels):
        return labels
    return tuple(f"{n} [{unit}]" if unit else n for n, unit in zip(labels, units, strict=False))


def _header(path: Path, lines: list[Line], options: Options) -> Header:
    rows = [line for line in lines if line.is_row][-4:]
    if not rows:
        binary = any("\0" in line.text for line in lines)
        raise FlowmodesError(
            f"{path} is not UTF-8 or ASCII text, nor a format that its ending shows. Save it as "
            "UTF-8 text, or in a format that `flowmodes import --help` lists."
            if binary
            else f"{path} has no rows of numbers. Export it again, or leave it out."
        )
    if len(rows[0].text) > MAX_ROW_BYTES:
        raise FlowmodesError(
            f"{path} has rows of more than {MAX_ROW_BYTES:,} characters. A table needs a row for "
            "each point and a column for each variable; save a matrix as .npy or .mat."
        )
    declared = None
    if size := next(filter(None, (_DECLARED.match(line.text) for line in lines)), None):
        declared = int(size[3] or int(size[1]) * int(size[2]))
        check_size(path, declared)

    ways = list(text.dialects([row.text for row in rows]))
    above = [(number, line) for number, line in enumerate(lines) if line.offset < rows[-1].offset]
    found = [
        (number, labels, dialect, len(labels) in counts)
        for number, line in reversed(above)
        if not line.is_row
        for dialect, counts in ways
        for labels in _splits(line.text, dialect.separator, counts)
    ]
    # The names are in the last line that names coordinates; a title or units may be around it.
    found.sort(key=lambda way: (not way[3], not _has_axes(way[1])))
    if found and found[0][3]:
        number, labels, dialect, _ = found[0]
        below = lines[number + 1 :]
        first = next(line for line in below if line.is_row or re.match(r"\W*\d", line.text))
        if below[0] is not first:
            labels = _with_units(labels, below[0], dialect.separator)
        header = Header(path, labels, dialect, first.offset, declared)
    elif found and _has_axes(found[0][1]) and len(found[0][1]) > 1 and not options.columns:
        raise FlowmodesError(
            f"{path} names {len(found[0][1])} columns, but its rows have {ways[0][1].start} "
            "values. Check the separator and the decimal mark, or name the columns with --columns."
        )
    else:
        first = next(line for line in lines if line.is_row)
        header = Header(path, (), ways[-1][0] if ways[0][0].words else ways[0][0], first.offset)

    if not options.columns:
        return header
    for dialect, counts in ways:
        if len(options.columns) in counts:
            return replace(header, labels=options.columns, dialect=dialect)
    raise FlowmodesError(
        f"--columns gives {len(options.columns)} names, but {path} has {ways[0][1].start} columns."
    )


def _usual_labels(header: Header, options: Options) -> tuple[str, ...]:
    """Without names, only PIV's usual layout is safe to assume: x y u v [mask], on a grid."""
    table = [
        column for column in header.read() if header.dialect.words or np.isfinite(column).any()
    ]
    labels = ("x", "y", "u", "v", "mask")[: len(table)]
    usual = len(table) in (4, 5) and not header.dialect.words and np.nanstd(table[2]) > 0
    if usual and (len(table) == 4 or np.isin(table[4], (0, 1)).all()):
        space = from_points(header.path, {"x": table[0], "y": table[1]}, {}, min_fill=1).space
        if not space.scattered and min(space.shape) > 1:
            options.note(f"The columns have no names; read as {' '.join(labels)} (see --columns).")
            return labels
    raise FlowmodesError(
        f"{header.path} has {len(table)} columns and no line that names them. "
        "Name them in their order, as in --columns x,y,u,v."
    )


def _read(
    header: Header,
    columns: Columns,
    mesh: Table,
    times: np.ndarray | None,
    placer: Placer,
    indices: Sequence[int],
    names: list[str],
) -> Iterator[Snapshot]:
    path, table = header.path, [*header.read(), *mesh]
    if len(table[0]) != len(table[-1]):
        raise FlowmodesError(
            f"{path} has {len(table[0])} rows, but the file of coordinates has {len(table[-1])}. "
            "It may be truncated: export it again, or leave it out."
        )
    if times is None or len(times) == 1:
        yield columns.snapshot(path, table, names, placer)
        return
    stamps, _ = columns.times(path, table)
    assert stamps is not None
    order = np.argsort(stamps, kind="stable")
    groups = np.split(order, np.searchsorted(stamps[order], times[1:]))
    for index in indices:
        yield columns.snapshot(path, [column[groups[index]] for column in table], names, placer)


def scan(paths: list[Path], options: Options) -> list[Part]:
    placer = Placer()
    parts: dict[Path, Part] = {}
    headers = []
    usual: dict[Dialect, tuple[str, ...]] = {}
    for path in paths:
        with reading(path):
            lines = text.head(path)
            if tecplot.is_tecplot(lines):
                parts[path] = tecplot.scan(path, lines, options, placer)
                continue
            header = _header(path, lines, options)
            if not header.labels:
                if header.dialect not in usual:
                    usual[header.dialect] = _usual_labels(header, options)
                header = replace(header, labels=usual[header.dialect])
            headers.append(header)

    # Some exports keep the coordinates in one file and only the values in the others.
    located = Counter(_has_axes(header.labels) for header in headers)
    mesh: Table = []
    if located[True] == 1 and located[False]:
        grid = next(header for header in headers if _has_axes(header.labels))
        with reading(grid.path):
            mesh = [] if Columns(grid.path, grid.labels).fields else grid.read()
        headers = [header for header in headers if header is not grid or not mesh]

    meanings: dict[tuple[tuple[str, ...], Dialect], Columns] = {}
    for header in headers:
        path, key = header.path, (header.labels, header.dialect)
        if key not in meanings:
            labels = header.labels + grid.labels if mesh else header.labels
            meanings[key] = Columns(path, labels, header.dialect.words)
        columns = meanings[key]
        columns.require_axes(path)
        if words := [name for name in columns.words if name != columns.time]:
            options.note(f"Left out, as text rather than numbers: {listing(words)}.")
        with reading(path):
            stamps, attrs = columns.times(path, [*header.read(), *mesh] if columns.time else [])
        times = None if stamps is None else np.unique(stamps)
        names = [name for name in columns.fields if times is None or name != columns.time]
        read = partial(_read, header, columns, mesh, times, placer)
        parts[path] = Part(path, names, 1 if times is None else len(times), read, times, attrs)
    return [parts[path] for path in paths if path in parts]
