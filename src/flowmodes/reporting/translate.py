"""Encodes a store and decodes latents a block at a time, so a record may be of any length."""

import math
from collections.abc import Callable
from pathlib import Path

import xarray as xr
import zarr

from flowmodes.data.store import open_store, open_zarr, store_path
from flowmodes.errors import FlowmodesError
from flowmodes.files import atomic
from flowmodes.reporting.targets import checked_target
from flowmodes.runs.run import Run

BLOCK_VALUES = 2**21


def _store_target(out: str | Path, overwrite: bool, run: Run, source: str | Path) -> Path:
    if Path(out).suffix != ".zarr":
        raise FlowmodesError(f"--out is a Zarr store, so its name must end in .zarr; not {out}.")
    return checked_target(out, overwrite, run, [source])


def _write_blocks(
    source: xr.Dataset,
    axis: str,
    values_per_step: int,
    convert: Callable[[xr.Dataset], xr.Dataset],
    target: Path,
) -> None:
    """Convert `source` in blocks along `axis`, which comes first in the results."""
    count = source.sizes[axis]
    if not count:
        raise FlowmodesError("The data has no snapshots.")
    step = min(count, max(1, BLOCK_VALUES // max(1, values_per_step)))
    with atomic(target) as draft:
        for start in range(0, count, step):
            block = convert(source.isel({axis: slice(start, start + step)}))
            if not start:
                arrays = _create_store(block, source, axis, draft)
            for name, array in arrays.items():
                array[start : start + step] = block[name].values


def _create_store(first: xr.Dataset, source: xr.Dataset, axis: str, path: Path) -> dict:
    """Write the coordinates, and make room for each array with one block to a chunk."""
    coords = {
        name: source[name].variable if axis in coord.dims else coord.variable
        for name, coord in first.coords.items()
    }
    # Zarr has no settled form for text of a fixed length.
    coords = {k: v.astype(object) if v.dtype.kind in "US" else v for k, v in coords.items()}
    frame = xr.Dataset(coords=coords, attrs=first.attrs).drop_encoding()
    frame.to_zarr(path, consolidated=False)
    return {
        name: zarr.create_array(
            path,
            name=str(name),
            shape=(source.sizes[axis], *array.shape[1:]),
            chunks=array.shape,
            dtype=array.dtype,
            fill_value=math.nan,
            dimension_names=list(map(str, array.dims)),
            attributes=array.attrs,
        )
        for name, array in first.data_vars.items()
    }


def encode_store(run: Run, store: str | Path, out: str | Path, overwrite: bool = False) -> Path:
    target, dataset = _store_target(out, overwrite, run, store), open_store(store)
    # The run unpacks values faster than xarray. Each block must carry its own times.
    packed = open_store(store, packed=True).assign_coords(dataset.coords)
    packed = packed.assign_coords(time=dataset["time"].variable)
    per_time = run.layout.samples_per_time * run.modes.sizes["mode"]
    _write_blocks(packed, "time", per_time, lambda block: run.encode(block).to_dataset(), target)
    return target


def _open_latents(source: str | Path) -> xr.DataArray:
    path = store_path(source)
    netcdf = path.suffix == ".nc"
    dataset = xr.open_dataset(path, engine="netcdf4") if netcdf else open_zarr(path)
    latents = dataset.get("latents")
    if latents is None or "mode" not in latents.dims or latents.dtype.kind not in "iuf":
        raise FlowmodesError(
            f"{source} has no numeric `latents` with a `mode` axis. `flowmodes encode` writes them."
        )
    return latents


def decode_store(
    run: Run,
    source: str | Path,
    out: str | Path,
    *,
    n_modes: int | None = None,
    mean: bool = True,
    overwrite: bool = False,
) -> Path:
    target, latents = _store_target(out, overwrite, run, source), _open_latents(source)
    if latents.ndim == 1:
        latents = latents.expand_dims("time")
    axis = "time" if "time" in latents.dims else next(str(d) for d in latents.dims if d != "mode")
    layout = run.layout
    samples = math.prod(size for dim, size in latents.sizes.items() if dim not in (axis, "mode"))
    # With the flow's symmetries, the new store trains like the old one.
    known = {"mirror": layout.mirror, "periodic": layout.periodic, "walls": layout.walls}
    attrs = {key: value for key, value in (known | {"re_tau": layout.re_tau}).items() if value}

    def convert(block: xr.Dataset) -> xr.Dataset:
        fields = run.decode(block["latents"].load(), n_modes, mean=mean)
        return fields.transpose(axis, ...).assign_attrs(attrs)

    _write_blocks(latents.to_dataset(), axis, samples * math.prod(layout.shape), convert, target)
    return target
