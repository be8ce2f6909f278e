"""The report of a sweep, or of any runs that are compared."""

import os
from collections import defaultdict
from functools import partial
from pathlib import Path

import pandas as pd

from flowmodes import plots
from flowmodes.classes import require_trust
from flowmodes.metrics.reading import judged_split
from flowmodes.names import counted, is_pod
from flowmodes.plots.comparison import SYMBOLS, seed_similarity
from flowmodes.plots.results import spread, variables
from flowmodes.plots.spatial import busiest_window, split_of_examples
from flowmodes.plots.style import COLOURS
from flowmodes.reporting.page import Page, Picture, Section
from flowmodes.reporting.sections import about_modes
from flowmodes.reporting.selection import (
    Entry,
    by_name,
    by_record,
    finished_runs,
    some_runs,
)
from flowmodes.reporting.settings import run_name, telling_keys, varied_settings
from flowmodes.reporting.sweep_summary import (
    NOTES,
    costs,
    remarks,
    score_rows,
    seed_rows,
    summary_table,
)
from flowmodes.reporting.text import figure
from flowmodes.runs.folder import RunFolder

# The table has every run. Figures with a panel for each take this many.
MOST_PANELS = 12
MOST_COLUMNS = 5
MOST_RECORDS = 3
MOST_SEEDS = 10
MOST_REMARKS = 8


def _rows(table: pd.DataFrame) -> list[list[str]]:
    header, *rows = score_rows(table, table.attrs["settings"])
    numbered = enumerate(zip(rows, table["run"], strict=True), start=1)
    return [
        ["#", *(SYMBOLS.get(name, name) for name in header), "folder"],
        *([str(number), *row, folder] for number, (row, folder) in numbered),
    ]


def _summary(table: pd.DataFrame, entries: list[Entry], several_records: bool) -> Section:
    text = [f"{len(entries)} of {len(table)} runs finished."]
    for split in (judged_split(table), "test"):
        scores = table[f"E_k_{split}"]
        if scores.notna().any():
            best = next(entry for entry in entries if entry.row == scores.idxmax())
            source = f"{best.name}, with {counted(best.metrics['active'])}"
            text.append(f"The highest E_k on {split} is {scores.max():.1f}%, from {source}.")
    cautions = [
        "These runs differ in their data or split, so their scores answer different questions."
    ] * several_records
    cautions += remarks(table, [f"Run {row + 1}" for row in range(len(table))])[:MOST_REMARKS]
    return Section("Summary", [" ".join(text), NOTES], cautions, [_rows(table)])


def _trade_offs(table: pd.DataFrame, entries: list[Entry], keys: list[str]) -> list[Picture]:
    figures: list[Picture] = []
    finished = table.iloc[[entry.row for entry in entries]]
    numeric = [
        key for key in keys if pd.to_numeric(finished[key], errors="coerce").dropna().nunique() > 1
    ]
    # β and d, or where neither varies, the first setting that does.
    for key in [key for key in numeric if key in SYMBOLS] or numeric[:1]:
        others = [other for other in keys if other != key]
        lines = [run_name(entry.metrics, entry.settings, others) for entry in entries]
        caption = f"E_k, and the active latents' det_R and number, against {SYMBOLS.get(key, key)}."
        caption += " Lines join the means over seeds, and dots are runs." * ("seed" in table)
        name = f"against_{key.rsplit('.', 1)[-1]}" if key in SYMBOLS else "against_setting"
        figures.append((name, caption, partial(plots.trends, finished, key, lines=lines)))
    if table["pareto"].any():
        caption = "E_k against the active latents' det_R. The numbers are the table's."
        caption += " A single latent's det_R does not count." * (1 in set(finished["active"]))
        figures.append(("pareto", caption, partial(plots.pareto, table)))
    caption = "E_k with the first modes of each ranking, the others at zero."
    shown = some_runs(_with_modes(entries), len(COLOURS) - 1)
    draw = partial(plots.energy_by_modes, by_name(shown))
    figures.append(("energy_by_modes", caption + _part(shown, entries), draw))
    return figures


def _with_modes(entries: list[Entry]) -> list[Entry]:
    """Those that have an active latent, if any do."""
    return [entry for entry in entries if entry.metrics["active"]] or entries


def _part(shown: list[Entry], entries: list[Entry]) -> str:
    numbers = ", ".join(str(entry.row + 1) for entry in shown)
    return f" Shown are runs {numbers} of the table." if len(shown) < len(entries) else ""


def _side_by_side(records: list[list[Entry]], entries: list[Entry]) -> Section:
    figures: list[Picture] = []
    for number, group in enumerate(records[:MOST_RECORDS], start=1):
        shown = some_runs(group, MOST_COLUMNS - all(not is_pod(entry.metrics) for entry in group))
        runs, first = by_name(shown), shown[0].results
        suffix, variable = f"_{number}" * (len(records) > 1), variables(first)[0]
        caption = f"The active modes of {variable}.{_part(shown, entries)}"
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
    text = about_modes(*(entry.results for group in records for entry in group))
    text += " An added POD is the largest of those fitted beside the runs in its figure."
    return Section("Modes and reconstructions", [text], figures=figures)


def _latents(shown: list[Entry], entries: list[Entry]) -> Section:
    part, runs = _part(shown, entries), by_name(shown)
    pdfs = "The latents' probability densities on train and val, each divided by its peak."
    matrices = "The active latents' absolute correlations on train and val. In brackets: det_R."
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
    header, *rows = seed_rows(table, {group[0].row: group[0].kind for group in repeated})
    header += ["runs", "modes", "latents"]
    drawn, sets = spread(repeated, len(COLOURS)), {}
    for group, row in zip(repeated, rows, strict=True):
        agreement = ["-", "-"]
        if group in drawn:
            seeds = [entry.results for entry in by_record(group[:MOST_SEEDS])[0]]
            if len(seeds) > 1 and seeds[0].metrics["active"]:
                sets[group[0].kind] = seeds
                agreement = [figure(each.mean()) for each in seed_similarity(seeds)]
        row += [str(len(group)), *agreement]
    text = (
        "The active modes of the first seed are paired with those of each other seed, whatever "
        "their order and sign. The last two columns are the mean agreement of the pairs, in "
        "percent. A mode that another seed does not find belongs to the training, not to the flow. "
        "But the two modes of one travelling wave may come at any phase, which lowers their score."
    )
    caption = "Lines are means over the other seeds, and dots are single seeds."
    picture: Picture = ("seed_agreement", caption, partial(plots.seed_agreement, sets))
    return [Section("Across seeds", [text], (), [[header, *rows]], [picture] * bool(sets))]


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
    shown = some_runs(_with_modes(entries if few else candidates), MOST_PANELS - 1)
    records = by_record(shown)
    sections = [_summary(table, entries, len(records) > 1)]
    if entries:
        kinds = {group[0].row: group[0].kind for group in by_settings.values()}
        text, tables = costs(table, kinds) if len(records) == 1 else ([], [])
        sections += [
            Section("Trade-offs", text, (), tables, _trade_offs(table, entries, keys)),
            _side_by_side(records, entries),
            _latents(shown, entries),
            *_seeds(table, list(by_settings.values())),
        ]
    return Page(f"Comparison of {counted(len(jobs), 'run')}", f"In {root}", sections)
