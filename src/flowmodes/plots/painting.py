"""One panel's content: pixels, filled contours or a line, and streamlines or vectors on top."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap, Normalize
from scipy.interpolate import RegularGridInterpolator

from flowmodes.checks import number, one_of, whole_number
from flowmodes.errors import FlowmodesError
from flowmodes.plots.geometry import View, edges
from flowmodes.plots.style import BLACK, BLUE, DIVERGING, GREY, SEQUENTIAL

BANDS = 15  # an odd number, so that zero lies within one
OVERLAYS = ("streamlines", "vectors")
# In inches.
ARROW_SPACING, STREAMLINE_SPACING, STREAMLINE_CELL = 0.11, 0.085, 0.008


class Look(TypedDict, total=False):
    """The options of every figure of fields."""

    cmap: str | Colormap | None
    limits: float | tuple[float, float] | None  # of the colours; one number stands for ± it
    contours: bool | int  # filled contours in place of pixels, or how many bands of them
    overlay: str | None  # "streamlines" or "vectors"


def peak(values: np.ndarray, percentile: float = 100) -> float:
    size = np.abs(values[np.isfinite(values)])
    return float(np.percentile(size, percentile) or size.max()) if size.size else 0.0


def _limits(given: Any) -> tuple[float, float]:
    ends = [number("limits", end, -np.inf) for end in np.ravel(given).tolist()]
    ends = [-ends[0], ends[0]] if len(ends) == 1 else ends
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise FlowmodesError(f"limits must be (low, high), or one positive number; not {given!r}.")
    return ends[0], ends[1]


def _colours(cmap: str | Colormap | None, low: float, high: float, pale: bool) -> Colormap:
    """By default zero is white. `pale` omits the darkest colours, which hide black lines."""
    if cmap is None:
        shades = np.linspace(0, 1, 255) * (0.7 if pale else 1)
        if not low < 0 < high:
            return ListedColormap(SEQUENTIAL(shades))
        signed = np.linspace(low, high, 255) / max(-low, high)
        return ListedColormap(DIVERGING(0.5 + signed * shades[-1] / 2))
    if not isinstance(cmap, Colormap) and str(cmap) not in mpl.colormaps:
        raise FlowmodesError(f"cmap must be one of matplotlib's, such as viridis; not {cmap!r}.")
    return mpl.colormaps.get_cmap(cmap)


def _even_velocity(
    view: View, velocity: Mapping[str, xr.DataArray], across: np.ndarray, up: np.ndarray
) -> list[np.ndarray]:
    """The components across and up, on an even grid, as matplotlib needs them."""
    if view.up is None or not {view.across.name, view.up.name} <= set(velocity):
        raise FlowmodesError(
            "Streamlines and vectors need a plane and both of the velocity components in it, "
            "such as u and v on x and y."
        )
    places = np.stack(np.meshgrid(up, across, indexing="ij"), -1)
    both = np.stack([view.of(velocity[str(axis.name)]) for axis in (view.across, view.up)], -1)
    points = view.up.values, view.across.values
    even = RegularGridInterpolator(points, both.astype(float), bounds_error=False)(places)
    return [np.ma.masked_invalid(even[..., index]) for index in (0, 1)]


@dataclass(frozen=True)
class Painter:
    """Draws the panels of one figure alike."""

    view: View
    norm: Normalize
    colours: Colormap
    levels: np.ndarray | None
    overlay: str | None

    @classmethod
    def of(cls, view: View, pictures: list[np.ndarray], centred: bool, look: Look) -> "Painter":
        for name in look:
            one_of("Each option", name, Look.__annotations__)
        values = np.concatenate([picture.ravel() for picture in pictures])
        finite, given = values[np.isfinite(values)], look.get("limits")
        most = 100 if view.up is None else 99.8  # a few extreme points would wash out a picture
        if given is not None:
            low, high = _limits(given)
        elif not centred and finite.size and np.ptp(finite):
            low, high = np.percentile(finite, [100 - most, most])
            low, high = (low, high) if low < high else (finite.min(), finite.max())
        else:
            high = peak(finite, most) or 1
            low = -high
        levels, overlay = None, look.get("overlay")
        if contours := look.get("contours"):
            bands = BANDS if contours is True else whole_number("contours", contours, 2, 256)
            levels = np.linspace(low, high, bands + 1)
        overlay = overlay and one_of("overlay", overlay, OVERLAYS)
        colours = _colours(look.get("cmap"), low, high, bool(overlay))
        return cls(view, Normalize(low, high), colours.with_extremes(bad=GREY), levels, overlay)

    def paint(self, axes: Axes, values: np.ndarray, behind: xr.DataArray | None = None) -> Any:
        """Returns what a colour bar needs; None for a line."""
        view = self.view
        if view.up is None:
            return self._line(axes, values, behind)
        across, up, masked = view.across.values, view.up.values, np.ma.masked_invalid(values)
        style: Any = {"cmap": self.colours, "norm": self.norm}
        if self.levels is None or min(values.shape) < 2:
            return axes.pcolorfast(edges(across), edges(up), masked, **style)
        axes.set(facecolor=GREY, xlim=(across[0], across[-1]), ylim=(up[0], up[-1]))
        return axes.contourf(across, up, masked, self.levels, extend="both", **style)

    def _line(self, axes: Axes, values: np.ndarray, behind: xr.DataArray | None) -> None:
        across = self.view.across
        if behind is not None:
            axes.plot(across.values, self.view.of(behind), color=GREY, linewidth=0.7)
        axes.axhline(0, color=GREY, linewidth=0.4)
        axes.plot(across.values, values, color=BLUE, marker="." if len(values) < 12 else "")
        low, high = np.array([self.norm.vmin, self.norm.vmax], float)
        axes.set(ylim=(low - 0.05 * (high - low), high + 0.05 * (high - low)), xmargin=0)
        if across.name == "y_plus":
            axes.set_xscale("log")

    def draw_flow(
        self, axes: Axes, velocity: Mapping[str, xr.DataArray], size: tuple[float, float]
    ) -> None:
        """The overlay, on a panel of `size` inches. Each panel's arrows have their own scale."""
        if not self.overlay:
            return
        view, limits = self.view, {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
        arrows = self.overlay == "vectors"
        counts = (np.array(size) / (ARROW_SPACING if arrows else STREAMLINE_CELL)).clip(3)
        across, up = (
            np.linspace(axis.values[0], axis.values[-1], int(count) + 2)[1:-1]
            for axis, count in zip([view.across, view.axes[0]], counts, strict=True)
        )
        u, v = _even_velocity(view, velocity, across, up)
        if not (fastest := peak(np.ma.filled(np.hypot(u, v), np.nan), 98)):
            return
        if arrows:
            style: Any = {"angles": "xy", "units": "inches", "width": 0.005, "headwidth": 4}
            scale = fastest / (1.2 * ARROW_SPACING)
            axes.quiver(across, up, u, v, scale=scale, pivot="mid", minlength=0, **style)
        else:
            density: Any = (np.array(size) / STREAMLINE_SPACING / 30).clip(0.1)
            style = {"color": BLACK, "linewidth": 0.4, "arrowsize": 0.5, "density": density}
            axes.streamplot(across, up, u / fastest, v / fastest, **style)
        axes.set(**limits)
