"""Times as numbers, and series on evenly spaced times."""

import numpy as np
import xarray as xr

UNEVEN = 0.02  # of the time step
# A record whose longest step is at most this many usual ones is interpolated to even steps.
LONGEST_STEP = 3.5


def numeric_time(time: xr.DataArray) -> xr.DataArray:
    """Dates and durations become seconds from the first, and labels are counted."""
    if time.dtype.kind in "mM":
        values, units = (time.values - time.values[0]) / np.timedelta64(1, "s"), "s"
    elif time.dtype.kind in "iuf" and np.isfinite(time.values).all():
        values, units = time.values.astype(float), str(time.attrs.get("units", ""))
    else:
        values, units = np.arange(len(time), dtype=float), "snapshot"
    return xr.DataArray(values, name="time", attrs={"units": units})


def bracketed(units: str) -> str:
    """Ready to be raised to a power, or divided by."""
    return units if units.isidentifier() else f"({units})"


def frequency_units(time: xr.DataArray) -> str:
    units = numeric_time(time).attrs["units"]
    above, _, below = units.partition("/")
    inverse = (
        f"{below}/{above}"
        if above.isidentifier() and below.isidentifier()
        else f"1/{bracketed(units)}"
    )
    return {"": "", "s": "Hz", "seconds": "Hz"}.get(units, inverse)


def even_series(times: np.ndarray, values: np.ndarray) -> tuple[float, np.ndarray] | None:
    """A time step, and the values (time, series) at that step; None if the times are too uneven.

    Missing values, dropped frames and a varying step are bridged by straight lines.
    """
    steps = np.diff(times)
    if not len(steps) or steps.min() <= 0 or steps.max() > LONGEST_STEP * np.median(steps):
        return None
    values, known = values.astype(float), np.isfinite(values)
    is_even = np.ptp(steps) <= 2 * UNEVEN * steps.mean()
    if is_even and known.all():
        return float(steps.mean()), values
    count = len(times) if is_even else round(np.ptp(times) / np.median(steps)) + 1
    even = np.linspace(times[0], times[-1], count)
    columns = [
        np.interp(even, times[there], column[there]) if there.any() else 0 * even
        for column, there in zip(values.T, known.T, strict=True)
    ]
    return float(even[1] - even[0]), np.column_stack(columns)
