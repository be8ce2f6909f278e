"""Stored numbers as physical values, with NaN for every mark that CF and netCDF define."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from flowmodes.importers.record import floats

# What netCDF leaves where nothing was written. Bytes have no such value.
_UNWRITTEN = {"i2": -32767, "u2": 2**16 - 1, "i4": 1 - 2**31, "u4": 2**32 - 1}
_UNWRITTEN |= {"i8": 2 - 2**63, "u8": 2**64 - 2}
_UNWRITTEN_FLOAT = 9.969209968386869e36


def _numbers(attrs: Mapping[str, Any], key: str) -> np.ndarray:
    """An attribute's numbers, which some writers give as text."""
    values = np.ravel(attrs.get(key, []))
    if values.dtype.kind in "fiu":
        return values
    with suppress(ValueError):
        words = " ".join(values.astype(str)).replace(",", " ").split()
        return np.array([word.rstrip("f") for word in words], float)
    return np.empty(0)


def _marks(raw: np.ndarray, attrs: Mapping[str, Any], netcdf: bool) -> set[Any]:
    marks = [mark for key in ("_FillValue", "missing_value") for mark in _numbers(attrs, key)]
    if raw.dtype.kind != "f":
        unwritten = netcdf and "_FillValue" not in attrs and _UNWRITTEN.get(raw.dtype.str[1:])
        return {*marks, unwritten} if unwritten else set(marks)
    # 1e20 is another number in single precision, and the values may hold either.
    singles = np.float32([*marks, _UNWRITTEN_FLOAT])  # type: ignore[arg-type]
    spellings = np.array([*marks, *singles, *singles.astype(str).astype(float)], raw.dtype)  # type: ignore[misc]
    return set(spellings[~np.isnan(spellings)])


def unpack(raw: np.ndarray, attrs: Mapping[str, Any], netcdf: bool) -> np.ndarray:
    signed = raw
    if raw.dtype.kind == "i" and str(attrs.get("_Unsigned")).lower() == "true":
        raw = raw.view(raw.dtype.str.replace("i", "u"))
    values = floats(raw)
    scale, offset = _numbers(attrs, "scale_factor")[:1], _numbers(attrs, "add_offset")[:1]
    packed = scale.size or offset.size
    if packed:
        single = raw.itemsize <= 2 and all(a.dtype == np.float32 for a in (scale, offset) if a.size)
        factor, shift = float(scale.prod()), float(offset.sum())
        values = (values * factor + shift).astype(np.float32 if single else values.dtype)

    bad = np.zeros(raw.shape, bool)
    with np.errstate(over="ignore"):
        for mark in _marks(signed, attrs, netcdf):
            bad |= (signed if mark < 0 else raw) == mark
        both = _numbers(attrs, "valid_range")
        lows = [*both[:1], *_numbers(attrs, "valid_min")]
        highs = [*both[1:2], *_numbers(attrs, "valid_max")]
        limited = raw
        if (
            packed
            and raw.dtype.kind != "f"
            and any(isinstance(v, np.floating) for v in lows + highs)
        ):
            # Against CF, reanalyses give the limits unpacked. Those are within the type's reach.
            reach = abs(factor) * 2.0 ** (8 * raw.itemsize)
            limited = values if all(abs(v - shift) <= reach for v in lows + highs) else raw
        for limits, beyond in ((lows, np.less), (highs, np.greater)):
            for limit in limits:
                if limited.dtype.kind == "f":
                    limit = limited.dtype.type(limit)
                elif raw is not signed and limit.dtype == signed.dtype:
                    limit = limit.view(raw.dtype)
                bad |= beyond(limited, limit)
    return np.where(bad, np.nan, values) if bad.any() else values


class Unpacked:
    """Takes NumPy's indices, as its source does."""

    def __init__(self, source: Any, attrs: Mapping[str, Any], netcdf: bool) -> None:
        self.source, self.attrs, self.netcdf = source, attrs, netcdf

    def __getitem__(self, index: Any) -> np.ndarray:
        return unpack(np.asarray(self.source[index]), self.attrs, self.netcdf)
