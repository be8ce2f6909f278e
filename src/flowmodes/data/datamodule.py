"""The one DataModule that every model uses."""

import math
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from flowmodes.checks import number, whole_number
from flowmodes.data.cache import Cache
from flowmodes.data.reader import Reader
from flowmodes.data.record import Survey, scaled_samples, survey
from flowmodes.data.samples import (
    PIECE_VALUES,
    OrderedBatches,
    Samples,
    ShuffledBatches,
    spread_evenly,
)
from flowmodes.data.splits import TRAIN, VAL, select_times, split_times
from flowmodes.data.store import Source, open_store, store_path
from flowmodes.data.symmetry import Symmetries
from flowmodes.data.views import read_layout
from flowmodes.linear.pod import DIRECT_SIZE, Pod, pod_of_blocks
from flowmodes.linear.projection import project
from flowmodes.machine import MEGABYTE

# Every POD has this many modes, so that one serves all the jobs of a sweep and their reports.
EXACT_MODES, SPARE_MODES = 10, 20


def epoch_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class FlowDataModule(LightningDataModule):
    """Scaled fluctuations (sample, channel, *features) of a store, split by time.

    The arguments are the keys of the `data` config group. A store under `memory_mb` is read once;
    a larger one is streamed in blocks. `cache` is a folder for results shared with other runs.
    """

    def __init__(
        self,
        source: Source,
        *,
        time_range: Sequence[Any] | None,
        stride: int,
        split: str,
        val_fraction: float,
        test_fraction: float,
        gap_fraction: float,
        split_seed: int,
        augment: Sequence[str],
        memory_mb: float,
        batch_size: int | str,
        seed: int,
        cache: Path | None = None,
        **view: Any,
    ) -> None:
        super().__init__()
        dataset = open_store(source)
        self.layout = read_layout(dataset, **view)
        self.symmetries = Symmetries(self.layout, augment)
        times = select_times(dataset, time_range, stride)
        self.time = dataset["time"].variable[times]
        fractions = val_fraction, test_fraction, gap_fraction
        self.split = split_times(len(times), split, *fractions, split_seed)
        self.blocked, self.seed = split == "blocked", seed

        self._reader = Reader(open_store(source, packed=True), self.layout, times)
        self._budget = number("data.memory_mb", memory_mb, 0.001) * MEGABYTE
        self._spans = self._reader.spans(self._budget)
        self.streams = len(times) * self._reader.snapshot_bytes > self._budget
        self.batch_size = self._batch_size(batch_size)
        store = store_path(source) if isinstance(source, str | Path) else None
        settings = view, time_range, stride, split, fractions, split_seed, augment, self.streams
        self._cache = Cache(cache, store, settings)
        self._pods: dict[tuple[int, int], Pod] = {}
        self._reduced: tuple[Samples, Samples] | None = None

    def _batch_size(self, wanted: int | str) -> int:
        if wanted != "auto":
            return whole_number("data.batch_size", wanted, 1)
        values = math.prod(self.layout.shape)
        count = int((self.split == TRAIN).sum()) * self.layout.samples_per_time
        # 32, but more for many small samples, and as few as 8 for large ones.
        preferred = max(32, min(count // 100, PIECE_VALUES // 4 // values, 1024))
        preferred = min(preferred, max(8, 2 * PIECE_VALUES // values))
        # A step holds about eight copies of its batch.
        return max(1, min(preferred, int(max(self._budget, 256 * MEGABYTE) / (8 * 4 * values))))

    @cached_property
    def _record(self) -> tuple[Survey, Samples]:
        train = np.repeat(self.split == TRAIN, self.layout.samples_per_time)
        kept = None if self.streams else torch.empty(len(train), *self.layout.shape)

        def read() -> dict[str, Any]:
            return survey(self._reader, self._spans, train, self.symmetries, kept).state()

        found = Survey.from_state(self._cache.get("survey", read) if self.streams else read())
        return found, scaled_samples(self._reader, self._spans, found, kept)

    @property
    def survey(self) -> Survey:
        return self._record[0]

    @property
    def samples(self) -> Samples:
        """Every sample, numbered by time and then by the other sample axes."""
        return self._record[1]

    def rows(self, *splits: int) -> np.ndarray:
        """The numbers of the samples in these splits, without wholly missing ones."""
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

    def pod(self, exact: int, count: int = 0) -> Pod:
        """The POD of the training samples: `count` modes or more, of which `exact` are converged.

        There are fewer if the data's rank is lower.
        """
        exact = max(exact, EXACT_MODES)
        count = max(count, exact, SPARE_MODES)
        for (known_exact, known_count), pod in self._pods.items():
            if known_exact >= exact and known_count >= count:
                return pod
        shape = len(self.rows(TRAIN)) * self.copies, math.prod(self.layout.shape)

        def compute() -> dict[str, Any]:
            fits = 4 * math.prod(shape) <= self._budget
            # The method of snapshots wants one matrix.
            size = shape[0] if fits and shape[0] < min(shape[1], DIRECT_SIZE) else None
            pod = pod_of_blocks(
                lambda: (block.numpy() for block in self.training_matrix(size)),
                shape,
                count,
                exact=exact,
                fits=fits,
                spectrum=True,
            )
            return {
                k: torch.tensor(v, dtype=None if k == "modes" else torch.float64)
                for k, v in vars(pod).items()
            }

        state = self._cache.get(f"pod-{exact}-{count}", compute)
        pod = Pod(state["modes"].numpy(), state["energies"].numpy(), float(state["total"]))
        self._pods[exact, count] = pod
        return pod

    def reduce(self, modes: Tensor) -> None:
        """From now on, give batches of coefficients (see `project`) of these orthonormal modes."""

        def compute() -> dict[str, Any]:
            everything = self.samples.pieces(np.arange(len(self.survey.empty)))
            plain = torch.cat([project(x.nan_to_num(0).flatten(1), modes) for x in everything])
            if self.copies == 1:
                return {"all": plain, "train": plain[self.rows(TRAIN)]}
            return {
                "all": plain,
                "train": torch.cat([project(x, modes) for x in self.training_matrix()]),
            }

        state = self._cache.get(f"coefficients-{zlib.crc32(modes.numpy().tobytes()):08x}", compute)
        self._reduced = Samples.in_memory(state["all"]), Samples.in_memory(state["train"])

    @property
    def network_samples(self) -> Samples:
        """Every sample, in the form that the network sees."""
        return self._reduced[0] if self._reduced else self.samples

    def _training(self) -> tuple[Samples, np.ndarray]:
        """The training rows in the network's form. Coefficients hold their augmented copies."""
        if self._reduced:
            return self._reduced[1], np.arange(self._reduced[1].edges[-1])
        return self.samples, self.rows(TRAIN)

    def examples(self, count: int) -> Tensor:
        """Up to `count` augmented training samples in the network's form, zero where missing."""
        samples, rows = self._training()
        if self._reduced:
            return samples.take(spread_evenly(rows, count))
        copies = min(self.copies, count)
        chosen = samples.take(spread_evenly(rows, count // copies)).nan_to_num_(0)
        generator = torch.Generator().manual_seed(0)
        return torch.cat(list(self.symmetries.copies(chosen, copies, generator)))

    def _on_device(self, samples: Samples) -> Samples:
        """Keep data that fits on the GPU, so that no step waits for a copy."""
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        if device.type != "cuda" or len(samples.edges) > 2:
            return samples
        values = samples.load(0)
        fits = values.nbytes < torch.cuda.mem_get_info(device)[0] / 4
        return Samples.in_memory(values.to(device), samples.gaps) if fits else samples

    def train_dataloader(self) -> ShuffledBatches:
        trainer = self.trainer
        samples, rows = self._training()
        return ShuffledBatches(
            samples=self._on_device(samples),
            rows=rows,
            size=self.batch_size,
            buffer_rows=int(self._budget / 2 / (4 * math.prod(samples.shape))),
            seed=lambda: epoch_seed(self.seed, trainer.current_epoch if trainer else 0),
            augment=None if self._reduced else self.symmetries.random,
            rank=trainer.global_rank if trainer else 0,
            ranks=trainer.world_size if trainer else 1,
        )

    def val_dataloader(self) -> OrderedBatches:
        """Every rank gets all of val, so that no sample is counted twice or padded in."""
        samples = self.network_samples
        size = max(self.batch_size, PIECE_VALUES // 4 // math.prod(samples.shape))
        return OrderedBatches(samples, self.rows(VAL), size)
