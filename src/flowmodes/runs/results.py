"""The content of metrics.json and modes.zarr."""

from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from flowmodes.analysis.pod import training_pod
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import SPLITS, TEST, TRAIN, VAL
from flowmodes.formats.upgrade import FORMAT_VERSION
from flowmodes.metrics.autocorrelation import autocorrelation, effective_count
from flowmodes.metrics.energy import counted, energy_percent
from flowmodes.metrics.independence import (
    chance_determinant,
    correlation_determinant,
    largest_distance_correlation,
    largest_maximal_correlation,
)
from flowmodes.metrics.waves import find_waves
from flowmodes.runs.case_scores import OwnMeans, by_split
from flowmodes.runs.evaluation import Evaluation, Scored, has_own_means
from flowmodes.runs.origin import since_origin


def _scores(scored: Scored, energy: np.ndarray, data: FlowDataModule) -> dict[str, Any]:
    rows = {name: data.rows(split) for name, split in SPLITS.items()}

    latents = scored.latents[data.rows(TRAIN, VAL)]
    active = scored.model.active(latents).numpy()
    scores = {
        "active": int(active.sum()),
        **by_split(scored.error, energy.sum(1), rows),
        "det_R": correlation_determinant(latents[:, latents.any(0)].numpy()),
        "det_R_active": correlation_determinant(latents.numpy()[:, active]),
        "distance_correlation": largest_distance_correlation(latents.numpy()[:, active]),
        "maximal_correlation": largest_maximal_correlation(latents.numpy()[:, active]),
        "ranking": scored.ranking,
        "E_k_ranked": scored.ranked,
        "E_k_ranked_test": scored.ranked_test,
    }
    shares = (
        100 * energy[rows["train"]].sum(0, dtype=float) / energy[rows["train"]].sum(dtype=float)
    )
    scores["variables"] = {
        name: {
            "energy_percent": float(shares[c]),
            **by_split(scored.error[:, [c]], energy[:, c], rows),
        }
        for c, name in enumerate(data.layout.variables)
    }
    return scores


def _leading_pod_on_test(found: Evaluation, data: FlowDataModule) -> list[float]:
    """POD's E_k with 1, 2, ... modes, beyond the active count too."""
    if data.survey.missing:  # a snapshot's energy is then not the sum over its modes
        return found.pod.ranked_test
    energy, squares = found.energy[data.rows(TEST)].sum(1), found.coefficients[data.rows(TEST)] ** 2
    return [energy_percent(energy - kept, energy) for kept in squares.cumsum(1).T]


