"""Text tables with a row for each point: CSV, and the exports of solvers and PIV software."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from flowmodes.errors import FlowmodesError
from flowmodes.importers import comsol, tecplot, text
from flowmodes.importers.columns import Columns, Table, check_count, coordinate_columns
from flowmodes.importers.grid import Placer, from_points
from flowmodes.importers.names import listing, split_unit
from flowmodes.importers.options import Options
from flowmodes.importers.record import Part, Snapshot, check_size, reading
from flowmodes.importers.text import BLANKS, Dialect, Line

_DAVIS_COLUMNS = {4: "xyuv", 5: "xyuvw", 6: "xyzuvw"}
_DECLARED = re.compile(r'#DaVis[^"]* (\d+) (\d+) "|(?:#.*(?:POINT|FACE)_DATA|% Nodes:?)[\s,]+(\d+)')


@dataclass(frozen=True)
class Header:
    path: Path
    labels: tuple[str, ...]
    dialect: Dialect
    start: int  # the byte at which the rows begin
    rows: int | None = None  # as declared
    title: list[str] = field(default_factory=list)  # the lines above the rows

    def read(self, unused: tuple[int, ...] = ()) -> Table:
        """The columns. What the `unused` ones hold cannot stop the import."""
        columns, raw = len(self.labels) or self.dialect.width, text.load(self.path)
        try:
            table = text.read_columns(self.path, raw, self.dialect, columns, self.start)
        except FlowmodesError:
            if not unused:
                raise
            lenient = replace(self.dialect, words=self.dialect.words + unused)
            table = text.read_columns(self.path, raw, lenient, columns, self.start)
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
    if stamped := comsol.labels(line):
        return [stamped]
    line = line.lstrip("#%!/ ")
    spaced = re.findall(r'"[^"]*"|[^\s,;]+(?:\s+[\[(][^\])]*[\])])?', line)
    ways = [[label.strip('"') for label in spaced]]
    ways[:0] = [text.cells(line, mark) for mark in (separator, "\t") if mark != BLANKS and line]
    return [tuple(label.lstrip("# ") for label in way[: text.filled(way)]) for way in ways]


@lru_cache(maxsize=64)
def _has_axes(labels: tuple[str, ...]) -> bool:
    return bool(coordinate_columns([split_unit(label)[0] for label in labels]))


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
            f"{path} is not text, nor a format that its ending shows. Save it as UTF-8 text, or "
            "in a format that `flowmodes import --help` lists."
            if binary
            else f"{path} has no rows of numbers. Export it again, or leave it out."
        )
    if len(rows[0].text) > text.MAX_ROW and not any(" @ " in line.text for line in lines):
        raise FlowmodesError(
            f"{path} has rows of more than {text.MAX_ROW:,} characters. A table needs a row for "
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

    title = [line.text for line in lines if line.offset < header.start]
    header = replace(header, title=title)
    if length := re.search(r"% Length unit:?[\s,]+(\w+)", "\n".join(title)):  # COMSOL
        labels = tuple(f"{n} [{length[1]}]" if len(n) == 1 else n for n in header.labels)
        header = replace(header, labels=labels)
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
    path, table = header.path, [*header.read(columns.unused), *mesh]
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


def _sweep(header: Header, options: Options, placer: Placer) -> list[Part]:
    """The snapshots of a table that holds them side by side, if it does."""
    path, (labels, sweep) = header.path, comsol.snapshots(header.labels)
    if not sweep:
        return []
    columns = Columns(path, labels, options)
    columns.require_axes(path)

    def read(setting: str, indices: Sequence[int], names: list[str]) -> Iterator[Snapshot]:
        table = header.read()
        for index in indices:
            yield columns.snapshot(
                path, [table[i] for i in sweep[setting][index][1]], names, placer
            )

    parts = []
    for number, (setting, snapshots) in enumerate(sweep.items()):
        times = np.array([time for time, _ in snapshots])
        parts.append(Part(path, columns.fields, len(times), partial(read, setting), times))
        if len(sweep) > 1:
            parts[-1].trajectory, parts[-1].attrs = number, {"parameters": setting}
    return parts


def scan(paths: list[Path], options: Options) -> list[Part]:
    placer = Placer()
    parts: dict[Path, list[Part]] = {}
    headers = []
    usual: dict[Dialect, tuple[str, ...]] = {}
    for path in paths:
        with reading(path):
            lines = text.head(raw := text.load(path))
            if tecplot.is_tecplot(lines):
                parts[path] = [tecplot.scan(path, raw, lines, options, placer)]
                continue
            header = _header(path, lines, options)
            if sweep := _sweep(header, options, placer):
                parts[path] = sweep
                continue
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
            mesh = [] if Columns(grid.path, grid.labels, options).fields else grid.read()
        headers = [header for header in headers if header is not grid or not mesh]

    meanings: dict[tuple[tuple[str, ...], Dialect], Columns] = {}
    for header in headers:
        path, key = header.path, (header.labels, header.dialect)
        if key not in meanings:
            labels = header.labels + grid.labels if mesh else header.labels
            meanings[key] = Columns(
                path, labels, options, header.dialect.words, "\n".join(header.title)
            )
        columns = meanings[key]
        columns.require_axes(path)
        if words := [name for name in columns.words if name not in (columns.time, *columns.flags)]:
            options.note(f"Left out, as text rather than numbers: {listing(words)}.")
        with reading(path):
            table = [*header.read(columns.unused), *mesh] if columns.time else []
            stamps, attrs = columns.times(path, table)
        times = None if stamps is None else np.unique(stamps)
        names = [name for name in columns.fields if times is None or name != columns.time]
        read = partial(_read, header, columns, mesh, times, placer)
        count, scalars = 1 if times is None else len(times), text.stated(header.title)
        parts[path] = [Part(path, names, count, read, times, attrs, scalars=scalars)]
    return [part for path in paths for part in parts.get(path, [])]
