"""The fields of a pyvista mesh, where they lie and the size that each point stands for."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyvista as pv

from flowmodes.errors import FlowmodesError
from flowmodes.importers.grid import Coords, Placement, from_points
from flowmodes.importers.names import NOT_VELOCITY, components, listing, split_unit
from flowmodes.importers.options import Options
from flowmodes.importers.record import Part, Snapshot

_BOOKKEEPING = re.compile(r"vtk.*|(cell|point|patch|proc)IDs?|Normals", re.I)


def _columns(mesh: Any, at_cells: bool) -> dict[str, tuple[str, int]]:
    """For each field: its array and its component."""
    data = mesh.cell_data if at_cells else mesh.point_data
    spans = np.ptp(np.reshape(mesh.bounds, (3, 2)), axis=1)
    axes = [axis for axis, span in zip("xyz", spans, strict=True) if span > 1e-6 * spans.max()]
    columns: dict[str, tuple[str, int]] = {}
    for key in data:
        array = data[key]
        if array.dtype.kind in "fiu" and not _BOOKKEEPING.fullmatch(key):
            names = components(split_unit(key)[0], array.size // len(array), axes)
            columns |= {name: (key, component) for component, name in enumerate(names)}
    return columns


def _sizes(mesh: Any, at_cells: bool) -> np.ndarray | None:
    """Cell sizes; at points, an equal share of each cell that the point belongs to."""
    grid = mesh.cast_to_unstructured_grid()
    cells = grid.compute_cell_sizes().cell_data
    measures = (np.abs(cells[name]) for name in ("Volume", "Area", "Length") if name in cells)
    sizes = next((np.asarray(measure) for measure in measures if measure.any()), None)
    if sizes is None or at_cells:
        return sizes
    corners = np.diff(pv.convert_array(grid.GetCells().GetOffsetsArray()))
    return np.bincount(grid.cell_connectivity, np.repeat(sizes / corners, corners), mesh.n_points)


def _inside(mesh: Any, plane: dict[str, float], coords: Coords) -> np.ndarray:
    position = np.broadcast_arrays(*((plane | coords)[axis] for axis in "xyz"))
    probe = pv.PolyData(np.column_stack(position)).sample(mesh, locator="static_cell")
    return np.asarray(probe["vtkValidPointMask"], dtype=bool)


def _is_uniform(placement: Placement) -> bool:
    steps = [np.diff(values) for values in placement.space.coords.values()]
    return all(np.ptp(step) <= 0.01 * step.mean() for step in steps if len(step))


def _place(path: Path, mesh: Any, at_cells: bool, structured: bool) -> Placement:
    points = np.asarray(mesh.cell_centers().points if at_cells else mesh.points, dtype=float)
    # Blocks and spectral elements each list the points that they share.
    rounded = np.round(points / (1e-9 * mesh.length or 1))
    _, first, which = np.unique(rounded, axis=0, return_index=True, return_inverse=True)
    keep = np.sort(first)
    coords = dict(zip("xyz", points[keep].T, strict=True))
    placement = from_points(path, coords, {}, min_fill=1)
    space, sizes = placement.space, _sizes(mesh, at_cells)
    if not space.scattered and (structured or sizes is None or _is_uniform(placement)):
        return Placement(space, keep[placement.source])

    space = replace(
        space, coords={a: coords[a] for a in coords if a in space.coords}, scattered=True
    )
    if sizes is not None:
        outline = mesh.copy(deep=False)
        outline.clear_data()
        # A cell that comes twice is a ghost; a point that does has a share on each side.
        sizes = sizes[keep] if at_cells else np.bincount(which.ravel(), sizes)[np.argsort(first)]
        space = replace(space, cell_size=sizes, inside=partial(_inside, outline, space.plane))
    return Placement(space, keep)


class MeshFields:
    """Turns the meshes of one import into snapshots, placing each distinct mesh once."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._last: tuple[np.ndarray, bool, Placement] | None = None

    def names(self, path: Path, mesh: Any) -> list[str]:
        """The fields at the cells or else at the points, whichever has the wanted vectors."""

        def merit(names: list[str]) -> tuple[int, bool, int]:
            asked = len(self.options.select(names)) if self.options.vars else 0
            return asked, any(name.endswith("_x") for name in names), len(names)

        cells, points = list(_columns(mesh, True)), list(_columns(mesh, False))
        names = max(cells, points, key=merit)
        if not names:
            raise FlowmodesError(f"{path} holds a mesh but no field. Leave it out.")
        if rest := [name for name in self.options.select(cells + points) if name not in names]:
            place = "cells" if names is points else "points"
            self.options.note(f"Left out, as given at the {place}: {listing(rest)} (see --vars).")
        return names

    def _sliced(self, path: Path, mesh: Any) -> Any:
        if self.options.slice is None:
            return mesh
        axis, position = self.options.slice
        if axis.lower() not in (*"xyz",):
            raise FlowmodesError(f"--slice cuts a mesh across x, y or z, not {axis}.")
        index = "xyz".index(axis.lower())
        low, high = mesh.bounds[2 * index : 2 * index + 2]
        margin = 1e-6 * (high - low)
        if low == high == position:
            return mesh
        origin = np.array(mesh.center)
        origin[index] = np.clip(position, low + margin, high - margin)  # a boundary cuts nothing
        cut = mesh.slice(normal=axis.lower(), origin=origin)
        if not cut.n_points or not low - margin <= position <= high + margin:
            raise FlowmodesError(
                f"--slice {axis}={position:g} misses {path}, where {axis} runs from {low:g} "
                f"to {high:g}."
            )
        return cut

    def part(
        self, path: Path, load: Callable[[int, list[str]], Any], names: list[str], times: Any
    ) -> Part:
        """`load` gives the mesh of a snapshot, with at least the wanted fields."""
        times = None if times is None else np.asarray(times)

        def read(indices: Sequence[int], wanted: list[str]) -> Iterator[Snapshot]:
            for index in indices:
                what = path if times is None or len(times) == 1 else f"{path} at {times[index]:g}"
                yield self._snapshot(Path(what), load(index, wanted), wanted)

        return Part(path, names, 1 if times is None else len(times), read, times)

    def _snapshot(self, path: Path, mesh: Any, names: list[str]) -> Snapshot:
        structured = isinstance(mesh, pv.ImageData | pv.RectilinearGrid | pv.StructuredGrid)
        at_cells = set(names) <= set(_columns(mesh, True))
        columns = _columns(mesh, at_cells)
        mesh = self._sliced(path, mesh)
        data = mesh.cell_data if at_cells else mesh.point_data
        if absent := [name for name in names if name not in columns]:
            raise FlowmodesError(
                f"{path} lacks {listing(absent)}. Choose variables that every snapshot has "
                "with --vars, or other times with --crop time=LOW:HIGH."
            )
        last = self._last
        if not (last and last[1] == at_cells and np.array_equal(last[0], mesh.points)):
            placement = _place(path, mesh, at_cells, structured)
            last = self._last = np.array(mesh.points), at_cells, placement
        place = last[2]

        vectors = {key for key, component in columns.values() if component == 1}
        vectors -= {key for key, component in columns.values() if component == 3}
        fields, attrs = {}, {}
        for name in names:
            key, component = columns[name]
            values = np.asarray(data[key]).reshape(len(data[key]), -1)[:, component]
            fields[name] = place(values)
            attrs[name] = {"units": unit} if (unit := split_unit(key)[1]) else {}
            if vectors == {key} and not NOT_VELOCITY.search(key):
                attrs[name]["velocity_component"] = name[-1]
        return Snapshot(place.space, fields, attrs)
