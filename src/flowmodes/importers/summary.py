"""What a store holds, what may be wrong with it, and how to train on it."""

import math
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xarray as xr

from flowmodes.data.store import CELL_SIZE, field_names, open_store
from flowmodes.data.variables import choose_variables, velocity_components
from flowmodes.errors import FlowmodesError
from flowmodes.importers import piv
from flowmodes.importers.record import POINT, THREADS, check_size, floats, reading

NOTES = "import_notes"
EXTREME = 10  # standard deviations from the mean
BLOCK_VALUES = 2**19
# The median test costs more than all the rest, so a long record is tested in evenly spread blocks.
MAX_TESTED = 2**22


@dataclass
class _Tally:
    """Sums over time for one field, taken about a first guess of the mean to keep their digits."""

    shift: np.ndarray
    count: np.ndarray | int = 0
    sum: np.ndarray | float = 0.0
    squares: np.ndarray | float = 0.0
    # Over pairs of successive values: their number and their squared difference.
    pairs: int = 0
    jumps: float = 0.0
    last: np.ndarray | None = None
    low: list[np.ndarray] = field(default_factory=list)  # of each snapshot
    high: list[np.ndarray] = field(default_factory=list)

    def add(self, block: np.ndarray) -> None:
        self.low.append(np.fmin.reduce(block, axis=1))
        self.high.append(np.fmax.reduce(block, axis=1))
        steps = [np.diff(block, axis=0)] + ([] if self.last is None else [block[0] - self.last])
        self.last = block[-1].copy()
        centred, known = block - self.shift, np.isfinite(block)
        if known.all():
            self.count += len(block)
        else:
            self.count += known.sum(axis=0)
            centred[~known] = 0
            steps = [step[np.isfinite(step)] for step in steps]
        self.sum += centred.sum(axis=0)
        self.squares += np.einsum("tp,tp->p", centred, centred)
        self.pairs += sum(step.size for step in steps)
        self.jumps += sum(float(np.square(step, dtype=float).sum()) for step in steps)

    @property
    def counts(self) -> np.ndarray:
        return np.broadcast_to(self.count, self.shift.shape)

    @property
    def energy(self) -> float:
        """The sum of squared fluctuations about each point's mean."""
        return float(np.sum(self.squares - np.square(self.sum) / np.maximum(self.counts, 1)))

    def ends_with_mean(self) -> bool:
        """Whether the last snapshot is the mean of the others, as some PIV toolboxes append it."""
        if self.last is None or self.counts.max() < 4 or self.energy <= 0:
            return False
        offset = self.last - self.shift - self.sum / np.maximum(self.counts, 1)
        known = np.isfinite(offset)
        return (
            known.any() and np.square(offset[known]).sum() < 1e-10 * self.energy / self.counts.max()
        )

    def moments(self) -> tuple[float, float]:
        """The mean and standard deviation of all values."""
        total = max(1, self.counts.sum())
        means = self.shift + self.sum / np.maximum(self.counts, 1)
        mean = float((means * self.counts).sum() / total)
        return mean, math.sqrt(
            max(0, self.energy + (self.counts * (means - mean) ** 2).sum()) / total
        )


