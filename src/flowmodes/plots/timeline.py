"""The time axis of a figure, whatever the record's time coordinate is."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from flowmodes.plots.results import Results, split_names
from flowmodes.plots.style import GREY, ORANGE, SKY, label

MOST_POINTS = 3000
UNEVEN = 0.02  # of the time step
SHADES = {"val": SKY, "test": ORANGE, "gap": GREY}


def _seconds(time: xr.DataArray) -> xr.DataArray:
    elapsed = (time.values - time.values[0]) / np.timedelta64(1, "s")
    return xr.DataArray(elapsed, name="time", attrs={"units": "s"})


def time_axis(time: xr.DataArray) -> tuple[np.ndarray, str]:
    """Where each snapshot goes, and the axis label."""
    if time.dtype.kind == "m":
        time = _seconds(time)
    if time.dtype.kind == "M" or (time.dtype.kind in "iuf" and np.isfinite(time.values).all()):
        return time.values, label(time)
    return np.arange(len(time)), "snapshot"


def time_step(time: xr.DataArray) -> tuple[float, str] | None:
    """The step of an evenly sampled record, with the unit of frequency."""
    time = _seconds(time) if time.dtype.kind in "mM" else time
    steps = np.diff(time_axis(time)[0].astype(float))
    if not len(steps) or steps.mean() <= 0 or np.ptp(steps) > 2 * UNEVEN * steps.mean():
        return None
    units = str(time.attrs.get("units", "")) if time.dtype.kind in "iuf" else "snapshot"
    inverse = f"1/{units}" if units.isalpha() else f"1/({units})"
    return float(steps.mean()), {"": "", "s": "Hz"}.get(units, inverse)


def thinned(times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A long series cut down to the extremes of each stretch, which draw the same line."""
    size = 2 * len(values) // MOST_POINTS
    if size < 4:
        return times, values
    whole = len(values) // size * size
    stretches, starts = np.nan_to_num(values[:whole]).reshape(-1, size), np.arange(0, whole, size)
    kept = np.unique([*starts + stretches.argmin(1), *starts + stretches.argmax(1)])
    kept = np.append(kept, np.arange(whole, len(values)))
    return times[kept], values[kept]


def shade_splits(axes: Axes, run: Results) -> None:
    """Shade test, the gaps and a blocked val. A random val lies among the training snapshots."""
    times = time_axis(run.modes["time"])[0]
    splits = split_names(run)[run.modes["split"].values]
    if run.metrics["data"]["split"] == "random":
        splits = np.where(splits == "val", "train", splits)
    starts = np.flatnonzero(np.append(True, splits[1:] != splits[:-1]))
    inner = times[starts[1:] - 1] + (times[starts[1:]] - times[starts[1:] - 1]) / 2
    bounds, seen = [times[0], *inner, times[-1]], set()
    for split, low, high in zip(splits[starts], bounds, bounds[1:], strict=False):
        if split in SHADES:
            name = "" if split in seen else split
            axes.axvspan(low, high, color=SHADES[split], alpha=0.2, linewidth=0, label=name)
            seen.add(split)
    axes.set_xmargin(0)


def per_snapshot(values: xr.DataArray) -> np.ndarray:
    """(time,): the mean over those of a snapshot's planes or profiles that have a value."""
    return values.astype(float).mean([dim for dim in values.dims if dim != "time"]).values
