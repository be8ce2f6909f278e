"""The latents: their correlations, densities, time series and spectra."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d
from scipy.signal import welch

from flowmodes.errors import FlowmodesError
from flowmodes.plots.results import (
    Results,
    Runs,
    active_modes,
    chosen_modes,
    fitted_latents,
    mode_name,
    named,
)
from flowmodes.plots.style import (
    BLUE,
    COLOURS,
    GREY,
    SEQUENTIAL,
    WIDTH,
    legend,
    line_style,
    literal,
    styled,
    subplots,
    wrapped,
)
from flowmodes.plots.timeline import shade_splits, thinned, time_axis, time_step

MOST_SERIES = 64  # of a snapshot's planes or profiles, in a spectrum
MIN_SPECTRUM_SNAPSHOTS = 32
RESOLVED = 0.3  # the least correlation of successive snapshots in a time-resolved record
BINS = 80


def _panels(
    runs: Mapping[str, Results], width: float, height: float, **shared: bool
) -> tuple[Figure, Iterator[tuple[str, Results, Axes]]]:
    """A figure with one panel for each run, at most four to a row."""
    rows = math.ceil(len(runs) / 4)
    columns = math.ceil(len(runs) / rows)
    width = min(WIDTH, width * columns + 0.8)
    height += 0.12 * min(max(map(len, runs)) // 24, 3)  # for titles of several lines
    figure, grid = subplots(rows, columns, width=width, height=height * rows + 0.3, **shared)
    for axes in grid.flat[len(runs) :]:
        axes.remove()
    return figure, zip(runs, runs.values(), grid.flat, strict=False)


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
    figure.colorbar(image, ax=figure.axes, label="|R|", shrink=0.8)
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
    figure.supylabel("PDF / peak", size="medium")
    legend(figure, *figure.axes)
    return figure


@styled()
def latent_series(run: Results, *, modes: int | Sequence[int] | None = None) -> Figure:
    """Each active latent over time. For planes or profiles, those of the first one."""
    numbers = chosen_modes(modes, run)
    figure, grid = subplots(len(numbers), height=0.6 + 0.6 * len(numbers), sharey=True)
    times, name = time_axis(run.modes["time"])
    latents = run.modes["latents"].values
    for number, [axes] in zip(numbers, grid, strict=True):
        series = latents[..., number - 1].reshape(len(times), -1)[:, 0]
        axes.plot(*thinned(times, series), color=BLUE, linewidth=0.8)
        shade_splits(axes, run)
        axes.set(xlabel=name, ylabel=mode_name(run, number).replace(", ", "\n"))
        axes.xaxis.set_visible(axes is grid[-1, 0])
    legend(figure, axes)
    return figure


def has_spectra(run: Results) -> bool:
    """Whether the record is evenly sampled, time-resolved and long enough for spectra."""
    return (
        run.modes.sizes["time"] >= MIN_SPECTRUM_SNAPSHOTS
        and time_step(run.modes["time"]) is not None
        and (run.metrics["data"]["successive_correlation"] or 0) >= RESOLVED
    )


@styled()
def latent_spectra(run: Results, *, modes: int | Sequence[int] | None = None) -> Figure:
    """The power spectral density of each active latent, by Welch's method."""
    if (sampling := time_step(run.modes["time"])) is None:
        raise FlowmodesError("Spectra need evenly spaced snapshots, and this record's are not.")
    (step, units), count = sampling, run.modes.sizes["time"]
    figure, [[axes]] = subplots(height=2.8, width=0.85 * WIDTH)
    latents = run.modes["latents"].values
    segment = int(np.clip(count // 3, min(count, 64), 4096))
    for index, number in enumerate(chosen_modes(modes, run)):
        series = latents[..., number - 1].reshape(count, -1)
        series = series[:, :: math.ceil(series.shape[1] / MOST_SERIES)].astype(float)
        series = np.nan_to_num(series)  # a blank snapshot counts as no fluctuation
        frequency, power = welch(series, 1 / step, nperseg=segment, axis=0)
        style = line_style(index) | {"marker": "", "linewidth": 0.9}
        axes.plot(
            frequency[1:], power[1:].mean(1).clip(1e-30), label=mode_name(run, number), **style
        )
    axes.set(xscale="log", yscale="log", ylabel="power spectral density")
    axes.set_xlabel("frequency" + (f" [{literal(units)}]" if units else ""))
    legend(figure, axes)
    return figure
