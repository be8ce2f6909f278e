"""Steps 3 to 5 of Wu and He: drop the noise modes, refit the others, and sort them by height."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from flowmodes.linear.pod import Pod
from flowmodes.metrics.wall import height_and_size, local_share


@dataclass(frozen=True)
class Refit:
    """The modes that are kept, and their coefficients s′ = samples @ analysis.T."""

    kept: np.ndarray  # (mode,): which of the sources, in their new order
    analysis: np.ndarray  # (mode, feature)
    variance: float  # the largest of any s′; the sources themselves have 1
    error: float  # the largest ε(y), as a fraction


@dataclass(frozen=True)
class Profiles:
    """A record of profiles, described by its whole POD. Features are (variable, y), flattened."""

    pod: Pod
    weight: np.ndarray  # (variable, y): samples hold the square root of this as a factor
    distance: np.ndarray
    families: list[list[int]]

    @cached_property
    def _root(self) -> np.ndarray:
        """(component, feature): its Gram matrix is the covariance of the samples."""
        return self.pod.modes * np.sqrt(self.pod.energies[: len(self.pod.modes), None])

    @cached_property
    def _energy(self) -> np.ndarray:
        return np.square(self._root).sum(0).reshape(self.weight.shape)

    def _largest_share(self, energy: np.ndarray) -> np.ndarray:
        energy = energy.reshape(-1, *self.weight.shape)
        return np.nanmax(local_share(energy, self._energy, self.families), -1)

    def rho(self, modes: np.ndarray) -> np.ndarray:
        """(mode,): the largest share of the local energy that each mode holds."""
        return self._largest_share(modes**2)

    def by_height(self, modes: np.ndarray) -> np.ndarray:
        energy = np.square(modes).reshape(-1, *self.weight.shape).sum(1)
        return np.argsort(height_and_size(energy, self.distance)[0], kind="stable")

    def refit(self, modes: np.ndarray, min_rho: float, relative: bool) -> Refit:
        """s′ = N⁺u, with u in its own units or, if `relative`, over its rms at each height."""
        kept = np.flatnonzero(self.rho(modes) >= min_rho)
        if not len(kept):
            return Refit(kept, modes[kept], np.inf, 1.0)
        kept = kept[self.by_height(modes[kept])]
        squared_unit = self.weight.copy()
        for family in self.families if relative else []:
            squared_unit[family] = self._energy[family].sum(0) * (self.weight[family] > 0)
        divisor = np.sqrt(np.where(squared_unit > 0, squared_unit, np.inf)).ravel()
        analysis = linalg.pinv(modes[kept] / divisor).T / divisor
        sources = self._root @ analysis.T
        error = np.square(self._root - sources @ modes[kept]).sum(0)
        variance = np.square(sources).sum(0).max()
        return Refit(kept, analysis, float(variance), float(self._largest_share(error)[0]))
