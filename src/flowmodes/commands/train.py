"""flowmodes train"""

import os
import sys
from pathlib import Path

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from flowmodes.config import CONF, hydra_app, parse_overrides, to_plain
from flowmodes.errors import FlowmodesError
from flowmodes.jobs import resume_hint, start_job
from flowmodes.runs.folder import Config, RunFolder
from flowmodes.runs.ranks import is_follower, launched_externally
from flowmodes.runs.sweep import SweepFolder
from flowmodes.sweeps import run_sweep


def _train(folder: RunFolder, config: Config) -> None:
    if is_follower(config):
        from flowmodes.runs.fitting import follow

        return follow(folder)
    if SweepFolder(folder.path).exists:
        raise FlowmodesError(f"{folder.path} holds a sweep. Choose another hydra.run.dir.")
    with resume_hint(folder.path):
        run = start_job(folder, config)
    from flowmodes.reporting.scores import format_run

    print(format_run(run.metrics, folder))


def _ask_hydra(flags: list[str], overrides: list[str]) -> None:
    """Help, config listings and shell completion are Hydra's own."""
    if "COMP_LINE" in os.environ:
        os.environ["COMP_LINE"] = os.environ["COMP_LINE"].replace(" train", "", 1)
    sys.argv[1:] = (
        [*flags, *overrides] if {"-sc", "--shell-completion"} & set(flags) else [*overrides, *flags]
    )
    hydra.main(str(CONF), "config", version_base="1.3")(lambda _: None)()


def main(argv: list[str]) -> None:
    parser = get_args_parser()
    parser.prog = "flowmodes train"
    args = parser.parse_intermixed_args(argv)
    overrides, name = list(args.overrides), args.config_name or "config"
    if args.help or args.hydra_help or args.cfg or args.info or args.shell_completion:
        return _ask_hydra([word for word in argv if word not in overrides], overrides)
    if args.config_path:
        raise FlowmodesError("Use --config-dir, which adds your configs to the built-in ones.")
    if args.config_dir:
        sys.path.append(str(Path(args.config_dir).resolve()))  # for classes beside the configs

    with hydra_app(args.config_dir) as app:
        fixed = [
            str(each.input_line)
            for each in parse_overrides(overrides)
            if not each.is_sweep_override()
        ]
        # Model settings wait, since they may be for a model that only some jobs have.
        main_config = app.config_loader.load_configuration(
            name, [line for line in fixed if "model." not in line.split("=")[0]], RunMode.MULTIRUN
        )
        # Hydra would ignore a launcher without -m, and train on the login node.
        launched = any(line.startswith("hydra/launcher=") for line in overrides)
        if args.multirun or launched or main_config.hydra.mode == RunMode.MULTIRUN:
            return run_sweep(app, name, overrides, main_config)
        config = to_plain(app.config_loader.load_configuration(name, overrides, RunMode.RUN))
        if launched_externally(config) and not any("hydra.run.dir=" in line for line in overrides):
            raise FlowmodesError(
                "Ranks that are started one by one need a shared hydra.run.dir=FOLDER."
            )
        failures = []

        def task(_: DictConfig) -> None:
            try:
                _train(RunFolder(HydraConfig.get().runtime.output_dir), config)
            except Exception as error:
                failures.append(error)  # raised below, since Hydra would add a line of its own

        app.run(name, task, [*overrides, "hydra.mode=RUN"], with_log_configuration=False)
        if failures:
            raise failures[0]
