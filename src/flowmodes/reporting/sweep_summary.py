"""The table of a sweep's jobs, or of any runs that are compared."""

import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flowmodes.files import write_text
from flowmodes.metrics.reading import energy_key, judged_split
from flowmodes.reporting.advice import nothing_learnt, on_later_times
from flowmodes.reporting.case_tables import SPLIT_NAMES
from flowmodes.reporting.text import aligned, as_text, figure
from flowmodes.runs.folder import RunFolder

ENERGIES = ["E_k_train", "E_k_val", "E_k_test", "pod_E_k_val", "pod_E_k_test"]
TYPES = dict.fromkeys([*ENERGIES, "det_R", "det_R_active"], "float64")
TYPES |= {"active": "Int64", "pod_modes": "Int64"}
OVER_SEEDS = ["E_k_val", "E_k_test", "det_R_active", "active"]
MOST_NAMED = 20  # before one remark
NOTES = (
    "A random val says how well the modes compress this record, and test how they do on later "
    "times. det_R is that of the active latents, and POD has as many modes unless a column says "
    "otherwise. * marks the runs that no other beats in both E_k and det_R; a single latent's "
    "det_R, which is always 100, does not count."
)

Rows = list[list[str]]


def pareto_front(scores: np.ndarray) -> np.ndarray:
    """Which rows (job, score) no other row beats; a row with a missing score is never on it."""
    beaten = [((scores >= row).all(1) & (scores > row).any(1)).any() for row in scores]
    return ~np.array(beaten, dtype=bool) & np.isfinite(scores).all(1)


def _figures(job: RunFolder) -> dict[str, Any]:
    status, metrics = job.status(), job.metrics()
    row = {"status": status, "advice": "", "error": metrics.get("error", "")}
    if status == "finished":
        for prefix, scores in (("", metrics), ("pod_", metrics["pod"])):
            energies = scores[energy_key(metrics)]
            row |= {f"{prefix}E_k_{split}": energies[split] for split in SPLIT_NAMES}
        row |= {key: metrics[key] for key in ("det_R", "det_R_active", "active", "fit_seconds")}
        row |= {"pod_modes": metrics["pod"]["latent_dim"], "error": nothing_learnt(metrics)}
        row["advice"] = "" if row["error"] else on_later_times(metrics, job.config())
    return row


def _pod_on_test(jobs: Sequence[RunFolder]) -> list[float]:
    """POD's E_k with 1, 2, ... modes, as far as any job has it in the table's kind of E_k."""
    scored = [m for job in jobs if "pod" in (m := job.metrics()) and energy_key(m) == "E_k"]
    return max((each.get("pod_E_k_leading_test", []) for each in scored), key=len, default=[])


def settings_table(
    jobs: Sequence[RunFolder], settings: Sequence[dict[str, Any]] | None
) -> pd.DataFrame:
    """Each job's `settings`, by default those that were swept."""
    settings = settings or [job.config().get("job", {}).get("settings", {}) for job in jobs]
    return pd.DataFrame(settings, index=range(len(jobs)), dtype=object)


def add_seed_statistics(table: pd.DataFrame, varied: pd.DataFrame, scores: Iterable[str]) -> None:
    """Each score's mean and standard deviation over the jobs that differ only in their seed."""
    if "seed" in varied:
        others = [varied[key].astype(str) for key in varied if key != "seed"]
        groups = table.groupby(others or np.zeros(len(table)))
        for score, statistic in product(scores, ("mean", "std")):
            table[f"{score}_{statistic}"] = groups[score].transform(statistic).astype(float)


def summary_table(
    jobs: Sequence[RunFolder], root: Path, settings: Sequence[dict[str, Any]] | None = None
) -> pd.DataFrame:
    """One row for each job. `settings`, by default the swept ones, are named in `attrs`."""
    varied = settings_table(jobs, settings)
    figures = pd.DataFrame(map(_figures, jobs)).reindex(
        columns=["status", *TYPES, "fit_seconds", "advice", "error"]
    )
    table = pd.concat([varied, figures.astype(TYPES)], axis=1)
    table.insert(0, "run", [os.path.relpath(job.path, root) for job in jobs])
    det = table["det_R_active"].mask(table["active"].fillna(0) == 1, 0).where(table["error"] == "")
    front = pareto_front(np.column_stack([table[f"E_k_{judged_split(table)}"], det]))
    table.insert(len(table.columns) - 2, "pareto", front)
    add_seed_statistics(table, varied, [*OVER_SEEDS, "det_R"])
    table.attrs = {"settings": list(varied), "pod_on_test": _pod_on_test(jobs)}
    return table


