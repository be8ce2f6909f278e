"""A table of fields with shared axes and one colour bar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from flowmodes.errors import FlowmodesError
from flowmodes.plots.geometry import View, Window, edges, view_of
from flowmodes.plots.style import (
    BLACK,
    DIVERGING,
    GREY,
    SEQUENTIAL,
    WIDTH,
    StyledFigure,
    label,
    wrapped,
)

# In inches. Margins are fixed, since a layout engine takes longer than all the drawing.
LEFT, RIGHT, BOTTOM, GAP, LINE, LETTER = 0.65, 0.8, 0.45, 0.12, 0.135, 0.066
TALLEST, NARROWEST = 1.9, 0.95
# Flatter or taller pictures than these would be unreadable, so they are stretched.
ASPECTS = (1 / 16, 4)
TICK_STEPS = [1, 2, 5, 10]


@dataclass(frozen=True)
class Panel:
    title: str
    field: xr.DataArray
    behind: xr.DataArray | None = None  # for a line: the one to compare it with


Table = Sequence[Sequence[Panel | None]]


def strength(fields: Sequence[xr.DataArray]) -> xr.DataArray:
    """The fields' sum of squares, at each point."""
    first = fields[0]
    for field in fields:
        if dict(field.sizes) != dict(first.sizes):
            raise FlowmodesError("Fields that are drawn together must lie on one grid.")
    total = sum(np.nan_to_num(field.transpose(*first.dims).values) ** 2 for field in fields)
    return first.copy(data=total)


def _peak(values: np.ndarray, percentile: float = 100) -> float:
    size = np.abs(values[np.isfinite(values)])
    return float(np.percentile(size, percentile) or size.max()) if size.size else 0.0


def _aspect(view: View) -> tuple[float, bool]:
    """A panel's height over its width, and whether that is the true ratio."""
    if view.up is None:
        return 0.4, True
    true = np.ptp(edges(view.up.values)) / np.ptp(edges(view.across.values))
    return float(np.clip(true, *ASPECTS)), ASPECTS[0] <= true <= ASPECTS[1]


def _draw(axes: Axes, view: View, values: np.ndarray, norm: Normalize, colours: Any) -> Any:
    if view.up is not None:
        bounds = edges(view.across.values), edges(view.up.values)
        return axes.pcolorfast(*bounds, np.ma.masked_invalid(values), cmap=colours, norm=norm)
    axes.axhline(0, color=GREY, linewidth=0.4)
    axes.plot(view.across.values, values, marker="." if len(values) < 12 else "")
    low, high = np.array([norm.vmin, norm.vmax], float)
    axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
    axes.set_xmargin(0)
    if view.across.name == "y_plus":
        axes.set_xscale("log")
    return None


def _label_axes(axes: Axes, view: View, size: tuple[float, float], left: bool, low: bool) -> None:
    # Ticks are the dearest part of a panel, so only the outer ones have them.
    axes.xaxis.set_visible(low)
    axes.yaxis.set_visible(left)
    axes.set_ylabel("" if view.up is None else label(view.up))
    axes.yaxis.set_major_locator(MaxNLocator(max(2, int(size[1] / 0.25)), steps=TICK_STEPS))
    if axes.get_xscale() == "log":
        axes.set_xlabel("$y^+$")
    elif low:
        start, end = axes.get_xlim()
        locator = MaxNLocator(max(4, int(size[0] / 0.4)), steps=TICK_STEPS)
        # A label at the right edge would touch the next panel's first.
        last = end - (end - start) * GAP / 2 / size[0]
        axes.set_xticks([tick for tick in locator.tick_values(start, end) if start <= tick <= last])
        axes.set_xlabel(label(view.across))


def _scale(pictures: list[np.ndarray], line: bool, centred: bool) -> tuple[Normalize, Any]:
    values = np.concatenate([picture.ravel() for picture in pictures])
    finite = values[np.isfinite(values)]
    if not centred and finite.size and (finite.min() >= 0 or finite.max() <= 0) and np.ptp(finite):
        return Normalize(finite.min(), finite.max()), SEQUENTIAL
    # A few extreme points would wash out a picture.
    limit = _peak(finite, 100 if line else 99.8) or 1
    return Normalize(-limit, limit), DIVERGING


