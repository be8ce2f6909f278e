"""Reads Zarr arrays so that a lost or truncated chunk is an error, and never zeros.

Writers leave out a chunk that holds only the fill value, so a chunk's absence alone proves nothing.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from flowmodes.errors import FlowmodesError

TIME_NAMES = ("time", "t", "times", "snapshot", "snapshots", "frame")
# An absent chunk is believed where this share of the values that border it equal the fill value.
BORDER_SHARE = 0.9
AXIS_POINTS = 2**14

Index = tuple[int, ...]


def masks_zero(array: zarr.Array) -> bool:
    """Whether xarray would take Zarr 2's default fill value, 0, for a mark of missing values.

    Only unsigned integers that are packed with an offset really use it so.
    """
    packed = array.dtype.kind == "u" and array.attrs.get("add_offset")
    zero = array.dtype.kind in "biuf" and array.fill_value == 0
    return bool(array.metadata.zarr_format == 2 and zero and not packed)


def _folder(array: zarr.Array) -> Path:
    return array.store.root / array.path  # type: ignore[attr-defined]


def _file(array: zarr.Array, index: Index) -> Path:
    return _folder(array) / array.metadata.encode_chunk_key(index)


def dim_names(array: zarr.Array) -> list[str]:
    names: Any = getattr(array.metadata, "dimension_names", None)
    return [str(name) for name in names or array.attrs.get("_ARRAY_DIMENSIONS") or ()]  # type: ignore[union-attr]


def _is_cut_short(array: zarr.Array, file: Path) -> bool:
    """Most codecs notice a truncated file. Blosc, and a shard that starts with its index, don't."""
    size = file.stat().st_size
    if array.shards:
        count = math.prod(array.shards) // math.prod(array.chunks)
        location = array.metadata.codecs[0].to_dict()["configuration"].get("index_location")  # type: ignore[union-attr]
        if location != "start" or size < 16 * count:
            return size < 16 * count
        places = np.fromfile(file, "<i8", 2 * count).reshape(count, 2)  # -1 where there is none
        return bool(places.sum(1).max() > size)
    if array.compressors and "blosc" in type(array.compressors[-1]).__name__.lower():
        return size < 16 or int(np.fromfile(file, "<u4", 4)[3]) > size
    return not size


def _reads_as_missing(array: zarr.Array) -> bool:
    fill = array.fill_value
    if array.dtype.kind not in "iuf" or fill is None:
        return array.dtype.kind not in "iuf"
    marks = [array.attrs.get(key) for key in ("_FillValue", "missing_value")]
    marked = any(isinstance(mark, int | float) and mark == fill for mark in marks)
    return bool(np.isnan(fill) or marked or (array.metadata.zarr_format == 2 and fill != 0))


def _line(stored: np.ndarray, index: Index, axis: int) -> np.ndarray:
    return np.moveaxis(stored, axis, -1)[index[:axis] + index[axis + 1 :]]


def _borders_on_fill(array: zarr.Array, stored: np.ndarray, index: Index, time: int | None) -> bool:
    """Whether the fill value reaches into a neighbouring chunk; in time, into the nearest one."""
    shape = array.shards or array.chunks
    for axis, place in enumerate(index):
        line = np.flatnonzero(_line(stored, index, axis))
        for other in [*line[line < place][-1:], *line[line > place][:1]]:
            if axis == time or abs(other - place) == 1:
                face: list[Any] = [
                    slice(i * n, (i + 1) * n) for i, n in zip(index, shape, strict=True)
                ]
                face[axis] = other * shape[axis] + (shape[axis] - 1) * (other < place)
                if np.mean(array[tuple(face)] == (array.fill_value or 0)) >= BORDER_SHARE:
                    return True
    return False


def _absent_in_another(array: zarr.Array, index: Index) -> bool:
    """Whether another field lacks the same chunk, as all do inside a solid."""
    for folder in _folder(array).parent.iterdir() if array.path else []:
        if folder != _folder(array) and any(
            (folder / n).exists() for n in ("zarr.json", ".zarray")
        ):
            other = zarr.open(folder, mode="r")
            alike = isinstance(other, zarr.Array) and other.shape == array.shape
            if alike and other.chunks == array.chunks and other.nchunks_initialized:  # type: ignore[union-attr]
                return not _file(other, index).exists()  # type: ignore[arg-type]
    return False


