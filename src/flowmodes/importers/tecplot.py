"""Tecplot ASCII, which TSI's .vec files and DaVis's .dat files are too."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from flowmodes.errors import FlowmodesError
from flowmodes.importers import text
from flowmodes.importers.columns import Columns, Table, check_count
from flowmodes.importers.grid import Placer
from flowmodes.importers.options import Options
from flowmodes.importers.record import Part, Snapshot, check_size
from flowmodes.importers.sources import as_number
from flowmodes.importers.timeline import stated_time

_RECORDS = "ZONE|TEXT|GEOMETRY|CUSTOMLABELS|DATASETAUXDATA|VARAUXDATA|TITLE|FILETYPE"
_VARIABLES = re.compile(rf'\bVARIABLES\s*=((?:"[^"]*"|[^"])*?)(?=\b(?:{_RECORDS})\b|\Z)', re.I)
_RECORD = re.compile(rf"[ \t]*(?:{_RECORDS}|VARIABLES)\b".encode(), re.IGNORECASE)
_SETTING = re.compile(r'(\w+)\s*=\s*("[^"]*"|\([^)]*\)|\[[^\]]*\]|[^\s,]+)')
_FIRST_ROW = re.compile(rb"[\r\n][ \t]*(?:[+\-.\d]|(?i:nan\b))")
_CORNERS = {"LINESEG": 2, "TRIANGLE": 3, "QUADRILATERAL": 4, "TETRAHEDRON": 4, "BRICK": 8}


@dataclass(frozen=True)
class Zone:
    start: int  # the bytes that hold its numbers
    stop: int
    shape: tuple[int, ...]  # K, J and I; or the number of nodes; empty if it is not declared
    time: float | None
    block: bool  # all of one variable, then all of the next
    elements: int | None  # if a list of them follows the values
    corners: int  # of an element; 0 for polygons
    centred: list[int]  # the columns with a value for each cell
    passive: list[int]  # the columns that it leaves out
    # The zones that hold some of its columns; the column -1 stands for the elements.
    shared: dict[int, int] = field(default_factory=dict)

    @property
    def cells(self) -> int:
        return self.elements or math.prod(max(1, size - 1) for size in self.shape)


def is_tecplot(lines: list[text.Line]) -> bool:
    return any(_VARIABLES.search(line.text) for line in lines if not line.is_row)


def _labels(lines: list[text.Line]) -> list[str]:
    header = "\n".join(line.text.lstrip("# ") for line in lines if not line.is_row)
    match = _VARIABLES.search(header)
    assert match
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|([^\s,]+)', match[1])]


def _columns(ranges: str) -> list[int]:
    """The indices that a list such as 1-3,5 stands for."""
    return [
        column - 1
        for first, last in re.findall(r"(\d+)(?:\s*-\s*(\d+))?", ranges)
        for column in range(int(first), min(int(last or first), 10_000) + 1)
    ]


def _zone(path: Path, header: str, start: int, stop: int, earlier: list[Zone]) -> Zone:
    settings = {key.upper(): value.strip('"').upper() for key, value in _SETTING.findall(header)}
    nodes = settings.get("NODES") or settings.get("N")
    sizes = [nodes] if nodes else [settings[axis] for axis in "KJI" if axis in settings]
    check_size(path, math.prod(shape := tuple(map(int, sizes))))
    time = as_number(settings.get("SOLUTIONTIME", "").replace("D", "E").lstrip("+"))
    if time is None:  # T="t=0.5", or AUXDATA time="0.5"
        time = stated_time(text.stated(re.findall(r'AUXDATA.*|"[^"]*"', header)))[0]
    centred = re.findall(r"\[([^\]]*)\]\s*=\s*CELLCENTERED", settings.get("VARLOCATION", ""))
    packing = settings.get("DATAPACKING") or settings.get("F", "BLOCK" if centred else "POINT")
    kind = settings.get("ZONETYPE", "").removeprefix("FE") or settings.get("ET", "")

    # VARSHARELIST=([1-2]=1), or the older D=(1,2), leaves out columns of an earlier zone.
    lists = re.findall(r"\[([^\]]*)\]\s*(?:=\s*(\d+))?", settings.get("VARSHARELIST", ""))
    loans = {
        c: zone for ranges, zone in [*lists, (settings.get("D", ""), "")] for c in _columns(ranges)
    }
    if "CONNECTIVITYSHAREZONE" in settings or "FECONNECT" in settings.get("D", ""):
        loans[-1] = settings.get("CONNECTIVITYSHAREZONE", "")
    shared = {}
    for column, number in loans.items():
        if not 0 <= (lender := int(number or len(earlier)) - 1) < len(earlier):
            raise FlowmodesError(f"{path} shares variables with a zone that it does not have.")
        shared[column] = earlier[lender].shared.get(column, lender)  # however long the chain
    return Zone(
        start,
        stop,
        shape,
        time,
        "BLOCK" in packing,
        int(settings.get("ELEMENTS") or settings.get("E", 0)) if nodes else None,
        _CORNERS.get(kind, 0),
        _columns(",".join(centred)),
        _columns(settings.get("PASSIVEVARLIST", "")),
        shared,
    )


def _lines_with(raw: bytes, letters: bytes, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Each place of these letters, and the start of its line.

    Numbers hold few letters, and looking for one is many times faster than a pattern.
    """
    for letter in letters:
        at = raw.find(letter, start, stop)
        while at >= 0:
            back = max(0, at - text.MAX_ROW)
            yield at, max(raw.rfind(b"\n", back, at), raw.rfind(b"\r", back, at), back - 1) + 1
            at = raw.find(letter, at + 1, stop)


