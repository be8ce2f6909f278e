"""One pass over a store's values: their moments, gaps, extremes and spurious vectors."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xarray as xr

from flowmodes.data.variables import velocity_components
from flowmodes.importers import piv
from flowmodes.importers.record import THREADS, floats
from flowmodes.metrics.moments import Moments

EXTREME = 10  # standard deviations from the mean
BLOCK_VALUES = 2**19
# The median test costs more than all the rest, so a long record is tested in evenly spread blocks.
MAX_TESTED = 2**22


class Tally(Moments):
    """One field's moments at each point, its extremes, and its steps from snapshot to snapshot."""

    def __init__(self, centre: np.ndarray) -> None:
        super().__init__(centre)
        self.pairs, self.jumps = 0, 0.0  # of successive values: their number and squared difference
        self.last: np.ndarray | None = None
        self.low: list[np.ndarray] = []  # of each snapshot
        self.high: list[np.ndarray] = []

    def read(self, block: np.ndarray) -> None:
        self.low.append(np.fmin.reduce(block, axis=1))
        self.high.append(np.fmax.reduce(block, axis=1))
        steps = [np.diff(block, axis=0)] + ([] if self.last is None else [block[0] - self.last])
        self.last = block[-1].copy()
        if (known := np.isfinite(block)).all():
            self.add(block - self.centre)
        else:
            self.add(block - self.centre, ~known)
            steps = [step[np.isfinite(step)] for step in steps]
        self.pairs += sum(step.size for step in steps)
        self.jumps += sum(float(np.square(step, dtype=float).sum()) for step in steps)

    @property
    def offset(self) -> np.ndarray:
        """Of each point's mean from `centre`."""
        return self.sum / np.maximum(self.count, 1)

    @property
    def energy(self) -> float:
        """The sum of squared fluctuations about each point's mean."""
        return float(self.squares_about(self.offset).sum())

    def ends_with_mean(self) -> bool:
        """Whether the last snapshot is the mean of the others, as some PIV toolboxes append it."""
        if self.last is None or self.count.max() < 4 or self.energy <= 0:
            return False
        offset = self.last - self.centre - self.offset
        known = np.isfinite(offset)
        return (
            known.any() and np.square(offset[known]).sum() < 1e-10 * self.energy / self.count.max()
        )

    def moments(self) -> tuple[float, float]:
        """The mean and standard deviation of all values."""
        total = max(1, self.count.sum())
        means = self.centre + self.offset
        mean = float((means * self.count).sum() / total)
        return mean, math.sqrt(
            max(0, self.energy + (self.count * (means - mean) ** 2).sum()) / total
        )


class Survey:
    """One pass over a store, in blocks of snapshots."""

    def __init__(self, dataset: xr.Dataset, names: list[str]) -> None:
        self.fields = {name: dataset[name].variable.transpose("time", ...) for name in names}
        lead = self.fields[names[0]]
        self.vector = list(velocity_components(dataset, names))
        self.testable = bool(self.vector) and lead.ndim == 3 and min(lead.shape[1:]) > 2
        self.tallies: dict[str, Tally] = {}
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
                self.tallies[name] = Tally(np.nan_to_num(flat[0].astype(float)))
            self.tallies[name].read(flat)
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
