"""One pass over the record that scores a fitted model, and POD beside it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.analysis.pod import SPARE_MODES, training_pod
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.metrics.energy import energy_percent, sum_of_squares
from flowmodes.models.decomposition import Decomposition
from flowmodes.models.pod import PodModel
from flowmodes.runs.process import changed


@dataclass(frozen=True)
class Scored:
    """One model's results for every sample of the record."""

    model: Decomposition
    latents: Tensor  # (sample, latent), in the model's own order
    error: np.ndarray  # (sample, channel)
    ranking: list[int]
    ranked: list[float]  # E_k on train and val with the first 1, 2, ... of the ranking


@dataclass(frozen=True)
class Evaluation:
    energy: np.ndarray  # (sample, channel)
    ours: Scored
    pod: Scored
    coefficients: np.ndarray  # (sample, mode): the leading POD coefficients, unscaled


@contextmanager
def _without_tf32(model: Decomposition) -> Iterator[None]:
    """On a GPU, it would cost the scores their float32 accuracy."""
    cudnn: Any = torch.backends.cudnn
    with changed(cudnn.conv, "fp32_precision", "ieee") if model.on_gpu else nullcontext():
        yield


@torch.no_grad()
def evaluate(model: Decomposition, data: FlowDataModule) -> Evaluation:
    seen, d = data.rows(TRAIN, VAL), model.latent_dim
    pod = training_pod(data, d)
    baseline = PodModel(data.layout, d).use(pod)
    spare = torch.from_numpy(pod.modes[: max(d, SPARE_MODES)])
    count, start = len(data.survey.empty), 0
    found: dict[object, Tensor] = {}

    def keep(key: object, values: Tensor) -> None:
        # Into one array each: small ones left among the large blocks would fragment the heap.
        if key not in found:
            found[key] = torch.empty(count, values.shape[1])
        found[key][start : start + len(values)] = values

    def scored(each: Decomposition) -> Scored:
        latents = found[each, "latents"]
        if (each, "prefixes") in found:
            total, errors = (
                found["energy"].numpy()[seen].sum(1),
                found[each, "prefixes"].numpy()[seen],
            )
            ranking = list(range(each.latent_dim))
            ranked = [energy_percent(error, total) for error in errors.T]
        else:
            ranking, ranked = each.rank(data, seen, latents[seen].to(each.device))
        return Scored(each, latents, found[each, "error"].numpy(), ranking, ranked)

    with _without_tf32(model):
        for piece in data.samples.pieces(np.arange(count), model.piece_size(data)):
            keep("energy", sum_of_squares(piece, 2))
            keep("coefficients", piece.nan_to_num(0).flatten(1) @ spare.T)
            for each in (model, baseline):
                x = piece.to(each.device)
                latents = each.encode(x)
                keep((each, "latents"), latents)
                keep((each, "error"), sum_of_squares(x - each.decode(latents), 2))
                if (errors := each.prefix_errors(x, latents)) is not None:
                    keep((each, "prefixes"), errors)
            start += len(piece)
        ours, beside = scored(model), scored(baseline)
    return Evaluation(found["energy"].numpy(), ours, beside, found["coefficients"].numpy())
