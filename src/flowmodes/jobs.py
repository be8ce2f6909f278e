"""Runs one job in this process."""

import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from flowmodes.errors import FlowmodesError
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.sweep_folder import SweepFolder
from flowmodes.settings import Config
from flowmodes.tasks import step

if TYPE_CHECKING:
    from flowmodes.data.store import Sources
    from flowmodes.runs.finished import Finished


@contextmanager
def resume_hint(path: Path, *arguments: str) -> Iterator[None]:
    """Add the command that continues `path` to an interruption, or to a full disk's error."""
    try:
        yield
    except (KeyboardInterrupt, OSError, MemoryError) as stop:
        if RunFolder(path).exists or SweepFolder(path).exists:
            join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
            stop.add_note(f"Continue with: {join(['flowmodes', 'resume', str(path), *arguments])}")
        raise


def is_distributed(config: Config) -> bool:
    if (config["trainer"]["devices"], config["trainer"]["num_nodes"]) == (1, 1):
        return False
    from flowmodes.runs import settling  # PyTorch takes seconds to import

    return settling.ranks_of(settling.for_machine(config)) != (1, 1)


def _write_report(run: "Finished") -> None:
    """An earlier report and its figures are drawn again, so that they show the new model."""
    if not (run.config["report"] or RunFolder(run.path).report.exists()):
        return
    from flowmodes.reporting import page

    try:
        page.renew_report(step(run.config, "page")(run), run.path, run.folder.path)
    except OSError:
        raise
    except Exception as error:  # a figure that cannot be drawn must not cost the results
        print(f"warning: no report for {run.path}: {error!r}", file=sys.stderr)
        notice = page.Page("The report could not be drawn", repr(error), [])
        page.renew_report(notice, run.path, run.folder.path)


def run_job(
    folder: RunFolder,
    config: Config,
    source: "Sources | None" = None,
    sweep: SweepFolder | None = None,
    new: bool = False,
) -> "Finished | None":
    """Fit, or go on fitting. A rank that only helps another returns None.

    Bad input leaves nothing of a `new` folder behind.
    """
    # PyTorch takes seconds to import.
    from flowmodes.runs import fitting, settling
    from flowmodes.runs.ranks import Ranks

    with folder.recording_failure() if sweep else nullcontext():
        config = settling.for_machine(config, sweep.workers if sweep else 1)
    if cache := sweep.cache if sweep else None:
        cache.mkdir(exist_ok=True)
    with Ranks(*settling.ranks_of(config)).joined() as ranks:
        if ranks.rank:
            fitting.follow(ranks)
            return None
        if new:
            folder.create(config)
        try:
            with folder.lock():
                return fitting.fit(folder, config, ranks, _write_report, source, cache)
        except FlowmodesError:
            if new and not sweep and not folder.has_work:
                folder.discard()
            raise
