"""Which of the compared runs a figure shows."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from flowmodes.data.store import open_zarr
from flowmodes.metrics.reading import Metrics
from flowmodes.plots.results import Results, Saved, spread, variables
from flowmodes.plots.spatial import same_examples
from flowmodes.reporting.settings import Settings, run_name
from flowmodes.runs.folder import RunFolder


@dataclass(eq=False)
class Entry:
    """A finished run."""

    folder: RunFolder
    row: int  # in the table, from 0
    metrics: Metrics
    settings: Settings
    kind: str  # its name, without the seed
    name: str  # its own

    @cached_property
    def results(self) -> Saved:
        return Saved(open_zarr(self.folder.modes), self.metrics)


def some_runs(entries: list[Entry], count: int) -> list[Entry]:
    """At most `count` runs from first to last, with one of each model among them."""
    if len(entries) <= count:
        return entries
    for evenly in range(count, -1, -1):
        chosen = spread(entries, evenly)
        models = {entry.metrics["model"] for entry in chosen}
        chosen += {m: e for e in entries[::-1] if (m := e.metrics["model"]) not in models}.values()
        if len(chosen) <= count:
            break
    return sorted(chosen, key=lambda entry: entry.row)[:count]


def by_name(entries: list[Entry]) -> dict[str, Results]:
    brief: dict[str, Results] = {entry.kind: entry.results for entry in entries}
    return brief if len(brief) == len(entries) else {each.name: each.results for each in entries}


def by_record(entries: list[Entry]) -> list[list[Entry]]:
    """Sets of runs with the same snapshots, variables and split; the largest first."""

    def same(a: Results, b: Results) -> bool:
        return (
            set(variables(a)) == set(variables(b))
            and a.modes["weight"].sizes == b.modes["weight"].sizes
            and np.array_equal(a.modes["split"], b.modes["split"])
            and same_examples(a, b, variables(a)[0])
        )

    groups: list[list[Entry]] = []
    for entry in entries:
        group = next((each for each in groups if same(each[0].results, entry.results)), None)
        if group is None:
            groups.append(group := [])
        group.append(entry)
    return sorted(groups, key=len, reverse=True)


def finished_runs(
    jobs: list[RunFolder], table: pd.DataFrame, settings: list[Settings], keys: list[str]
) -> list[Entry]:
    entries = []
    for row in np.flatnonzero(table["status"] == "finished").tolist():
        metrics, own = jobs[row].metrics(), settings[row]
        kind, name = (
            run_name(metrics, own, each) for each in (keys, [*keys, *own.keys() & {"seed"}])
        )
        entries.append(Entry(jobs[row], row, metrics, own, kind, name))
    repeats = Counter(entry.name for entry in entries)
    for entry in entries:
        entry.name += f" #{entry.row + 1}" * (repeats[entry.name] > 1)
    return entries
