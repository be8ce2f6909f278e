"""Reads a store's layout as whole fields, wall-parallel planes or wall-normal profiles."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from flowmodes.checks import number, one_of
from flowmodes.data.chunks import reading
from flowmodes.data.grid import Fold, fold_channel
from flowmodes.data.layout import WALL, Layout
from flowmodes.data.reserved import with_free_names
from flowmodes.data.store import CELL_SIZE, MAX_SNAPSHOT_VALUES
from flowmodes.data.variables import choose_variables, velocity_components
from flowmodes.data.weights import CARTESIAN, places
from flowmodes.errors import FlowmodesError

VIEWS = ("fields", "planes", "profiles")


def _labels(array: xr.DataArray, *more: str) -> dict[str, str]:
    return {k: str(array.attrs[k]) for k in ("units", "long_name", *more) if k in array.attrs}


def declared(dataset: xr.Dataset, name: str, override: Any) -> list[Any]:
    """A list from the config, else from the store's attribute of that name."""
    value = dataset.attrs.get(name, []) if override is None else override
    if isinstance(value, str):
        return re.findall(r"[^\s,;\[\]'\"]+", value)
    return np.atleast_1d(value).tolist()


def _declared_axes(dataset: xr.Dataset, name: str, override: Any, axes: list[str]) -> list[str]:
    named = [str(axis) for axis in declared(dataset, name, override)]
    for axis in named if override is not None else []:
        one_of(f"Each axis in data.{name}", axis, axes)
    # A plane cut from a volume may still carry the attributes of the volume.
    return [axis for axis in named if axis in axes]


def _declared_numbers(dataset: xr.Dataset, name: str, override: Any) -> list[float]:
    try:
        return [float(value) for value in declared(dataset, name, override)]
    except (TypeError, ValueError):
        raise FlowmodesError(f"data.{name}, or the store's `{name}`, must be numeric.") from None


def _radial_axis(dataset: xr.Dataset, override: str | bool | None, axes: list[str]) -> str | None:
    if override is False:
        return None
    named = [axis for axis in axes if axis.lower() in ("r", "radius") and axis in dataset.coords]
    radial = next(iter(_declared_axes(dataset, "radial_axis", override, axes) or named), None)
    if radial and radial not in dataset.coords:
        raise FlowmodesError(f"The radial axis {radial} needs its radii, and the store has none.")
    return radial


def space_grid(dataset: xr.Dataset, axes: Sequence[str], radial: str | None = None) -> xr.Dataset:
    """The numeric space coordinates; an axis without one gets its indices."""
    coords: dict[Any, Any] = {axis: np.arange(dataset.sizes[axis], dtype=float) for axis in axes}
    for name, array in dataset.variables.items():
        is_coordinate = name in dataset.coords or str(name).lower() in (CELL_SIZE, *CARTESIAN)
        if (
            is_coordinate
            and array.dims
            and set(array.dims) <= set(axes)
            and array.dtype.kind in "iuf"
        ):
            with reading(f"The coordinate {name}"):
                values = array.values.astype(float)
            coords[str(name)] = (array.dims, values, _labels(dataset[name], "standard_name"))
    grid = xr.Dataset(coords=coords)
    # Plots and exports take x, y and z for positions, so mere namesakes must not get that far.
    real = [*axes, *places(grid, radial)]
    surface = {name for name in dataset.coords if set(dataset[name].dims) <= set(CARTESIAN)}
    return grid.drop_vars(
        [n for n in coords if n.lower() in CARTESIAN and n not in {*real, *surface}]
    )


def _space_axes(dataset: xr.Dataset, names: list[str]) -> list[str]:
    axes = [str(dim) for dim in dataset[names[0]].dims if dim != "time"]
    for name in names:
        if set(dataset[name].dims) != {"time", *axes}:
            raise FlowmodesError(
                f"{names[0]} has the axes {dataset[names[0]].dims} but {name} has "
                f"{dataset[name].dims}. Choose variables on one grid with data.variables."
            )
    values = len(names) * math.prod(dataset.sizes[axis] for axis in axes)
    if len(axes) > 3 or not 0 < values <= MAX_SNAPSHOT_VALUES:
        raise FlowmodesError(
            f"A snapshot has {values:,} values on the axes {', '.join(axes)}. The limits are three "
            f"space axes and {MAX_SNAPSHOT_VALUES:,} values: select a part of the store."
        )
    return axes


