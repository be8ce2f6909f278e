"""Nek5000's field files, each read by its own header and element map."""

import itertools
import math
import re
import shlex
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyvista as pv

from flowmodes.errors import FlowmodesError
from flowmodes.importers.formats import NEK_FIELD
from flowmodes.importers.mesh_fields import MeshFields
from flowmodes.importers.names import components, listing
from flowmodes.importers.options import Options
from flowmodes.importers.record import Part, check_size, reading

_MESH = "mesh"
_NAMES = {"X": _MESH, "U": "Velocity", "P": "Pressure", "T": "Temperature"}
_ORDERS = {np.array(6.54321, f"{order}f4").tobytes(): order for order in "<>"}
# The older .fld header: elements, three sizes, the time, the step and the fields.
_FLD = re.compile(r" *(\d+) +(\d+) +(\d+) +(\d+) *(-?\d\.\d+E[+-]\d\d) *\d+ (.{,30})")


@dataclass(frozen=True)
class File:
    path: Path
    shape: tuple[int, int, int]  # an element's points along z, y and x
    elements: int
    time: float
    blocks: dict[str, int]  # the fields in the file's order, with their numbers of components
    dtype: str | None  # None for text
    mapped: bool = False  # the elements come in the order of a map, and one field after another
    piece: int = 0
    pieces: int = 1

    @property
    def start(self) -> int:
        return 136 + 4 * self.elements if self.mapped else 84

    @property
    def series(self) -> str:
        """The name without the number of the piece and the step."""
        return re.sub(rf"\d{{{len(str(self.pieces))}}}$" * self.mapped, "", self.path.stem)

    def read(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the elements, and a field as (element, component, point)."""
        points, widths = math.prod(self.shape), list(self.blocks.values())
        before, width = sum(widths[: list(self.blocks).index(name)]), self.blocks[name]
        if self.dtype is None:
            words = self.path.read_bytes().split(b"\n", 1)[1].split()[self.elements :]
            values = np.array(words, float).reshape(self.elements, points, -1).swapaxes(1, 2)
        else:
            size = self.elements * points
            values = np.memmap(self.path, self.dtype, "r", self.start, size * sum(widths))
            if self.mapped:
                numbers = np.fromfile(self.path, f"{self.dtype[0]}i4", self.elements, offset=136)
                return numbers, values[size * before :][: size * width].reshape(-1, width, points)
        by_element = values.reshape(self.elements, sum(widths), points)
        return np.arange(self.elements) + 1, by_element[:, before : before + width]


def _blocks(code: str, axes: int) -> dict[str, int]:
    blocks = {_NAMES[c]: axes if c in "XU" else 1 for c in code if c in _NAMES}
    counted = re.search(r"S(\d\d)", code)
    scalars = range(1, int(counted[1]) + 1) if counted else map(int, re.findall(r"\d", code))
    return blocks | {f"S{number:02}": 1 for number in scalars}


def _header(path: Path) -> File:
    with reading(path), path.open("rb") as stream:
        raw = stream.read(136)
        text = raw[:132].decode("latin-1")
        if text.startswith("#std") and raw[132:] in _ORDERS:
            words = text.split()
            word, nx, ny, nz, elements = map(int, words[1:6])
            blocks = _blocks(words[11], 2 + (nz > 1))
            if words[13:14] == ["T"]:  # a restart file, whose pressure is on a coarser mesh
                blocks = {name.replace("Pressure", ""): width for name, width in blocks.items()}
            dtype, split = f"{_ORDERS[raw[132:]]}f{word}", map(int, words[9:11])
            file = File(path, (nz, ny, nx), elements, float(words[7]), blocks, dtype, True, *split)
        elif old := _FLD.match(text[:80]):
            elements, nx, ny, nz = map(int, old.groups()[:4])
            order, blocks = _ORDERS.get(raw[80:84]), _blocks(old[6], 2 + (nz > 1))
            fld_type = order and order + ("f8" if " 8 NELT" in text else "f4")
            file = File(path, (nz, ny, nx), elements, float(old[5]), blocks, fld_type)
        else:
            raise ValueError("it lacks the header of a Nek5000 field file")
        points = file.elements * math.prod(file.shape)
        check_size(path, points)
        size = points * sum(blocks.values()) * np.dtype(file.dtype).itemsize
        if path.stat().st_size < file.start + size:
            raise EOFError("it is shorter than its header declares")
    return file


def listed_files(index: Path) -> list[Path]:
    """The field files that a .nek5000 file lists."""
    with reading(index):
        pairs = re.findall(r"(\w+):\s*(\S+)", index.read_text(errors="replace"))
        entries = {key.lower(): value for key, value in pairs}
        template, first = entries["filetemplate"], int(entries["firsttimestep"])
        steps = range(first, first + int(entries["numtimesteps"]))
        check_size(index, 1, len(steps))

        def name(step: int, piece: int) -> Path:
            path = index.parent / (template % (*[piece] * (template.count("%") - 1), step))
            if not path.is_file():
                raise FlowmodesError(f"{index} lists {path}, which is missing. Correct the list.")
            return path

        return [name(s, piece) for s in steps for piece in range(_header(name(s, 0)).pieces)]


def _steps(files: list[File]) -> list[list[File]]:
    """Gather the pieces of each step. They may lie in the folders A0, A1 and so on."""
    steps: dict[object, list[File]] = {}
    for file in files:
        folder = re.sub(r"\bA\d+$", "", str(file.path.parent))
        key = (folder, file.series, file.path.suffix) if file.pieces > 1 else file.path
        steps.setdefault(key, []).append(file)
    for step in steps.values():
        if sorted(file.piece for file in step) != list(range(step[0].pieces)):
            raise FlowmodesError(
                f"{step[0].path} is one of {step[0].pieces} files of its step, and the sources "
                f"hold {len(step)}. Give them all, or their folder."
            )
    return sorted(steps.values(), key=lambda step: step[0].time)


def _snapshot_files(files: list[File], options: Options) -> list[File]:
    """Nek5000 names statistics by a prefix to the run's name: avgjet0.f00001 by jet0.f00001."""
    series: dict[str, list[File]] = {}
    for file in sorted(files, key=lambda file: file.time):
        series.setdefault(file.series, []).append(file)
    if derived := [name for name in series if any(r and name[1:].endswith(r) for r in series)]:
        names = listing(series.pop(name)[0].path.stem for name in derived)
        options.note(f"Left out, as other output than the run's snapshots: {names}.")
    # A restart under a new name takes over where the last one ends.
    for one, other in itertools.pairwise(series.values()):
        statistics = any(run[0].series.startswith(("avg", "rms", "rm2")) for run in (one, other))
        if statistics or other[0].time < one[-1].time:
            pattern = one[0].path.with_name(f"{one[0].series}*.f*")
            raise FlowmodesError(
                f"{one[0].path} and {other[0].path} belong to two series. Pick one with a quoted "
                f"pattern, such as {shlex.quote(str(pattern))}."
            )
    return [file for run in series.values() for file in run]


def _field(step: list[File], name: str) -> tuple[np.ndarray, np.ndarray]:
    """The elements' numbers, ascending, and a field in that order as (point, component)."""
    with reading(step[0].path):
        numbers, values = map(np.concatenate, zip(*(f.read(name) for f in step), strict=True))
    order = np.argsort(numbers)
    values = values[order].swapaxes(1, 2).reshape(-1, values.shape[1])
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return numbers[order], np.pad(values, [(0, 0), (0, int(values.shape[1] == 2))])


def _mesh(points: np.ndarray, shape: tuple[int, int, int]) -> Any:
    """A cell between each four or eight neighbouring points of an element."""
    nz, ny, nx = shape
    lowest = np.arange(len(points)).reshape(-1, *shape)[:, : max(1, nz - 1), :-1, :-1]
    corners = np.array([0, 1, nx + 1, nx])
    corners = corners if nz == 1 else np.concatenate([corners, corners + nx * ny])
    kind = pv.CellType.QUAD if nz == 1 else pv.CellType.HEXAHEDRON
    return pv.UnstructuredGrid({kind: lowest.reshape(-1, 1) + corners}, points)


def _mesh_step(steps: list[list[File]]) -> list[File]:
    """Often only a run's first file holds the mesh, so it is also sought beside the sources."""
    if found := [step for step in steps if _MESH in step[0].blocks]:
        return found[0]
    first = steps[0][0]
    for path in sorted(first.path.parent.iterdir()):
        sibling = path.stem == first.path.stem and NEK_FIELD.fullmatch(path.suffix)
        if sibling and _MESH in _header(path).blocks:
            return [_header(file.path.with_suffix(path.suffix)) for file in steps[0]]
    raise FlowmodesError(f"{first.path} holds no mesh. Add the run's first field file, which does.")


def scan(paths: list[Path], fields: MeshFields) -> list[Part]:
    steps = _steps(_snapshot_files(list(map(_header, paths)), fields.options))
    located = _mesh_step(steps)
    numbers, points = _field(located, _MESH)
    bare = _mesh(points, located[0].shape)

    def load(step: list[File], _index: int, wanted: list[str]) -> Any:
        mesh = bare.copy(deep=False)
        for name in step[0].blocks.keys() & {_MESH, *(name.split("_")[0] for name in wanted)}:
            own, values = _field(step, name)
            same = np.array_equal(own, numbers) and len(values) == len(points)
            if not same or (name == _MESH and np.abs(values - points).max() > 1e-6 * bare.length):
                raise FlowmodesError(
                    f"{step[0].path} is on another mesh than {located[0].path}. "
                    "Import the files of one fixed mesh."
                )
            if name != _MESH:
                mesh.point_data[name] = values
        return mesh

    parts = []
    for step in steps:
        widths = {name: 3 if width > 1 else 1 for name, width in step[0].blocks.items() if name}
        names = [n for name in widths if name != _MESH for n in components(name, widths[name])]
        parts.append(fields.part(step[0].path, partial(load, step), names, [step[0].time]))
    return parts
