"""Figures of a forecaster, and of an estimator that works from sensors."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from flowmodes.checks import one_of
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.cases import case_slices
from flowmodes.metrics.frequency import spectra
from flowmodes.metrics.sampling import bracketed
from flowmodes.names import counted
from flowmodes.plots.energy import E_K
from flowmodes.plots.geometry import view_of
from flowmodes.plots.panels import Panel, draw_table, strength
from flowmodes.plots.style import (
    BLACK,
    BLUE,
    GREY,
    RED,
    WIDTH,
    legend,
    line_style,
    literal,
    styled,
    subplots,
)
from flowmodes.plots.timeline import thinned, time_axis

MOST_MODES, MOST_POINTS, MOST_LABELS = 4, 6000, 12


def _metrics(fitted: Any, task: str) -> dict[str, Any]:
    if getattr(fitted, "task", None) != task:
        maker = "fit_forecaster" if task == "forecast" else "fit_estimator"
        raise FlowmodesError(f"Expected what `flowmodes.{maker}` returns.")
    return fitted.metrics


def named_forecasts(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The scores of the forecaster and of its controls, by what tables and legends call them."""
    linear, pod = (metrics["controls"][name] for name in ("linear", "pod"))
    names = {
        "network": "network, not used",
        "linear": f"linear, {counted(linear['modes'])} × {counted(linear['history'], 'snapshot')}",
        "pod": f"same network, {counted(pod['modes'], 'POD mode')}",
        "persistence": "persistence",
    }
    return {"forecaster": metrics} | {names[key]: each for key, each in metrics["controls"].items()}


