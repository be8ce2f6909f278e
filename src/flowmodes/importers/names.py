"""What the names in users' files mean: axes, time, units and the velocity."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from natsort import natsorted

from flowmodes.data.store import TIME_NAMES
from flowmodes.data.variables import velocity_components

MAX_NAME = 200  # a name becomes a folder of the store
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_POSITION = r"(?:coords?|coordinates?|pos|position|points?|grid|mesh|axis|cell ?cent(?:er|re)s?)"
_GAP = r"[ _:.\-]*"
_LENGTH = r"(?:[mcuµμ]?m|px|pix|pixels?)"
# Beside x and y, these are fields: a mass fraction Ys, a stress xx, or y+ on a wall.
SECOND_CHOICE = re.compile(r"([xyz])(?:\1|[csgm+*]|[ _]?(?:plus|star)|/\w+)", re.IGNORECASE)
_CARTESIAN = [
    re.compile(rf"([xyz])(?:[ _]?(?:vec|vals?|values|mm|px)|[ _]{_LENGTH})?"),
    SECOND_CHOICE,
    re.compile(rf"([xyz]){_GAP}{_POSITION}"),
    re.compile(rf"{_POSITION}{_GAP}\[?([xyz012])\]?"),
]
_OTHER_AXES = ("lon", "lat", "longitude", "latitude", "r", "theta")
_TIME = re.compile(
    r"(?:solution|sim|simulation|physical|flow|x)time|time(?:stamps?|m?s|sec)"
    r"|(?:t|time)(?:vec|vector|vals?|values?|coordinate)"
)
_COUNTERS = {"snapshot", "snapshots", "frame", "frames", "step", "timestep", "iteration"}
_BRACKETED_UNIT = re.compile(r"(.+?)\s*\[(?![0-2xyzijkXYZ]\])(.*)\]")
# grad(p) and U(0) have no unit; U(m/s) and p (bar) have.
_UNIT_IN_PARENTHESES = re.compile(
    rf"(.+?)(?:\s+|(?=\((?:{_LENGTH}|[muµμ]?s|k?Pa|K|°.?|-|.*/.*)\)))\((.*)\)"
)
_BARE_UNIT = re.compile(r"(.+?)\s+((?:[mcuµμ]?m|px|pixels?)(?:/\w+)?|1/s)")
NOT_VELOCITY = re.compile(
    r"vort|omega|grad|force|stress|normal|disp|mag|tau|flux|^[bec]$|^d\w+d$", re.IGNORECASE
)
_SPEED = re.compile(r"m ?/ ?s$|m s-1")
_AFFIXED = [
    re.compile(r"(?P<before>.+[ _.:])(?P<rest>[^ _.:]+)(?P<after>)"),
    re.compile(r"(?P<before>)(?P<rest>[A-Za-z])(?P<after>_?\d+|_\w{2,})"),
]


@lru_cache(maxsize=1024)
def split_unit(label: str) -> tuple[str, str]:
    """'U [m/s]' is ('U', 'm/s'); so are 'U (m/s)', TSI's 'U m/s' and Dantec's 'U (m/s)[m/s]'."""
    label = label.strip()[:MAX_NAME]
    for spelling in (_BRACKETED_UNIT, _UNIT_IN_PARENTHESES, _BARE_UNIT):
        if match := spelling.fullmatch(label):
            return match[1].removesuffix(f" ({match[2]})"), match[2].strip()
    return label, ""


@lru_cache(maxsize=1024)
def letters(name: str) -> str:
    return re.sub(r"[ _\-]", "", name.lower())


def is_counter(name: str) -> bool:
    return letters(name) in _COUNTERS


def is_time(name: str) -> bool:
    return letters(name) in TIME_NAMES or bool(_TIME.fullmatch(letters(name))) or is_counter(name)


def best_time(names: Iterable[str]) -> str | None:
    """The name that holds time: `time` rather than `t`, and either rather than a counter."""
    times = [name for name in names if is_time(name)]
    return min(times, key=lambda name: (is_counter(name), len(name) == 1), default=None)


def is_index(values: np.ndarray) -> bool:
    """Whether values only count, from 0 or 1."""
    distinct = np.unique(values)
    return len(distinct) > 1 and distinct[0] in (0, 1) and bool((np.diff(distinct) == 1).all())


@lru_cache(maxsize=1024)
def axis_name(name: str) -> str | None:
    """The space axis that a coordinate of this name gives, if any."""
    for spelling in _CARTESIAN:
        if match := spelling.fullmatch(name.lower()):
            return dict(zip("012", "xyz", strict=True)).get(match[1], match[1])
    return name if name.lower() in _OTHER_AXES else None


def direction(axis: str) -> str:
    """x for the axis xu, and z for zw_3d: staggered grids name each copy of an axis apart."""
    match = re.fullmatch(r"([xyz])(?:[a-z]?\d?(?:_\w+)?|stag)", axis.lower())
    return match[1] if match else axis


def find_axes(
    names: Iterable[str], counts: Callable[[str], bool] = lambda _: False
) -> dict[str, str]:
    """Map each space axis to the name that holds its coordinate.

    Lengths win over pixels, and those over a coordinate that only `counts` the points.
    """
    found: dict[str, list[str]] = {}
    for name in sorted(names, key=len):
        if axis := axis_name(name):
            found.setdefault(axis, []).append(name)
    axes = {}
    for axis, rivals in found.items():
        rivals = [name for name in rivals if not SECOND_CHOICE.fullmatch(name)] or rivals[:1]
        if len(rivals) > 1:
            rivals.sort(key=lambda name: (counts(name), bool(re.search("pi?x", name))))
        axes[axis] = rivals[0]
    # Beside x and y, a column called r or theta is a field.
    cartesian = {axis: axes[axis] for axis in "xyz" if axis in axes}
    if len(cartesian) > 1:
        return cartesian
    fastest = ("x", "lon", "longitude")
    return dict(sorted(axes.items(), key=lambda item: (item[0].lower() not in fastest, item[0])))


@lru_cache(maxsize=16)
def by_affix(names: tuple[str, ...]) -> dict[tuple[str, str], dict[str, str]]:
    """For each prefix or suffix, as in Civ1_X or x_2, the names that have it, by their rest."""
    groups: dict[tuple[str, str], dict[str, str]] = {}
    for name, spelling in itertools.product(natsorted(names), _AFFIXED):
        if match := spelling.fullmatch(name):
            groups.setdefault((match["before"], match["after"]), {})[match["rest"]] = name
    return groups


def axes_in(group: dict[str, str]) -> dict[str, str]:
    """The coordinates among names with one affix, if they give two axes or more."""
    axes = {axis: group[rest] for axis, rest in find_axes(group).items()}
    return axes if len(axes) > 1 else {}


def velocity_in(group: dict[str, str]) -> dict[str, str]:
    """Civ1_U and Civ1_V. They show that Civ1_X is a position, and no component."""
    spelled = {rest: {} for rest in group if re.fullmatch(r"(?i)[uvw]|[uv][xyz]", rest)}  # type: ignore[var-annotated]
    found = known_velocities(spelled) if len(spelled) > 1 else {}
    return {group[rest]: along for rest, along in found.items()}


def components(name: str, count: int, axes: Iterable[str] = ()) -> list[str]:
    """A two-component vector on a plane lies in that plane."""
    if count == 1:
        return [name]
    plane = sorted(axes)
    along = plane if len(plane) == count and set(plane) < set("xyz") else "xyz"[:count]
    return [f"{name}_{index}" for index in (along if count <= 3 else range(count))]


def known_velocities(attrs: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """The velocity components that training finds, given each variable's attributes."""
    labels = xr.Dataset({name: ((), 0, dict(own)) for name, own in attrs.items()})
    return velocity_components(labels, list(attrs))


