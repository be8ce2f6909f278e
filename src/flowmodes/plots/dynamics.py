"""What the latents do in time: their series, spectra and phase portraits, and case by case."""

import math
from collections.abc import Collection, Sequence
from itertools import zip_longest

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from flowmodes.checks import one_of, whole_number
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.frequency import MIN_SNAPSHOTS, PADDING, segment_for, spectra
from flowmodes.metrics.sampling import frequency_units, numeric_time
from flowmodes.metrics.waves import Series, series_by_case
from flowmodes.plots.cases import ORDERED, Cases
from flowmodes.plots.margins import key_bar
from flowmodes.plots.results import Modes, Results, chosen_modes, mode_name, wave_pairs, waves
from flowmodes.plots.style import (
    BLACK,
    BLUE,
    RED,
    in_even_rows,
    label,
    legend,
    line_style,
    literal,
    log_ticks,
    plain_subplots,
    styled,
)
from flowmodes.plots.timeline import Timeline

RESOLVED = 0.3  # the least correlation of successive snapshots in a time-resolved record
DECADES = 6  # of a spectrum, below its top
MOST_SPECTRA = 24  # in a panel
MOST_DOTS, MOST_PORTRAITS = 6000, 3


def first_series(run: Results) -> np.ndarray:
    """(time, mode): the latents; of planes or profiles, those of each snapshot's first."""
    latents = run.modes["latents"].values
    return latents.reshape(len(latents), -1, latents.shape[-1])[:, 0]


@styled()
def latent_series(run: Results, *, modes: Modes = None) -> Figure:
    """Each active latent over time. For planes or profiles, those of the first one."""
    numbers, line, series = chosen_modes(modes, run), Timeline(run), first_series(run)
    figure, grid = plain_subplots(len(numbers), height=0.7 + 0.6 * len(numbers), sharey=True)
    for number, [axes] in zip(numbers, grid, strict=True):
        line.plot(axes, series[:, number - 1], by_case=True, color=BLUE, linewidth=0.8)
        line.mark(axes)
        axes.set_ylabel(mode_name(run, number).replace(", ", "\n"))
        axes.xaxis.set_visible(axes is grid[-1, 0])
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    legend(figure, axes)
    return figure


def has_spectra(run: Results) -> bool:
    """Whether the record is evenly sampled, time-resolved and long enough for spectra."""
    resolved = (run.metrics["data"]["successive_correlation"] or 0) >= RESOLVED
    peaked = np.isfinite(waves(run)["peak_frequency"]).any()
    return bool(peaked or (resolved and series_by_case(run.modes["latents"])))


def spectral_series(modes: xr.Dataset) -> Series:
    if not (series := series_by_case(modes["latents"])):
        raise FlowmodesError(
            f"Spectra and cycles need {MIN_SNAPSHOTS} evenly spaced snapshots or more."
        )
    return series


def peaks_by_case(run: Results) -> dict[str, np.ndarray]:
    """Each case's peak frequencies (mode,)."""
    found = waves(run)
    if "case_name" not in found.coords:
        return {"": found["peak_frequency"].values}
    return dict(zip(found["case_name"].values, found["case_peak_frequency"].values, strict=True))


def peak_text(peaks: Collection[float], units: str = "") -> str:
    """One frequency, or the range over the cases and how many have one; empty without any."""
    known = [peak for peak in peaks if np.isfinite(peak)]
    ends = dict.fromkeys(f"{end(known):.4g}" for end in (min, max) if known)
    some = f" ({len(known)} of {len(peaks)})" * (len(known) < len(peaks))
    return f"{' to '.join(ends)} {units}".strip() + some if known else ""


