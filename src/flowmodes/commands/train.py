"""flowmodes train, and with another `task` the other Hydra programs."""

import os
import sys

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.utils import run_job as run_in_hydra
from hydra.types import RunMode
from omegaconf import DictConfig

from flowmodes.config import Composer, parse_overrides
from flowmodes.errors import FlowmodesError
from flowmodes.jobs import resume_hint, run_job
from flowmodes.launching import run_sweep
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.sweep_folder import SweepFolder
from flowmodes.settings import CONF
from flowmodes.tasks import primary_config, step


def _ask_hydra(argv: list[str], task: str) -> None:
    """Help, config listings and shell completion are Hydra's own, and it reads `sys.argv`."""
    if "COMP_LINE" in os.environ:
        os.environ["COMP_LINE"] = os.environ["COMP_LINE"].replace(f" {task}", "", 1)
    sys.argv[1:] = argv
    hydra.main(str(CONF), primary_config(task), version_base="1.3")(lambda _: None)()


def _train(composer: Composer, composed: DictConfig) -> None:
    folder = RunFolder(composed.hydra.run.dir)
    if SweepFolder(folder.path).exists:
        raise FlowmodesError(f"{folder.path} holds a sweep. Choose another hydra.run.dir.")
    config = composer.plain(composed, folder.path)

    def task(_: DictConfig) -> None:
        if run := run_job(folder, config, new=True):
            print(step(config, "printed")(run.metrics, folder))

    # As in any Hydra program, with its callbacks, `hydra.job` and the `hydra:` resolver.
    context = composer.context(composed)
    context.callbacks.on_run_start(config=composed, config_name=composer.name)
    try:
        with resume_hint(folder.path):
            job = run_in_hydra(task, composed, "hydra.run.dir", None, context, False)
            context.callbacks.on_run_end(composed, config_name=composer.name, job_return=job)
            if isinstance(job._return_value, Exception):
                raise job._return_value  # `return_value` would print a line of its own first
    finally:
        folder.remove_if_unused()


def main(argv: list[str], task: str = "train") -> None:
    parser = get_args_parser()
    parser.prog = f"flowmodes {task}"
    if task != "train":
        argv = ["trust=true" if word == "--trust" else word for word in argv]
    args = parser.parse_intermixed_args(argv)
    overrides = list(args.overrides)
    if args.config_path:
        raise FlowmodesError("Use --config-dir, which adds your configs to the built-in ones.")
    if args.experimental_rerun:
        raise FlowmodesError("Use `flowmodes resume`, which reads the run's config.yaml.")
    if args.help or args.hydra_help or args.cfg or args.info or args.shell_completion:
        flags = [word for word in argv if word not in (*overrides, "-m", "--multirun")]
        # Hydra's own call of its parser wants the overrides together.
        words = [*flags, *overrides] if args.shell_completion else [*overrides, *flags]
        return _ask_hydra(words, task)

    # Hydra would ignore a launcher without -m, and train on the login node.
    sweeping = args.multirun or any(line.startswith("hydra/launcher=") for line in overrides)
    parsed = parse_overrides(overrides)
    several = [each for each in parsed if each.is_sweep_override()]
    fixed = [str(each.input_line) for each in parsed if not each.is_sweep_override()]
    if sweeping or several:
        # Model settings wait, since they may be for a model that only some jobs have.
        fixed = [line for line in fixed if "model." not in line.split("=")[0]]
    with Composer(args.config_dir, args.config_name, task) as composer:
        composed = composer.compose(fixed, RunMode.MULTIRUN if sweeping else RunMode.RUN)
        if sweeping or composed.hydra.mode == RunMode.MULTIRUN:
            return run_sweep(composer, overrides, composed)
        if several:
            raise FlowmodesError(
                f"{several[0].input_line} has several values. "
                "Add -m to sweep over them, or write a list as [a,b]."
            )
        _train(composer, composed)
