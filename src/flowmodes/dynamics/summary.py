"""The table and the page that compare forecasters, or estimators."""

import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from flowmodes.names import counted
from flowmodes.reporting.page import Page, Section
from flowmodes.reporting.settings import telling_keys, varied_settings
from flowmodes.reporting.sweep_summary import Rows, add_seed_statistics, remarks, settings_table
from flowmodes.reporting.text import aligned
from flowmodes.runs.folder import RunFolder

ADVICE = "Choose among these runs on val, and quote test."
UNREACHED = " A horizon that was never reached stands as the longest lead that was scored."


def figures(metrics: dict[str, Any]) -> dict[str, float | None]:
    """The few by which runs are compared."""
    if metrics["task"] == "sense":
        ours = {f"E_k_{split}": value for split, value in metrics["E_k"].items()}
        return ours | {f"linear_E_k_{split}": v for split, v in metrics["linear"]["E_k"].items()}
    ours = {f"horizon_{split}": metrics["horizon_at_least"][split] for split in ("val", "test")}
    controls, last = metrics["controls"], metrics["lead_time"][-1]
    names = ("linear", "pod", "persistence")
    return ours | {f"{name}_horizon": controls[name]["horizon"] or last for name in names}


def summary_table(
    jobs: Sequence[RunFolder], root: Path, settings: Sequence[dict[str, Any]] | None = None
) -> pd.DataFrame:
    """One row for each job. `attrs` names the `settings`, by default the swept ones, and scores."""
    varied = settings_table(jobs, settings).rename(columns={"run": "source"})
    status, metrics = [job.status() for job in jobs], [job.metrics() for job in jobs]
    found = [figures(m) if s == "finished" else {} for s, m in zip(status, metrics, strict=True)]
    scores = pd.DataFrame(found, index=varied.index, dtype=float)
    table = pd.concat([varied.assign(status=status), scores], axis=1)
    table.insert(0, "run", [os.path.relpath(job.path, root) for job in jobs])
    for key, default in (("fit_seconds", None), ("error", "")):
        table[key] = [each.get(key, default) for each in metrics]
    add_seed_statistics(table, varied, scores)
    table.attrs = {"settings": list(varied), "scores": list(scores)}
    return table


def _number(value: float) -> str:
    return "-" if pd.isna(value) else f"{value:.4g}"


def _tables(table: pd.DataFrame) -> list[Rows]:
    names, scores = table.attrs["settings"] or ["run"], table.attrs["scores"]
    headers = [
        score.replace("_", " ").replace("E k", "E_k").replace("pod", "POD") for score in scores
    ]
    rows, means = [[*names, "status", *headers]], {}
    for job in table.to_dict("records"):
        rows.append([str(job[n]) for n in (*names, "status")] + [_number(job[s]) for s in scores])
        if "seed" in names:
            kind = ", ".join(f"{name}={job[name]}" for name in names if name != "seed") or "all"
            spreads = [f"{_number(job[f'{s}_mean'])} ± {job[f'{s}_std']:.2g}" for s in scores]
            means[kind] = [kind, *(each.replace("nan", "-") for each in spreads)]
    return [rows, *[[["mean ± sd over seeds", *headers], *means.values()]] * bool(means)]


def _notes(table: pd.DataFrame) -> str:
    return ADVICE + UNREACHED * ("horizon_val" in table)


def _errors(table: pd.DataFrame) -> list[str]:
    return remarks(table.assign(advice=""), list(table["run"]))


def format_summary(table: pd.DataFrame) -> str:
    return "\n\n".join(
        [*map(aligned, _tables(table)), textwrap.fill(_notes(table), 96), *_errors(table)]
    )


def comparison_page(jobs: list[RunFolder], trust: bool) -> Page:
    """It reads scores alone, so there is nothing to trust."""
    root = Path(os.path.commonpath([job.path.parent for job in jobs]))
    configs = [job.config() for job in jobs]
    settings = varied_settings(
        [{k: v for k, v in each.items() if k != "source"} for each in configs]
    )
    swept = [key for key in configs[0].get("job", {}).get("settings", {}) if key in settings[0]]
    keys = dict.fromkeys([*(swept or telling_keys(settings)), *["seed"] * ("seed" in settings[0])])
    table = summary_table(jobs, root, [{key: each[key] for key in keys} for each in settings])
    section = Section("Summary", [_notes(table)], _errors(table), _tables(table))
    return Page(f"Comparison of {counted(len(jobs), 'run')}", f"In {root}", [section])
