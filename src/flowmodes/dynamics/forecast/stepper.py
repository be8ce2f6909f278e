"""A model of one time step, applied over and over."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from flowmodes.dynamics.regression import affine


class Stepper(nn.Module):
    """A linear map of the last `history` states, and with a `network`, a correction to it.

    It works on the columns `first` to `last` of the state, each divided by its `spread`.
    """

    linear: Tensor
    spread: Tensor
    limit: Tensor  # no step leaves this box, so no forecast can blow up
    gain: Tensor  # the size of the correction
    weight: Tensor  # each column's share in the loss

    def __init__(
        self, first: int, last: int, history: int, network: Any = None, **tensors: Tensor
    ) -> None:
        super().__init__()
        self.columns, self.history, size = slice(first, last), history, last - first
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor, persistent=False)
        self.correction = network and network(inputs=history * size, outputs=size)

    def scaled(self, states: Tensor) -> Tensor:
        return states[..., self.columns] / self.spread

    def roll(self, past: Tensor, leads: Sequence[int]) -> Tensor:
        """(batch, lead, column) from the scaled (batch, history, column). Leads count from 1."""
        size, past, wanted, found = past.shape[2], past.flatten(1), set(leads), []
        # Weak modes are mostly noise, so the network sees them less.
        emphasis = (size * self.weight).sqrt().repeat(self.history) if self.correction else 1
        low = -self.limit
        for lead in range(1, leads[-1] + 1):
            new = affine(past, self.linear)
            if self.correction:
                new = torch.addcmul(new, self.gain, self.correction(past * emphasis))
            new = new.clamp(low, self.limit)
            past = torch.cat([past[:, size:], new], 1)
            if lead in wanted:
                found.append(new)
        return torch.stack(found, 1)

    def forward(self, states: Tensor, leads: Sequence[int]) -> Tensor:
        """Its columns at the ascending `leads` after the `states` (batch, time, value)."""
        return self.roll(self.scaled(states[:, -self.history :]), leads) * self.spread
