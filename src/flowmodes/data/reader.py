"""Reads snapshots from stores as samples, in blocks of whole chunks."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from flowmodes.data.chunks import reading
from flowmodes.data.layout import Layout
from flowmodes.data.record import Record
from flowmodes.data.scratch import ScratchCopy, chunk_shape
from flowmodes.data.store import CHANGED, check_lazy_arrays
from flowmodes.errors import FlowmodesError

BLOCK_BYTES = 16 * 2**20
# An array whose chunks a pass would decode more often than this is copied once instead.
MOST_DECODES = 3


def missing_marks(attrs: dict) -> list[np.number]:
    """The stored values, other than NaN, that stand for missing ones."""
    marks = [*np.ravel(attrs.get("_FillValue", [])), *np.ravel(attrs.get("missing_value", []))]
    return [mark for mark in marks if not np.isnan(mark)]


def _unpack(raw: np.ndarray, attrs: dict, centre: Tensor, unit: float, out: Tensor) -> None:
    """Write the true values of a stored array, less `centre` and in `unit`, to `out`.

    xarray would unpack in float64 through several copies, which takes ten times the read itself.
    """
    if attrs.get("_Unsigned") == "true":
        raw = raw.view(f"u{raw.itemsize}")
    scale, offset = float(attrs.get("scale_factor", 1)), float(attrs.get("add_offset", 0))
    stored = torch.from_numpy(raw)
    exact = (np.can_cast(raw.dtype, np.float32) and unit == 1) or out.dtype == torch.float64
    values = out.copy_(stored) if exact else stored.to(torch.float64, copy=True)
    for mark in missing_marks(attrs):
        values.masked_fill_(torch.from_numpy(raw == np.array(mark).astype(raw.dtype)), math.nan)
    # Centred before the cast to float32, so small fluctuations on a large mean survive it.
    values.sub_(((centre - offset) / scale).to(values.dtype))
    if scale != unit:
        values.mul_(scale / unit)
    if not exact:
        out.copy_(values)


def _digest(values: np.ndarray) -> int:
    """A checksum that costs next to nothing beside the read: the CRC of sums over 4 kB."""
    data = values.reshape(-1).view(np.uint8)
    words = 511  # odd, or reversed signs would cancel
    whole = len(data) - len(data) % (8 * words)
    sums = data[:whole].view(np.uint64).reshape(-1, words).sum(1)
    return zlib.crc32(data[whole:].data, zlib.crc32(sums.data))


@dataclass(frozen=True)
class Stored:
    """Some of a variable's values as they are stored, and the attributes that unpack them."""

    values: np.ndarray
    attrs: dict

    def __getitem__(self, index: Any) -> "Stored":
        return Stored(self.values[index], self.attrs)

    def unpacked(self) -> np.ndarray:
        """The true values, in float64."""
        out = torch.empty(self.values.shape, dtype=torch.float64)
        _unpack(self.values, self.attrs, torch.zeros((), dtype=torch.float64), 1, out)
        return out.numpy()


