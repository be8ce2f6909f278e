"""The DataModule that every model uses."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.checks import number, one_of, whole_number
from flowmodes.data.cache import Cache
from flowmodes.data.layout import Layout
from flowmodes.data.loaders import Augment, Loaders
from flowmodes.data.samples import PIECE_VALUES, Samples, spread_evenly
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.data.study import Study, other_data
from flowmodes.data.survey import Survey, scaled_samples, survey
from flowmodes.data.symmetry import Symmetries
from flowmodes.machine import MEGABYTE
from flowmodes.metrics.cases import rows_by_case

AUGMENTATIONS = ("mirror", "periodic")


class FlowDataModule(Loaders):
    """Serves a study's scaled fluctuations (sample, channel, *features).

    Data under `memory_mb` is read once. More is streamed in blocks, as test cases always are.
    `cache` is a folder for results shared with other runs. `saved` is the `state` of a run that is
    resumed, and `start` that of a run whose scaling this one takes over.
    """

    def __init__(
        self,
        study: Study,
        *,
        augment: Sequence[str],
        memory_mb: float,
        batch_size: int | str,
        seed: int,
        cache: Path | None = None,
        saved: dict[str, Any] | None = None,
        start: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.study, self.split, self.seed, self._earlier = study, study.split, seed, (saved, start)
        kinds = np.atleast_1d(augment or []).tolist()
        self._augment = [one_of("Each entry of data.augment", k, AUGMENTATIONS) for k in kinds]
        self.budget = number("data.memory_mb", memory_mb, 0.001) * MEGABYTE
        self.streams = study.held_out_from * study.reader.snapshot_bytes > self.budget
        self.batch_size = self._batch_size(batch_size)
        # A run that holds to an earlier scaling shares nothing, since a new one may find another.
        settings = study.settings, augment, self.streams
        self.cache = Cache(None if saved or start else cache, study.stamp, settings)
        if saved and saved["fingerprint"] != self.survey.fingerprint:
            raise other_data("values")

    def state(self) -> dict[str, Any]:
        """What every checkpoint says of its data, as plain values and tensors."""
        return self.survey.decisions() | {"record": self.study.state()}

    @property
    def layout(self) -> Layout:
        """With the signs that the data gives its variables under mirrors."""
        return self.symmetries.layout

    @property
    def symmetries(self) -> Symmetries:
        return self.survey.symmetries

    def _batch_size(self, wanted: int | str) -> int:
        if wanted != "auto":
            return whole_number("data.batch_size", wanted, 1)
        values = math.prod(self.study.layout.shape)
        count = int((self.split == TRAIN).sum()) * self.study.layout.samples_per_time
        # 32, but more for many small samples, and as few as 8 for large ones.
        preferred = max(32, min(count // 100, PIECE_VALUES // 4 // values, 1024))
        preferred = min(preferred, max(8, 2 * PIECE_VALUES // values))
        # A step holds about eight copies of its batch.
        return max(1, min(preferred, int(max(self.budget, 256 * MEGABYTE) / (8 * 4 * values))))

    @cached_property
    def _read(self) -> tuple[Survey, Samples]:
        reader, layout = self.study.reader, self.study.layout
        spans, count = reader.spans(self.budget), 0 if self.streams else self.study.held_out_from
        kept = torch.empty(count * layout.samples_per_time, *layout.shape, dtype=torch.float32)

        def read() -> dict[str, Any]:
            try:
                found = survey(reader, spans, self.split, self._augment, kept, *self._earlier)
                return found.state()
            finally:
                self.study.stamp.check()  # the true cause of whatever else went wrong

        found = Survey.from_state(self.cache.get("survey", read) if self.streams else read())
        reader.layout, reader.digests = found.symmetries.layout, found.digests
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

    def case_rows(self) -> dict[str, np.ndarray]:
        """Like `rows`, for each case as a whole."""
        used, per_time = np.flatnonzero(~self.survey.empty.numpy()), self.layout.samples_per_time
        return rows_by_case(used, self.study.cases, per_time)

    def fitted_series(self, values: np.ndarray) -> list[np.ndarray]:
        """From values (sample, ...) to each case's series (time, value) over train and val."""
        series, fitted = values.reshape(len(self.split), -1), np.isin(self.split, [TRAIN, VAL])
        cases = self.study.cases.values()
        return [series[case][fitted[case]] for case in cases if fitted[case].any()]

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
        chosen = self.samples.take(spread_evenly(self.rows(TRAIN), count // copies))
        chosen = chosen.nan_to_num_(0) if self.samples.gaps else chosen
        generator = torch.Generator().manual_seed(0)
        images = list(self.symmetries.copies(chosen, copies, generator))
        return torch.cat(images) if copies > 1 else images[0]
