"""The pooled E_k of forecasts against their lead, and the horizon."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flowmodes.data.samples import PIECE_VALUES, Samples
from flowmodes.dynamics.windows import Timeline
from flowmodes.metrics.energy import sum_of_squares

LOST = 50  # the E_k that marks the horizon
# Every lead is scored up to the first number, and then leads that grow by the second.
EVERY_LEAD, GROWTH = 64, 1.05
MIN_LEADS, MAX_LEAD = 10, 1000


@dataclass(frozen=True)
class Method:
    """`forecast` takes the last rows that are known, and leads. It gives (start, lead, ...)."""

    forecast: Callable[[np.ndarray, Sequence[int]], Tensor]
    decode: Callable[[Tensor], Tensor]


def horizon(leads: Sequence[float], curve: np.ndarray) -> float | None:
    """The first lead at which E_k is under 50, if there is one."""
    return next((lead for lead, value in zip(leads, curve, strict=True) if value < LOST), None)


def pooled(sums: np.ndarray) -> np.ndarray:
    """E_k from (..., error and energy); NaN where there is nothing to score."""
    error, energy = np.moveaxis(sums, -1, 0)
    return 100 * (1 - error / np.where(energy > 0, energy, np.nan))


class Trial:
    """Forecasts whose first snapshots are the rows `starts`, to the end of their split and case."""

    def __init__(
        self,
        truth: Samples,
        energy: np.ndarray,
        timeline: Timeline,
        starts: np.ndarray,
        most: int = MAX_LEAD,
    ) -> None:
        """`energy` is (row,), and zero for a sample that is missing. No lead is over `most`."""
        self.truth, self.energy, self.timeline, self.starts = truth, energy, timeline, starts
        inside = np.flatnonzero(timeline.split == timeline.split[starts[0]])
        last = inside[np.searchsorted(timeline.case[inside], timeline.case[starts], "right") - 1]
        self.reach = (last - starts) // timeline.per_time + 1
        self.longest = min(int(self.reach.max()), most)

    def sums(self, method: Method, leads: Sequence[int]) -> np.ndarray:
        """(case, lead, error and energy)."""
        per_time, values = self.timeline.per_time, math.prod(self.truth.shape)
        sums = np.zeros((self.timeline.case[-1] + 1, len(leads), 2))
        chunk, piece = (
            int(np.clip(16 * PIECE_VALUES // values, 8, 512)),
            PIECE_VALUES // 2 // values,
        )
        for first in range(0, len(self.starts), chunk):
            starts, reach = self.starts[first : first + chunk], self.reach[first : first + chunk]
            start, lead = np.nonzero(reach[:, None] >= np.array(leads))
            target = starts[start] + per_time * (np.array(leads)[lead] - 1)
            # In the order of the targets, which can then be read once, a piece at a time.
            order = np.argsort(target, kind="stable")
            order = order[self.energy[target[order]] > 0]
            start, lead, target = start[order], lead[order], target[order]
            rows, place = np.unique(target, return_inverse=True)
            predicted = method.forecast(starts - per_time, leads[: lead.max(initial=0) + 1])
            error, done = 0.0 * target, 0
            for x in self.truth.pieces(rows):
                pairs = torch.arange(*np.searchsorted(place, [done, done + len(x)]))
                for part in (each.numpy() for each in pairs.split(max(1, piece))):
                    fields = method.decode(predicted[start[part], lead[part]])
                    error[part] = sum_of_squares(x[place[part] - done].sub_(fields))
                done += len(x)
            pairs_sums = np.column_stack([error, self.energy[target]])
            np.add.at(sums, (self.timeline.case[target], lead), pairs_sums)
        return sums

    def curves(
        self, methods: dict[str, Method], beyond: float = 1.0
    ) -> tuple[list[int], dict[str, np.ndarray]]:
        """Leads, and each method's `sums`, as far as `beyond` times the longest horizon."""
        leads: list[int] = []
        parts: dict[str, list[np.ndarray]] = {name: [] for name in methods}
        goal = min(MIN_LEADS, self.longest)
        while (last := leads[-1] if leads else 0) < goal:
            new = []
            while last < goal:
                last = min(last + 1 if last < EVERY_LEAD else int(GROWTH * last), self.longest)
                new.append(last)
            leads += new
            for name, method in methods.items():
                parts[name].append(self.sums(method, new))
            sums = {name: np.concatenate(each, 1) for name, each in parts.items()}
            # Each round forecasts from the start again, so the long ones are few.
            further = 2 * last if last <= 2 * EVERY_LEAD else self.longest
            found = [horizon(leads, pooled(each.sum(0))) for each in sums.values()]
            goal = min(max(round(beyond * h) if h else further for h in found), self.longest)
        return leads, sums
