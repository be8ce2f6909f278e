"""The parts of a run's report that read the flow: its modes, their dynamics, and what they miss."""

import re
from functools import partial

import numpy as np

from flowmodes import plots
from flowmodes.analysis.vorticity import vorticity_planes
from flowmodes.metrics.reading import fitted_splits, ranked_energies
from flowmodes.metrics.sampling import frequency_units
from flowmodes.names import is_pod, mode_definition, model_name
from flowmodes.plots.cycles import leading_wave
from flowmodes.plots.dynamics import has_spectra, peak_text, peaks_by_case, portrait_pairs
from flowmodes.plots.energy import modes_for
from flowmodes.plots.geometry import normal_axis, space_axes
from flowmodes.plots.quantities import VORTICITY, saved_fields
from flowmodes.plots.results import (
    MOST_MODES,
    Results,
    active_modes,
    variables,
    wave_pairs,
    waves,
)
from flowmodes.reporting import scores
from flowmodes.reporting.channel import channel_figures
from flowmodes.reporting.page import Picture, Section
from flowmodes.runs.run import Run

# With more, the page would be too long to read and too slow to draw.
MOST_VARIABLES, MOST_CURLED_POINTS, CURLED_MODES = 3, 100_000, 2


def about_modes(*runs: Results) -> str:
    """What the pictures of modes show. Runs of an earlier format keep the modes that they saved."""
    newest, *older = sorted({run.modes.attrs["format_version"] for run in runs}, reverse=True)
    text = f"A mode is {mode_definition(newest)}."
    text += "".join(f" In runs of format {old} it is {mode_definition(old)}." for old in older)
    return f"{text} Each is divided by its peak, which its title gives, and its sign is arbitrary."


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


def _physical_figures(run: Run) -> tuple[Picture, list[Picture]]:
    """The mean flow, and the modes' vorticity if the run has both components in a plane."""
    means = saved_fields(run, "mean")
    planes, field = vorticity_planes(means), means[variables(run)[0]]
    caption = "The mean flow. The modes describe the fluctuations about it."
    if not planes:
        return ("mean_flow", caption, partial(plots.mean_flow, run)), []
    # A volume is cut in a plane that holds two of the components.
    inside = planes.get(normal_axis(field, None).lower(), next(iter(planes.values())))
    plane = next((name for name in space_axes(field) if name not in inside), None)
    draw = partial(plots.mean_flow, run, plane=plane, overlay="streamlines", contours=True)
    mean = ("mean_flow", f"{caption} The streamlines are those of the plane shown.", draw)
    if field.size > MOST_CURLED_POINTS * (1 if run.layout.is_scattered else 100):
        return mean, []
    modes = active_modes(run)[:CURLED_MODES] or [1]
    draw = partial(plots.ranked_modes, run, VORTICITY, modes=modes, plane=plane, overlay="vectors")
    caption = "The vorticity of the leading modes, with their velocity as arrows."
    return mean, [("vorticity_of_modes", caption, draw)]


def _independence(run: Run) -> Section:
    fitted = fitted_splits(run.metrics)
    matrix = f"The active latents' absolute correlations on {fitted}. In brackets: det_R."
    pdfs = f"The latents' probability densities on {fitted}, each divided by its peak."
    pdfs += " An inactive latent stays at or near zero." * (not run.modes["active"].all())
    figures: list[Picture] = [
        ("correlation", matrix, partial(plots.correlation, run)),
        ("latent_pdfs", pdfs, partial(plots.latent_pdfs, run)),
    ]
    return Section("Are the latents independent?", figures=figures)


