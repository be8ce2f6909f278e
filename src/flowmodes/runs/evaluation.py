"""One pass over the record that scores a fitted model, and POD beside it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flowmodes.analysis.pod import SPARE_MODES, training_pod
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.metrics.energy import energy_percent, sum_of_squares
from flowmodes.models.autoencoder import Autoencoder
from flowmodes.models.decomposition import Decomposition
from flowmodes.models.linear import LinearModel
from flowmodes.models.pod import PodModel
from flowmodes.models.scoring import rank_latents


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


def _piece_size(model: Decomposition, data: FlowDataModule) -> int | None:
    """A CNN's activations are far larger than its input, so it takes a batch at a time."""
    convolutional = isinstance(model, Autoencoder) and model.basis is None
    return data.val_dataloader().size if convolutional else None


def _finalise(model: Autoencoder, data: FlowDataModule, rows: np.ndarray) -> None:
    if type(model).finalise is not Decomposition.finalise:
        pieces = model.training_data(data).samples.pieces(rows, _piece_size(model, data))
        model.finalise(torch.cat([model.embed(model.filled(x.to(model.device))) for x in pieces]))


def _rank(
    model: Autoencoder, data: FlowDataModule, rows: np.ndarray, latents: Tensor
) -> tuple[list[int], list[float]]:
    # POD coefficients give the full field's E_k, unless values are missing from it.
    samples, decode = (
        (data.samples, model.decode)
        if data.samples.gaps
        else (model.training_data(data).samples, model.rebuild)
    )
    size = _piece_size(model, data)
    chosen = latents[rows].to(model.device)
    return rank_latents(decode, lambda: samples.pieces(rows, size), chosen, model.ranked)


@torch.no_grad()
def evaluate(model: Decomposition, data: FlowDataModule) -> Evaluation:
    seen, d = data.rows(TRAIN, VAL), model.latent_dim
    pod = training_pod(data, d)
    baseline = model if isinstance(model, PodModel) else PodModel(data.layout, d).use(pod)
    spare = torch.from_numpy(pod.modes[: max(d, SPARE_MODES)])
    if isinstance(model, Autoencoder):
        _finalise(model, data, seen)

    models = list(dict.fromkeys([model, baseline]))
    count, start = len(data.survey.empty), 0
    found: dict[object, Tensor] = {}

    def keep(key: object, values: Tensor) -> None:
        # Into one array each: small ones left among the large blocks would fragment the heap.
        if key not in found:
            found[key] = torch.empty(count, values.shape[1])
        found[key][start : start + len(values)] = values

    for piece in data.samples.pieces(np.arange(count), _piece_size(model, data)):
        keep("energy", sum_of_squares(piece, 2))
        keep("coefficients", piece.nan_to_num(0).flatten(1) @ spare.T)
        for each in models:
            x = piece.to(each.device) if isinstance(each, Autoencoder) else piece
            latents = each.encode(x)
            keep((each, "latents"), latents)
            keep((each, "error"), sum_of_squares(x - each.decode(latents), 2))
            if isinstance(each, LinearModel):
                keep((each, "leading"), each.leading_errors(x, latents))
        start += len(piece)
    energy = found["energy"].numpy()

    def scored(each: Decomposition) -> Scored:
        latents = found[each, "latents"]
        if isinstance(each, Autoencoder):
            ranking, ranked = _rank(each, data, seen, latents)
        else:
            total, errors = energy[seen].sum(1), found[each, "leading"].numpy()[seen]
            ranking = list(range(each.latent_dim))
            ranked = [energy_percent(error, total) for error in errors.T]
        return Scored(each, latents, found[each, "error"].numpy(), ranking, ranked)

    return Evaluation(energy, scored(model), scored(baseline), found["coefficients"].numpy())