def _zones(path: Path, raw: bytes) -> list[Zone]:
    marks = sorted(
        at
        for at, line in _lines_with(raw, b"Zz", 0, len(raw))
        if re.fullmatch(rb"(?i)zone[\s,]", raw[at : at + 5])
        and raw.count(b'"', line, at) % 2 == 0
        and not re.search(rb"#|\w$", raw[line:at])
    )
    zones: list[Zone] = []
    for mark, stop in itertools.pairwise([*(marks or [0]), len(raw)]):
        if not (row := _FIRST_ROW.search(raw, mark, stop)):
            raise FlowmodesError(f"{path} has a zone without values; it may be truncated.")
        # Text, geometry and other records may follow the values. Each name has a T or a V.
        lines = {line for _, line in _lines_with(raw, b"TtVv", row.end(), stop)}
        stop = min((line for line in lines if _RECORD.match(raw, line)), default=stop)
        zones.append(_zone(path, raw[mark : row.start()].decode(), row.start() + 1, stop, zones))
    return zones


def _values(path: Path, raw: bytes, zone: Zone, count: int) -> dict[int, np.ndarray]:
    """The columns that a zone holds itself, and under -1 its elements if cells have values."""
    own = [c for c in range(count) if c not in zone.shared and c not in zone.passive]
    points = math.prod(zone.shape) if zone.shape else None
    if not zone.block and zone.elements is None and not zone.centred:
        rows = [line.text for line in text.head(raw, zone.start) if line.offset < zone.stop]
        for dialect, counts in text.dialects(rows[:4]):
            if len(own) in counts:
                table = text.read_columns(path, raw, dialect, len(own), zone.start, zone.stop)
                check_count(path, len(table[0]), points)
                return dict(zip(own, table, strict=True))
    if zone.centred and not (zone.block and (zone.corners or zone.elements is None)):
        raise FlowmodesError(
            f"{path} has cell-centred variables on polygons or in point order. "
            "Export every variable at the nodes."
        )
    # Here line ends mean nothing, and 3*0.5 stands for three values.
    body = text.without_comments(raw[zone.start : zone.stop]).decode()
    items = re.sub(r"[dD](?=[+\-\d])", "e", body).replace(",", " ").split()
    runs = np.ones(len(items), int)
    if "*" in body:
        runs = np.array([int(item.rpartition("*")[0] or 1) for item in items])
        items = [item.rpartition("*")[2] for item in items]
    lengths = {
        c: zone.cells if c in zone.centred else points or runs.sum() // len(own) for c in own
    }
    if zone.centred and zone.elements and -1 not in zone.shared:
        lengths[-1] = zone.elements * zone.corners
    expected = sum(lengths.values())
    found = runs.sum() if zone.elements is None else min(runs.sum(), expected)
    check_count(path, found, expected, "values")
    used = np.searchsorted(runs.cumsum(), expected) + 1
    values = np.repeat(np.array(items[:used], dtype=float), runs[:used])
    if not zone.block:
        return dict(zip(own, values.reshape(-1, len(own)).T, strict=True))
    return dict(zip(lengths, np.split(values, np.cumsum([*lengths.values()])), strict=False))


