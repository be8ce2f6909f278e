"""A table of fields with shared axes and one colour bar."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as default
from typing import Any, Unpack

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from flowmodes.errors import FlowmodesError
from flowmodes.plots.geometry import Plane, View, Window, edges, view_of
from flowmodes.plots.margins import LETTER, LINE
from flowmodes.plots.painting import Look, Painter, peak
from flowmodes.plots.style import BLACK, WIDTH, StyledFigure, label, log_ticks, wrapped

# In inches. Margins are fixed, since a layout engine takes longer than all the drawing.
LEFT, RIGHT, BOTTOM, GAP = 0.65, 0.88, 0.45, 0.12
TALLEST, NARROWEST, FLATTEST, LINE_PANEL = 1.9, 0.95, 0.4, 0.8
PAGE = 8.6  # the height of the panels and their titles together
# Flatter or taller pictures than these would be unreadable, so they are stretched.
ASPECTS = (1 / 16, 4)
TICK_STEPS = [1, 2, 5, 10]


@dataclass(frozen=True)
class Panel:
    title: str
    field: xr.DataArray
    behind: xr.DataArray | None = None  # for a line: the one to compare it with
    # For an overlay: the components, by the coordinate along which each one points.
    velocity: Mapping[str, xr.DataArray] = default(default_factory=dict)


Table = Sequence[Sequence[Panel | None]]


def in_rows(panels: Sequence[Panel], columns: int) -> Table:
    return [panels[start : start + columns] for start in range(0, len(panels), columns)]


def strength(fields: Sequence[xr.DataArray]) -> xr.DataArray:
    """The fields' sum of squares, at each point."""
    first = fields[0]
    for field in fields:
        if dict(field.sizes) != dict(first.sizes):
            raise FlowmodesError("Fields that are drawn together must lie on one grid.")
    total = sum(np.nan_to_num(field.transpose(*first.dims).values) ** 2 for field in fields)
    return first.copy(data=total)


def _aspect(view: View) -> tuple[float, bool]:
    """A picture's height over its width, and whether that is the true ratio."""
    if view.up is None:
        return 0.4, True
    true = np.ptp(edges(view.up.values)) / np.ptp(edges(view.across.values))
    return float(np.clip(true, *ASPECTS)), ASPECTS[0] <= true <= ASPECTS[1]


def _panel_size(view: View, columns: int, tallest: float) -> tuple[float, float]:
    aspect, room = _aspect(view)[0], max((WIDTH - LEFT - RIGHT + GAP) / columns - GAP, NARROWEST)
    if view.up is None:
        return min(room, TALLEST / aspect), min(LINE_PANEL, tallest)
    width = min(room, tallest / aspect)
    return width, width * aspect


def _page(view: View, columns: int) -> float:
    """The most height for a long table: that of a page, or less if the table is narrow."""
    width = max(_panel_size(view, columns, TALLEST)[0], NARROWEST)
    return min(PAGE, 1.3 * (LEFT + RIGHT + columns * (width + GAP)))


def _blocks(view: View, rows: int, columns: int) -> int:
    """Into how many blocks, side by side, to cut a table that is too long for a page."""
    most = max(1, min(rows, int((WIDTH - LEFT - RIGHT + GAP) / (NARROWEST + GAP) / columns)))
    for blocks in range(1, most):
        height = _panel_size(view, columns * blocks, TALLEST)[1] + GAP + LINE
        if math.ceil(rows / blocks) * height <= _page(view, columns * blocks):
            return blocks
    return most


