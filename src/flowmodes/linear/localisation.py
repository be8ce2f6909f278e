"""POD of a localised covariance, which carries over to new snapshots better than plain POD.

In a short record, distant points correlate by chance, and POD builds that into its modes. Fading
the covariance with distance removes it, as ensemble weather forecasts do.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from flowmodes.linear.pod import Pod, pod_of_blocks

# A window's standard deviation, in window spacings.
WINDOW_WIDTH = 0.7


def windows(positions: np.ndarray, count: int) -> np.ndarray:
    """Smooth windows (window, point) over `positions` (axis, point); their squares sum to one.

    There are `count` along the longest axis, and as many along the others as keeps them round.
    """
    spacing = np.ptp(positions, axis=1).max(initial=0) / count
    factors = []
    for axis in positions if spacing else []:
        number = max(1, round(np.ptp(axis) / spacing))
        centres = axis.min() + (np.arange(number) + 0.5) * np.ptp(axis) / number
        bumps = np.exp(-0.5 * ((axis - centres[:, None]) / (WINDOW_WIDTH * spacing)) ** 2)
        factors.append(bumps / np.linalg.norm(bumps, axis=0))
    whole = np.ones(positions.shape[1])
    return np.array(
        [np.prod([whole, *each], axis=0) for each in itertools.product(*factors)], np.float32
    )


def localised_pod(pod: Pod, tapers: np.ndarray, count: int, exact: int) -> np.ndarray:
    """Leading eigenvectors (mode, feature) of Σₖ Gₖ C Gₖ.

    C is the covariance that `pod` holds, and Gₖ has window k of `tapers` on its diagonal.
    """
    root = pod.modes * np.sqrt(pod.energies[: len(pod.modes), None]).astype(np.float32)

    def blocks() -> Iterator[np.ndarray]:
        return (root * taper for taper in tapers)

    shape = len(root) * len(tapers), root.shape[1]
    return pod_of_blocks(blocks, shape, count, exact=exact, fits=False, spectrum=False).modes