def _vectors(attrs: Mapping[str, Mapping[str, Any]]) -> list[dict[str, str]]:
    """Names that differ only in a last x, y or z, such as dX and dY; speeds if there are any."""
    stems: dict[str, dict[str, str]] = {}
    for name in sorted(attrs):
        if name[1:] and name[-1] in "xyzXYZ" and not NOT_VELOCITY.search(name[:-1].strip("_ ")):
            stems.setdefault(name[:-1], {})[name] = name[-1].lower()
    vectors = [family for family in stems.values() if len(family) > 1]
    return [v for v in vectors if _SPEED.search(str(attrs[min(v)].get("units")))] or vectors


def velocities(attrs: Mapping[str, Mapping[str, Any]], axes: Iterable[str] = ()) -> dict[str, str]:
    """The velocity components and their directions, also under names that only files have."""
    # Of u in pixels and u in m/s, the second.
    metric = {n: a for n, a in attrs.items() if not re.match("pi?x", str(a.get("units")))}
    found = known_velocities(metric) or known_velocities(attrs)
    numbered = all(name[-1].isdigit() and "velocity_component" not in attrs[name] for name in found)
    if not numbered:
        return found
    # Civ1_U and Civ2_U, or u1 and u2 beside v1 and v2, are passes of PIV. The last is the best.
    passes = [family for family in map(velocity_in, by_affix(tuple(attrs)).values()) if family]
    if passes and (not found or found.keys() & passes[-1].keys()):
        return passes[-1]
    if list(found.values()) == ["x", "y"]:  # U:0 and U:1
        return dict(zip(found, (name[-1] for name in components("", 2, axes)), strict=True))
    vectors = _vectors(attrs)
    return found or (vectors[0] if len(vectors) == 1 else {})


def series_name(path: Path) -> str:
    """What the numbered files of one series have in common."""
    return re.sub(r"[\d.]+(e[+-]?\d+)?", "", path.name)


def listing(items: Iterable[object], most: int = 12) -> str:
    words = list(map(str, items))
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest
