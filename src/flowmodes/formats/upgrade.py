"""Brings a saved config or checkpoint to today's form. Only formats/ knows of older ones."""

from pathlib import Path
from typing import Any

import yaml

from flowmodes.classes import our_classes
from flowmodes.errors import FlowmodesError
from flowmodes.settings import Config, shipped

FORMAT_VERSION = 2
# A setting that a saved config lacks takes its default in conf/, unless it is listed here because
# that default would change what the run does. The keys are config groups, or the names of classes.
BEFORE_IT_WAS_ADDED: Config = {
    "optimizer": {"stall_steps": None},
    "data": {"radial_axis": False, "case_axis": False},
    "Compact": {"core_first": 0, "core_batch": 1, "smallest_patch": 1},
    "IcaModel": {"search": "plain"},
}
DEFAULT_OPTIONS = {"data": "custom", "loss": "guarded", "optimizer": "adam", "trainer": "default"}
# What a checkpoint needs to rebuild its model.
MODEL_SETTINGS = ("model", "network", "optimizer", "loss", "seed", "config_dir")


def saved_format(content: Any, file: Path) -> int:
    found = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(found, int):
        raise FlowmodesError(f"{file} was not written by flowmodes.")
    if found > FORMAT_VERSION:
        raise FlowmodesError(
            f"{file} has format {found}, from a newer flowmodes. Upgrade to open it."
        )
    return found


def _filled(section: Any, defaults: Config | None = None) -> Any:
    """With any settings that are new. Our classes go by their bare names, so they can move."""
    if not isinstance(section, dict):
        return section
    module, _, name = str(section.get("_target_")).rpartition(".")
    if module.startswith("flowmodes.") and name in our_classes():
        defaults = our_classes()[name] | BEFORE_IT_WAS_ADDED.get(name, {})
        section = section | {"_target_": defaults["_target_"]}
    new = {key: value for key, value in (defaults or {}).items() if key not in section}
    return {key: _filled(value) for key, value in section.items()} | new


def completed(settings: Config) -> Config:
    """With the settings that were added after it was written."""
    defaults = {
        group: shipped(group)[option] | BEFORE_IT_WAS_ADDED.get(group, {})
        for group, option in DEFAULT_OPTIONS.items()
    }
    return {key: _filled(section, defaults.get(key)) for key, section in settings.items()}


def read_config(file: Path) -> Config:
    try:
        config = yaml.safe_load(file.read_text(encoding="utf-8"))
        if saved_format(config, file) == 1:
            trained = config["model"]["name"] not in ("pod", "ica")
            config |= {"logger": {}, "config_dir": None, "trained": trained}
            config["loss"] = dict(shipped("loss")["plain"])
    except (yaml.YAMLError, ValueError, KeyError, TypeError):
        raise FlowmodesError(
            f"{file} is damaged. Restore it from a copy, or train again."
        ) from None
    return {"init": None} | completed(config) | {"format_version": FORMAT_VERSION}


def upgrade_checkpoint(content: dict[str, Any], file: Path) -> dict[str, Any]:
    if saved_format(content, file) == 1:
        from flowmodes.formats.data_1 import data_state

        # Such a checkpoint leaves its settings to the run folder around it.
        config = read_config(file.resolve().parents[1] / "config.yaml")
        networks = {key.split(".")[1] for key in content["state_dict"] if "networks." in key}
        progress = dict.fromkeys(("first_plan", "plan", "end"), 0)
        finished = {"stage": len(networks) - 1, "progress": progress, "best": None}
        content = {
            "hyper_parameters": {key: config[key] for key in MODEL_SETTINGS},
            "data": data_state(content, config),
            "training": finished | {"history": content.get("history", [])},
        } | content
    return content | {"hyper_parameters": completed(content["hyper_parameters"])}
