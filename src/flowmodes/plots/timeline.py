"""The time axis of a figure, whatever the record's time coordinate is, and for several cases."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from flowmodes.metrics.cases import case_slices, split_names
from flowmodes.metrics.sampling import numeric_time
from flowmodes.plots.cases import Cases
from flowmodes.plots.results import Results
from flowmodes.plots.style import GREY, ORANGE, SKY, label

MOST_POINTS = 3000
MOST_TICKS = 10
SHADES = {"val": SKY, "test": ORANGE, "gap": GREY}


def time_axis(time: xr.DataArray) -> tuple[np.ndarray, str]:
    """Where each snapshot goes, and the axis label."""
    if time.dtype.kind == "M":
        return time.values, label(time)
    time = numeric_time(time)
    return time.values, "snapshot" if time.attrs["units"] == "snapshot" else label(time)


def moment(results: xr.Dataset, index: int) -> str:
    """A snapshot's case and time, in words."""
    time = results["time"]
    if time.dtype.kind in "iufm":
        time = numeric_time(time)
        text = f"t = {time.values[index]:.6g} {time.attrs['units']}".strip()
    else:
        text = str(time.to_index()[index])
    cases = case_slices(results)
    name = next(name for name, part in cases.items() if part.start <= index < part.stop)
    return f"{name}, {text}" if name else text


def thinned(
    times: np.ndarray, values: np.ndarray, most: int = MOST_POINTS
) -> tuple[np.ndarray, np.ndarray]:
    """A long series cut down to the extremes of each stretch, which draw the same line."""
    size = 2 * len(values) // most
    if size < 4:
        return times, values
    whole = len(values) // size * size
    stretches, starts = np.nan_to_num(values[:whole]).reshape(-1, size), np.arange(0, whole, size)
    kept = np.unique([*starts + stretches.argmin(1), *starts + stretches.argmax(1)])
    kept = np.append(kept, np.arange(whole, len(values)))
    return times[kept], values[kept]


class Timeline:
    """A run's snapshots along an axis. Several cases lie side by side, and no line joins them."""

    def __init__(self, run: Results) -> None:
        self.run, self.cases = run, Cases(run)
        self.places, self.name = time_axis(run.modes["time"])
        if self.cases.several:
            self.name = "the snapshots of each case in turn"
            self.places, start = np.empty(len(self.places)), 0
            for part in self.cases.parts.values():
                self.places[part] = start + np.arange(part.stop - part.start)
                start += part.stop - part.start

    def plot(self, axes: Axes, values: np.ndarray, by_case: bool = False, **style: Any) -> None:
        """Draw a value for each snapshot. `by_case` gives each of several cases its colour."""
        if not self.cases.several:
            axes.plot(*thinned(self.places, values), **style)
            return
        most = max(4, MOST_POINTS // len(self.cases.parts))
        parts = self.cases.parts.values()
        lines = [np.column_stack(thinned(self.places[part], values[part], most)) for part in parts]
        style |= {"color": self.cases.colours} if by_case else {}
        axes.add_collection(LineCollection(lines, **style))
        axes.autoscale_view()

    def mark(self, axes: Axes, shade: bool = True) -> None:
        """Label the axis, and shade test, the gaps and a blocked val."""
        axes.set(xlabel=self.name, xmargin=0)
        if shade:
            self._shade(axes)
        if self.cases.several:
            parts = self.cases.parts
            starts = [self.places[part.start] - 0.5 for part in parts.values()]
            if len(parts) <= 3 * MOST_TICKS:
                span = axes.get_xaxis_transform()
                axes.vlines(starts[1:], 0, 1, "black", linewidth=0.5, transform=span)
            # Evenly along the axis, so that the names of short cases do not run into each other.
            ticks, names, apart = [-math.inf], [], len(self.places) / MOST_TICKS
            for name, part in parts.items():
                if (middle := self.places[part].mean()) - ticks[-1] >= apart:
                    ticks.append(middle)
                    names.append(self.cases.title(name, 11, "\n"))
            axes.set_xticks(ticks[1:], names)

    def _shade(self, axes: Axes) -> None:
        splits = split_names(self.run.modes)
        if self.run.metrics["data"]["split"] == "random":  # val lies among the training snapshots
            splits = np.where(splits == "val", "train", splits)
        spans: dict[str, list[tuple[float, float]]] = {}
        for part in self.cases.parts.values():
            places, own = np.asarray(axes.convert_xunits(self.places[part]), float), splits[part]
            starts = np.flatnonzero(np.append(True, own[1:] != own[:-1]))
            inner = (places[starts[1:] - 1] + places[starts[1:]]) / 2
            margin = self.cases.several / 2
            bounds = [places[0] - margin, *inner, places[-1] + margin]
            for split, low, high in zip(own[starts], bounds, bounds[1:], strict=False):
                spans.setdefault(split, []).append((low, high - low))
        style: Any = {"alpha": 0.2, "linewidth": 0, "transform": axes.get_xaxis_transform()}
        style["snap"] = False  # or the thin spans of many cases would come and go with the pixels
        for split in filter(spans.__contains__, SHADES):
            axes.broken_barh(spans[split], (0, 1), color=SHADES[split], label=split, **style)


def per_snapshot(values: xr.DataArray) -> np.ndarray:
    """(time,): the mean over those of a snapshot's planes or profiles that have a value."""
    return values.astype(float).mean([dim for dim in values.dims if dim != "time"]).values
