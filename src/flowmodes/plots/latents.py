"""The latents: their correlations and densities."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from flowmodes.metrics.reading import fitted_splits
from flowmodes.plots.margins import key_bar
from flowmodes.plots.results import (
    Results,
    Runs,
    active_modes,
    fitted_latents,
    named,
)
from flowmodes.plots.style import (
    BLUE,
    COLOURS,
    GREY,
    SEQUENTIAL,
    in_even_rows,
    legend,
    styled,
    wrapped,
)

BINS = 80


def _panels(
    runs: Mapping[str, Results], width: float, height: float, **shared: bool
) -> tuple[Figure, Iterator[tuple[str, Results, Axes]]]:
    """A figure with one panel for each run, at most four to a row."""
    height += 0.12 * min(max(map(len, runs)) // 24, 3)  # for titles of several lines
    figure, panels = in_even_rows(len(runs), 4, (width, height), (0.8, 0.3), **shared)
    return figure, zip(runs, runs.values(), panels, strict=True)


@styled()
def correlation(runs: Runs) -> Figure:
    """The absolute correlation matrix of the active latents on train and val, beside POD's."""
    shown = named(runs, with_pod=True)
    side = 2.3 if len(shown) < 3 else 1.8
    figure, panels = _panels(shown, side, side)
    for name, run, axes in panels:
        numbers = np.array(active_modes(run) or [1])
        latents = fitted_latents(run)[:, numbers - 1]
        latents -= latents.mean(0)
        spread = latents.std(0)
        latents /= np.where(spread > 0, spread, np.nan)
        matrix, count = np.abs(latents.T @ latents) / len(latents), latents.shape[1]
        extent = (0.5, count + 0.5, count + 0.5, 0.5)
        image = axes.imshow(matrix, SEQUENTIAL, vmin=0, vmax=1, extent=extent, interpolation="none")
        for (row, column), value in np.ndenumerate(matrix if count <= 6 else []):
            if row != column and np.isfinite(value):
                colour, text = "white" if value > 0.6 else "black", f"{value:.2f}"
                place: Any = {"ha": "center", "va": "center", "in_layout": False}
                axes.text(column + 1, row + 1, text, color=colour, size=6, **place)
        det = run.metrics["det_R_active"]
        axes.set_title(wrapped(name if det is None else f"{name} ({det:.1f}%)", 24))
        axes.set_xlabel("mode")
        ticks = np.arange(0, count, math.ceil(count / 8))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(ticks + 1, numbers[ticks])
    key_bar(figure, image, f"|R| on {fitted_splits(run.metrics)}")
    return figure


def _density(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian kernel estimate with Scott's width, scaled to a peak of one."""
    width = values.std() * len(values) ** -0.2
    if width <= 1e-9 * abs(values[0]):
        return np.full(2, values[0]), np.array([0, 1])
    low, high = np.percentile(values, [0.05, 99.95]) + np.array([-3, 3]) * width
    counts, bounds = np.histogram(values, BINS, (low, high))
    smooth = gaussian_filter1d(
        counts.astype(float), width / (bounds[1] - bounds[0]), mode="constant"
    )
    return (bounds[1:] + bounds[:-1]) / 2, smooth / smooth.max()


@styled()
def latent_pdfs(runs: Runs) -> Figure:
    """The density of each latent on train and val. Inactive ones are dotted and grey."""
    shown = named(runs)
    size = (4.6, 2.2) if len(shown) == 1 else (2.6, 1.7)
    figure, panels = _panels(shown, *size, sharey=True)
    for name, run, axes in panels:
        active = run.modes["active"].values
        numbered = len(shown) == 1 and active.sum() <= len(COLOURS)
        for index, values in enumerate(fitted_latents(run).T):
            if not active[index]:
                style: Any = {"color": GREY, "linestyle": ":", "label": "inactive"}
            elif numbered:
                style = {"color": COLOURS[active[:index].sum()], "label": f"mode {index + 1}"}
            else:
                style = {"color": BLUE, "label": "active"}
            axes.plot(*_density(values), linewidth=0.9, **style)
        axes.set_title(f"{wrapped(name, 24)}\n{active.sum()} of {len(active)} active")
        axes.set(xlabel="latent", ylim=(0, 1.05))
    figure.supylabel(f"PDF / peak, on {fitted_splits(run.metrics)}", size="medium")
    legend(figure, *figure.axes)
    return figure
