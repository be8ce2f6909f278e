"""Writing snapshots to a new store, one chunk at a time."""

import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec

from flowmodes.data.store import CELL_SIZE
from flowmodes.errors import FlowmodesError
from flowmodes.importers.names import storable
from flowmodes.importers.record import POINT, Fields, Snapshot, check_size

CHUNK_BYTES = 2**22
# Of Zarr's codecs LZ4 decodes fastest, and training streams from the store.
_CODEC = BloscCodec(cname="lz4", clevel=1, shuffle="shuffle")


def _time_axis(times: np.ndarray, attrs: dict[str, str]) -> xr.Variable:
    try:
        xr.decode_cf(xr.Dataset({"t": ("t", times, attrs)}), decode_timedelta=False)
    except (ValueError, OverflowError):  # xarray could not open a store with these units
        attrs = {"long_name": f"time in {attrs['units']}"}
    return xr.Variable("time", times, attrs)


class StoreWriter:
    """Takes `len(times)` snapshots like `first`, in order."""

    def __init__(
        self, path: Path, first: Snapshot, times: np.ndarray, time_attrs: dict[str, str]
    ) -> None:
        space, self.count, self.written = first.space, len(times), 0
        check_size("The record", math.prod(space.shape), self.count)
        size = self.count * sum(values.nbytes for values in first.fields.values())
        if size > 4 * (free := shutil.disk_usage(path.parent).free):
            raise FlowmodesError(
                f"The record holds {size:,} bytes, and the disk has {free:,} free. "
                "Choose another --out, or take less with --vars, --crop or --every."
            )
        coords = {"time": _time_axis(times, time_attrs)}
        for axis, values in space.coords.items():
            units = {"units": space.units[axis]} if axis in space.units else {}
            coords[axis] = xr.Variable(POINT if space.scattered else axis, values, units)
        if space.cell_size is not None:
            coords[CELL_SIZE] = xr.Variable(POINT, space.cell_size)
        self.group = zarr.create_group(path)
        for name, coord in coords.items():
            self.group.create_array(
                name,
                data=coord.values,
                chunks=coord.shape,
                dimension_names=list(map(str, coord.dims)),
                attributes=coord.attrs,
            )

        largest = max(values.nbytes for values in first.fields.values())
        self.length = min(self.count, max(1, CHUNK_BYTES // largest))
        self.arrays, self.buffers = {}, {}
        taken = {*coords, POINT, "zarr.json"}
        for name, values in first.fields.items():
            stored = storable(name)
            while stored in taken:
                stored += "_"
            taken.add(stored)
            attrs = dict(first.attrs[name])
            if space.scattered:
                attrs["coordinates"] = " ".join(name for name in coords if name != "time")
            self.buffers[name] = np.empty((self.length, *space.shape), values.dtype)
            self.arrays[name] = self.group.create_array(
                stored,
                shape=(self.count, *space.shape),
                chunks=self.buffers[name].shape,
                dtype=values.dtype,
                fill_value=np.nan,
                compressors=_CODEC,
                dimension_names=("time", *space.dims),
                attributes=attrs,
                config={"write_empty_chunks": True},
            )

    def append(self, fields: Fields) -> None:
        row = self.written % self.length
        self.written += 1
        for name, buffer in self.buffers.items():
            buffer[row] = fields[name]
            if row + 1 == self.length or self.written == self.count:
                self.arrays[name][self.written - row - 1 : self.written] = buffer[: row + 1]

    def finish(self, attrs: dict[str, Any]) -> None:
        assert self.written == self.count
        self.group.attrs.update(attrs)
