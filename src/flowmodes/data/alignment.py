"""Checks that other snapshots lie on a run's grid, and puts them in its order."""

import numpy as np
import xarray as xr

from flowmodes.data.grid import ROUNDING
from flowmodes.data.layout import Layout
from flowmodes.data.variables import choose_variables
from flowmodes.errors import FlowmodesError


def _another_grid(reason: str) -> FlowmodesError:
    return FlowmodesError(
        f"The data is on another grid than the run: {reason}. Interpolate it first."
    )


def _same(found: np.ndarray, wanted: np.ndarray) -> bool:
    spacing = np.abs(np.diff(np.unique(wanted)))
    tolerance = ROUNDING * np.median(spacing) if len(spacing) else 0
    return bool(np.allclose(found, wanted, rtol=1e-6, atol=tolerance, equal_nan=True))


def align(dataset: xr.Dataset, packed: xr.Dataset, layout: Layout) -> xr.Dataset:
    """Return `packed`, the stored form of `dataset`, with any reversed axis turned round."""
    if not dataset.sizes["time"]:
        raise FlowmodesError("The data has no snapshots.")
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
    for name in [*layout.axes, *("xyz" if layout.is_scattered else "")]:
        if (
            name not in dataset.variables
            or name not in layout.grid
            or dataset[name].dtype.kind not in "iuf"
        ):
            continue
        found, wanted = dataset[name].values, layout.grid[name].values
        if _same(found, wanted):
            continue
        if layout.is_scattered or not _same(found[::-1], wanted):
            raise _another_grid(
                f"its {name} values ({found[0]:g} to {found[-1]:g}) differ from the run's "
                f"({wanted[0]:g} to {wanted[-1]:g})"
            )
        packed = packed.isel({name: slice(None, None, -1)})
    return packed
