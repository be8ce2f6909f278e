"""A record's coefficients on a basis, computed once, so that no epoch reads the fields."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.loaders import Augment, Loaders
from flowmodes.data.samples import Samples, ShuffledBatches, spread_evenly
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


# Turns samples into coefficients, or is None in an epoch that needs the samples themselves.
Projector = Callable[[], Callable[[Tensor], Tensor] | None]


@dataclass
class _EitherBatches:
    fields: ShuffledBatches
    projector: Projector
    passes: int
    projected: ShuffledBatches | None = None

    def __len__(self) -> int:
        return len(self.fields)

    def __iter__(self) -> Iterator[Tensor]:
        fields, projection = self.fields, self.projector()
        if projection and self.projected is None:
            self.projected = self._project(projection)
        yield from self.projected if projection and self.projected else fields

    def _project(self, projection: Callable[[Tensor], Tensor]) -> ShuffledBatches:
        fields, passes = self.fields, self.passes
        values = torch.cat([projection(x) for x in fields.samples.pieces(fields.rows)])
        samples, rows = Samples.in_memory(values), np.arange(len(values)).repeat(passes)
        return replace(fields, samples=samples, rows=rows, size=passes * fields.size, augment=None)


class CoefficientsFirst(Loaders):
    """Serves a record without augmentation, as coefficients while training has a projection.

    They are computed once, so the projection must not change. Their batches hold about
    `batch_size` samples or more, for which an epoch passes over the record several times.
    """

    def __init__(self, data: FlowDataModule, projector: Projector, batch_size: int) -> None:
        super().__init__()
        self.batch_size, self.budget, self.seed = data.batch_size, data.budget, data.seed
        self._data, self._projector = data, projector
        self._passes = max(1, round(batch_size / data.batch_size))

    @property
    def samples(self) -> Samples:
        return self._data.samples

    def rows(self, *splits: int) -> np.ndarray:
        return self._data.rows(*splits)

    def training(self) -> tuple[Samples, np.ndarray, Augment]:
        return self._data.training()

    def examples(self, count: int) -> Tensor:
        return self._data.examples(count)

    def train_dataloader(self) -> Any:
        return _EitherBatches(super().train_dataloader(), self._projector, self._passes)
