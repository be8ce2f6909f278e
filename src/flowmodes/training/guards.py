"""What training adds to the plain loss, so that a model stays close to POD where it has no data.

A densely sampled record is a thin curve in latent space, and the plain loss leaves the decoder
arbitrary everywhere else. But later snapshots, and a few latents taken alone, lie off that curve.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from flowmodes.analysis.pod import training_pod
from flowmodes.checks import number
from flowmodes.data.datamodule import FlowDataModule

# The `auto` weight of surrogates is WEIGHT × (the share of the energy beyond the first few POD
# modes)², and at least LIGHTEST.
FEW, WEIGHT, LIGHTEST = 5, 3, 0.25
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

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if (name, value) != ("surrogates", "auto"):
                number(f"loss.{name}", value, 0)


def surrogate_weight(data: FlowDataModule, latent_dim: int) -> float:
    """The less that a few POD modes hold, the more a network gains by learning by heart."""
    pod = training_pod(data, latent_dim)
    beyond = float(1 - pod.energies[: min(FEW, latent_dim)].sum() / pod.total)
    return max(LIGHTEST, round(WEIGHT * beyond**2, 2))


def surrogates(batch: Tensor) -> Tensor:
    """Random mixtures of the samples. They have the data's POD modes, but none recurs."""
    count = len(batch)
    shares = torch.randn(count, count, device=batch.device)
    shares *= LARGEST * torch.rand(count, 1, device=batch.device) / count**0.5
    return (shares @ batch.flatten(1)).float().view_as(batch)


def prefixes(latents: Tensor) -> Tensor:
    """The latents with a random tail at zero.

    They carry no gradient, or the encoder would turn the first latent into a clock.
    """
    count, d = latents.shape
    lengths = torch.randint(1, max(d, 2), (count, 1), device=latents.device)
    return latents.detach() * (torch.arange(d, device=latents.device) < lengths)


def squared_covariances(latents: Tensor) -> Tensor:
    """(latent, latent): the squares of the second moments' distances from the identity.

    A product of estimates from the batch's two halves, so small batches add no bias.
    """
    identity = torch.eye(latents.shape[1], device=latents.device)
    if len(latents) < 2:
        return 0 * identity
    first, second = (half.T @ half / len(half) - identity for half in latents.tensor_split(2))
    return first * second
