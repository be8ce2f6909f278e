"""What a store holds, what may be wrong with it, and how to train on it."""

import math
import shlex
from pathlib import Path

import numpy as np
import xarray as xr

from flowmodes.data.sources import stores_in
from flowmodes.data.store import CELL_SIZE, field_names, open_store
from flowmodes.data.variables import choose_variables, velocity_components
from flowmodes.errors import FlowmodesError
from flowmodes.importers.names import velocities
from flowmodes.importers.record import POINT, check_size, reading
from flowmodes.importers.survey import EXTREME, Survey, Tally
from flowmodes.quoting import quoted

NOTES = "import_notes"
# The figures of a larger store come from a sample, so that a summary fits a laptop.
MAX_POINTS, MAX_VALUES = 2**25, 2**33


def _share(count: int, total: int) -> str:
    return f"{count:,} ({100 * count / total:.3g}%)"


def _with_units(text: str, array: xr.DataArray) -> str:
    return f"{text} {array.attrs.get('units', '')}".rstrip()


def _grid(dataset: xr.Dataset, lead: xr.DataArray) -> list[str]:
    dims = [str(dim) for dim in lead.dims if dim != "time"]
    lines = [" × ".join(str(lead.sizes[dim]) for dim in dims) + f" ({', '.join(dims)})"]
    if dims == [POINT]:
        weights = "weighted by cell size" if CELL_SIZE in dataset.coords else "equally weighted"
        lines = [f"{lead.sizes[POINT]} scattered points, {weights}"]
        dims = [str(n) for n, c in lead.coords.items() if c.dims == (POINT,) and n != CELL_SIZE]
    for dim in dims:
        if (values := dataset[dim].values).dtype.kind in "fiu":
            lines.append(
                _with_units(f"{dim} {values.min():.6g} to {values.max():.6g}", dataset[dim])
            )
    return lines


def _time_step(time: xr.DataArray) -> str:
    if len(time) < 2:
        return "none"
    if time.attrs.get("long_name") == "snapshot number" or "time" not in time.coords:
        return "unknown; snapshots are numbered (import with --dt to set it)"
    steps, units = np.diff(time.values), time.attrs.get("units", "")
    if time.dtype.kind in "MmO":
        if time.dtype.kind == "O" and isinstance(time.values[0], str):
            return "unknown"
        steps, units = steps.astype("timedelta64[ns]") / np.timedelta64(1, "s"), "s"
    if np.ptp(steps) <= 0.01 * abs(steps.mean()):
        return f"{steps.mean():.6g} {units}".rstrip()
    return f"uneven, from {steps.min():.6g} to {steps.max():.6g} {units}".rstrip()


def _missing(survey: Survey, snapshots: int) -> str:
    tallies = survey.tallies.values()
    total = snapshots * sum(tally.count.size for tally in tallies)
    count = total - sum(int(tally.count.sum()) for tally in tallies)
    if not count:
        return "none"
    always = min(int((tally.count == 0).sum()) for tally in tallies)
    empty = np.isnan([np.concatenate(tally.low) for tally in tallies]).all(axis=0).sum()
    text = f"{_share(count, total)} values"
    text += f"; points that never have one: {always:,}" if always else ""
    return text + (f"; snapshots wholly missing: {empty:,}" if empty else "")


def _correlation(tallies: list[Tally]) -> str:
    """From the mean squared step, which is 2 (1 - r) times the variance."""
    if not (pairs := sum(tally.pairs for tally in tallies)):
        return "undefined: there are no successive values"
    if not (jumps := sum(tally.jumps for tally in tallies)):
        return "undefined: the snapshots are identical, so there are no modes to find"
    freedom = sum(np.maximum(tally.count - 1, 0).sum() for tally in tallies)
    variance = sum(tally.energy for tally in tallies) / freedom
    return f"{max(-1, 1 - jumps / pairs / (2 * variance)):z.2f} between successive snapshots"


