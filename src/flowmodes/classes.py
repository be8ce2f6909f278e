"""Which classes a config may name, and how they are called."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from hydra.utils import instantiate

from flowmodes.errors import FlowmodesError
from flowmodes.settings import Config, shipped, shipped_file

STOCK = re.compile(
    r"torch\.optim\.(lr_scheduler\.)?[A-Z]\w*|pytorch_lightning\.(loggers\.CSVLogger"
    r"|callbacks\.(EarlyStopping|LearningRateMonitor|ModelCheckpoint))"
)
# With one of these, a stock class could replace files outside the run folder.
PLACES = {"dirpath", "filename", "save_dir", "name", "version", "_args_"}


@cache
def our_classes() -> dict[str, Config]:
    """The shipped settings of each class that conf/ names, by the class's bare name."""
    sections = [*shipped("model").values(), *shipped("network").values()]
    sections += [each for option in shipped("callbacks").values() for each in option.values()]
    shared = shipped_file("_dynamics")
    sections += [shared["model"] | shipped_file(task)["model"] for task in ("forecast", "sense")]
    sections.append(shared["network"])
    return {section["_target_"].rpartition(".")[2]: section for section in sections}


def foreign_code(node: Any) -> Iterator[str]:
    """Every class that is not ours, and every interpolation, since one could build such a name."""
    if isinstance(node, dict):
        target = str(node.get("_target_"))
        ours = any(target == section["_target_"] for section in our_classes().values())
        if "_target_" in node and not ours and (PLACES & set(node) or not STOCK.fullmatch(target)):
            yield target
        node = list(node.values())
    if isinstance(node, list | tuple):
        for item in node:
            yield from foreign_code(item)
    elif isinstance(node, str) and "${" in node:
        yield node


def require_trust(config: Config, path: Path, trust: bool) -> None:
    # The data settings and a job's description are only ever read as plain values.
    named = next(foreign_code({k: v for k, v in config.items() if k not in ("data", "job")}), None)
    if named and not trust:
        raise FlowmodesError(
            f"{path} names {named!r}, which is not part of flowmodes, and opening it would run "
            "that code. If you trust it, pass --trust (in Python, trust=True)."
        )


def parameters(function: Callable[..., Any]) -> set[str]:
    """The names that a class accepts, those that it passes on to its bases included."""
    names: set[str] = set()
    for base in getattr(function, "__mro__", [function]):
        found = inspect.signature(base).parameters.values()
        names |= {p.name for p in found if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        if not any(p.kind == p.VAR_KEYWORD for p in found):
            break
    return names


class Factory:
    """The class that a config's `section` names, with the section's other keys as its arguments.

    A user's class may lie in the working folder, or in `config_dir`.
    """

    def __init__(self, section: str, settings: Config, config_dir: str | None = None) -> None:
        if not isinstance(settings, dict) or "_target_" not in settings:
            raise FlowmodesError(f"The {section} config needs a _target_.")
        if any(foreign_code(settings)):
            sys.path += [folder for folder in ("", config_dir or "") if folder not in sys.path]
        # A model's or a network's name is only its label.
        label = "name" if section in ("model", "network") else None
        settings = {key: value for key, value in settings.items() if key != label}
        try:
            made = instantiate(settings, _partial_=True, _convert_="all")
        except HydraException as error:
            cause = error.__cause__.__cause__ if error.__cause__ else None
            raise FlowmodesError(
                f"{section}._target_={settings['_target_']} cannot be loaded ({cause or error}). "
                "Put its module in the working folder or on PYTHONPATH."
            ) from error
        self.section, self.target, self.settings = section, made.func, made.keywords

    def __call__(self, *arguments: Any, **offered: Any) -> Any:
        """Make the object, passing those of the `offered` arguments that its class asks for."""
        accepted, name = parameters(self.target), self.target.__name__
        wanted = {key: value for key, value in offered.items() if key in accepted}
        try:
            return self.target(*arguments, **wanted | self.settings)
        except (TypeError, ValueError, ImportError) as error:
            unknown = sorted(set(self.settings) - accepted) if type(error) is TypeError else []
            raise FlowmodesError(
                f"{self.section}.{unknown[0]} is not a setting of {name}."
                if unknown
                else f"The {self.section} settings do not suit {name}: {error}"
            ) from error
