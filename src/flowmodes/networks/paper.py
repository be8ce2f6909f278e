"""The network of Eivazi and others (2022): the same layers and weights, in a faster form."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from flowmodes.networks.layers import SameConv, crop_to, pad_to, wrap
from flowmodes.networks.operations import tanh

FILTERS = (16, 32, 64, 128, 256)
DENSE = 128
TAP_SUMS = [[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]]
_POOL = {1: functional.max_pool1d, 2: functional.max_pool2d, 3: functional.max_pool3d}
_TRANSPOSED = {
    1: functional.conv_transpose1d,
    2: functional.conv_transpose2d,
    3: functional.conv_transpose3d,
}


def _channels_last(x: Tensor) -> Tensor:
    """The same values with channels adjacent in memory, which CPU convolutions prefer."""
    return x.movedim(1, -1).clone(memory_format=torch.contiguous_format).movedim(-1, 1)


class UpsampledConv(SameConv):
    """Nearest upsampling by two and a convolution of width 3, as one transposed convolution.

    Upsampling repeats each value, so neighbouring taps can be added first: (a, b, c) acts as the
    kernel (c, b + c, a + b, a) at stride two. In 2-D that saves 5 of every 9 multiplications.
    """

    def forward(self, x: Tensor) -> Tensor:
        weight, axes = self.conv.weight, len(self.periodic)
        sums = reduce(torch.kron, [weight.new_tensor(TAP_SUMS)] * axes)
        kernel = (sums @ weight.flatten(2).permute(1, 2, 0)).unflatten(1, [4] * axes).movedim(-1, 1)
        padding = [3 if flag else 1 for flag in self.periodic]
        convolve = _TRANSPOSED[len(padding)]
        x = convolve(wrap(x, self.periodic), kernel, None, 2, padding).movedim(1, -1)
        # oneDNN is slow at this bias's gradient, and PyTorch at adding rows as short as the bias.
        bias = self.conv.bias.to(x.dtype).repeat(x.shape[-2])
        return (x.flatten(-2) + bias).view(x.shape).movedim(-1, 1)


class Paper(nn.Module):
    """Five convolutions with pooling, dense layers, and five with upsampling; tanh throughout.

    Grids are padded to a multiple of 32, and the output is cropped back.
    """

    needs_grid = True
    # From random weights, a βVAE's latents need a start before β acts on them.
    vae_start: ClassVar = {"beta_warmup": 0.1, "log_variance": -3}

    def __init__(
        self, shape: Sequence[int], periodic: Sequence[bool], code_dim: int, latent_dim: int
    ) -> None:
        super().__init__()
        channels, *self.size = shape
        self.periodic = list(periodic)
        factor = 2 ** len(FILTERS)
        self.cells = [math.ceil(length / factor) for length in self.size]
        self.padded = [count * factor for count in self.cells]
        features = FILTERS[-1] * math.prod(self.cells)
        down, up = pairwise((channels, *FILTERS)), pairwise((FILTERS[-1], *reversed(FILTERS)))

        self.down = nn.ModuleList(SameConv(a, b, periodic) for a, b in down)
        self.encoder = nn.Sequential(
            nn.Linear(features, DENSE), nn.Tanh(), nn.Linear(DENSE, code_dim)
        )
        self.decoder = nn.Sequential(
            nn.Linear(latent_dim, DENSE), nn.Tanh(), nn.Linear(DENSE, features), nn.Tanh()
        )
        self.up = nn.ModuleList(UpsampledConv(a, b, periodic) for a, b in up)
        self.output = SameConv(FILTERS[0], channels, periodic)
        for name, parameter in self.named_parameters():
            (nn.init.zeros_ if name.endswith("bias") else nn.init.xavier_uniform_)(parameter)

    def encode(self, x: Tensor) -> Tensor:
        x = _channels_last(pad_to(x, self.padded, self.periodic))
        for conv in self.down:
            # tanh rises, so pooling first gives the same result from a quarter of the values.
            x = tanh(_POOL[len(self.size)](conv(x), 2))
        return self.encoder(x.flatten(1))

    def decode(self, latents: Tensor) -> Tensor:
        x = _channels_last(self.decoder(latents).view(-1, FILTERS[-1], *self.cells))
        for conv in self.up:
            x = tanh(conv(x))
        return crop_to(self.output(x), self.size)
