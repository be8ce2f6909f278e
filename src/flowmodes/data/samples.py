"""Samples held in blocks, and the batches that are drawn from them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

# Work on about this many values at a time, which stays in the processor's cache.
PIECE_VALUES = 2**20


@dataclass(frozen=True)
class Samples:
    """Numbered samples of one shape. Block i holds the rows edges[i] to edges[i + 1].

    Data in memory is a single block, so the same code serves it and a streamed store.
    """

    shape: tuple[int, ...]
    edges: list[int]
    load: Callable[[int], Tensor]
    gaps: bool  # whether NaN marks missing values

    @classmethod
    def in_memory(cls, values: Tensor, gaps: bool = False) -> "Samples":
        return cls(tuple(values.shape[1:]), [0, len(values)], lambda _: values, gaps)

    def by_block(self, rows: np.ndarray) -> list[tuple[int, Tensor]]:
        """Each block that holds some of the ascending `rows`, and their places in it."""
        cuts = np.searchsorted(rows, self.edges)
        return [
            (block, torch.from_numpy(rows[cuts[block] : cuts[block + 1]] - self.edges[block]))
            for block in np.flatnonzero(np.diff(cuts)).tolist()
        ]

    def pieces(self, rows: np.ndarray, size: int | None = None) -> Iterator[Tensor]:
        """The ascending `rows`, at most `size` at a time. Pieces may be views, for reading only."""
        size = size or max(1, PIECE_VALUES // math.prod(self.shape))
        for block, places in self.by_block(rows):
            values = self.load(block)
            for part in places.split(size):
                first, last = int(part[0]), int(part[-1])
                contiguous = last - first + 1 == len(part)
                yield values[first : last + 1] if contiguous else _take(values, part)

    def reread(self, rows: np.ndarray) -> Callable[[], Iterator[Tensor]]:
        """Starts passes over `pieces`. Rows of a single block are read only once."""
        held = replace(self, load=lru_cache(1)(self.load))
        return lambda: held.pieces(rows)

    def take(self, rows: np.ndarray) -> Tensor:
        taken, start = torch.empty(len(rows), *self.shape, dtype=torch.float32), 0
        for block, places in self.by_block(rows):
            torch.index_select(self.load(block), 0, places, out=taken[start : start + len(places)])
            start += len(places)
        return taken


def _take(values: Tensor, places: Tensor) -> Tensor:
    return values.index_select(0, places.to(values.device))


def spread_evenly(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the rows, from first to last."""
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).round().astype(int)]


@dataclass(frozen=True)
class OrderedBatches:
    samples: Samples
    rows: np.ndarray
    size: int

    def __len__(self) -> int:
        return sum(math.ceil(len(p) / self.size) for _, p in self.samples.by_block(self.rows))

    def __iter__(self) -> Iterator[Tensor]:
        return self.samples.pieces(self.rows, self.size)


@dataclass(frozen=True)
class ShuffledBatches:
    """Each row once in an epoch, in an order that depends on the epoch's seed alone.

    Blocks are taken in random order into a buffer, which is shuffled. Batches are as equal as can
    be, so there is no tiny last one. Each of several ranks takes its share of every batch.
    """

    samples: Samples
    rows: np.ndarray
    size: int
    buffer_rows: int
    seed: Callable[[], int]
    augment: Callable[[Tensor, torch.Generator], Tensor] | None = None
    rank: int = 0
    ranks: int = 1

    def __len__(self) -> int:
        return min(
            math.ceil(len(self.rows) / (self.size * self.ranks)), len(self.rows) // self.ranks
        )

    def _buffers(self, generator: torch.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        """Arrays of samples, each with the places in it that belong to the epoch."""
        blocks = self.samples.by_block(self.rows)
        if len(blocks) == 1:
            yield self.samples.load(blocks[0][0]), blocks[0][1]
            return
        room = max(self.buffer_rows, *(len(places) for _, places in blocks))
        buffer, filled = torch.empty(min(room, len(self.rows)), *self.samples.shape), 0
        for index in torch.randperm(len(blocks), generator=generator).tolist():
            block, places = blocks[index]
            if filled + len(places) > len(buffer):
                yield buffer, torch.arange(filled)
                filled = 0
            target = buffer[filled : filled + len(places)]
            torch.index_select(self.samples.load(block), 0, places, out=target)
            filled += len(places)
        yield buffer, torch.arange(filled)

    def __iter__(self) -> Iterator[Tensor]:
        # A generator's body waits for the first batch, by when a resumed Trainer knows its epoch.
        generator = torch.Generator().manual_seed(self.seed())
        sizes = [len(part) for part in np.array_split(self.rows, len(self))]
        parts: list[Tensor] = []
        for values, places in self._buffers(generator):
            places = places[torch.randperm(len(places), generator=generator)]
            while len(places):
                needed = sizes[-1] - sum(map(len, parts))
                parts.append(_take(values, places[:needed]))
                places = places[needed:]
                if len(parts[-1]) == needed:
                    batch = parts[0] if len(parts) == 1 else torch.cat(parts)
                    batch = self.augment(batch, generator) if self.augment else batch
                    parts, _ = [], sizes.pop()
                    yield batch[self.rank :: self.ranks]
