"""The report of a sweep, or of any runs that are compared."""

import os
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from flowmodes import plots
from flowmodes.classes import require_trust
from flowmodes.plots.comparison import SYMBOLS, seed_similarity
from flowmodes.plots.results import variables
from flowmodes.plots.spatial import busiest_window, split_of_examples
from flowmodes.plots.style import COLOURS
from flowmodes.reporting.page import Page, Picture, Section
from flowmodes.reporting.run_report import ABOUT_MODES
from flowmodes.reporting.scores import figure
from flowmodes.reporting.selection import (
    Entry,
    by_name,
    by_record,
    finished_runs,
    some_runs,
    spread,
)
from flowmodes.reporting.settings import run_name, telling_keys, varied_settings
from flowmodes.reporting.sweep_summary import NOTES, OVER_SEEDS, SCORES, score_rows, summary_table
from flowmodes.runs.folder import RunFolder

# The table has every run. Figures with a panel for each take this many.
MOST_PANELS = 12
MOST_COLUMNS = 5
MOST_RECORDS = 3
MOST_SEEDS = 10


def _rows(table: pd.DataFrame) -> list[list[str]]:
    header, *rows = score_rows(table, SCORES, table.attrs["settings"])
    numbered = enumerate(zip(rows, table["run"], strict=True), start=1)
    return [
        ["#", *(SYMBOLS.get(name, name) for name in header), "folder"],
        *([str(number), *row, folder] for number, (row, folder) in numbered),
    ]


def _summary(table: pd.DataFrame, entries: list[Entry], several_records: bool) -> Section:
    text = [f"{len(entries)} of {len(table)} runs finished."]
    for split in ("val", "test") if table["E_k_val"].notna().any() else ("train",):
        scores = table[f"E_k_{split}"]
        if scores.notna().any():
            best = next(entry for entry in entries if entry.row == scores.idxmax())
            text.append(f"The highest E_k on {split} is {scores.max():.1f}%, from {best.name}.")
    cautions = [
        "These runs differ in their data or split, so their scores answer different questions."
    ] * several_records
    for error, count in Counter(error for error in table["error"] if error).most_common(5):
        numbers = ", ".join(str(row + 1) for row in np.flatnonzero(table["error"] == error)[:20])
        cautions.append(f"Failed ({numbers}{', …' * (count > 20)}): {error}")
    return Section("Summary", [" ".join(text), NOTES], cautions, [_rows(table)])


def _trade_offs(table: pd.DataFrame, entries: list[Entry], keys: list[str]) -> Section:
    figures: list[Picture] = []
    finished = table.iloc[[entry.row for entry in entries]]
    numeric = [
        key for key in keys if pd.to_numeric(finished[key], errors="coerce").dropna().nunique() > 1
    ]
    # β and d, or where neither varies, the first setting that does.
    for key in [key for key in numeric if key in SYMBOLS] or numeric[:1]:
        others = [other for other in keys if other != key]
        lines = [run_name(entry.model, entry.settings, others) for entry in entries]
        caption = f"E_k, det_R and the number of active latents against {SYMBOLS.get(key, key)}."
        caption += " Lines join the means over seeds, and dots are runs." * ("seed" in table)
        name = f"against_{key.rsplit('.', 1)[-1]}" if key in SYMBOLS else "against_setting"
        figures.append((name, caption, partial(plots.trends, finished, key, lines=lines)))
    if table["pareto"].any():
        caption = "The trade-off between E_k and det_R. The numbers are the table's."
        figures.append(("pareto", caption, partial(plots.pareto, table)))
    caption = "E_k on train and val with the first modes of each ranking, the others at zero."
    shown = some_runs(entries, len(COLOURS) - 1)
    draw = partial(plots.energy_by_modes, by_name(shown))
    figures.append(("energy_by_modes", caption + _part(shown, entries), draw))
    return Section("Trade-offs", figures=figures)


def _part(shown: list[Entry], entries: list[Entry]) -> str:
    numbers = ", ".join(str(entry.row + 1) for entry in shown)
    return f" Shown are runs {numbers} of the table." if len(shown) < len(entries) else ""


