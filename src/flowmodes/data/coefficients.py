"""A record's coefficients on a basis, computed once, so that no epoch reads the fields."""

import zlib
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.loaders import Loaders
from flowmodes.data.samples import Samples, spread_evenly
from flowmodes.data.splits import TRAIN
from flowmodes.linear.projection import project


class Coefficients(Loaders):
    """Serves the vectors of `project`. Its training samples include the augmented copies."""

    def __init__(self, data: FlowDataModule, basis: Tensor) -> None:
        super().__init__()
        self.batch_size, self.budget, self.seed = data.batch_size, data.budget, data.seed
        self._data = data

        def compute() -> dict[str, Any]:
            everything = data.samples.pieces(np.arange(data.samples.edges[-1]))
            plain = torch.cat([project(x.nan_to_num(0).flatten(1), basis) for x in everything])
            if data.copies == 1:
                return {"all": plain, "train": plain[data.rows(TRAIN)]}
            copies = [project(x, basis) for x in data.training_matrix()]
            return {"all": plain, "train": torch.cat(copies)}

        self._of = data.cache.get(f"coefficients-{zlib.crc32(basis.numpy().tobytes())}", compute)

    @property
    def samples(self) -> Samples:
        return Samples.in_memory(self._of["all"])

    def rows(self, *splits: int) -> np.ndarray:
        return self._data.rows(*splits)

    def training(self) -> tuple[Samples, np.ndarray, None]:
        return Samples.in_memory(self._of["train"]), np.arange(len(self._of["train"])), None

    def examples(self, count: int) -> Tensor:
        samples, rows, _ = self.training()
        return samples.take(spread_evenly(rows, count))
