"""Writing snapshots to a new store, one chunk at a time."""

import math
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec

from flowmodes.data.store import CELL_SIZE, TRUE_NAME, stored_names
from flowmodes.errors import FlowmodesError
from flowmodes.importers.names import known_velocities, listing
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


def _names(fields: Iterable[str], taken: set[str]) -> dict[str, str]:
    """What each field is called in the store: du/dx is du_dx, and no field is named as an axis."""
    names: dict[str, str] = {}
    for field in fields:
        name = re.sub(r"[/\\\x00-\x1f]", "_", field).lstrip("._") or "field"
        while name in taken:
            name += "_"
        taken.add(names.setdefault(field, name))
    return names


class StoreWriter:
    """Takes `len(times)` snapshots like `first`, in order. `velocity` gives directions."""

    def __init__(
        self,
        path: Path,
        first: Snapshot,
        times: np.ndarray,
        time_attrs: dict[str, str],
        velocity: dict[str, str],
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
            dim = POINT if space.scattered else axis
            coords[axis] = xr.Variable(dim, values, space.attrs.get(axis))
        if space.cell_size is not None:
            coords[CELL_SIZE] = xr.Variable(POINT, space.cell_size)
        names = _names(sorted(first.fields, key=lambda f: f not in velocity), {*coords, POINT})
        on_disk = stored_names(xr.Dataset(dict.fromkeys([*coords, *names.values()], 0)))
        changed = [f"{f} as {on_disk[n]}" for f, n in names.items() if on_disk[n] != f]
        self.notes = [f"Stored under names that every system takes: {listing(changed)}."] * bool(
            changed
        )

        def labels(original: str, name: str, attrs: dict[str, Any]) -> dict[str, Any]:
            """`open_zarr` puts the true name back; other programs see the long name."""
            attrs = attrs | ({TRUE_NAME: [on_disk[name], name]} if on_disk[name] != name else {})
            if on_disk[name] != original and attrs.setdefault("long_name", original) != original:
                attrs["long_name"] = f"{original}: {attrs['long_name']}"
            return attrs

        self.group = zarr.create_group(path)
        for name, coord in coords.items():
            self.group.create_array(
                on_disk[name],
                data=coord.values,
                chunks=coord.shape,
                dimension_names=[on_disk.get(dim, str(dim)) for dim in coord.dims],
                attributes=labels(name, name, coord.attrs),
                config={"write_empty_chunks": True},
            )

        largest = max(values.nbytes for values in first.fields.values())
        self.length = min(self.count, max(1, CHUNK_BYTES // largest))
        self.arrays, self.buffers = {}, {}
        found = known_velocities({name: first.attrs[field] for field, name in names.items()})
        declare = found != {names[field]: along for field, along in velocity.items()}
        for name, values in first.fields.items():
            attrs = labels(name, names[name], first.attrs[name])
            if declare and name in velocity:
                attrs["velocity_component"] = velocity[name]
            if space.scattered:
                attrs["coordinates"] = " ".join(name for name in coords if name != "time")
            self.buffers[name] = np.empty((self.length, *space.shape), values.dtype)
            self.arrays[name] = self.group.create_array(
                on_disk[names[name]],
                shape=(self.count, *space.shape),
                chunks=self.buffers[name].shape,
                dtype=values.dtype,
                fill_value=np.nan,
                compressors=_CODEC,
                dimension_names=["time", *(on_disk.get(dim, dim) for dim in space.dims)],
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
