"""Results as a mesh for ParaView: fields are point data, and the latents field data."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from flowmodes.data.layout import Layout
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.cases import case_slices
from flowmodes.reporting.plain import identifiers, plain_values

try:
    import pyvista as pv
except ImportError as error:
    raise FlowmodesError("VTK files need pyvista: pip install 'flowmodes[mesh]'.") from error

SUFFIXES = {"RectilinearGrid": ".vtr", "StructuredGrid": ".vts", "PolyData": ".vtp"}


def _mesh(field: xr.DataArray, scattered: bool) -> tuple[Any, list[str]]:
    """The mesh of a field, and the order of its axes in which VTK counts the points."""
    dims = [str(dim) for dim in field.dims]
    given = {name: field[name] for name in "xyz" if name in field.coords}
    if scattered or any(coord.ndim > 1 for coord in given.values()):
        zero = xr.zeros_like(field, float)
        xyz = [(zero + given.get(name, 0)).transpose(*dims).values for name in "xyz"]
        if scattered:
            return pv.PolyData(np.column_stack(xyz if given else [field[dims[0]], *xyz[1:]])), dims
        # pyvista counts the points of such a grid along the first axis first.
        return pv.StructuredGrid(*(np.atleast_3d(values) for values in xyz)), dims[::-1]
    # Axes with other names take the free directions, the last axis first.
    named = {str(name).lower(): str(name) for name in [*given, *dims]}
    others = [dim for dim in dims if dim.lower() not in ("x", "y", "z")]
    names = [named.get(axis) or (others.pop() if others else None) for axis in "xyz"]
    axes = [np.atleast_1d(field[name].values).astype(float) if name else [0.0] for name in names]
    return pv.RectilinearGrid(*axes), [name for name in names[::-1] if name in dims]


def _as_format(mesh: Any, suffix: str) -> Any:
    if suffix == ".vtu":
        return mesh.cast_to_unstructured_grid()
    if suffix == ".vts" and isinstance(mesh, pv.RectilinearGrid):
        return mesh.cast_to_structured_grid()
    own = SUFFIXES[type(mesh).__name__]
    if suffix not in (own, ".vtk"):
        raise FlowmodesError(f"A {suffix} file cannot hold this grid. Use {own}, .vtu or .vtk.")
    return mesh


def _point_arrays(results: xr.Dataset, layout: Layout) -> dict[str, list[xr.DataArray]]:
    """Each array's one or three components. The velocity is also a vector, for glyphs."""
    if "latents" in results:
        sets = {"mean_{}": results[[f"mean_{name}" for name in layout.variables]]}
        modes = results[[f"mode_{name}" for name in layout.variables]]
        active = results["mode"].values[results["active"].values]  # the others would be blank
        sets |= {f"mode_{{}}_{n:02d}": modes.sel(mode=n) for n in active}
    else:
        sets = {"{}": results}
    arrays: dict[str, list[xr.DataArray]] = {}
    for pattern, dataset in sets.items():
        fields = dict(zip(layout.variables, dataset.data_vars.values(), strict=True))
        arrays |= {pattern.format(name): [field] for name, field in fields.items()}
        along = {axis: fields[name] for name, axis in layout.components.items()}
        if len(along) > 1:
            zero = 0 * next(iter(along.values()))
            arrays.setdefault(pattern.format("velocity"), [along.get(axis, zero) for axis in "xyz"])
    return arrays


def write_vtk(results: xr.Dataset, file: Path, layout: Layout) -> None:
    if not layout.is_scattered:
        results = results.sortby([axis for axis in layout.axes if axis in results.dims])
    arrays = _point_arrays(results, layout)
    mesh, order = _mesh(next(iter(arrays.values()))[0], layout.is_scattered)
    mesh = _as_format(mesh, file.suffix.lower())
    for name, plain in identifiers(arrays).items():
        columns = np.column_stack([part.transpose(*order).values.ravel() for part in arrays[name]])
        mesh.point_data[plain] = columns if columns.shape[1] > 1 else columns[:, 0]
    for name in results.variables:
        array = results[name]
        if name == "latents":
            mesh.field_data[name] = array.values.reshape(-1, array.sizes["mode"])
        elif array.dims in (("time",), ("mode",)) and array.dtype.kind not in "OUT":
            values = plain_values(array)
            mesh.field_data[name] = values.astype(np.int8) if values.dtype == bool else values
    if "time" in results.dims and all(cases := case_slices(results)):
        lengths = [times.stop - times.start for times in cases.values()]
        mesh.field_data["case"] = np.arange(len(cases)).repeat(lengths)
        mesh.field_data["case_names"] = list(map(identifiers(cases).get, cases))
    # VTK logs a failed write, such as to a full disk, and returns as if all were well.
    with pv.vtk_verbosity("off"), pv.VtkErrorCatcher(send_to_logging=False) as log:
        mesh.save(file)
    if log.error_events:
        raise OSError(f"{file.name} could not be written. Is the disk full?")
