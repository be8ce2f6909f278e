"""Tecplot ASCII, which TSI's .vec files and DaVis's .dat files are too."""

import math
import mmap
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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

_VARIABLES = re.compile(
    r'\bVARIABLES\s*=((?:"[^"]*"|[^"])*?)(?=\b(?:ZONE|DATASETAUXDATA|VARAUXDATA|TITLE|FILETYPE)\b|\Z)',
    re.IGNORECASE,
)
_SETTING = re.compile(r'(\w+)\s*=\s*("[^"]*"|\([^)]*\)|[^\s,]+)')
_FIRST_ROW = re.compile(rb"[\r\n][ \t]*(?:[+\-.\d]|(?i:nan\b))")


@dataclass(frozen=True)
class Zone:
    start: int  # the bytes that hold its numbers
    stop: int
    points: int | None = None
    time: float | None = None
    block: bool = False  # all of one variable, then all of the next
    elements: bool = False  # a list of elements follows the values
    shared: tuple[tuple[int, int], ...] = ()  # (column, the zone that holds it)


def is_tecplot(lines: list[text.Line]) -> bool:
    return any(_VARIABLES.search(line.text) for line in lines if not line.is_row)


def _labels(lines: list[text.Line]) -> list[str]:
    header = "\n".join(line.text.lstrip("# ") for line in lines if not line.is_row)
    match = _VARIABLES.search(header)
    assert match
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|([^\s,]+)', match[1])]


def _shared(settings: dict[str, str], previous: int) -> tuple[tuple[int, int], ...]:
    """VARSHARELIST=([1-2]=1), or the older D=(1,2), leaves out columns of an earlier zone."""
    lists = re.findall(r"\[([^\]]*)\]\s*(?:=\s*(\d+))?", settings.get("VARSHARELIST", ""))
    lists.append((settings.get("D", ""), ""))
    return tuple(
        (column - 1, int(zone) - 1 if zone else previous)
        for columns, zone in lists
        for first, last in re.findall(r"(\d+)(?:\s*-\s*(\d+))?", columns)
        for column in range(int(first), min(int(last or first), 10_000) + 1)
    )


def _zone(path: Path, header: str, start: int, stop: int, previous: int) -> Zone:
    settings = {key.upper(): value.strip('"') for key, value in _SETTING.findall(header)}
    if "CELLCENTERED" in settings.get("VARLOCATION", "").upper() or "PASSIVEVARLIST" in settings:
        raise FlowmodesError(
            f"{path} has cell-centred or passive variables. Export every variable at the nodes."
        )
    nodes = settings.get("NODES") or settings.get("N")
    sizes = [nodes] if nodes else [settings[axis] for axis in "IJK" if axis in settings]
    points = math.prod(map(int, sizes)) if sizes else None
    check_size(path, points or 0)
    packing = settings.get("DATAPACKING") or settings.get("F", "POINT")
    time = settings.get("SOLUTIONTIME", "").replace("D", "E").lstrip("+")
    block = "BLOCK" in packing.upper()
    return Zone(
        start, stop, points, as_number(time), block, bool(nodes), _shared(settings, previous)
    )


