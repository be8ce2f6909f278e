"""What an estimator's scores mean, in the terminal and on its page."""

from functools import partial

from flowmodes.dynamics.report import MOST_CASES, Metrics, shared_cautions, whole_page
from flowmodes.dynamics.sense.fitted import Estimator
from flowmodes.names import counted
from flowmodes.plots import prediction
from flowmodes.reporting.page import Page, Picture, Section
from flowmodes.reporting.scores import format_results
from flowmodes.reporting.sweep_summary import Rows
from flowmodes.reporting.text import figure
from flowmodes.runs.folder import RunFolder

MOST_VARIABLES, POOR, CLEARLY = 3, 50, 1


def _tables(metrics: Metrics) -> list[Rows]:
    methods = {"estimator": metrics, "linear stochastic estimation": metrics["linear"]}
    methods |= {"estimator, without noise": metrics["without_noise"]} if metrics["noise"] else {}
    rows = [["", "E_k val", "E_k test", "pooled val", "pooled test"]]
    for name, scores in methods.items():
        values = [scores[key][split] for key in ("E_k", "E_k_pooled") for split in ("val", "test")]
        rows.append([name, *map(figure, values)])
    cases = [["case", f"E_k {metrics['scored_on']}", "linear"]]
    for name, case in list(metrics.get("cases", {}).items())[:MOST_CASES]:
        cases.append([name, figure(case["E_k"]), figure(case["linear"]["E_k"])])
    sensors = [["sensor", *metrics["sensors"][0]]]
    for number, sensor in enumerate(metrics["sensors"], start=1):
        cells = (each if isinstance(each, str) else f"{each:.5g}" for each in sensor.values())
        sensors.append([str(number), *cells])
    return [rows, *[cases] * (len(cases) > 1), sensors]


def _scores(metrics: Metrics) -> list[float]:
    return [
        each[metrics["judged_by"]][metrics["scored_on"]] for each in (metrics, metrics["linear"])
    ]


def _verdict(metrics: Metrics) -> list[str]:
    ours, linear = _scores(metrics)
    return [
        f"From the last {counted(metrics['history'], 'reading')} of "
        f"{counted(len(metrics['sensors']), 'sensor')} with {100 * metrics['noise']:g}% noise, the "
        f"estimates keep {figure(ours)}% of the fluctuation energy on {metrics['scored_on']}. "
        "Linear stochastic estimation, which is the best linear map from the same readings, keeps "
        f"{figure(linear)}%. No estimate uses a later reading."
    ]


def _cautions(metrics: Metrics) -> list[str]:
    (ours, linear), found = _scores(metrics), shared_cautions(metrics)
    if ours < linear + CLEARLY and linear < 100 - 2 * CLEARLY:
        found.append("The network is no better than linear stochastic estimation here.")
    if ours < POOR:
        found.append(
            "The estimates miss most of the flow. Try more sensors, another model.history or a "
            "longer record."
        )
    return found


def printed(metrics: Metrics, folder: RunFolder) -> str:
    return format_results(_tables(metrics), [*_verdict(metrics), *_cautions(metrics)], folder)


def page(estimator: Estimator) -> Page:
    metrics, split = estimator.metrics, estimator.metrics["scored_on"]
    maps: list[Picture] = []
    examples: list[Picture] = []
    for number, name in enumerate(list(estimator.layout.variables)[:MOST_VARIABLES], start=1):
        caption = f"The sensors, on the rms of {name} and of each method's error in it, on {split}."
        maps.append(
            (f"errors_{number}", caption, partial(prediction.sensor_errors, estimator, name))
        )
        caption = f"The fluctuation of {name} in the middle snapshot of {split}, and its estimates."
        examples.append(
            (f"estimate_{number}", caption, partial(prediction.estimates, estimator, name))
        )
    caption = f"The E_k of each snapshot of {split}."
    examples.append(("energy_over_time", caption, partial(prediction.estimate_energy, estimator)))
    sections = [
        Section("Verdict", _verdict(metrics), _cautions(metrics), _tables(metrics)),
        Section("Sensors and errors", figures=maps),
        Section("Estimates", figures=examples),
    ]
    return whole_page(
        estimator, f"Fields from {counted(len(metrics['sensors']), 'sensor')}", sections
    )
