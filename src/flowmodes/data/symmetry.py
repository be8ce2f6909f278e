"""The symmetries that a run uses, as transformations of samples."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from flowmodes.data.layout import WALL, Layout

# POD takes shifted copies of a short record until it has about this many samples.
SHIFTED_SAMPLES = 4096


@dataclass(frozen=True)
class Mirror:
    """Reverses an axis and the variables that are odd across it, in (..., channel, *features)."""

    dims: list[int]  # counted from the end; empty if the axis is a sample axis
    signs: Tensor
    levels: Tensor  # added to the mirror image of a mean, though not of a fluctuation

    @classmethod
    def across(cls, layout: Layout, axis: str) -> "Mirror":
        features = layout.feature_axes
        dims = [features.index(axis) - len(features)] if axis in features else []
        shape = -1, *[1] * len(features)
        levels = [layout.reversed_by(axis).get(name, 0) for name in layout.variables]
        signs = torch.tensor(layout.signs(axis)).view(shape)
        return cls(dims, signs, torch.tensor(levels, dtype=torch.float64).view(shape))

    def __call__(self, x: Tensor) -> Tensor:
        return x.flip(self.dims) * self.signs.to(x)


class Symmetries:
    """What the mean is averaged over, and how training samples are augmented.

    `used` lists the axes that are "averaged", "shifted" and "mirrored", says whether the "walls"
    are "folded", "averaged" or None, and lists what was declared but "left_out".
    """

    def __init__(self, layout: Layout, used: dict[str, Any]) -> None:
        self.layout, self.used = layout, used
        dims = {axis: i - len(layout.feature_axes) for i, axis in enumerate(layout.feature_axes)}
        self.homogeneous = [dims[axis] for axis in dims if axis in used["averaged"]]
        self.shifts = [dims[axis] for axis in dims if axis in used["shifted"]]
        self.mirrors = [Mirror.across(layout, axis) for axis in used["mirrored"]]
        self.mean_mirrors = list(self.mirrors)
        if used["walls"] == "averaged":
            self.mean_mirrors.append(Mirror.across(layout, layout.wall_axis))

    def shared_axes(self) -> list[int]:
        """The places, among the sample axes, of those along which the samples have one mean."""
        shared = [*self.used["averaged"], *[WALL] * bool(self.used["walls"])]
        layout = self.layout
        return [i for i, a in enumerate(layout.sample_axes) if a in shared or layout.sizes[a] == 1]

    def summary(self) -> dict[str, Any]:
        """`used`, and the variables that each mirror has "reversed", as JSON takes them."""
        axes = [*self.used["mirrored"], *[self.layout.wall_axis] * bool(self.used["walls"])]
        return self.used | {"reversed": {a: list(self.layout.reversed_by(a)) for a in axes}}

    def _shift(self, x: Tensor, generator: torch.Generator) -> Tensor:
        for dim in self.shifts:
            length = x.shape[dim]
            index = torch.arange(length) + torch.randint(length, (len(x), 1), generator=generator)
            shape = [len(x), *[1] * (x.ndim - 1)]
            shape[dim] = length
            x = x.gather(dim, (index % length).to(x.device).view(shape).expand_as(x))
        return x

    def random(self, x: Tensor, generator: torch.Generator) -> Tensor:
        """Mirror and shift each sample at random."""
        for mirror in self.mirrors:
            chosen = torch.rand(len(x), *[1] * (x.ndim - 1), generator=generator) < 0.5
            x = torch.where(chosen.to(x.device), mirror(x), x)
        return self._shift(x, generator)

    def copy_count(self, samples: int) -> int:
        images = 2 ** len(self.mirrors)
        return images * (max(1, SHIFTED_SAMPLES // (images * samples)) if self.shifts else 1)

    def copies(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Tensor]:
        """`count` versions of x: each mirror image equally often, at random shifts."""
        choices = itertools.cycle(itertools.product([False, True], repeat=len(self.mirrors)))
        for chosen in itertools.islice(choices, count):
            image = x
            for mirror in itertools.compress(self.mirrors, chosen):
                image = mirror(image)
            yield self._shift(image, generator)
