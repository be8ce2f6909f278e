"""Plans a sweep, hands its jobs to Hydra's sweeper and launcher, and sums it up."""

import itertools
import math
import re
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.types import RunMode
from omegaconf import DictConfig

from flowmodes.classes import foreign_code
from flowmodes.config import Composer, overridden, parse_overrides, to_plain
from flowmodes.errors import FlowmodesError
from flowmodes.isolation import pool_settings, run_isolated
from flowmodes.jobs import is_distributed, resume_hint, run_job
from flowmodes.machine import cores, tune_process, visible_gpus
from flowmodes.quoting import quoted
from flowmodes.reporting.scores import tensorboard_command
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.sweep_folder import SweepFolder
from flowmodes.settings import Config, flatten, group_keys, shown
from flowmodes.tasks import step, task_of

MAX_JOBS = 10_000


class NoScore(FlowmodesError):
    """Tells a sweeper plug-in that a job failed. NaN would end an Optuna study."""


def score(metrics: dict[str, Any], objective: str) -> float:
    """The figure that a sweeper plug-in optimises: a dotted key of metrics.json."""
    value = flatten(metrics).get(objective)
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
    same = same and task_of(saved) == task_of(config)
    if not same or not set(foreign_code(saved)) <= set(foreign_code(config)):
        raise FlowmodesError(
            f"{folder.path} holds a run with other settings, and is never overwritten. "
            "Continue it with `flowmodes resume`, or choose another hydra.sweep.dir."
        )


def _task_number() -> int:
    import submitit  # only its workers need it

    return submitit.JobEnvironment().global_rank


@dataclass
class Plan:
    """What a sweep's jobs have in common. Launchers send it to their workers."""

    sweep: SweepFolder
    swept: list[str]  # the keys that vary
    workers: int
    on_cluster: bool
    searching: bool  # whether a sweeper plug-in chooses the jobs by their scores
    config_dir: Path | None

    def job_config(self, config: Config, hydra: Any) -> Config:
        overrides = list(hydra.overrides.task)
        values = {each.key_or_group: each.value() for each in parse_overrides(overrides)}
        settings = {key: shown(value) for key, value in values.items() if key in self.swept}
        config["job"] = {"number": hydra.job.num, "settings": settings, "overrides": overrides}
        if self.workers > 1:
            config["trainer"]["enable_progress_bar"] = False
        return config

    def _run(self, folder: RunFolder, config: Config) -> None:
        """A job that exists goes on, as after a requeue."""
        new = not folder.exists  # a sweeper plug-in has just chosen it
        if not new:
            _check_same(folder, config)
            config = folder.config() | {"config_dir": config["config_dir"]}
            if folder.status() == "finished":
                return
        if self.on_cluster:  # it has its own process, and must keep submitit's signal handlers
            run_job(folder, config, sweep=self.sweep, new=new)
            return
        if new:
            folder.create(config)
        run_isolated(folder, config, self.sweep)

    def train(self, composed: DictConfig) -> float | None:
        """One job, as Hydra's launchers call it."""
        hydra = HydraConfig.get()
        folder = RunFolder(hydra.runtime.output_dir)
        config = self.job_config(to_plain(composed, self.config_dir, overridden(hydra)), hydra)
        if self.on_cluster:
            tune_process()
            if _task_number():
                if is_distributed(config):  # POD, say, leaves a job's further tasks idle
                    self._run(folder, config)
                return None
        # A search may choose the same settings twice in one batch.
        turn = FileLock(self.sweep.cache / f"{folder.path.name}.lock")
        with turn if self.searching and not self.on_cluster else nullcontext():
            self._run(folder, config)
        try:
            return score(folder.metrics(), config["objective"])
        except NoScore:
            if self.searching:
                raise
            return None


def _for_any_model(overrides: list[Override]) -> list[str]:
    """Let `model=ae,beta_vae model.beta=0.01` mean that β is for the models that have one."""
    keys, lines = group_keys("model"), [str(each.input_line) for each in overrides]
    return [f"++{line}" if line.split("=")[0] in keys else line for line in lines]


def _grid(lines: list[str]) -> list[list[str]]:
    """Every job's overrides, as Hydra's own sweeper will make them."""
    arguments = [each for each in parse_overrides(lines) if not each.is_hydra_override()]
    choices = []
    for key, each in {each.get_key_element(): each for each in arguments}.items():
        if each.is_sweep_override() and not each.is_discrete_sweep():
            raise FlowmodesError(f"{each.input_line} needs a sweeper such as hydra/sweeper=optuna.")
        several = each.is_sweep_override()
        values = each.sweep_string_iterator() if several else [each.get_value_element_as_str()]
        choices.append([f"{key}={value}" for value in itertools.islice(values, MAX_JOBS + 1)])
    if math.prod(map(len, choices)) > MAX_JOBS:
        raise FlowmodesError(f"A sweep may have at most {MAX_JOBS:,} jobs. Use fewer values.")
    return [list(job) for job in itertools.product(*choices)]


def _workers(launcher: DictConfig, jobs: int | None) -> int:
    """How many jobs will run side by side on this machine."""
    if "joblib" in launcher._target_:
        wanted = launcher.n_jobs if launcher.n_jobs > 0 else len(visible_gpus()) or cores()
        return min(wanted, jobs or wanted)
    # submitit's local executor starts every job at once.
    return (jobs or 1) if launcher._target_.endswith("LocalLauncher") else 1