def summarise(found: Evaluation, data: FlowDataModule) -> dict[str, Any]:
    """The scores of the model and of POD, and what is needed to judge them."""
    layout, empty = data.layout, data.survey.empty.numpy()
    per_time = layout.samples_per_time
    coefficients = np.where(empty[:, None], 0, found.coefficients)
    correlation = autocorrelation(*data.fitted_series(coefficients))
    independent = effective_count(correlation)
    energy = found.energy.sum(1)
    ours, pod = (_scores(each, found.energy, data) for each in (found.ours, found.pod))
    if has_own_means(found.ours.model, data):
        means = OwnMeans(data)
        ours["own_mean"], pod["own_mean"] = map(means.by_split, (found.ours.error, found.pod.error))
    if all(data.study.cases):
        ours["cases"] = means.by_case(found.ours.error, found.pod.error)
    if found.ours.model.origin:
        ours["init"] = since_origin(found.ours.model.origin, found.ours.latents, found.ours.ranking)
    return {
        "latent_dim": found.ours.model.latent_dim,
        **ours,
        "det_R_chance": chance_determinant(independent * per_time, ours["active"]),
        "pod": {"latent_dim": found.pod.model.latent_dim, **pod},
        "pod_E_k_leading_test": _leading_pod_on_test(found, data),
        "data": {
            "split": "blocked" if data.study.blocked else "random",
            "profiles": layout.is_profiles,
            "snapshots": {n: len(np.unique(data.rows(s) // per_time)) for n, s in SPLITS.items()},
            "independent_snapshots": independent,
            "successive_correlation": float(correlation[1]),
            "missing_values": data.survey.missing,
            "missing_samples": int(empty.sum()),
            "quiet_samples": sum(
                int((~counted(energy[data.rows(s)])).sum()) for s in SPLITS.values()
            ),
            "masked_points": int((~data.survey.scaling.valid).sum()),
            "symmetries": data.symmetries.summary(),
        },
    }


def wave_figures(modes: xr.Dataset) -> dict[str, Any]:
    """What the printed summary needs of a `modes_dataset`."""
    if "peak_frequency" not in modes.data_vars:
        return {}
    waves = {name: modes[name].values.tolist() for name in ("peak_frequency", "partner")}
    return {"waves": waves | {"units": modes["peak_frequency"].attrs.get("units", "")}}


@torch.no_grad()
def ranked_modes(scored: Scored, data: FlowDataModule) -> Tensor:
    """(mode, channel, *features), in rank order and in the user's units."""
    modes = scored.model.spatial_modes(scored.latents[data.rows(TRAIN)])
    return data.survey.scaling.fluctuation(modes[scored.ranking])


@torch.no_grad()
def modes_dataset(found: Evaluation, data: FlowDataModule) -> xr.Dataset:
    """Modes, mean and latents, with what a report needs when the store is not at hand."""
    layout, scaling, ours = data.layout, data.survey.scaling, found.ours
    pod = training_pod(data, ours.model.latent_dim)
    sample_dims = ["time", *layout.sample_axes]

    def per_sample(values: np.ndarray, *trailing: str) -> tuple[list[str], np.ndarray]:
        shape = len(data.split), *layout.sample_shape, *values.shape[1:]
        # A sample that was left out has no results.
        known = np.where(data.survey.empty.numpy(), np.nan, values.T).T
        return [*sample_dims, *trailing], known.reshape(shape)

    def fields(prefix: str, values: Tensor, *leading: str) -> xr.Dataset:
        return layout.label(values.numpy(), leading, f"{prefix}_")

    energy = found.energy.sum(1)
    divisor = np.where(counted(energy), energy, np.nan)
    # The middle sample of each split, which is no kinder to the model than any other.
    examples = {n: rows[len(rows) // 2] for n, s in SPLITS.items() if len(rows := data.rows(s))}
    snapshots = torch.cat([data.samples.take(np.array([row])) for row in examples.values()])

    def rebuilt(scored: Scored) -> Tensor:
        return scaling.fluctuation(scored.model.decode(scored.latents[list(examples.values())]))

    series = xr.Dataset(
        {
            "latents": per_sample(ours.latents[:, ours.ranking].numpy(), "mode"),
            "split": (
                "time",
                data.split,
                {"flag_values": [0, 1, 2, 3], "flag_meanings": "train val test gap"},
            ),
            "active": (
                "mode",
                ours.model.active(ours.latents[data.rows(TRAIN, VAL)])[ours.ranking].numpy(),
            ),
            "energy": per_sample(energy / np.float32(pod.total)),
            "E_k": per_sample(100 * (1 - ours.error.sum(1) / divisor)),
            "pod_E_k": per_sample(100 * (1 - found.pod.error.sum(1) / divisor)),
            "pod_coefficients": per_sample(
                found.coefficients / np.float32(pod.total**0.5), "pod_rank"
            ),
            "pod_energy_percent": ("spectrum", 100 * pod.energies / pod.total),
            "weight": (layout.feature_axes, scaling.weight.amax(0).numpy()),
        },
        coords={
            **data.study.coords,
            "mode": np.arange(1, ours.model.latent_dim + 1),
            "pod_mode": np.arange(1, found.pod.model.latent_dim + 1),
            "split_of_example": ("example", [SPLITS[name] for name in examples]),
            "index_of_example": (
                "example",
                np.array(list(examples.values())) // layout.samples_per_time,
            ),
            **layout.coordinates(layout.sample_axes),
        },
        attrs={
            "format_version": FORMAT_VERSION,
            "variables": list(layout.variables),
            "velocity_components": [list(each) for each in layout.components.items()],
        },
    )
    parts = [
        fields("mean", scaling.mean),
        fields("mode", ranked_modes(ours, data), "mode"),
        fields("pod_mode", ranked_modes(found.pod, data), "pod_mode"),
        fields("example", scaling.fluctuation(snapshots), "example"),
        fields("reconstruction", rebuilt(ours), "example"),
        fields("pod_reconstruction", rebuilt(found.pod), "example"),
    ]
    if layout.stations is not None:
        means = (layout.station_offsets() + layout.label(scaling.mean.numpy())).items()
        parts.append(xr.Dataset({f"station_mean_{name}": mean for name, mean in means}))
    # In a run of format 1, the store's own extra coordinates may have the names of results.
    parts = [part.drop_vars(list(series.data_vars), errors="ignore") for part in parts]
    modes = xr.merge([series, *parts], compat="override", join="exact", combine_attrs="override")
    for more in (found.statistics, find_waves(modes).drop_vars("mode")):
        if not set(more.variables) & set(modes.variables):
            modes.update(more)
    return modes
