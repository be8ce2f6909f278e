"""Reads snapshots from a store as samples, in blocks of whole chunks."""

import math
from itertools import pairwise

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from flowmodes.data.layout import Layout
from flowmodes.errors import FlowmodesError

BLOCK_BYTES = 16 * 2**20


def _unpack(raw: np.ndarray, attrs: dict, centre: Tensor, out: Tensor) -> None:
    """Write the true values of a stored array, less `centre`, to `out`.

    xarray would unpack in float64 through several copies, which takes ten times the read itself.
    """
    if attrs.get("_Unsigned") == "true":
        raw = raw.view(f"u{raw.itemsize}")
    scale, offset = float(attrs.get("scale_factor", 1)), float(attrs.get("add_offset", 0))
    stored = torch.from_numpy(raw)
    exact = np.can_cast(raw.dtype, np.float32) or out.dtype == torch.float64
    values = out.copy_(stored) if exact else stored.to(torch.float64, copy=True)
    for fill in [*np.ravel(attrs.get("_FillValue", [])), *np.ravel(attrs.get("missing_value", []))]:
        if not np.isnan(fill):
            values.masked_fill_(torch.from_numpy(raw == np.array(fill).astype(raw.dtype)), math.nan)
    # Centred before the cast to float32, so small fluctuations on a large mean survive it.
    values.sub_(((centre - offset) / scale).to(values.dtype))
    if scale != 1:
        values.mul_(scale)
    if not exact:
        out.copy_(values)


class Reader:
    """The snapshots `times` of a dataset whose fields may still be packed."""

    def __init__(self, dataset: xr.Dataset, layout: Layout, times: np.ndarray) -> None:
        self.layout, self.times = layout, times
        self.arrays = [dataset[name].variable for name in layout.variables]
        self.snapshot_bytes = 4 * layout.samples_per_time * math.prod(layout.shape)

    def spans(self, budget_bytes: float) -> list[range]:
        """Cut the snapshots into blocks of whole chunks, unless one chunk is over the budget."""
        first = self.arrays[0]
        stored_bytes = 4 * len(self.arrays) * first.size // first.sizes["time"]
        chunk = first.encoding.get("preferred_chunks", {}).get("time", 1)
        wanted = min(BLOCK_BYTES, budget_bytes / 8) // stored_bytes
        length = chunk * max(1, int(wanted // chunk))
        parts = math.ceil(length / max(1, budget_bytes / 2 // stored_bytes))
        block = self.times // length * parts + self.times % length * parts // length
        cuts = np.flatnonzero(np.diff(block)) + 1
        return [range(a, b) for a, b in pairwise([0, *cuts.tolist(), len(self.times)])]

    def _stored(self, name: str, array: xr.Variable, times: np.ndarray) -> np.ndarray:
        low, high = int(times.min()), int(times.max()) + 1
        try:
            values = array.isel(time=slice(low, high)).values
        except (OSError, RuntimeError, ValueError) as error:
            raise FlowmodesError(
                f"Snapshots {low} to {high - 1} of {name} cannot be read ({error}). "
                "The store is damaged: copy or import it again."
            ) from error
        values = np.require(values, values.dtype.newbyteorder("="), ["C", "W"])
        if min(values.strides) < 0:  # a reversed axis of length one still counts as contiguous
            values = values.copy()
        values = values.transpose(array.get_axis_num(["time", *self.layout.axes]))
        return values if np.array_equal(times, np.arange(low, high)) else values[times - low]

    def stored(self, span: range) -> list[np.ndarray]:
        """(time, *axes) for each variable, as it is stored."""
        times = self.times[span.start : span.stop]
        named = zip(self.layout.variables, self.arrays, strict=True)
        return [self._stored(name, array, times) for name, array in named]

    def centred(
        self, stored: list[np.ndarray], centre: Tensor, out: Tensor | None = None
    ) -> Tensor:
        """Samples (sample, channel, *features), less `centre` (channel, *features)."""
        layout, count = self.layout, len(stored[0])
        if out is None:
            out = torch.empty(count * layout.samples_per_time, *layout.shape)
        shaped = out.view(count, *layout.sample_shape, *layout.shape)
        for channel, (array, values) in enumerate(zip(self.arrays, stored, strict=True)):
            target, raw = (
                shaped.select(1 + len(layout.sample_axes), channel),
                layout.arrange(values),
            )
            if layout.fold and layout.signs(layout.fold.axis)[channel] < 0:
                # The wall is the last sample axis.
                sign = torch.tensor(layout.fold.directions).view(
                    -1, *[1] * len(layout.feature_axes)
                )
                _unpack(raw, array.attrs, centre[channel] * sign, target)
                target.mul_(sign)
            else:
                _unpack(raw, array.attrs, centre[channel], target)
        return out
