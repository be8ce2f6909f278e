"""Which classes a config may name, and how they are called."""

import inspect
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from hydra.utils import instantiate

from flowmodes.errors import FlowmodesError

OURS = frozenset(
    f"flowmodes.{name}"
    for name in (
        "callbacks.scores.Scores",
        "models.autoencoder.Autoencoder",
        "models.beta_vae.BetaVae",
        "models.hae.HierarchicalAutoencoder",
        "models.ica.IcaModel",
        "models.ordered.OrderedAutoencoder",
        "models.pod.PodModel",
        "networks.compact.Compact",
        "networks.dense.PodMlp",
        "networks.paper.Paper",
    )
)


def foreign_code(node: Any) -> Iterator[str]:
    """Every class that is not ours, and every interpolation, since one could build such a name."""
    if isinstance(node, dict):
        if "_target_" in node and str(node["_target_"]) not in OURS:
            yield str(node["_target_"])
        node = list(node.values())
    if isinstance(node, list | tuple):
        for item in node:
            yield from foreign_code(item)
    elif isinstance(node, str) and "${" in node:
        yield node


def require_trust(config: dict[str, Any], folder: Path, trust: bool) -> None:
    # The data settings and a job's description are only ever read as plain values.
    named = next(foreign_code({k: v for k, v in config.items() if k not in ("data", "job")}), None)
    if named and not trust:
        raise FlowmodesError(
            f"{folder} names {named!r}, which is not part of flowmodes, and opening it would run "
            "that code. If you trust the folder, pass --trust (in Python, trust=True)."
        )


def factory(section: str, config: dict[str, Any]) -> partial[Any]:
    """The class that a config section names, with the section's other keys filled in."""
    if any(foreign_code(config)) and "" not in sys.path:
        sys.path.append("")  # a console script does not look in the working folder
    settings = {key: value for key, value in config.items() if key != "name"}
    try:
        made = instantiate(settings, _partial_=True, _convert_="all")
    except HydraException as error:
        cause = error.__cause__.__cause__ if error.__cause__ else None
        raise FlowmodesError(
            f"{section}._target_={config.get('_target_')} cannot be loaded ({cause or error}). "
            "Put its module in the working folder or on PYTHONPATH."
        ) from error
    if not isinstance(made, partial):
        raise FlowmodesError(f"The {section} config needs a _target_.")
    return made


def parameters(function: Callable[..., Any]) -> set[str]:
    """The names that a class accepts, those that it passes on to its bases included."""
    names: set[str] = set()
    for base in getattr(function, "__mro__", [function]):
        found = inspect.signature(base).parameters.values()
        names |= {p.name for p in found if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        if not any(p.kind == p.VAR_KEYWORD for p in found):
            break
    return names


def call(section: str, made: partial[Any], **offered: Any) -> Any:
    """Make the object, passing those of the `offered` arguments that its class asks for."""
    accepted = parameters(made.func)
    if unknown := sorted(set(made.keywords) - accepted):
        raise FlowmodesError(f"{section}.{unknown[0]} is not a setting of {made.func.__name__}.")
    return made(**{name: value for name, value in offered.items() if name in accepted})
