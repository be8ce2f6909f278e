"""One pass over a store finds its scaling; after that it is a source of scaled samples."""

import math
import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.data.reader import Reader
from flowmodes.data.samples import PIECE_VALUES, Samples
from flowmodes.data.scaling import Moments, Scaling, fit_scaling
from flowmodes.data.symmetry import Symmetries
from flowmodes.errors import FlowmodesError


@dataclass(frozen=True)
class Survey:
    scaling: Scaling
    centre: Tensor  # (channel, *features), subtracted while reading
    empty: Tensor  # (sample,): wholly missing
    missing: int  # values missing at unmasked points, in all snapshots
    fingerprint: str  # changes with the data's content

    def state(self) -> dict[str, Any]:
        return vars(self) | {"scaling": self.scaling.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Survey":
        return replace(cls(**state), scaling=Scaling(**state["scaling"]))


def _first_values(reader: Reader, stored: list[np.ndarray]) -> Tensor | None:
    """A sample to measure the others from, so that sums of squares lose no digits to the mean."""
    layout = reader.layout
    out = torch.empty(layout.samples_per_time, *layout.shape, dtype=torch.float64)
    for time in range(len(stored[0])):
        snapshot = [values[time : time + 1] for values in stored]
        first = reader.centred(snapshot, torch.zeros_like(out[0]), out)[0]
        if first.isfinite().any():
            typical = first.flatten(1).nanmedian(1).values.view(-1, *[1] * (first.ndim - 1))
            return torch.where(first.isfinite(), first, typical).nan_to_num(0, 0, 0)
    return None


def survey(
    reader: Reader,
    spans: list[range],
    train: np.ndarray,
    symmetries: Symmetries,
    keep: Tensor | None,
) -> Survey:
    """Read every block once. `train` flags samples; `keep`, if given, receives the centred ones."""
    layout, per_time = reader.layout, reader.layout.samples_per_time
    first, centre = None, torch.zeros(layout.shape, dtype=torch.float64)
    moments, absent = Moments(layout.shape), torch.zeros(layout.shape, dtype=torch.int64)
    empty = torch.zeros(len(train), dtype=torch.bool)
    checksums = [0] * len(layout.variables)
    size = max(1, PIECE_VALUES // math.prod(layout.shape))
    for span in spans:
        start, stop = span.start * per_time, span.stop * per_time
        stored = reader.stored(span)
        for channel, values in enumerate(stored):
            checksums[channel] = zlib.crc32(np.ascontiguousarray(values).data, checksums[channel])
        if first is None and (first := _first_values(reader, stored)) is not None:
            centre = first
        block = reader.centred(stored, centre, None if keep is None else keep[start:stop])
        for row, x in zip(range(start, stop, size), block.split(size), strict=True):
            values = x.numpy()
            if np.isinf(values).any():
                where = row + np.isinf(values).reshape(len(x), -1).any(1).argmax()
                raise FlowmodesError(
                    f"Snapshot {reader.times[where // per_time]} has infinite values. "
                    "Replace them with NaN, or leave it out with data.time_range."
                )
            nan = np.isnan(values)
            absent += torch.from_numpy(nan.sum(0, dtype=np.int32))
            blank = nan.reshape(len(x), -1).all(1)
            empty[row : row + len(x)] = torch.from_numpy(blank)
            used = train[row : row + len(x)] & ~blank
            moments.add(values[used], nan[used])
    scaling = fit_scaling(moments, centre, layout, symmetries)
    packing = [
        [float(a.attrs.get(k, 0)) for k in ("scale_factor", "add_offset")] for a in reader.arrays
    ]
    grid = [
        zlib.crc32(layout.grid[name].values.tobytes())
        for name in sorted(map(str, layout.grid.coords))
    ]
    described = repr((checksums, packing, grid, len(train))).encode()
    missing = int(absent[scaling.valid].sum())
    return Survey(scaling, centre, empty, missing, f"{zlib.crc32(described):08x}")


def scaled_samples(
    reader: Reader, spans: list[range], found: Survey, kept: Tensor | None
) -> Samples:
    """Samples from the centred values that the survey kept, or else streamed from the store."""
    gaps = found.missing > 0
    if kept is not None:
        shift = (found.scaling.mean - found.centre).float()
        return Samples.in_memory(found.scaling.apply_(kept.sub_(shift), gaps), gaps)
    return streamed_samples(reader, spans, found.scaling, gaps)


def streamed_samples(reader: Reader, spans: list[range], scaling: Scaling, gaps: bool) -> Samples:
    def load(block: int) -> Tensor:
        return scaling.apply_(reader.centred(reader.stored(spans[block]), scaling.mean), gaps)

    edges = [0, *(span.stop * reader.layout.samples_per_time for span in spans)]
    return Samples(reader.layout.shape, edges, load, gaps)
