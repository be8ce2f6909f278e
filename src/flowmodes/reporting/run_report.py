"""The report of one run. It needs the run folder alone, never the store."""

from functools import partial

import yaml

from flowmodes import plots
from flowmodes.data.sources import described
from flowmodes.metrics.reading import energy_key, test_cases
from flowmodes.names import counted, is_pod, model_name
from flowmodes.reporting import scores
from flowmodes.reporting.advice import cautions
from flowmodes.reporting.case_tables import case_rows
from flowmodes.reporting.page import Page, Picture, Section
from flowmodes.reporting.record_length import record_section
from flowmodes.reporting.sections import loss_section, modes_section, time_section, wave_sentences
from flowmodes.runs.run import Run

OPEN_CASES = 8  # in the verdict's table; the whole table is folded away


def _verdict(run: Run) -> str:
    metrics, data = run.metrics, run.metrics["data"]
    key, count, name = energy_key(metrics), metrics["active"], model_name(metrics)
    if not count:
        return "No latent is active."
    baseline = "POD"
    if metrics["pod"]["latent_dim"] != count:
        baseline += f" with {counted(metrics['pod']['latent_dim'])}"
    places = {
        "train": "the training snapshots",
        "val": "snapshots held out of training",
        "test": "cases never seen" if test_cases(metrics) else "the later times of the test split",
    }
    splits = [split for split in ("val", "test") if data["snapshots"][split]] or ["train"]
    parts = []
    for split in splits:
        ours, pod = (scores.figure(each[key][split]) for each in (metrics, metrics["pod"]))
        beside = "" if is_pod(metrics) else f" ({baseline}: {pod}%)"
        parts += [f"{ours}% in {places[split]}{beside}"] * (metrics[key][split] is not None)
    subject = f"one {name} mode keeps" if count == 1 else f"{count} {name} modes keep"
    sentences = [f"Of the fluctuation energy, {subject} {' and '.join(parts)}."] * bool(parts)
    if any((metrics[key][split] or 0) < 0 for split in splits):
        sentences.append("A score below zero is worse than the mean flow alone.")
    if count > 1 and metrics["det_R_active"] is not None:
        sentences.append(
            f"The {count} active latents have a det_R of "
            f"{scores.figure(metrics['det_R_active'])}, where 100 means uncorrelated."
        )
    if (error := metrics.get("ica", {}).get("max_error_percent")) is not None:
        sentences.append(f"At no height do the modes miss more than {error:.2f}% of the energy.")
    return " ".join([*sentences, *wave_sentences(run)[:1]])


def _describe(run: Run) -> str:
    layout, source = run.layout, described(run.config["data"]["path"]) or "a Dataset in memory"
    grid = " × ".join(f"{layout.sizes[axis]:,} {axis}" for axis in layout.feature_axes)
    grid = grid.removesuffix(" point")
    counts = ", ".join(f"{n:,} {split}" for split, n in run.metrics["data"]["snapshots"].items())
    return f"{', '.join(layout.variables)} on {grid} points, from {source}. Snapshots: {counts}."


def _training(run: Run) -> Section:
    if not run.history:
        return Section("Training")
    caption = "The loss, and the scores on val, at each validation."
    caption += " Dotted lines part the stages." * (run.history[-1]["stage"] > 1)
    if run.modes.attrs["format_version"] == 1:
        caption += " Here det_R includes any inactive latents."
    figure: Picture = ("training", caption, partial(plots.training, run))
    return Section("Training", figures=[figure])


def _trust_section(run: Run) -> Section:
    metrics, (record, record_cautions) = run.metrics, record_section(run)
    tables = scores.main_tables(metrics, OPEN_CASES)
    by_variable = [tables.pop()] if len(metrics["variables"]) > 1 else []
    all_cases = [case_rows(metrics)] if len(metrics.get("cases", ())) > OPEN_CASES else []
    return Section(
        "Verdict: can I trust it?",
        [_verdict(run), *scores.pruning(metrics), *scores.about_stars(metrics)],
        [*cautions(metrics, run.config), *record_cautions],
        tables,
        folded=[
            Section("What the scores mean", scores.meaning(metrics)),
            Section("Scores by variable", tables=by_variable),
            Section("Scores of every case", tables=all_cases),
            record,
            _training(run),
        ],
    )


def run_page(run: Run) -> Page:
    metrics, config = run.metrics, yaml.safe_dump(run.config, sort_keys=False, allow_unicode=True)
    sections = [part(run) for part in (_trust_section, modes_section, time_section, loss_section)]
    sections.append(Section("Settings", [f"Run folder: {run.path.name}"], listing=config))
    title = f"{model_name(metrics)}, {counted(metrics['active'])}"
    if metrics["active"] < metrics["latent_dim"]:
        title += f" from {counted(metrics['latent_dim'], 'latent')}"
    return Page(title, _describe(run), sections)
