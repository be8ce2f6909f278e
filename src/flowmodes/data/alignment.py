"""Checks that records lie on a layout's grid, and reads them in its order."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from torch import Tensor

from flowmodes.data.grid import ROUNDING
from flowmodes.data.layout import Layout
from flowmodes.data.reader import BLOCK_BYTES, Reader
from flowmodes.data.record import Record, joined_time, naming, open_records
from flowmodes.data.scaling import Scaling
from flowmodes.data.sources import named_sources
from flowmodes.data.store import Sources, Stamp
from flowmodes.data.survey import streamed_samples
from flowmodes.data.variables import choose_variables
from flowmodes.data.weights import positions
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.cases import case_slices


def _same(found: np.ndarray, wanted: np.ndarray, is_axis: bool) -> bool:
    """Whether the points lie within a fraction of a cell, or differ by float32's rounding."""
    extent = np.nanmax(wanted) - np.nanmin(wanted)
    # A share of the mean spacing, or where there are very many points, of the extent.
    tolerance = extent * max(ROUNDING / wanted.size, 1e-5) if extent else 1e-7 * np.abs(wanted)
    if is_axis and extent:
        tolerance = np.minimum(tolerance, np.abs(np.gradient(wanted)) / 4)
    pairs = [(found, wanted), (found, wanted.astype("f4")), (found.astype("f4"), wanted)]
    return any(np.isclose(a, b, rtol=0, atol=tolerance, equal_nan=True).all() for a, b in pairs)


def _align(record: Record, layout: Layout, like: str) -> Record:
    def another_grid(reason: str) -> FlowmodesError:
        return FlowmodesError(
            f"The data is on another grid than {like}: {reason}. Interpolate it first."
        )

    dataset = packed = record.packed
    if not dataset.sizes["time"]:
        raise FlowmodesError("The data has no snapshots.")
    dataset = layout.our_names(dataset)
    for name in choose_variables(dataset, list(layout.variables)):
        axes = [str(dim) for dim in dataset.variables[name].dims if dim != "time"]
        if set(axes) != set(layout.axes):
            raise another_grid(
                f"{name} has the axes {', '.join(axes)}, not {', '.join(layout.axes)}"
            )
        units, trained = (
            dataset.variables[name].attrs.get("units"),
            layout.variables[name].get("units"),
        )
        if units and trained and str(units) != trained:
            raise FlowmodesError(f"{name} is in {units}, but in {trained} in {like}. Convert it.")
    for axis in layout.axes:
        if dataset.sizes[axis] != (size := layout.grid.sizes[axis]):
            raise another_grid(f"{axis} has {dataset.sizes[axis]} points, not {size}")
    for name in [*layout.axes, *positions(layout.grid, layout.radial_axis)]:
        wanted, given = layout.grid.variables[name], dataset.variables.get(name)
        if given is None or given.dtype.kind not in "iuf" or given.equals(wanted):
            continue
        if set(given.dims) != set(wanted.dims):
            raise another_grid(f"its {name} lies on other axes")
        found = given.transpose(*wanted.dims).values.astype(float)
        is_axis = wanted.ndim == 1 and not layout.is_scattered
        if _same(found, wanted.values, is_axis):
            continue
        if not is_axis or not _same(found[::-1], wanted.values, is_axis):
            raise another_grid(
                f"its {name} values ({found.flat[0]:.9g} to {found.flat[-1]:.9g}) differ from "
                f"{wanted.values.flat[0]:.9g} to {wanted.values.flat[-1]:.9g}"
            )
        axis, back = str(wanted.dims[0]), slice(None, None, -1)
        dataset, packed = dataset.isel({axis: back}), packed.isel({layout.store_name(axis): back})
    return replace(record, packed=packed)


def aligned(records: list[Record], layout: Layout, like: str) -> list[Record]:
    """The records, with any reversed axis of `packed` turned round. `like` has the `layout`."""
    found = []
    for record in records:
        with naming(record.name):
            found.append(_align(record, layout, like))
    return found


class Snapshots:
    """Any record or cases on a run's grid, as that run's scaled samples."""

    def __init__(self, source: Sources, layout: Layout, scaling: Scaling, case_axis: Any) -> None:
        sources, self.layout = named_sources(source), layout
        records = open_records(sources, case_axis, list(map(layout.store_name, layout.axes)))
        self._stamp, records = Stamp(*sources.values()), aligned(records, layout, "the run")
        times = [np.arange(record.packed.sizes["time"]) for record in records]
        self.coords, reader = joined_time(records, times), Reader(records, layout, times)
        self.cases = case_slices(xr.Dataset(coords=self.coords))
        self.samples = streamed_samples(reader, reader.spans(64 * BLOCK_BYTES), scaling, gaps=True)

    def blocks(self) -> Iterator[Tensor]:
        """The samples of some whole snapshots at a time, with NaN where values are missing."""
        yield from map(self.samples.load, range(len(self.samples.edges) - 1))
        self._stamp.check()
