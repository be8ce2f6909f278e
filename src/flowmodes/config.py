"""Composes the configs in conf/, for the command line and the Python API alike."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import Any, cast

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError, safe_load

from flowmodes.errors import FlowmodesError
from flowmodes.runs.folder import Config
from flowmodes.runs.sweep import job_name

_PACKAGE = Path(__file__).resolve().parent
# Inside the package once installed; beside src/ in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"

OmegaConf.register_new_resolver(
    "flowmodes.suffix", lambda: token_hex(2), use_cache=True, replace=True
)
OmegaConf.register_new_resolver("flowmodes.job_name", job_name, replace=True)


def dotted_keys(tree: Any, prefix: str = "") -> list[str]:
    if not isinstance(tree, dict):
        return [prefix[:-1]]
    return [key for name, item in tree.items() for key in dotted_keys(item, f"{prefix}{name}.")]


def group_keys(group: str) -> set[str]:
    """The keys that any shipped option of a config group has, as in `model.beta`."""
    keys = set()
    for file in (CONF / group).glob("*.yaml"):
        content = safe_load(file.read_text(encoding="utf-8"))
        keys |= set(dotted_keys(content.get(group, content), f"{group}."))
    return keys


def _explain(error: Exception) -> str:
    """One line from one of Hydra's many-line errors."""
    text = str(error)
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read the override {error.override!r}. Write key=value, and quote a value with "
            "spaces, commas, brackets or accents twice, as in \"data.path='my flow.zarr'\"."
        )
    if isinstance(error, MissingConfigException) and error.options is not None:
        return (
            f"There is no config {error.missing_cfg_file}. Choose from: {', '.join(error.options)}."
        )
    if match := re.match(r"Could not override '([^']+)'", text):
        groups = [
            folder.name for folder in CONF.iterdir() if folder.is_dir() and folder.name != "hydra"
        ]
        top = safe_load((CONF / "config.yaml").read_text(encoding="utf-8"))
        known = {*groups, *dotted_keys(top)}.union(*map(group_keys, set(groups) - {"experiment"}))
        if match[1] in known:
            return f"The chosen {match[1].split('.')[0]} has no setting {match[1]}."
        close = [key for key in known if key.endswith(f".{match[1]}")]
        close = close or difflib.get_close_matches(match[1], known, n=1, cutoff=0.7)
        hint = f"Did you mean {min(close)}?" if close else f"To add a key, write +{match[1]}=VALUE."
        return f"There is no setting {match[1]}. {hint} `flowmodes train --cfg job` lists them all."
    if match := re.match(r"Ambiguous value for argument '(.*)'", text):
        return (
            f"{match[1]} has several values. Add -m to sweep over them, or write a list as [a,b]."
        )
    return " ".join(text.split("\n\n")[0].split("full_key")[0].split())


@contextmanager
def config_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise FlowmodesError(_explain(error)) from error


@contextmanager
def hydra_app(config_dir: str | Path | None = None) -> Iterator[Hydra]:
    """Hydra over conf/ and the user's folder. A Hydra program around it is left as it was."""
    search_path = create_config_search_path(str(CONF))
    if config_dir is not None:
        if not Path(config_dir).is_dir():
            raise FlowmodesError(f"There is no config folder {config_dir}.")
        for file in Path(config_dir).rglob("*.yaml"):
            if (CONF / file.relative_to(config_dir)).exists():
                raise FlowmodesError(f"{file} would be hidden by a built-in config. Rename it.")
        folder = f"file://{Path(config_dir).resolve()}"
        search_path.prepend("command-line", folder, SearchPathQuery(provider="schema"))
    outer, base = GlobalHydra.instance().hydra, version.getbase()
    GlobalHydra.instance().clear()
    version.setbase("1.3")
    try:
        with config_errors():
            yield Hydra.create_main_hydra2("flowmodes", search_path)
    finally:
        GlobalHydra.instance().hydra = outer
        version.VersionBase.instance().version_base = base


def parse_overrides(overrides: Sequence[str]) -> list[Override]:
    with config_errors():
        return OverridesParser.create().parse_overrides(list(overrides))


def absolute(path: Any) -> str | None:
    """A store's path that still holds when the run is resumed from another folder."""
    if path is None or str(path).startswith("sample:"):
        return path
    return str(Path(str(path)).expanduser().resolve())


def to_plain(composed: DictConfig) -> Config:
    """A job's config as plain values, with every interpolation resolved."""
    config = {key: composed[key] for key in composed if key != "hydra"}
    config = {
        str(key): OmegaConf.to_container(value, resolve=True)
        if OmegaConf.is_config(value)
        else value
        for key, value in config.items()
    }
    config["data"]["path"] = absolute(config["data"]["path"])
    # In a sweep over models, a setting such as β is for those that have it.
    own_file = CONF / "model" / f"{config['model'].get('name')}.yaml"
    if own_file.is_file():
        own = safe_load(own_file.read_text(encoding="utf-8"))
        own = own.get("model", own)
        if own["_target_"] == config["model"]["_target_"]:
            others = {key.removeprefix("model.") for key in group_keys("model")} - set(own)
            config["model"] = {k: v for k, v in config["model"].items() if k not in others}
    return cast(Config, config)


def compose(overrides: Sequence[str], config_dir: str | Path | None = None) -> DictConfig:
    """The config of a single run, with Hydra's own section."""
    with hydra_app(config_dir) as hydra:
        return hydra.config_loader.load_configuration("config", list(overrides), RunMode.RUN)
