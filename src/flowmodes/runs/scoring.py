"""A finished run's scores on other snapshots, gathered block by block."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.data.alignment import Snapshots
from flowmodes.metrics.cases import rows_by_case
from flowmodes.metrics.energy import (
    energy_about_mean,
    energy_percent,
    pooled_energy_percent,
    sum_of_squares,
)
from flowmodes.runs.folder import plain


def both_energies(error: np.ndarray, energy: np.ndarray) -> dict[str, float]:
    return {
        "E_k": energy_percent(error, energy),
        "E_k_pooled": pooled_energy_percent(error, energy),
    }


class Scorer:
    """Is shown every sample of `snapshots` in turn. `pod` holds orthonormal modes as rows."""

    def __init__(self, snapshots: Snapshots, pod: Tensor) -> None:
        self.snapshots, self.pod, self._seen = snapshots, pod, 0
        samples = snapshots.samples
        # The energy, the model's error and POD's; NaN for a sample that is left out.
        self._sums = torch.empty(3, samples.edges[-1], samples.shape[0])

    def add(self, x: Tensor, rebuilt: Tensor, unusable: Tensor) -> None:
        linear = (x.nan_to_num(0).flatten(1) @ self.pod.T @ self.pod).view_as(x)
        sums = torch.stack([sum_of_squares(each, 2) for each in (x, x - rebuilt, x - linear)])
        sums[:, unusable] = torch.nan
        self._sums[:, self._seen : self._seen + len(x)] = sums
        self._seen += len(x)

    def scores(self) -> dict[str, Any]:
        snapshots, (energy, *errors) = self.snapshots, self._sums.numpy()
        per_time, used = snapshots.layout.samples_per_time, np.flatnonzero(~np.isnan(energy[:, 0]))
        cases = rows_by_case(used, snapshots.cases, per_time)
        own = np.zeros(len(energy), np.float32)
        for rows in cases.values():
            own[rows] = energy_about_mean(snapshots.samples.reread(rows))

        def of(error: np.ndarray) -> dict[str, Any]:
            variables = {
                name: both_energies(error[used, c], energy[used, c])
                for c, name in enumerate(snapshots.layout.variables)
            }
            return both_energies(error[used].sum(1), energy[used].sum(1)) | {
                "own_mean": both_energies(error[used].sum(1), own[used]),
                "variables": variables,
            }

        found = of(errors[0]) | {"pod": {"latent_dim": len(self.pod)} | of(errors[1])}
        for name, rows in cases.items() if all(cases) else ():
            ours, pod = (both_energies(error[rows].sum(1), own[rows]) for error in errors)
            found.setdefault("cases", {})[name] = ours | {"pod": pod}
        counts = {"snapshots": len(energy) // per_time, "missing_samples": len(energy) - len(used)}
        return plain(found | counts)
