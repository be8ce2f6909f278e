"""Plans a sweep, hands its jobs to Hydra's sweeper and launcher, and sums it up."""

import shutil
from functools import partial
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from flowmodes.config import group_keys, parse_overrides, to_plain
from flowmodes.errors import FlowmodesError
from flowmodes.jobs import resume_hint, run_isolated, run_job
from flowmodes.machine import cores, visible_gpus
from flowmodes.reporting.scores import tensorboard_command
from flowmodes.runs.classes import foreign_code
from flowmodes.runs.folder import Config, RunFolder
from flowmodes.runs.ranks import is_distributed, is_follower
from flowmodes.runs.sweep import SweepFolder

MAX_JOBS = 10_000


class JobFailed(FlowmodesError):
    """Tells a sweeper plug-in that a job has no score. The job's folder has the cause."""


def quoted(text: object) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()


def score(metrics: dict[str, Any], objective: str) -> float:
    """The figure that a sweeper plug-in optimises: a dotted key of metrics.json."""
    value: Any = metrics
    for key in objective.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    # Not NaN, which would end an Optuna study.
    if not isinstance(value, int | float):
        raise JobFailed(f"objective={objective} is not a figure of this run's metrics.json.")
    return value


def _job_config(composed: DictConfig, hydra: Any, swept: list[str], workers: int) -> Config:
    overrides = parse_overrides(list(hydra.overrides.task))
    settings = {each.key_or_group: each.value() for each in overrides if each.key_or_group in swept}
    config = to_plain(composed)
    config["job"] = {
        "number": hydra.job.num,
        "settings": settings,
        "overrides": list(hydra.overrides.task),
    }
    if workers > 1:
        config["trainer"]["enable_progress_bar"] = False
    return config


def _task(sweep: SweepFolder, swept: list[str], on_cluster: bool, composed: DictConfig) -> float:
    """One job, as Hydra's launchers call it. A job that exists goes on, as after a requeue."""
    hydra = HydraConfig.get()
    folder = RunFolder(hydra.runtime.output_dir)
    config = _job_config(composed, hydra, swept, sweep.workers)
    if is_follower(config):
        from flowmodes.runs.fitting import follow

        if folder.metrics()["status"] != "finished":
            follow(folder)
        return 0.0
    if not folder.config_file.exists():
        folder.create(config)
    _check_same(folder, config)
    if folder.status() != "finished":
        # A cluster job is a process of its own already, and must keep submitit's signal handlers.
        if on_cluster:
            run_job(folder, folder.config(), sweep=sweep)
        elif not run_isolated(folder, folder.config(), sweep):
            raise JobFailed(folder.path.name)
    return score(folder.metrics(), config["objective"])


def _check_same(folder: RunFolder, config: Config) -> None:
    """A repeated sweep continues its own jobs, and never takes over another's."""
    saved = folder.config()
    same = sorted(saved.get("job", {}).get("overrides", [])) == sorted(config["job"]["overrides"])
    if not same or not set(foreign_code(saved)) <= set(foreign_code(config)):
        raise FlowmodesError(
            f"{folder.path} holds a run with other settings, and is never overwritten. "
            "Continue it with `flowmodes resume`, or choose another hydra.sweep.dir."
        )


def _for_any_model(overrides: list[Override], models_swept: bool) -> list[str]:
    """Let `model=ae,beta_vae model.beta=0.01` mean that β is for the models that have one."""
    shared = group_keys("model") if models_swept else set()
    lines = [str(each.input_line) for each in overrides]
    return [f"++{line}" if line.split("=")[0] in shared else line for line in lines]


def _grid(arguments: list[Override]) -> list[list[str]]:
    """Every job's overrides, as Hydra's own sweeper will make them."""
    count = 1
    for each in {each.key_or_group: each for each in arguments}.values():
        if each.is_discrete_sweep():
            count *= sum(
                1 for _ in zip(each.sweep_string_iterator(), range(MAX_JOBS + 1), strict=False)
            )
    if count > MAX_JOBS:
        raise FlowmodesError(f"A sweep may have at most {MAX_JOBS:,} jobs. Use fewer values.")
    return BasicSweeper.split_arguments(arguments, None)[0]


