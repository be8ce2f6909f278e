"""The compact CNN: nothing runs at full resolution, and training starts from POD."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from flowmodes.checks import number, whole_number
from flowmodes.data.samples import PIECE_VALUES
from flowmodes.linear.pod import Blocks, pod_of_blocks
from flowmodes.linear.projection import with_remainder
from flowmodes.networks.dense import DensePair
from flowmodes.networks.folded import FoldedDecoder
from flowmodes.networks.layers import Patches, SameConv
from flowmodes.networks.operations import linear


def patch_size(size: Sequence[int], cells: int) -> list[int]:
    """Halve the grid along its longest axis until at most `cells` patches cover it."""
    counts = list(size)
    while math.prod(counts) > cells:
        longest = counts.index(max(counts))
        counts[longest] = math.ceil(counts[longest] / 2)
    return [math.ceil(n / count) for n, count in zip(size, counts, strict=True)]


class Projection(nn.Module):
    """A linear layer without bias, to be set to orthonormal vectors.

    The weights are stored at a size near one, so that the learning rate that suits the other
    layers refines these vectors instead of erasing them.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.gain = max(inputs, outputs) ** -0.5
        self.weight = nn.Parameter(torch.randn(outputs, inputs))

    def set(self, matrix: Tensor) -> None:
        self.weight.data.copy_(matrix / self.gain)

    @property
    def images(self) -> Tensor:
        """(input, output): what becomes of each unit vector."""
        return self.weight.T * self.gain

    def forward(self, x: Tensor) -> Tensor:
        # The gain goes on the smaller side.
        if self.weight.shape[0] < self.weight.shape[1]:
            return linear(x, self.weight) * self.gain
        return linear(x * self.gain, self.weight)


class ResidualConv(nn.Module):
    """Adds a 3×3 convolution, SiLU and a 1×1 convolution of x (batch, *cells, channel) to x."""

    def __init__(self, channels: int, hidden: int, periodic: Sequence[bool]) -> None:
        super().__init__()
        self.spatial = SameConv(channels, hidden, periodic)
        self.pointwise = Projection(hidden, channels)
        nn.init.zeros_(self.pointwise.weight)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.pointwise(functional.silu(self.spatial(x.movedim(-1, 1)).movedim(1, -1)))


def _principal_axes(rows: Blocks, shape: tuple[int, int], count: int) -> Tensor:
    """The leading `count` POD modes of the rows; zeros for any beyond their rank."""
    pod = pod_of_blocks(rows, shape, count, exact=1, fits=True, spectrum=False)
    modes = torch.from_numpy(pod.modes)
    return functional.pad(modes, (0, 0, 0, count - len(modes)))


class Compact(nn.Module):
    """Strided convolution, residual convolution and dense layers; the decoder is the mirror image.

    `initialise` sets the strided convolutions to the POD modes of the data's patches, and the
    outer dense layers to the POD modes of the resulting feature maps. The untrained network is
    then close to POD, and no epochs go into patterns that linear algebra finds at once.

    For the share `core_first` of the epochs, only the dense core trains, on the `coefficients` that
    it is given by those layers. That is several times faster. Then every weight is trained.
    """

    needs_grid = True

    def __init__(
        self,
        shape: Sequence[int],
        periodic: Sequence[bool],
        code_dim: int,
        latent_dim: int,
        cells: int,
        channels: int,
        modes: int,
        width: int,
        depth: int,
        core_first: float = 0,
        core_batch: int = 1,
        smallest_patch: int = 1,
        outer_rate: float = 1,
    ) -> None:
        super().__init__()
        self.core_first = number("network.core_first", core_first, 0, 1)
        self.core_batch = whole_number("network.core_batch", core_batch, 1, 2**16)
        self.outer_rate = number("network.outer_rate", outer_rate, 0)
        self.core_only = False  # whether `encode` and `decode` work on coefficients
        sizes = {"cells": cells, "channels": channels, "modes": modes}
        for name, value in (sizes | {"smallest_patch": smallest_patch}).items():
            whole_number(f"network.{name}", value, 1)
        cells = min(cells, math.ceil(math.prod(shape[1:]) / smallest_patch))
        self.patches = Patches(shape, patch_size(shape[1:], cells), periodic)
        self.channels = min(channels * shape[0], self.patches.volume)
        features = math.prod(self.patches.cells) * self.channels
        self.modes = min(max(modes, 2 * latent_dim), features)
        hidden = max(8, self.channels // 2)

        self.down = Projection(self.patches.volume, self.channels)
        self.encoder_conv = ResidualConv(self.channels, hidden, periodic)
        self.gather = Projection(features, self.modes)
        self.dense = DensePair(self.modes, code_dim, latent_dim, width, depth)
        self.scatter = Projection(self.modes, features)
        self.decoder_conv = ResidualConv(self.channels, hidden, periodic)
        self.up = Projection(self.channels, self.patches.volume)
        # Keeps the feature maps near unit variance, whatever the patch size.
        self.scale = math.sqrt(self.channels / self.patches.volume)

    @torch.no_grad()
    def initialise(self, samples: Tensor) -> None:
        # In pieces, since a second copy of the samples costs more than the arithmetic.
        pieces = samples.split(max(1, PIECE_VALUES // samples[0].numel()))
        shape = len(samples) * math.prod(self.patches.cells), self.patches.volume
        filters = _principal_axes(
            lambda: (self.patches.cut(x).flatten(0, -2).numpy() for x in pieces),
            shape,
            self.channels,
        )
        self.down.set(filters)
        self.up.set(filters.T)
        features = torch.cat([self.down(self.patches.cut(x)).flatten(1) for x in pieces])
        features *= self.scale
        modes = _principal_axes(
            lambda: [features.numpy()], (len(features), features.shape[1]), self.modes
        )
        self.gather.set(modes)
        self.scatter.set(modes.T)
        self.dense.initialise(self.gather(features))

    @torch.no_grad()
    def coefficients(self, x: Tensor) -> Tensor:
        """As `linear.projection.project` gives them, for as long as the outer layers are POD."""
        return with_remainder(self.gather(self.down(self.patches.cut(x)).flatten(1)).float(), x)

    def encode(self, x: Tensor) -> Tensor:
        if self.core_only:
            return self.dense.encode(x[:, :-1] * self.scale)
        features = self.encoder_conv(self.down(self.patches.cut(x)) * self.scale)
        return self.dense.encode(self.gather(features.flatten(1)))

    def decode(self, latents: Tensor) -> Tensor:
        if self.core_only:
            return functional.pad(self.dense.decode(latents) / self.scale, (0, 1))
        features = self.scatter(self.dense.decode(latents))
        features = self.decoder_conv(features.view(-1, *self.patches.cells, self.channels))
        return self.patches.join(self.up(features / self.scale))

    @torch.no_grad()
    def folded(self, mask: Tensor | None) -> FoldedDecoder:
        maps = (self.scatter.images * self.scale).reshape(-1, *self.patches.cells, self.channels)
        conv, up = self.decoder_conv, self.up.images / self.scale
        return FoldedDecoder(maps, conv.spatial, conv.pointwise.images, up, self.patches, mask)
