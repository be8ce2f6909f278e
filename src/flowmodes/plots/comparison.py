"""Scores across runs: against a setting, against each other, and across seeds."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from flowmodes.errors import FlowmodesError
from flowmodes.metrics.agreement import matched_similarity
from flowmodes.metrics.reading import judged_split
from flowmodes.plots.energy import DET_R
from flowmodes.plots.results import Results, active_modes, fitted_latents, named, variables
from flowmodes.plots.style import (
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

SYMBOLS = {"model.beta": "β", "model.latent_dim": "d"}
MOST_NAMES = 12  # in a legend


def _scores(table: pd.DataFrame) -> dict[str, str]:
    """Columns and their labels: the E_k to judge by, any on test, and the active latents' det_R."""
    splits = [judged_split(table)]
    splits += ["test"] if "E_k_test" in table and table["E_k_test"].notna().any() else []
    energies = {f"E_k_{split}": f"Eₖ on {split} [%]" for split in splits}
    return energies | {"det_R_active" if "det_R_active" in table else "det_R": DET_R}


@styled()
def trends(table: pd.DataFrame, setting: str, *, lines: Sequence[str] | None = None) -> Figure:
    """E_k, det_R and the active count against a numeric column of a sweep's summary.csv.

    `lines` gives each row the name of its line. A line joins the means over its rows.
    """
    if setting not in table:
        raise FlowmodesError(f"The table has no `{setting}`. It has: {', '.join(table)}.")
    scores = _scores(table) | {"active": "active latents"}
    places = pd.to_numeric(table[setting], errors="coerce").astype(float)
    values = table[list(scores)].astype(float).assign(place=places, line=lines or "")
    groups = values.dropna(subset="place").groupby("line", sort=False)
    shape, height = ((2, 2), 3.8) if len(scores) == 4 else ((1, 3), 2.2)
    figure, grid = subplots(*shape, height=height + 0.15 * min(groups.ngroups // 3, 4), sharex=True)
    for axes, (score, name) in zip(grid.flat, scores.items(), strict=True):
        for index, (line, rows) in enumerate(groups):
            means, style = rows.groupby("place")[score].mean(), line_style(index)
            axes.plot(means.index, means, label=literal(line), **style)
            if len(rows) > len(means):
                axes.plot(rows["place"], rows[score], ".", color=style["color"], alpha=0.4)
        axes.set_ylabel(name)
    for axes in grid[-1]:
        axes.set_xlabel(literal(SYMBOLS.get(setting, setting)))
    if places.max() >= 10 * places.min() > 0:
        axes.set_xscale("log")
    if places.nunique() <= 5:
        ticks = places.dropna().unique()
        axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
        axes.set_xticks([], minor=True)
    axes.set_ylim(-0.3, np.nanmax([0, *values["active"]]) + 0.5)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    if 1 < groups.ngroups <= MOST_NAMES:
        legend(figure, axes, below=True)
    return figure


@styled()
def pareto(table: pd.DataFrame) -> Figure:
    """The active latents' det_R against E_k, for the rows of a summary.csv, numbered from 1."""
    figure, [[axes]] = subplots(height=3, width=0.8 * WIDTH)
    (energy, name), *_, (det, _) = _scores(table).items()
    points = table.reset_index()[[energy, det, "pareto"]].dropna()
    front = points[points["pareto"]].sort_values(energy)
    rest = points[~points["pareto"]]
    axes.plot(front[energy], front[det], "D--", color=RED, label="Pareto front")
    if len(rest):
        axes.plot(rest[energy], rest[det], "o", color=BLUE, label="other runs")
    for index, (x, y, _) in (points if len(points) <= 30 else front[:30]).iterrows():
        axes.annotate(index + 1, (x, y), (3, 3), textcoords="offset points", size=7)
    axes.set(xlabel=name, ylabel=DET_R, xmargin=0.08, ymargin=0.1)
    legend(figure, axes)
    return figure


def seed_similarity(runs: Sequence[Results]) -> tuple[np.ndarray, np.ndarray]:
    """How alike the first run's active modes, and their latents, are to those of the others.

    Both are (other run, mode), in percent. The runs share one record.
    """

    def active_rows(run: Results) -> tuple[np.ndarray, np.ndarray]:
        active, root = run.modes["active"].values, np.sqrt(run.modes["weight"].values)
        parts = []
        for name in sorted(variables(run)):
            field = np.nan_to_num(run.modes[f"mode_{name}"].values * root).reshape(len(active), -1)
            # In whatever units, a variable counts by its share of the energy.
            share = runs[0].metrics["variables"][name]["energy_percent"] or 0
            parts.append(field * np.sqrt(share) / (np.linalg.norm(field) or 1))
        latents = fitted_latents(run)
        return np.hstack(parts)[active], (latents - latents.mean(0)).T[active]

    first, found = active_rows(runs[0]), []
    for run in runs[1:]:
        other = active_rows(run)
        if [rows.shape[1] for rows in first] != [rows.shape[1] for rows in other]:
            raise FlowmodesError("Only runs on one record and split can be compared mode by mode.")
        found.append([matched_similarity(*pair) for pair in zip(first, other, strict=True)])
    if not found:
        raise FlowmodesError("Give two or more runs that differ in their seed.")
    modes, latents = np.array(found).swapaxes(0, 1)
    return modes, latents


@styled()
def seed_agreement(runs: Sequence[Results] | Mapping[str, Sequence[Results]]) -> Figure:
    """How alike the modes and latents of runs with other seeds are. A dict holds several sets."""
    figure, [row] = subplots(1, 2, height=2.7, sharex=True, sharey=True)
    sets = runs if isinstance(runs, Mapping) else {"": runs}
    for index, (name, seeds) in enumerate(sets.items()):
        seeds, style = list(named(seeds).values()), line_style(index)
        numbers = active_modes(seeds[0])
        for axes, similarity in zip(row, seed_similarity(seeds), strict=True):
            axes.plot(numbers, similarity.mean(0), label=literal(name), **style)
            axes.plot(numbers, similarity.T, ".", color=style["color"], alpha=0.4)
    for axes, title in zip(row, ("spatial modes: |cosine|", "latents: |correlation|"), strict=True):
        axes.axhline(100, color=GREY, linewidth=0.5, linestyle=":")
        axes.set(title=title, xlabel="mode of the first seed", ylim=(0, 104))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    row[0].set_ylabel("agreement with the other seeds [%]")
    legend(figure, axes, below=True)
    return figure
