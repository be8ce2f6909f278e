"""What a fine-tuned model remembers of the run that it began from."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.samples import spread_evenly
from flowmodes.data.splits import SPLITS, TRAIN, VAL
from flowmodes.metrics.energy import sum_of_squares
from flowmodes.models.decomposition import Decomposition
from flowmodes.runs.case_scores import OwnMeans, by_split
from flowmodes.runs.folder import plain

COMPARED_SAMPLES = 2048


@torch.no_grad()
def origin_of(
    model: Decomposition, data: FlowDataModule, run: str, ranking: list[int]
) -> dict[str, Any]:
    """The old order of modes, and the old model's scores and some of its latents on `data`."""
    found: list[list[Tensor]] = []
    for x in data.samples.pieces(np.arange(data.samples.edges[-1]), model.piece_size(data)):
        latents = model.encode(x)
        found.append([latents, sum_of_squares(x - model.decode(latents), 2), sum_of_squares(x)])
    latents, error, energy = map(torch.cat, zip(*found, strict=True))
    before = by_split(error.numpy(), energy.numpy(), {n: data.rows(s) for n, s in SPLITS.items()})
    before["own_mean"] = OwnMeans(data).by_split(error.numpy())
    rows = torch.from_numpy(spread_evenly(data.rows(TRAIN, VAL), COMPARED_SAMPLES))
    old = {"rows": rows, "latents": latents[rows]}
    return {"run": run, "ranking": ranking, "before": plain(before)} | old


def since_origin(origin: dict[str, Any], latents: Tensor, ranking: list[int]) -> dict[str, Any]:
    """The entry `init` of metrics.json. `latents` are the new ones of every sample."""
    old, new = (z - z.mean(0) for z in (origin["latents"], latents[origin["rows"]]))
    correlation = 100 * (old * new).sum(0) / (old.norm(dim=0) * new.norm(dim=0))
    return {
        "run": origin["run"],
        "before": origin["before"],
        "latent_correlation": correlation[ranking].tolist(),
    }
