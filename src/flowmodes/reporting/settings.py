"""What sets compared runs apart, and the names that follow from it."""

from collections.abc import Sequence
from typing import Any

from flowmodes.data.sources import described
from flowmodes.names import model_name
from flowmodes.plots.comparison import SYMBOLS
from flowmodes.settings import Config, flatten, shown

ABSENT = "-"
# These change neither the model nor its scores.
INCIDENTAL = {"format_version", "job", "report", "objective", "threads", "callbacks", "logger"}
INCIDENTAL |= {"config_dir", "trained", "memory_mb", "enable_progress_bar"}
FOR_NETWORKS = {"loss", "optimizer", "trainer", "network", "batch_size"}
# Names rely on these first; those that a run chose for itself, such as its epochs, come last.
LEADING = ("model", "model.beta", "model.latent_dim", "network", "data.path")

Settings = dict[str, Any]


def _flat(config: Config) -> Settings:
    skipped = INCIDENTAL if config.get("trained", True) else INCIDENTAL | FOR_NETWORKS
    flat = flatten(config | {"data": config["data"] | {"path": described(config["data"]["path"])}})
    if flat.get("model.latent_dim") is None:  # the model finds its own
        flat.pop("model.latent_dim", None)
    return {
        key.removesuffix(".name"): shown(value)
        for key, value in flat.items()
        if not skipped & set(key.split(".")) and key not in ("model._target_", "network._target_")
    }


def varied_settings(configs: Sequence[Config]) -> list[Settings]:
    """Each run's value of every setting in which the runs differ."""
    flat = [_flat(config) for config in configs]
    swept = [key for config in configs for key in config.get("job", {}).get("settings", {})]
    keys = dict.fromkeys([*LEADING, *swept, *(key for each in flat for key in each)])
    varied = [key for key in keys if len({each[key] for each in flat if key in each}) > 1]
    return [{key: each.get(key, ABSENT) for key in varied} for each in flat]


def telling_keys(settings: Sequence[Settings]) -> list[str]:
    """The settings that are needed to tell the runs apart, besides the seed."""

    def kinds(keys: list[str]) -> int:
        return len({tuple(each[key] for key in keys) for each in settings})

    keys: list[str] = []
    for key in settings[0]:
        if key in SYMBOLS or (key != "seed" and kinds([*keys, key]) > kinds(keys)):
            keys.append(key)
    return keys


def run_name(metrics: dict[str, Any], settings: Settings, keys: Sequence[str]) -> str:
    """Such as `βVAE, β=0.02, d=10`."""
    parts = [model_name(metrics)]
    for key in keys:
        if key != "model" and settings[key] != ABSENT:
            value = str(settings[key])
            value = value.rsplit("/", 1)[-1] if key == "data.path" else value
            parts.append(f"{SYMBOLS.get(key, key.rsplit('.', 1)[-1])}={value}")
    return ", ".join(parts)