def draw_table(
    table: Table,
    variable: str,
    *,
    plane: str | Mapping[str, float] | None = None,
    headings: Sequence[str] = (),
    own_scales: bool = False,
    centred: bool = True,
    zoom: Window | None = None,
    frame: Window | None = None,
) -> Figure:
    """With `own_scales`, each panel is divided by its peak, which its title gives.

    `headings` go over the columns. `zoom` shows only a part of the fields, and `frame` outlines one
    in the first panel.
    """
    cells = {(r, c): panel for r, row in enumerate(table) for c, panel in enumerate(row) if panel}
    fields = [panel.field for panel in cells.values()]
    view = view_of(strength(fields), plane)
    view = view.zoomed(zoom) if zoom else view
    pictures = {place: view.of(panel.field) for place, panel in cells.items()}
    titles = {place: panel.title for place, panel in cells.items()}
    quantity = label(fields[0], variable)
    norm, colours = _scale(list(pictures.values()), view.up is None, centred)
    if own_scales:
        for place, picture in pictures.items():
            peak = _peak(picture)
            pictures[place] = picture / (peak or 1)
            titles[place] += f", peak {peak:.2g}"
        quantity, norm = f"{quantity} / peak", Normalize(-1, 1)

    rows, columns = len(table), max(map(len, table))
    aspect, to_scale = _aspect(view)
    pitch = max((WIDTH - LEFT - RIGHT + GAP) / columns, NARROWEST + GAP)
    width = min(pitch - GAP, TALLEST / aspect)
    height = width * aspect if view.up is not None else 0.8
    pitch = max(width, NARROWEST) + GAP
    texts = {place: wrapped(title, int(pitch / LETTER)) for place, title in titles.items()}
    header = GAP + LINE * max(text.count("\n") + 1 for text in texts.values())
    headings = [wrapped(heading, int(pitch / LETTER / 1.15)) for heading in headings]
    top = LINE * max((heading.count("\n") + 1.3 for heading in headings), default=0)
    notes = [view.plane] * bool(view.plane) + ["not to scale"] * (not to_scale)
    right = RIGHT if view.up is not None else 2 * GAP
    size = np.array(
        [
            LEFT + columns * pitch - GAP + right,
            BOTTOM + max(rows * (height + header), 1) + top + LINE * bool(notes),
        ]
    )
    figure = StyledFigure(tuple(size))

    def add_axes(*box: float) -> Axes:
        return figure.add_axes(tuple(np.array(box) / np.tile(size, 2)))

    for (row, column), panel in cells.items():
        left, bottom = LEFT + column * pitch, BOTTOM + (rows - 1 - row) * (height + header)
        axes = add_axes(left + (pitch - GAP - width) / 2, bottom, width, height)
        if view.up is None and panel.behind is not None:
            axes.plot(view.across.values, view.of(panel.behind), color=GREY, linewidth=0.7)
        image = _draw(axes, view, pictures[row, column], norm, colours)
        axes.set_title(texts[row, column], y=1)
        lowest = all((below, column) not in cells for below in range(row + 1, rows))
        _label_axes(axes, view, (width, height), column == 0, lowest)
    for column, heading in enumerate(headings):
        x, y = LEFT + (column + 0.5) * pitch - GAP / 2, BOTTOM + rows * (height + header)
        figure.text(x / size[0], y / size[1], heading, ha="center", va="bottom", weight="bold")
    if frame and view.up is not None:
        (x0, x1), (y0, y1) = frame[str(view.across.name)], frame[str(view.up.name)]
        figure.axes[0].add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color=BLACK))
    if image is None:
        figure.text(0.1 / size[0], 0.5, quantity, rotation=90, va="center")
    else:
        span = max(rows * (height + header) - header, 0.8)
        bar = add_axes(size[0] - RIGHT + GAP, BOTTOM + max(span - 2, 0) / 2, 0.1, min(span, 2))
        figure.colorbar(image, bar, label=quantity)
    if notes:
        figure.text(0.005, 1 - 0.02 / size[1], ", ".join(notes), va="top", style="italic")
    return figure
