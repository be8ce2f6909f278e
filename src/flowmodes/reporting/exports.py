"""Modes, mean and latents in the formats of other programs."""

import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy.io import savemat
from scipy.io.matlab import MatWriteError

from flowmodes.checks import whole_number
from flowmodes.data.layout import Layout
from flowmodes.errors import FlowmodesError
from flowmodes.files import atomic
from flowmodes.metrics.cases import case_slices, split_names
from flowmodes.names import mode_definition
from flowmodes.reporting.plain import identifiers, plain_values
from flowmodes.reporting.targets import checked_target
from flowmodes.reporting.text import as_text
from flowmodes.runs.run import Run

# modes.zarr keeps these for the report.
REPORT_AXES = ["example", "pod_mode", "pod_rank", "spectrum", "halves_mode"]
REPORT_ARRAYS = ["energy", "pod_E_k", "halves_overlap"]
VTK_SUFFIXES = (".vtk", ".vtr", ".vts", ".vtu", ".vtp")


def _results(run: Run) -> xr.Dataset:
    results = run.modes.drop_dims(REPORT_AXES, errors="ignore")
    results = results.drop_vars(REPORT_ARRAYS, errors="ignore").drop_encoding()
    results.attrs = {
        "model": run.metrics["model"],
        "source": f"flowmodes run {run.path.name}",
        "comment": f"A mode is {mode_definition(run.modes.attrs['format_version'])}.",
    }
    return results


def mode_field(run: Run, modes: Sequence[int], snapshot: int) -> xr.Dataset:
    """What the given modes add to one snapshot, on the store's grid. For profiles: Σ gᵢ(y) sᵢ."""
    count, times = run.modes.sizes["mode"], run.modes.sizes["time"]
    numbers = sorted({whole_number("Each --mode", number, 1, count) for number in modes})
    if not run.modes["active"].sel(mode=numbers).any():
        warnings.warn("The chosen modes are inactive, so they add nothing.", stacklevel=3)
    latents = run.modes["latents"].isel(time=whole_number("--snapshot", snapshot, 0, times - 1))
    with_modes, without = (
        run.decode(latents.where(latents["mode"].isin(kept), 0), mean=False)
        for kept in (numbers, [])
    )
    field = with_modes.copy(data={name: with_modes[name] - without[name] for name in with_modes})
    return field.drop_encoding().assign_attrs(modes=numbers)


def _write_netcdf(results: xr.Dataset, file: Path, _: Layout) -> None:
    # NetCDF refuses slashes, control characters and spaces at either end.
    plain = identifiers(results.variables)
    refused = {k: v for k, v in plain.items() if re.search(r"[/\x00-\x1f]|^\W|\s$", str(k))}
    try:
        results.rename(refused).to_netcdf(file, engine="netcdf4")
    except RuntimeError as error:  # how netCDF4 reports a full disk
        raise OSError(f"{file.name} could not be written ({error}).") from error


def _write_matlab(results: xr.Dataset, file: Path, _: Layout) -> None:
    names = identifiers(["dims", "units", *results.variables])
    arrays = {names[name]: results[name] for name in results.variables}
    content: dict[str, Any] = {}
    for name, array in arrays.items():
        values = plain_values(array.expand_dims("_") if not array.ndim else array)
        content[name] = values.astype(object) if values.dtype.kind == "U" else values
    content["dims"] = {
        name: ",".join(names.get(d, str(d)) for d in a.dims) for name, a in arrays.items()
    }
    content["units"] = {name: str(array.attrs.get("units", "")) for name, array in arrays.items()}
    try:
        savemat(file, content, long_field_names=True, oned_as="column")
    except MatWriteError as error:
        raise FlowmodesError(f"{error}. Export as .nc, which MATLAB's ncread opens.") from error


def _write_csv(results: xr.Dataset, file: Path, _: Layout) -> None:
    latents = results["latents"]
    columns = {f"mode_{n}": latents.sel(mode=n, drop=True) for n in latents["mode"].values}
    labels = {"split": ("time", split_names(results))}
    if all(case_slices(results)):
        labels["case"] = ("time", np.array([as_text(name) for name in results["case"].values]))
    columns = {name: column.reset_coords(drop=True) for name, column in columns.items()}
    samples = xr.Dataset({**labels, **columns})
    table = samples.to_dataframe(latents.dims[:-1]).reset_index()
    if latents["time"].dtype.kind not in "iufmM":
        table["time"] = table["time"].map(as_text)
    table.rename(columns=as_text).to_csv(file, index=False, lineterminator="\n")


def _write_vtk(results: xr.Dataset, file: Path, layout: Layout) -> None:
    from flowmodes.reporting.vtk import write_vtk  # needs the optional pyvista

    write_vtk(results, file, layout)


WRITERS: dict[str, Callable[[xr.Dataset, Path, Layout], None]] = {
    ".nc": _write_netcdf,
    ".mat": _write_matlab,
    ".csv": _write_csv,
} | dict.fromkeys(VTK_SUFFIXES, _write_vtk)


def export(
    run: Run,
    out: str | Path,
    *,
    modes: int | Sequence[int] = (),
    snapshot: int = 0,
    overwrite: bool = False,
) -> Path:
    """Write modes, mean and latents, or with `modes` their field in one snapshot.

    The format follows from the name of `out`.
    """
    suffix, numbers = Path(out).suffix.lower(), np.ravel(modes).tolist()
    if suffix not in WRITERS:
        raise FlowmodesError(f"--out must end in one of {', '.join(WRITERS)}; not {out}.")
    if numbers and suffix == ".csv":
        raise FlowmodesError("A CSV file holds the latents. For a mode's field use .nc or .vtk.")
    target = checked_target(out, overwrite, run)
    results = mode_field(run, numbers, snapshot) if numbers else _results(run)
    with atomic(target) as draft:
        WRITERS[suffix](results, draft, run.layout)
    return target