def _at_centres(zone: Zone, values: np.ndarray, elements: np.ndarray | None) -> np.ndarray:
    """The mean of each cell's nodes."""
    if elements is None:
        values = values.reshape(zone.shape)
        for axis in np.flatnonzero(np.array(zone.shape) > 1):
            values = (np.delete(values, 0, axis) + np.delete(values, -1, axis)) / 2
        return values.ravel()
    nodes = np.sort(elements.reshape(-1, zone.corners).astype(int)) - 1
    distinct = np.diff(nodes, prepend=-1) > 0  # a triangle among quadrilaterals repeats a node
    return np.average(values[nodes], axis=1, weights=distinct)


def _read(
    path: Path,
    columns: Columns,
    zones: list[Zone],
    groups: list[list[int]],
    placer: Placer,
    indices: Sequence[int],
    names: list[str],
) -> Iterator[Snapshot]:
    raw, wanted = text.load(path), {columns.index[name] for name in names}
    lenders: dict[int, dict[int, np.ndarray]] = {}

    def table(number: int) -> Table:
        zone = zones[number]
        own = _values(path, raw, zone, columns.count)
        for column, lender in zone.shared.items():
            if lender not in lenders:
                lenders[lender] = _values(path, raw, zones[lender], columns.count)
            if column in lenders[lender]:
                own[column] = lenders[lender][column]
        if wanted.intersection(zone.centred):
            nodal = own.keys() - {-1, *zone.centred}
            own |= {column: _at_centres(zone, own[column], own.get(-1)) for column in nodal}
        absent = np.full(len(own[columns.index[columns.positions[0]]]), np.nan)
        return [own.get(column, absent) for column in range(columns.count)]

    for index in indices:
        joined = map(np.concatenate, zip(*map(table, groups[index]), strict=True))
        yield columns.snapshot(path, list(joined), names, placer)


def _same_points(path: Path, raw: bytes, columns: Columns, zones: list[Zone]) -> bool:
    if zones[1].shared:
        return True
    one, other = (_values(path, raw, zone, columns.count) for zone in zones[:2])
    coords = (columns.index[name] for name in columns.positions)
    return all(np.array_equal(one[column], other[column]) for column in coords)


def scan(path: Path, raw: bytes, lines: list[text.Line], options: Options, placer: Placer) -> Part:
    title = [line.text for line in lines if not line.is_row]
    columns = Columns(path, options.columns or _labels(lines), options, title="\n".join(title))
    columns.require_axes(path)
    zones = _zones(path, raw)
    if any(columns.index[name] in zones[0].centred for name in options.select(columns.fields)):
        options.note("Values are at the cell centres; those at the nodes were averaged there.")
    if columns.time and columns.time not in columns.fields and zones[0].time is None:
        for number, zone in enumerate(zones):
            stamps = np.unique(
                _values(path, raw, zone, columns.count).get(columns.index[columns.time], [])
            )
            zones[number] = replace(zone, time=stamps[0] if len(stamps) == 1 else None)

    # Zones are snapshots if their times differ or they repeat the same points, else blocks of one.
    by_time: dict[float | None, list[int]] = {}
    for number, zone in enumerate(zones):
        by_time.setdefault(zone.time, []).append(number)
    groups = list(by_time.values())
    times = None if None in by_time else np.array(list(by_time))
    if len(groups) == 1 and len(zones) > 1 and _same_points(path, raw, columns, zones):
        groups, times = [[number] for number in range(len(zones))], None
    read = partial(_read, path, columns, zones, groups, placer)
    return Part(path, columns.fields, len(groups), read, times, scalars=text.stated(title))