def modes_section(run: Run) -> Section:
    active, suffixes = active_modes(run), _file_suffixes(run)
    main = next(iter(suffixes))
    axes = space_axes(run.modes[f"mean_{main}"])
    beside = "" if is_pod(run.metrics) else ", beside POD's"
    ranked: list[Picture] = []
    for name, suffix in suffixes.items():
        # A volume's main variable is cut along each of its axes.
        planes = list(axes) if len(axes) == 3 and name == main else [None]
        for number, plane in enumerate(planes, start=1):
            caption = f"The ranked modes of {name}{beside}."
            caption += " The plane lies where they are strongest." * (len(axes) == 3)
            draw = partial(plots.ranked_modes, run, name, plane=plane)
            ranked.append((f"modes{suffix}" + f"_plane{number}" * bool(plane), caption, draw))
    caption = (
        f"The fluctuation of {main} as each active latent goes from −2σ to 2σ, with the others "
        "at zero. A linear mode only changes its strength and sign; a non-linear one also "
        "changes its shape."
    )
    traversals: Picture = ("traversals", caption, partial(plots.traversals, run, main))
    text = about_modes(run) + " Grey marks solids and missing points." * (len(axes) > 1)
    text += _shown(MOST_MODES, len(active), "active modes")
    text += _shown(MOST_VARIABLES, len(variables(run)), "variables, by energy")
    (mean, curled), channel = _physical_figures(run), channel_figures(run)
    folded = [
        Section("The modes in other variables and planes", figures=ranked[1:]),
        Section("Each mode from weak to strong", figures=[traversals] * bool(active)),
        _independence(run),
    ]
    varies = any(each.max() > each.min() for each in saved_fields(run, "mean").values())
    figures = [*[mean] * varies, ranked[0], *curled, *channel]
    return Section("What are the modes?", [text], figures=figures, folded=folded)


def _frequency_rows(run: Run) -> list[list[str]]:
    found, peaks = waves(run), np.array(list(peaks_by_case(run).values()))
    units = frequency_units(run.modes["time"]) or "1 / unit of time"
    header = f"peak frequency [{units}]" + ", over the cases" * (len(peaks) > 1)
    rows = [["mode", header, "travelling wave"]]
    for number in active_modes(run)[: 2 * MOST_MODES]:
        partner = int(found["partner"][number - 1])
        wave = f"with mode {partner}" if partner else "-"
        rows.append([str(number), peak_text(peaks[:, number - 1]) or "no peak", wave])
    return rows