def _ticks(limits: tuple[float, float], inches: float, flat: bool) -> tuple[list[float], list[str]]:
    """Round ticks, as many as leave room between their labels and to the next panel's."""
    start, end = limits
    counts = range(max(4 if flat else 2, int(inches / (0.4 if flat else 0.25))), 0, -1)
    for most, every in [*((count, 1) for count in counts), (1, 2)]:
        places = np.array(MaxNLocator(most, steps=TICK_STEPS).tick_values(start, end))
        places = places[np.round(places / (places[1] - places[0])) % every == 0]
        places[np.abs(places) < 1e-9 * (end - start)] = 0
        names = [f"{place:.10g}".replace("-", "−") for place in places]
        room = np.array([len(name) * LETTER if flat else LINE for name in names])
        at = (places - start) / (end - start) * inches
        spare = (max(NARROWEST - inches, 0) + GAP) / 2 if flat else LINE
        kept = np.flatnonzero(np.minimum(at, inches - at) >= np.maximum(room / 2 - spare, -1e-9))
        if (np.diff(at[kept]) > room[kept].max(initial=0) + LETTER * flat).all():
            break
    else:
        kept = kept[:1]
    return places[kept].tolist(), [names[index] for index in kept]


def _label_axes(axes: Axes, view: View, size: tuple[float, float], left: bool, low: bool) -> None:
    # Ticks are the dearest part of a panel, so only the outer ones have them.
    axes.xaxis.set_visible(low)
    axes.yaxis.set_visible(left)
    if left:
        axes.set_ylabel("" if view.up is None else label(view.up))
        axes.set_yticks(*_ticks(axes.get_ylim(), size[1], flat=False))
    if axes.get_xscale() == "log":
        axes.set_xlabel("y⁺")
        log_ticks(axes.xaxis, 6)
    elif low:
        axes.set_xticks(*_ticks(axes.get_xlim(), size[0], flat=True))
        axes.set_xlabel(label(view.across))


