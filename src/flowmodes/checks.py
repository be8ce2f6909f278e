"""Checks of users' settings, with messages that name the setting."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from flowmodes.errors import FlowmodesError


def whole_number(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise FlowmodesError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not finite or not low <= value <= high:
        span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise FlowmodesError(f"{name} must be a number {span}, not {value!r}.")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise FlowmodesError(f"{name} must be one of {', '.join(choices)}; not {value!r}.")
    return value
