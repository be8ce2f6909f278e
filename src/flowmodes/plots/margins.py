"""A layout for a plain grid of axes. It counts letters, where matplotlib's draws them twice."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.layout_engine import LayoutEngine

# In inches.
LINE, LETTER, TICK, EDGE, BAR = 0.135, 0.066, 0.1, 0.06, 0.1
KEY = "key"  # the label of a colour bar's axes


def _lines(text: str) -> float:
    return LINE * len(text.splitlines()) + 0.04 * bool(text)


def _tick_labels(axis: Axis) -> list[str]:
    if not axis.get_visible() or not axis.get_tick_params().get(
        "labelbottom" if axis.axis_name == "x" else "labelleft"  # type: ignore[attr-defined]
    ):
        return []
    places, (low, high) = axis.get_majorticklocs(), sorted(axis.get_view_interval())
    names = axis.get_major_formatter().format_ticks(list(places))
    return [str(name) for name, place in zip(names, places, strict=True) if low <= place <= high]


def _room(axes: Axes) -> tuple[float, float, float, float]:
    """What the ticks, labels and title need to the left, below, above and at the ends."""
    across, up = _tick_labels(axes.xaxis), _tick_labels(axes.yaxis)
    left = TICK + LETTER * max(map(len, up), default=0) + _lines(axes.get_ylabel())
    below = TICK + max(map(_lines, across), default=0) - 0.05 + _lines(axes.get_xlabel())
    offset = axes.yaxis.get_major_formatter().get_offset() if up else ""
    above = max(_lines(axes.get_title()), _lines(offset), 0.04)
    ends = LETTER * max((len(line) for name in across for line in name.splitlines()), default=0)
    return left * axes.yaxis.get_visible(), below * axes.xaxis.get_visible(), above, ends


class Margins(LayoutEngine):
    """Leaves room for a legend or a `key_bar` on the right, and for the figure's own labels."""

    _adjust_compatible, _colorbar_gridspec = True, False

    def execute(self, fig: Figure) -> None:
        width, height = fig.get_size_inches()
        panels = [axes for axes in fig.axes if axes.get_label() != KEY]
        if not panels:
            return
        rows, columns = panels[0].get_gridspec().get_geometry()  # type: ignore[union-attr]
        places = [divmod(axes.get_subplotspec().num1, columns) for axes in panels]  # type: ignore[union-attr]
        room = np.zeros((4, rows, columns))
        for axes, (row, column) in zip(panels, places, strict=True):
            room[:, row, column] = _room(axes)
        left, below, above = room[0].max(0), room[1].max(1), room[2].max(1)
        left[0] += _lines(fig.get_supylabel()) + EDGE
        left[1:] = np.maximum(left[1:] + 2 * TICK, room[3].max())
        below += EDGE
        below[-1] += _lines(fig.get_supxlabel())
        above[0] += _lines(fig.get_suptitle()) + EDGE
        keys = [legend.get_window_extent().width / fig.dpi for legend in fig.legends]
        bars = [axes for axes in fig.axes if axes not in panels]
        right = max(3 * EDGE + max(keys, default=0) + 0.8 * len(bars), room[3].max() / 2)
        across = max((width - left.sum() - right) / columns, 0.1)
        up = max((height - below.sum() - above.sum()) / rows, 0.1)
        xs = left.cumsum() + across * np.arange(columns)
        ys = height - (above + below + up).cumsum() + below
        scale = np.array([width, height] * 2)
        for axes, (row, column) in zip(panels, places, strict=True):
            axes.set_position(tuple([xs[column], ys[row], across, up] / scale))
        for bar in bars:
            box = width - right + 2 * EDGE, ys[-1], BAR, ys[0] + up - ys[-1]
            bar.set_position(tuple(box / scale))


def key_bar(figure: Figure, colours: ScalarMappable, name: str) -> None:
    """A colour bar, for a figure with `Margins`."""
    figure.colorbar(colours, figure.add_axes((0.9, 0.1, 0.02, 0.8), label=KEY), label=name)
