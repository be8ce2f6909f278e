"""A small part of the training snapshots, on which the symmetries are checked."""

from collections.abc import Sequence

import numpy as np

from flowmodes.data.grid import fold_channel
from flowmodes.data.layout import Layout
from flowmodes.data.reader import Stored

PROBE_POINTS, PROBE_TIMES = 2**13, 256


def _spread(size: int, count: int) -> np.ndarray:
    """About `count` indices that are their own mirror image, and in step with no pattern."""
    half = np.random.default_rng(0).permutation((size + 1) // 2)[: (count + 1) // 2]
    return np.union1d(half, size - 1 - half)


class Probe:
    """Keeps some points of some training snapshots, if there are symmetries to check on them."""

    def __init__(self, layout: Layout, augment: Sequence[str], train: np.ndarray) -> None:
        self.layout, self.augment, self.rows = layout, augment, []
        wanted = layout.periodic or layout.walls or ("mirror" in augment and layout.mirror)
        times = np.random.default_rng(0).permutation(np.flatnonzero(train))
        self.times = np.sort(times[: PROBE_TIMES if wanted else 0])
        self.points, room = {}, float(PROBE_POINTS)
        for done, axis in enumerate(sorted(layout.axes, key=layout.grid.sizes.__getitem__)):
            count = round(room ** (1 / (len(layout.axes) - done)))
            self.points[axis] = _spread(layout.grid.sizes[axis], count)
            room /= len(self.points[axis])
        if fold := layout.fold:
            # The walls are compared at all heights, even where the samples are planes.
            lower, *upper = fold_channel(
                fold.axis, layout.grid[fold.axis].values, layout.walls
            ).rows
            heights = _spread(len(lower), len(self.points[fold.axis]) // len(fold.rows))
            heights = np.union1d(heights, [lower.index(fold.rows[0][0])])
            halves = [np.take(lower, heights), *(np.take(rows, heights[::-1]) for rows in upper)]
            self.points[fold.axis] = np.concatenate(halves)
            self.rows = np.flatnonzero(np.isin(self.points[fold.axis], fold.rows)).tolist()
        self.blocks: list[np.ndarray] = []

    def add(self, span: range, stored: list[Stored]) -> None:
        times = self.times[(self.times >= span.start) & (self.times < span.stop)] - span.start
        if len(times):
            index = np.ix_(times, *(self.points[axis] for axis in self.layout.axes))
            self.blocks.append(np.stack([each[index].unpacked() for each in stored]))

    def values(self) -> np.ndarray:
        """(channel, time, *axes) in the user's units, without the blank snapshots."""
        values = np.concatenate(self.blocks, 1)
        return values[:, ~np.isnan(values).reshape(*values.shape[:2], -1).all((0, 2))]
