"""Whether a record is long enough, and whether it has settled."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from flowmodes.errors import FlowmodesError
from flowmodes.metrics.agreement import halves_agreement
from flowmodes.metrics.transient import distance_from_settled, transient_length
from flowmodes.plots.results import Results, fitted_times
from flowmodes.plots.style import BLUE, GREY, RED, WIDTH, legend, styled, subplots
from flowmodes.plots.timeline import per_snapshot, thinned, time_axis

COMPARED_MODES = 5
MIN_HALF = 3  # snapshots


@dataclass(frozen=True)
class Record:
    """The train and val snapshots that have any data."""

    times: np.ndarray  # their indices
    energy: np.ndarray  # (time,)
    coefficients: np.ndarray  # (time, sample, POD mode)

    @classmethod
    def of(cls, run: Results) -> "Record":
        energy, times = per_snapshot(run.modes["energy"]), fitted_times(run)
        times = times[energy[times] > 0]
        values = np.nan_to_num(run.modes["pod_coefficients"].values[times])
        return cls(times, energy[times], values.reshape(len(times), -1, values.shape[-1]))

    def halves(self) -> tuple[float, np.ndarray] | None:
        """`halves_agreement` of the leading modes; None where it could not fail."""
        # Half of the saved modes at most, or any two sets would span much the same space.
        count = min(COMPARED_MODES, self.coefficients.shape[-1] // 2)
        if not count or len(self.times) < 2 * MIN_HALF:
            return None
        return halves_agreement(self.coefficients, count)

    def transient(self) -> int:
        """The number of snapshots in a start-up transient."""
        return transient_length(self.energy, self.coefficients.mean(1))


@styled()
def halves(run: Results) -> Figure:
    """How alike the leading POD modes of the first and second half of train and val are."""
    if (found := Record.of(run).halves()) is None:
        raise FlowmodesError("The record has too few snapshots or POD modes to compare its halves.")
    agreement, similarity = found
    figure, [[axes]] = subplots(height=2.1, width=0.65 * WIDTH)
    numbers = np.arange(len(similarity)) + 1
    axes.bar(numbers, similarity, 0.6, color=BLUE, label="mode by mode")
    axes.axhline(agreement, color=RED, linestyle="--", label=f"as a set: {agreement:.0f}%")
    axes.set(xlabel="POD mode of the first half", ylabel="overlap with the second [%]")
    axes.set(xticks=numbers, ylim=(0, 103))
    legend(figure, axes)
    return figure


@styled()
def start_up(run: Results) -> Figure:
    """The fluctuation energy of train and val over time, with any start-up transient shaded."""
    record, (times, name) = Record.of(run), time_axis(run.modes["time"])
    times, distance = (
        times[record.times],
        distance_from_settled(record.energy, record.coefficients.mean(1)),
    )
    figure, [[axes]] = subplots(height=1.9)
    axes.plot(*thinned(times, distance / (distance[len(times) // 2 :].mean() or 1)), linewidth=0.8)
    axes.axhline(1, color=GREY, linewidth=0.5, linestyle=":")
    if cut := record.transient():
        axes.axvspan(times[0], times[cut], color=RED, alpha=0.2, linewidth=0, label="start-up")
    axes.set(xlabel=name, ylabel="energy / that of\nthe second half", xmargin=0, ylim=(0, None))
    legend(figure, axes)
    return figure