def _side_by_side(records: list[list[Entry]], entries: list[Entry]) -> Section:
    figures: list[Picture] = []
    for number, group in enumerate(records[:MOST_RECORDS], start=1):
        shown = some_runs(group, MOST_COLUMNS - all(entry.model != "pod" for entry in group))
        runs, first = by_name(shown), shown[0].results
        suffix, variable = f"_{number}" * (len(records) > 1), variables(first)[0]
        caption = f"The ranked modes of {variable}.{_part(shown, entries)}"
        figures.append((f"modes{suffix}", caption, partial(plots.ranked_modes, runs, variable)))
        draw, splits = partial(plots.reconstructions, runs, variable), split_of_examples(first)
        window = busiest_window(first, variable, splits[0])
        is_picture = len(window) == 2 and min(first.modes["weight"].shape) >= 12
        for split in splits:
            caption = (
                f"The fluctuation of {variable} in a {split} sample, and its reconstructions. "
                "In brackets: the E_k of that sample."
            )
            frame = window if is_picture and split == splits[0] else None
            name = f"reconstructions_{split}{suffix}"
            figures.append((name, caption, partial(draw, split=split, frame=frame)))
            if frame:
                caption = "The outlined part, where the sample has most energy."
                figures.append((f"{name}_zoom", caption, partial(draw, split=split, zoom=frame)))
    text = f"{ABOUT_MODES} An added POD is that of the first run in its figure."
    return Section("Modes and reconstructions", [text], figures=figures)


def _latents(shown: list[Entry], entries: list[Entry]) -> Section:
    part, runs = _part(shown, entries), by_name(shown)
    pdfs = "The latents' probability densities on train and val, each divided by its peak."
    matrices = "The latents' absolute correlation matrices on train and val. In brackets: det_R."
    return Section(
        "Latents",
        figures=[
            ("latent_pdfs", pdfs + part, partial(plots.latent_pdfs, runs)),
            ("correlation", matrices + part, partial(plots.correlation, runs)),
        ],
    )


def _seeds(table: pd.DataFrame, by_settings: list[list[Entry]]) -> list[Section]:
    repeated = [group for group in by_settings if len({e.settings.get("seed") for e in group}) > 1]
    if not repeated:
        return []
    rows = [["", "runs", *(f"{score} mean ± sd" for score in OVER_SEEDS), "modes", "latents"]]
    drawn, sets = spread(repeated, len(COLOURS)), {}
    for group in repeated:
        name = group[0].kind
        scores = table.iloc[[entry.row for entry in group]][OVER_SEEDS]
        spreads = [f"{figure(scores[s].mean())} ± {figure(scores[s].std())}" for s in scores]
        agreement = ["-", "-"]
        if group in drawn:
            seeds = [entry.results for entry in by_record(group[:MOST_SEEDS])[0]]
            if len(seeds) > 1 and seeds[0].metrics["active"]:
                sets[name] = seeds
                agreement = [figure(each.mean()) for each in seed_similarity(seeds)]
        rows.append([name, str(len(group)), *spreads, *agreement])
    text = (
        "The active modes of the first seed are paired with those of each other seed, whatever "
        "their order and sign. The last two columns are the mean agreement of the pairs, in "
        "percent. A mode that another seed does not find belongs to the training, not to the flow."
    )
    caption = "Lines are means over the other seeds, and dots are single seeds."
    picture: Picture = ("seed_agreement", caption, partial(plots.seed_agreement, sets))
    return [Section("Across seeds", [text], tables=[rows], figures=[picture] * bool(sets))]


def comparison_page(jobs: list[RunFolder], trust: bool) -> Page:
    configs = [job.config() for job in jobs]
    for job, config in zip(jobs, configs, strict=True):
        require_trust(config, job.path, trust)
    root = Path(os.path.commonpath([job.path.parent for job in jobs]))
    settings = varied_settings(configs)
    table, keys = summary_table(jobs, root, settings), telling_keys(settings)
    entries = finished_runs(jobs, table, settings, keys)
    by_settings = defaultdict(list)
    for entry in entries:
        by_settings[tuple(entry.settings[key] for key in keys)].append(entry)
    # One seed of each setting, unless there is room for all.
    candidates = [group[0] for group in by_settings.values()]
    few = len(entries) < MOST_COLUMNS or len(candidates) == 1
    shown = some_runs(entries if few else candidates, MOST_PANELS - 1)
    records = by_record(shown)
    sections = [_summary(table, entries, len(records) > 1)]
    if entries:
        sections += [
            _trade_offs(table, entries, keys),
            _side_by_side(records, entries),
            _latents(shown, entries),
            *_seeds(table, list(by_settings.values())),
        ]
    return Page(f"Comparison of {len(jobs)} run{'s' * (len(jobs) > 1)}", f"In {root}", sections)
