"""The options of an import, from command-line text or Python values."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from flowmodes.errors import FlowmodesError

Bounds = dict[str, tuple[float, float]]


@dataclass
class Options:
    """What the user asked for. docs/importing.md describes each option."""

    vars: tuple[str, ...] = ()
    dims: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()
    order: str | None = None
    dt: tuple[float, str] | None = None  # with its unit, which may be empty
    repeated: str | None = None
    every: int = 1
    crop: Bounds = field(default_factory=dict)
    slice: tuple[str, float] | None = None
    grid: tuple[int, ...] = ()
    missing: float | None = None
    outliers: str | None = None
    # What the import chose or left out. It is saved in the store and shown in the summary.
    notes: list[str] = field(default_factory=list, init=False)
    cleanup: ExitStack = field(default_factory=ExitStack, init=False)  # closes what stays open

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Options":
        values = {}
        for name, value in given.items():
            if name not in _PARSERS:
                raise FlowmodesError(f"There is no option {name}. Options: {', '.join(_PARSERS)}.")
            if value is None:
                continue
            parser, example = _PARSERS[name]
            try:
                values[name] = parser(value)
            except (ValueError, TypeError, OverflowError):
                raise FlowmodesError(f"--{name} takes {example}, not {value!r}.") from None
        return cls(**values)

    def refuse_unused(self, family: str) -> None:
        """Stop at an option that would do nothing for this family of files."""
        owners = {"dims": "arrays", "shape": "arrays", "order": "arrays", "columns": "tables"}
        for name, owner in owners.items():
            if getattr(self, name) and family != owner:
                raise FlowmodesError(f"--{name} is for {owner}; these files are {family}. Drop it.")

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def select(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that --vars asks for; all of them without it."""
        names = list(names)
        if not self.vars:
            return names
        return list(dict.fromkeys(n for wanted in self.vars for n in matches(wanted, names)))


def matches(wanted: str, names: list[str]) -> list[str]:
    """The variable of that name, else the components of that vector, else in any letter case."""
    # A store spells pass2/u and U:0 with an underscore.
    spellings = re.escape(wanted), "[\\W_]".join(map(re.escape, re.split(r"[/:_]", wanted)))
    for name, flags in itertools.product(spellings, (re.NOFLAG, re.IGNORECASE)):
        for pattern in (name, name + r"[_:][xyz0-8]"):
            if found := [n for n in names if re.fullmatch(pattern, n, flags)]:
                return found
    return []


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _words(value: str | Iterable[object], separator: str = ",") -> tuple[str, ...]:
    items = re.split(separator, value.strip()) if isinstance(value, str) else map(str, value)
    words = tuple(item.strip() for item in items)
    _require(all(words))
    return words


def _count(value: object) -> int:
    _require(int(str(value)) > 0)
    return int(str(value))


def _sizes(value: Any) -> tuple[int, ...]:
    sizes = tuple(map(_count, _words(value, "[,xX×]")))
    _require(1 <= len(sizes) <= 3)
    return sizes


def _step(value: Any) -> tuple[float, str]:
    step, _, unit = str(value).strip().partition(" ")
    _require(0 < float(step) < math.inf and not unit.lstrip()[:1].isdigit())
    return float(step), unit.strip()


def _choice(value: str, *choices: str) -> str:
    return choices[[choice.lower() for choice in choices].index(str(value).lower())]


def _bounds(value: Any) -> Bounds:
    if not isinstance(value, Mapping):
        pairs = (item.split("=") for item in _words(value, r"[,\s]+"))
        value = {axis: span.split(":") for axis, span in pairs}
    bounds = {}
    for axis, (low, high) in value.items():
        low = -math.inf if low in ("", None) else float(low)
        high = math.inf if high in ("", None) else float(high)
        _require(not math.isnan(low) and not math.isnan(high))
        bounds["time" if axis.lower() in ("t", "time") else axis] = (low, high)
    return bounds


def _plane(value: Any) -> tuple[str, float]:
    axis, position = _words(value, "=")
    _require(math.isfinite(float(position)))
    return axis, float(position)


_PARSERS: dict[str, tuple[Any, str]] = {
    "vars": (_words, "names such as u,v"),
    "dims": (_words, "names such as time,y,x"),
    "columns": (_words, "names such as x,y,u,v"),
    "shape": (_sizes, "one to three sizes, NY,NX, such as 60,114"),
    "order": (lambda value: _choice(value, "C", "F"), "C or F"),
    "dt": (_step, "a positive number and any unit, such as 5e-4 or '5e-4 s'"),
    "repeated": (lambda value: _choice(value, "first", "last"), "first or last"),
    "every": (_count, "a whole number above 0"),
    "crop": (_bounds, "ranges AXIS=LOW:HIGH such as x=0:5,y=-1:1"),
    "slice": (_plane, "a plane such as z=0.5"),
    "grid": (_sizes, "one to three sizes, NXxNY, such as 192x96"),
    "missing": (float, "a number such as 0"),
    "outliers": (lambda value: _choice(value, "median"), "median"),
}
