"""flowmodes resume"""

import argparse
from typing import Any

from flowmodes.config import absolute, parse_overrides
from flowmodes.errors import FlowmodesError
from flowmodes.jobs import resume_hint, run_isolated, run_job
from flowmodes.machine import cores
from flowmodes.runs.classes import require_trust
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.ranks import is_follower
from flowmodes.runs.resuming import CHANGEABLE, work_left
from flowmodes.runs.sweep import SweepFolder
from flowmodes.sweeps import finish_sweep


def _changes(overrides: list[str]) -> dict[str, Any]:
    parsed = parse_overrides(overrides)
    if any(each.is_sweep_override() for each in parsed):
        raise FlowmodesError("`resume` takes one value for each setting.")
    changes = {each.key_or_group: each.value() for each in parsed}
    return changes | (
        {"data.path": absolute(changes["data.path"])} if "data.path" in changes else {}
    )


def _resume_run(folder: RunFolder, changes: dict[str, Any], trust: bool) -> None:
    from flowmodes.reporting.scores import format_run

    if config := work_left(folder, changes, trust):
        run_job(folder, config)
    else:
        print("This run is finished. To train on, add trainer.max_epochs=N.")
    print(format_run(folder.metrics(), folder))


def _resume_sweep(sweep: SweepFolder, changes: dict[str, Any], trust: bool) -> int:
    from joblib import Parallel, delayed

    jobs = sweep.jobs()
    left = [(job, config) for job in jobs if (config := work_left(job, changes, trust))]
    if not left and sweep.summary.exists() and not sweep.cache.exists():
        print(f"Every job is finished. The summary is {sweep.summary}.")
        return 0
    for job in jobs:
        require_trust(job.config(), job.path, trust)  # the report opens them all
    parallel = Parallel(n_jobs=max(1, min(sweep.workers, cores(), len(left))), batch_size=1)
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
    parser.add_argument("--trust", action="store_true", help="run classes that the config names")
    args = parser.parse_intermixed_args(argv)
    folder, sweep = RunFolder(args.folder), SweepFolder(args.folder)
    if not sweep.exists and is_follower(folder.config()):
        from flowmodes.runs.fitting import follow

        require_trust(folder.config(), folder.path, args.trust)
        follow(folder)
        return None
    with resume_hint(folder.path, *args.overrides, *["--trust"] * args.trust):
        if sweep.exists:
            return _resume_sweep(sweep, _changes(args.overrides), args.trust)
        _resume_run(folder, _changes(args.overrides), args.trust)
    return None
