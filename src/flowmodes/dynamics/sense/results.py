"""Scores the estimator beside linear stochastic estimation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import SPLITS, TEST
from flowmodes.dynamics.fitted import save_results
from flowmodes.dynamics.sense.model import SensorModel
from flowmodes.metrics.cases import rows_by_case
from flowmodes.metrics.energy import sum_of_squares
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.scoring import both_energies
from flowmodes.settings import Config

Method = Callable[[np.ndarray], Tensor]  # the samples that it estimates for some rows


@dataclass(frozen=True)
class Errors:
    by_row: np.ndarray
    by_point: Tensor  # the root mean square, as a sample


def _errors(method: Method, data: FlowDataModule, rows: np.ndarray, piece: int) -> Errors:
    by_row, done = np.zeros(len(rows), np.float32), 0
    squares, count = torch.zeros(2, *data.layout.shape)
    for x in data.samples.pieces(rows, piece):
        part, done = slice(done, done + len(x)), done + len(x)
        error = x - method(rows[part])
        by_row[part] = sum_of_squares(error)
        squares, count = squares + error.square().nansum(0), count + error.isfinite().sum(0)
    return Errors(by_row, (squares / count).sqrt())


@torch.no_grad()
def write_results(
    model: SensorModel, data: FlowDataModule, config: Config, draft: RunFolder, seconds: float
) -> None:
    model.cpu().eval()
    timeline, layout, energy = model.timeline, data.layout, model.scored_energy(data)
    clean = model.scaled(model.signals(data)[0])
    noisy = model.noisy(clean)

    def using(estimate: Callable[[Tensor], Tensor], signals: Tensor) -> Method:
        return lambda rows: estimate(timeline.windows(signals, rows, model.memory))

    methods = {
        "ours": using(model.estimate, noisy),
        "linear": using(model.estimate_linearly, noisy),
        "without_noise": using(model.estimate, clean),
    }
    blank = dict.fromkeys(("val", "test"))
    found: Any = {name: {"E_k": dict(blank), "E_k_pooled": dict(blank)} for name in methods}
    for split in ("val", "test") if model.scored_split == TEST else ("val",):
        rows = model.ends(data, SPLITS[split])
        errors = {name: _errors(each, data, rows, model.piece) for name, each in methods.items()}
        for name, scores in found.items():
            for key, value in both_energies(errors[name].by_row, energy[rows]).items():
                scores[key][split] = value

    # `rows` and `errors` are now those of the scored split.
    metrics: Any = {"sensors": model.probes.described(), "noise": model.sensors.noise}
    metrics |= {"history": model.memory, **found.pop("ours"), **found}
    # A single profile may have next to no energy, which spoils a mean of ratios.
    metrics["judged_by"] = "E_k_pooled" if layout.is_profiles else "E_k"
    for case, own in rows_by_case(rows, data.study.cases, timeline.per_time).items():
        if case and len(own):
            ours, linear = (
                both_energies(errors[name].by_row[np.searchsorted(rows, own)], energy[own])
                for name in ("ours", "linear")
            )
            metrics.setdefault("cases", {})[case] = ours | {"linear": linear}

    middle = rows[[len(rows) // 2]]
    fields = {
        "rms": _errors(lambda _: torch.zeros(()), data, rows, model.piece).by_point,
        "error": errors["ours"].by_point,
        "linear_error": errors["linear"].by_point,
        "example": data.samples.take(middle)[0],
        "estimate": methods["ours"](middle)[0],
        "linear_estimate": methods["linear"](middle)[0],
    }
    stacked = data.survey.scaling.fluctuation(torch.stack(list(fields.values())))
    scores = layout.label(stacked.numpy(), ["shown"], "field_").assign_coords(shown=list(fields))
    times, place = np.unique(rows // timeline.per_time, return_inverse=True)
    whole = np.bincount(place, energy[rows])
    for key, name in (("E_k", "ours"), ("linear_E_k", "linear")):
        lost = np.bincount(place, errors[name].by_row) / np.where(whole > 0, whole, np.nan)
        scores[key] = xr.Variable("time", 100 * (1 - lost))
    scores = scores.assign_coords({key: coord[times] for key, coord in data.study.coords.items()})
    save_results(model, config, draft, seconds, metrics, scores)
