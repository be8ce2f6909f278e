"""Scores a fitted model on every sample of the record, and POD beside it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from flowmodes.analysis.halves import Halves
from flowmodes.analysis.pod import SPARE_MODES, training_pod
from flowmodes.analysis.statistics import Statistics, Sums
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import TEST, TRAIN, VAL
from flowmodes.metrics.energy import energy_percent, sum_of_squares
from flowmodes.metrics.scoring import energies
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
    ranked_test: list[float]


@dataclass(frozen=True)
class Evaluation:
    energy: np.ndarray  # (sample, channel)
    ours: Scored
    pod: Scored
    coefficients: np.ndarray  # (sample, mode): the leading POD coefficients, unscaled
    statistics: xr.Dataset  # stresses, spectra and the overlap of the record's halves


@contextmanager
def _without_tf32(model: Decomposition) -> Iterator[None]:
    """On a GPU, it would cost the scores their float32 accuracy."""
    cudnn: Any = torch.backends.cudnn
    with changed(cudnn.conv, "fp32_precision", "ieee") if model.on_gpu else nullcontext():
        yield


class _Pass:
    """Gathers results for every sample of the record."""

    def __init__(self, data: FlowDataModule, own_means: bool) -> None:
        self.data, self.found = data, dict[object, Tensor]()
        self.statistics, self.halves = Statistics(data, own_means), Halves(data)
        self.truth, self.sums = Sums(self.statistics), dict[Decomposition, Sums]()

    def run(self, models: list[Decomposition], spare: Tensor) -> None:
        count, start, first = len(self.data.survey.empty), 0, not self.found
        self.sums |= {model: Sums(self.statistics) for model in models}

        def keep(key: object, values: Tensor) -> None:
            # Into one array each: small ones left among the large blocks would fragment the heap.
            if key not in self.found:
                self.found[key] = torch.empty(count, values.shape[1])
            self.found[key][start : start + len(values)] = values

        for piece in self.data.samples.pieces(np.arange(count), models[0].piece_size(self.data)):
            if first:
                keep("energy", sum_of_squares(piece, 2))
                keep("coefficients", piece.nan_to_num(0).flatten(1) @ spare.T)
                self.truth.add(start, piece, piece)
                self.halves.add(start, piece)
            for model in models:
                x = piece.to(model.device)
                latents = model.encode(x)
                keep((model, "latents"), latents)
                rebuilt = model.decode(latents)
                keep((model, "error"), sum_of_squares(x - rebuilt, 2))
                self.sums[model].add(start, rebuilt, piece)
                if (errors := model.prefix_errors(x, latents)) is not None:
                    keep((model, "prefixes"), errors)
            start += len(piece)

    def scored(self, model: Decomposition) -> Scored:
        data, latents = self.data, self.found[model, "latents"]
        seen, test = data.rows(TRAIN, VAL), data.rows(TEST)
        if (model, "prefixes") in self.found:
            energy, errors = self.found["energy"].numpy(), self.found[model, "prefixes"].numpy()
            ranking = list(range(model.latent_dim))
            ranked, later = (
                [energy_percent(error, energy[rows].sum(1)) for error in errors[rows].T]
                for rows in (seen, test)
            )
        else:
            ranking, ranked = model.rank(data, seen, latents[seen].to(model.device))
            prefixes = [ranking[: q + 1] for q in range(len(ranking))]
            later = energies(model.scoring(data, test), latents[test].to(model.device), prefixes)
        return Scored(model, latents, self.found[model, "error"].numpy(), ranking, ranked, later)


def has_own_means(model: Decomposition, data: FlowDataModule) -> bool:
    """Whether the run's mean is not the data's own: it has several cases, or was fine-tuned."""
    return bool(all(data.study.cases) or model.origin)


@torch.no_grad()
def evaluate(model: Decomposition, data: FlowDataModule) -> Evaluation:
    """POD gets as many modes as the model has active latents."""
    d, record = model.latent_dim, _Pass(data, has_own_means(model, data))
    pod = training_pod(data, d)
    baseline = PodModel(data.layout, d).use(pod)
    spare = torch.from_numpy(pod.modes[: max(d, SPARE_MODES)])
    with _without_tf32(model):
        record.run([model, baseline], spare)
        ours = record.scored(model)
    if (active := int(model.active(ours.latents[data.rows(TRAIN, VAL)]).sum())) < d:
        baseline = PodModel(data.layout, max(active, 1)).use(pod)
        record.run([baseline], spare)
    energy, coefficients = (record.found[key].numpy() for key in ("energy", "coefficients"))
    statistics = record.statistics.result([record.truth, record.sums[model], record.sums[baseline]])
    statistics.update(record.halves.result())
    return Evaluation(energy, ours, record.scored(baseline), coefficients, statistics)
