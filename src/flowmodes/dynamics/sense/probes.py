"""Where sensors stand, and what they read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from flowmodes.data.alignment import aligned
from flowmodes.data.layout import Layout
from flowmodes.data.reader import BLOCK_BYTES, Reader
from flowmodes.data.record import Record, naming
from flowmodes.data.symmetry import Mirror
from flowmodes.data.variables import choose_variables, velocity_components
from flowmodes.dynamics.windows import Timeline
from flowmodes.plots.geometry import space_axes


def layout_for(layout: Layout, record: Record, variables: Sequence[str]) -> Layout:
    """A run's layout, with other variables of its store."""
    with naming(record.name):
        names = choose_variables(record.packed, variables)
    attrs = {name: record.packed[name].attrs for name in names}
    labels = {n: {"units": str(a["units"])} if "units" in a else {} for n, a in attrs.items()}
    components = velocity_components(record.packed, names) | layout.components
    kept = {name: direction for name, direction in components.items() if name in names}
    return replace(layout, variables=labels, components=kept, stations=None)


def places(layout: Layout) -> dict[str, np.ndarray]:
    """Each point's coordinates, in the order of the axes' names."""
    field = layout.label(np.zeros(layout.shape))[next(iter(layout.variables))]
    found = {
        layout.store_name(name): coord.broadcast_like(field).transpose(*field.dims).values.ravel()
        for name, coord in space_axes(field).items()
    }
    return dict(sorted(found.items()))


def blocks(layout: Layout, records: list[Record], times: Sequence[np.ndarray]) -> Iterator[Tensor]:
    """(sample, channel, *features) in the user's units, in float64, some snapshots at a time."""
    reader = Reader(aligned(records, layout, "the run"), layout, times)
    zero = torch.zeros(layout.shape, dtype=torch.float64)
    for span in reader.spans(16 * BLOCK_BYTES):
        out = zero.new_empty(len(span) * layout.samples_per_time, *layout.shape)
        yield reader.centred(reader.stored(span), zero, torch.ones(len(zero)), out)


def bridged(signals: Tensor, timeline: Timeline) -> Tensor:
    """(..., row, sensor), with a single missing reading replaced by the one before it."""
    signals, step = signals.where(signals.isfinite(), math.nan), timeline.per_time
    same = torch.from_numpy(timeline.case[step:] == timeline.case[:-step])[:, None]
    earlier, later = signals[..., :-step, :], signals[..., step:, :]
    return torch.cat([signals[..., :step, :], earlier.where(same & later.isnan(), later)], -2)


@dataclass(frozen=True)
class Probes:
    layout: Layout  # of the variables that they read
    spots: list[int]  # each one's index into a flat sample

    def read(
        self, records: list[Record], times: Sequence[np.ndarray], mirrors: Sequence[Mirror] = ()
    ) -> Tensor:
        """(copy, row, sensor): of the snapshots, and of their mirror images."""
        layout, spots = self.layout, torch.tensor(self.spots)
        index, channel = torch.arange(math.prod(layout.shape)), spots // math.prod(layout.shape[1:])
        ways: list[Any] = [(spots, 1, 0)]
        for mirror in mirrors:
            opposite = index.view(layout.shape).flip(mirror.dims).flatten()[spots]
            ways.append(
                (opposite, mirror.signs.flatten()[channel], mirror.levels.flatten()[channel])
            )
        rows, done = sum(map(len, times)) * layout.samples_per_time, 0
        signals = torch.empty(len(ways), rows, len(spots), dtype=torch.float64)
        for x in blocks(layout, records, times):
            for copy, (where, sign, level) in zip(signals, ways, strict=True):
                copy[done : done + len(x)] = x.flatten(1)[:, where] * sign + level
            done += len(x)
        return signals

    def described(self) -> list[dict[str, Any]]:
        """Each one's variable and coordinates."""
        names, located = list(self.layout.variables), places(self.layout)
        pairs = (divmod(spot, math.prod(self.layout.shape[1:])) for spot in self.spots)
        return [
            {"variable": names[channel]} | {axis: float(at[point]) for axis, at in located.items()}
            for channel, point in pairs
        ]

    def coords(self) -> dict[str, xr.Variable]:
        described = self.described()
        found = {
            key: xr.Variable("sensor", [each[key] for each in described]) for key in described[0]
        }
        return {"sensor": xr.Variable("sensor", np.arange(1, len(described) + 1))} | found
