"""Finds the cases that were joined into one Dataset, and asks where that cannot be told."""

import re
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from flowmodes.checks import one_of
from flowmodes.data.sources import case_name, check_count
from flowmodes.data.store import field_names, unpacked
from flowmodes.errors import FlowmodesError

_CASE = re.compile(r"cases?", re.IGNORECASE)
_DIRECTION = re.compile(
    r"(n|grid_?)?[xyzijkr](_.*|[cfghmptuvw0-3]|\d+)?|theta|phi|xi|eta|zeta|rho|dim_?\d|axis_?\d"
    r"|phony_dim_\d+|(point|node|cell|row|col|column|level|lev|plev|layer|plane)s?|height|width|depth"
    r"|length|radius|radial|axial|azimuth(al)?|span(wise)?|stream(wise)?|(wall_?)?normal|vertical"
    r"|r?lat(itude)?|r?lon(gitude)?|alt(itude)?|(west_east|south_north|bottom_top).*",
    re.IGNORECASE,
)
_PARAMETER = re.compile(
    r"(re|ra|ma|pr)(_.*)?|reynolds.*|rayleigh.*|mach.*|aoa|.*angle.*|(run|seed|member|ensemble"
    r"|reali[sz]ation|repeat|trial|experiment|sim(ulation)?|param(eter)?)s?|trajector(y|ies)",
    re.IGNORECASE,
)
# The times of joined cases rise in stretches at least this long, unless they repeat.
LONG_STRETCH = 16

Cases = dict[str, dict[str, Any]]  # each one's indices in the Dataset


def _is_direction(dataset: xr.Dataset, axis: str, others: list[str], declared: str) -> bool:
    attrs = dataset[axis].attrs
    lengths = {dataset[other].attrs.get("units") for other in others} - {None}
    return bool(
        _DIRECTION.fullmatch(axis)
        or axis in re.findall(r"\w+", declared)
        or attrs.get("units") in lengths
        or attrs.keys() & {"axis", "positive"}
    )


def _doubtful_axis(dataset: xr.Dataset, field: str, declared: str) -> str | None:
    """An axis without the marks of a direction, in a field that is whole without it."""
    dims = [str(dim) for dim in dataset[field].dims]
    space = [dim for dim in dims if dim != "time"]
    known = [a for a in space if _is_direction(dataset, a, [b for b in space if b != a], declared)]
    for axis in space if len(space) > 1 else []:
        # That is where `xarray.concat` puts a new axis.
        leads = axis == dims[0] and dims[1] == "time" and len(dims) > 2
        odd_one = len(known) == len(space) - 1 and (len(known) > 1 or known == ["point"])
        suspect = leads or odd_one or len(space) > 3 or _PARAMETER.fullmatch(axis)
        if axis not in known and dataset.sizes[axis] > 1 and suspect:
            return axis
    return None


def _restarts(dataset: xr.Dataset) -> list[int]:
    times = dataset["time"].values
    return (
        [] if times.dtype.kind not in "iufmM" else list(np.flatnonzero(times[1:] < times[:-1]) + 1)
    )


def _interleaves(dataset: xr.Dataset) -> bool:
    """Whether sorting by time would mix records, and not just mend one record's order."""
    if not (restarts := _restarts(dataset)):
        return False
    times = dataset["time"].values
    order = np.argsort(times, kind="stable")
    stretch, steps = np.searchsorted(restarts, order, "right"), np.diff(times[order]).astype(float)
    long = len(times) >= LONG_STRETCH * (len(restarts) + 1) and np.ptp(steps) > 0.1 * steps.mean()
    return bool(np.mean(np.diff(stretch) != 0) > 0.4 and (long or np.mean(steps == 0) > 0.25))


def refuse_interleaving(dataset: xr.Dataset) -> None:
    if _interleaves(dataset):
        raise FlowmodesError(
            f"The times start again at snapshot {_restarts(dataset)[0]}, as if cases had been "
            "joined. data.case_axis=time takes each stretch as a case, and "
            "data.case_axis=false sorts them into one record."
        )


def _recorded_times(case: xr.Dataset, field: str) -> Any:
    """Without the blank snapshots that joining has added for the other cases' times."""
    array = case[field]
    space = [dim for dim in array.dims if dim != "time"]
    sample = array.isel({dim: slice(None, None, -(-case.sizes[dim] // 32)) for dim in space})
    there = np.flatnonzero(unpacked(sample.to_dataset())[field].notnull().any(space).values)
    if not len(there):
        return slice(None)
    times = case["time"].values[there]
    steps = np.diff(times).astype(float) if times.dtype.kind in "iufmM" else np.diff(there)
    is_even = len(steps) and np.ptp(steps) <= 0.02 * steps.mean()
    return there if is_even and np.ptp(there) >= len(there) else slice(there[0], there[-1] + 1)


def _named(labels: list[Any], indices: list[dict[str, Any]], axis: str) -> Cases:
    cases = dict(zip(map(case_name, labels), indices, strict=True))
    if len(cases) < len(labels) or not all(cases):
        raise FlowmodesError(f"Each case along {axis} needs a label of its own.")
    return cases


def joined_cases(dataset: xr.Dataset, wanted: Any, directions: Any) -> Cases:
    """The cases along the axis or the time-dependent label `wanted`; none for a single record.

    None looks for one called `case`, and False for none. `directions` names known ones.
    """
    fields = field_names(dataset)
    if wanted is False or not fields or not dataset.sizes["time"]:
        return {}
    field = max(fields, key=lambda name: dataset.variables[name].ndim)
    labels = [str(name) for name, array in dataset.variables.items() if array.dims == ("time",)]
    options = list(dict.fromkeys([*map(str, dataset[field].dims), *labels]))
    # A run's own axis of that name is no case axis.
    named = [name for name in options if _CASE.fullmatch(name) and name not in directions]
    axis = wanted or next(iter(named), None)
    if not axis:
        own = [dataset.attrs.get(key) for key in ("periodic", "mirror", "radial_axis")]
        declared = str([directions, own])
        if doubtful := _doubtful_axis(dataset, field, declared):
            raise FlowmodesError(
                f"Does the axis {doubtful} count cases, or is it a direction? For cases set "
                f"data.case_axis={doubtful}, and for a direction data.case_axis=false."
            )
        return {}
    axis = one_of("data.case_axis", axis, options)
    if axis == "time":
        check_count(len(_restarts(dataset)) + 1)
        edges = pairwise([0, *_restarts(dataset), dataset.sizes["time"]])
        return {f"case{i}": {"time": slice(*pair)} for i, pair in enumerate(edges, 1)}
    values = dataset[axis].values
    check_count(len(set(values.flat)))
    if axis in labels:
        found = values[np.sort(np.unique(values, return_index=True)[1])]
        return _named(list(found), [{"time": np.flatnonzero(values == v)} for v in found], axis)
    times = [_recorded_times(dataset.isel({axis: i}), field) for i in range(len(values))]
    return _named(list(values), [{axis: i, "time": t} for i, t in enumerate(times)], axis)
