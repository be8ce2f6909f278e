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
    # A share of the mean spacing, or where there are very many points, of the extent.
    tolerance = np.ptp(wanted) * max(ROUNDING / wanted.size, 1e-5)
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
    for name in dict.fromkeys([*layout.axes, *(str(place.name) for place in layout.places)]):
        wanted = layout.grid[name]
        if name not in dataset.variables or dataset[name].dtype.kind not in "iuf":
            continue
        if set(dataset[name].dims) != set(wanted.dims):
            raise _another_grid(f"its {name} lies on other axes")
        found = dataset[name].transpose(*wanted.dims).values
        if _same(found, wanted.values):
            continue
        if layout.is_scattered or wanted.ndim > 1 or not _same(found[::-1], wanted.values):
            raise _another_grid(
                f"its {name} values ({found.flat[0]:g} to {found.flat[-1]:g}) differ from the "
                f"run's ({wanted.values.flat[0]:g} to {wanted.values.flat[-1]:g})"
            )
        turned = {wanted.dims[0]: slice(None, None, -1)}
        dataset, packed = dataset.isel(turned), packed.isel(turned)
    return packed
