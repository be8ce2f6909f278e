"""From all the variables of a flow to the panels of one quantity: a variable, or the vorticity."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from flowmodes.analysis.vorticity import velocity, vorticity
from flowmodes.checks import one_of
from flowmodes.plots.geometry import Plane, normal_axis
from flowmodes.plots.panels import Panel
from flowmodes.plots.results import Results, variables

VORTICITY = "vorticity"


def with_directions(fields: xr.Dataset, run: Results) -> xr.Dataset:
    """The fields, with the direction of each of the run's velocity components marked."""
    marked = fields.copy()
    for name, direction in run.modes.attrs.get("velocity_components", []):
        marked.variables[name].attrs["velocity_component"] = direction
    return marked


def saved_fields(run: Results, kind: str) -> xr.Dataset:
    """The arrays `kind_u`, `kind_v`, ... of modes.zarr, under the names u, v, ..."""
    arrays = {name: run.modes[f"{kind}_{name}"] for name in variables(run)}
    return with_directions(xr.Dataset(arrays), run)


def chosen_quantity(run: Results, variable: str | None) -> str:
    """By default the most energetic variable."""
    names = variables(run)
    return names[0] if variable is None else one_of("variable", variable, [*names, VORTICITY])


def quantity(fields: xr.Dataset, variable: str, plane: Plane = None, **first: int) -> xr.DataArray:
    """Named as on a colour bar. In a volume, the vorticity is that about the normal of `plane`.

    `first` selects one field, where there are more axes than those of space.
    """
    if variable in fields.data_vars:
        return fields[variable]
    one_of("variable", variable, [*map(str, fields.data_vars), VORTICITY])
    normal = normal_axis(next(iter(fields.data_vars.values())).isel(first), plane)
    found = vorticity(fields, normal.lower() or None)
    return found.rename(found.attrs["long_name"])


def panels_of(
    fields: xr.Dataset, dim: str, titles: Sequence[str], variable: str, plane: Plane
) -> list[Panel]:
    """One for each title, which name the fields along `dim`."""
    shown, components = quantity(fields, variable, plane, **{dim: 0}), velocity(fields)
    return [
        Panel(
            title, shown.isel({dim: i}), None, {k: c.isel({dim: i}) for k, c in components.items()}
        )
        for i, title in enumerate(titles)
    ]


def snapshot_score(truth: np.ndarray, rebuilt: np.ndarray, weight: np.ndarray) -> str:
    """Such as ` (97.0%)`: the E_k of one field."""
    error, energy = (np.nansum(weight * x.astype(float) ** 2) for x in (truth - rebuilt, truth))
    return f" ({100 * (1 - error / energy):.1f}%)" if energy else ""
