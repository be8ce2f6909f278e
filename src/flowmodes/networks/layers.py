"""Layers for fields with one, two or three space axes."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

CONV: dict[int, Any] = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}


def wrap(x: Tensor, periodic: Sequence[bool]) -> Tensor:
    """Add one cell at both ends of each periodic axis of x (batch, channel, *space)."""
    if not any(periodic):
        return x
    widths = [int(flag) for flag in reversed(periodic) for _ in range(2)]
    return functional.pad(x, widths, mode="circular")


def pad_to(x: Tensor, size: Sequence[int], periodic: Sequence[bool]) -> Tensor:
    """Extend the space axes of x to `size`: periodic ones by repeating, others with zeros."""
    for axis, (target, flag) in enumerate(zip(size, periodic, strict=True), start=2):
        length = x.shape[axis]
        if target > length and flag:
            x = x.index_select(axis, torch.arange(target, device=x.device) % length)
        elif target > length:
            x = functional.pad(x, [0, 0] * (x.ndim - 1 - axis) + [0, target - length])
    return x


def crop_to(x: Tensor, size: Sequence[int]) -> Tensor:
    return x[tuple(slice(length) for length in (*x.shape[:2], *size))]


class SameConv(nn.Module):
    """A convolution of width 3 that keeps the size, wrapping around periodic axes."""

    def __init__(self, inputs: int, outputs: int, periodic: Sequence[bool]) -> None:
        super().__init__()
        self.periodic = tuple(periodic)
        padding = tuple(int(not flag) for flag in periodic)
        self.conv = CONV[len(periodic)](inputs, outputs, 3, padding=padding)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(wrap(x, self.periodic))


class Patches:
    """Cuts fields into non-overlapping patches, and joins them again.

    A linear layer on patches is a convolution whose stride equals its kernel. Written so, it runs
    several times faster on a CPU than the convolution routines do with few input channels.
    """

    def __init__(self, shape: Sequence[int], patch: Sequence[int], periodic: Sequence[bool]):
        self.channels, *self.size = shape
        self.patch, self.periodic = list(patch), list(periodic)
        self.cells = [math.ceil(n / p) for n, p in zip(self.size, patch, strict=True)]
        self.padded = [n * p for n, p in zip(self.cells, patch, strict=True)]
        self.volume = self.channels * math.prod(patch)
        axes = range(len(patch))
        self._order = [0, *(2 + 2 * i for i in axes), 1, *(3 + 2 * i for i in axes)]
        self._inverse = [self._order.index(i) for i in range(len(self._order))]

    def cut(self, x: Tensor) -> Tensor:
        """(batch, channel, *space) to (batch, *cells, volume)."""
        pairs = [n for pair in zip(self.cells, self.patch, strict=True) for n in pair]
        x = pad_to(x, self.padded, self.periodic).reshape(-1, self.channels, *pairs)
        return x.permute(self._order).reshape(-1, *self.cells, self.volume)

    def join(self, patches: Tensor) -> Tensor:
        x = patches.reshape(-1, *self.cells, self.channels, *self.patch).permute(self._inverse)
        return crop_to(x.reshape(-1, self.channels, *self.padded), self.size)
