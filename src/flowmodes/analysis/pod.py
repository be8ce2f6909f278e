"""The POD of a record's training samples."""

import math
from typing import Any

import torch

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import TRAIN
from flowmodes.linear.pod import DIRECT_SIZE, Pod, pod_of_blocks

# Every POD has this many modes, so that one serves all the jobs of a sweep and their reports.
EXACT_MODES, SPARE_MODES = 10, 20


def training_pod(data: FlowDataModule, exact: int, count: int = 0) -> Pod:
    """The POD of the training samples: `count` modes or more, of which `exact` are converged.

    There are fewer if the data's rank is lower.
    """
    exact = max(exact, EXACT_MODES)
    count = max(count, exact, SPARE_MODES)
    shape = len(data.rows(TRAIN)) * data.copies, math.prod(data.layout.shape)

    def compute() -> dict[str, Any]:
        fits = 4 * math.prod(shape) <= data.budget
        # The method of snapshots wants one matrix.
        size = shape[0] if fits and shape[0] < min(shape[1], DIRECT_SIZE) else None
        pod = pod_of_blocks(
            lambda: (block.numpy() for block in data.training_matrix(size)),
            shape,
            count,
            exact=exact,
            fits=fits,
            spectrum=True,
        )
        modes, energies = torch.tensor(pod.modes), torch.tensor(pod.energies).double()
        asked = {"exact": exact, "count": count}
        return asked | {"modes": modes, "energies": energies, "total": float(pod.total)}

    kept = data.cache.kept.values()
    enough = (pod for pod in kept if pod.get("exact", 0) >= exact and pod["count"] >= count)
    found = next(enough, None) or data.cache.get(f"pod-{exact}-{count}", compute)
    return Pod(found["modes"].numpy(), found["energies"].numpy(), found["total"])
