"""The report of one run. It needs the run folder alone, never the store."""

import re
from functools import partial

import yaml

from flowmodes import plots
from flowmodes.data.sources import described
from flowmodes.metrics.reading import energy_key, ranked_energies
from flowmodes.names import counted, is_pod, mode_definition, model_name
from flowmodes.plots.dynamics import has_spectra
from flowmodes.plots.energy import modes_for
from flowmodes.plots.geometry import space_axes
from flowmodes.plots.results import MOST_MODES, Results, active_modes, variables
from flowmodes.reporting import scores
from flowmodes.reporting.advice import cautions
from flowmodes.reporting.channel import channel_figures
from flowmodes.reporting.page import Page, Picture, Section
from flowmodes.reporting.record_length import record_section
from flowmodes.runs.run import Run

# With more, the page would be too long to read and too slow to draw.
MOST_VARIABLES = 3


def about_modes(*runs: Results) -> str:
    """What the pictures of modes show. Runs of an earlier format keep the modes that they saved."""
    newest, *older = sorted({run.modes.attrs["format_version"] for run in runs}, reverse=True)
    text = f"A mode is {mode_definition(newest)}."
    text += "".join(f" In runs of format {old} it is {mode_definition(old)}." for old in older)
    return f"{text} Each is divided by its peak, which its title gives, and its sign is arbitrary."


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
        "test": "the later times of the test split",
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
    return " ".join(sentences)


def _shown(most: int, total: int, kind: str) -> str:
    return f" Shown are the first {most} of {total} {kind}." if total > most else ""


def _file_suffixes(run: Run) -> dict[str, str]:
    """The variables to show, each with the end of its figures' file names."""
    names = variables(run)[:MOST_VARIABLES]
    if len(names) == 1:
        return {names[0]: ""}
    safe = [re.sub(r"\W", "_", name, flags=re.ASCII)[:40] for name in names]
    if len({name.lower() for name in safe}) < len(safe):
        safe = [f"{name}_{number}" for number, name in enumerate(safe, start=1)]
    return {name: f"_{suffix}" for name, suffix in zip(names, safe, strict=True)}


def _modes_section(run: Run) -> Section:
    active, suffixes = active_modes(run), _file_suffixes(run)
    main = next(iter(suffixes))
    axes = space_axes(run.modes[f"mean_{main}"])
    beside = "" if is_pod(run.metrics) else ", beside POD's"
    figures: list[Picture] = []
    for name, suffix in suffixes.items():
        # A volume's main variable is cut along each of its axes.
        planes = list(axes) if len(axes) == 3 and name == main else [None]
        for number, plane in enumerate(planes, start=1):
            caption = f"The ranked modes of {name}{beside}."
            caption += " The plane lies where they are strongest." * (len(axes) == 3)
            draw = partial(plots.ranked_modes, run, name, plane=plane)
            figures.append((f"modes{suffix}" + f"_plane{number}" * bool(plane), caption, draw))
    if active:
        caption = (
            f"The fluctuation of {main} as each active latent goes from −2σ to 2σ, with the others "
            "at zero. A linear mode only changes its strength and sign; a non-linear one also "
            "changes its shape."
        )
        figures.append(("traversals", caption, partial(plots.traversals, run, main)))
    text = about_modes(run) + " Grey marks solids and missing points." * (len(axes) > 1)
    text += _shown(MOST_MODES, len(active), "active modes")
    text += _shown(MOST_VARIABLES, len(variables(run)), "variables, by energy")
    return Section("Modes", [text], figures=figures)


