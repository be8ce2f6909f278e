"""Each mode's frequency, and which modes pair up as a travelling wave."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd
import xarray as xr

from flowmodes.metrics.cases import case_slices
from flowmodes.metrics.frequency import MIN_SNAPSHOTS, peak_frequencies, transforms
from flowmodes.metrics.sampling import even_series, frequency_units, numeric_time

MOST_REPEATS = 64  # of a snapshot's planes or profiles
# The latents of a wave share a peak, and around it they are a quarter of a period apart.
SAME_FREQUENCY, BAND, QUADRATURE = 0.1, 0.25, 0.8
# The least ratio of the short to the long axis of its orbit. A standing wave has 0.
ROUNDNESS = 0.3
# A mode shares another's peak if that band holds this share of it, and enough periods to be sure.
SHARED_VARIANCE, SHARED_PERIODS = 0.5, 16

Series = dict[str, tuple[float, np.ndarray]]


def series_by_case(latents: xr.DataArray) -> Series:
    """The time step and the series (mode, repeat, time) of each case that can have a spectrum."""
    values = latents.transpose("time", ..., "mode").values
    values = values.reshape(len(values), -1, values.shape[-1])
    values = values[:, :: math.ceil(values.shape[1] / MOST_REPEATS)]
    times, found = numeric_time(latents["time"]).values, {}
    for name, part in case_slices(latents).items():
        even = even_series(times[part], values[part].reshape(len(times[part]), -1))
        if even and len(even[1]) >= MIN_SNAPSHOTS:
            found[name] = even[0], even[1].reshape(-1, *values.shape[1:]).T
    return found


def _around(whole: np.ndarray, lead: int, cycles: float) -> tuple[np.ndarray, np.ndarray]:
    """Near the peak of the mode `lead`: each mode's quadrature with it, and share of variance.

    The quadrature is 1 for a sine and a cosine, and 0 for modes in phase.
    """
    near = np.abs(np.arange(whole.shape[-1]) - cycles) <= max(BAND * cycles, 2)
    band = whole[..., near].reshape(len(whole), -1)
    size, total = (
        np.linalg.norm(each.reshape(len(whole), -1), axis=1).clip(1e-150) for each in (band, whole)
    )
    return np.abs((band @ band[lead].conj()).imag) / (size * size[lead]), (size / total) ** 2


def _with_shared(series: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """In turbulence, the peak of a wave may stand out in only one of its two modes."""
    count, found = series.shape[-1], peaks.copy()
    leads = np.flatnonzero(peaks * count >= SHARED_PERIODS).tolist()
    whole = transforms(series, count, 1)
    for lead in leads:
        quadrature, share = _around(whole, lead, peaks[lead] * count)
        follows = (quadrature >= QUADRATURE) & (share >= SHARED_VARIANCE)
        found[follows & np.isnan(found)] = peaks[lead]
    return found


def _peaks(series: Series) -> dict[str, np.ndarray]:
    by_length, found = defaultdict(list), {}
    for name, (_, values) in series.items():
        by_length[values.shape[-1]].append(name)
    for names in by_length.values():  # together, so that many short cases cost no more than one
        peaks = peak_frequencies(np.concatenate([series[name][1] for name in names]))
        for name, each in zip(names, np.split(peaks, len(names)), strict=True):
            found[name] = _with_shared(series[name][1], each) / series[name][0]
    return found


def _quadrature(step: float, series: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """(mode, mode); 0 for modes of different frequencies."""
    found, count = np.zeros((len(series),) * 2), series.shape[-1]
    whole = transforms(series, count, 1)
    for i in np.flatnonzero(np.isfinite(peaks)):
        alike = np.abs(peaks - peaks[i]) <= SAME_FREQUENCY * peaks[i]
        found[i] = alike * _around(whole, int(i), peaks[i] * step * count)[0]
    return found


def _partners(quadrature: np.ndarray, gram: np.ndarray) -> np.ndarray:
    partner = np.zeros(len(gram), np.int64)
    for i in range(len(gram)):
        scores = {}
        for j in np.flatnonzero((quadrature[i] >= QUADRATURE) & (partner == 0)).tolist():
            short, long = np.linalg.eigvalsh(gram[np.ix_([i, j], [i, j])])
            if short > ROUNDNESS**2 * long:
                scores[quadrature[i, j] * np.sqrt(short / long)] = j
        if scores and not partner[i]:
            j = scores[max(scores)]
            partner[i], partner[j] = j + 1, i + 1
    return partner


def find_waves(modes: xr.Dataset) -> xr.Dataset:
    """`peak_frequency` and `partner`, from the latents and modes of a modes.zarr.

    Of several cases, each has its own `case_peak_frequency`, and `peak_frequency` is their median
    where half of them or more have one. A mode's partner is 0 unless it is half of a wave.
    """
    series, names = series_by_case(modes["latents"]), list(case_slices(modes))
    active, peaks = modes["active"].values, _peaks(series)
    table = np.array([np.where(active, peaks.get(name, np.nan), np.nan) for name in names])
    overall = pd.DataFrame(table).median().to_numpy(copy=True)
    overall[2 * np.isfinite(table).sum(0) < len(series)] = np.nan
    quadrature = np.zeros((len(active),) * 2)
    for name, each in zip(names, table, strict=True):
        quadrature += _quadrature(*series[name], each) if np.isfinite(each).any() else 0
    # A mean over the cases in which the mode oscillates.
    quadrature *= (
        np.isfinite(overall[:, None] + overall) / np.isfinite(table).sum(0).clip(1)[:, None]
    )
    root, gram = np.sqrt(modes["weight"].values), np.zeros_like(quadrature)
    for variable in modes.attrs["variables"] if quadrature.any() else ():
        rows = np.nan_to_num(modes[f"mode_{variable}"].values * root).reshape(len(active), -1)
        gram += rows @ rows.T
    units = frequency_units(modes["time"])
    attrs = {"units": units} if units else {}
    found = xr.Dataset(
        {
            "peak_frequency": ("mode", overall, attrs),
            "partner": ("mode", _partners(quadrature, gram)),
        }
    )
    if all(names):
        found.coords["case_name"] = xr.Variable("case_name", np.array(names, object))
        found["case_peak_frequency"] = ("case_name", "mode"), table, attrs
    return found.assign_coords(mode=modes["mode"].variable)