def train_command(dataset: xr.Dataset, path: str | Path) -> str:
    words = ["flowmodes", "train", "data=custom", f"data.path={quoted(str(path))}"]
    try:
        names = choose_variables(dataset, None)
    except FlowmodesError:
        fields = field_names(dataset)
        names = list(velocities({name: dataset[name].attrs for name in fields})) or fields[:1]
        words.append(f"data.variables=[{','.join(map(quoted, names))}]")
    if POINT in dataset[names[0]].dims:
        words.append("model=pod")
    return shlex.join(words)


def _sample(fields: xr.Dataset, lead: xr.DataArray) -> xr.Dataset:
    """The first snapshots on every few points, or all of a store that is not too large."""
    space, points = [dim for dim in lead.dims if dim != "time"], lead.size // lead.sizes["time"]
    stride = 1
    while math.prod(math.ceil(lead.sizes[dim] / stride) for dim in space) > MAX_POINTS:
        stride *= 2
    first = slice(max(2, min(MAX_VALUES // points, MAX_POINTS)))
    return fields.isel({"time": first} | dict.fromkeys(space, slice(None, None, stride)))


def summarise(path: str | Path) -> str:
    """Read a store once and describe it; of several cases, the first."""
    rows = {"store": [str(path)]}
    given, cases = path, stores_in(path)
    if cases:
        path = cases[0]
        rows["cases"] = [f"{len(cases):,}, a store each; what follows is of {path}"]
    dataset = open_store(path)
    names = field_names(dataset)
    if not names or not dataset[names[0]].size:
        raise FlowmodesError(f"{path} has no numeric variable with snapshots in time and space.")
    lead = dataset[next(iter(velocity_components(dataset, names)), names[0])]
    others = [name for name in names if set(dataset[name].dims) != set(lead.dims)]
    names = [name for name in names if name not in others]
    snapshots = dataset.sizes["time"]
    check_size(path, lead.size // snapshots)
    sample = _sample(dataset[names].transpose(*lead.dims, ...), lead)
    size = sample[lead.name].size
    with reading(Path(path)):
        survey = Survey(sample, names)
        extremes = [survey.extremes(name) for name in names]

    variables = []
    for name, tally in survey.tallies.items():
        mean, deviation = tally.moments()
        figures = f"mean {mean:.4g}, standard deviation {deviation:.4g}"
        figures = _with_units(figures, dataset[name]) if tally.count.any() else "no values"
        variables.append(f"{name}: {figures}")
    far = [f"{count:,}, the worst {worst}" for count, worst in extremes if count]
    rows |= {
        "snapshots": [str(snapshots)],
        "grid": _grid(dataset, lead),
        "variables": variables + [f"{name}: on other axes" for name in others],
        "time step": [_time_step(dataset["time"])],
        "missing": [_missing(survey, sample.sizes["time"])],
        "outliers": [f"beyond {EXTREME} standard deviations: {text}" for text in far] or ["none"],
    }
    if survey.spurious:
        tested = f" of {survey.tested:,} sampled" if survey.tested < lead.size else ""
        rows["spurious"] = [
            f"{_share(survey.spurious, survey.tested)}{tested} vectors fail the median test; "
            "for PIV, import with --outliers median"
        ]
    if survey.zeros:
        rows["zeros"] = [
            f"{_share(survey.zeros, size)} vectors are exactly zero; "
            "if they mark gaps, import with --missing 0"
        ]
    rows["correlation"] = [_correlation([survey.tallies[name] for name in survey.vector or names])]
    rows["notes"] = list(dataset.attrs.get(NOTES, []))
    if size < lead.size:
        rows["notes"].append(f"The figures are of a sample: {_share(size, lead.size)} values.")
    elif survey.tallies[str(lead.name)].ends_with_mean():
        times = xr.conventions.encode_cf_variable(dataset["time"].variable).values  # as stored
        rows["notes"].append(
            "The last snapshot is the mean of the others; to leave it out, import with "
            f"--crop time=:{times[-2]}"
        )
    lines = [
        f"{'' if number else label:13}{text}"
        for label, texts in rows.items()
        for number, text in enumerate(texts)
    ]
    return "\n".join([*lines, "", "Train on it:", f"  {train_command(dataset, given)}"])