class _Survey:
    """One pass over a store, in blocks of snapshots."""

    def __init__(self, dataset: xr.Dataset, names: list[str]) -> None:
        self.fields = {name: dataset[name].variable.transpose("time", ...) for name in names}
        lead = self.fields[names[0]]
        self.vector = list(velocity_components(dataset, names))
        self.testable = bool(self.vector) and lead.ndim == 3 and min(lead.shape[1:]) > 2
        self.tallies: dict[str, _Tally] = {}
        self.zeros = self.spurious = self.tested = 0
        points = math.prod(lead.shape[1:])
        length = max(1, BLOCK_VALUES // points)
        # Read whole chunks, and work on pieces that fit the processor's cache.
        chunk = dataset[names[0]].encoding.get("preferred_chunks", {}).get("time", 1)
        self.span = max(1, min(chunk * max(1, length // chunk), 64 * length))
        piece = max(1, length // 4)
        stride = self.span * math.ceil(lead.size / MAX_TESTED)
        with ThreadPoolExecutor(THREADS) as pool:
            for start in range(0, len(lead), self.span):
                blocks = {name: self._read(name, start) for name in names}
                rows = range(0, len(blocks[names[0]]), piece)
                pieces = [
                    {name: b[row : row + piece] for name, b in blocks.items()} for row in rows
                ]
                tested = pieces if self.testable and start % stride == 0 else []
                self.tested += sum(fields[names[0]].size for fields in tested)
                spurious = pool.map(self._count_spurious, tested)
                for fields in pieces:
                    self._add(fields)
                self.spurious += sum(spurious)

    def _read(self, name: str, start: int) -> np.ndarray:
        block = floats(self.fields[name][start : start + self.span].values)
        infinite = np.isinf(block)
        return np.where(infinite, np.nan, block) if infinite.any() else block

    def _add(self, blocks: dict[str, np.ndarray]) -> None:
        for name, block in blocks.items():
            flat = block.reshape(len(block), -1)
            if name not in self.tallies:
                self.tallies[name] = _Tally(np.nan_to_num(flat[0].astype(float)))
            self.tallies[name].add(flat)
        if components := [blocks[name] for name in self.vector]:
            self.zeros += int(piv.placeholders(components, 0).sum())

    def _count_spurious(self, blocks: dict[str, np.ndarray]) -> int:
        return len(piv.median_test([blocks[name] for name in self.vector])[0][0])

    def extremes(self, name: str) -> tuple[int, str]:
        """How many values lie far out, and the farthest. Reads only the blocks that hold some."""
        tally = self.tallies[name]
        mean, deviation = tally.moments()
        low, high = np.concatenate(tally.low), np.concatenate(tally.high)
        reach = np.nan_to_num(np.fmax(mean - low, high - mean))
        limit = EXTREME * deviation + 1e-6 * abs(mean)
        starts = np.unique(np.flatnonzero(reach > limit) // self.span) * self.span
        count = sum(int((np.abs(self._read(name, s) - mean) > limit).sum()) for s in starts)
        worst = int(reach.argmax())
        value = low[worst] if mean - low[worst] > high[worst] - mean else high[worst]
        return count, f"{name} = {value:.5g} in snapshot {worst}"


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


def _missing(survey: _Survey, snapshots: int) -> str:
    tallies = survey.tallies.values()
    total = snapshots * sum(tally.counts.size for tally in tallies)
    count = total - sum(int(tally.counts.sum()) for tally in tallies)
    if not count:
        return "none"
    always = min(int((tally.counts == 0).sum()) for tally in tallies)
    empty = np.isnan([np.concatenate(tally.low) for tally in tallies]).all(axis=0).sum()
    text = f"{_share(count, total)} values"
    text += f"; points that never have one: {always:,}" if always else ""
    return text + (f"; snapshots wholly missing: {empty:,}" if empty else "")


def _correlation(tallies: list[_Tally]) -> str:
    """From the mean squared step, which is 2 (1 - r) times the variance."""
    if not (pairs := sum(tally.pairs for tally in tallies)):
        return "undefined: there are no successive values"
    if not (jumps := sum(tally.jumps for tally in tallies)):
        return "undefined: the snapshots are identical, so there are no modes to find"
    freedom = sum(np.maximum(tally.counts - 1, 0).sum() for tally in tallies)
    variance = sum(tally.energy for tally in tallies) / freedom
    return f"{max(-1, 1 - jumps / pairs / (2 * variance)):.2f} between successive snapshots"


def _hydra(text: str) -> str:
    """A value that Hydra reads as this very text."""
    reserved = text.lower() in ("null", "true", "false", "nan", "inf")
    if re.fullmatch(r"[A-Za-z_/][\w./\-]*", text, re.ASCII) and not reserved:
        return text
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # not an interpolation
    return '"' + re.sub(r'(\\*)("|$)', lambda m: 2 * m[1] + (m[2] and '\\"'), text) + '"'


def train_command(dataset: xr.Dataset, path: str | Path) -> str:
    words = ["flowmodes", "train", "data=custom", f"data.path={_hydra(str(path))}"]
    try:
        names = choose_variables(dataset, None)
    except FlowmodesError:
        names = field_names(dataset)[:1]
        words.append(f"data.variables=[{_hydra(names[0])}]")
    if POINT in dataset[names[0]].dims:
        words.append("model=pod")
    return shlex.join(words)


def summarise(path: str | Path) -> str:
    """Read a store once and describe it."""
    dataset = open_store(path)
    names = field_names(dataset)
    if not names or not dataset[names[0]].size:
        raise FlowmodesError(f"{path} has no numeric variable with snapshots in time and space.")
    lead = dataset[next(iter(velocity_components(dataset, names)), names[0])]
    others = [name for name in names if set(dataset[name].dims) != set(lead.dims)]
    names = [name for name in names if name not in others]
    snapshots = dataset.sizes["time"]
    check_size(path, lead.size // snapshots, snapshots)
    with reading(Path(path)):
        survey = _Survey(dataset[names].transpose(*lead.dims, ...), names)
        extremes = [survey.extremes(name) for name in names]

    variables = []
    for name, tally in survey.tallies.items():
        mean, deviation = tally.moments()
        figures = f"mean {mean:.4g}, standard deviation {deviation:.4g}"
        figures = _with_units(figures, dataset[name]) if tally.counts.any() else "no values"
        variables.append(f"{name}: {figures}")
    far = [f"{count:,}, the worst {worst}" for count, worst in extremes if count]
    rows = {
        "store": [str(path)],
        "snapshots": [str(snapshots)],
        "grid": _grid(dataset, lead),
        "variables": variables + [f"{name}: on other axes" for name in others],
        "time step": [_time_step(dataset["time"])],
        "missing": [_missing(survey, snapshots)],
        "outliers": [f"beyond {EXTREME} standard deviations: {text}" for text in far] or ["none"],
    }
    if survey.spurious:
        sample = f" of {survey.tested:,} sampled" if survey.tested < lead.size else ""
        rows["spurious"] = [
            f"{_share(survey.spurious, survey.tested)}{sample} vectors fail the median test; "
            "for PIV, import with --outliers median"
        ]
    if survey.zeros:
        rows["zeros"] = [
            f"{_share(survey.zeros, lead.size)} vectors are exactly zero; "
            "if they mark gaps, import with --missing 0"
        ]
    rows["correlation"] = [_correlation([survey.tallies[name] for name in survey.vector or names])]
    rows["notes"] = list(dataset.attrs.get(NOTES, []))
    if survey.tallies[str(lead.name)].ends_with_mean():
        rows["notes"].append(
            "The last snapshot is the mean of the others; to leave it out, import with "
            f"--crop time=:{dataset['time'].values[-2]}"
        )
    lines = [
        f"{'' if number else label:13}{text}"
        for label, texts in rows.items()
        for number, text in enumerate(texts)
    ]
    return "\n".join([*lines, "", "Train on it:", f"  {train_command(dataset, path)}"])
