"""The modes on whose coefficients `network=pod_mlp` works."""

import numpy as np
import torch
from torch import Tensor

from flowmodes.analysis.pod import training_pod
from flowmodes.checks import whole_number
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import VAL
from flowmodes.linear.localisation import localised_pod, windows
from flowmodes.metrics.energy import energy_percent, sum_of_squares

WINDOW_COUNTS = (2, 3, 4, 6, 8)
MAX_WINDOWS = 64
# Localisation starts from the covariance that this many POD modes hold.
COVARIANCE_MODES = 192


def _tapers(data: FlowDataModule, count: int) -> np.ndarray:
    """(window, feature). A periodic axis has no ends to set windows between."""
    layout = data.layout
    grid = layout.label(np.zeros(layout.shape))
    names = [n for n in "xyz" if n in grid.coords] if layout.is_scattered else layout.feature_axes
    field = grid[next(iter(layout.variables))]
    positions = [
        np.tile(grid[name].broadcast_like(field).values.ravel(), layout.shape[0])
        for name in names
        if name not in layout.periodic
    ]
    return windows(np.array(positions).reshape(-1, field.size * layout.shape[0]), count)


def _validation_energy(data: FlowDataModule, modes: np.ndarray) -> float:
    basis, sums = torch.from_numpy(modes), []
    for x in data.samples.pieces(data.rows(VAL)):
        rebuilt = x.nan_to_num(0).flatten(1) @ basis.T @ basis
        sums.append(torch.stack([sum_of_squares(x.flatten(1) - rebuilt), sum_of_squares(x)]))
    return energy_percent(*torch.cat(sums, 1).numpy())


def choose_basis(
    data: FlowDataModule, latent_dim: int, modes: int, window_count: int | str
) -> tuple[Tensor, int]:
    """The basis (mode, feature), and its number of windows along the longest axis; 1 is plain POD.

    With `auto`, the number grows for as long as the first `latent_dim` modes gain on val.
    """
    modes = max(whole_number("network.modes", modes, 1), 2 * latent_dim)
    if window_count == 1:
        return torch.from_numpy(training_pod(data, latent_dim, modes).modes[:modes]), 1
    pod = training_pod(data, latent_dim, max(modes, COVARIANCE_MODES))
    if window_count != "auto":
        count = whole_number("network.windows", window_count, 1, WINDOW_COUNTS[-1])
        return torch.from_numpy(localised_pod(pod, _tapers(data, count), modes, latent_dim)), count
    best, best_count = pod.modes[:modes], 1
    best_energy = _validation_energy(data, best[:latent_dim])
    for count in WINDOW_COUNTS:
        tapers = _tapers(data, count)
        if not 1 < len(tapers) <= MAX_WINDOWS:
            break
        basis = localised_pod(pod, tapers, modes, latent_dim)
        energy = _validation_energy(data, basis[:latent_dim])
        if energy <= best_energy:
            break
        best, best_count, best_energy = basis, count, energy
    return torch.from_numpy(best), best_count
