"""Whether the two halves of a record have the same POD modes."""

import math

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.linear.running import RunningPod
from flowmodes.metrics.agreement import Modes, compared_count, overlap
from flowmodes.metrics.cases import rows_by_case


class Halves:
    """Is shown every sample in turn. Each case gives its earlier snapshots to the first half.

    A half gets the mirrored and shifted copies that training gets.
    """

    def __init__(self, data: FlowDataModule) -> None:
        self.data, per_time = data, data.layout.samples_per_time
        self.half = np.full(len(data.survey.empty), -1)
        fitted = data.rows(TRAIN, VAL)
        for rows in rows_by_case(fitted, data.study.cases, per_time).values():
            times, places = np.unique(rows // per_time, return_inverse=True)
            self.half[rows] = 2 * places >= len(times)
        self.features, self.copies = math.prod(data.layout.shape), data.copies
        self.left = [int((self.half == half).sum()) for half in (0, 1)]
        usable = min(self.left) > 1 and int(data.survey.scaling.valid.sum())
        self.count = compared_count(len(np.unique(fitted // per_time)), usable)
        self.running: dict[int, RunningPod] = {}
        self.modes: dict[int, Modes] = {}
        self.generator = torch.Generator().manual_seed(0)

    def add(self, start: int, piece: Tensor) -> None:
        labels = self.half[start : start + len(piece)]
        for half in np.unique(labels[labels >= 0]).tolist() if self.count else ():
            if half not in self.running:
                self.running[half] = RunningPod(self.left[half] * self.copies, self.features)
            own = piece if (labels == half).all() else piece[labels == half]
            own = own.nan_to_num(0) if self.data.samples.gaps else own
            for copy in self.data.symmetries.copies(own, self.copies, self.generator):
                self.running[half].add(copy.flatten(1).numpy())
            self.left[half] -= len(own)
            if not self.left[half]:
                energies, modes = self.running[half].finish()
                self.modes[half] = energies[: self.count + 1], modes[: self.count + 1].copy()

    def result(self) -> xr.Dataset:
        """Empty for a record that is too small for the check."""
        count = min(self.count, max((len(modes) for _, modes in self.modes.values()), default=0))
        if not count:
            return xr.Dataset()
        together, each = overlap(self.modes[0], self.modes[1], count)
        return xr.Dataset({"halves_overlap": together, "halves_similarity": ("halves_mode", each)})
