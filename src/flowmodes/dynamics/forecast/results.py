"""Scores the forecaster beside its controls, and lets it run free."""

from typing import Any

import numpy as np
import torch
import xarray as xr

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.samples import spread_evenly
from flowmodes.data.splits import VAL
from flowmodes.dynamics.fitted import save_results
from flowmodes.dynamics.forecast.model import VAL_STARTS, ForecastModel
from flowmodes.dynamics.forecast.skill import Method, Trial, horizon, pooled
from flowmodes.dynamics.windows import known_rows
from flowmodes.metrics.frequency import peak_frequencies
from flowmodes.runs.folder import RunFolder
from flowmodes.settings import Config

# The network is used if on val it outlasts the linear model, and its mean E_k is this far above.
# Where both are nearly perfect it may be as far below: only it holds a limit cycle's amplitude.
MARGIN, NEARLY_PERFECT = 1, 95
BEYOND_HORIZON = 1.4
# A longer record has longer leads to score, so starting from every snapshot would cost its square.
MOST_STARTS = 256
FREE_RUN_RECORDS, MOST_FREE_STEPS = 10, 100_000


def _better(leads: list[int], sums: dict[str, np.ndarray]) -> str:
    ours, linear = (pooled(sums[name].sum(0)) for name in ("network", "linear"))
    if (reach := horizon(leads, ours)) and reach <= (horizon(leads, linear) or np.inf):
        return "linear"
    margin = -MARGIN if np.nanmean(ours) >= NEARLY_PERFECT else MARGIN
    return "network" if np.nanmean(ours) >= np.nanmean(linear) + margin else "linear"


def _free_run(
    model: ForecastModel, data: FlowDataModule, start: int
) -> tuple[dict[str, Any], xr.Dataset]:
    """The forecaster's leading columns from row `start` on, beside those of that row's case.

    Those are the latents, or for the linear model as many POD coefficients.
    """
    timeline, chosen = model.timeline, model.chosen
    stepper = model.stepper(chosen["uses"])[0]
    rows = np.flatnonzero(timeline.case == timeline.case[start])
    rows = rows[start % timeline.per_time :: timeline.per_time]
    truth = model.states[0, rows, stepper.columns][:, : model.latent_dim]
    d, steps = truth.shape[1], min(FREE_RUN_RECORDS * len(truth), MOST_FREE_STEPS)
    past = timeline.windows(model.states[0], np.array([start - timeline.per_time]), stepper.history)
    free = stepper(past, range(1, steps + 1))[0, :, :d]
    known = truth[known_rows(truth)]
    figures = {
        "case": list(data.study.cases)[timeline.case[start]],
        "steps": steps,
        "variance_ratio": (free.var(0) / known.var(0)).tolist(),
        "range_ratio": float((free.abs().amax(0) / known.abs().amax(0)).max()),
    }
    for key, series in (("frequency", free), ("true_frequency", truth.nan_to_num(0))):
        peaks = peak_frequencies(series.T[:, None].double().numpy())
        figures[key] = (peaks / model.clock.step).tolist()
    centre = chosen["centre"][chosen["active"]] if chosen["uses"] == "network" else 0
    arrays = {
        "free_run": (("step", "mode"), (free + centre).numpy()),
        "latents": (("snapshot", "mode"), (truth + centre).numpy()),
    }
    return figures, xr.Dataset(arrays, {"mode": np.arange(1, d + 1)})


@torch.no_grad()
def write_results(
    model: ForecastModel, data: FlowDataModule, config: Config, draft: RunFolder, seconds: float
) -> None:
    model.cpu().eval()
    timeline, chosen, step = model.timeline, model.chosen, model.clock.step
    methods = {name: model.method(*model.stepper(name)) for name in ("network", "linear", "pod")}
    methods["persistence"] = Method(
        lambda ends, leads: data.samples.take(ends)[:, None].expand(-1, len(leads), *model.shape),
        lambda x: x.nan_to_num(0),
    )
    # Every method starts from the same snapshots.
    length = 1 + max(chosen[name]["history"] for name in ("network", "linear"))
    energy = model.scored_energy(data)
    starts = model.window_ends(model.states[:1], model.scored_split, length)
    starts = timeline.thinned(starts, MOST_STARTS)
    on_val = spread_evenly(model.window_ends(model.states[:1], VAL, length), VAL_STARTS)
    rivals = {name: methods[name] for name in ("network", "linear")}
    val_leads, val = Trial(data.samples, energy, timeline, on_val).curves(rivals)
    uses = chosen["uses"] = _better(val_leads, val)
    leads, sums = Trial(data.samples, energy, timeline, starts).curves(methods, BEYOND_HORIZON)
    times, val_times = ([float(f"{step * n:.12g}") for n in each] for each in (leads, val_leads))

    def scored(sums: np.ndarray) -> dict[str, Any]:
        curve = pooled(sums)
        return {"E_k": curve.tolist(), "horizon": horizon(times, curve)}

    def with_controls(sums: dict[str, np.ndarray]) -> dict[str, Any]:
        others = [name for name in sums if name != "network" or uses != "network"]
        return scored(sums[uses]) | {"controls": {name: scored(sums[name]) for name in others}}

    metrics = {"uses": uses, "history": chosen[uses]["history"], "starts": len(starts)}
    metrics["leap"] = chosen["network"]["leap"]
    metrics |= {"pod_modes": chosen["network"]["last"] - model.latent_dim, "lead_time": times}
    metrics |= with_controls({name: each.sum(0) for name, each in sums.items()})
    for name in ("linear", "pod"):
        size = {"modes": chosen[name]["last"] - chosen[name]["first"]}
        metrics["controls"][name] |= size | {"history": chosen[name]["history"]}
    metrics["horizon_at_least"] = {
        "test": (metrics["horizon"] or times[-1]) if model.scored_split != VAL else None,
        "val": horizon(val_times, pooled(val[uses].sum(0))) or val_times[-1],
    }
    if all(cases := list(data.study.cases)):
        metrics["cases"] = {
            cases[index]: with_controls({name: each[index] for name, each in sums.items()})
            for index in np.unique(timeline.case[starts])
        }
    metrics["free_run"], scores = _free_run(model, data, int(starts[0]))
    save_results(model, config, draft, seconds, metrics, scores)