def finish_sweep(sweep: SweepFolder) -> int:
    """Print and write the summary. Returns the exit status."""
    from flowmodes.reporting.sweep_summary import format_summary, summary_table, write_summary

    jobs = sweep.jobs()
    table = summary_table(jobs, sweep.path)
    write_summary(table, sweep.summary)
    print(f"\n{format_summary(table)}\n\nSummary:     {sweep.summary}")
    finished = [job for job in jobs if job.status() == "finished"]
    if finished and finished[0].config()["report"]:
        from flowmodes.reporting.comparison_report import write_comparison_report

        write_comparison_report(jobs, sweep.report, trust=True)
        print(f"Report:      {sweep.report}")
    print(f"TensorBoard: {tensorboard_command(sweep.path)}")
    if len(finished) < len(jobs):
        raise FlowmodesError(
            f"{len(jobs) - len(finished)} of {len(jobs)} jobs did not finish. "
            "`flowmodes resume` on the sweep's folder tries them again."
        )
    shutil.rmtree(sweep.cache, ignore_errors=True)
    return 0


def run_sweep(hydra: Hydra, config_name: str, overrides: list[str], main: DictConfig) -> int:
    """`main` is the sweep's own config, without the swept overrides."""
    given = parse_overrides(overrides)
    preset = [f"{key}={value}" for key, value in (main.hydra.sweeper.get("params") or {}).items()]
    final = {each.key_or_group: each for each in [*parse_overrides(preset), *given]}
    swept = [key for key, each in final.items() if each.is_sweep_override()]
    sweep = SweepFolder(main.hydra.sweep.dir)
    if RunFolder(sweep.path).config_file.exists():
        raise FlowmodesError(f"{sweep.path} holds a run. Choose another hydra.sweep.dir.")

    launcher = main.hydra.launcher._target_
    fixed = ",".join(quoted(key) for key in final if key not in swept)
    overrides = [
        *_for_any_model(given, "model" in swept),
        f"hydra.sweep.dir={quoted(sweep.path)}",
        f"hydra.job.config.override_dirname.exclude_keys=[{fixed}]",
        "hydra.mode=MULTIRUN",
    ]
    arguments = parse_overrides(
        [*preset, *(line for line in overrides if not line.lstrip("+~").startswith("hydra"))]
    )
    grid = _grid(arguments) if main.hydra.sweeper._target_.endswith(".BasicSweeper") else []
    workers = 1
    if "joblib" in launcher:
        asked = main.hydra.launcher.n_jobs
        workers = asked if asked > 0 else len(visible_gpus()) or cores()
        workers = min(workers, len(grid) or workers)
        overrides.append(f"hydra.launcher.n_jobs={workers}")
    elif launcher.endswith("LocalLauncher"):
        workers = len(grid) or 1  # it starts every job at once

    # Every job's folder is written first, so that `resume` finds those that never started.
    main = hydra.config_loader.load_configuration(config_name, overrides, RunMode.MULTIRUN)
    planned: dict[Any, Config] = {}
    for number, job in enumerate(grid):
        composed = hydra.config_loader.load_sweep_config(main, job)
        composed.hydra.job.num = composed.hydra.job.id = number
        config = _job_config(composed, composed.hydra, swept, workers)
        if is_distributed(config) and "submitit" not in launcher:
            raise FlowmodesError(
                "In a sweep, several devices for each job need hydra/launcher=slurm. "
                "On one machine, hydra/launcher=joblib gives each GPU its own job."
            )
        folder = RunFolder(sweep.path / str(OmegaConf.select(composed, "hydra.sweep.subdir")))
        if folder.config_file.exists():
            _check_same(folder, config)
        else:
            planned.setdefault(folder.path, config)
    with resume_hint(sweep.path):
        for path, config in planned.items():
            RunFolder(path).create(config)
        sweep.create(workers)
        print(f"Sweep in {sweep.path}", flush=True)
        try:
            hydra.multirun(
                config_name,
                partial(_task, sweep, swept, "submitit" in launcher),
                overrides,
                with_log_configuration=False,
            )
        except Exception as error:
            # Hydra repeats the first job's failure after the others have run; the summary has them all.
            if all(job.status() == "finished" for job in sweep.jobs()) and not (
                grid and isinstance(error, JobFailed)
            ):
                raise
            if not isinstance(error, FlowmodesError):
                print(f"The launcher reported: {str(error).strip().splitlines()[0]}")
        return finish_sweep(sweep)
