"""One pass over a study finds its scaling; after that it is a source of scaled samples."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.data.layout import Layout
from flowmodes.data.probe import Probe
from flowmodes.data.reader import Reader, Stored
from flowmodes.data.samples import PIECE_VALUES, Samples
from flowmodes.data.scaling import (
    Scaling,
    fit_scaling,
    mostly_missing,
    unmasked_sizes,
    working_unit,
)
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.data.symmetry import Symmetries
from flowmodes.data.verdict import judge
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.moments import Moments

SIZE_SAMPLE = 2**12  # values of each block that tell the size of a variable


@dataclass(frozen=True)
class Survey:
    scaling: Scaling
    symmetries: Symmetries
    fingerprint: str  # changes with the data's content
    keeps_sparse: bool  # whether mostly missing samples are used, as in runs of format 1
    centre: Tensor  # (channel, *features), subtracted while reading
    unit: Tensor  # (channel,), divided by while reading
    empty: Tensor  # (sample,): left out, as wholly or mostly missing
    missing: int  # values missing at unmasked points, in all snapshots
    missing_in_fit: int  # those in train and val, which alone may steer a fit
    digests: dict[str, int]  # the reader's

    def decisions(self) -> dict[str, Any]:
        """What a resumed run holds to."""
        return {
            "layout": self.symmetries.layout.state(),
            "scaling": self.scaling.state(),
            "symmetries": self.symmetries.used,
            "fingerprint": self.fingerprint,
            "keeps_sparse": self.keeps_sparse,
            "unit": self.unit,
        }

    def state(self) -> dict[str, Any]:
        counts = {"empty": self.empty, "missing": self.missing, "digests": self.digests}
        counts |= {"centre": self.centre, "missing_in_fit": self.missing_in_fit}
        return self.decisions() | counts

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Survey":
        plain = [field.name for field in fields(cls)[2:]]
        symmetries = Symmetries(Layout.from_state(state["layout"]), state["symmetries"])
        return cls(Scaling(**state["scaling"]), symmetries, **{key: state[key] for key in plain})


def _first_values(reader: Reader, stored: list[Stored]) -> Tensor | None:
    """A sample to measure the others from, so that sums of squares lose no digits to the mean."""
    layout = reader.layout
    out = torch.empty(layout.samples_per_time, *layout.shape, dtype=torch.float64)
    for time in range(len(stored[0].values)):
        snapshot = [values[time : time + 1] for values in stored]
        first = reader.centred(snapshot, torch.zeros_like(out[0]), torch.ones(len(stored)), out)[0]
        if first.isfinite().any():
            typical = first.flatten(1).nanmedian(1).values.view(-1, *[1] * (first.ndim - 1))
            return torch.where(first.isfinite(), first, typical).nan_to_num(0, 0, 0)
    return None


def _sizes(stored: list[Stored]) -> Tensor:
    """(channel,): about the largest magnitudes, but for the very largest, which may mark gaps."""
    chosen = np.random.default_rng(0).integers(stored[0].values.size, size=SIZE_SAMPLE)
    index = np.unravel_index(chosen, stored[0].values.shape)
    sizes = np.nan_to_num(np.abs([each[index].unpacked() for each in stored]), posinf=0)
    return torch.from_numpy(np.where(sizes < sizes.max(1, keepdims=True), sizes, 0).max(1))


@dataclass
class _Pass:
    """Reads every block. `split` labels the snapshots; `keep` gets the first centred samples."""

    reader: Reader
    spans: list[range]
    split: np.ndarray
    keep: Tensor

    @property
    def train(self) -> np.ndarray:
        return self.split == TRAIN

    def run(self, unit: Tensor, valid: Tensor | None = None, probe: Probe | None = None) -> None:
        """Leave out the blank samples, or once the `valid` points are known, the sparse ones."""
        reader, layout = self.reader, self.reader.layout
        per_time, size = layout.samples_per_time, max(1, PIECE_VALUES // math.prod(layout.shape))
        self.moments, self.unit = Moments(torch.zeros(layout.shape, dtype=torch.float64)), unit
        self.absent = torch.zeros(layout.shape, dtype=torch.int64)
        self.absent_in_fit = torch.zeros_like(self.absent)  # in train and val alone
        self.empty = np.zeros(len(self.split) * per_time, bool)
        self.most_absent = np.zeros(len(unit), int)  # in any one sample that is used
        self.sizes, self.checksums, first = torch.zeros_like(unit), [0] * len(unit), None
        for span in self.spans:
            start, stop = span.start * per_time, span.stop * per_time
            stored = reader.stored(span)
            for c, each in enumerate(stored):
                values = np.ascontiguousarray(each.values)
                self.checksums[c] = zlib.crc32(values.data, self.checksums[c])
            self.sizes = self.sizes.maximum(_sizes(stored))
            if probe:
                probe.add(span, stored)
            if first is None and (first := _first_values(reader, stored)) is not None:
                self.moments.centre = first
            out = self.keep[start:stop] if start < len(self.keep) else None
            block = reader.centred(stored, self.moments.centre, unit, out)
            for row, x in zip(range(start, stop, size), block.split(size), strict=True):
                self._add(x, np.arange(row, row + len(x)), valid, stored, span)

    def _add(
        self,
        x: Tensor,
        rows: np.ndarray,
        valid: Tensor | None,
        stored: list[Stored],
        span: range,
    ) -> None:
        split = self.split[rows // self.reader.layout.samples_per_time]
        values, used = x.numpy(), split == TRAIN
        if x.sum().isfinite():
            self.moments.add(torch.from_numpy(values[used]))
            return
        if np.isinf(values).any():
            self._refuse_infinite(stored, span)
        nan = np.isnan(values)
        self.absent += torch.from_numpy(nan.sum(0, dtype=np.int32))
        self.absent_in_fit += torch.from_numpy(nan[split <= VAL].sum(0, dtype=np.int32))
        counts = np.add.reduce(nan.reshape(*x.shape[:2], -1), 2, np.int32)
        empty = counts.sum(1) == nan[0].size
        if valid is not None:
            empty = mostly_missing(torch.from_numpy(nan), valid).numpy()
        self.empty[rows], used = empty, used & ~empty
        self.most_absent = np.maximum(self.most_absent, counts[~empty].max(0, initial=0))
        self.moments.add(torch.from_numpy(values[used]), torch.from_numpy(nan[used]))

    def _refuse_infinite(self, stored: list[Stored], span: range) -> None:
        """Values that merely overflow float32 are read again in a larger unit."""
        for values in map(Stored.unpacked, stored):
            if (infinite := np.isinf(values).reshape(len(values), -1).any(1)).any():
                raise FlowmodesError(
                    f"Snapshot {self.reader.times[span[infinite.argmax()]]}"
                    f"{self.reader.of_case(span)} has infinite values. "
                    "Replace them with NaN, or leave it out with data.time_range."
                )

    def may_have_sparse(self, valid: Tensor) -> bool:
        """Whether a sample may lack half of a variable, beyond the points that all lack."""
        solid = (self.absent == len(self.empty)).flatten(1).sum(1)
        return bool(
            (2 * (torch.from_numpy(self.most_absent) - solid) > valid.flatten(1).sum(1)).any()
        )

    def stations(self, shared: list[int]) -> Tensor:
        """`Layout.stations`, for samples that have one mean along the sample axes `shared`."""
        layout, centre, unit = self.reader.layout, self.moments.centre, self.unit
        used = self.train[:, None] & ~self.empty.reshape(len(self.train), -1)
        total, count = torch.zeros(2, *layout.sample_shape, *layout.shape, dtype=torch.float64)
        for span in self.spans:
            block = self.reader.centred(self.reader.stored(span), centre, unit)
            block[~used[span.start : span.stop].ravel()] = math.nan
            block = block.view(len(span), *total.shape)
            total += block.nansum(0, dtype=torch.float64)
            count += (~block.isnan()).sum(0)
        for dim in shared:
            total, count = total.sum(dim, keepdim=True), count.sum(dim, keepdim=True)
        every = list(range(len(layout.sample_axes)))
        offsets = (total / count - total.sum(every) / count.sum(every)).nan_to_num(0)
        return offsets * unit.view(-1, *[1] * len(layout.feature_axes))

    def fingerprint(self) -> str:
        keys, grid = ("scale_factor", "add_offset"), self.reader.layout.grid
        arrays = [array for record in self.reader.arrays for array in record]
        packing = [[float(array.attrs.get(key, 0)) for key in keys] for array in arrays]
        coords = [zlib.crc32(grid[name].values.tobytes()) for name in sorted(map(str, grid.coords))]
        return (
            f"{zlib.crc32(repr((self.checksums, packing, coords, len(self.empty))).encode()):08x}"
        )


def _decide(read: _Pass, augment: Sequence[str]) -> tuple[Scaling, Symmetries]:
    """Most records need one pass. Extreme sizes, sparse samples and unusual channels add some."""
    layout = read.reader.layout
    probe = Probe(layout, augment, read.train)
    read.run(torch.ones(len(layout.variables), dtype=torch.float64), probe=probe)
    if ((unit := working_unit(read.sizes)) != 1).any():
        read.run(unit)
    sizes, valid = unmasked_sizes(read.moments, layout), None
    if read.may_have_sparse(sizes > 0):
        read.run(unit, valid := sizes > 0)
        sizes = sizes * (unmasked_sizes(read.moments, layout) > 0)
    symmetries = judge(probe, sizes.numpy())
    read.reader.layout = symmetries.layout
    axis, shared = layout.wall_axis, symmetries.shared_axes()
    if len(shared) < len(layout.sample_axes):
        read.reader.layout = replace(symmetries.layout, stations=read.stations(shared))
        symmetries = Symmetries(read.reader.layout, symmetries.used)
        read.run(unit, valid)
    elif layout.fold and symmetries.layout.reversed_by(axis) != layout.reversed_by(axis):
        read.run(unit, valid)
    return fit_scaling(read.moments, read.unit, sizes, symmetries), symmetries


def _carry_over(
    read: _Pass, augment: Sequence[str], start: dict[str, Any]
) -> tuple[Scaling, Symmetries]:
    """Another run's scaling, and those of its augmentations that these snapshots allow too."""
    scaling, layout, used = Scaling(**start["scaling"]), read.reader.layout, start["symmetries"]
    probe = Probe(layout, augment, read.train)
    read.run(start["unit"], scaling.valid, probe)
    if read.empty.all():
        raise FlowmodesError("The data has no values at most of the points of the run's grid.")
    allowed = judge(probe, scaling.weight.numpy()).used
    both = {key: [a for a in used[key] if a in allowed[key]] for key in ("shifted", "mirrored")}
    return scaling, Symmetries(layout, used | both | {"left_out": allowed["left_out"]})


