"""Which fields are velocity components, and along which axis each one points."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import xarray as xr

from flowmodes.data.store import field_names
from flowmodes.errors import FlowmodesError

DIRECTIONS = ("x", "y", "z", "r", "theta", "phi")
_DIRECTION = dict(zip("uvwijk", "xyzxyz", strict=True)) | {name: name for name in DIRECTIONS}
_STEM = r"(?P<stem>u|v|ub|vel|velocity)"
# u, v, w; U, V, W; Ux, VX, U:0, velocity_x, u_theta; Velocity[i]; x-velocity.
_SPELLINGS = [
    re.compile(r"(?P<stem>)(?P<index>[uvw])"),
    re.compile(r"(?P<stem>)(?P<index>[UVW])"),
    re.compile(_STEM + r"[ _:.\-\[]?(?P<index>[xyzuvwr0-3]|theta|phi)\]?", re.IGNORECASE),
    re.compile(r"(?P<stem>velocity)\[(?P<index>[ijk])\]", re.IGNORECASE),
    re.compile(r"(?P<index>[xyzuvw])[ _\-]?(?P<stem>vel|velocity)", re.IGNORECASE),
]
# uf and vf, u10 and v10: velocity only when both of a pair are there.
_PAIRED = re.compile(r"(?P<index>[uvw])(?P<stem>.+)", re.IGNORECASE)


def _families(names: Sequence[str], spelling: re.Pattern[str]) -> list[dict[str, str]]:
    indices: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if match := spelling.fullmatch(name):
            indices[match["stem"]][name] = match["index"].lower()
    families = []
    for family in indices.values():
        digits = "012" if "0" in family.values() else "123"
        direction = _DIRECTION | dict(zip(digits, "xyz", strict=True))
        families.append({name: direction[i] for name, i in family.items() if i in direction})
    return families


def velocity_components(dataset: xr.Dataset, names: Sequence[str]) -> dict[str, str]:
    """Map the velocity components among `names` to their directions, in the order x, y, z.

    A `velocity_component` attribute ("x", "y" or "z") settles it; otherwise the names do.
    The fields that are not among `names` count too: U:1 points along y if there is a U:0.
    """
    declared = {
        name: str(dataset[name].attrs["velocity_component"])
        for name in names
        if "velocity_component" in dataset[name].attrs
    }
    known = list(dict.fromkeys([*names, *field_names(dataset)]))
    spelled = [family for spelling in _SPELLINGS for family in _families(known, spelling)]
    paired = [pair for pair in _families(known, _PAIRED) if {"x", "y"} <= set(pair.values())]
    # A lone U beside Ux and Uy is their magnitude.
    spelled = [family for family in spelled if len(family) > 1] or spelled
    chosen = [{n: each[n] for n in names if n in each} for each in spelled]
    chosen = chosen if any(chosen) else [{n: p[n] for n in names if n in p} for p in paired]
    family = declared or max(chosen, key=len, default={})
    return dict(sorted(family.items(), key=lambda item: item[1]))


def choose_variables(dataset: xr.Dataset, wanted: Sequence[str] | str | None) -> list[str]:
    """The fields asked for, else the velocity components, else the only field."""
    fields = field_names(dataset)
    listing = ", ".join(fields)
    if not fields:
        raise FlowmodesError("The data has no numeric variable with a time and a space axis.")
    if wanted:
        names = list(dict.fromkeys(map(str, np.atleast_1d(wanted))))
        for name in names:
            if name not in fields:
                raise FlowmodesError(f"The data has no field '{name}'. Its fields: {listing}.")
        return names
    if components := velocity_components(dataset, fields):
        return list(components)
    if len(fields) == 1:
        return fields
    raise FlowmodesError(
        f"None of the fields ({listing}) is named like a velocity. "
        f"Choose some, as in 'data.variables=[{fields[0]}]'."
    )
