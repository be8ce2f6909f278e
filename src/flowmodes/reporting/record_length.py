"""Says whether a run's record is long enough, in plain words."""

import shlex

import numpy as np

from flowmodes import plots
from flowmodes.metrics.cases import case_slices
from flowmodes.metrics.reading import fitted_splits
from flowmodes.plots.record import Record, compared_halves, records
from flowmodes.reporting.page import Picture, Section
from flowmodes.runs.run import Run

AGREEING = 80  # percent
# A second moment from n independent samples is uncertain by √(2/n): 20% at 50.
ENOUGH_SAMPLES = 50
TOO_FEW_SAMPLES = 10
NAMED_CASES = 5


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


def _start_up(run: Run, by_case: dict[str, Record]) -> str:
    """Any transient, and how to remove it."""
    cuts = {name: cut for name, record in by_case.items() if (cut := record.transient())}
    if not cuts:
        return ""
    cases, times = case_slices(run.modes), run.modes["time"].values
    starts = {name: int(by_case[name].times[cut]) for name, cut in cuts.items()}
    latest = max(starts.values(), key=times.__getitem__)
    if len(cases) == 1:
        text = f"The record drifts: its first {latest:,} snapshots look like a start-up transient."
    else:
        named = [f"{start - cases[name].start:,} of {name}" for name, start in starts.items()]
        more = f", and some of {len(named) - NAMED_CASES} more cases" * (len(named) > NAMED_CASES)
        text = (
            "A case drifts: these first snapshots look like a start-up transient: "
            f"{', '.join(named[:NAMED_CASES])}{more}."
        )
    # One range applies to every case, and each may count its time from another start.
    middles = [times[(part.start + part.stop) // 2] for part in cases.values()]
    if len(cases) == 1 or times[latest] <= min(middles):
        text += f" Train with {time_range_from(run, latest)} to remove them."
    else:
        text += " Remove them from the stores, since data.time_range would cut the other cases."
    if any(cut == len(by_case[name].times) // 2 for name, cut in cuts.items()):
        text += " The drift may go on beyond that, so check the new run's report too."
    return text


def record_section(run: Run) -> tuple[Section, list[str]]:
    """The section, and the cautions that belong in the verdict."""
    by_case, data = records(run), run.metrics["data"]
    count = sum(len(record.times) for record in by_case.values())
    independent, per_time = data["independent_snapshots"], run.layout.samples_per_time
    text = [
        f"The {count:,} {fitted_splits(run.metrics)} snapshots are worth about "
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
    if halves := compared_halves(run):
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
            "ignores mixing within a set."
        )
        caption += " Each case gives its earlier snapshots to the first half." * all(by_case)
        if "halves_overlap" not in run.modes:
            caption += (
                " In a run of format 1 both err on the high side, since they are found within the "
                f"{run.modes.sizes['pod_rank']} leading POD modes of the training snapshots."
            )
        figures.append(("halves", caption, lambda: plots.halves(run)))
    else:
        text.append("There are too few snapshots or POD modes to compare the record's two halves.")
    if not cautions and independent * per_time < TOO_FEW_SAMPLES:
        cautions.append(f"The record is short. {text[0]}")
    if finding := _start_up(run, by_case):
        text.append(finding)
        cautions.insert(0, finding)
    else:
        text.append("No start-up transient stands out from the flow's own variation.")
    caption = (
        "Each snapshot's fluctuation energy about the mean flow of the second half. In a short "
        "record that half lies lower even without a transient, since the mean is its own."
    )
    caption += " Each case is taken on its own." * all(by_case)
    figures.append(("start_up", caption, lambda: plots.start_up(run)))
    return Section("Is the record long enough?", text, figures=figures), cautions
