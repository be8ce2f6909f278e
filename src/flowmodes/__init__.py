"""Ranked, near-orthogonal modes of turbulent flows."""

import importlib
from typing import TYPE_CHECKING, Any

from flowmodes.errors import FlowmodesError

if TYPE_CHECKING:
    from flowmodes.api import (
        Estimator,
        Forecaster,
        Run,
        build,
        fit,
        fit_estimator,
        fit_forecaster,
        load,
        resume,
    )
    from flowmodes.data.store import open_store
    from flowmodes.importers.pipeline import import_files

__all__ = [
    "Estimator",
    "FlowmodesError",
    "Forecaster",
    "Run",
    "build",
    "fit",
    "fit_estimator",
    "fit_forecaster",
    "import_files",
    "load",
    "open_store",
    "resume",
]

_HOMES = {"import_files": "importers.pipeline", "open_store": "data.store"}


def __getattr__(name: str) -> Any:
    # On first use, so that the command line starts without PyTorch.
    if name == "plots":
        return importlib.import_module("flowmodes.plots")
    if name not in __all__:
        raise AttributeError(f"module 'flowmodes' has no attribute '{name}'")
    return getattr(importlib.import_module(f"flowmodes.{_HOMES.get(name, 'api')}"), name)
