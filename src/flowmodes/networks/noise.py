"""Training on noisy coefficients, and how much noise a record needs."""

from collections.abc import Callable
from itertools import chain, islice, repeat
from typing import Any

import torch
from torch import Tensor

from flowmodes.data.coefficients import Coefficients
from flowmodes.metrics.energy import sum_of_squares

LEVELS = (0.0, 0.05, 0.3, 0.7)
PILOT_STEPS, PILOT_RATE = 400, 2e-3
# A full training overfits more than a pilot, so more noise may cost the pilot this much error.
TOLERANCE = 1.05


def with_noise(batch: Tensor, spread: Tensor, share: float) -> Tensor:
    """Swap this share of each coefficient's variance for Gaussian noise.

    No sample is then seen twice, so the network cannot learn the record by heart.
    """
    if not share:
        return batch
    return (1 - share) ** 0.5 * batch + share**0.5 * spread * torch.randn_like(batch)


def _pilot_error(network: Any, data: Coefficients) -> float:
    """The error on val after a short training as a plain autoencoder."""

    def error(batch: Tensor) -> Tensor:
        return sum_of_squares(network.decode(network.encode(batch)) - batch).sum()

    network.initialise(data.examples(4096))
    optimizer = torch.optim.Adam(network.parameters(), PILOT_RATE, (0.9, 0.99))
    batches = islice(chain.from_iterable(repeat(data.train_dataloader())), PILOT_STEPS)
    for step, batch in enumerate(batches):
        share = min((step + 1) / 25, 2 * (1 - step / PILOT_STEPS), 1)
        optimizer.param_groups[0]["lr"] = PILOT_RATE * share
        optimizer.zero_grad()
        error(network.augment(batch)).backward()
        optimizer.step()
    with torch.no_grad():
        return float(sum(map(error, data.val_dataloader())))


def choose_noise(make: Callable[[float], Any], data: Coefficients) -> float:
    """The highest level at which a network from `make` does about as well on val as at any."""
    errors = {level: _pilot_error(make(level), data) for level in LEVELS}
    return max(level for level in LEVELS if errors[level] <= TOLERANCE * min(errors.values()))
