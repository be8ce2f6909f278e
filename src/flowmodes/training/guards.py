"""What training adds to the plain loss, so that a model stays close to POD where it has no data.

A densely sampled record is a thin curve in latent space, and the plain loss leaves the decoder
arbitrary everywhere else. But later snapshots, and a few latents taken alone, lie off that curve.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.analysis.pod import SPARE_MODES, training_pod
from flowmodes.checks import number, one_of
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.metrics.autocorrelation import autocorrelation, effective_count

# The `auto` weight of surrogates grows with the record's POD modes for each independent sample.
# It is zero up to AMPLE, where they would only cost accuracy, and at most HEAVIEST.
AMPLE, SLOPE, HEAVIEST = 0.01, 30, 3.0
# New snapshots often have less energy in the known modes, and a latent's mean effect reaches beyond
# the data. So a surrogate's size is anything from zero to this many times the data's.
LARGEST = 1.2


@dataclass
class Guards:
    """The keys of the `loss` config."""

    surrogates: Any  # a number, or `auto` until the model has seen the data
    prefixes: float
    pruning: float
    correlation: float

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "Guards":
        names = [field.name for field in fields(cls)]
        return cls(**{one_of("A key of loss", key, names): settings[key] for key in settings})

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if (name, value) != ("surrogates", "auto"):
                number(f"loss.{name}", value, 0)


def surrogate_weight(data: FlowDataModule, latent_dim: int) -> float:
    """The fewer independent samples a record has for each mode, the sooner it is memorised."""
    pod = training_pod(data, latent_dim)
    modes, rows = torch.from_numpy(pod.modes[:SPARE_MODES]), data.rows(TRAIN, VAL)
    series = torch.zeros(data.samples.edges[-1], len(modes))
    series[rows] = torch.cat(
        [x.nan_to_num(0).flatten(1) @ modes.T for x in data.samples.pieces(rows)]
    )
    times = effective_count(autocorrelation(*data.fitted_series(series.numpy())))
    # The participation ratio: n modes of equal energy give n.
    count = pod.total**2 / np.square(pod.energies[:SPARE_MODES]).sum()
    weight = SLOPE * (count / (times * data.layout.samples_per_time) - AMPLE)
    return round(float(np.clip(weight, 0, HEAVIEST)), 2)


def surrogates(batch: Tensor) -> Tensor:
    """Random mixtures of the samples. They have the data's POD modes, but none recurs."""
    count = len(batch)
    shares = torch.randn(count, count, device=batch.device)
    shares *= LARGEST * torch.rand(count, 1, device=batch.device) / count**0.5
    return (shares @ batch.flatten(1)).float().view_as(batch)


def prefixes(latents: Tensor, used: Tensor) -> Tensor:
    """The latents with a random tail of the `used` ones (latent,) at zero.

    They carry no gradient, or the encoder would turn the first latent into a clock.
    """
    place = used.cumsum(0)
    lengths = 1 + torch.rand(len(latents), 1, device=latents.device) * (place[-1] - 1)
    return latents.detach() * (used & (place <= lengths))


def squared_covariances(latents: Tensor) -> Tensor:
    """(latent, latent): the squares of the second moments' distances from the identity.

    A product of estimates from the batch's two halves, so small batches add no bias.
    """
    identity = torch.eye(latents.shape[1], device=latents.device)
    if len(latents) < 2:
        return 0 * identity
    first, second = (half.T @ half / len(half) - identity for half in latents.tensor_split(2))
    return first * second
