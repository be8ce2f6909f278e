"""Mean, scale, cell weights and solids, as one reversible step."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from flowmodes.data.layout import Layout
from flowmodes.data.symmetry import Symmetries
from flowmodes.errors import FlowmodesError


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
        return self.weight.sqrt() / self.scale.view(-1, *[1] * (self.weight.ndim - 1))

    def apply_(self, fluctuation: Tensor, gaps: bool) -> Tensor:
        """Scale in place. With `gaps`, values missing at unmasked points stay NaN."""
        fluctuation.mul_(self.factor.float())
        if self.valid.all():
            return fluctuation
        return fluctuation.masked_fill_(~self.valid, 0) if gaps else fluctuation.nan_to_num_(0)

    def fluctuation(self, samples: Tensor) -> Tensor:
        """Back to the user's units, without the mean; NaN where masked."""
        return samples / self.factor.masked_fill(~self.valid, math.nan).to(samples)

    def state(self) -> dict[str, Tensor]:
        return {"mean": self.mean, "scale": self.scale, "weight": self.weight}


class Moments:
    """Running counts, sums and sums of squares of the training samples, at each point."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self.sum, self.squares = torch.zeros(3, *shape, dtype=torch.float64)
        self.samples = 0

    def add(self, values: np.ndarray, missing: np.ndarray) -> None:
        filled = torch.from_numpy(values).nan_to_num(0)
        self.count += len(values) - torch.from_numpy(missing.sum(0, dtype=np.int32))
        self.sum += filled.sum(0)
        self.squares += filled.square_().sum(0)
        self.samples += len(values)


def _mean(moments: Moments, centre: Tensor, valid: Tensor, symmetries: Symmetries) -> Tensor:
    count = moments.count * valid
    total = (moments.sum + centre * moments.count) * valid
    for mirror in symmetries.mean_mirrors:
        total, count = total + mirror(total), count + count.flip(mirror.dims)
    if dims := symmetries.homogeneous:
        total, count = total.sum(dims, keepdim=True), count.sum(dims, keepdim=True)
    return torch.where(valid, total / count, math.nan)


def fit_scaling(
    moments: Moments, centre: Tensor, layout: Layout, symmetries: Symmetries
) -> Scaling:
    """The scaling that gives unit variance, from moments taken about `centre`."""
    sizes = torch.tensor(layout.cell_sizes().copy()).expand(layout.shape)
    valid = (moments.count >= max(1, moments.samples / 2)) & (sizes > 0)
    names = list(layout.variables)
    for name, any_valid in zip(names, valid.flatten(1).any(1), strict=True):
        if not any_valid:
            raise FlowmodesError(
                f"No point of {name} has values in half of the training snapshots. "
                "Choose other data.variables or another data.time_range."
            )
    symmetries.check_mask(valid)
    weight = sizes * valid / sizes[valid].mean()
    mean = _mean(moments, centre, valid, symmetries)
    shift = mean - centre
    squares = moments.squares - 2 * shift * moments.sum + moments.count * shift**2
    energy = (weight * torch.where(valid, squares, 0)).flatten(1).sum(1)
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