def _write_jobs(composer: Composer, main: DictConfig, grid: list[list[str]], plan: Plan) -> None:
    """Write every job's folder at the start, so that `resume` finds those that never ran."""
    new: dict[Any, Config] = {}
    earlier = plan.sweep.jobs() if plan.sweep.exists else []
    for number, job in enumerate(grid):
        composed = composer.loader.load_sweep_config(main, job)
        composed.hydra.job.num = composed.hydra.job.id = number
        folder = RunFolder(plan.sweep.path / str(composed.hydra.sweep.subdir))
        config = plan.job_config(composer.plain(composed, folder.path), composed.hydra)
        if "model" in plan.swept:
            # A model's own choice of split, such as ICA's, would spoil the comparison.
            others = [line for line in job if not re.match(r"\W*model\b", line)]
            shared = composer.loader.load_sweep_config(main, others).data
            config["data"] |= {key: shared[key] for key in ("val_fraction", "test_fraction")}
        if not plan.on_cluster and is_distributed(config):
            raise FlowmodesError(
                "In a sweep, several devices for each job need hydra/launcher=slurm. "
                "On one machine, hydra/launcher=joblib gives each GPU its own job."
            )
        if earlier and not number:
            _check_same(earlier[0], config, ignoring=plan.swept)
        if folder.exists:
            _check_same(folder, config)
        else:
            folder.require_free()
            new.setdefault(folder.path, config)
    plan.sweep.create(plan.workers)
    for path, config in new.items():
        RunFolder(path).create(config)


def finish_sweep(sweep: SweepFolder) -> None:
    """Print and write the summary, and fail if any job did."""
    from flowmodes.reporting.sweep_summary import write_summary

    jobs = sweep.jobs()
    config = jobs[0].config() if jobs else {}
    table = step(config, "sweep_table")(jobs, sweep.path)
    write_summary(table, sweep.summary)
    print(f"\n{step(config, 'sweep_printed')(table)}\n\nSummary:     {sweep.summary}")
    finished = [job for job in jobs if job.status() == "finished"]
    if finished and (finished[0].config()["report"] or sweep.report.exists()):
        from flowmodes.reporting import page

        comparison = step(config, "comparison")(jobs, trust=True)
        if page.renew_report(comparison, sweep.path, sweep.path):
            print(f"Report:      {sweep.report}")
    print(f"TensorBoard: {tensorboard_command(sweep.path)}")
    if len(finished) < len(jobs):
        raise FlowmodesError(
            f"{len(jobs) - len(finished)} of {len(jobs)} jobs did not finish. "
            "`flowmodes resume` on the sweep's folder tries them again."
        )
    shutil.rmtree(sweep.cache, ignore_errors=True)


def run_sweep(composer: Composer, overrides: list[str], main: DictConfig) -> None:
    """`main` holds the sweep's own Hydra settings."""
    sweep = SweepFolder(main.hydra.sweep.dir)
    if RunFolder(sweep.path).exists:
        raise FlowmodesError(f"{sweep.path} holds a run. Choose another hydra.sweep.dir.")
    preset = [f"{key}={value}" for key, value in (main.hydra.sweeper.get("params") or {}).items()]
    final = {each.key_or_group: each for each in parse_overrides([*preset, *overrides])}
    swept = [key for key, each in final.items() if each.is_sweep_override()]
    fixed = ",".join(quoted(key) for key in final if key not in swept)
    overrides = [
        *(_for_any_model(parse_overrides(overrides)) if "model" in swept else overrides),
        f"hydra.sweep.dir={quoted(str(sweep.path))}",
        f"hydra.job.config.override_dirname.exclude_keys=[{fixed}]",
        "hydra.mode=MULTIRUN",
    ]
    searching = not main.hydra.sweeper._target_.endswith(".BasicSweeper")
    grid = [] if searching else _grid([*preset, *overrides])
    launcher = main.hydra.launcher
    workers = _workers(launcher, len(grid))
    plan = Plan(
        sweep, swept, workers, "submitit" in launcher._target_, searching, composer.config_dir
    )

    with resume_hint(sweep.path):
        main = composer.compose(overrides, RunMode.MULTIRUN)
        _write_jobs(composer, main, grid, plan)
        print(f"Sweep in {sweep.path}", flush=True)
        context = composer.context(main)
        context.callbacks.on_multirun_start(config=main, config_name=composer.name)
        sweeper: Any = Plugins.instance().instantiate_sweeper(
            hydra_context=context, task_function=plan.train, config=main
        )
        if "joblib" in launcher._target_:
            # Optuna's plug-in keeps its launcher one level down.
            getattr(sweeper, "sweeper", sweeper).launcher.joblib |= pool_settings(workers)
        try:
            sweeper.sweep(arguments=list(main.hydra.overrides.task))
            context.callbacks.on_multirun_end(config=main, config_name=composer.name)
        except Exception as error:
            # Hydra repeats the first job's failure at the end; the summary has every one.
            if all(job.status() == "finished" for job in sweep.jobs()):
                raise
            print(f"The launcher reported: {str(error).strip().partition(chr(10))[0]}")
        finish_sweep(sweep)