def _spectrum(step: float, series: np.ndarray, peak: float, segment: int | None) -> np.ndarray:
    """(point, 2): the frequency and the density of one latent's series (repeat, time)."""
    count = series.shape[-1]
    if np.isnan(cycles := peak * step):  # then the frequency below which half of the variance lies
        frequency, [power] = spectra(series[None], count)
        cycles = frequency[max(1, np.searchsorted(power.cumsum(), power.sum() / 2))]
    usual = int(segment_for(count, cycles))
    frequency, [power] = spectra(series[None], min(segment or usual, count))
    # Below one period to a segment there is only the window to see.
    return np.column_stack([frequency / step, (power * step).clip(1e-30)])[PADDING:]


@styled()
def latent_spectra(run: Results, *, modes: Modes = None, segment: int | None = None) -> Figure:
    """The power spectral density of each active latent by Welch's method, with its peak marked.

    `segment` is the number of snapshots in each transform. Fewer give a smoother, coarser curve.
    """
    series = spectral_series(run.modes)
    if segment is not None:
        whole_number("segment", segment, 8, max(each.shape[-1] for _, each in series.values()))
    numbers, cases, peaks = chosen_modes(modes, run), Cases(run), peaks_by_case(run)
    colours = dict(zip(cases.parts, cases.colours, strict=True))
    names = [name for name in cases.parts if name in series]
    names = names[:: math.ceil(len(names) / MOST_SPECTRA)]
    units = literal(frequency_units(run.modes["time"]), 24)
    most, spare = 3 if len(numbers) < 10 else 4, (0.6 + 1.3 * cases.several, 0.4)
    figure, panels = in_even_rows(len(numbers), most, (2.3, 1.4), spare)
    everything = []
    for index, axes in zip(np.array(numbers) - 1, panels, strict=True):
        own = [peaks[name][index] for name in names]
        curves = [
            _spectrum(series[name][0], series[name][1][index], peak, segment)
            for name, peak in zip(names, own, strict=True)
        ]
        axes.set(xscale="log", yscale="log")
        axes.add_collection(LineCollection(curves, color=[*map(colours.get, names)], linewidth=0.8))
        tops = [np.interp(peak, *curve.T) for peak, curve in zip(own, curves, strict=True)]
        axes.plot(own, tops, ".", color=BLACK if cases.several else RED, markersize=3)
        text = peak_text([each[index] for each in peaks.values()], units) or "no peak"
        between = "\n" if cases.several or len(numbers) > 9 else ": "
        axes.set_title(f"{mode_name(run, index + 1)}{between}{text}")
        everything += curves
    frequency, power = np.concatenate(everything).T
    lowest = min(max(power.min(), power.max() / 10**DECADES), power.max() / 100)
    span = frequency.min(), max(frequency[power >= lowest].max(), 4 * frequency.min())
    columns = panels[0].get_gridspec().ncols  # type: ignore[union-attr]
    for place, axes in enumerate(panels):
        axes.set(xlim=span, ylim=(lowest, 4 * power.max()))
        log_ticks(axes.xaxis, 6)
        log_ticks(axes.yaxis, 4)
        # Ticks are the dearest part of a panel, so only the outer ones have them.
        axes.xaxis.set_visible(place + columns >= len(panels))
        axes.yaxis.set_visible(not place % columns)
    figure.supxlabel(f"frequency{f' [{units}]' * bool(units)}, over all snapshots", size="medium")
    time = "1/Hz" if units == "Hz" else numeric_time(run.modes["time"]).attrs["units"]
    per = f" [{literal(time, 24)}]" * bool(time)
    figure.supylabel(f"spectral density{per}", size="medium")
    cases.key(figure)
    return figure


def portrait_pairs(run: Results) -> list[tuple[int, int]]:
    """The leading modes two by two, with those of a wave together. An odd one joins the first."""
    numbers, pairs = chosen_modes(None, run), wave_pairs(run)
    rest = [n for n in numbers if not any(n in pair for pair in pairs)] * (len(numbers) > 1)
    for a, b in zip_longest(rest[::2], rest[1::2]):
        pairs.append((a, b) if b else (next(n for n in numbers if n != a), a))
    return sorted(pairs, key=max)[:MOST_PORTRAITS]


