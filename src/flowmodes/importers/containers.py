"""The arrays in NetCDF, HDF5, Zarr, NumPy and MATLAB files, listed without being read."""

import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import xarray as xr

from flowmodes.data.chunks import CheckedArray
from flowmodes.data.store import open_zarr
from flowmodes.errors import FlowmodesError
from flowmodes.importers.formats import NETCDF, first_bytes
from flowmodes.importers.names import is_time
from flowmodes.importers.packing import Unpacked
from flowmodes.importers.record import check_size

_NUMERIC = "fiubc"
_AS_STORED: dict[str, Any] = dict.fromkeys(
    ("decode_times", "decode_timedelta", "mask_and_scale", "cache"), False
)
_SINCE_1970: dict[str, Any] = {
    "units": "seconds since 1970-01-01",
    "calendar": "proleptic_gregorian",
}
_MATLAB_NUMBERS = re.compile(r"double|single|u?int\d+|logical")


@dataclass
class Array:
    shape: tuple[int, ...]
    load: Callable[[], Any]  # returns something that takes NumPy's indices
    dims: tuple[str, ...] = ()  # empty, or "" for an axis, where the file names none
    attrs: dict[str, Any] = field(default_factory=dict)
    flaw: str = ""  # why it cannot be read, which matters only if it is asked for

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def extent(self) -> tuple[int, ...]:
        """The shape without axes of length 1, which MATLAB gives every vector."""
        return tuple(size for size in self.shape if size != 1)

    def open(self) -> Any:
        if self.flaw:
            raise FlowmodesError(self.flaw)
        return self.load()

    def values(self) -> np.ndarray:
        check_size("A coordinate", self.size)
        return np.asarray(self.open()[...], dtype=float).reshape(self.extent or (1,))


def held(values: np.ndarray, dims: tuple[str, ...] = (), **attrs: Any) -> Array:
    return Array(values.shape, lambda: values, dims, attrs)


@dataclass
class Contents:
    arrays: dict[str, Array] = field(default_factory=dict)  # by path within the file
    attrs: dict[str, Any] = field(default_factory=dict)
    groups: dict[str, dict[str, Any]] = field(default_factory=dict)  # their attributes
    labels: dict[str, list[str]] = field(default_factory=dict)  # axes labelled with text
    matlab: bool = False


