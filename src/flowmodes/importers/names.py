"""What the names in users' files mean: axes, time and units."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import xarray as xr

from flowmodes.data.store import TIME_NAMES
from flowmodes.data.variables import velocity_components

MAX_NAME = 200  # a name becomes a folder of the store
_POSITION = r"(?:coords?|coordinates?|pos|position|points?|grid|mesh|axis|cell ?cent(?:er|re)s?)"
_GAP = r"[ _:.\-]*"
_CARTESIAN = [
    re.compile(r"([xyz])(?:\1|c|s|g|m|[ _]?(?:vec|vals?|values|mm|m|px|plus|star)|[+*]|/\w+)?"),
    re.compile(rf"([xyz]){_GAP}{_POSITION}"),
    re.compile(rf"{_POSITION}{_GAP}\[?([xyz012])\]?"),
]
_OTHER_AXES = ("lon", "lat", "longitude", "latitude", "r", "theta")
_TIMES = {*TIME_NAMES, "timevalue", "solutiontime", "simtime", "physicaltime", "tvec", "timestamp"}
_COUNTERS = {"snapshot", "snapshots", "frame", "frames", "step", "timestep", "iteration"}
NOT_VELOCITY = re.compile(r"vort|omega|grad|force|stress|normal|disp|mag|^[bec]$", re.I)
_BRACKETED_UNIT = re.compile(r"(.+?)\s*\[(?![0-2xyzijkXYZ]\])(.*)\]")
# grad(p) and U(0) have no unit; U(m/s) and p (bar) have.
_UNIT_IN_PARENTHESES = re.compile(r"(.+?)(?:\s+|(?=\((?:[mcuµ]?[ms]|px|k?Pa|K|-|.*/.*)\)))\((.*)\)")
_BARE_UNIT = re.compile(r"(.+?)\s+((?:[mcuµ]?m|px|pixels?)(?:/\w+)?|1/s)")


def split_unit(label: str) -> tuple[str, str]:
    """'U [m/s]' is ('U', 'm/s'); so are 'U (m/s)' and TSI's 'U m/s'."""
    label = label.strip()[:MAX_NAME]
    for spelling in (_BRACKETED_UNIT, _UNIT_IN_PARENTHESES, _BARE_UNIT):
        if match := spelling.fullmatch(label):
            return match[1], match[2].strip()
    return label, ""


def _letters(name: str) -> str:
    return re.sub(r"[ _\-]", "", name.lower())


def is_counter(name: str) -> bool:
    return _letters(name) in _COUNTERS


def is_time(name: str) -> bool:
    return _letters(name) in _TIMES or is_counter(name)


def best_time(names: Iterable[str]) -> str | None:
    """The name that holds time: `time` rather than `t`, and either rather than a counter."""
    times = [name for name in names if is_time(name)]
    return min(times, key=lambda name: (is_counter(name), len(name) == 1), default=None)


@lru_cache(maxsize=1024)
def axis_name(name: str) -> str | None:
    """The space axis that a coordinate of this name gives, if any."""
    for spelling in _CARTESIAN:
        if match := spelling.fullmatch(name.lower()):
            return dict(zip("012", "xyz", strict=True)).get(match[1], match[1])
    return name if name.lower() in _OTHER_AXES else None


def find_axes(names: Iterable[str]) -> dict[str, str]:
    """Map each space axis to the name that holds its coordinate."""
    axes: dict[str, str] = {}
    for name in sorted(names, key=len):
        if axis := axis_name(name):
            axes.setdefault(axis, name)
    # Beside x and y, a column called r or theta is a field.
    cartesian = {axis: axes[axis] for axis in "xyz" if axis in axes}
    if len(cartesian) > 1:
        return cartesian
    fastest = ("x", "lon", "longitude")
    return dict(sorted(axes.items(), key=lambda item: (item[0].lower() not in fastest, item[0])))


def storable(name: str) -> str:
    """A name that Zarr and every file system take: du/dx becomes du_dx."""
    return re.sub(r"[/\\\x00-\x1f]", "_", name).lstrip("._") or "field"


def components(name: str, count: int, axes: Iterable[str] = ()) -> list[str]:
    """A two-component vector on a plane lies in that plane."""
    if count == 1:
        return [name]
    plane = sorted(axes)
    letters = plane if len(plane) == count and set(plane) < set("xyz") else "xyz"[:count]
    return [f"{name}_{index}" for index in (letters if count <= 3 else range(count))]


def velocities(attrs: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The velocity components among variables, given each one's attributes."""
    labels = xr.Dataset({name: ((), 0, dict(own)) for name, own in attrs.items()})
    return list(velocity_components(labels, list(attrs)))


def listing(items: Iterable[object], most: int = 12) -> str:
    words = list(map(str, items))
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest
