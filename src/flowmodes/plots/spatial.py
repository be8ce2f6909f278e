"""Modes, traversals and reconstructions, on any grid."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter

from flowmodes.checks import one_of, whole_number
from flowmodes.errors import FlowmodesError
from flowmodes.plots.geometry import Window, view_of
from flowmodes.plots.panels import Panel, Table, draw_table, strength
from flowmodes.plots.results import (
    Fitted,
    Results,
    Runs,
    chosen_modes,
    chosen_variable,
    mode_name,
    named,
    split_names,
    with_count,
)
from flowmodes.plots.style import styled

Plane = str | Mapping[str, float] | None
STEPS = (-2, -1, 0, 1, 2)


def _in_rows(panels: list[Panel], columns: int) -> Table:
    return [panels[start : start + columns] for start in range(0, len(panels), columns)]


@styled()
def fields(
    arrays: xr.DataArray | Mapping[str, xr.DataArray],
    *,
    columns: int = 2,
    plane: Plane = None,
    zoom: Window | None = None,
) -> Figure:
    """One field, or several by title, on one colour scale. Each has space axes only."""
    titled = {str(arrays.name or ""): arrays} if isinstance(arrays, xr.DataArray) else dict(arrays)
    if not titled or not all(isinstance(array, xr.DataArray) for array in titled.values()):
        raise FlowmodesError("Expected a DataArray, or a dict of them by title.")
    panels = [Panel(str(title), array) for title, array in titled.items()]
    table = _in_rows(panels, whole_number("columns", columns, 1))
    variable = str(panels[0].field.name or "value")
    return draw_table(table, variable, plane=plane, zoom=zoom, centred=False)


def _common_variable(runs: Mapping[str, Results], variable: str | None) -> str:
    name = chosen_variable(next(iter(runs.values())), variable)
    for run in runs.values():
        chosen_variable(run, name)
    return name


@styled()
def ranked_modes(
    runs: Runs,
    variable: str | None = None,
    *,
    modes: int | Sequence[int] | None = None,
    plane: Plane = None,
) -> Figure:
    """The modes in rank order, by default the active ones: a column for each run, and for POD."""
    shown = named(runs, with_pod=True)
    variable = _common_variable(shown, variable)
    numbers = {name: chosen_modes(modes, run, *shown.values()) for name, run in shown.items()}
    rows = max(len(numbers[name]) for name in named(runs))  # an added POD gets no rows of its own

    def panel(run: Results, number: int) -> Panel | None:
        if number > run.modes.sizes["mode"]:
            return None
        return Panel(mode_name(run, number), run.modes[f"mode_{variable}"].sel(mode=number))

    columns = [[panel(run, n) for n in numbers[name][:rows]] for name, run in shown.items()]
    table: Table = list(zip_longest(*columns))
    if len(shown) == 1:
        table = _in_rows([row[0] for row in table if row[0]], 2)
    headings = list(shown) if len(shown) > 1 else []
    return draw_table(table, variable, plane=plane, headings=headings, own_scales=True)


@styled()
def traversals(
    run: Fitted,
    variable: str | None = None,
    *,
    modes: int | Sequence[int] | None = None,
    plane: Plane = None,
) -> Figure:
    """The fluctuation as one latent goes from −2σ to 2σ, with the others at zero."""
    variable, count = chosen_variable(run, variable), run.modes.sizes["mode"]
    train = split_names(run)[run.modes["split"].values] == "train"
    table = []
    for number in chosen_modes(modes, run):
        spread = np.nanstd(run.modes["latents"].values[train, ..., number - 1], dtype=float)
        latents = np.outer(STEPS, np.arange(1, count + 1) == number) * spread
        decoded = run.decode(xr.DataArray(latents, dims=["step", "mode"]), mean=False)[variable]
        titles = [f"{step:+d}σ".replace("-", "−") if step else "0" for step in STEPS]
        table.append(
            [
                Panel(f"{mode_name(run, number)}: {title}", decoded.isel(step=index))
                for index, title in enumerate(titles)
            ]
        )
    return draw_table(table, variable, plane=plane)


def split_of_examples(run: Results) -> list[str]:
    """The splits of the saved snapshots to show: val and test, or else train."""
    saved = split_names(run)[run.modes["split_of_example"].values].tolist()
    return [split for split in saved if split != "train"] or saved


def _example(run: Results, array: str, split: str) -> xr.DataArray:
    saved = split_names(run)[run.modes["split_of_example"].values].tolist()
    return run.modes[array].isel(example=saved.index(one_of("split", split, saved)))


def same_examples(first: Results, second: Results, variable: str) -> bool:
    """Whether two runs saved the same snapshots, as those on one record and split do."""
    a, b = (run.modes[f"example_{variable}"].values for run in (first, second))
    rounding = 1e-3 * np.abs(np.nan_to_num(a)).max()
    return a.shape == b.shape and np.allclose(a, b, atol=rounding, equal_nan=True)


def busiest_window(run: Results, variable: str, split: str) -> Window:
    """The third of each axis in which a saved snapshot has most energy."""
    squares = strength([_example(run, f"example_{variable}", split)])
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
) -> Figure:
    """A snapshot's fluctuation and its reconstructions, each with the E_k of that snapshot.

    By default there is a column for val and one for test. `zoom`, such as {"x": (0, 2)}, shows a
    part of the field; `frame` outlines one.
    """
    shown = named(runs, with_pod=True)
    variable, first = _common_variable(shown, variable), next(iter(shown.values()))
    if not all(same_examples(first, run, variable) for run in shown.values()):
        raise FlowmodesError("Only runs on one record and split share a snapshot to reconstruct.")
    columns = []
    for each in [split] if split else split_of_examples(first):
        snapshot, weight = _example(first, f"example_{variable}", each), first.modes["weight"]
        column = [Panel(f"{each} snapshot", snapshot)]
        for name, run in shown.items():
            rebuilt = _example(run, f"reconstruction_{variable}", each)
            error, energy = (
                np.nansum(weight.values * values.astype(float) ** 2)
                for values in (snapshot.values - rebuilt.values, snapshot.values)
            )
            score = f" ({100 * (1 - error / energy):.1f}%)" if energy else ""
            column.append(Panel(with_count(name, run.metrics) + score, rebuilt, snapshot))
        columns.append(column)
    if len(columns) == 1:
        table = _in_rows(columns[0], 2 if len(columns[0]) in (2, 4) else 3)
    else:
        table = list(zip(*columns, strict=True))
    return draw_table(table, variable, plane=plane, zoom=zoom, frame=frame)
