"""Whether a record is long enough, and whether it has settled."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from flowmodes.errors import FlowmodesError
from flowmodes.metrics.agreement import compared_count, halves_agreement
from flowmodes.metrics.cases import case_slices, rows_by_case
from flowmodes.metrics.reading import fitted_splits
from flowmodes.metrics.transient import distance_from_settled, transient_length
from flowmodes.plots.results import Results, fitted_times
from flowmodes.plots.style import BLUE, GREY, RED, WIDTH, legend, plain_subplots, styled
from flowmodes.plots.timeline import Timeline, per_snapshot


@dataclass(frozen=True)
class Record:
    """The train and val snapshots of one case that have any data."""

    times: np.ndarray  # their indices
    energy: np.ndarray  # (time,)
    coefficients: np.ndarray  # (time, sample, POD mode)

    def transient(self) -> int:
        """The number of snapshots in a start-up transient."""
        return transient_length(self.energy, self.coefficients.mean(1))


def records(run: Results) -> dict[str, Record]:
    """By case, without the test cases."""
    energy, times = per_snapshot(run.modes["energy"]), fitted_times(run)
    values = np.nan_to_num(run.modes["pod_coefficients"].values)
    values = values.reshape(len(energy), -1, values.shape[-1])
    by_case = rows_by_case(times[energy[times] > 0], case_slices(run.modes), 1)
    return {name: Record(t, energy[t], values[t]) for name, t in by_case.items() if len(t)}


def compared_halves(run: Results) -> tuple[float, np.ndarray] | None:
    """How the leading POD modes of the halves overlap: as a set, and mode by mode."""
    if "halves_overlap" in run.modes:
        similarity = run.modes["halves_similarity"].values
        return float(run.modes["halves_overlap"]), similarity
    if run.modes.attrs["format_version"] > 1:
        return None
    # Format 1 has only the coefficients of the leading modes.
    coefficients = records(run)[""].coefficients
    count = compared_count(len(coefficients), coefficients.shape[-1])
    return halves_agreement(coefficients, count) if count else None


@styled()
def halves(run: Results) -> Figure:
    """How alike the leading POD modes of the first and second half of train and val are."""
    if (found := compared_halves(run)) is None:
        raise FlowmodesError("The record has too few snapshots or POD modes to compare its halves.")
    agreement, similarity = found
    figure, [[axes]] = plain_subplots(height=2.3, width=0.65 * WIDTH)
    numbers = np.arange(len(similarity)) + 1
    axes.bar(numbers, similarity, 0.6, color=BLUE, label="mode by mode")
    axes.axhline(agreement, color=RED, linestyle="--", label=f"as a set: {agreement:.0f}%")
    axes.set(
        xlabel=f"POD mode of the first half of {fitted_splits(run.metrics)}",
        ylabel="overlap with the second [%]",
    )
    axes.set(xticks=numbers, ylim=(0, 103))
    legend(figure, axes)
    return figure


@styled()
def start_up(run: Results) -> Figure:
    """The fluctuation energy of train and val over time, with any start-up transient shaded."""
    line, (figure, [[axes]]) = Timeline(run), plain_subplots(height=2)
    ratio = np.full(len(line.places), np.nan)
    for record in records(run).values():
        distance = distance_from_settled(record.energy, record.coefficients.mean(1))
        ratio[record.times] = distance / (distance[len(distance) // 2 :].mean() or 1)
        if cut := record.transient():
            span = line.places[record.times[[0, cut]]]
            axes.axvspan(*span, color=RED, alpha=0.2, linewidth=0, label="start-up")
    line.plot(axes, ratio, by_case=True, linewidth=0.8)
    axes.axhline(1, color=GREY, linewidth=0.5, linestyle=":")
    line.mark(axes, shade=False)
    axes.set(ylabel="energy / that of\nthe second half", ylim=(0, None))
    axes.set_title(fitted_splits(run.metrics))
    legend(figure, axes)
    return figure
