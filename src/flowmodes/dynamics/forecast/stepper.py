"""A model of one step in time, applied over and over."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from flowmodes.dynamics.regression import affine


def summarised(past: Tensor, leap: int) -> Tensor:
    """What a step reads of (batch, time, column): the mean of each leap, and the last snapshot."""
    if leap > 1:
        past = torch.cat([past.unflatten(1, (-1, leap)).mean(2), past[:, -1:]], 1)
    return past.flatten(1)


class Stepper(nn.Module):
    """From the last `history` states to the next `leap`: a linear map, and a network's correction.

    It works on the columns `first` to `last` of the state, each divided by its `unit`.
    """

    linear: Tensor
    unit: Tensor
    limit: Tensor  # no step leaves this box, so no forecast can blow up
    gain: Tensor  # the size of the correction
    weight: Tensor  # each column's share in the loss

    def __init__(
        self,
        first: int,
        last: int,
        history: int,
        leap: int = 1,
        network: Any = None,
        **held: Tensor,
    ) -> None:
        super().__init__()
        self.columns, self.history, self.leap = slice(first, last), history, leap
        for name, tensor in held.items():
            self.register_buffer(name, tensor, persistent=False)
        inputs, outputs = self.linear[:-1].shape
        self.correction = network and network(inputs=inputs, outputs=outputs)

    def scaled(self, states: Tensor) -> Tensor:
        return states[..., self.columns] / self.unit

    def roll(self, past: Tensor, leads: Sequence[int]) -> Tensor:
        """(batch, lead, column) from the scaled (batch, history, column). Leads count from 1."""
        wanted, found, low = set(leads), [], -self.limit
        for done in range(0, leads[-1], self.leap):
            new = affine(read := summarised(past, self.leap), self.linear)
            if self.correction:
                new = torch.addcmul(new, self.gain, self.correction(read))
            new = new.view(len(past), self.leap, -1).clamp(low, self.limit)
            past = torch.cat([past[:, self.leap :], new], 1)
            if kept := [index for index in range(self.leap) if done + index + 1 in wanted]:
                found.append(new if len(kept) == self.leap else new[:, kept])
        return torch.cat(found, 1)

    def forward(self, states: Tensor, leads: Sequence[int]) -> Tensor:
        """Its columns at the ascending `leads` after the `states` (batch, time, value)."""
        return self.roll(self.scaled(states[:, -self.history :]), leads) * self.unit
