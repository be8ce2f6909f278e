"""Serves samples to a Trainer."""

import math
from collections.abc import Callable

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from flowmodes.data.samples import PIECE_VALUES, OrderedBatches, Samples, ShuffledBatches
from flowmodes.data.splits import TEST, VAL

Augment = Callable[[Tensor, torch.Generator], Tensor]


def epoch_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class Loaders(LightningDataModule):
    """A subclass says what the samples are. Only training batches are shared out among ranks."""

    batch_size: int
    budget: float  # bytes
    seed: int

    @property
    def samples(self) -> Samples:
        """Every sample, numbered by time and then by the other sample axes."""
        raise NotImplementedError

    def rows(self, *splits: int) -> np.ndarray:
        """The numbers of the samples in these splits, without mostly missing ones."""
        raise NotImplementedError

    def training(self) -> tuple[Samples, np.ndarray, Augment | None]:
        """What to draw training batches from, which of its rows, and how to vary each batch."""
        raise NotImplementedError

    def examples(self, count: int) -> Tensor:
        """Up to `count` augmented training samples, zero where missing."""
        raise NotImplementedError

    def _on_device(self, samples: Samples, rows: np.ndarray) -> Samples:
        """Keep data that fits on the GPU, so that no step waits for a copy."""
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        if device.type != "cuda" or rows[-1] >= samples.edges[1]:
            return samples
        values = samples.load(0)
        fits = values.nbytes < torch.cuda.mem_get_info(device)[0] / 4
        return Samples.in_memory(values.to(device), samples.gaps) if fits else samples

    def train_dataloader(self) -> ShuffledBatches:
        trainer, (samples, rows, augment) = self.trainer, self.training()
        return ShuffledBatches(
            samples=self._on_device(samples, rows),
            rows=rows,
            size=self.batch_size,
            buffer_rows=int(self.budget / 2 / (4 * math.prod(samples.shape))),
            seed=lambda: epoch_seed(self.seed, trainer.current_epoch if trainer else 0),
            augment=augment,
            rank=trainer.global_rank if trainer else 0,
            ranks=trainer.world_size if trainer else 1,
        )

    def in_order(self, rows: np.ndarray) -> OrderedBatches:
        size = max(self.batch_size, PIECE_VALUES // 4 // math.prod(self.samples.shape))
        return OrderedBatches(self.samples, rows, size)

    def val_dataloader(self) -> OrderedBatches:
        return self.in_order(self.rows(VAL))

    def test_dataloader(self) -> OrderedBatches:
        return self.in_order(self.rows(TEST))

    def predict_dataloader(self) -> OrderedBatches:
        return self.in_order(np.arange(self.samples.edges[-1]))
