"""The look that all figures share. Nothing here changes matplotlib's global state for good."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from flowmodes.plots.margins import Margins

WIDTH = 7.2  # inches: the two columns of a journal's page

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, GREEN, PURPLE, ORANGE, SKY, BLACK = COLOURS
GREY = "#777777"
DIVERGING = mpl.colormaps["RdBu_r"].with_extremes(bad=GREY)  # grey marks solids
SEQUENTIAL = mpl.colormaps["Blues"].with_extremes(bad=GREY)

_SETTINGS: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlepad": 4,
    "axes.titley": 1,  # or matplotlib measures every label to place a title
    "axes.linewidth": 0.6,
    "axes.prop_cycle": mpl.rcsetup.cycler(color=COLOURS),
    "axes.formatter.limits": (-3, 5),
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "date.converter": "concise",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "text.usetex": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "savefig.dpi": 300,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the house style. Use `@styled()` on every function that makes a figure."""
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


class StyledFigure(Figure):
    """Keeps its style when it is saved, and shows itself in Jupyter without pyplot."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        engine = self.get_layout_engine()
        with styled(), ExitStack() as after:
            if isinstance(engine, Margins):  # with an engine, matplotlib would draw a trial first
                engine.execute(self)
                self.set_layout_engine(None)
                after.callback(self.set_layout_engine, engine)
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=130)
        return buffer.getvalue()


def subplots(
    rows: int = 1, columns: int = 1, *, height: float = 2.4, width: float = WIDTH, **options: Any
) -> tuple[Figure, np.ndarray]:
    """A figure of the given size in inches, and its axes (row, column)."""
    figure = StyledFigure((width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def plain_subplots(
    rows: int = 1, columns: int = 1, *, height: float = 2.4, width: float = WIDTH, **options: Any
) -> tuple[Figure, np.ndarray]:
    """Like `subplots`, and quicker, for a figure whose only extra is a key on the right."""
    figure = StyledFigure((width, height), layout=Margins())
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def in_even_rows(
    count: int, most: int, panel: tuple[float, float], spare: tuple[float, float], **options: Any
) -> tuple[Figure, list[Axes]]:
    """Panels, at most `most` to a row. `panel` and `spare` are widths and heights in inches."""
    rows = math.ceil(count / most)
    columns = math.ceil(count / rows)
    width, height = min(WIDTH, panel[0] * columns + spare[0]), panel[1] * rows + spare[1]
    figure, grid = plain_subplots(rows, columns, width=width, height=height, **options)
    for axes in grid.flat[count:]:
        axes.remove()
    return figure, list(grid.flat[:count])


def _power_of_ten(value: float, _: object = None) -> str:
    if 1e-3 <= value <= 1e4:
        return f"{value:g}"
    factor, power = f"{value:.0e}".split("e")
    raised = str(int(power)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{factor}×" * (factor != "1") + f"10{raised}"


def log_ticks(axis: Axis, most: int) -> None:
    """Round ticks on a logarithmic axis whose limits are set, however few decades it spans."""
    decades = np.ptp(np.log10(axis.get_view_interval()))
    steps = (1,) if decades > 2.1 else (1, 3) if decades > 1.1 else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=steps, numticks=most))
    axis.set_major_formatter(_power_of_ten if decades > 0.5 else "{x:g}")
    axis.set_minor_locator(NullLocator())


def literal(text: object, width: int = 60) -> str:
    """A user's text, cut to `width`, as matplotlib must get it to show it unchanged."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return (line if len(line) <= width else f"{line[: width - 1]}…").replace("$", r"\$")


def wrapped(text: object, width: int) -> str:
    """A user's text on up to four lines."""
    lines = textwrap.wrap(str(text), width, max_lines=4, placeholder=" …")
    return "\n".join(literal(line, width) for line in lines)


def label(array: xr.DataArray, name: object = None) -> str:
    """An axis label: the array's name, or `name`, with its units."""
    units = array.attrs.get("units")
    return literal(name or array.name, 36) + (f" [{literal(units, 24)}]" if units else "")


def line_style(index: int) -> dict[str, Any]:
    """A colour, dashes and a marker, so that lines differ in print too."""
    dashes = ("-", "--", ":")[index // len(COLOURS) % 3]
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": dashes,
        "marker": "os^Dv"[index % 5],
    }


def legend(figure: Figure, *axes: Axes, below: bool = False) -> None:
    """Name the labelled lines, once each, where the legend hides none of them."""
    entries = {
        name: handle
        for each in axes
        for handle, name in zip(*each.get_legend_handles_labels(), strict=True)
    }
    if entries:
        place: Any = "outside lower center" if below else "outside right upper"
        columns = max(1, 110 // (max(map(len, entries)) + 8)) if below else 1
        figure.legend(entries.values(), entries, loc=place, ncols=columns)
