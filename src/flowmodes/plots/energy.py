"""How much energy the modes keep: by rank, over time and during training."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from flowmodes.errors import FlowmodesError
from flowmodes.metrics.cases import split_names
from flowmodes.metrics.reading import ranked_energies
from flowmodes.names import is_pod, model_name
from flowmodes.plots.results import Fitted, Results, Runs, named, with_count
from flowmodes.plots.style import (
    BLACK,
    BLUE,
    GREY,
    RED,
    WIDTH,
    legend,
    line_style,
    literal,
    log_ticks,
    plain_subplots,
    styled,
)
from flowmodes.plots.timeline import MOST_POINTS, Timeline, per_snapshot

E_K = "Eₖ [%]"
DET_R = "det R [%]"


@styled()
def energy_by_modes(runs: Runs) -> Figure:
    """E_k with the first 1, 2, ... active modes, beside POD's, in one panel for each split."""
    shown = named(runs, with_pod=True)
    curves = {name: ranked_energies(run.metrics) for name, run in shown.items()}
    splits = sorted({split for each in curves.values() for split in each}, reverse=True)
    width = WIDTH if len(shown) > 2 or len(splits) > 1 else 0.75 * WIDTH
    figure, [row] = plain_subplots(
        1, len(splits), height=2.6, width=width, sharex=True, sharey=True
    )
    for axes, split in zip(row, splits, strict=True):
        for index, (name, each) in enumerate(curves.items()):
            ranked = np.array(each.get(split, []), float)
            axes.plot(np.arange(len(ranked)) + 1, ranked, label=literal(name), **line_style(index))
        axes.axhline(0, color=GREY, linewidth=0.4)
        axes.set(title=f"on {split}", xlabel="number of modes")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    row[0].set_ylabel(E_K)
    legend(figure, axes)
    return figure


@styled()
def energy_over_time(run: Results) -> Figure:
    """Each snapshot's E_k, and POD's, with the splits shaded."""
    figure, [[axes]] = plain_subplots(height=2.3)
    line, energy = Timeline(run), run.modes["energy"]
    total = np.where(per_snapshot(energy) > 0, per_snapshot(energy), np.nan)
    # Planes and profiles count by their energy.
    ours, pod = (
        per_snapshot((run.modes[k] * energy).fillna(0)) / total for k in ("E_k", "pod_E_k")
    )
    own = literal(with_count(model_name(run.metrics), run.metrics))
    line.plot(axes, ours, color=BLUE, label=own)
    if not is_pod(run.metrics):
        baseline = with_count("POD", run.metrics["pod"])
        line.plot(axes, pod, color=RED, linewidth=0.8, label=baseline)
    val = np.flatnonzero(split_names(run.modes) == "val")
    if run.metrics["data"]["split"] == "random" and 0 < len(val) <= MOST_POINTS:
        axes.plot(line.places[val], ours[val], ".", color=BLACK, markersize=2, label="val")
    line.mark(axes)
    # The E_k of a quiet snapshot can be far below zero.
    lowest = min(0, np.nanpercentile([*ours, *pod, 0], 0.5))
    axes.set(ylabel=E_K, ylim=(1.1 * lowest - 2, 102))
    legend(figure, axes)
    return figure


def modes_for(run: Results, percent: float) -> int | None:
    """How many POD modes hold this share of the training energy, if that many were computed."""
    reached = np.flatnonzero(run.modes["pod_energy_percent"].values.cumsum() >= percent)
    return int(reached[0]) + 1 if len(reached) else None


@styled()
def pod_spectrum(run: Results) -> Figure:
    """Each POD mode's share of the energy and their sum, with a mark where that reaches 99%."""
    figure, [[left, right]] = plain_subplots(1, 2)
    shares = run.modes["pod_energy_percent"].values
    shares = shares[shares > 1e-7 * shares[0]]  # the rest is rounding noise
    ranks, marker = np.arange(len(shares)) + 1, "o" if len(shares) <= 40 else ""
    left.semilogy(ranks, shares, marker=marker)
    right.plot(ranks, shares.cumsum(), marker=marker)
    left.set_ylabel("share of the energy on train [%]")
    right.set(ylabel="cumulative energy [%]", ylim=(0, 103))
    right.axhline(99, color=GREY, linewidth=0.5, linestyle=":")
    count = modes_for(run, 99)
    for axes in (left, right):
        axes.set_xlabel("POD mode")
        if len(shares) > 40:
            axes.set_xscale("log")
            log_ticks(axes.xaxis, 6)
        else:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if count:
            axes.axvline(count, color=RED)
    log_ticks(left.yaxis, 6)
    right.set_title(f"99% at mode {count}" if count else f"99% lies beyond mode {len(shares)}")
    return figure


@styled()
def training(run: Fitted) -> Figure:
    """The losses, E_k and det_R on val, and the active count, at each validation."""
    if not run.history:
        raise FlowmodesError("This run has no training curves: only autoencoders with a val do.")

    def column(key: str) -> np.ndarray:
        return np.array([entry.get(key, np.nan) for entry in run.history], float)

    figure, [[left, right, count]] = plain_subplots(1, 3, height=2.2)
    epochs, marker = column("epoch"), "o" if len(run.history) <= 40 else ""
    for axes, names in (
        (left, {"train/loss": "train", "val/loss": "val"}),
        (right, {"val/E_k": "Eₖ", "val/det_R": "det R"}),
        (count, {"val/active": "active"}),
    ):
        for (key, name), dashes in zip(names.items(), ("-", "--"), strict=False):
            axes.plot(epochs, column(key), dashes, marker=marker, label=name)
        for last in np.flatnonzero(np.diff(column("stage"))):
            axes.axvline(epochs[last] + 0.5, color=GREY, linewidth=0.5, linestyle=":")
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    left.legend()
    right.legend()
    losses = np.concatenate([column("train/loss"), column("val/loss")])
    wide = np.nanmax(losses) > 10 * np.nanmin(losses) > 0
    left.set(ylabel="loss", yscale="log" if wide else "linear")
    if wide:
        log_ticks(left.yaxis, 6)
    right.set_ylabel("on val [%]")
    count.set(ylabel="active latents", ylim=(-0.3, run.metrics["latent_dim"] + 0.5))
    count.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    return figure