class Reader:
    """The snapshots `times` of each record, one record after the other."""

    def __init__(self, records: list[Record], layout: Layout, times: Sequence[np.ndarray]) -> None:
        self.layout, self.times = layout, np.concatenate(times)
        self.names, self.edges = [each.name for each in records], np.cumsum([0, *map(len, times)])
        self.arrays: list[list[xr.Variable]] = []  # of each record, perhaps still packed
        for record in records:
            check_lazy_arrays(record.packed, layout.variables)
            dataset = layout.our_names(record.packed)
            self.arrays.append([dataset.variables[name] for name in layout.variables])
        self.digests: dict[str, int] = {}  # of every block that was read
        self._copies: dict[tuple[int, str], ScratchCopy] = {}
        self.snapshot_bytes = 4 * layout.samples_per_time * math.prod(layout.shape)

    def spans(self, budget_bytes: float) -> list[range]:
        """Cut each record into blocks of whole chunks, unless one chunk is over the budget."""
        return [
            range(start + span.start, start + span.stop)
            for case, start in enumerate(self.edges[:-1].tolist())
            for span in self._spans(case, budget_bytes)
        ]

    def _spans(self, case: int, budget_bytes: float) -> list[range]:
        arrays, times = self.arrays[case], self.times[self.edges[case] : self.edges[case + 1]]
        first = arrays[0]
        stored_bytes = 4 * len(arrays) * first.size // first.sizes["time"]
        # Blocks set the order of training, so a loaded Dataset keeps those of its store.
        chunk = first.encoding.get("preferred_chunks", {}).get("time", self._chunks(first)["time"])
        wanted = min(BLOCK_BYTES, budget_bytes / 8) // stored_bytes
        length = chunk * max(1, int(wanted // chunk))
        parts = math.ceil(length / max(1, budget_bytes / 2 // stored_bytes))
        block = times // length * parts + times % length * parts // length
        cuts = np.flatnonzero(np.diff(block)) + 1
        spans = [range(a, b) for a, b in pairwise([0, *cuts.tolist(), len(times)])]
        for name, array in zip(self.layout.variables, arrays, strict=True):
            chunks = times // self._chunks(array)["time"]
            decodes = sum(len(np.unique(chunks[span.start : span.stop])) for span in spans)
            if decodes > MOST_DECODES * len(np.unique(chunks)):
                self._copies[case, name] = ScratchCopy(array, self._chunks(array), budget_bytes / 4)
        return spans

    def _chunks(self, array: xr.Variable) -> dict[str, int]:
        return chunk_shape(array, self.layout.renamed)

    def _case(self, span: range) -> int:
        return int(np.searchsorted(self.edges, span.start, "right")) - 1

    def of_case(self, span: range) -> str:
        """Words to follow a snapshot's number in a message."""
        return f" of case {name}" if (name := self.names[self._case(span)]) else ""

    def _read(self, span: range, name: str, array: xr.Variable, low: int, high: int) -> np.ndarray:
        """The values, which must be what they were whenever they were read before."""
        key = f"Snapshots {low} to {high - 1} of {name}{self.of_case(span)}"
        try:
            with reading(key):
                copy = self._copies.get((self._case(span), name))
                values = copy.read(low, high) if copy else array.isel(time=slice(low, high)).values
        except FlowmodesError as error:
            if key not in self.digests:
                raise
            raise FlowmodesError(CHANGED) from error
        values = np.require(values, values.dtype.newbyteorder("="), ["C", "W"])
        if self.digests.setdefault(key, digest := _digest(values)) != digest:
            raise FlowmodesError(CHANGED)
        return values

    def _stored(self, span: range, name: str, array: xr.Variable) -> np.ndarray:
        times = self.times[span.start : span.stop]
        low, high = int(times.min()), int(times.max()) + 1
        values = self._read(span, name, array, low, high)
        if min(values.strides) < 0:  # a reversed axis of length one still counts as contiguous
            values = values.copy()
        values = values.transpose(array.get_axis_num(["time", *self.layout.axes]))
        return values if np.array_equal(times, np.arange(low, high)) else values[times - low]

    def stored(self, span: range) -> list[Stored]:
        """(time, *axes) for each variable."""
        named = zip(self.layout.variables, self.arrays[self._case(span)], strict=True)
        return [Stored(self._stored(span, name, array), array.attrs) for name, array in named]

    def centred(
        self, stored: list[Stored], centre: Tensor, unit: Tensor, out: Tensor | None = None
    ) -> Tensor:
        """Samples (sample, channel, *features), less `centre` and in `unit` (channel,)."""
        layout, count = self.layout, len(stored[0].values)
        if out is None:
            out = torch.empty(count * layout.samples_per_time, *layout.shape, dtype=torch.float32)
        shaped = out.view(count, *layout.sample_shape, *layout.shape)
        odd = layout.reversed_by(layout.fold.axis) if layout.fold else {}
        centre = centre if layout.stations is None else centre + layout.stations
        centres = centre.unbind(-len(layout.shape))
        for c, (name, array) in enumerate(zip(layout.variables, stored, strict=True)):
            target = shaped.select(1 + len(layout.sample_axes), c)
            raw = layout.arrange(array.values)
            if layout.fold and name in odd:
                # The wall is the last sample axis.
                sign = torch.tensor(layout.fold.directions).view(
                    -1, *[1] * len(layout.feature_axes)
                )
                image = torch.where(sign < 0, odd[name] - centres[c], centres[c])
                _unpack(raw, array.attrs, image, float(unit[c]), target)
                target.mul_(sign)
            else:
                _unpack(raw, array.attrs, centres[c], float(unit[c]), target)
        return out