def _energy_section(run: Run) -> Section:
    figures: list[Picture] = [
        (
            f"reconstructions{suffix}",
            f"The fluctuation of {name} in the middle sample of a split, and its reconstructions "
            "from all the active modes. In brackets: the E_k of that sample.",
            partial(plots.reconstructions, run, name),
        )
        for name, suffix in _file_suffixes(run).items()
    ]
    needed, computed = modes_for(run, 99), run.modes["pod_energy_percent"]
    spectrum = "The POD spectrum of the training snapshots. " + (
        f"The line marks 99% of their energy, reached at mode {needed}."
        if needed
        else f"For data this large only {len(computed)} modes were computed, which hold "
        f"{float(computed.sum()):.1f}% of the energy."
    )
    figures += [
        (
            "energy_by_modes",
            f"E_k on {', and on '.join(ranked_energies(run.metrics))}, with the first modes of the "
            "ranking and the others at zero.",
            partial(plots.energy_by_modes, run),
        ),
        (
            "energy_over_time",
            "The E_k of each snapshot. Shading marks any stretch that was not trained on.",
            partial(plots.energy_over_time, run),
        ),
        ("pod_spectrum", spectrum, partial(plots.pod_spectrum, run)),
    ]
    return Section("Reconstruction", tables=[scores.ranking_rows(run.metrics)], figures=figures)


def _latents_section(run: Run) -> Section:
    leading = _shown(MOST_MODES, run.metrics["active"], "active modes")
    first = ", for the first plane or profile of each snapshot" * bool(run.layout.sample_axes)
    figures: list[Picture] = [
        (
            "correlation",
            "The active latents' absolute correlations on train and val. In brackets: det_R.",
            partial(plots.correlation, run),
        ),
        (
            "latent_pdfs",
            "The latents' probability densities on train and val, each divided by its peak."
            + " An inactive latent stays at or near zero." * (not run.modes["active"].all()),
            partial(plots.latent_pdfs, run),
        ),
        (
            "latent_series",
            f"The active latents over time{first}.{leading}",
            partial(plots.latent_series, run),
        ),
    ]
    if not has_spectra(run):
        text = "There are no spectra: the record is short, unevenly sampled or not time-resolved."
        return Section("Latents", [text], figures=figures)
    caption = f"The active latents' spectra over the whole record, by Welch's method.{leading}"
    figures.append(("latent_spectra", caption, partial(plots.latent_spectra, run)))
    return Section("Latents", figures=figures)


def _describe(run: Run) -> str:
    layout, source = run.layout, described(run.config["data"]["path"]) or "a Dataset in memory"
    grid = " × ".join(f"{layout.sizes[axis]:,} {axis}" for axis in layout.feature_axes)
    counts = ", ".join(f"{n:,} {split}" for split, n in run.metrics["data"]["snapshots"].items())
    return f"{', '.join(layout.variables)} on {grid} points, from {source}. Snapshots: {counts}."


def run_page(run: Run) -> Page:
    metrics = run.metrics
    record, record_cautions = record_section(run)
    tables = scores.main_tables(metrics)
    channel = channel_figures(run)
    sections = [
        Section(
            "Verdict",
            [_verdict(run), *scores.pruning(metrics), *scores.meaning(metrics)],
            [*cautions(metrics, run.config), *record_cautions],
            tables,
        ),
        *([Section("Wall-normal structure", figures=channel)] if channel else []),
        _modes_section(run),
        _energy_section(run),
        _latents_section(run),
        record,
    ]
    if run.history:
        caption = "The loss, and the scores on val, at each validation."
        caption += " Dotted lines part the stages." * (run.history[-1]["stage"] > 1)
        if run.modes.attrs["format_version"] == 1:
            caption += " Here det_R includes any inactive latents."
        figure: Picture = ("training", caption, partial(plots.training, run))
        sections.append(Section("Training", figures=[figure]))
    config = yaml.safe_dump(run.config, sort_keys=False, allow_unicode=True)
    sections.append(Section("Settings", [f"Run folder: {run.path.name}"], listing=config))
    title = f"{model_name(metrics)}, {counted(metrics['active'])}"
    if metrics["active"] < metrics["latent_dim"]:
        title += f" from {counted(metrics['latent_dim'], 'latent')}"
    return Page(title, _describe(run), sections)
