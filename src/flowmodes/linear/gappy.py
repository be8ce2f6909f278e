"""Fills the gaps of samples from the modes that fit their other points."""

import torch
from torch import Tensor

# The share of each point's energy that the modes are taken to miss. It keeps every fit well posed.
MISFIT = 1e-2
CHUNK_VALUES = 2**21


def fill_gaps(samples: Tensor, modes: Tensor) -> Tensor:
    """(sample, feature) without NaN. The coefficients of `modes` must have about unit variance."""
    gappy = samples.isnan().any(1).nonzero()[:, 0]
    if not len(gappy):
        return samples
    filled, rms = samples.clone(), modes.norm(dim=0)
    unit = torch.where(rms > 0, 1 / rms, 0)
    for rows in gappy.split(max(1, CHUNK_VALUES // modes.numel())):
        x = samples[rows]
        seen = modes * (unit * ~x.isnan())[:, None]
        normal = seen @ seen.mT + MISFIT * torch.eye(len(modes))
        overlap = seen @ (x.nan_to_num(0) * unit)[:, :, None]
        coefficients = torch.cholesky_solve(overlap, torch.linalg.cholesky(normal))[:, :, 0]
        filled[rows] = torch.where(x.isnan(), coefficients @ modes, x)
    return filled
