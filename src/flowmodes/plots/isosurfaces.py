"""Isosurfaces of a profile mode's 3-D field g(y) s(x, z), in an oblique view.

A surface is a stack of wall-parallel contours, painted from the wall upwards. That needs no 3-D
library, hides what lies behind correctly, and stays sharp in a PDF.
"""

import math

import numpy as np
import xarray as xr
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.path import Path
from scipy import ndimage

from flowmodes.checks import whole_number
from flowmodes.errors import FlowmodesError
from flowmodes.plots.channel import checked_numbers, leading_variable, streak_mode
from flowmodes.plots.results import Modes
from flowmodes.plots.style import DIVERGING, GREY, WIDTH, StyledFigure, label, literal, styled

LAYERS, FEWEST_POINTS, MOST_POINTS = 24, 64, 160
DEPTH = np.array([0.5, 0.7])  # where a unit step along the span appears on the page


def wall_parallel_axes(modes: xr.Dataset) -> list[str]:
    """The sample axes with more than one point, the streamwise one first."""
    dims = [str(d) for d in modes["latents"].dims if d not in ("time", "wall", "mode")]
    return sorted((d for d in dims if modes.sizes[d] > 1), key=lambda d: d.lower() != "x")


def _resampled(plane: xr.DataArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Enough points for smooth contours, and no more than a page can show."""
    plane = plane.sortby(list(plane.dims))
    places = [np.linspace(0, n - 1, np.clip(n, FEWEST_POINTS, MOST_POINTS)) for n in plane.shape]
    values = ndimage.map_coordinates(plane.values, np.meshgrid(*places), mode="nearest")
    x, z = (
        np.interp(at, np.arange(plane.sizes[dim]), plane[dim].values)
        for at, dim in zip(places, plane.dims, strict=True)
    )
    return x, z - z[0], values


def _draw(axes: Axes, profile: xr.DataArray, plane: xr.DataArray, unit: float, span: str) -> None:
    """The surfaces where profile × plane equals ± the profile's peak; `plane` has unit variance."""
    x, z, values = _resampled(plane)
    x, z, y = unit * x, unit * z, unit * profile[profile.dims[0]].values
    shape = np.nan_to_num(profile.values / (np.nanmax(np.abs(profile.values)) or 1))
    reached = y[np.abs(shape) * max(np.abs(values).max(), 1) >= np.abs(shape).max()]
    layers, top = np.linspace(reached[0], reached[-1], LAYERS), y[-1]
    page = np.meshgrid(x, z)[0] + DEPTH[0] * z[:, None], np.meshgrid(x, DEPTH[1] * z)[1]
    contours = contour_generator(*page, values, fill_type="ChunkCombinedCode")
    paths, colours = [], []
    for index, (height, g) in enumerate(zip(layers, np.interp(layers, y, shape), strict=True)):
        for side in (-1, 1) if g else ():
            low, high = sorted([side / abs(g), side * math.inf])
            points, codes = contours.filled(low, high)[:2]
            if points[0] is not None:
                paths.append(Path(points[0] + [0, height], codes[0]))
                shade = 0.48 - 0.33 * index / LAYERS
                colours.append(DIVERGING(0.5 + side * np.sign(g) * shade))
    back = DEPTH * z[-1]
    floor = np.array([[x[0], 0], [x[-1], 0], back + [x[-1], 0], back + [x[0], 0]])  # noqa: RUF005
    axes.fill(*floor.T, facecolor="#f2f2f2", edgecolor=GREY, linewidth=0.5, zorder=0)
    axes.add_collection(PathCollection(paths, facecolors=colours, linewidths=0), autolim=False)
    axes.set(xlim=(x[0], x[-1] + back[0]), ylim=(0, top + back[1]), aspect="equal", anchor="S")
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines["bottom"].set_bounds(x[0], x[-1])
    axes.spines["left"].set_bounds(0, top)
    axes.set_xticks([tick for tick in axes.get_xticks() if x[0] <= tick <= x[-1]])
    digit = 10 ** math.floor(math.log10(top))
    tick = top // digit * digit
    axes.set_yticks([0, tick], ["0", f"{tick:g}"])
    for text, place in {span: floor[1:3].mean(0), f"{z[-1]:.3g}": floor[2]}.items():
        axes.annotate(
            text, place, (3, -6), textcoords="offset points", annotation_clip=False, size=7
        )


@styled()
def isosurfaces(modes: xr.Dataset, numbers: Modes = None, time: int = 0) -> Figure:
    """Modes' fields at the lower wall in snapshot `time` (Figures 5 and 7 of Wu and He).

    Red is faster than the mean and blue slower, by the mode's largest rms. Paler is higher.
    """
    numbers, variable = checked_numbers(modes, numbers, streak_mode(modes)), leading_variable(modes)
    whole_number("time", time, -modes.sizes["time"], modes.sizes["time"] - 1)
    dims = wall_parallel_axes(modes)
    if len(dims) != 2:
        raise FlowmodesError("Isosurfaces need profiles on a grid with two wall-parallel axes.")
    profiles = modes[f"mode_{variable}"]
    y = profiles[profiles.dims[-1]]
    plus = "y_plus" in modes.coords
    unit = float(modes["y_plus"][-1] / y[-1]) if plus else 1.0
    names = [f"{literal(a, 12)}⁺" if plus else label(modes[a]) for a in (dims[0], y.name, dims[1])]

    columns = min(2, len(numbers))
    rows = math.ceil(len(numbers) / columns)
    length, depth = (unit * np.ptp(modes[dim].values) for dim in dims)
    aspect = (unit * float(y[-1]) + DEPTH[1] * depth) / (length + DEPTH[0] * depth)
    height = rows * (float(np.clip(aspect * (WIDTH / columns - 0.9), 0.6, 3)) + 0.7)
    figure = StyledFigure((WIDTH, height))
    box = {"left": 0.08, "right": 0.95, "bottom": 0.42 / height, "top": 1 - 0.25 / height}
    grid = figure.add_gridspec(rows, columns, wspace=0.28, hspace=0.55, **box)
    for index, number in enumerate(numbers):
        axes, profile = figure.add_subplot(grid[index]), profiles.sel(mode=number)
        latent = modes["latents"].sel(mode=number).isel(time=time, wall=0).transpose(*dims)
        plane = latent.fillna(0) / modes["variance"].sel(mode=number) ** 0.5
        _draw(axes, profile, plane, unit, names[2])
        level = f"{float(np.abs(profile).max()):.2g} {profiles.attrs.get('units', '')}".strip()
        axes.set_title(literal(f"Mode {number}: {variable} = ±{level}"))
        axes.set(xlabel=names[0], ylabel=names[1])
    return figure
