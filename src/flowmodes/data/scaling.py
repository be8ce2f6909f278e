"""Mean, scale, cell weights and solids, as one reversible step."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from flowmodes.data.layout import Layout
from flowmodes.data.symmetry import Symmetries
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.moments import Moments


def working_unit(size: Tensor) -> Tensor:
    """A power of two near each size whose squares float32 would not hold, and else 1.

    Dividing by a power of two rounds nothing.
    """
    extreme = (size > 1e12) | ((size < 1e-9) & (size > 0))
    return torch.where(extreme, size.log2().round().exp2(), 1)


def _by_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))


@dataclass(frozen=True)
class Scaling:
    """Samples are (u − mean) / scale × √weight, and zero at masked points.

    With the cell weights folded in, every weighted sum over space is a plain sum of squares.
    """

    mean: Tensor  # (channel, *features), float64, NaN where masked
    scale: Tensor  # (channel,), float64
    weight: Tensor  # (channel, *features), float64, 0 where masked and 1 on average elsewhere

    @cached_property
    def valid(self) -> Tensor:
        return self.weight > 0

    @cached_property
    def factor(self) -> Tensor:
        return self.weight.sqrt() / _by_channel(self.scale, self.weight)

    @cached_property
    def dtype(self) -> torch.dtype:
        """A type that holds the fluctuations and their squares in the user's units."""
        return torch.float32 if (working_unit(self.scale) == 1).all() else torch.float64

    def apply_(self, fluctuation: Tensor, unit: Tensor, gaps: bool) -> Tensor:
        """Scale, in place, values that are in `unit` (channel,).

        With `gaps`, values missing at unmasked points stay NaN.
        """
        fluctuation.mul_((self.factor * _by_channel(unit, self.weight)).float())
        if self.valid.all():
            return fluctuation
        return fluctuation.masked_fill_(~self.valid, 0) if gaps else fluctuation.nan_to_num_(0)

    def fluctuation(self, samples: Tensor) -> Tensor:
        """Back to the user's units, without the mean; NaN where masked."""
        samples = samples.to(torch.promote_types(samples.dtype, self.dtype))
        return samples / self.factor.masked_fill(~self.valid, math.nan).to(samples)

    def unusable(self, samples: Tensor) -> Tensor:
        """(sample,): which scaled samples are infinite somewhere, or mostly missing."""
        if samples.sum().isfinite():
            return torch.zeros(len(samples), dtype=torch.bool)
        return mostly_missing(samples.isnan(), self.valid) | samples.isinf().flatten(1).any(1)

    def state(self) -> dict[str, Tensor]:
        return {"mean": self.mean, "scale": self.scale, "weight": self.weight}


def mostly_missing(missing: Tensor, valid: Tensor) -> Tensor:
    """(sample,): whether some variable is missing at over half of its unmasked points."""
    return (2 * (missing & valid).flatten(2).sum(2) > valid.flatten(1).sum(1)).any(1)


def unmasked_sizes(moments: Moments, layout: Layout) -> Tensor:
    """(channel, *features): the cells' sizes; 0 where under half of the samples have a value."""
    sizes = torch.tensor(layout.cell_sizes().copy()) * (
        moments.count >= max(1, moments.samples / 2)
    )
    for name, any_valid in zip(layout.variables, (sizes > 0).flatten(1).any(1), strict=True):
        if not any_valid:
            raise FlowmodesError(
                f"No point of {name} has values in half of the training snapshots. "
                "Choose other data.variables or another data.time_range."
            )
    return sizes


def _mean(moments: Moments, unit: Tensor, valid: Tensor, symmetries: Symmetries) -> Tensor:
    count = moments.count * valid
    total = (moments.sum * _by_channel(unit, count) + moments.centre * moments.count) * valid
    for mirror in symmetries.mean_mirrors:
        image = count.flip(mirror.dims)
        total, count = total + mirror(total) + mirror.levels * image, count + image
    if dims := symmetries.homogeneous:
        total, count = total.sum(dims, keepdim=True), count.sum(dims, keepdim=True)
    return torch.where(valid, total / count, math.nan)


def fit_scaling(moments: Moments, unit: Tensor, sizes: Tensor, symmetries: Symmetries) -> Scaling:
    """The scaling to unit variance, from `moments` in `unit`s and the cells' `unmasked_sizes`."""
    layout, valid = symmetries.layout, sizes > 0
    names = list(layout.variables)
    weight = sizes / sizes[valid].mean()
    mean = _mean(moments, unit, valid, symmetries)
    squares = moments.squares_about((mean - moments.centre) / _by_channel(unit, mean))
    energy = (weight * torch.where(valid, squares, 0)).flatten(1).sum(1) * unit**2
    amount = (weight * moments.count).flatten(1).sum(1)
    level = mean.nan_to_num(0).abs().flatten(1).amax(1)

    scale = torch.empty(len(names), dtype=torch.float64)
    for channel, name in enumerate(names):
        shared = layout.components if name in layout.components else [name]
        group = [names.index(other) for other in shared]
        scale[channel] = (energy[group].sum() / amount[group].sum()).clamp(min=0).sqrt()
        if not scale[channel].isfinite():
            raise FlowmodesError(f"{name} has huge values. Mark missing ones with NaN instead.")
        if scale[channel] <= 1e-13 * level[group].max():
            raise FlowmodesError(
                f"{', '.join(shared)} is constant in time (its fluctuations have rank 0), so "
                "it has no modes. Choose other data.variables or another record."
            )
    return Scaling(mean, scale, weight)
