"""Names and values that MATLAB and VTK accept."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr


def identifiers(names: Iterable[Any]) -> dict[Any, str]:
    """For each name a different one that MATLAB and VTK accept."""
    found: dict[Any, str] = {}
    # Names that are fine already stay as they are.
    for name in sorted(names, key=lambda name: not str(name).isidentifier()):
        plain = re.sub(r"^(?![A-Za-z])", "v", re.sub(r"\W", "_", str(name), flags=re.ASCII))[:56]
        while plain in found.values():
            plain += "_"
        found[name] = plain
    return found


def plain_values(array: xr.DataArray) -> np.ndarray:
    """Numbers, or else text: dates in ISO form, and durations in seconds."""
    values = array.values
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    return values if values.dtype.kind in "biuf" else np.array([str(value) for value in values])
