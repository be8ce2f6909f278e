"""`flowmodes report`: rebuild a run's or a sweep's report, or compare runs."""

import argparse
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path

from flowmodes.commands import add_trust
from flowmodes.errors import FlowmodesError
from flowmodes.files import refuse_existing
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.sweep_folder import SweepFolder
from flowmodes.tasks import step, task_of


def _jobs(paths: list[str]) -> list[RunFolder]:
    """The runs that were named, and the jobs of the sweeps, each once."""
    found: dict[Path, RunFolder] = {}
    task = None
    for path in paths:
        sweep = SweepFolder(path)
        jobs = sweep.jobs() if sweep.exists else [RunFolder(path)]
        if not jobs:
            raise FlowmodesError(f"The sweep in {sweep.path} has no jobs.")
        for job in jobs:
            # This stops at a folder that is no run, or of another kind than the first.
            task = task_of(job.config(task))
            found.setdefault(job.path, job)
    return list(found.values())


def _places(out: Path) -> tuple[Path, Path]:
    """The page, and the folder of its figures."""
    out = out.expanduser().resolve()
    if out.suffix.lower() in (".html", ".htm"):
        return out, out.with_name(f"{out.stem}_figures")
    if out.is_file():
        raise FlowmodesError(f"{out} is a file. --out takes a folder, or a name ending in .html.")
    return out / "report.html", out / "figures"


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="flowmodes report",
        description="Rebuild the report of a run or a sweep, or compare several. "
        "Each figure is also saved as PNG and PDF.",
    )
    parser.add_argument("folders", nargs="+", metavar="RUN_OR_SWEEP")
    parser.add_argument(
        "--out",
        type=Path,
        help="a folder or an .html file (default: the run's or sweep's own folder; "
        "for several, a new one under outputs/)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the files at --out")
    add_trust(parser)
    args = parser.parse_intermixed_args(argv)
    jobs, first = _jobs(args.folders), SweepFolder(args.folders[0])
    own = first.path if len(args.folders) == 1 else None
    new = Path("outputs", f"{datetime.now():%Y-%m-%d_%H-%M-%S}_comparison")
    out, figures = _places(args.out or own or new)

    from flowmodes.reporting.page import figure_files, is_ours, write_page

    def require_free(file: Path) -> None:
        refuse_existing(file, args.overwrite or (not args.out and is_ours(file, out)))

    require_free(out)
    single, config = len(jobs) == 1 and not first.exists, jobs[0].config()
    # A run that finished training on meanwhile would be left with its earlier model's report.
    with jobs[0].lock() if single and out.parent == own else nullcontext():
        if single:
            page = step(config, "page")(step(config, "open")(jobs[0].path, args.trust))
        else:
            page = step(config, "comparison")(jobs, args.trust)
        for file in (files := figure_files(page, figures)):
            require_free(file)
        write_page(page, out, files)
    print(f"Report:  {out}")
    if page.pictures:
        print(f"Figures: {figures}")
