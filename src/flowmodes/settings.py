"""Configs as plain values, and the ones that ship with flowmodes."""

from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

Config = dict[str, Any]

_PACKAGE = Path(__file__).resolve().parent
# Inside the package once installed; beside src/ in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


def flatten(tree: Config, prefix: str = "") -> Config:
    """Every value under its dotted key."""
    flat: Config = {}
    for name, item in tree.items():
        nested = isinstance(item, dict)
        flat |= flatten(item, f"{prefix}{name}.") if nested else {f"{prefix}{name}": item}
    return flat


def shown(value: Any) -> int | float | str:
    """A setting as tables and TensorBoard take it."""
    return value if isinstance(value, int | float) else str(value)


def is_plain(loss: Config) -> bool:
    """Whether nothing is added to the paper's loss. The limit on surrogates is no term of it."""
    return not any(weight for key, weight in loss.items() if key != "surrogates_limit")


@cache
def shipped(group: str) -> dict[str, Config]:
    """The group's own settings in each of its options."""
    files = sorted((CONF / group).glob("*.yaml"))
    found: Config = {file.stem: OmegaConf.to_container(OmegaConf.load(file)) for file in files}
    return {name: content.get(group, content) for name, content in found.items()}


@cache
def shipped_file(name: str) -> Config:
    """The settings that stand in one of the files at the top of conf/."""
    content: Any = OmegaConf.to_container(OmegaConf.load(CONF / f"{name}.yaml"))
    return {key: value for key, value in content.items() if key not in ("defaults", "hydra")}


def group_keys(group: str) -> set[str]:
    """The keys that any shipped option of a config group has, as in `model.beta`."""
    return {key for option in shipped(group).values() for key in flatten(option, f"{group}.")}
