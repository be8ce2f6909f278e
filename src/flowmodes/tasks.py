"""What a run folder can hold, and the function for each step in which the kinds differ.

Everything else, from the lock to the sweep, is shared. A function is imported when it is needed,
so that help is instant.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from flowmodes.checks import one_of
from flowmodes.settings import Config

TRAIN = {
    "inherit": "runs.fine_tuning:inherited",  # completes a config from the run that it names
    "build": "runs.building:build",
    "write_results": "runs.fitting:write_results",
    "open": "runs.run:Run",
    "log": "runs.board:log_results",
    "printed": "reporting.scores:format_run",
    "page": "reporting.run_report:run_page",
    "sweep_table": "reporting.sweep_summary:summary_table",
    "sweep_printed": "reporting.sweep_summary:format_summary",
    "comparison": "reporting.comparison_report:comparison_page",
}


def _dynamics(package: str, result: str) -> dict[str, str]:
    return {
        "inherit": "dynamics.source:inherited",
        "build": "dynamics.building:build",
        "write_results": f"dynamics.{package}.results:write_results",
        "open": f"dynamics.{package}.fitted:{result}",
        "log": "dynamics.fitted:log_results",
        "printed": f"dynamics.{package}.report:printed",
        "page": f"dynamics.{package}.report:page",
        "sweep_table": "dynamics.summary:summary_table",
        "sweep_printed": "dynamics.summary:format_summary",
        "comparison": "dynamics.summary:comparison_page",
    }


# By the command that makes them.
TASKS = {
    "train": TRAIN,
    "forecast": _dynamics("forecast", "Forecaster"),
    "sense": _dynamics("sense", "Estimator"),
}


def task_of(config: Config) -> str:
    return one_of("task", config.get("task", "train"), TASKS)


def primary_config(task: str) -> str:
    """The name of its file in conf/."""
    return "config" if task == "train" else task


def step(config: Config, name: str) -> Callable[..., Any]:
    return resolve_name(f"flowmodes.{TASKS[task_of(config)][name]}")