def survey(
    reader: Reader,
    spans: list[range],
    split: np.ndarray,
    augment: Sequence[str],
    keep: Tensor,
    saved: dict[str, Any] | None,
    start: dict[str, Any] | None,
) -> Survey:
    """Read the snapshots, and find their scaling and symmetries.

    A resumed run has `saved` them, and a fine-tuned one takes them from its `start`.
    """
    read, keeps_sparse = _Pass(reader, spans, split, keep), bool(saved and saved["keeps_sparse"])
    if saved:
        scaling = Scaling(**saved["scaling"])
        symmetries = Symmetries(reader.layout, saved["symmetries"])
        read.run(saved["unit"], None if keeps_sparse else scaling.valid)
    else:
        scaling, symmetries = _carry_over(read, augment, start) if start else _decide(read, augment)
    return Survey(
        scaling=scaling,
        symmetries=symmetries,
        fingerprint=read.fingerprint(),
        keeps_sparse=keeps_sparse,
        centre=read.moments.centre,
        unit=read.unit,
        empty=torch.from_numpy(read.empty),
        missing=int(read.absent[scaling.valid].sum()),
        missing_in_fit=int(read.absent_in_fit[scaling.valid].sum()),
        digests=reader.digests,
    )


def scaled_samples(reader: Reader, spans: list[range], found: Survey, kept: Tensor) -> Samples:
    """The centred values that the survey kept are one block. Any others are streamed."""
    scaling, gaps = found.scaling, found.missing > 0
    streamed = streamed_samples(reader, spans, scaling, gaps)
    if not len(kept):
        return streamed
    shift = (scaling.mean - found.centre) / found.unit.view(-1, *[1] * (kept.ndim - 2))
    scaling.apply_(kept.sub_(shift.float()), found.unit, gaps)
    skipped = streamed.edges.index(len(kept)) - 1
    return replace(
        streamed,
        edges=[0, *streamed.edges[skipped + 1 :]],
        load=lambda block: streamed.load(block + skipped) if block else kept,
    )


def streamed_samples(reader: Reader, spans: list[range], scaling: Scaling, gaps: bool) -> Samples:
    unit = working_unit(scaling.scale)

    def load(block: int) -> Tensor:
        centred = reader.centred(reader.stored(spans[block]), scaling.mean, unit)
        return scaling.apply_(centred, unit, gaps)

    edges = [0, *(span.stop * reader.layout.samples_per_time for span in spans)]
    return Samples(reader.layout.shape, edges, load, gaps)
