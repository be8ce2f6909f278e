"""Plans a sweep, hands its jobs to Hydra's sweeper and launcher, and sums it up."""

import itertools
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig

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


class NoScore(FlowmodesError):
    """Tells a sweeper plug-in that a job failed. NaN would end an Optuna study."""


def score(metrics: dict[str, Any], objective: str) -> float:
    """The figure that a sweeper plug-in optimises: a dotted key of metrics.json."""
    value: Any = metrics
    for key in objective.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    if not isinstance(value, int | float):
        raise NoScore(metrics.get("error") or f"objective={objective} is not in metrics.json.")
    return value


def _check_same(folder: RunFolder, config: Config, ignoring: Sequence[str] = ()) -> None:
    """A repeated sweep continues its own jobs, and never takes over or joins another's."""

    def described(config: Config) -> dict[str, Any]:
        overrides = parse_overrides(config.get("job", {}).get("overrides", []))
        return {o.key_or_group: o.key_or_group in ignoring or o.value() for o in overrides}

    saved = folder.config()
    same = "job" in saved and described(saved) == described(config)
    if not same or not set(foreign_code(saved)) <= set(foreign_code(config)):
        raise FlowmodesError(
            f"{folder.path} holds a run with other settings, and is never overwritten. "
            "Continue it with `flowmodes resume`, or choose another hydra.sweep.dir."
        )


@dataclass
class Plan:
    """What a sweep's jobs have in common. Launchers send it to their workers."""

    sweep: SweepFolder
    swept: list[str]  # the keys that vary
    workers: int
    on_cluster: bool
    searching: bool  # whether a sweeper plug-in chooses the jobs by their scores

    def job_config(self, composed: DictConfig, hydra: Any) -> Config:
        overrides = list(hydra.overrides.task)
        values = {each.key_or_group: each.value() for each in parse_overrides(overrides)}
        settings = {
            key: value if isinstance(value, int | float) else str(value)
            for key, value in values.items()
            if key in self.swept
        }
        config = to_plain(composed)
        config["job"] = {"number": hydra.job.num, "settings": settings, "overrides": overrides}
        if self.workers > 1:
            config["trainer"]["enable_progress_bar"] = False
        return config

    def train(self, composed: DictConfig) -> float | None:
        """One job, as Hydra's launchers call it. A job that exists goes on, as after a requeue."""
        hydra = HydraConfig.get()
        folder, config = RunFolder(hydra.runtime.output_dir), self.job_config(composed, hydra)
        unfinished = folder.metrics()["status"] != "finished"
        if is_follower(config):
            from flowmodes.runs.fitting import follow

            if unfinished:
                follow(folder)
            return None
        if not folder.config_file.exists():
            folder.create(config)
        _check_same(folder, config)
        if unfinished:
            # A cluster job is its own process already, and must keep submitit's signal handlers.
            run = run_job if self.on_cluster else run_isolated
            run(folder, folder.config(), sweep=self.sweep)
        try:
            return score(folder.metrics(), config["objective"])
        except NoScore:
            if self.searching:
                raise
            return None


def _quoted(text: object) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()


def _for_any_model(overrides: list[Override]) -> list[str]:
    """Let `model=ae,beta_vae model.beta=0.01` mean that β is for the models that have one."""
    keys, lines = group_keys("model"), [str(each.input_line) for each in overrides]
    return [f"++{line}" if line.split("=")[0] in keys else line for line in lines]


def _grid(lines: list[str]) -> list[list[str]]:
    """Every job's overrides, as Hydra's own sweeper will make them."""
    arguments = [each for each in parse_overrides(lines) if not each.is_hydra_override()]
    lengths = {
        each.key_or_group: len(list(itertools.islice(each.sweep_string_iterator(), MAX_JOBS + 1)))
        for each in arguments
        if each.is_discrete_sweep()
    }
    if math.prod(lengths.values()) > MAX_JOBS:
        raise FlowmodesError(f"A sweep may have at most {MAX_JOBS:,} jobs. Use fewer values.")
    return BasicSweeper.split_arguments(arguments, None)[0]


