"""What the figures read from a run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
import xarray as xr

from flowmodes.checks import whole_number
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.cases import split_names
from flowmodes.metrics.reading import pod_metrics
from flowmodes.metrics.waves import find_waves
from flowmodes.names import counted, is_pod, model_name

MOST_MODES = 10
# Densities and correlations gain nothing visible from more.
MOST_SAMPLES = 200_000

T = TypeVar("T")


class Results(Protocol):
    """The content of modes.zarr and of metrics.json."""

    modes: xr.Dataset
    metrics: dict[str, Any]


class Fitted(Results, Protocol):
    history: list[dict[str, float]]

    def decode(self, latents: xr.DataArray, *, mean: bool) -> xr.Dataset: ...


@dataclass
class Saved:
    """Results without their model."""

    modes: xr.Dataset
    metrics: dict[str, Any]


Modes = int | Sequence[int] | None
Runs = Results | Sequence[Results] | Mapping[str, Results]


def variables(run: Results) -> list[str]:
    """The run's variables, the most energetic first."""
    shares = run.metrics["variables"]
    return sorted(shares, key=lambda name: -(shares[name]["energy_percent"] or 0))


def active_modes(run: Results) -> list[int]:
    """Their numbers, from 1."""
    return (np.flatnonzero(run.modes["active"].values) + 1).tolist()


def chosen_modes(modes: Modes, *runs: Results) -> list[int]:
    """Mode numbers, from 1. By default the first run's leading active ones, or else mode 1."""
    if modes is None:
        return active_modes(runs[0])[:MOST_MODES] or [1]
    count = max(run.modes.sizes["mode"] for run in runs)
    numbers = np.ravel(modes).tolist() or [None]
    return [whole_number("Each of `modes`", number, 1, count) for number in numbers]


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of them, evenly from the first to the last."""
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, count).round().astype(int))]


def mode_name(run: Results, number: int) -> str:
    return f"mode {number}" + ("" if run.modes["active"][number - 1] else ", inactive")


def with_count(name: str, metrics: dict[str, Any]) -> str:
    """Such as `POD, 2 modes`: a score says little without the number of modes behind it."""
    return f"{name}, {counted(metrics['active'])}"


def fitted_times(run: Results) -> np.ndarray:
    """The indices of the train and val snapshots."""
    return np.flatnonzero(np.isin(split_names(run.modes), ["train", "val"]))


def fitted_latents(run: Results) -> np.ndarray:
    """(sample, mode): the latents of train and val, on which the scores rest."""
    latents = run.modes["latents"].values[fitted_times(run)]
    samples = latents.reshape(-1, latents.shape[-1])
    samples = samples[~np.isnan(samples[:, 0])]
    if len(samples) > MOST_SAMPLES:
        samples = samples[np.random.default_rng(0).choice(len(samples), MOST_SAMPLES, False)]
    return samples.astype(np.float64)


def waves(run: Results) -> xr.Dataset:
    """What `find_waves` gives: as it was saved, or else from the latents."""
    return run.modes if "peak_frequency" in run.modes else find_waves(run.modes)


def wave_pairs(run: Results) -> list[tuple[int, int]]:
    """The numbers of the modes that pair up as travelling waves."""
    return [(a, int(b)) for a, b in enumerate(waves(run)["partner"].values, start=1) if a < b]


def pod_baseline(run: Results) -> Saved:
    """The POD that was fitted beside a run, as results of its own."""
    count = run.modes.sizes["pod_mode"]
    renamed = {
        f"pod_{kind}_{name}": f"{kind}_{name}"
        for kind in ("mode", "reconstruction")
        for name in variables(run)
    } | {"pod_coefficients": "latents"}
    kept = [*renamed, "split", "weight", *(f"example_{name}" for name in variables(run))]
    modes = run.modes[kept].isel(pod_rank=slice(count))
    modes["pod_coefficients"] = modes["pod_coefficients"].rename(pod_rank="pod_mode")
    modes = modes.rename(renamed | {"pod_mode": "mode"})
    modes["active"] = ("mode", np.ones(count, bool))
    return Saved(modes, pod_metrics(run.metrics))


def named(runs: Runs, with_pod: bool = False) -> dict[str, Results]:
    """The runs by name. `with_pod` adds the largest of their PODs, unless one of them is a POD."""
    if isinstance(runs, Mapping):
        found = {str(name): run for name, run in runs.items()}
    else:
        found = {}
        seen: Counter[str] = Counter()
        for run in _checked(runs if isinstance(runs, Sequence) else [runs]):
            seen[name := model_name(run.metrics)] += 1
            found[name if seen[name] == 1 else f"{name} ({seen[name]})"] = run
    checked = _checked(list(found.values()))
    if with_pod and not any(is_pod(run.metrics) for run in checked):
        largest = max(checked, key=lambda run: run.modes.sizes["pod_mode"])
        found.setdefault("POD", pod_baseline(largest))
    return found


def _checked(runs: Sequence[Results]) -> Sequence[Results]:
    if not runs or not all(hasattr(run, "metrics") for run in runs):
        raise FlowmodesError("Expected a run, as `flowmodes.fit` and `flowmodes.load` return.")
    return runs
