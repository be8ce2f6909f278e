"""Encodes a store and decodes latents a block at a time, so a record may be of any length."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from flowmodes.data.layout import Layout
from flowmodes.data.sources import store_path
from flowmodes.data.store import open_zarr, storable
from flowmodes.errors import FlowmodesError
from flowmodes.files import atomic
from flowmodes.reporting.targets import checked_target
from flowmodes.runs.run import Run

BLOCK_VALUES, LATENT_CHUNK_VALUES = 2**21, 2**18
# Latents are read in far larger blocks than fields are written, in case their chunks are long.
LOADED_LATENTS = 2**25


def _store_target(out: str | Path, overwrite: bool, run: Run, source: str | Path) -> Path:
    if Path(out).suffix != ".zarr":
        raise FlowmodesError(f"--out is a Zarr store, so its name must end in .zarr; not {out}.")
    return checked_target(out, overwrite, run, [source])


def _write_blocks(
    blank: xr.Dataset, blocks: Iterable[list[np.ndarray]], chunk_length: int, target: Path
) -> None:
    """Write a store like `blank`, from each array's values in blocks along its first axis."""
    blank, start = storable(blank), 0
    with atomic(target) as draft:
        blank.drop_vars(blank.data_vars).to_zarr(draft, consolidated=False, write_empty_chunks=True)
        arrays = [
            zarr.create_array(
                draft,
                name=str(name),
                shape=array.shape,
                chunks=(min(chunk_length, len(array)), *array.shape[1:]),
                dtype=array.dtype,
                fill_value=math.nan,
                dimension_names=list(map(str, array.dims)),
                attributes=array.attrs
                | ({"coordinates": "case"} if "case" in array.coords else {}),
            )
            for name, array in blank.data_vars.items()
        ]
        for block in blocks:
            for array, values in zip(arrays, block, strict=True):
                array[start : start + len(values)] = values
            start += len(block[0])


def encode_store(
    run: Run, store: str | Path, out: str | Path, overwrite: bool = False, case_axis: Any = None
) -> dict[str, Any]:
    """Write the latents, and return what `Run.score` would."""
    target = _store_target(out, overwrite, run, store)
    scorer = run.scorer(run.snapshots(store, case_axis))
    blank = run.blank_latents(scorer.snapshots.coords)
    blocks = ([block] for block in run.encode_blocks(scorer.snapshots, scorer))
    _write_blocks(blank.to_dataset(), blocks, max(1, LATENT_CHUNK_VALUES // blank[0].size), target)
    return scorer.scores()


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


def _flow_attributes(layout: Layout) -> dict[str, Any]:
    """With these, the new store trains like the old one."""
    known = {
        "mirror": [layout.store_name(axis) for axis in layout.mirror],
        "periodic": [layout.store_name(axis) for axis in layout.periodic],
        "radial_axis": layout.radial_axis and layout.store_name(layout.radial_axis),
        "walls": layout.walls,
        "re_tau": layout.re_tau,
    }
    return {key: value for key, value in known.items() if value}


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
    if not (count := latents.sizes[axis]):
        raise FlowmodesError("The data has no snapshots.")

    def decoded(part: xr.DataArray) -> xr.Dataset:
        return run.decode(part, n_modes, mean=mean).transpose(axis, ...)

    first = decoded(latents.isel({axis: slice(1)}).load())
    step = max(1, BLOCK_VALUES // sum(field.size for field in first.values()))
    loaded = step * max(1, LOADED_LATENTS // (step * latents.size // count))

    def blocks() -> Iterator[list[np.ndarray]]:
        for outer in range(0, count, loaded):
            part = latents.isel({axis: slice(outer, outer + loaded)}).load()
            for start in range(0, part.sizes[axis], step):
                fields = decoded(part.isel({axis: slice(start, start + step)}))
                yield [field.values for field in fields.values()]

    blank = xr.Dataset(
        {
            name: (
                field.dims,
                np.broadcast_to(field.values, (count, *field.shape[1:])),
                field.attrs,
            )
            for name, field in first.items()
        },
        {n: (latents[n] if axis in c.dims else c).variable for n, c in first.coords.items()},
        _flow_attributes(run.layout),
    )
    _write_blocks(blank, blocks(), step, target)
    return target
