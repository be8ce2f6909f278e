"""Runs one job, in this process or in one of its own."""

import gc
import importlib
import multiprocessing
import os
import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from flowmodes.errors import FlowmodesError, Interrupted
from flowmodes.runs.folder import Config, RunFolder
from flowmodes.runs.ranks import is_distributed
from flowmodes.runs.sweep import SweepFolder

if TYPE_CHECKING:
    from flowmodes.data.store import Source
    from flowmodes.runs.run import Run


@contextmanager
def resume_hint(path: Path, *arguments: str) -> Iterator[None]:
    """Add the command that continues `path` to an interruption, or to a full disk's error."""
    try:
        yield
    except (KeyboardInterrupt, OSError, MemoryError) as stop:
        if (path / "config.yaml").exists() or SweepFolder(path).exists:
            stop.add_note(
                f"Continue with: {shlex.join(['flowmodes', 'resume', str(path), *arguments])}"
            )
        raise


def _write_report(run: "Run") -> None:
    if run.config["report"]:
        from flowmodes.reporting.run_report import write_run_report

        try:
            write_run_report(run)
        except OSError:
            raise
        except Exception as error:  # a figure that cannot be drawn must not cost the results
            print(f"warning: no report for {run.path}: {error!r}", file=sys.stderr)


def run_job(
    folder: RunFolder,
    config: Config,
    source: "Source | None" = None,
    sweep: SweepFolder | None = None,
) -> "Run":
    """Fit, or go on fitting, in this process."""
    with folder.lock():
        from flowmodes.runs.fitting import fit  # PyTorch takes seconds to import

        if is_distributed(config):
            # Lightning starts the other ranks by repeating this process's command line.
            sys.argv[1:] = ["resume", str(folder.path), "--trust"]
        cache, processes = (sweep.cache, sweep.workers) if sweep else (None, 1)
        return fit(folder, config, _write_report, source, cache, processes)


def start_job(folder: RunFolder, config: Config, source: "Source | None" = None) -> "Run":
    """Fit in a new folder. Bad input leaves no folder behind."""
    folder.create(config)
    try:
        return run_job(folder, config, source)
    except FlowmodesError:
        if not folder.has_work:
            folder.discard()
        raise


@contextmanager
def _own_gpu(sweep: SweepFolder) -> Iterator[None]:
    """Jobs that run side by side each take a free slot, and the slots share out the GPUs."""
    with ExitStack() as stack:
        for slot, gpu in enumerate(sweep.gpu_slots):
            with suppress(Timeout):
                stack.enter_context(FileLock(sweep.cache / f"slot-{slot}.lock", timeout=0))
                os.environ["CUDA_VISIBLE_DEVICES"] = gpu
                break
        yield


def _stop_once(signal_number: int, _frame: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    raise Interrupted(signal_number)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _child(folder: RunFolder, config: Config, sweep: SweepFolder) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop_once)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        with _own_gpu(sweep):
            run_job(folder, config, sweep=sweep)
    except Interrupted as stop:
        sys.exit(stop.exit_code)
    except (FlowmodesError, OSError, MemoryError) as error:
        sys.exit(f"error: {folder.path.name}: {error}")


def run_isolated(folder: RunFolder, config: Config, sweep: SweepFolder) -> bool:
    """Run a sweep's job in its own process, so that not even a kill takes the others with it."""
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    if sys.platform == "linux":
        # Imported once for all the forks, and frozen so that they share its memory.
        for module in ("runs.fitting", "reporting.run_report"):
            importlib.import_module(f"flowmodes.{module}")
        gc.freeze()

    print(f"{folder.path.name}: starting", flush=True)
    process = context.Process(target=_child, args=(folder, config, sweep))
    process.start()
    try:
        process.join()
    finally:
        process.terminate()
        process.join()
    if process.exitcode < 0 and folder.status() != "finished":
        cause = signal.Signals(-process.exitcode).name
        folder.set_status("failed", f"Killed by {cause}. If memory ran out, lower data.memory_mb.")
    print(f"{folder.path.name}: {folder.status()}", flush=True)
    return process.exitcode == 0
