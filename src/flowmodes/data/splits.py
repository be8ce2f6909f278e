"""Which snapshots are used, and which of them train, validate and test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from flowmodes.checks import number, one_of, whole_number
from flowmodes.errors import FlowmodesError

TRAIN, VAL, TEST, GAP = range(4)
SPLITS = {"train": TRAIN, "val": VAL, "test": TEST}
MIN_TRAIN = 2


def select_times(dataset: xr.Dataset, time_range: Sequence[Any] | None, stride: int) -> np.ndarray:
    """Indices of the snapshots to use, in order of time. Both ends of the range count."""
    times = dataset["time"].to_index()
    # Labels such as file names say nothing of the order.
    sortable = times.inferred_type != "string"
    order = np.argsort(times, kind="stable") if sortable else np.arange(len(times))
    if time_range is not None:
        try:
            start, stop = time_range
            if times.dtype.kind == "f" and len(times) > 1:
                # 29 × 0.1 is a little over 2.9, and must count as 2.9.
                slack = 1e-3 * float(np.median(np.diff(times[order])))
                start = None if start is None else start - slack
                stop = None if stop is None else stop + slack
            order = order[times[order].slice_indexer(start, stop)]
        except (TypeError, ValueError, KeyError):
            order = order[:0]
        if not len(order):
            raise FlowmodesError(
                f"data.time_range={time_range} selects no snapshot. Give [first,last] within "
                f"{times.min()} to {times.max()}, with null for an open end."
            )
    return order[:: whole_number("data.stride", stride, 1)]


@dataclass(frozen=True)
class Split:
    """Test is the end of the record, behind a gap.

    Val is a share of the rest: random, or its end behind a second gap.
    """

    split: str
    val_fraction: float
    test_fraction: float
    gap_fraction: float
    split_seed: int

    def labels(self, count: int) -> np.ndarray:
        """TRAIN, VAL, TEST or GAP for each of `count` snapshots."""

        def share(name: str, fraction: float, total: int) -> int:
            fraction = number(f"data.{name}", fraction, 0, 0.9)
            return max(1, round(fraction * total)) if fraction else 0

        blocked = one_of("data.split", self.split, ("random", "blocked")) == "blocked"
        test = share("test_fraction", self.test_fraction, count)
        gap = round(number("data.gap_fraction", self.gap_fraction, 0, 0.3) * count)
        rest = count - test - (gap if test else 0)
        val = share("val_fraction", self.val_fraction, rest)
        train = rest - val - (gap if blocked and val else 0)
        if train < MIN_TRAIN:
            raise FlowmodesError(
                f"Too few snapshots: {count} leave {max(train, 0)} for training, and {MIN_TRAIN} "
                "are needed. Use a longer record, or lower data.val_fraction and "
                "data.test_fraction."
            )
        labels = np.full(count, GAP, dtype=np.int8)
        labels[count - test :] = TEST
        if blocked:
            labels[:train], labels[rest - val : rest] = TRAIN, VAL
        else:
            random = np.random.default_rng(whole_number("data.split_seed", self.split_seed, 0))
            labels[:rest] = TRAIN
            labels[random.permutation(rest)[:val]] = VAL
        return labels