class _Reversed:
    """MATLAB's view of an HDF5 dataset, which holds the axes in reverse."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self.dataset[index if index is ... else index[::-1]]).T


def _require_memory(path: Path, name: str, size: int) -> None:
    free = psutil.virtual_memory().available
    if size > free:
        raise FlowmodesError(
            f"{path}: {name} declares {size:,} bytes. This format is read whole, so the limit is "
            f"the free memory, {free:,} bytes. Save it as .npy, HDF5 or MATLAB -v7.3."
        )


def _plain(attrs: Any) -> dict[str, Any]:
    """Attributes as JSON takes them."""
    plain = {}
    for key, value in attrs.items():
        array = np.asarray(value)
        if array.dtype == object and all(isinstance(item, str) for item in array.flat):
            array = array.astype(str)
        if array.dtype.kind == "S":
            array = np.char.decode(array, "utf-8", "replace")
        if array.dtype.kind in "fiubU" and array.size <= 64:
            plain[key] = array.tolist()
        elif isinstance(value, dict):
            plain[key] = value
    return plain


def _stored(source: Any, dims: Iterable[str], attrs: Any, netcdf: bool = False) -> Array:
    """An array whose attributes may scale its values and mark bad ones."""
    load = partial(Unpacked, source, dict(attrs), netcdf)
    return Array(source.shape, load, tuple(dims), _plain(attrs))


def _labelled(groups: dict[str, xr.Dataset], stack: ExitStack, netcdf: bool = True) -> Contents:
    contents = Contents(attrs=_plain(groups["/"].attrs))
    for group, dataset in groups.items():
        stack.callback(dataset.close)
        bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
        for name, variable in dataset.variables.items():
            dims, full = tuple(map(str, variable.dims)), f"{group}/{name}".lstrip("/")
            if variable.dtype.kind in _NUMERIC and name not in bounds:
                contents.arrays[full] = _stored(variable, dims, variable.attrs, netcdf)
            elif is_time(str(name)) and len(dims) == 1:
                with suppress(ValueError):  # dates as text, which WRF spells 2005-08-28_12:00:00
                    text = np.char.replace(variable.values.astype(str), "_", "T")
                    seconds = text.astype("datetime64[ms]").astype(float) / 1e3
                    if ":" in text[0]:
                        contents.arrays[full] = held(seconds, dims, **_SINCE_1970)
            elif dims == (name,) and variable.size <= 16:
                contents.labels[dims[0]] = variable.values.astype(str).tolist()
    return contents


def _netcdf(path: Path, stack: ExitStack, classic: bool) -> Contents:
    # Only scipy notices that a classic file is cut short; the C library pads it with zeros.
    if classic:
        return _labelled({"/": xr.open_dataset(path, engine="scipy", **_AS_STORED)}, stack)
    import netCDF4

    with netCDF4.Dataset(path) as root:
        for name, axis in root.dimensions.items():
            check_size(f"{path}: the axis {name}", len(axis))
        size = sum(v.size * v.dtype.itemsize for v in root.variables.values() if v.dtype is not str)
        if root.disk_format == "NETCDF3" and size > path.stat().st_size:
            raise EOFError("it is shorter than its header declares")
    return _labelled(xr.open_groups(path, engine="netcdf4", **_AS_STORED), stack)


def _zarr(path: Path, stack: ExitStack) -> Contents:
    import zarr

    root = zarr.open(path, mode="r")
    members = root.members(max_depth=None) if isinstance(root, zarr.Group) else [("", root)]
    contents, named = Contents(attrs=_plain(root.attrs)), isinstance(root, zarr.Group)
    groups = [""]
    for name, node in members:
        if isinstance(node, zarr.Array):
            check_size(f"{path}: {name}", max(node.shape, default=1))
            dims = getattr(node.metadata, "dimension_names", None)
            dims = dims or node.attrs.get("_ARRAY_DIMENSIONS", ())
            named &= bool(dims) or not node.shape
            if node.dtype.kind in _NUMERIC:
                load = partial(Unpacked, CheckedArray(node), dict(node.attrs), False)
                contents.arrays[name] = Array(node.shape, load, tuple(dims), _plain(node.attrs))  # type: ignore[arg-type]
        else:
            groups.append(name)
    if not named:
        return contents
    opened = {f"/{name}": open_zarr(path, group=name or None, **_AS_STORED) for name in groups}
    return _labelled(opened, stack, netcdf=False)


def _hdf5(path: Path, stack: ExitStack, matlab: bool) -> Contents:
    import h5py

    file = stack.enter_context(h5py.File(path, "r"))
    if "_NCProperties" in file.attrs:
        return _netcdf(path, stack, classic=False)
    contents = Contents(attrs=_plain(file.attrs), matlab=matlab)

    def add(name: str, node: Any) -> None:
        attrs = _plain(node.attrs)
        for key, value in attrs.items():
            if is_time(key) and np.size(value) == 1 and np.asarray(value).dtype.kind in "fiu":
                contents.arrays[f"{name}/{key}".lstrip("/")] = held(np.asarray(value))
        if isinstance(node, h5py.Group):
            contents.groups[name] = attrs
        if not isinstance(node, h5py.Dataset) or name.startswith("#") or not node.size:
            return
        if matlab and node.dtype == h5py.ref_dtype:
            check_size(f"{path}: {name}", 1, node.size)
            for number, reference in enumerate(node[...].ravel()):
                add(f"{name}/{{{number}}}", file[reference])
        elif node.dtype.kind not in _NUMERIC or "MATLAB_empty" in attrs:
            return
        elif not matlab:
            dims = tuple(a.label or (Path(a[0].name).name if len(a) else "") for a in node.dims)
            # Where all other axes are labelled, a short one holds components.
            blank = [size for dim, size in zip(dims, node.shape, strict=True) if not dim]
            if len(dims) > 2 and blank in ([2], [3]):
                dims = tuple(dim or "component" for dim in dims)
            contents.arrays[name] = _stored(node, dims, node.attrs)
            for label, axis in zip(dims, node.dims, strict=True):
                if len(axis) and label != Path(axis[0].name).name:
                    contents.arrays[label] = _stored(axis[0], (), axis[0].attrs)
        elif attrs.get("MATLAB_class") != "char":
            contents.arrays[name] = Array(node.shape[::-1], lambda: _Reversed(node))

    add("", file)
    file.visititems(add)
    return contents


def _matlab5(path: Path) -> Contents:
    from scipy.io import loadmat, whosmat

    contents = Contents(matlab=True)

    def load(name: str, shape: tuple[int, ...]) -> np.ndarray:
        _require_memory(path, name, 8 * math.prod(shape))
        return loadmat(path, variable_names=[name])[name]

    def add(name: str, value: Any) -> None:
        if not isinstance(value, np.ndarray) or not value.size:
            return
        if value.dtype.kind in _NUMERIC:
            contents.arrays[name] = held(value)
        elif value.dtype.names or value.dtype == object:
            for number, item in enumerate(value.ravel(order="F")):
                stem = name if value.size == 1 else f"{name}/{{{number}}}"
                for key in value.dtype.names or [""]:
                    add(f"{stem}/{key}".rstrip("/"), item[key] if key else item)

    listed = whosmat(path)
    for name, shape, kind in listed:
        if _MATLAB_NUMBERS.fullmatch(kind) and math.prod(shape):
            contents.arrays[name] = Array(shape, partial(load, name, shape))
        elif kind in ("struct", "cell"):
            add(name, load(name, shape))
    # whosmat stops without a word at the variable in which a truncated file ends.
    with path.open("rb") as file:
        header, end = file.read(128), 128
        while header.startswith(b"MATLAB 5") and (tag := file.read(8)):
            end += 8 + int.from_bytes(tag[4:], "little" if header.endswith(b"IM") else "big")
            if file.seek(end) > path.stat().st_size:
                raise EOFError("it ends inside a variable")
    return contents


def _npy_header(path: Path, file: Any, name: str) -> tuple[tuple[int, ...], np.dtype]:
    first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    check_size(f"{path}: {name}", math.prod(shape) // max((1, *shape)))
    return shape, dtype


def _numpy(path: Path, stack: ExitStack) -> Contents:
    contents, pickled = Contents(), False
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            shape, dtype = _npy_header(path, file, "the array")
        pickled = dtype.hasobject
        if dtype.kind in _NUMERIC:
            contents.arrays[""] = held(np.load(path, mmap_mode="r", allow_pickle=False))
    else:
        archive = stack.enter_context(zipfile.ZipFile(path))

        def load(member: str) -> np.ndarray:
            _require_memory(path, member, archive.getinfo(member).file_size)
            with archive.open(member) as file:
                return np.lib.format.read_array(file, allow_pickle=False)

        for member in archive.namelist():
            with archive.open(member) as entry:
                shape, dtype = _npy_header(path, entry, member)
            pickled |= dtype.hasobject
            if dtype.kind in _NUMERIC:
                if math.prod(shape) * dtype.itemsize > archive.getinfo(member).file_size:
                    raise EOFError(f"{member} is shorter than its header declares")
                contents.arrays[member.removesuffix(".npy")] = Array(shape, partial(load, member))
    if pickled and not any(array.size > 1 for array in contents.arrays.values()):
        raise FlowmodesError(
            f"{path} holds pickled Python objects, which could run code and are never loaded. "
            "Save plain arrays, as in np.savez(file, u=u, v=v, x=x, y=y)."
        )
    return contents


@contextmanager
def open_contents(path: Path) -> Iterator[Contents]:
    """List a file's numeric arrays. They can be loaded while the block runs."""
    with ExitStack() as stack:
        suffix, magic = path.suffix.lower(), first_bytes(path)
        if path.is_dir():
            yield _zarr(path, stack)
        elif suffix in (".npy", ".npz"):
            yield _numpy(path, stack)
        elif suffix == ".mat" and not magic.startswith((b"MATLAB 7.3", b"\x89HDF")):
            yield _matlab5(path)
        elif magic.startswith(NETCDF) or suffix in (".nc", ".nc4", ".cdf"):
            yield _netcdf(path, stack, classic=magic.startswith(NETCDF[:2]))
        else:
            yield _hdf5(path, stack, matlab=suffix == ".mat")