def _lost(array: zarr.Array, stored: np.ndarray) -> Index | None:
    """An absent chunk that cannot have held the fill value alone, as far as can be told."""
    absent = [tuple(index) for index in np.argwhere(~stored).tolist()]
    dims, shape = dim_names(array), array.shards or array.chunks
    if dims == [array.basename] and array.dtype.kind in "iuf":
        steps = np.diff(np.asarray(array[:], float))
        return None if (steps > 0).all() or (steps < 0).all() else absent[-1]
    axes = [axis for axis, name in enumerate(dims) if name.lower() in TIME_NAMES]
    time = axes[0] if axes else None if dims else 0
    flags = array.dtype.itemsize == 1 and (time is None or array.ndim == 1)
    if flags or _reads_as_missing(array):
        return None
    if not stored.any():  # a field of zeros, unless its chunks have left their folder behind
        return absent[0] if (_folder(array) / "c").is_dir() else None
    for index in absent:
        if time is not None:
            ever = _line(stored, index, time)
            steady = not ever.any() and (len(ever) > 1 or _absent_in_another(array, index))
            starts_at_rest = index[time] == 0 and shape[time] == 1 < len(ever)
            if steady or starts_at_rest:
                continue
        if not _borders_on_fill(array, stored, index, time):
            return index
    return None


def _damaged(reason: str) -> FlowmodesError:
    return FlowmodesError(f"{reason} The store is damaged: copy or import it again.")


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Each codec has errors of its own. All become one line."""
    try:
        yield
    except (FlowmodesError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise _damaged(f"{what} cannot be read ({cause}).") from error


def check_chunks(array: zarr.Array) -> None:
    """Refuse an array of a local store if one of its chunks is lost or truncated."""
    shape = array.shards or array.chunks
    stored = np.zeros([-(-size // n) for size, n in zip(array.shape, shape, strict=True)], bool)
    with reading(_folder(array)):
        for index in np.ndindex(stored.shape):
            stored[index] = (file := _file(array, index)).is_file()
            if stored[index] and _is_cut_short(array, file):
                raise _damaged(f"The chunk {file} is cut short.")
        if array.ndim and not stored.all() and (lost := _lost(array, stored)):
            raise FlowmodesError(
                f"The chunk {_file(array, lost)} is missing. The store is damaged: copy or import "
                f"it again. If that chunk truly holds only {array.fill_value or 0}, write the "
                "store with write_empty_chunks=True."
            )


@dataclass(frozen=True)
class _Axis:
    """A short array, known by its content: the cases of a study repeat their coordinates."""

    content: tuple[str, bytes]
    array: zarr.Array = field(compare=False)

    @classmethod
    def of(cls, array: zarr.Array) -> "_Axis":
        file = _file(array, (0,))
        return cls((repr(array.metadata), file.read_bytes() if file.exists() else b""), array)

    @lru_cache(16)  # noqa: B019
    def values(self) -> np.ndarray:
        return np.asarray(self.array[:])


class CheckedArray:
    """A Zarr array that is checked when it is first read, so that unused ones stop nothing."""

    def __init__(self, array: zarr.Array) -> None:
        self.array, self.checked = array, False

    def __getitem__(self, index: Any) -> np.ndarray:
        """`index` holds integers, slices, and for outer indexing arrays."""
        if not self.checked:
            check_chunks(self.array)
            self.checked = True
        outer = isinstance(index, tuple) and any(isinstance(i, np.ndarray) for i in index)
        with reading(_folder(self.array)):
            if self.array.ndim == 1 and self.array.nchunks == 1 and self.array.size <= AXIS_POINTS:
                return np.array(_Axis.of(self.array).values()[index])
            return np.asarray((self.array.oindex if outer else self.array)[index])
