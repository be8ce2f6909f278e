"""Fills the gaps of samples from the modes that fit their other points."""

import torch
from torch import Tensor

from flowmodes.linear.pod import pod_of_matrix

# The share of each point's energy that the modes are taken to miss. It keeps every fit well posed.
MISFIT = 1e-3
CHUNK_VALUES = 2**18
ROUNDS, MODES = 10, 32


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
        coefficients = torch.linalg.solve(normal, overlap)[:, :, 0]
        filled[rows] = torch.where(x.isnan(), coefficients @ modes, x)
    return filled


def gappy_modes(samples: Tensor) -> Tensor:
    """Modes for `fill_gaps`, by gappy POD: fill the gaps from the modes, find them anew, repeat."""
    filled = samples.nan_to_num(0)
    for _ in range(ROUNDS):
        pod = pod_of_matrix(filled.numpy(), MODES)
        modes = torch.from_numpy(pod.modes * pod.energies[: len(pod.modes), None] ** 0.5).float()
        filled = fill_gaps(samples, modes)
    return modes