@styled()
def energy_by_lead(forecaster: Any) -> Figure:
    """The pooled E_k of the predicted field against the lead time, beside the controls'."""
    metrics = _metrics(forecaster, "forecast")
    figure, [[axes]] = subplots(height=2.8)
    times, units = metrics["lead_time"], metrics["time_units"]
    for index, (name, scores) in enumerate(named_forecasts(metrics).items()):
        style = line_style(index) | {"linestyle": "--" if index else "-", "zorder": 3 - 0.1 * index}
        curve = np.array(scores["E_k"], float)
        axes.plot(times, curve, markevery=max(1, len(times) // 12), label=name, **style)
    axes.axhline(50, color=GREY, linewidth=0.6, linestyle=":", label="horizon")
    axes.set(xlim=(0, None), ylim=(max(-25, min(0, axes.get_ylim()[0])), 103), ylabel=E_K)
    axes.set_xlabel("lead time" + (f" [{literal(units)}]" if units else ""))
    legend(figure, axes)
    return figure


@styled()
def free_run(forecaster: Any) -> Figure:
    """Spectra and phase portraits of the leading latents, in a long free run and in truth."""
    metrics = _metrics(forecaster, "forecast")
    truth, free = (forecaster.scores[key].values.astype(float) for key in ("latents", "free_run"))
    count = min(MOST_MODES, truth.shape[1])
    step, units = metrics["time_step"], metrics["time_units"]
    width = max(3.6, WIDTH * count / MOST_MODES)
    figure, (upper, lower) = subplots(2, count, height=3.9, width=width)
    segment = int(np.clip(len(truth) // 8, min(len(truth), 96), 2048))
    for name, series, colour in (("truth", truth, BLACK), ("free run", free, RED)):
        filled = np.where(np.isnan(series), np.nanmean(series, 0), series)
        frequency, power = spectra(filled.T[:count, None], segment)
        # The end of the free run, where any drift shows, and as much of it as of the truth.
        shown = series[-min(len(truth), MOST_POINTS) :]
        for mode in range(count):
            line: Any = {"color": colour, "linewidth": 0.8, "label": name}
            upper[mode].plot(frequency[4:] / step, step * power[mode, 4:].clip(1e-30), **line)
            upper[mode].set(xscale="log", yscale="log", title=f"mode {mode + 1}")
            upper[mode].set_xlabel(
                "frequency" + (f" [1/{literal(bracketed(units))}]" if units else "")
            )
            paired = mode + 1 < truth.shape[1]
            x, y = (
                (shown[:, 0], shown[:, mode + 1]) if paired else (shown[:-1, mode], shown[1:, mode])
            )
            size = float(np.clip(60 / len(x) ** 0.5, 0.8, 3))
            lower[mode].plot(
                x, y, ".", color=colour, markersize=size, alpha=0.5, mew=0, rasterized=True
            )
            lower[mode].set_xlabel(f"mode {1 if paired else mode + 1}")
            lower[mode].set_ylabel(f"mode {mode + 2}" if paired else "one step later")
    upper[0].set_ylabel("power spectral density")
    legend(figure, upper[0], below=True)
    return figure


def _panels(
    estimator: Any, variable: str | None, titles: dict[str, str]
) -> tuple[str, list[Panel]]:
    _metrics(estimator, "sense")
    names = estimator.layout.variables
    variable = one_of("variable", variable or next(iter(names)), names)
    fields = estimator.scores[f"field_{variable}"]
    return variable, [
        Panel(title, fields.sel(shown=key, drop=True)) for key, title in titles.items()
    ]


@styled()
def sensor_errors(estimator: Any, variable: str | None = None) -> Figure:
    """The sensors, on the rms of the fluctuation and of the errors. In a volume, their shadows."""
    titles = {
        "rms": "fluctuation",
        "error": "error",
        "linear_error": "error of the linear estimate",
    }
    variable, panels = _panels(estimator, variable, titles)
    figure = draw_table([panels], f"rms {variable}", centred=False)
    view, sensors = view_of(strength([each.field for each in panels])), estimator.metrics["sensors"]
    names = [estimator.layout.store_name(str(axis.name)) for axis in view.axes[::-1]]
    for axes in figure.axes[: len(panels)]:
        for number, sensor in enumerate(sensors, start=1):
            if view.up is None:
                # A profile may be drawn in wall units.
                along = panels[0].field[view.dims[-1]].values
                at = sensor.get(names[0])
                if at is None:
                    at = np.interp(list(sensor.values())[1], np.sort(along), view.across.values)
                axes.axvline(at, color=RED, linewidth=0.7)
                continue
            point = sensor[names[0]], sensor[names[1]]
            axes.plot(
                *point, "o", color=RED, mec="white", mew=0.6, ms=4.5, scalex=False, scaley=False
            )
            if axes is figure.axes[0] and len(sensors) <= MOST_LABELS:
                box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
                axes.annotate(
                    str(number), point, (3, 4), textcoords="offset points", size=7, bbox=box
                )
    return figure


@styled()
def estimates(estimator: Any, variable: str | None = None) -> Figure:
    """The fluctuation in the middle snapshot of the scored split, and its two estimates."""
    titles = {"example": "truth", "estimate": "estimate", "linear_estimate": "linear estimate"}
    variable, panels = _panels(estimator, variable, titles)
    return draw_table([panels], variable)


@styled()
def estimate_energy(estimator: Any) -> Figure:
    """The E_k of each estimated snapshot of the scored split."""
    _metrics(estimator, "sense")
    scores, cases = estimator.scores, case_slices(estimator.scores)
    figure, [[axes]] = subplots(height=2.2)
    times, name = time_axis(scores["time"])
    if len(cases) > 1:
        times, name = np.arange(len(times)), "snapshot, case after case"
    for case in list(cases.values())[1:]:
        axes.axvline(case.start - 0.5, color=GREY, linewidth=0.5)
    for key, text, colour in (("linear_E_k", "linear", RED), ("E_k", "estimator", BLUE)):
        marker = "o" * (len(times) < 30)
        axes.plot(*thinned(times, scores[key].values), color=colour, marker=marker, label=text)
    axes.set(xlabel=name, ylabel=E_K, ylim=(max(-100, axes.get_ylim()[0]), 100))
    legend(figure, axes)
    return figure


@styled()
def losses(fitted: Any) -> Figure:
    """The loss on train and on val at each validation."""
    figure, [[axes]] = subplots(height=2.2, width=0.6 * WIDTH)
    epochs = [entry["epoch"] for entry in fitted.history]
    for split, dashes in (("train", "o-"), ("val", "s--")):
        axes.plot(epochs, [entry[f"{split}/loss"] for entry in fitted.history], dashes, label=split)
    axes.set(xlabel="epoch", ylabel="loss", yscale="log")
    legend(figure, axes)
    return figure
