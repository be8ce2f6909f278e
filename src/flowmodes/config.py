"""Composes the configs in conf/, for the command line and the Python API alike."""

import copy
import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from secrets import token_hex
from typing import Any

from hydra import initialize_config_dir, version
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from flowmodes.data.sources import absolute
from flowmodes.errors import FlowmodesError
from flowmodes.quoting import quoted
from flowmodes.runs.sweep_folder import job_name
from flowmodes.settings import CONF, Config, flatten, group_keys, shipped_file
from flowmodes.tasks import primary_config, step

GROUPS = (
    "data",
    "model",
    "network",
    "loss",
    "optimizer",
    "trainer",
    "callbacks",
    "logger",
    "experiment",
)

OmegaConf.register_new_resolver(
    "flowmodes.suffix", lambda: token_hex(2), use_cache=True, replace=True
)
OmegaConf.register_new_resolver("flowmodes.job_name", job_name, replace=True)


def _known_keys(task: str) -> set[str]:
    files, groups = ["_job", primary_config(task)], set(GROUPS)
    if task != "train":
        files, groups = [*files, "_dynamics"], {"trainer", "optimizer", "logger"}
    tops = (flatten(shipped_file(name)) for name in files)
    return groups.union(*tops, *map(group_keys, groups - {"experiment"}))


def _explain(error: Exception, task: str) -> str:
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
        known = _known_keys(task)
        if match[1] in known:
            return f"The chosen {match[1].split('.')[0]} has no setting {match[1]}."
        close = [key for key in known if key.endswith(f".{match[1]}")]
        close = close or difflib.get_close_matches(match[1], known, n=1, cutoff=0.7)
        hint = f"Did you mean {min(close)}?" if close else f"To add a key, write +{match[1]}=VALUE."
        listing = f"`flowmodes {task} --cfg job` lists them all."
        return f"There is no setting {match[1]}. {hint} {listing}"
    return " ".join(text.split("\n\n")[0].split("full_key")[0].split())


@contextmanager
def config_errors(task: str = "train") -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise FlowmodesError(_explain(error, task)) from error


def parse_overrides(overrides: Sequence[str]) -> list[Override]:
    with config_errors():
        return OverridesParser.create().parse_overrides(list(overrides))


class Composer:
    """Hydra over conf/ and the user's folder. A Hydra program around it is left as it was."""

    def __init__(
        self, config_dir: str | Path | None = None, name: str | None = None, task: str = "train"
    ) -> None:
        self.name, self.task, self._folders = name or primary_config(task), task, [CONF]
        self.config_dir = None if config_dir is None else Path(config_dir).resolve()
        if not self.config_dir:
            return
        if not self.config_dir.is_dir():
            raise FlowmodesError(f"There is no config folder {config_dir}.")
        for file in self.config_dir.rglob("*.yaml"):
            if (CONF / file.relative_to(self.config_dir)).exists():
                raise FlowmodesError(f"{file} would be hidden by a built-in config. Rename it.")
        # Hydra looks for the primary config in the first folder alone.
        ours = (CONF / self.name).with_suffix(".yaml").exists()
        self._folders.insert(ours, self.config_dir)

    def __enter__(self) -> "Composer":
        self._stack, outer = ExitStack(), GlobalHydra.instance()
        self._stack.callback(setattr, outer, "hydra", outer.hydra)
        self._stack.callback(
            setattr, version.VersionBase.instance(), "version_base", version.getbase()
        )
        outer.clear()
        initialize_config_dir(str(self._folders[0]), "flowmodes", version_base="1.3")
        self.loader = outer.config_loader()
        self._stack.enter_context(config_errors(self.task))
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """The config with Hydra's own section."""
        others = [f"hydra.searchpath=[{quoted(f'file://{each}')}]" for each in self._folders[1:]]
        return self.loader.load_configuration(self.name, [*others, *overrides], mode)

    def choose(self, options: dict[str, str]) -> DictConfig:
        """`compose` with an option for some groups. The built-in files are read only once."""
        overrides = tuple(f"{group}={option}" for group, option in options.items())
        if self.config_dir:
            return self.compose(overrides)
        return copy.deepcopy(_composed(self.name, overrides, Path.cwd()))

    def context(self, composed: DictConfig) -> HydraContext:
        return HydraContext(self.loader, Callbacks(composed))

    def plain(self, composed: DictConfig, folder: Path, given: Iterable[str] = ()) -> Config:
        """`to_plain` before Hydra has started the job, with `${hydra:...}` as it will be then."""
        composed, current = copy.deepcopy(composed), HydraConfig.instance()
        composed.hydra.runtime.output_dir, outer = str(folder), current.cfg
        try:
            current.set_config(composed)
            return to_plain(composed, self.config_dir, [*given, *overridden(composed.hydra)])
        finally:
            current.cfg = outer


@cache
def _composed(name: str, overrides: tuple[str, ...], _cwd: Path) -> DictConfig:
    """Hydra notes the working folder in the result."""
    with Composer(name=name) as composer:
        return composer.compose(overrides)


def overridden(hydra: Any) -> list[str]:
    return [each.key_or_group for each in parse_overrides(hydra.overrides.task)]


def to_plain(composed: DictConfig, config_dir: Path | None, given: Iterable[str]) -> Config:
    """A job's config as plain values. `given` are the keys that the user has set."""
    sections = {str(key): composed[key] for key in composed if key != "hydra"}
    config: Config = {
        key: OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        for key, value in sections.items()
    }
    config["data"]["path"] = absolute(config["data"]["path"])
    config |= {"init": config.get("init"), "config_dir": config_dir and str(config_dir)}
    return step(config, "inherit")(config, given)
