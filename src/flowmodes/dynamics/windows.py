"""Stretches of successive snapshots: which of them train, validate and test, and their batches.

Rows are numbered as a DataModule's samples are. Each plane or profile is a series of its own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.loaders import Augment, Loaders
from flowmodes.data.samples import Samples, spread_evenly
from flowmodes.data.splits import TRAIN, VAL

VAL_WINDOWS = 1024
# A short record is passed through several times in an epoch, each of which costs Lightning time.
MIN_BATCHES = 40


@dataclass(frozen=True)
class Timeline:
    split: np.ndarray  # (row,)
    case: np.ndarray  # (row,): the number of each one's case
    per_time: int

    @classmethod
    def of(cls, data: FlowDataModule, val_fraction: float) -> "Timeline":
        """Test and its gap are the run's. What comes before is train, and at its end val."""
        split, cases = data.split.copy(), list(data.study.cases.values())
        for case in cases:
            if len(fitted := np.flatnonzero(np.isin(split[case], [TRAIN, VAL]))):
                before = split[case][: fitted[-1] + 1]
                before[:] = TRAIN
                before[-max(1, round(val_fraction * len(before))) :] = VAL
        number = np.repeat(np.arange(len(cases)), [case.stop - case.start for case in cases])
        per_time = data.layout.samples_per_time
        return cls(split.repeat(per_time), number.repeat(per_time), per_time)

    def longest(self, split: int) -> int:
        """The most snapshots that one case has in this split."""
        return int(np.bincount(self.case[self.split == split], minlength=1).max()) // self.per_time

    def depth(self, known: np.ndarray) -> np.ndarray:
        """(row,): for how many snapshots, up to and with this one, its case has been `known`."""
        case = self.case[:: self.per_time]
        time, first = np.arange(len(case))[:, None], np.searchsorted(case, case)[:, None]
        breaks = np.where(known.reshape(len(case), -1), first - 1, time)
        return (time - np.maximum.accumulate(breaks)).ravel()

    def ends(self, split: int, known: np.ndarray, length: int, targets: int = 1) -> np.ndarray:
        """The last rows of the whole windows of `length` whose last `targets` lie in `split`."""
        inside = self.depth(self.split == split) >= targets
        return np.flatnonzero(inside & (self.depth(known) >= length))

    def thinned(self, rows: np.ndarray, most: int) -> np.ndarray:
        """The rows of evenly spread snapshots: `most` in the fullest case, that share in others."""
        times = np.unique(rows // self.per_time)
        cases = np.split(times, np.flatnonzero(np.diff(self.case[times * self.per_time])) + 1)
        fullest = max(map(len, cases))
        kept = [spread_evenly(each, math.ceil(most * len(each) / fullest)) for each in cases]
        return rows[np.isin(rows // self.per_time, np.concatenate(kept))]

    def windows(self, values: Tensor, ends: np.ndarray | Tensor, length: int) -> Tensor:
        """(window, length, value) from (row, value), oldest first."""
        rows = torch.as_tensor(ends)[:, None] + self.per_time * torch.arange(1 - length, 1)
        return values.index_select(0, rows.flatten()).view(*rows.shape, values.shape[1])


def known_rows(values: Tensor) -> np.ndarray:
    return values.isfinite().all(-1).numpy()


def for_val(ends: np.ndarray) -> np.ndarray:
    return spread_evenly(ends, VAL_WINDOWS)


class Windows(Loaders):
    """`train` holds the last rows of the training windows, and `cut` makes a batch from some."""

    def __init__(
        self, data: FlowDataModule, train: np.ndarray, cut: Callable[[Tensor], Tensor], val: Tensor
    ) -> None:
        super().__init__()
        self.batch_size, self.budget, self.seed = data.batch_size, data.budget, data.seed
        self.train, self.cut, self.val = torch.from_numpy(train), cut, val

    @property
    def samples(self) -> Samples:
        return Samples.in_memory(self.val)

    def rows(self, *splits: int) -> np.ndarray:
        return np.arange(len(self.val) * (VAL in splits))

    def training(self) -> tuple[Samples, np.ndarray, Augment]:
        ends = self.train.repeat(math.ceil(MIN_BATCHES * self.batch_size / len(self.train)))
        return Samples.in_memory(ends), np.arange(len(ends)), lambda ends, _: self.cut(ends.cpu())
