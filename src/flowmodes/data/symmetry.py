"""A flow's declared symmetries, as transformations of samples."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flowmodes.checks import one_of
from flowmodes.data.grid import is_symmetric, is_uniform
from flowmodes.data.layout import Layout
from flowmodes.errors import FlowmodesError

# POD takes shifted copies of a short record until it has about this many samples.
SHIFTED_SAMPLES = 4096


@dataclass(frozen=True)
class Mirror:
    """Reverses an axis and the velocity component along it, in (..., channel, *features)."""

    dims: list[int]  # counted from the end; empty if the axis is a sample axis
    signs: Tensor

    @classmethod
    def across(cls, layout: Layout, axis: str) -> "Mirror":
        features = layout.feature_axes
        dims = [features.index(axis) - len(features)] if axis in features else []
        return cls(dims, torch.tensor(layout.signs(axis)).view(-1, *[1] * len(features)))

    def __call__(self, x: Tensor) -> Tensor:
        return x.flip(self.dims) * self.signs.to(x)


class Symmetries:
    """What the mean is averaged over, and how training samples are augmented."""

    def __init__(self, layout: Layout, augment: Sequence[str] | str) -> None:
        kinds = np.atleast_1d(augment or []).tolist()
        for kind in kinds:
            one_of("Each entry of data.augment", kind, ("mirror", "periodic"))
        features = layout.feature_axes
        self.homogeneous = [
            i - len(features) for i, a in enumerate(features) if a in layout.periodic
        ]
        self.shifts = self.homogeneous if "periodic" in kinds else []
        # Folding has already laid the two halves of a channel over each other.
        mirrored = [a for a in layout.mirror if not (layout.fold and a == layout.fold.axis)]
        mirrored = mirrored if "mirror" in kinds else []
        for axis in features:
            points = layout.grid[axis].values
            if axis in mirrored and (layout.is_scattered or not is_symmetric(points)):
                raise FlowmodesError(f"The {axis} axis is not symmetric. Set 'data.mirror=[]'.")
            if self.shifts and axis in layout.periodic and not is_uniform(points):
                raise FlowmodesError(f"The {axis} axis is uneven. Set 'data.augment=[]'.")
        self.mirrors = [Mirror.across(layout, axis) for axis in mirrored]
        self.mean_mirrors = list(self.mirrors)
        if not layout.fold and len(layout.walls) == 2 and layout.wall_axis in features:
            axis = layout.wall_axis
            if is_symmetric(layout.grid[axis].values, sum(layout.walls) / 2):
                self.mean_mirrors.append(Mirror.across(layout, axis))

    def check_mask(self, valid: Tensor) -> None:
        """A symmetry that moves the solids is not one."""
        moved = [valid.flip(mirror.dims) for mirror in self.mirrors]
        moved += [valid.roll(1, dim) for dim in self.shifts]
        # A few points may differ, as where a solid's edge is rounded to the grid.
        if any((other != valid).float().mean() > 0.02 for other in moved):
            raise FlowmodesError(
                "The solid or masked points do not share the declared symmetries. "
                "Correct data.mirror and data.periodic, or set 'data.augment=[]'."
            )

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
