"""The table of a sweep's jobs, or of any runs that are compared."""

import os
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flowmodes.files import write_text
from flowmodes.reporting.scores import SPLIT_NAMES, aligned, energy_key, figure, nothing_learnt
from flowmodes.runs.folder import RunFolder

SCORES = [
    "E_k_train",
    "E_k_val",
    "E_k_test",
    "pod_E_k_val",
    "pod_E_k_test",
    "det_R",
    "det_R_active",
]
OVER_SEEDS = ["E_k_val", "E_k_test", "det_R"]
NOTES = (
    "A random val says how well the modes compress this record, and test how they do on later "
    "times. * marks the runs that no other beats in both E_k and det_R."
)


def pareto_front(scores: np.ndarray) -> np.ndarray:
    """Which rows (job, score) no other row beats; a row with a missing score is never on it."""
    beaten = [((scores >= row).all(1) & (scores > row).any(1)).any() for row in scores]
    return ~np.array(beaten, dtype=bool) & np.isfinite(scores).all(1)


def _figures(job: RunFolder) -> dict[str, Any]:
    status, metrics = job.status(), job.metrics()
    row = {"status": status, "error": metrics.get("error", "")}
    if status == "finished":
        for prefix, scores in (("", metrics), ("pod_", metrics["pod"])):
            energies = scores[energy_key(metrics)]
            row |= {f"{prefix}E_k_{split}": energies[split] for split in SPLIT_NAMES}
        row |= {key: metrics[key] for key in ("det_R", "det_R_active", "active", "fit_seconds")}
        row["error"] = nothing_learnt(metrics)
    return row


def summary_table(
    jobs: Sequence[RunFolder], root: Path, settings: Sequence[dict[str, Any]] | None = None
) -> pd.DataFrame:
    """One row for each job. `settings`, by default the swept ones, are named in `attrs`."""
    settings = settings or [job.config().get("job", {}).get("settings", {}) for job in jobs]
    varied = pd.DataFrame(settings, index=range(len(jobs)), dtype=object)
    figures = pd.DataFrame(map(_figures, jobs)).reindex(
        columns=["status", *SCORES, "active", "fit_seconds", "error"]
    )
    table = pd.concat(
        [varied, figures.astype(dict.fromkeys(SCORES, float) | {"active": "Int64"})], axis=1
    )
    table.insert(0, "run", [os.path.relpath(job.path, root) for job in jobs])
    # Runs on the whole record have no val.
    energy = table["E_k_val"] if table["E_k_val"].notna().any() else table["E_k_train"]
    table.insert(
        len(table.columns) - 1, "pareto", pareto_front(np.column_stack([energy, table["det_R"]]))
    )
    if "seed" in varied:
        groups = table.groupby(
            [varied[key].astype(str) for key in varied if key != "seed"] or np.zeros(len(jobs))
        )
        for score in OVER_SEEDS:
            for statistic in ("mean", "std"):
                table[f"{score}_{statistic}"] = groups[score].transform(statistic)
    table.attrs["settings"] = list(varied)
    return table


def as_text(value: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in tuple("=+-@") else value


def write_summary(table: pd.DataFrame, file: Path) -> None:
    write_text(
        file,
        table.astype(object)
        .map(as_text)
        .rename(columns=as_text)
        .to_csv(index=False, lineterminator="\n"),
    )


def score_rows(table: pd.DataFrame, scores: Sequence[str], names: Sequence[str]) -> list[list[str]]:
    """A header, and for each job the columns `names`, its status, `scores` and Pareto star."""
    headers = [re.sub("_(?=t|v|a)", " ", score.replace("pod_E_k", "POD")) for score in scores]
    rows = [[*names, "status", *headers, "active", "Pareto"]]
    for job in table.to_dict("records"):
        described = [*(str(job[name]) for name in names), job["status"]]
        active = "-" if pd.isna(job["active"]) else str(job["active"])
        rows.append([*described, *(figure(job[s]) for s in scores), active, "*" * job["pareto"]])
    return rows


def format_summary(table: pd.DataFrame) -> str:
    names = table.attrs["settings"] or ["run"]
    parts = [aligned(score_rows(table, [s for s in SCORES if s != "det_R_active"], names))]
    if "seed" in names:
        others = [name for name in names if name != "seed"]
        rows = [["over seeds", *(f"{score} mean ± sd" for score in OVER_SEEDS)]]
        for job in (table.drop_duplicates(others) if others else table[:1]).to_dict("records"):
            spreads = [
                f"{figure(job[f'{s}_mean'])} ± {figure(job[f'{s}_std'])}" for s in OVER_SEEDS
            ]
            rows.append([", ".join(f"{name}={job[name]}" for name in others) or "all", *spreads])
        parts.append(aligned(rows))
    failures = [f"{job['run']}: {job['error']}" for job in table.to_dict("records") if job["error"]]
    return "\n\n".join([*parts, "\n".join([textwrap.fill(NOTES, 96), *failures])])
