"""VTK and XDMF series and OpenFOAM cases, read by pyvista."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flowmodes.errors import FlowmodesError
from flowmodes.importers.formats import NEK_FIELD
from flowmodes.importers.names import series_name
from flowmodes.importers.options import Options
from flowmodes.importers.record import Part, check_size, reading

try:
    import pyvista as pv
except ImportError as error:
    raise FlowmodesError("Meshes need pyvista: pip install 'flowmodes[mesh]'.") from error

from flowmodes.importers import nek
from flowmodes.importers.mesh_fields import MeshFields

_TIME_ARRAYS = ("TimeValue", "TIME", "Time", "time")
_SIZE = re.compile(rb'(?:NumberOf(?:Points|Cells)="|\nPOINTS |\nDIMENSIONS )([\d ]+)')
_EXTENT = re.compile(rb'WholeExtent="([-\d ]+)"')


@contextmanager
def _vtk(path: Path, strict: bool = True) -> Iterator[None]:
    """VTK logs a damaged file and returns what it has, so its log is made an error."""
    with reading(path), pv.vtk_verbosity("off"), pv.VtkErrorCatcher(send_to_logging=False) as log:
        level = logging.root.manager.disable
        logging.disable(logging.ERROR)  # pyvista repeats VTK's log there
        try:
            yield
        finally:
            logging.disable(level)
            for event in log.events if strict else ():
                if event.kind == "ERROR" or re.search("Error reading|end of file", event.alert):
                    raise ValueError(re.sub(r"^Generic Warning.*\n", "", event.alert))


def _require_last_array(path: Path, mesh: Any) -> None:
    """VTK makes up the rest of an array at which a legacy ASCII file is cut off."""
    text = re.sub(rb"(?s)\nMETADATA.*?(\n\s*\n|\Z)", b"\n", path.read_bytes())
    count = len(re.split(rb"\n[ \t]*(?!(?i:nan|inf)\b)[A-Za-z_].*", text)[-1].split())
    arrays = (*mesh.point_data.values(), *mesh.cell_data.values(), *mesh.field_data.values())
    if arrays and count not in {array.size for array in arrays}:
        raise EOFError("its last array is incomplete")


def _blanked(mesh: Any) -> Any:
    """NaN for what VTK hides or marks invalid. The marks go: its filters drop hidden cells."""
    marks = (("vtkGhostType", lambda m: m & 2), ("vtkValidPointMask", lambda m: m == 0))
    points = [bad(mesh.point_data[name]) > 0 for name, bad in marks if name in mesh.point_data]
    if not points and "vtkGhostType" not in mesh.cell_data:
        return mesh
    mesh = mesh.copy()
    mesh.point_data.pop("vtkGhostType", None)
    hidden = mesh.cell_data.pop("vtkGhostType", np.zeros(mesh.n_cells, int)) & 32
    shares = mesh.copy(deep=False)
    shares.clear_data()
    shares.point_data["p"] = sum(points, np.zeros(mesh.n_points))
    shares.cell_data["c"] = (hidden > 0).astype(float)
    # A cell goes with any of its points, and a point with the last of its cells.
    at_cells, at_points = shares.point_data_to_cell_data(), shares.cell_data_to_point_data()
    for data, bad in (
        (mesh.point_data, (shares["p"] > 0) | (at_points.point_data["c"] > 1 - 1e-6)),
        (mesh.cell_data, (hidden > 0) | (at_cells.cell_data["p"] > 0)),
    ):
        for name in [name for name in data if data[name].dtype.kind in "fiu"]:
            data[name] = np.where(bad, np.nan, data[name].T).T
    return mesh


def _one_mesh(data: Any) -> Any:
    if isinstance(data, pv.MultiBlock):
        names = data.keys()
        inner = next((name for name in ("internalMesh", "internal") if name in names), None)
        found: Any = [data[inner]] if inner else data.recursive_iterator(skip_none=True)
        blocks = [block for block in found if block.n_points]
        # Boundary patches have fewer dimensions than the flow.
        most = max((block.max_cell_dimensionality for block in blocks), default=0)
        blocks = [_blanked(block) for block in blocks if block.max_cell_dimensionality == most]
        mesh = blocks[0] if len(blocks) == 1 else pv.MultiBlock(blocks).combine()
        mesh.field_data.update(data.field_data)
        data = mesh
    if not data.n_points:
        raise ValueError("it holds no points")
    return _blanked(data)


def _load(files: list[Path]) -> Any:
    meshes = []
    for path in files:
        with _vtk(path):
            with path.open("rb") as file:
                head = file.read(2**14)
            for sizes in _SIZE.findall(head):
                check_size(path, math.prod(map(int, sizes.split())))
            for extent in _EXTENT.findall(head):
                ends = list(map(int, extent.split()))
                check_size(
                    path, math.prod(b - a + 1 for a, b in zip(ends[::2], ends[1::2], strict=True))
                )
            meshes.append(_one_mesh(pv.get_reader(path).read()))
            if re.match(rb"# vtk.*\n.*\n\s*ASCII", head):
                _require_last_array(path, meshes[-1])
    return meshes[0] if len(meshes) == 1 else _one_mesh(pv.MultiBlock(meshes))


def _time_of(mesh: Any) -> np.ndarray | None:
    name = next((name for name in _TIME_ARRAYS if name in mesh.field_data), None)
    return np.array(mesh.field_data[name], dtype=float).ravel()[:1] if name else None


def _files(steps: list[tuple[list[Path], np.ndarray | None]], fields: MeshFields) -> Iterator[Part]:
    """Files that each hold one snapshot. Only the first of a series is opened, unless timed."""
    known: dict[str, tuple[list[str], bool]] = {}
    for files, time in steps:
        series = series_name(files[0])
        if series not in known:
            mesh = _load(files)
            known[series] = fields.names(files[0], mesh), _time_of(mesh) is not None
        names, timed = known[series]
        if time is None and timed:
            time = _time_of(_load(files))
        yield fields.part(files[0], partial(lambda f, *_: _load(f), files), names, time)


def _collection(path: Path) -> list[tuple[list[Path], np.ndarray | None]]:
    steps: dict[float, list[Path]] = {}
    with reading(path):
        for entry in pv.PVDReader(path).datasets:
            steps.setdefault(entry.time, []).append(path.parent / entry.path)
    if missing := [file for files in steps.values() for file in files if not file.is_file()]:
        raise FlowmodesError(f"{path} lists {missing[0]}, which is missing. Correct the list.")
    return [(files, np.array([time])) for time, files in steps.items()]


def _series(path: Path, reader: Any, fields: MeshFields) -> Part:
    """A reader that holds many times."""
    with _vtk(path):
        times = np.array(getattr(reader, "time_values", []), dtype=float)

    def load(index: int, _wanted: object = None) -> Any:
        with _vtk(path):
            if len(times):
                reader.set_active_time_value(times[index])
            return _one_mesh(reader.read())

    if isinstance(reader, pv.OpenFOAMReader) and len(times) > 1 and times[0] == 0:
        start = load(0).cell_data
        if not any(np.ptp(start[name], axis=0).any() for name in start):
            fields.options.note("Left out time 0, which holds only uniform initial values.")
            times = times[1:]
    names = fields.names(path, load(len(times) - 1))
    return fields.part(path, load, names, times if len(times) else None)


def _openfoam(path: Path) -> Any:
    case = path if path.is_dir() else path.parent
    whole, split = (len(list(folder.glob("[0-9]*"))) for folder in (case, case / "processor0"))
    # It first looks for a reconstructed case, and logs an error if there is none.
    with _vtk(path, strict=False):
        # VTK takes the case from the folder of a file that it never opens, but pyvista
        # insists on one that exists.
        reader = pv.POpenFOAMReader(__file__)
        reader.reader.SetFileName(str(case.resolve() / "case.foam"))
        reader.reader.UpdateInformation()
    with _vtk(path):
        reader.case_type = "decomposed" if split > whole else "reconstructed"
        reader.skip_zero_time = False
        reader.cell_to_point_creation = False
        reader.disable_all_patch_arrays()
        reader.enable_patch_array("internalMesh")
    return reader


def scan(paths: list[Path], options: Options) -> list[Part]:
    fields = MeshFields(options)
    if all(NEK_FIELD.fullmatch(path.suffix) or path.suffix == ".nek5000" for path in paths):
        lists = (nek.listed_files(path) if path.suffix == ".nek5000" else [path] for path in paths)
        return nek.scan(list(dict.fromkeys(file for files in lists for file in files)), fields)
    parts: list[Part] = []
    single: list[tuple[list[Path], np.ndarray | None]] = []
    for path in paths:
        suffix = path.suffix.lower()
        if path.is_dir() or suffix == ".foam":
            parts.append(_series(path, _openfoam(path), fields))
        elif suffix == ".pvd":
            parts += _files(_collection(path), fields)
        elif suffix in (".series", ".case", ".xdmf", ".xmf", ".vtkhdf"):
            with _vtk(path):
                reader = pv.XdmfReader(path) if suffix == ".xmf" else pv.get_reader(path)
            parts.append(_series(path, reader, fields))
        else:
            single.append(([path], None))
    return [*parts, *_files(single, fields)]
