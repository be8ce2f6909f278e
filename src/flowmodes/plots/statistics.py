"""Kinetic energy, Reynolds stresses and wavenumber spectra: the truth's, the model's and POD's."""

from typing import Any, Unpack

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from flowmodes.checks import one_of
from flowmodes.errors import FlowmodesError
from flowmodes.names import is_pod, model_name
from flowmodes.plots.geometry import Plane, Window
from flowmodes.plots.painting import Look
from flowmodes.plots.panels import Panel, draw_table
from flowmodes.plots.results import Results, with_count
from flowmodes.plots.style import (
    BLACK,
    BLUE,
    RED,
    WIDTH,
    label,
    legend,
    literal,
    log_ticks,
    plain_subplots,
    styled,
)

DECADES = 8  # of a spectrum, below its top


def estimates(run: Results) -> dict[str, str]:
    """Their labels in modes.zarr, and their names. A POD is not shown beside itself."""
    names = {"truth": "truth", "model": with_count(model_name(run.metrics), run.metrics)}
    return names if is_pod(run.metrics) else names | {"pod": with_count("POD", run.metrics["pod"])}


def _saved(run: Results, name: str, split: str | None, needs: str) -> xr.DataArray:
    if "stress_kept" not in run.modes:
        raise FlowmodesError(
            "This run of format 1 saved no statistics. Train it again to get them."
        )
    if name not in run.modes:
        raise FlowmodesError(f"This run has no {name}, which needs {needs}.")
    splits = run.modes["statistics_split"].values.tolist()
    return run.modes[name].sel(
        statistics_split=[one_of("split", split, splits)] if split else splits
    )


def _energy(run: Results) -> str:
    """Its name, with the components that it holds if they fit on an axis."""
    names = ", ".join(run.modes["stress"].attrs["variables"])
    return ("TKE" if "tke" in run.modes else "variance") + f" of {names}" * (len(names) < 20)


def _maps(
    run: Results, maps: xr.DataArray, kept: xr.DataArray, name: str, **options: Any
) -> Figure:
    table = []
    for split in maps["statistics_split"].values:
        row, truth = [], maps.sel(statistics_split=split, estimate="truth")
        for estimate, title in estimates(run).items():
            place = {"statistics_split": split, "estimate": estimate}
            share = float(kept.sel(place))
            title += f" ({share:.0f}%)" if estimate != "truth" and np.isfinite(share) else ""
            row.append(Panel(f"{split}: {title}", maps.sel(place), truth))
        table.append(row)
    mean = "each case's own mean" if maps.attrs["own_means"] else "the mean of train"
    note = f"about {mean}; in brackets, the share that is kept"
    return draw_table(table, name, note=note, centred=False, **options)


@styled()
def tke(
    run: Results,
    *,
    split: str | None = None,
    plane: Plane = None,
    zoom: Window | None = None,
    **look: Unpack[Look],
) -> Figure:
    """Maps of the turbulent kinetic energy, in those velocity components that the run has."""
    maps = _saved(run, "tke", split, "a velocity component")
    return _maps(run, maps, run.modes["tke_kept"], _energy(run), plane=plane, zoom=zoom, **look)


@styled()
def stresses(
    run: Results,
    pair: str | None = None,
    *,
    split: str | None = None,
    plane: Plane = None,
    zoom: Window | None = None,
    **look: Unpack[Look],
) -> Figure:
    """Maps of one Reynolds stress, such as "uv": by default the first shear stress there is."""
    maps = _saved(run, "stress", split, "")
    names = maps["stress_pair"].values.tolist()
    plain = [name.replace("′", "") for name in names]
    shear = np.arange(len(names)) >= len(maps.attrs["variables"])
    first = plain[np.argmax(shear & run.modes["stress_kept"].notnull().values.any((0, 1)))]
    index = plain.index(one_of("pair", str(pair or first).replace("′", ""), plain))
    maps, kept = (each.isel(stress_pair=index) for each in (maps, run.modes["stress_kept"]))
    return _maps(run, maps, kept, f"⟨{names[index]}⟩", plane=plane, zoom=zoom, **look)


@styled()
def wavenumber_spectrum(run: Results, *, split: str | None = None) -> Figure:
    """The energy at each wavenumber. Where a curve falls below the truth's, that scale is lost."""
    spectra = _saved(run, "wavenumber_spectrum", split, "an evenly spaced axis")[..., 1:-1]
    wavenumber, splits = spectra["wavenumber"], spectra["statistics_split"].values
    width = WIDTH if len(splits) > 1 else 0.65 * WIDTH
    figure, [row] = plain_subplots(
        1, len(splits), height=2.5, width=width, sharex=True, sharey=True
    )
    styles = {"truth": (BLACK, "-"), "model": (BLUE, "--"), "pod": (RED, "-.")}
    axis, (start, end) = wavenumber.attrs["axis"], wavenumber.attrs["stretch"]
    top = float(spectra.max()) or 1
    for axes, each in zip(row, splits, strict=True):
        for estimate, name in estimates(run).items():
            power = spectra.sel(statistics_split=each, estimate=estimate).values
            (colour, dashes), power = styles[estimate], power.clip(top / 10**DECADES)
            axes.plot(wavenumber.values, power, dashes, color=colour, label=literal(name))
        title = f"{each}, {literal(axis, 12)} from " + f"{start:.3g} to {end:.3g}".replace("-", "−")
        axes.set(
            xscale="log", yscale="log", title=title, xlabel=label(wavenumber, "2π / wavelength")
        )
    axes.set_ylim(min(axes.get_ylim()[0], top / 100), None)
    log_ticks(axes.xaxis, 6)
    log_ticks(axes.yaxis, 6)
    row[0].set_ylabel(label(spectra, _energy(run)))
    legend(figure, axes)
    return figure
