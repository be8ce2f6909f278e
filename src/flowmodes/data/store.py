"""Opening a store, finding its fields, and writing one."""

import os
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from xarray.backends import BackendArray, ZarrStore
from xarray.core import indexing

from flowmodes.data.chunks import TIME_NAMES, CheckedArray, check_chunks, dim_names, masks_zero
from flowmodes.data.sources import store_path, stores_in
from flowmodes.errors import FlowmodesError

# An optional coordinate with the length, area or volume that each point stands for.
CELL_SIZE = "cell_size"
MAX_SNAPSHOT_VALUES = 2**31
# The attribute of an array that is stored under another name than its own: [stored, own].
TRUE_NAME = "flowmodes_name"
_UNSAFE = re.compile(r'[:*?<>|"/\\\x00-\x1f]|[. ]$')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|zarr\.json|(\.|__).*|", re.IGNORECASE)

CHANGED = (
    "The store changed or vanished while it was being read. Put the original back, "
    "then repeat the command or go on with `flowmodes resume`."
)

Source = xr.Dataset | xr.DataArray | str | Path
# A record, or the cases of a study: a list, a pattern or a folder of stores, or named records.
Sources = Source | Sequence[Source] | Mapping[Any, Source]


class _LazyArray(BackendArray):
    def __init__(self, array: zarr.Array, dtype: np.dtype) -> None:
        self.array, self.shape, self.dtype = CheckedArray(array), array.shape, dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.array.__getitem__)


class _CheckedStore(ZarrStore):
    """xarray's reader, with checked chunks, and with zeros that stay zeros."""

    zero_is_missing = False

    def field_names(self) -> list[str]:
        arrays = {name: dim_names(array) for name, array in self.arrays()}
        return [
            n for n, dims in arrays.items() if dims[1:] and {*map(str.lower, dims)} & {*TIME_NAMES}
        ]

    def open_store_variable(self, name: str) -> xr.Variable:
        variable = super().open_store_variable(name)
        array: Any = self.members[name]
        attrs = dict(variable.attrs)
        if masks_zero(array) and not self.zero_is_missing:
            attrs.pop("_FillValue", None)
            attrs |= {key: value for key, value in array.attrs.items() if key == "_FillValue"}
        lazy = indexing.LazilyIndexedArray(_LazyArray(array, variable.dtype))
        return xr.Variable(variable.dims, lazy, attrs, variable.encoding)


