"""flowmodes resume"""

import argparse
from typing import Any

from flowmodes.classes import require_trust
from flowmodes.commands import add_trust
from flowmodes.config import parse_overrides
from flowmodes.errors import FlowmodesError
from flowmodes.isolation import pool_settings, run_isolated
from flowmodes.jobs import resume_hint, run_job
from flowmodes.launching import finish_sweep
from flowmodes.machine import cores
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.resuming import CHANGEABLE, work_left
from flowmodes.runs.sweep_folder import SweepFolder
from flowmodes.tasks import step


def _changes(overrides: list[str]) -> dict[str, Any]:
    parsed = parse_overrides(overrides)
    if any(each.is_sweep_override() for each in parsed):
        raise FlowmodesError("`resume` takes one value for each setting.")
    return {each.key_or_group: each.value() for each in parsed}


def _resume_run(folder: RunFolder, changes: dict[str, Any], trust: bool) -> None:
    if not (config := work_left(folder, changes, trust)):
        print("This run is finished. To train on, add trainer.max_epochs=N.")
    elif not run_job(folder, config):
        return
    print(step(folder.config(), "printed")(folder.metrics(), folder))


def _resume_sweep(sweep: SweepFolder, changes: dict[str, Any], trust: bool) -> int:
    from joblib import Parallel, delayed

    jobs = sweep.jobs()
    left = [(job, config) for job in jobs if (config := work_left(job, changes, trust))]
    if not left and sweep.is_summed_up and not sweep.cache.exists():
        print(f"Every job is finished. The summary is {sweep.summary}.")
        return 0
    for job in jobs:
        require_trust(job.config(), job.path, trust)  # the report opens them all
    parallel = Parallel(
        batch_size=1, **pool_settings(max(1, min(sweep.workers, cores(), len(left))))
    )
    succeeded = parallel(delayed(run_isolated)(job, config, sweep) for job, config in left)
    finish_sweep(sweep)
    return int(not all(succeeded))


def main(argv: list[str]) -> int | None:
    parser = argparse.ArgumentParser(
        prog="flowmodes resume",
        description="Continue a run, or every unfinished job of a sweep, from its saved config.",
        epilog=f"These settings can change: {', '.join(CHANGEABLE)}.",
    )
    parser.add_argument("folder", help="a run's or a sweep's folder")
    parser.add_argument("overrides", nargs="*", default=[], help="such as trainer.max_epochs=200")
    add_trust(parser)
    args = parser.parse_intermixed_args(argv)
    folder, sweep = RunFolder(args.folder), SweepFolder(args.folder)
    with resume_hint(folder.path, *args.overrides, *["--trust"] * args.trust):
        if sweep.exists:
            return _resume_sweep(sweep, _changes(args.overrides), args.trust)
        _resume_run(folder, _changes(args.overrides), args.trust)
    return None