def _workers(launcher: DictConfig, jobs: int | None) -> int:
    """How many jobs will run side by side on this machine."""
    if "joblib" in launcher._target_:
        wanted = launcher.n_jobs if launcher.n_jobs > 0 else len(visible_gpus()) or cores()
        return min(wanted, jobs or wanted)
    # submitit's local executor starts every job at once.
    return (jobs or 1) if launcher._target_.endswith("LocalLauncher") else 1


def _write_jobs(hydra: Hydra, main: DictConfig, grid: list[list[str]], plan: Plan) -> None:
    """Write every job's folder at the start, so that `resume` finds those that never ran."""
    new: dict[Any, Config] = {}
    earlier = plan.sweep.jobs() if plan.sweep.exists else []
    for number, job in enumerate(grid):
        composed = hydra.config_loader.load_sweep_config(main, job)
        composed.hydra.job.num = composed.hydra.job.id = number
        config = plan.job_config(composed, composed.hydra)
        if is_distributed(config) and not plan.on_cluster:
            raise FlowmodesError(
                "In a sweep, several devices for each job need hydra/launcher=slurm. "
                "On one machine, hydra/launcher=joblib gives each GPU its own job."
            )
        if earlier and not number:
            _check_same(earlier[0], config, ignoring=plan.swept)
        folder = RunFolder(plan.sweep.path / str(composed.hydra.sweep.subdir))
        if folder.config_file.exists():
            _check_same(folder, config)
        else:
            new.setdefault(folder.path, config)
    plan.sweep.create(plan.workers)
    for path, config in new.items():
        RunFolder(path).create(config)


def finish_sweep(sweep: SweepFolder) -> None:
    """Print and write the summary, and fail if any job did."""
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


def run_sweep(hydra: Hydra, config_name: str, overrides: list[str], main: DictConfig) -> None:
    """`main` holds the sweep's own Hydra settings."""
    sweep = SweepFolder(main.hydra.sweep.dir)
    if RunFolder(sweep.path).config_file.exists():
        raise FlowmodesError(f"{sweep.path} holds a run. Choose another hydra.sweep.dir.")
    preset = [f"{key}={value}" for key, value in (main.hydra.sweeper.get("params") or {}).items()]
    final = {each.key_or_group: each for each in parse_overrides([*preset, *overrides])}
    swept = [key for key, each in final.items() if each.is_sweep_override()]
    fixed = ",".join(_quoted(key) for key in final if key not in swept)
    overrides = [
        *(_for_any_model(parse_overrides(overrides)) if "model" in swept else overrides),
        f"hydra.sweep.dir={_quoted(sweep.path)}",
        f"hydra.job.config.override_dirname.exclude_keys=[{fixed}]",
        "hydra.mode=MULTIRUN",
    ]
    searching = not main.hydra.sweeper._target_.endswith(".BasicSweeper")
    grid = [] if searching else _grid([*preset, *overrides])
    launcher = main.hydra.launcher
    workers = _workers(launcher, len(grid))
    overrides += [f"hydra.launcher.n_jobs={workers}"] if "joblib" in launcher._target_ else []
    plan = Plan(sweep, swept, workers, "submitit" in launcher._target_, searching)

    with resume_hint(sweep.path):
        main = hydra.config_loader.load_configuration(config_name, overrides, RunMode.MULTIRUN)
        _write_jobs(hydra, main, grid, plan)
        print(f"Sweep in {sweep.path}", flush=True)
        try:
            hydra.multirun(config_name, plan.train, overrides, with_log_configuration=False)
        except Exception as error:
            # Hydra repeats the first job's failure at the end; the summary has every one.
            if all(job.status() == "finished" for job in sweep.jobs()):
                raise
            print(f"The launcher reported: {str(error).strip().partition(chr(10))[0]}")
        finish_sweep(sweep)
