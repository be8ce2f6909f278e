"""What tables and figures call each model."""

from typing import Any

MODEL_NAMES = {
    "beta_vae": "βVAE",
    "ae": "AE",
    "hae": "HAE",
    "ordered": "ordered AE",
    "pod": "POD",
    "ica": "ICA",
}


def model_name(metrics: dict[str, Any]) -> str:
    return MODEL_NAMES.get(metrics["model"], metrics["model"])
