"""The mean flow, modes, traversals and reconstructions, on any grid.

`variable` is one of the run's, or "vorticity". `look` holds the options of `painting.Look`.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any, Unpack

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter

from flowmodes.analysis.vorticity import velocity
from flowmodes.checks import one_of, whole_number
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.cases import split_names
from flowmodes.plots.geometry import Plane, Window, view_of
from flowmodes.plots.painting import Look
from flowmodes.plots.panels import Panel, Table, draw_table, in_rows, strength
from flowmodes.plots.quantities import (
    VORTICITY,
    chosen_quantity,
    panels_of,
    quantity,
    saved_fields,
    snapshot_score,
    with_directions,
)
from flowmodes.plots.results import (
    Fitted,
    Modes,
    Results,
    Runs,
    chosen_modes,
    mode_name,
    named,
    variables,
    with_count,
)
from flowmodes.plots.style import literal, styled
from flowmodes.plots.timeline import moment

STEPS = (-2, -1, 0, 1, 2)
Field = xr.DataArray | xr.Dataset


def name_of(table: Table) -> str:
    """What the colours stand for."""
    return str(next(panel for row in table for panel in row if panel).field.name or "value")


@styled()
def fields(
    arrays: Field | Mapping[str, Field],
    variable: str | None = None,
    *,
    columns: int = 2,
    plane: Plane = None,
    zoom: Window | None = None,
    **look: Unpack[Look],
) -> Figure:
    """One field, or several by title, on one colour scale. Each has space axes only.

    Of a Dataset it shows `variable`, or else each one. An overlay needs Datasets.
    """
    if isinstance(arrays, xr.DataArray):
        arrays = {str(arrays.name or ""): arrays}
    elif isinstance(arrays, xr.Dataset) and variable:
        arrays = {"": arrays}
    given = list(arrays.values()) if isinstance(arrays, Mapping) else []
    if not given or not all(isinstance(each, Field) for each in given):
        raise FlowmodesError("Expected a DataArray or a Dataset, or a dict of them by title.")
    panels = []
    for title, each in arrays.items():
        flow = each if isinstance(each, xr.Dataset) else arrays
        if isinstance(each, xr.Dataset):
            each = quantity(each, variable or str(next(iter(each.data_vars))), plane)
        components = velocity(flow) if isinstance(flow, xr.Dataset) else {}
        panels.append(Panel(str(title), each, None, components))
    table = in_rows(panels, whole_number("columns", columns, 1))
    name = "value" if isinstance(arrays, xr.Dataset) and len(panels) > 1 else name_of(table)
    return draw_table(table, name, plane=plane, zoom=zoom, centred=False, **look)


@styled()
def mean_flow(
    run: Results,
    variable: str | None = None,
    *,
    plane: Plane = None,
    zoom: Window | None = None,
    **look: Unpack[Look],
) -> Figure:
    """The mean that the modes fluctuate about: by default of the variable where it is largest."""
    means = saved_fields(run, "mean")
    largest = max(velocity(means).values(), key=lambda each: np.nanmax(abs(each)), default=None)
    variable = chosen_quantity(run, variable or (None if largest is None else str(largest.name)))
    source = "the run that was fine-tuned" if "init" in run.metrics else "train"
    title = f"mean of {source}" + ", all cases together" * ("cases" in run.metrics)
    return fields({title: means}, variable, plane=plane, zoom=zoom, **look)


def _common_variable(runs: Mapping[str, Results], variable: str | None) -> str:
    name = chosen_quantity(next(iter(runs.values())), variable)
    for run in runs.values():
        chosen_quantity(run, name)
    return name


@styled()
def ranked_modes(
    runs: Runs,
    variable: str | None = None,
    *,
    modes: Modes = None,
    plane: Plane = None,
    zoom: Window | None = None,
    **look: Unpack[Look],
) -> Figure:
    """The modes in rank order, by default the active ones: a column for each run, and for POD."""
    shown = named(runs, with_pod=True)
    variable = _common_variable(shown, variable)
    numbers = {name: chosen_modes(modes, run, *shown.values()) for name, run in shown.items()}
    rows = max(len(numbers[name]) for name in named(runs))  # an added POD gets no rows of its own

    def column(run: Results, wanted: list[int]) -> list[Panel | None]:
        own = [number for number in wanted if number <= run.modes.sizes["mode"]]
        chosen, titles = saved_fields(run, "mode").sel(mode=own), [mode_name(run, n) for n in own]
        panels = panels_of(chosen, "mode", titles, variable, plane) if own else []
        return [*map(dict(zip(own, panels, strict=True)).get, wanted)]

    table: Table = list(zip_longest(*(column(run, numbers[n][:rows]) for n, run in shown.items())))
    if len(shown) == 1:
        table = in_rows([row[0] for row in table if row[0]], 2)
    headings = list(shown) if len(shown) > 1 else []
    note = f"{next(iter(shown))} " * (not headings) + "modes of train, per standard deviation"
    options: dict[str, Any] = {
        "plane": plane,
        "zoom": zoom,
        "headings": headings,
        "note": literal(note, 90),
    }
    return draw_table(table, name_of(table), own_scales=True, fold=True, **options, **look)


def decoded_panels(
    run: Fitted, latents: np.ndarray, titles: list[str], variable: str | None, plane: Plane
) -> list[Panel]:
    """The fluctuation for each row of `latents`."""
    decoded = run.decode(xr.DataArray(latents, dims=["_step", "mode"]), mean=False)
    variable = chosen_quantity(run, variable)
    return panels_of(with_directions(decoded, run), "_step", titles, variable, plane)


@styled()
def traversals(
    run: Fitted,
    variable: str | None = None,
    *,
    modes: Modes = None,
    plane: Plane = None,
    zoom: Window | None = None,
    **look: Unpack[Look],
) -> Figure:
    """The fluctuation as one latent goes from −2σ to 2σ, with the others at zero."""
    train = split_names(run.modes) == "train"
    steps = [f"{step:+d}σ".replace("-", "−") if step else "0" for step in STEPS]
    latents, titles = [], []
    for number in chosen_modes(modes, run):
        spread = np.nanstd(run.modes["latents"].values[train, ..., number - 1], dtype=float)
        latents.append(np.outer(STEPS, run.modes["mode"].values == number) * spread)
        titles += [f"{mode_name(run, number)}: {step}" for step in steps]
    table = in_rows(decoded_panels(run, np.vstack(latents), titles, variable, plane), len(STEPS))
    note = "σ is the latent's standard deviation on train"
    return draw_table(table, name_of(table), plane=plane, zoom=zoom, note=note, **look)


def split_of_examples(run: Results) -> list[str]:
    """The splits of the saved snapshots to show: val and test, or else train."""
    saved = split_names(run.modes, "split_of_example").tolist()
    return [split for split in saved if split != "train"] or saved


def _example_number(run: Results, split: str) -> int:
    saved = split_names(run.modes, "split_of_example").tolist()
    return saved.index(one_of("split", split, saved))


def same_examples(first: Results, second: Results, variable: str) -> bool:
    """Whether two runs saved the same snapshots, as those on one record and split do."""
    a, b = (run.modes[f"example_{variable}"].values for run in (first, second))
    rounding = 1e-3 * np.abs(np.nan_to_num(a)).max()
    return a.shape == b.shape and np.allclose(a, b, atol=rounding, equal_nan=True)


def busiest_window(run: Results, variable: str, split: str) -> Window:
    """The third of each axis in which a saved snapshot has most energy."""
    squares = strength([run.modes[f"example_{variable}"].isel(example=_example_number(run, split))])
    view = view_of(squares)
    picture = np.nan_to_num(view.of(squares))
    sizes = [max(1, size // 3) for size in picture.shape]
    local = uniform_filter(picture, sizes, mode="constant")
    centre = np.unravel_index(local.argmax(), picture.shape)
    window = {}
    for axis, middle, size in zip(view.axes, centre, sizes, strict=True):
        start = int(np.clip(middle - size // 2, 0, len(axis) - size))
        window[str(axis.name)] = (float(axis[start]), float(axis[start + size - 1]))
    return window


@styled()
def reconstructions(
    runs: Runs,
    variable: str | None = None,
    *,
    split: str | None = None,
    plane: Plane = None,
    zoom: Window | None = None,
    frame: Window | None = None,
    **look: Unpack[Look],
) -> Figure:
    """A snapshot's fluctuation and its reconstructions, each with the E_k of that snapshot.

    By default there is a column for val and one for test. `zoom`, such as {"x": (0, 2)}, shows a
    part of the field; `frame` outlines one.
    """
    shown = named(runs, with_pod=True)
    variable, first = _common_variable(shown, variable), next(iter(shown.values()))
    compared = variables(first)[0] if variable == VORTICITY else variable
    if not all(same_examples(first, run, compared) for run in shown.values()):
        raise FlowmodesError("Only runs on one record and split share a snapshot to reconstruct.")
    splits = [split] if split else split_of_examples(first)

    def row(run: Results, kind: str, titles: list[str]) -> list[Panel]:
        chosen = saved_fields(run, kind).isel(example=[_example_number(run, s) for s in splits])
        return panels_of(chosen, "example", titles, variable, plane)

    indices = first.modes["index_of_example"].values
    times = [moment(first.modes, indices[_example_number(first, each)]) for each in splits]
    truth = row(
        first, "example", [f"{s} snapshot, {t}" for s, t in zip(splits, times, strict=True)]
    )
    rows, weight = [truth], first.modes["weight"].values
    for name, run in shown.items():
        rows.append([])
        for true, panel in zip(truth, row(run, "reconstruction", splits), strict=True):
            score = snapshot_score(true.field.values, panel.field.values, weight)
            title = with_count(name, run.metrics) + score
            rows[-1].append(replace(panel, title=title, behind=true.field))
    table: Table = rows
    if len(splits) == 1:
        table = in_rows([panel for [panel] in rows], 2 if len(rows) in (2, 4) else 3)
    note = "fluctuations; in brackets, the Eₖ of this field"
    return draw_table(table, name_of(table), plane=plane, zoom=zoom, frame=frame, note=note, **look)
