"""The parts that the reports of forecasters and estimators share."""

from functools import partial
from typing import Any

import yaml

from flowmodes.data.sources import described
from flowmodes.dynamics.fitted import Fitted
from flowmodes.names import counted, model_name
from flowmodes.plots.prediction import losses
from flowmodes.reporting.page import Page, Picture, Section

Metrics = dict[str, Any]

MOST_CASES = 20


def latents_of(metrics: Metrics) -> str:
    """Such as `5 βVAE latents`."""
    return counted(metrics["run"]["active"], f"{model_name(metrics['run'])} latent")


def shared_cautions(metrics: Metrics) -> list[str]:
    no_test = "The run has no test split, so these scores are from val, which also chose the model."
    unfamiliar = (
        "The val block is unlike the snapshots before it, so the record is too short to show all "
        "that this flow does. The run has learnt val by heart, so its decoder is not used."
    )
    return [no_test] * (metrics["scored_on"] == "val") + [unfamiliar] * (not metrics["decoder"])


def whole_page(fitted: Fitted, title: str, sections: list[Section]) -> Page:
    """With the training curves and the settings."""
    config = fitted.config
    caption = "The loss, which is the error that training lowers, at each validation."
    curves: Picture = ("training", caption, partial(losses, fitted))
    listing = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    axes = " and ".join(fitted.metrics["mirrored"])
    mirrored = [f"It has also learnt from the record's mirror image across {axes}."] * bool(axes)
    last = [
        Section("Training", mirrored, figures=[curves]),
        Section("Settings", [f"Run folder: {fitted.path.name}"], listing=listing),
    ]
    data = described(config["data"]["path"]) or "a Dataset in memory"
    subtitle = f"{', '.join(fitted.layout.variables)} from {data}, with the run {config['run']}."
    return Page(title, subtitle, [*sections, *last])
