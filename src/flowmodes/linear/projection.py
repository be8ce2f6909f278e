"""Samples as POD coefficients, in a form that keeps their full-field energy."""

import torch
from torch import Tensor

from flowmodes.metrics.energy import sum_of_squares


def project(samples: Tensor, modes: Tensor) -> Tensor:
    """(sample, feature) to (sample, mode + 1): the coefficients, then the norm of what they miss.

    A reconstruction has zero in the last column. Energies and errors of these short vectors then
    equal those of the full fields.
    """
    return with_remainder(samples @ modes.T, samples)


def with_remainder(coefficients: Tensor, samples: Tensor) -> Tensor:
    missed = sum_of_squares(samples) - sum_of_squares(coefficients)
    return torch.cat([coefficients, missed.clamp(min=0).sqrt()[:, None]], dim=1)
