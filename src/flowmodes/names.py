"""What tables and figures call each model, and its modes."""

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


def is_pod(metrics: dict[str, Any]) -> bool:
    """Whether a run is itself the baseline that others are shown beside."""
    return bool(metrics["model"] == "pod")


def counted(count: int, noun: str = "mode") -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def mode_definition(format_version: int) -> str:
    """What the modes in a modes.zarr of this format are."""
    if format_version == 1:
        return (
            "the change in the field when its latent moves from zero by one standard deviation, "
            "with the others at zero"
        )
    return (
        "its latent's mean effect: the change in the field for each standard deviation that the "
        "latent moves, averaged over the training snapshots"
    )
