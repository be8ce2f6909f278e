"""A run that starts from another one: `init=RUN`. The settings that it takes over."""

import copy
from collections.abc import Iterable

from flowmodes.classes import foreign_code
from flowmodes.errors import FlowmodesError
from flowmodes.runs.folder import RunFolder
from flowmodes.settings import Config, is_plain, shipped

SECTIONS = ("model", "network", "loss", "optimizer")
# What makes the old run's samples.
VIEW = ("variables", "view", "y_plus", "wall_axis")
DEFAULTS = {"model": "beta_vae", "network": "compact", "loss": "guarded", "optimizer": "adam"}
SHARE_OF_STEPS = 1 / 3


def _starting_point(old: Config) -> Config:
    """The old run's settings, without what only a network that starts afresh needs."""
    start = {key: copy.deepcopy(old[key]) for key in SECTIONS}
    for section, key in (("network", "core_first"), ("model", "beta_warmup")):
        if key in start[section]:
            start[section][key] = 0
    if not is_plain(start["loss"]):
        start["loss"]["surrogates"] = "auto"
    if not old["init"]:
        start["optimizer"]["steps"] = max(1, round(SHARE_OF_STEPS * old["optimizer"]["steps"]))
    return start


def inherited(config: Config, given: Iterable[str]) -> Config:
    """The config with the settings of the run that `init` names, unless the user has `given` them.

    A setting that differs from its default, as in a preset, counts as given.
    """
    if not config["init"]:
        return config
    folder, given = RunFolder(str(config["init"])), set(given)
    old = folder.config("train")
    if not old["trained"]:
        raise FlowmodesError(
            f"{folder.path} holds {old['model']['name']}, which has no weights to fine-tune. "
            "Score it with `flowmodes score`, or fit a new one."
        )
    folder.require_results()
    start, config = _starting_point(old), copy.deepcopy(config) | {"init": str(folder.path)}
    if unknown := set(foreign_code(start)) - set(foreign_code(config)):
        raise FlowmodesError(
            f"{folder.path} names {min(unknown)!r}, which is not part of flowmodes. If you trust "
            "it, choose the same model and network as when it was trained."
        )
    for section, option in DEFAULTS.items():
        mine, default = config[section], shipped(section)[option]
        same = mine["_target_"] == start[section]["_target_"] if "_target_" in mine else True
        chosen = section in given or mine.get("_target_") != default.get("_target_")
        if chosen and section in ("loss", "optimizer"):
            continue
        if chosen and not same:
            raise FlowmodesError(
                f"init={folder.path} has {section}={start[section].get('name', 'its own')}, and "
                f"fine-tuning keeps it. Leave out {section}=."
            )
        default = shipped(section).get(mine.get("name"), default)
        for key, value in mine.items():
            named = any(f"{each}.".startswith(f"{section}.{key}.") for each in given)
            if named or (same and value != default.get(key)):
                start[section][key] = value
        config[section] = start[section]
    if (latents := config["model"].get("latent_dim")) != old["model"].get("latent_dim"):
        raise FlowmodesError(f"Fine-tuning keeps the latents of {folder.path}, so not {latents}.")
    for key in VIEW:
        mine, theirs = config["data"][key], old["data"][key]
        if mine not in (theirs, shipped("data")["custom"][key]):
            raise FlowmodesError(
                f"Fine-tuning keeps the old run's data.{key}={theirs}, not {mine}."
            )
        config["data"][key] = theirs
    if "trainer.num_sanity_val_steps" not in given:
        config["trainer"]["num_sanity_val_steps"] = -1  # the old weights win unless beaten on val
    return config