class Board:
    """The figure of a table. With `own_scales`, each panel is divided by its peak.

    `headings` go over the columns, and `note` over the whole. `zoom` shows only a part of the
    fields. With `fold`, a long table continues beside itself. The colours also cover the fields
    in `others`, which may be shown later.
    """

    def __init__(
        self,
        table: Table,
        variable: str,
        *,
        plane: Plane = None,
        headings: Sequence[str] = (),
        note: str = "",
        own_scales: bool = False,
        centred: bool = True,
        fold: bool = False,
        zoom: Window | None = None,
        others: Sequence[xr.DataArray] = (),
        **look: Unpack[Look],
    ) -> None:
        cells = {(r, c): each for r, row in enumerate(table) for c, each in enumerate(row) if each}
        fields = [panel.field for panel in cells.values()]
        view = view_of(strength(fields), plane)
        view = view.zoomed(zoom) if zoom else view
        pictures, titles = list(map(view.of, fields)), [panel.title for panel in cells.values()]
        quantity = label(fields[0], variable)
        if own_scales and look.get("limits") is None:
            peaks = list(map(peak, pictures))
            pictures = [picture / (top or 1) for picture, top in zip(pictures, peaks, strict=True)]
            rounded = (float(f"{top:.2g}") for top in peaks)  # 140, and not 1.4e+02
            titles = [f"{title}, peak {top:g}" for title, top in zip(titles, rounded, strict=True)]
            quantity, look["limits"] = f"{quantity} / peak", 1
        self.painter = Painter.of(view, [*pictures, *map(view.of, others)], centred, look)

        rows, columns = len(table), max(map(len, table))
        blocks = _blocks(view, rows, columns) if fold else 1
        rows, whole = math.ceil(rows / blocks), rows
        places = [(r % rows, c + r // rows * columns) for r, c in cells]
        blocks = math.ceil(whole / rows)
        if blocks > 1 and not headings:  # the columns mean nothing, so it reads like a text
            columns, blocks = min(columns * blocks, math.ceil(len(cells) / rows)), 1
            places = [divmod(index, columns) for index in range(len(cells))]
        self.remarks = list(filter(None, [view.plane, "not to scale" * (not _aspect(view)[1])]))
        self._arrange(rows, columns * blocks, titles, [*headings] * blocks, note)
        self.axes = []
        for (row, column), panel, picture, title in zip(
            places, cells.values(), pictures, titles, strict=True
        ):
            left = LEFT + (column + 0.5) * self._pitch - (GAP + self.size[0]) / 2
            axes = self._add_axes(left, BOTTOM + (rows - 1 - row) * self._rise, *self.size)
            self.axes.append(axes)
            image = self.paint(axes, panel, picture, title)
            lowest = all((below, column) not in places for below in range(row + 1, rows))
            _label_axes(axes, view, self.size, column == 0, lowest)
        self._add_key(image, quantity, (rows - 1) * self._rise + self.size[1])

    def _arrange(
        self, rows: int, columns: int, titles: list[str], headings: list[str], note: str
    ) -> None:
        view = self.painter.view
        tallest = np.clip(_page(view, columns) / rows - GAP - 2 * LINE, FLATTEST, TALLEST)
        self.size = _panel_size(view, columns, float(tallest))
        self._pitch = pitch = max(self.size[0], NARROWEST) + GAP
        self._letters = int(pitch / LETTER)
        lines = max(wrapped(title, self._letters).count("\n") + 1 for title in titles)
        self._rise = self.size[1] + GAP + LINE * lines
        headings = [wrapped(heading, int(self._letters / 1.15)) for heading in headings]
        top = LINE * max((heading.count("\n") + 1.3 for heading in headings), default=0)
        width = LEFT + columns * pitch - GAP + (2 * GAP if view.up is None else RIGHT)
        note = textwrap.fill(", ".join(filter(None, [note, *self.remarks])), int(width / LETTER))
        panels = BOTTOM + max(rows * self._rise, 1)
        height = panels + top + LINE * len(note.splitlines())
        self.figure = StyledFigure((width, height))
        style: Any = {"transform": self.figure.dpi_scale_trans}
        for column, heading in enumerate(headings):
            x = LEFT + (column + 0.5) * pitch - GAP / 2
            self.figure.text(x, panels, heading, ha="center", va="bottom", weight="bold", **style)
        self.note = self.figure.text(0.04, height - 0.02, note, va="top", style="italic", **style)

    def _add_axes(self, *box: float) -> Axes:
        return self.figure.add_axes(tuple(box / np.tile(self.figure.get_size_inches(), 2)))

    def _add_key(self, image: Any, quantity: str, span: float) -> None:
        width, span = self.figure.get_figwidth(), max(span, 0.8)
        if image is None:
            self.figure.text(0.1 / width, 0.5, quantity, rotation=90, va="center")
            return
        bar = self._add_axes(width - RIGHT + GAP, BOTTOM + max(span - 2, 0) / 2, 0.1, min(span, 2))
        low, high = image.get_clim()
        locator = MaxNLocator(max(3, int(min(span, 2) / 0.3)), steps=TICK_STEPS)
        ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
        room = min(2 * BOTTOM + span, 2 * self.figure.get_figheight() - 2 * BOTTOM - span)
        size = mpl.rcParams["font.size"] * min(1, room / (len(quantity) * LETTER))
        self.figure.colorbar(image, bar, ticks=ticks).set_label(quantity, size=size)
        bar.yaxis.set_offset_position("left")  # so that a power of ten points away from the titles

    def paint(self, axes: Axes, panel: Panel, picture: np.ndarray, title: str) -> Any:
        image = self.painter.paint(axes, picture, panel.behind)
        self.painter.draw_flow(axes, panel.velocity, self.size)
        axes.set_title(wrapped(title, self._letters))
        return image


def draw_table(
    table: Table, variable: str, *, frame: Window | None = None, **options: Any
) -> Figure:
    """The figure of a `Board` with these options. `frame` outlines a part of the first panel."""
    board = Board(table, variable, **options)
    view = board.painter.view
    if frame and view.up is not None:
        (y0, y1), (x0, x1) = (axis.values[[0, -1]] for axis in view.zoomed(frame).axes)
        board.axes[0].add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color=BLACK))
    return board.figure