def _check_grid(layout: Layout) -> None:
    if not layout.is_scattered:
        for axis in layout.axes:
            steps = np.diff(layout.grid[axis].values)
            if not ((steps > 0).all() or (steps < 0).all()):
                raise FlowmodesError(
                    f"The {axis} coordinate neither rises nor falls throughout. "
                    f"Sort the data by {axis} and drop repeated points."
                )
    if CELL_SIZE in layout.grid.coords and not (layout.grid[CELL_SIZE] >= 0).all():
        raise FlowmodesError(f"The store's {CELL_SIZE} has negative or missing values.")


def _plane(fold: Fold, y_plus: float, re_tau: float | None) -> Fold:
    """Keep the grid plane nearest to `y_plus`."""
    if not re_tau:
        raise FlowmodesError("data.y_plus needs the friction Reynolds number: set data.re_tau.")
    wanted = number("data.y_plus", y_plus, 0, re_tau) * fold.half_height / re_tau
    j = int(np.abs(np.array(fold.distance) - wanted).argmin())
    rows = [[rows[j]] for rows in fold.rows]
    return replace(fold, rows=rows, distance=[fold.distance[j]], widths=[fold.widths[j]])


def read_layout(
    dataset: xr.Dataset,
    *,
    variables: Sequence[str] | str | None,
    view: str,
    y_plus: float | None,
    wall_axis: str,
    walls: Sequence[float] | None,
    re_tau: float | None,
    periodic: Sequence[str] | None,
    mirror: Sequence[str] | None,
    radial_axis: str | bool | None = None,
) -> Layout:
    names = choose_variables(dataset, variables)
    axes = _space_axes(dataset, names)
    reynolds = _declared_numbers(dataset, "re_tau", re_tau)
    radial = _radial_axis(dataset, radial_axis, axes)
    layout = Layout(
        variables={name: _labels(dataset[name]) for name in names},
        components=velocity_components(dataset, names),
        grid=space_grid(dataset, axes, radial),
        axes=axes,
        sample_axes=[],
        feature_axes=axes,
        periodic=_declared_axes(dataset, "periodic", periodic, axes),
        mirror=_declared_axes(dataset, "mirror", mirror, axes),
        walls=_declared_numbers(dataset, "walls", walls),
        wall_axis=next(
            (axis for axis in axes if axis.lower() == str(wall_axis).lower()), wall_axis
        ),
        re_tau=number("data.re_tau", reynolds[0], 1) if reynolds else None,
        fold=None,
        radial_axis=radial,
        odd={},
        stations=None,
        renamed={},
    )
    _check_grid(layout)
    if one_of("data.view", view, VIEWS) == "fields" or (view == "planes" and y_plus is None):
        return with_free_names(layout, "fields")

    axis = one_of("data.wall_axis", layout.wall_axis, axes)
    if not layout.walls:
        raise FlowmodesError(
            f"Channel {view} need the walls' positions along {axis}, and the store has no `walls` "
            "attribute. Give them, as in 'data.walls=[0,2]'."
        )
    if axis not in dataset.coords:
        raise FlowmodesError(f"Channel {view} need {axis} values, and the store has none.")
    layout = with_free_names(layout, view)
    axis = layout.wall_axis
    fold = fold_channel(axis, layout.grid[axis].values, layout.walls)
    others = [name for name in layout.axes if name != axis]
    if y_plus is None or view == "profiles":
        return replace(layout, fold=fold, sample_axes=[*others, WALL], feature_axes=[axis])
    if not others:
        raise FlowmodesError(f"The store has only the {axis} axis: use data=channel_profiles.")
    fold = _plane(fold, y_plus, layout.re_tau)
    return replace(layout, fold=fold, sample_axes=[WALL], feature_axes=others)
