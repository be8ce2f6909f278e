"""What training adds to the plain loss, so that a model stays close to POD where it has no data.

A densely sampled record is a thin curve in latent space, and the plain loss leaves the decoder
arbitrary everywhere else. But later snapshots, and a few latents taken alone, lie off that curve.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.checks import number, one_of
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.samples import spread_evenly
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.linear.pod import pod_of_matrix
from flowmodes.linear.projection import project
from flowmodes.metrics.autocorrelation import autocorrelation, effective_count

# The `auto` weight of surrogates grows with the record's POD modes for each independent sample.
# It is zero up to AMPLE, where they would only cost accuracy.
AMPLE, SLOPE = 0.01, 50
# A flow that comes back to its earlier states needs little: RETURN times the square of `_novelty`,
# which is judged on NEIGHBOURS samples, or LIGHT, which keeps the gaps between snapshots sound.
RETURN, NEIGHBOURS, LIGHT = 100, 2048, 0.1
# A rough POD serves for that: these modes, of this many samples or values.
POD_MODES, POD_SAMPLES, POD_VALUES = 20, 256, 2**24
# New snapshots often have less energy in the known modes, and a latent's mean effect reaches beyond
# the data. So a surrogate's size is anything from zero to this many times the data's.
LARGEST = 1.2


@dataclass
class Guards:
    """The keys of the `loss` config."""

    surrogates: Any  # a number, or `auto` until the model has seen the data
    surrogates_limit: float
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


def _novelty(coefficients: Tensor) -> float:
    """The squared distance to the nearest sample of a distant time, as a share of the energy."""
    some = coefficients[spread_evenly(np.arange(len(coefficients)), NEIGHBOURS)]
    place = torch.arange(len(some))
    close = (place[:, None] - place).abs() < len(some) / 5
    nearest = torch.cdist(some, some).masked_fill_(close, math.inf).amin(1)
    return float(nearest.square().sum() / some.square().sum())


def surrogate_weight(data: FlowDataModule) -> float:
    """The fewer independent samples a record has for each mode, the sooner it is memorised."""
    count = max(POD_MODES, min(POD_SAMPLES, POD_VALUES // math.prod(data.layout.shape)))
    modes = torch.from_numpy(
        pod_of_matrix(data.examples(count).flatten(1).numpy(), POD_MODES).modes
    )
    rows, samples = data.rows(TRAIN, VAL), data.samples
    pieces = (x.nan_to_num(0) if samples.gaps else x for x in samples.pieces(rows))
    found = torch.cat([project(x.flatten(1), modes) for x in pieces])
    series, energies = torch.zeros(samples.edges[-1], len(modes)), found.square().mean(0)
    series[rows] = found[:, :-1]
    times = effective_count(autocorrelation(*data.fitted_series(series.numpy())))
    # The participation ratio: n modes of equal energy give n.
    size = float(energies.sum() ** 2 / energies[:-1].square().sum())
    weight = SLOPE * (size / (times * data.layout.samples_per_time) - AMPLE)
    enough = max(LIGHT, RETURN * _novelty(found[:, :-1]) ** 2)
    return round(max(0, min(weight, enough)), 2)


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
    halves = latents.split((len(latents) + 1) // 2)
    first, second = (identity.addmm(x.T, x, beta=-1, alpha=1 / len(x)) for x in halves)
    return first * second
