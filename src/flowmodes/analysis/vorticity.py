"""The vorticity of labelled velocity fields: snapshots, modes or a mean flow."""

import numpy as np
import xarray as xr

from flowmodes.checks import one_of
from flowmodes.data.variables import velocity_components
from flowmodes.errors import FlowmodesError
from flowmodes.linear import derivatives
from flowmodes.metrics.sampling import bracketed

# The directions a and b of each component ∂u_b/∂a − ∂u_a/∂b. The last two are axisymmetric.
PLANES = (("z", "x", "y"), ("x", "y", "z"), ("y", "z", "x"), ("θ", "x", "r"), ("θ", "z", "r"))
METRES = {"km": 1e3, "m": 1, "cm": 1e-2, "mm": 1e-3, "µm": 1e-6, "um": 1e-6}


def directions(fields: xr.Dataset) -> dict[str, str]:
    """For each of x, y, z and r along which the fields extend, the name of its coordinate."""
    found = {}
    for name, coord in fields.coords.items():
        direction = str(name).lower().replace("radius", "r")
        usable = direction in ("x", "y", "z", "r") and coord.dtype.kind in "iuf" and coord.size > 1
        if usable and np.nanmax(coord.values) > np.nanmin(coord.values):
            found[direction] = str(name)
    return found


def velocity(fields: xr.Dataset) -> dict[str, xr.DataArray]:
    """The velocity components, by the name of the coordinate along which each one points."""
    axes, found = directions(fields), dict[str, xr.DataArray]()
    for name, to in velocity_components(fields, list(map(str, fields.data_vars))).items():
        to = "r" if to == "y" and "y" not in axes and "x" in axes else to  # v in an (x, r) plane
        found |= {axes[to]: fields[name]} if to in axes else {}
    return found


def vorticity_planes(fields: xr.Dataset) -> dict[str, tuple[str, str]]:
    """The components of vorticity that the fields allow, each with its plane's coordinates."""
    axes, known = directions(fields), velocity(fields)
    dims = {dim for name in axes.values() for dim in fields[name].dims}
    if len(dims) not in (1, len(axes)):  # a curved surface
        return {}
    return {
        normal: (axes[a], axes[b])
        for normal, a, b in PLANES
        if axes.get(a) in known and axes.get(b) in known
    }


def _rotation(
    u: xr.DataArray, v: xr.DataArray, plane: tuple[str, str], axes: list[str]
) -> np.ndarray:
    a, b = plane
    if u[a].ndim == u[b].ndim == 1 and u[a].dims != u[b].dims:
        dv_da = derivatives.along(v.values, u[a].values, u.dims.index(u[a].dims[0]))
        return dv_da - derivatives.along(u.values, u[b].values, u.dims.index(u[b].dims[0]))
    places = xr.broadcast(*(u[name] for name in axes))
    dims, shape = places[0].dims, places[0].shape
    both = np.stack([each.transpose(..., *dims).values for each in (u, v)])
    gradient = derivatives.on_points if len(dims) == 1 else derivatives.on_curved_grid
    slopes = gradient(both.reshape(-1, *shape), np.stack([each.values for each in places]))
    du, dv = slopes.reshape(*both.shape, -1)
    turned = xr.Variable(
        u.transpose(..., *dims).dims, dv[..., axes.index(a)] - du[..., axes.index(b)]
    )
    return turned.transpose(*u.dims).values


def _per_length(speed: str, length: str) -> tuple[float, str]:
    """A factor and the unit of a velocity's gradient. PIV mixes m/s with mm, which gives 1/s."""
    above, _, below = speed.replace(" s-1", "/s").partition("/")
    if below and (above == length or {above, length} <= set(METRES)):
        return METRES.get(above, 1) / METRES.get(length, 1), f"1/{below}"
    return 1, f"{bracketed(speed)}/{bracketed(length)}"


def vorticity(fields: xr.Dataset, normal: str | None = None) -> xr.DataArray:
    """The component about `normal`: by default z, or the only one that there is.

    Other axes, such as time or mode, are kept. It is NaN in solids.
    """
    if not (planes := vorticity_planes(fields)):
        raise FlowmodesError(
            "Vorticity needs two velocity components and the coordinates along them, such as u "
            f"and v on x and y. These fields are {', '.join(map(str, fields.data_vars))} on "
            f"{', '.join(directions(fields).values()) or 'no such coordinates'}."
        )
    normal = one_of("The axis of the vorticity", normal or next(iter(planes)), planes)
    (a, b), components = planes[normal], velocity(fields)
    u = components[a]
    values = _rotation(u, components[b].transpose(*u.dims), (a, b), [*directions(fields).values()])
    attrs = {"long_name": f"vorticity about {normal}"}
    if (speed := u.attrs.get("units")) and (length := u[a].attrs.get("units")):
        factor, attrs["units"] = _per_length(speed, length)
        values = values * factor
    return xr.DataArray(values, u.coords, u.dims, "vorticity", attrs)
