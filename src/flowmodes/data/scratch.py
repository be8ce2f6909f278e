"""A temporary copy of an array whose chunks hold far more snapshots than fit in memory."""

import itertools
import math
import tempfile
import weakref
from collections.abc import Mapping

import numpy as np
import xarray as xr

from flowmodes.data.chunks import TIME_NAMES
from flowmodes.errors import FlowmodesError


def chunk_shape(array: xr.Variable, renamed: Mapping[str, str]) -> dict[str, int]:
    """The length of the array's chunks along each axis. Without chunks, those are snapshots."""
    found = {str(dim): size for dim, size in array.sizes.items()} | {"time": 1}
    stored = array.chunksizes or (
        {} if array._in_memory else array.encoding.get("preferred_chunks", {})
    )
    for dim, length in stored.items():
        is_time = dim not in array.dims and str(dim).lower() in TIME_NAMES
        found["time" if is_time else renamed.get(str(dim), str(dim))] = int(np.max(length))
    return {str(dim): min(found[str(dim)], size) for dim, size in array.sizes.items()}


class ScratchCopy:
    """Decodes each chunk once, into a nameless file from which any run of snapshots is cheap."""

    def __init__(self, array: xr.Variable, chunks: dict[str, int], budget_bytes: float) -> None:
        self.dims, self.length = array.dims, chunks["time"]
        self.array = array
        sizes = {str(dim): size for dim, size in array.sizes.items() if dim != "time"}
        self.shape, box = tuple(sizes.values()), dict(chunks)
        for axis in reversed(sizes):
            room = budget_bytes // (array.dtype.itemsize * math.prod(box.values()))
            box[axis] = min(sizes[axis], box[axis] * max(1, int(room)))
        cuts = [
            [slice(i, min(i + box[a], n)) for i in range(0, n, box[a])] for a, n in sizes.items()
        ]
        self.tiles = [dict(zip(sizes, tile, strict=True)) for tile in itertools.product(*cuts)]
        self.starts: dict[int, list[int]] = {}  # by first snapshot: where each tile is in the file
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def _copy(self, first: int) -> list[int]:
        starts = []
        for tile in self.tiles:
            part = self.array.isel(tile | {"time": slice(first, first + self.length)}).load()
            values = np.ascontiguousarray(part.transpose("time", ...).values, self.array.dtype)
            try:
                starts.append(self.file.seek(0, 2))
                values.tofile(self.file)
            except OSError as error:
                raise FlowmodesError(
                    f"The store's chunks are too long in time to stream, and there is no room for "
                    f"a copy in {tempfile.gettempdir()}. Set TMPDIR, or use `flowmodes import`."
                ) from error
        return starts

    def read(self, low: int, high: int) -> np.ndarray:
        """The snapshots from `low` up to `high`, with the array's own order of axes."""
        out = np.empty((high - low, *self.shape), self.array.dtype)
        for first in range(low - low % self.length, high, self.length):
            if first not in self.starts:
                self.starts[first] = self._copy(first)
            times = slice(max(first, low) - low, first + self.length - low)
            for tile, start in zip(self.tiles, self.starts[first], strict=True):
                target = out[times, *tile.values()]
                self.file.seek(start + max(0, low - first) * target[0].nbytes)
                target[...] = np.fromfile(self.file, out.dtype, target.size).reshape(target.shape)
        return np.moveaxis(out, 0, self.dims.index("time"))
