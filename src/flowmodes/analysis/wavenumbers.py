"""Energy by wavenumber, along an evenly spaced axis."""

from dataclasses import dataclass

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from flowmodes.data.grid import is_uniform
from flowmodes.data.layout import Layout
from flowmodes.data.weights import positions
from flowmodes.metrics.sampling import bracketed

MIN_POINTS = 8


def _longest_run(there: np.ndarray) -> slice:
    starts, stops = np.flatnonzero(np.diff(there, prepend=False, append=False)).reshape(-1, 2).T
    longest = (stops - starts).argmax()
    return slice(int(starts[longest]), int(stops[longest]))


def _clear_stretch(valid: np.ndarray) -> slice:
    """Half or more of the last axis, along which as many lines as possible meet no solid."""
    open_lines = valid.reshape(-1, valid.shape[-1]).sum(0)
    for share in (1, 0.9, 0.7, 0.5, 0.2):
        part = _longest_run(open_lines >= share * open_lines.max())
        if part.stop - part.start >= max(MIN_POINTS, len(open_lines) / 2):
            break
    return part


def _bridged(lines: Tensor) -> Tensor:
    """Each missing value becomes the mean of its neighbours: a zero would add small scales."""
    for _ in range(3):
        padded = torch.nn.functional.pad(lines, (1, 1), value=torch.nan)
        around = torch.stack([padded[..., :-2], padded[..., 2:]]).nanmean(0)
        lines = torch.where(lines.isnan(), around, lines)
    return lines.nan_to_num(0)


@dataclass(frozen=True)
class Wavenumbers:
    """The spectrum of scaled samples, averaged over the grid lines that meet no solid."""

    axis: xr.DataArray  # the stretch that is transformed
    dim: int  # counted from the end
    part: slice
    taper: Tensor  # the window, and each line's weight; the axis is last

    @classmethod
    def of(cls, layout: Layout, weight: Tensor) -> "Wavenumbers | None":
        """Along a periodic axis, or else x, or else the longest. `weight` is (*features)."""
        grid, axes = layout.grid, layout.feature_axes
        if layout.is_scattered or layout.is_profiles:
            return None
        curved = {dim for name in positions(grid, layout.radial_axis) for dim in grid[name].dims}
        even = [
            a for a in axes if is_uniform(grid[a].values) and a not in {*curved, layout.radial_axis}
        ]
        even.sort(key=lambda a: (a not in layout.periodic, a.lower() != "x", -grid.sizes[a]))
        for name in even:
            dim = axes.index(name) - len(axes)
            sizes = weight.movedim(dim, -1).numpy()
            part = _clear_stretch(sizes > 0)
            sizes, count = sizes[..., part], part.stop - part.start
            lines = sizes.mean(-1, keepdims=True) * (sizes > 0).all(-1, keepdims=True)
            if count >= MIN_POINTS and lines.any():
                periodic = name in layout.periodic and count == grid.sizes[name]
                window = np.ones(count) if periodic else np.hanning(count + 1)[:-1] ** 2
                squares = window / window.mean() * lines / lines.sum() / np.where(sizes, sizes, 1)
                return cls(grid[name][part], dim, part, torch.tensor(np.sqrt(squares)).float())
        return None

    def power(self, x: Tensor, gaps: bool) -> Tensor:
        """(wavenumber,): summed over the samples and channels of x."""
        lines = x.movedim(self.dim, -1)[..., self.part]
        waves = torch.fft.rfft((_bridged(lines) if gaps else lines) * self.taper)
        return torch.view_as_real(waves).square_().flatten(0, -3).sum(0).sum(1)

    def coordinate(self) -> xr.Variable:
        """2π over the wavelength."""
        points, units = self.axis.values, self.axis.attrs.get("units")
        values = 2 * np.pi * np.fft.rfftfreq(len(points), np.ptp(points) / (len(points) - 1))
        attrs = {"axis": str(self.axis.name), "stretch": [float(points.min()), float(points.max())]}
        attrs |= {"units": f"1/{bracketed(units)}"} if units else {}
        return xr.Variable("wavenumber", values, attrs)

    def density(self, power: np.ndarray) -> np.ndarray:
        """One-sided, so that its sum times the step in wavenumber is the mean square."""
        count, index = len(self.axis), np.arange(power.shape[-1])
        return power * (1 + (2 * index % count > 0)) / count**2 / self.coordinate().values[1]
