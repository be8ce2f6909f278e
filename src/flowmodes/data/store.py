"""Opening a store and finding its fields."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from flowmodes.errors import FlowmodesError

SAMPLES = {
    f"sample:{name}": Path(__file__).parent / "bundled" / f"{name}.zarr"
    for name in ("urban", "channel")
}
TIME_NAMES = ("time", "t", "times", "snapshot", "snapshots", "frame")
# An optional coordinate with the length, area or volume that each point stands for.
CELL_SIZE = "cell_size"

Source = xr.Dataset | xr.DataArray | str | Path


def store_path(source: str | Path) -> Path:
    return SAMPLES.get(str(source)) or Path(source).expanduser()


def open_zarr(source: str | Path, packed: bool = False) -> xr.Dataset:
    """Open a Zarr group lazily. `packed` leaves scale factors and fill values unapplied."""
    path = store_path(source)
    if not path.exists():
        raise FlowmodesError(f"There is no store at {path}. `flowmodes import` makes one.")
    options: dict[str, Any] = {"consolidated": False, "chunks": None, "mask_and_scale": not packed}
    try:
        # Units such as "seconds since start" name no date, and the times then stay numbers.
        with suppress(ValueError):
            return xr.open_zarr(path, decode_timedelta=False, **options)
        return xr.open_zarr(path, decode_times=False, **options)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FlowmodesError(
            f"{path} is not a Zarr store that xarray can open. "
            "`flowmodes import` converts other files."
        ) from error


def open_store(source: Source, packed: bool = False) -> xr.Dataset:
    """Return a record of snapshots, lazily, with its time axis named `time`."""
    if isinstance(source, xr.DataArray):
        dataset = source.to_dataset(name=source.name or "u")
    elif isinstance(source, xr.Dataset):
        dataset = source
    elif isinstance(source, str | Path):
        dataset = open_zarr(source, packed)
    else:
        raise FlowmodesError(
            f"Expected an xarray Dataset or a store's path, not {type(source).__name__}. "
            'Label an array first: xr.Dataset({"u": (("time", "y", "x"), array)}).'
        )
    axes = {str(dim).lower(): dim for dim in dataset.dims}
    time = "time" if "time" in dataset.dims else next((axes[n] for n in TIME_NAMES if n in axes), 0)
    if time:
        return dataset if time == "time" else dataset.rename({time: "time"})
    if "time" in dataset.coords and dataset["time"].ndim == 0:
        return dataset.expand_dims("time")
    raise FlowmodesError(
        f"The data has no time axis; its axes are {', '.join(map(str, dataset.dims)) or 'none'}. "
        "Name one `time`, or use `flowmodes import --dims`."
    )


def field_names(dataset: xr.Dataset) -> list[str]:
    """The real-valued variables that vary in time and space."""
    bounds = {coord.attrs.get("bounds") for coord in dataset.coords.values()}
    return sorted(
        str(name)
        for name, array in dataset.data_vars.items()
        if "time" in array.dims
        and array.ndim > 1
        and name not in bounds
        and (np.issubdtype(array.dtype, np.floating) or np.issubdtype(array.dtype, np.integer))
    )