def write_summary(table: pd.DataFrame, file: Path) -> None:
    safe = table.astype(object).map(as_text).rename(columns=as_text)
    write_text(file, safe.to_csv(index=False, lineterminator="\n"))


def _header(score: str) -> str:
    return re.sub("_(?=t|v)", " ", score.replace("pod_E_k", "POD").removesuffix("_active"))


def score_rows(table: pd.DataFrame, names: Sequence[str]) -> Rows:
    """A header, and for each job the columns `names`, its status, scores and Pareto star."""
    scores, counts = [*ENERGIES, "det_R_active"], ["active"]
    if (table["pod_modes"] > table["active"].clip(lower=1)).any():  # as in format 1
        counts.append("pod_modes")
    headers = [_header(column).replace("pod_", "POD ") for column in (*scores, *counts)]
    rows = [[*names, "status", *headers, "Pareto"]]
    for job in table.to_dict("records"):
        cells = [str(job[name]) for name in (*names, "status")] + [figure(job[s]) for s in scores]
        cells += ["-" if pd.isna(job[count]) else str(job[count]) for count in counts]
        rows.append([*cells, "*" * job["pareto"]])
    return rows


def _by_settings(table: pd.DataFrame) -> dict[int, str]:
    """The first row of each set of jobs that differ only in their seed, with its settings."""
    keys, first = [key for key in table.attrs["settings"] if key != "seed"], dict[str, int]()
    for row, job in enumerate(table.to_dict("records")):
        first.setdefault(", ".join(f"{key}={job[key]}" for key in keys) or "all", row)
    return {row: name for name, row in first.items()}


def seed_rows(table: pd.DataFrame, names: dict[int, str]) -> Rows:
    """Means and standard deviations over the seeds of the named rows."""
    rows = [["mean ± sd over seeds", *map(_header, OVER_SEEDS)]]
    for row, name in names.items():
        job = table.iloc[row]
        spreads = [f"{figure(job[f'{s}_mean'])} ± {figure(job[f'{s}_std'])}" for s in OVER_SEEDS]
        rows.append([name, *spreads])
    return rows


def costs(table: pd.DataFrame, names: dict[int, str]) -> tuple[list[str], list[Rows]]:
    """For a sweep over β or d on one record, words and a table on what each E_k on test costs."""
    swept = set(table.attrs["settings"])
    if not swept & {"model.beta", "model.latent_dim"} or any(re.match(r"data\b", k) for k in swept):
        return [], []
    mean = "_mean" * ("seed" in swept)
    jobs = table.iloc[list(names)][[f"E_k_test{mean}", f"active{mean}"]].astype(float)
    energy, modes = jobs.where(jobs > 0).to_numpy().T
    cheapest = np.flatnonzero(pareto_front(np.column_stack([energy, -modes])))
    if not len(cheapest):
        return ["No run has an E_k above zero on a test split, to say what later times cost."], []
    pod = np.array(table.attrs["pod_on_test"], float)
    rows = [["run", "E_k test", "active modes", "POD needs"]]
    for job in sorted(cheapest, key=lambda job: energy[job]):
        reached = np.flatnonzero(pod >= energy[job] - 0.05)  # as far as the table's digits show
        needed = str(reached[0] + 1) if len(reached) else f"over {len(pod)}" if len(pod) else "-"
        rows.append([names[jobs.index[job]], figure(energy[job]), f"{modes[job]:.3g}", needed])
    text = (
        "What later-time energy costs: the run that reaches each E_k on test with the fewest "
        "modes, and how many modes POD needs for it."
    )
    return [text + " The figures are means over seeds." * bool(mean)], [rows]


def remarks(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Each error or piece of advice once, after the `names` of the rows that it concerns."""
    found = defaultdict(list)
    for column in ("error", "advice"):
        for name, text in zip(names, table[column], strict=True):
            if text:
                found[text].append(name)
    return [
        f"{'; '.join(rows[:MOST_NAMED])}{'; …' * (len(rows) > MOST_NAMED)}: {text}"
        for text, rows in found.items()
    ]


def format_summary(table: pd.DataFrame) -> str:
    groups = _by_settings(table)
    parts = [aligned(score_rows(table, table.attrs["settings"] or ["run"]))]
    parts += [aligned(seed_rows(table, groups))] if "seed" in table else []
    text, tables = costs(table, groups)
    parts += [*(textwrap.fill(each, 96) for each in (NOTES, *text)), *map(aligned, tables)]
    return "\n\n".join([*parts, *remarks(table, list(table["run"]))])
