"""The compact network's exact squared errors, with no field rebuilt."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.samples import PIECE_VALUES
from flowmodes.metrics.energy import sum_of_squares
from flowmodes.metrics.scoring import Decode, Scorer
from flowmodes.networks.layers import Patches, SameConv
from flowmodes.networks.operations import linear


class FoldedDecoder:
    """The decoder's layers after the core, multiplied out for weights that no longer change.

    A rebuilt field is linear in the core's output c and in the convolution's hidden units a, which
    are the SiLU of something linear in c. So |x − field|² is a quadratic in c and a. Its constant
    and linear terms are those of the sample x, and its squares are the same for every sample.
    """

    def __init__(
        self,
        maps: Tensor,
        spatial: SameConv,
        pointwise: Tensor,
        up: Tensor,
        cut: Patches,
        mask: Tensor | None,
    ) -> None:
        """The layers are given as the images of their unit vectors.

        Those are `maps` (mode, *cells, channel), `pointwise` (hidden, channel) and `up` (channel,
        volume).
        """
        self.maps, self.pointwise, self.up = maps.flatten(1).contiguous(), pointwise, up
        self.bias = spatial.conv.bias[:, None]
        hidden = spatial(maps.movedim(-1, 1)).movedim(1, -1) - spatial.conv.bias
        self.to_hidden = hidden.flatten(1).T.contiguous()

        # The padding is cropped from a rebuilt field, so it counts on no axis.
        self.patches = Patches([cut.channels, *cut.size], cut.patch, [False] * len(cut.size))
        counted = up.new_ones(cut.channels, *cut.size) if mask is None else mask
        cells = self.patches.cut(counted[None]).flatten(0, -2)
        gram = torch.stack([(up * cell) @ up.T for cell in cells])
        images = torch.einsum("mpi,pij->mpj", maps.flatten(1, -2), gram)
        self.cc = images.flatten(1) @ self.maps.T
        self.ac = 2 * (images @ pointwise.T).flatten(1).T.contiguous()
        self.aa = pointwise @ gram @ pointwise.T

    def terms(self, x: Tensor) -> Tensor:
        """For each sample, which is zero at solids: its energy, then the factors of c and of a."""
        features = linear(self.patches.cut(x), -2 * self.up)
        energy = sum_of_squares(x)[:, None]
        of_a = (features @ self.pointwise.T).flatten(1)
        return torch.cat([energy, linear(features.flatten(1), self.maps), of_a], 1)

    def error(self, terms: Tensor, decoded: Tensor) -> Tensor:
        """`decoded` is what the network gives while `core_only` is set."""
        c, shape = decoded[:, :-1].contiguous(), (*self.aa.shape[:2], len(decoded))
        energy, of_c, of_a = terms.split([1, c.shape[1], len(self.ac)], 1)
        # With samples along the last axis, each cell's hidden units are one small matrix.
        a = functional.silu(linear(self.to_hidden, c).view(shape).add_(self.bias), inplace=True)
        factors = linear(self.ac, c).add_(of_a.T).view(shape).baddbmm_(self.aa, a)
        error = energy[:, 0] + (c * of_c.addmm(c, self.cc)).sum(1) + factors.mul_(a).sum((0, 1))
        return error.clamp_(min=0)

    def scorer(self, decode: Decode, data: FlowDataModule, rows: np.ndarray) -> Scorer:
        """The `terms` of these rows are computed once, if they fit in memory."""
        length, device = 1 + len(self.cc) + len(self.ac), self.up.device
        # As many as keep the hidden units in the processor's cache, and the fields in memory.
        size = min(max(64, PIECE_VALUES // 8 // length), 8 * data.val_dataloader().size)

        def pieces() -> Iterator[Tensor]:
            return (self.terms(x.to(device)).cpu() for x in data.samples.pieces(rows, size))

        fits = 4 * length * len(rows) <= data.budget / 2
        kept = cache(lambda: list(pieces())) if fits else pieces
        return Scorer(decode, kept, lambda terms: terms[:, 0], self.error)