def wave_sentences(run: Run) -> list[str]:
    """The travelling waves and their frequencies."""
    peaks, units = np.array(list(peaks_by_case(run).values())), frequency_units(run.modes["time"])
    return [
        f"Modes {a} and {b} pair up as a travelling wave, at a frequency of "
        f"{peak_text(peaks[:, a - 1], units)}."
        for a, b in wave_pairs(run)[: MOST_MODES // 2]
    ]


def time_section(run: Run) -> Section:
    leading = _shown(MOST_MODES, run.metrics["active"], "active modes")
    first = ", for the first plane or profile of each snapshot" * bool(run.layout.sample_axes)
    several = len(run.metrics.get("cases", ())) > 1
    figures: list[Picture] = [
        (
            "latent_series",
            f"The active latents over time{first}. A latent is its mode's amplitude.{leading}",
            partial(plots.latent_series, run),
        )
    ]
    if several:
        caption = "How each latent's level, strength and frequency change from case to case."
        figures.append(("latents_by_case", caption, partial(plots.latents_by_case, run)))
    text = ["There are no spectra: the record is short, unevenly sampled or not time-resolved."]
    tables: list[list[list[str]]] = []
    if has_spectra(run):
        peaked = np.isfinite(list(peaks_by_case(run).values())).any()
        none = "No mode has a spectral peak that stands out. A peak needs three periods or more."
        text = [" ".join(wave_sentences(run)) or "No two modes pair up as a travelling wave."]
        text, tables = (text, [_frequency_rows(run)]) if peaked else ([none], [])
        caption = f"The active latents' spectra by Welch's method. Dots mark the peaks.{leading}"
        figures.append(("latent_spectra", caption, partial(plots.latent_spectra, run)))
    if portrait_pairs(run):
        caption = (
            f"Phase portraits: one latent against another{first}. A wave of steady strength draws "
            "a ring, and with its harmonic a figure of eight or an arc. Chaos draws a cloud."
        )
        figures.append(("portraits", caption, partial(plots.portraits, run)))
    if wave := leading_wave(run):
        subject = "wave" if len(wave) > 1 else "mode with a peak"
        caption = (
            f"The leading {subject} through its mean cycle, with the other latents at zero. "
            "The command flowmodes animate shows the whole flow in motion."
        )
        figures.append(("cycle", caption, partial(plots.cycle, run)))
    return Section("What do they do in time?", text, tables=tables, figures=figures)


def _kept_rows(run: Run) -> list[list[str]]:
    modes, beside = run.modes, " (POD)" * (not is_pod(run.metrics))
    shares = {"turbulent kinetic energy": modes["tke_kept"].values} if "tke" in modes else {}
    if len(pairs := modes["stress_pair"].values) > 1 or not shares:
        shares |= {f"⟨{pair}⟩": modes["stress_kept"].values[..., i] for i, pair in enumerate(pairs)}
    header = [f"{model_name(run.metrics)}, {s}{beside}" for s in modes["statistics_split"].values]
    rows = [["share kept [%]", *header]]
    for name, by_split in shares.items():
        if np.isnan(by_split).all():  # a component that is always zero
            continue
        cells = [[scores.figure(value) for value in each] for each in by_split]
        rows.append([name, *(ours + f" ({pod})" * bool(beside) for _, ours, pod in cells)])
    return rows


def _statistics(run: Run) -> tuple[list[Picture], list[Picture]]:
    """The figures to show, and those to fold away."""
    modes, stress = run.modes, run.modes["stress"]
    names = stress.attrs["variables"]
    if "tke" in modes:
        squares = " + ".join(f"{name}′²" for name in names)
        caption = f"The turbulent kinetic energy ½⟨{squares}⟩, and what the modes keep of it."
        shown: list[Picture] = [("tke", caption, partial(plots.tke, run))]
    else:
        caption = f"The variance of {names[0]}, and what the modes keep of it."
        shown = [("variance", caption, partial(plots.stresses, run))]
    if "wavenumber_spectrum" in modes:
        caption = (
            f"The energy at each wavenumber along {modes['wavenumber'].attrs['axis']}, with small "
            "scales on the right. Where a curve falls below the truth's, that scale is lost."
        )
        shown.append(("wavenumber_spectrum", caption, partial(plots.wavenumber_spectrum, run)))
    # The normal stresses add up to the kinetic energy, so only the first shear stress is drawn.
    caption = "The Reynolds shear stress. In Python, plots.stresses draws the others."
    shear: Picture = ("shear_stress", caption, partial(plots.stresses, run))
    return shown, [shear] * (len(names) > 1)


def _by_number_of_modes(run: Run) -> Section:
    needed, computed = modes_for(run, 99), run.modes["pod_energy_percent"]
    spectrum = "The POD spectrum of the training snapshots. " + (
        f"The line marks 99% of their energy, reached at mode {needed}."
        if needed
        else f"For data this large only {len(computed)} modes were computed, which hold "
        f"{float(computed.sum()):.1f}% of the energy."
    )
    figures: list[Picture] = [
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
    tables = [scores.ranking_rows(run.metrics)]
    return Section("Energy by number of modes, and over time", tables=tables, figures=figures)


def loss_section(run: Run) -> Section:
    first, *others = [
        (
            f"reconstructions{suffix}",
            f"The fluctuation of {name} in the middle sample of a split, and its reconstructions "
            "from all the active modes.",
            partial(plots.reconstructions, run, name),
        )
        for name, suffix in _file_suffixes(run).items()
    ]
    text = "This run of format 1 saved no stresses and no wavenumber spectra."
    tables, shown, shear = [], list[Picture](), list[Picture]()
    if "stress_kept" in run.modes:
        tables, (shown, shear) = [_kept_rows(run)], _statistics(run)
        text = (
            "The share kept compares the size of the reconstruction's fluctuations with the "
            "truth's, over the whole field. Unlike E_k, it does not ask whether they come at the "
            "right time, and it can exceed 100."
        )
    folded = [
        Section("The shear stress", figures=shear),
        Section("Reconstructions of the other variables", figures=others),
        _by_number_of_modes(run),
    ]
    return Section("What is lost?", [text], tables=tables, figures=[first, *shown], folded=folded)
