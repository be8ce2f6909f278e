"""OpenFOAM's sampled surfaces in its own format: TIME/NAME/faceCentres and vectorField/U."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from flowmodes.errors import FlowmodesError
from flowmodes.importers.formats import surface_of
from flowmodes.importers.grid import Placement, from_points
from flowmodes.importers.names import components
from flowmodes.importers.options import Options
from flowmodes.importers.record import Part, Snapshot, check_size, reading
from flowmodes.importers.sources import as_number

_LIST = re.compile(rb"^\s*(\d+)\s*([({])", re.MULTILINE)


def _numbers(path: Path) -> tuple[int, np.ndarray]:
    """The length of a list, and all the numbers in it."""
    with reading(path):
        raw = path.read_bytes()
        if b"\0" in raw:
            raise FlowmodesError(f"{path} is binary. Sample it again with `writeFormat ascii`.")
        if not (start := _LIST.search(raw)):
            raise ValueError("it holds no OpenFOAM list")
        check_size(path, count := int(start[1]))
        body = raw[start.end() - 1 :].partition(b"//")[0]
        if body.count(b"(") != body.count(b")"):
            raise EOFError("its list is not closed")
        values = np.array(body.translate(bytes.maketrans(b"(){};", b"     ")).split(), float)
        return count, np.tile(values, count) if start[2] == b"{" else values  # all are equal


def _rows(path: Path) -> np.ndarray:
    count, values = _numbers(path)
    with reading(path):
        return values.reshape(count, -1)


def _sizes(folder: Path, at_faces: bool) -> np.ndarray:
    """The faces' areas; at points, an equal share of each face that the point belongs to."""
    points, (count, listed) = _rows(folder / "points"), _numbers(folder / "faces")
    listed, heads = listed.astype(int), [0]  # a face is its number of corners, then the corners
    for _ in range(count - 1):
        heads.append(heads[-1] + listed[heads[-1]] + 1)
    lengths, corners = listed[heads], np.delete(listed, heads)
    firsts = lengths.cumsum() - lengths
    spokes = points[corners] - np.repeat(points[corners[firsts]], lengths, axis=0)
    normals = np.add.reduceat(np.cross(spokes, np.roll(spokes, -1, axis=0)), firsts)
    areas = np.linalg.norm(normals, axis=1) / 2
    if at_faces:
        return areas
    return np.bincount(corners, np.repeat(areas / lengths, lengths), len(points))


def _place(folder: Path, count: int, known: dict[tuple[bytes, int], Placement]) -> Placement:
    key = (folder / "faceCentres").read_bytes(), count
    if key not in known:
        points = _rows(folder / "faceCentres")
        at_faces = len(points) == count
        points = (
            points if at_faces or not (folder / "points").exists() else _rows(folder / "points")
        )
        if len(points) != count:
            raise FlowmodesError(
                f"{folder} has {len(points):,} points, and a field of {count:,} values. "
                "Sample it again, or leave it out."
            )
        placement = from_points(folder, dict(zip("xyz", points.T, strict=True)), {}, min_fill=1)
        if placement.space.scattered and (folder / "faces").exists():
            placement = Placement(replace(placement.space, cell_size=_sizes(folder, at_faces)))
        known[key] = placement
    return known[key]


def _read(
    path: Path, known: dict[tuple[bytes, int], Placement], _: Sequence[int], names: list[str]
) -> Iterator[Snapshot]:
    values = _rows(path)
    place = _place(surface_of(path), len(values), known)
    columns = dict(zip(components(path.name, values.shape[1]), values.T, strict=True))
    yield Snapshot(place.space, {n: place(columns[n]) for n in names}, {n: {} for n in names})


def scan(paths: list[Path], _options: Options) -> list[Part]:
    widths = {name: _rows(path).shape[1] for name, path in {p.name: p for p in paths}.items()}
    known: dict[tuple[bytes, int], Placement] = {}
    parts, surfaces = [], {}
    for path in paths:
        folder = surface_of(path).absolute()
        time = as_number(folder.name)
        if time is None:
            time, surfaces[folder.name] = as_number(folder.parent.name), surface_of(path)
        names, times = components(path.name, widths[path.name]), np.array([time], float)
        parts.append(Part(path, names, 1, partial(_read, path, known), times))
    if len(surfaces) > 1:
        name, folder = min(surfaces.items())
        pattern = shlex.quote(str(folder.parent.parent / "*" / name))
        raise FlowmodesError(
            f"The sources hold the surfaces {', '.join(sorted(surfaces))}. "
            f"Pick one with a quoted pattern, such as {pattern}."
        )
    return parts
