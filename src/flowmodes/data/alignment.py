"""Checks that other snapshots lie on a run's grid, and reads them in its order."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from torch import Tensor

from flowmodes.data.grid import ROUNDING
from flowmodes.data.layout import Layout
from flowmodes.data.reader import BLOCK_BYTES, Reader
from flowmodes.data.scaling import Scaling
from flowmodes.data.store import Source, Stamp, open_store
from flowmodes.data.survey import streamed_samples
from flowmodes.data.variables import choose_variables
from flowmodes.data.weights import positions
from flowmodes.errors import FlowmodesError


def _another_grid(reason: str) -> FlowmodesError:
    return FlowmodesError(
        f"The data is on another grid than the run: {reason}. Interpolate it first."
    )


def _same(found: np.ndarray, wanted: np.ndarray, is_axis: bool) -> bool:
    """Whether the points lie within a fraction of a cell, or differ by float32's rounding."""
    extent = np.nanmax(wanted) - np.nanmin(wanted)
    # A share of the mean spacing, or where there are very many points, of the extent.
    tolerance = extent * max(ROUNDING / wanted.size, 1e-5) if extent else 1e-7 * np.abs(wanted)
    if is_axis and extent:
        tolerance = np.minimum(tolerance, np.abs(np.gradient(wanted)) / 4)
    pairs = [(found, wanted), (found, wanted.astype("f4")), (found.astype("f4"), wanted)]
    return any(np.isclose(a, b, rtol=0, atol=tolerance, equal_nan=True).all() for a, b in pairs)


def align(dataset: xr.Dataset, packed: xr.Dataset, layout: Layout) -> xr.Dataset:
    """Return `packed`, the stored form of `dataset`, with any reversed axis turned round."""
    if not dataset.sizes["time"]:
        raise FlowmodesError("The data has no snapshots.")
    dataset = layout.our_names(dataset)
    for name in choose_variables(dataset, list(layout.variables)):
        axes = [str(dim) for dim in dataset[name].dims if dim != "time"]
        if set(axes) != set(layout.axes):
            raise _another_grid(
                f"{name} has the axes {', '.join(axes)}, not {', '.join(layout.axes)}"
            )
        units, trained = dataset[name].attrs.get("units"), layout.variables[name].get("units")
        if units and trained and str(units) != trained:
            raise FlowmodesError(
                f"{name} is in {units}, but the run's is in {trained}. Convert it."
            )
    for axis in layout.axes:
        if dataset.sizes[axis] != (size := layout.grid.sizes[axis]):
            raise _another_grid(f"{axis} has {dataset.sizes[axis]} points, not {size}")
    for name in [*layout.axes, *positions(layout.grid, layout.radial_axis)]:
        wanted = layout.grid[name]
        if name not in dataset.variables or dataset[name].dtype.kind not in "iuf":
            continue
        if set(dataset[name].dims) != set(wanted.dims):
            raise _another_grid(f"its {name} lies on other axes")
        found = dataset[name].transpose(*wanted.dims).values.astype(float)
        is_axis = wanted.ndim == 1 and not layout.is_scattered
        if _same(found, wanted.values, is_axis):
            continue
        if not is_axis or not _same(found[::-1], wanted.values, is_axis):
            raise _another_grid(
                f"its {name} values ({found.flat[0]:.9g} to {found.flat[-1]:.9g}) differ from the "
                f"run's ({wanted.values.flat[0]:.9g} to {wanted.values.flat[-1]:.9g})"
            )
        axis, back = str(wanted.dims[0]), slice(None, None, -1)
        dataset, packed = dataset.isel({axis: back}), packed.isel({layout.store_name(axis): back})
    return packed


class Snapshots:
    """Any record on a run's grid, as that run's scaled samples."""

    def __init__(self, source: Source, layout: Layout, scaling: Scaling) -> None:
        dataset, self._stamp = open_store(source), Stamp(source)
        self.time = xr.Variable("time", dataset["time"].values, dataset["time"].attrs)
        stored = align(dataset, open_store(source, packed=True), layout)
        reader = Reader(stored, layout, np.arange(len(self.time)))
        self._samples = streamed_samples(reader, reader.spans(64 * BLOCK_BYTES), scaling, gaps=True)

    def blocks(self) -> Iterator[Tensor]:
        """The samples of some whole snapshots at a time, with NaN where values are missing."""
        yield from map(self._samples.load, range(len(self._samples.edges) - 1))
        self._stamp.check()
