"""Scores about each case's own mean, so that differences between the means earn no credit."""

from typing import Any

import numpy as np

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import SPLITS
from flowmodes.metrics.energy import energy_about_mean
from flowmodes.runs.scoring import both_energies


def by_split(error: np.ndarray, energy: np.ndarray, rows: dict[str, np.ndarray]) -> dict[str, Any]:
    """{"E_k": {"train": ...}, "E_k_pooled": ...}, from errors (sample, channel)."""
    found = {name: both_energies(error[each].sum(1), energy[each]) for name, each in rows.items()}
    return {key: {name: found[name][key] for name in rows} for key in found["train"]}


class OwnMeans:
    """Scores errors (sample, channel) against each sample's energy about its case's mean."""

    def __init__(self, data: FlowDataModule) -> None:
        self.data, self.cases = data, data.case_rows()
        self.split = data.split.repeat(data.layout.samples_per_time)
        self.energy = np.zeros(len(self.split), np.float32)
        for rows in self.cases.values():
            self.energy[rows] = energy_about_mean(data.samples.reread(rows))

    def _on(self, error: np.ndarray, rows: np.ndarray) -> dict[str, float]:
        return both_energies(error[rows].sum(1), self.energy[rows])

    def by_split(self, error: np.ndarray, rows: np.ndarray | None = None) -> dict[str, Any]:
        """By default over all the cases."""
        rows = np.concatenate(list(self.cases.values())) if rows is None else rows
        splits = {name: rows[self.split[rows] == split] for name, split in SPLITS.items()}
        return by_split(error, self.energy, splits)

    def by_case(self, error: np.ndarray, pod_error: np.ndarray) -> dict[str, Any]:
        """The entry `cases` of metrics.json."""
        study, found = self.data.study, {}
        for record, rows in zip(study.records, self.cases.values(), strict=True):
            ours, pod = (
                self._on(each, rows) | {"by_split": self.by_split(each, rows)}
                for each in (error, pod_error)
            )
            times = study.cases[record.name]
            found[record.name] = {
                "split": "test" if record.name in study.test_cases else "train",
                "snapshots": times.stop - times.start,
                "attributes": record.numbers(),
                **ours,
                "pod": pod,
            }
        return found
