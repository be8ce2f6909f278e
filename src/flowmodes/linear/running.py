"""The leading POD modes of samples that are seen only once."""

import numpy as np

from flowmodes.linear.pod import pod_of_matrix

KEPT, ROWS = 24, 128
# Samples up to this size go through their covariance, which pays only for many rows at a time.
SMALL, SMALL_ROWS = 768, 8192


class RunningPod:
    """Holds a few rows. Whenever they are full, their leading modes stand in for them all.

    That is Brand's incremental SVD. It is exact for data of rank `KEPT` or less, and its modes are
    always made of the samples that it was given.
    """

    def __init__(self, samples: int, features: int) -> None:
        # One row is for the move of the mean.
        room = min(samples, ROWS if features > SMALL else SMALL_ROWS) + 1
        self._rows = np.empty((room, features), np.float32)
        self._kept, self._filled, self._count, self._mean = 0, 0, 0, np.zeros(features, np.float32)

    def add(self, block: np.ndarray) -> None:
        """Take samples (sample, feature)."""
        while len(block):
            if self._filled == len(self._rows) - 1:
                self._shrink()
            part, block = np.split(block, [len(self._rows) - 1 - self._filled])
            self._rows[self._filled : self._filled + len(part)] = part
            self._filled += len(part)

    def _shrink(self) -> tuple[np.ndarray, np.ndarray]:
        new = self._rows[self._kept : self._filled]
        mean, count = new.mean(0), self._count + len(new)
        new -= mean
        # With this row, the sums of squares are those about the mean of all the samples so far.
        self._rows[self._filled] = (mean - self._mean) * np.sqrt(self._count * len(new) / count)
        self._mean += (mean - self._mean) * (len(new) / count)
        pod = pod_of_matrix(self._rows[: self._filled + 1], KEPT)
        sums = pod.energies[: len(pod.modes)] * (self._filled + 1)
        self._count, self._kept, self._filled = count, len(sums), len(sums)
        np.multiply(pod.modes, np.sqrt(sums, dtype="f4")[:, None], out=self._rows[: len(sums)])
        return sums / count, pod.modes

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """Falling energies about the samples' mean, and the modes as rows. Call it once."""
        found = self._shrink()
        del self._rows
        return found