def open_zarr(
    source: str | Path,
    packed: bool = False,
    *,
    group: str | None = None,
    zero_is_missing: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Open a Zarr group lazily. `packed` leaves the fields' scales and fill values unapplied.

    `zero_is_missing` reads Zarr 2 as xarray does. `options` are those of `xarray.open_dataset`.
    """
    path = store_path(source)
    if not path.exists():
        raise FlowmodesError(f"There is no store at {path}. `flowmodes import` makes one.")
    options = {"cache": False, "decode_timedelta": False} | options
    try:
        store = _CheckedStore.open_group(str(path), mode="r", group=group, consolidated=False)
        store.zero_is_missing = zero_is_missing
        if packed:
            options["mask_and_scale"] = dict.fromkeys(store.field_names(), False)
        try:
            dataset = xr.open_dataset(store, engine="store", **options)
        except ValueError:  # units such as "seconds since start" name no date
            options["decode_times"] = False
            dataset = xr.open_dataset(store, engine="store", **options)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FlowmodesError(
            f"{path} is not a Zarr store that xarray can open. "
            "`flowmodes import` converts other files."
        ) from error
    pairs = {name: a.attrs.pop(TRUE_NAME, [None]) for name, a in dataset.variables.items()}
    # Another program may have copied an array, with its attributes, under a new name.
    names = {name: pair[1] for name, pair in pairs.items() if pair[0] == name}
    return dataset.rename(names) if names else dataset


def check_lazy_arrays(dataset: xr.Dataset, names: Iterable[str]) -> None:
    """Check the chunks of the arrays that xarray itself is still to read from a Zarr store."""
    for name in names if "source" in dataset.encoding else []:
        folder = Path(str(dataset.encoding["source"]), name)
        is_array = (folder / "zarr.json").is_file() or (folder / ".zarray").is_file()
        if is_array and not dataset[name].variable._in_memory:
            check_chunks(zarr.open_array(folder, mode="r"))


class Stamp:
    """The size and age of each file of some stores, to tell later whether they are the same."""

    def __init__(self, *sources: Source) -> None:
        self.paths = [store_path(source) for source in sources if isinstance(source, str | Path)]
        self.on_disk = len(self.paths) == len(sources)
        self.files = self._files()

    def _files(self) -> list[tuple[str, int, int]]:
        walk = [step for path in self.paths for step in os.walk(path)]
        names = sorted(os.path.join(folder, name) for folder, _, files in walk for name in files)  # noqa: PTH118
        found = []
        for name in names:
            with suppress(FileNotFoundError):
                stat = os.stat(name)  # noqa: PTH116
                found.append((name, stat.st_size, stat.st_mtime_ns))
        return found

    def check(self) -> None:
        if not set(self.files) <= set(self._files()):
            raise FlowmodesError(CHANGED)


def stored_names(dataset: xr.Dataset) -> dict[Hashable, str]:
    """For each array, a name that Zarr and every file system take. Ordinary ones stay."""

    def cleaned(name: Hashable) -> str:
        text = _UNSAFE.sub("_", str(name))
        # xarray lists the coordinates that are not axes in one string, with spaces between them.
        text = (
            text.replace(" ", "_") if name in dataset.coords and name not in dataset.dims else text
        )
        text = text.encode()[:200].decode(errors="ignore")
        return f"v{text}" if _RESERVED.fullmatch(text) else text

    found, taken = {}, set()
    for name in sorted(dataset.variables, key=lambda name: cleaned(name) != name):
        stored = cleaned(name)
        while (folded := unicodedata.normalize("NFC", stored).casefold()) in taken or (
            stored != name and stored in dataset.dims
        ):
            stored += "_"
        taken.add(folded)
        found[name] = stored
    return found


def storable(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset under its `stored_names`, with the true ones in attributes for `open_zarr`."""
    changed = {name: new for name, new in stored_names(dataset).items() if new != name}
    dataset = dataset.drop_encoding().rename(changed).copy()
    for name, new in changed.items():
        dataset.variables[new].attrs[TRUE_NAME] = [new, str(name)]
    # Zarr has no settled form for text of a fixed length.
    text = {k: v.variable.astype(object) for k, v in dataset.coords.items() if v.dtype.kind in "US"}
    return dataset.assign_coords(text)


def write_store(dataset: xr.Dataset, path: Path) -> None:
    """Write a new store that `open_zarr` reads back as it was, on any system."""
    storable(dataset).to_zarr(path, consolidated=False, write_empty_chunks=True)


def open_store(source: Source, packed: bool = False, zero_is_missing: bool = False) -> xr.Dataset:
    """Return a record of snapshots, lazily, with its time axis named `time`."""
    if isinstance(source, xr.DataArray):
        dataset = source.to_dataset(name=source.name or "u")
    elif isinstance(source, xr.Dataset):
        dataset = source
    elif isinstance(source, str | Path):
        if stores := stores_in(source):
            raise FlowmodesError(
                f"{source} holds several cases. Open one of them, such as {stores[0].name}."
            )
        dataset = open_zarr(source, packed, zero_is_missing=zero_is_missing)
    else:
        raise FlowmodesError(
            f"Expected an xarray Dataset or a store's path, not {type(source).__name__}. "
            'Label an array first: xr.Dataset({"u": (("time", "y", "x"), array)}).'
        )
    axes = {str(dim).lower(): dim for dim in dataset.dims}
    time = "time" if "time" in dataset.dims else next((axes[n] for n in TIME_NAMES if n in axes), 0)
    if time == "time":
        return dataset
    if time and "time" in dataset.variables and dataset["time"].dims == (time,):
        return dataset.swap_dims({time: "time"})
    if time:
        return dataset.drop_vars("time", errors="ignore").rename({time: "time"})
    if "time" in dataset.coords and dataset["time"].ndim == 0:
        return dataset.expand_dims("time")
    raise FlowmodesError(
        f"The data has no time axis; its axes are {', '.join(map(str, dataset.dims)) or 'none'}. "
        "Name one `time`, or use `flowmodes import --dims`."
    )


def unpacked(dataset: xr.Dataset) -> xr.Dataset:
    return xr.decode_cf(dataset, decode_times=False, decode_coords=False, decode_timedelta=False)


def field_names(dataset: xr.Dataset) -> list[str]:
    """The real-valued variables that vary in time and space."""
    bounds = {coord.attrs.get("bounds") for coord in dataset.coords.variables.values()}
    return sorted(
        str(name)
        for name, array in dataset.data_vars.variables.items()
        if "time" in array.dims
        and array.ndim > 1
        and name not in bounds
        and (np.issubdtype(array.dtype, np.floating) or np.issubdtype(array.dtype, np.integer))
    )
