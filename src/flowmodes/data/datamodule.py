"""The DataModule that every model uses."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.checks import number, whole_number
from flowmodes.data.cache import Cache
from flowmodes.data.loaders import Augment, Loaders
from flowmodes.data.record import Record
from flowmodes.data.samples import PIECE_VALUES, Samples, spread_evenly
from flowmodes.data.splits import TRAIN
from flowmodes.data.survey import Survey, scaled_samples, survey
from flowmodes.data.symmetry import Symmetries
from flowmodes.errors import FlowmodesError
from flowmodes.machine import MEGABYTE


class FlowDataModule(Loaders):
    """Serves a record's scaled fluctuations (sample, channel, *features).

    A record under `memory_mb` is read once; a larger one is streamed in blocks. `cache` is a
    folder for results shared with other runs. `saved` is the `state` of a run that is resumed.
    """

    def __init__(
        self,
        record: Record,
        *,
        augment: Sequence[str],
        memory_mb: float,
        batch_size: int | str,
        seed: int,
        cache: Path | None = None,
        saved: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.record, self.layout, self.split, self.seed = record, record.layout, record.split, seed
        self.symmetries = Symmetries(self.layout, augment)
        self.budget = number("data.memory_mb", memory_mb, 0.001) * MEGABYTE
        self.streams = len(self.split) * record.reader.snapshot_bytes > self.budget
        self.batch_size = self._batch_size(batch_size)
        self.cache = Cache(cache, record.store, (record.settings, augment, self.streams))
        if saved and saved["fingerprint"] != self.survey.fingerprint:
            raise FlowmodesError(
                "The data's content is not what this run was trained on, so it cannot go on. "
                "Give it the original data (data.path=STORE), or train a new run."
            )

    def state(self) -> dict[str, Any]:
        """What every checkpoint says of its data, as plain values and tensors."""
        return {
            "layout": self.layout.state(),
            "scaling": self.survey.scaling.state(),
            "fingerprint": self.survey.fingerprint,
        }

    def _batch_size(self, wanted: int | str) -> int:
        if wanted != "auto":
            return whole_number("data.batch_size", wanted, 1)
        values = math.prod(self.layout.shape)
        count = int((self.split == TRAIN).sum()) * self.layout.samples_per_time
        # 32, but more for many small samples, and as few as 8 for large ones.
        preferred = max(32, min(count // 100, PIECE_VALUES // 4 // values, 1024))
        preferred = min(preferred, max(8, 2 * PIECE_VALUES // values))
        # A step holds about eight copies of its batch.
        return max(1, min(preferred, int(max(self.budget, 256 * MEGABYTE) / (8 * 4 * values))))

    @cached_property
    def _read(self) -> tuple[Survey, Samples]:
        reader, spans = self.record.reader, self.record.reader.spans(self.budget)
        train = np.repeat(self.split == TRAIN, self.layout.samples_per_time)
        kept = None if self.streams else torch.empty(len(train), *self.layout.shape)

        def read() -> dict[str, Any]:
            return survey(reader, spans, train, self.symmetries, kept).state()

        found = Survey.from_state(self.cache.get("survey", read) if self.streams else read())
        return found, scaled_samples(reader, spans, found, kept)

    @property
    def survey(self) -> Survey:
        return self._read[0]

    @property
    def samples(self) -> Samples:
        return self._read[1]

    def rows(self, *splits: int) -> np.ndarray:
        chosen = np.repeat(np.isin(self.split, splits), self.layout.samples_per_time)
        return np.flatnonzero(chosen & ~self.survey.empty.numpy())

    @property
    def copies(self) -> int:
        """How many versions of each training sample `training_matrix` yields."""
        return self.symmetries.copy_count(len(self.rows(TRAIN)))

    def training_matrix(self, size: int | None = None) -> Iterator[Tensor]:
        """Blocks (sample, feature) of the augmented training samples, zero where missing."""
        generator, copies = torch.Generator().manual_seed(0), self.copies
        size = size or max(1, 4 * PIECE_VALUES // math.prod(self.layout.shape))
        for piece in self.samples.pieces(self.rows(TRAIN), size):
            piece = piece.nan_to_num(0) if self.samples.gaps else piece
            for copy in self.symmetries.copies(piece, copies, generator):
                yield copy.flatten(1)

    def training(self) -> tuple[Samples, np.ndarray, Augment]:
        return self.samples, self.rows(TRAIN), self.symmetries.random

    def examples(self, count: int) -> Tensor:
        copies = min(self.copies, count)
        chosen = self.samples.take(spread_evenly(self.rows(TRAIN), count // copies)).nan_to_num_(0)
        generator = torch.Generator().manual_seed(0)
        return torch.cat(list(self.symmetries.copies(chosen, copies, generator)))
