"""Says whether a run's record is long enough, in plain words."""

import shlex

import numpy as np

from flowmodes import plots
from flowmodes.plots.record import Record
from flowmodes.reporting.page import Picture, Section
from flowmodes.runs.run import Run

AGREEING = 80  # percent
# A second moment from n independent samples is uncertain by √(2/n): 20% at 50.
ENOUGH_SAMPLES = 50
TOO_FEW_SAMPLES = 10


def _override_value(time: object) -> str:
    if time is None:
        return "null"
    if isinstance(time, float | np.floating):
        return f"{time:.15g}"
    return str(time) if isinstance(time, int | np.integer) else f'"{time}"'


def time_range_from(run: Run, index: int) -> str:
    """The override, ready for a shell, that starts the record at one of the run's snapshots."""
    first = run.modes["time"].to_index()[index]
    last = (run.config["data"]["time_range"] or [None])[-1]
    return shlex.quote(f"data.time_range=[{_override_value(first)},{_override_value(last)}]")


def record_section(run: Run) -> tuple[Section, list[str]]:
    """The section, and the cautions that belong in the verdict."""
    record, data = Record.of(run), run.metrics["data"]
    independent, per_time = data["independent_snapshots"], run.layout.samples_per_time
    text = [
        f"The {len(record.times):,} train and val snapshots are worth about "
        f"{independent:,.0f} independent ones."
        + (f" Each holds {per_time:,} planes or profiles." if per_time > 1 else "")
    ]
    if independent * per_time < ENOUGH_SAMPLES:
        text[0] += (
            " With so few, the energy of a turbulent flow's mode is uncertain by about "
            f"{100 * (2 / independent / per_time) ** 0.5:.0f}%. A periodic flow needs fewer."
        )
    cautions: list[str] = []
    figures: list[Picture] = []
    if halves := record.halves():
        agreement, similarity = halves
        finding = (
            f"The {len(similarity)} leading POD modes of the record's two halves "
            f"{'agree' if agreement >= AGREEING else 'do not agree'}: "
            f"they overlap by {agreement:.0f}%."
        )
        text.append(finding)
        if agreement < AGREEING:
            cautions.append(
                f"{finding} The modes describe this record, and another stretch of the same flow "
                "would give others. Only a longer record cures that."
            )
        caption = (
            "The POD modes of the first half against those of the second: the squared cosine of "
            "each with its best partner, and the energy-weighted overlap of the two sets, which "
            "ignores mixing within a set. Both err on the high side, since they are found within "
            f"the {record.coefficients.shape[-1]} leading POD modes of the training snapshots."
        )
        figures.append(("halves", caption, lambda: plots.halves(run)))
    else:
        text.append("There are too few snapshots or POD modes to compare the record's two halves.")
    if not cautions and independent * per_time < TOO_FEW_SAMPLES:
        cautions.append(f"The record is short. {text[0]}")
    if cut := record.transient():
        start = int(record.times[cut])
        finding = (
            f"The record drifts: its first {start:,} snapshots look like a start-up transient. "
            f"Train with {time_range_from(run, start)} to remove them."
        )
        if cut == len(record.times) // 2:
            finding += " The drift may go on beyond that, so check the new run's report too."
        text.append(finding)
        cautions.insert(0, finding)
    else:
        text.append("No start-up transient stands out from the flow's own variation.")
    caption = (
        "Each snapshot's fluctuation energy about the mean flow of the second half. In a short "
        "record that half lies lower even without a transient, since the mean is its own."
    )
    figures.append(("start_up", caption, lambda: plots.start_up(run)))
    return Section("Is the record long enough?", text, figures=figures), cautions
