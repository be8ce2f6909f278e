"""What a forecaster's scores mean, in the terminal and on its page."""

from functools import partial

import numpy as np

from flowmodes.dynamics.forecast.fitted import Forecaster
from flowmodes.dynamics.report import MOST_CASES, Metrics, latents_of, shared_cautions, whole_page
from flowmodes.names import counted, is_pod
from flowmodes.plots import prediction
from flowmodes.reporting.page import Page, Picture, Section
from flowmodes.reporting.scores import format_results
from flowmodes.reporting.sweep_summary import Rows
from flowmodes.reporting.text import figure
from flowmodes.runs.folder import RunFolder

SHOWN_LEADS = 5
CLEARLY = 1.1  # horizons within this factor differ no more than those of two seeds
VARIANCE_WITHIN = 0.25
MEANING = (
    "E_k is the share of the fluctuation energy that the predicted fields keep, pooled over all "
    "starts. The horizon is the first lead time at which it is under 50. Persistence repeats the "
    "last snapshot, and the linear model is the best on val of those on POD coefficients and "
    "their delays."
)


def _horizon(scores: Metrics, metrics: Metrics) -> str:
    if scores["horizon"] is not None:
        return f"{scores['horizon']:.4g}"
    scored = [t for t, e in zip(metrics["lead_time"], scores["E_k"], strict=True) if e is not None]
    return f"over {scored[-1]:.4g}"


def _tables(metrics: Metrics) -> list[Rows]:
    times, methods = metrics["lead_time"], prediction.named_forecasts(metrics)
    reach = times.index(metrics["horizon"] or times[-1])
    reach = min(max(reach, SHOWN_LEADS - 1), len(times) - 1)
    shown = sorted({*np.linspace(0, reach, SHOWN_LEADS).round().astype(int).tolist()})
    rows = [
        [f"E_k on {metrics['scored_on']} at lead", *(f"{times[i]:.4g}" for i in shown), "horizon"]
    ]
    for name, scores in methods.items():
        rows.append([name, *(figure(scores["E_k"][i]) for i in shown), _horizon(scores, metrics)])
    cases = [["horizon by case", *methods]]
    for name, case in list(metrics.get("cases", {}).items())[:MOST_CASES]:
        cases.append([name, *(_horizon(s, metrics) for s in (case, *case["controls"].values()))])
    return [rows, *[cases] * (len(cases) > 1)]


def _reach(scores: Metrics) -> float:
    return scores["horizon"] or np.inf


def _verdict(metrics: Metrics) -> list[str]:
    controls, units = metrics["controls"], f" {metrics['time_units']}".rstrip()
    linear, pod = controls["linear"], controls["pod"]
    state = latents_of(metrics)
    state += f" and {counted(metrics['pod_modes'], 'POD coefficient')}" * bool(metrics["pod_modes"])
    if metrics["uses"] == "linear":
        text = (
            f"The network on {state} forecasts no better than the linear model on val, so the "
            f"forecaster is the linear model. Its horizon is {_horizon(metrics, metrics)}{units}."
        )
    else:
        text = (
            f"From the last {counted(metrics['history'], 'snapshot')}, as {state}, the forecaster "
            f"has a horizon of {_horizon(metrics, metrics)}{units}. The linear model's is "
            f"{_horizon(linear, metrics)}."
        )
        if not is_pod(metrics["run"]) and (metrics["horizon"] or pod["horizon"]):
            ours, theirs = _reach(metrics), _reach(pod)
            effect = "helped" if ours > CLEARLY * theirs else "made no clear difference"
            effect = "did harm" if theirs > CLEARLY * ours else effect
            text += (
                f" The same network on {counted(pod['modes'], 'POD coefficient')} reaches "
                f"{_horizon(pod, metrics)}, so the run's latents {effect}."
            )
    return [text, MEANING]


def _cautions(metrics: Metrics) -> list[str]:
    found, controls = shared_cautions(metrics), metrics["controls"]
    if metrics["horizon"] == metrics["lead_time"][0]:
        found.append(
            "Nothing useful can be forecast: E_k is under 50 after one step. The flow may be "
            "random at this time step, or the record too short to hold its patterns."
        )
    if _reach(controls["persistence"]) > _reach(metrics):
        found.append("Repeating the last snapshot stays good for longer than the forecast does.")
    if _reach(controls["linear"]) > _reach(metrics):
        found.append("Val chose the network, but the linear model has the longer horizon on test.")
    ratios = np.array(metrics["free_run"]["variance_ratio"], float)
    if metrics["uses"] == "network" and np.abs(ratios - 1).max() > VARIANCE_WITHIN:
        found.append(
            f"In a long free run, the latents have {ratios.min():.2f} to {ratios.max():.2f} times "
            "their true variance, so do not take statistics from long forecasts."
        )
    return found


def printed(metrics: Metrics, folder: RunFolder) -> str:
    return format_results(_tables(metrics), [*_verdict(metrics), *_cautions(metrics)], folder)


def _free_run(forecaster: Forecaster) -> Section:
    free = forecaster.metrics["free_run"]
    rows = [["mode", "variance / true variance", "peak frequency", "true peak frequency"]]
    columns = (free[key] for key in ("variance_ratio", "frequency", "true_frequency"))
    for mode, values in enumerate(zip(*columns, strict=True), start=1):
        rows.append([str(mode), *("-" if v is None else f"{v:.4g}" for v in values)])
    if forecaster.metrics["uses"] == "network":
        series, aim = "latents", "but it should match its statistics"
    else:
        series, aim = "POD coefficients", "and a linear model usually fades to the mean flow"
    text = (
        f"The forecaster runs on its own for {free['steps']:,} snapshots"
        + f", from case {free['case']}" * bool(free["case"])
        + f". Beyond the horizon it cannot match the flow snapshot by snapshot, {aim}. The "
        f"{series} reach at most {free['range_ratio']:.2f} times their largest true values."
    )
    caption = (
        f"The spectra of the leading {series}, and the phase portrait of the first against "
        "others, in the free run and in the whole record."
    )
    picture: Picture = ("free_run", caption, partial(prediction.free_run, forecaster))
    return Section("Free run", [text], tables=[rows[: MOST_CASES + 1]], figures=[picture])


def page(forecaster: Forecaster) -> Page:
    metrics = forecaster.metrics
    caption = (
        f"E_k of the predicted field, from {metrics['starts']:,} starts on {metrics['scored_on']}."
    )
    picture: Picture = ("energy_by_lead", caption, partial(prediction.energy_by_lead, forecaster))
    verdict = Section("Verdict", _verdict(metrics), _cautions(metrics), _tables(metrics), [picture])
    return whole_page(
        forecaster, f"Forecasts with {latents_of(metrics)}", [verdict, _free_run(forecaster)]
    )