def _zones(path: Path) -> list[Zone]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as raw:
        marks = []
        # No number holds a z, and looking for one letter is many times faster than a pattern.
        for letter in (b"Z", b"z"):
            at = raw.find(letter, 0)
            while at >= 0:
                if re.fullmatch(rb"(?i)zone[\s,]", raw[at : at + 5]):
                    line = re.split(rb"[\r\n]", raw[max(0, at - text.HEAD_BYTES // 16) : at])[-1]
                    if line.count(b'"') % 2 == 0 and not re.search(rb"#|\w$", line):
                        marks.append(at)
                at = raw.find(letter, at + 1)
        marks = sorted(marks) or [0]
        zones: list[Zone] = []
        for mark, stop in zip(marks, [*marks[1:], len(raw)], strict=True):
            row = _FIRST_ROW.search(raw, mark, stop)
            start = row.start() + 1 if row else stop
            del row  # a live match keeps the map from closing
            if start == stop:
                raise FlowmodesError(f"{path} has a zone without values; it may be truncated.")
            zones.append(_zone(path, text.decode(raw[mark:start]), start, stop, len(zones) - 1))
    return zones


def _values(path: Path, zone: Zone, width: int) -> Table:
    if not zone.block and not zone.elements:
        rows = [line.text for line in text.head(path, zone.start) if line.offset < zone.stop]
        for dialect, counts in text.dialects(rows[:4]):
            if width in counts:
                table = text.read_columns(path, dialect, width, zone.start, zone.stop)
                check_count(path, len(table[0]), zone.points)
                return table
    # Here line ends mean nothing, and 3*0.5 stands for three values.
    tokens = re.sub(
        r"[dD](?=[+\-\d])", "e", text.decode(text.read_bytes(path, zone.start, zone.stop))
    )
    items = tokens.replace(",", " ").split()
    runs = np.ones(len(items), int)
    if "*" in tokens:
        runs = np.array([int(item.rpartition("*")[0] or 1) for item in items])
        items = [item.rpartition("*")[2] for item in items]
    expected = (zone.points or runs.sum() // width) * width
    check_count(
        path, min(runs.sum(), expected) if zone.elements else runs.sum(), expected, "values"
    )
    used = np.searchsorted(runs.cumsum(), expected) + 1
    values = np.repeat(np.array(items[:used], dtype=float), runs[:used])
    return list(values.reshape(width, -1) if zone.block else values.reshape(-1, width).T)


def _read(
    path: Path,
    columns: Columns,
    zones: list[Zone],
    groups: list[list[int]],
    placer: Placer,
    indices: Sequence[int],
    names: list[str],
) -> Iterator[Snapshot]:
    lenders: dict[int, Table] = {}

    def table(number: int) -> Table:
        zone = zones[number]
        own = list(_values(path, zone, columns.count - len(zone.shared)))
        for column, lender in sorted(zone.shared):
            if lender not in lenders:
                lenders[lender] = table(lender)
            own.insert(column, lenders[lender][column])
        return own

    for index in indices:
        joined = map(np.concatenate, zip(*map(table, groups[index]), strict=True))
        yield columns.snapshot(path, list(joined), names, placer)


def _same_points(path: Path, columns: Columns, zones: list[Zone]) -> bool:
    if zones[1].shared:
        return True
    one, other = (_values(path, zone, columns.count) for zone in zones[:2])
    coords = (columns.index[name] for name in columns.axes.values())
    return all(np.array_equal(one[column], other[column]) for column in coords)


def scan(path: Path, lines: list[text.Line], options: Options, placer: Placer) -> Part:
    columns = Columns(path, options.columns or _labels(lines))
    columns.require_axes(path)
    zones = _zones(path)
    for number, zone in enumerate(zones):
        # Go straight to the zone that holds a shared column, however long the chain of loans.
        if any(not 0 <= lender < number for _, lender in zone.shared):
            raise FlowmodesError(f"{path} shares variables with a zone that it does not have.")
        owners = ((c, dict(zones[lender].shared).get(c, lender)) for c, lender in zone.shared)
        zones[number] = replace(zone, shared=tuple(owners))

    # Zones are snapshots if their times differ or they repeat the same points, else blocks of one.
    by_time: dict[float | None, list[int]] = {}
    for number, zone in enumerate(zones):
        by_time.setdefault(zone.time, []).append(number)
    groups = list(by_time.values())
    times = None if None in by_time else np.array(list(by_time))
    if len(groups) == 1 and len(zones) > 1 and _same_points(path, columns, zones):
        groups, times = [[number] for number in range(len(zones))], None
    read = partial(_read, path, columns, zones, groups, placer)
    return Part(path, columns.fields, len(groups), read, times)