@styled()
def portraits(
    run: Results, *, pairs: Sequence[Sequence[int]] | None = None, colour: str | None = None
) -> Figure:
    """One latent against another, for `pairs` of modes, coloured by "time" or by "case"."""
    cases, series = Cases(run), first_series(run)
    pairs = portrait_pairs(run) if pairs is None else pairs
    if not len(pairs) or any(np.shape(pair) != (2,) for pair in pairs):
        raise FlowmodesError("A portrait needs two modes, as in pairs=[(1, 2), (1, 3)].")
    choices = ["case"] * cases.several + ["time"]
    by_case = one_of("colour", colour or choices[0], choices) == "case"
    time, colours = numeric_time(run.modes["time"]), np.empty((len(series), 4))
    for part, each in zip(cases.parts.values(), cases.colours, strict=True):
        colours[part] = each
    # At random, since every n-th snapshot could fall on one phase of a cycle.
    shown = np.sort(np.random.default_rng(0).permutation(len(series))[:MOST_DOTS])
    style = {"c": colours[shown]} if by_case else {"c": time.values[shown], "cmap": ORDERED}
    figure, panels = in_even_rows(len(pairs), 3, (2.3, 1.75), (1.9 if by_case else 1.2, 0.4))
    size = np.clip(4000 / len(shown), 1, 8)
    for pair, axes in zip(pairs, panels, strict=True):
        a, b = chosen_modes(pair, run)
        across, up = series[shown, a - 1], series[shown, b - 1]
        dots = axes.scatter(across, up, size, linewidths=0, rasterized=True, **style)
        axes.set(xlabel=mode_name(run, a), ylabel=mode_name(run, b))
        axes.locator_params(nbins=4, steps=[1, 2, 5, 10])
        axes.set_aspect("equal", "datalim")
    figure.suptitle("latents of all snapshots", size="medium")
    if by_case:
        cases.key(figure)
    else:
        key_bar(figure, dots, label(time))
    return figure


@styled()
def latents_by_case(run: Results, *, modes: Modes = None) -> Figure:
    """Each latent's mean, standard deviation and peak frequency against the cases' attribute."""
    cases, latents, peaks = Cases(run), run.modes["latents"].values, peaks_by_case(run)
    if not cases.several:
        raise FlowmodesError("This run has a single record, and so no cases to compare.")
    parts = [
        pd.DataFrame(latents[part].reshape(-1, latents.shape[-1])) for part in cases.parts.values()
    ]
    units = literal(frequency_units(run.modes["time"]), 24)
    quantities = {
        "mean of the latent": [part.mean() for part in parts],
        "standard deviation": [part.std(ddof=0) for part in parts],
        "peak frequency" + f" [{units}]" * bool(units): [peaks[name] for name in cases.parts],
    }
    tables = {name: np.array(rows) for name, rows in quantities.items() if np.isfinite(rows).any()}
    figure, [row] = plain_subplots(1, len(tables), height=2.3)
    places, test = np.array([*cases.values.values()]), np.isin([*cases.parts], [*cases.test])
    for axes, (name, table) in zip(row, tables.items(), strict=True):
        for index, number in enumerate(chosen_modes(modes, run)):
            style = line_style(index) | {"linewidth": 0.8 * bool(cases.attribute)}
            style |= {"markersize": 1.5} if len(places) > 30 else {}
            axes.plot(places, table[:, number - 1], label=mode_name(run, number), **style)
            hollow = style | {"linewidth": 0, "markerfacecolor": "white", "markersize": 4.5}
            axes.plot(places[test], table[test, number - 1], **hollow)
        axes.set(xlabel=literal(cases.attribute or "case number"), ylabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=not cases.attribute))
    if test.any():
        axes.plot([], [], "o", color=BLACK, markerfacecolor="white", label="test case")
    legend(figure, axes)
    return figure
