"""Runs a sweep's job in a process of its own, so that not even a kill takes the others with it."""

import gc
import importlib
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from filelock import FileLock, Timeout

from flowmodes.errors import FlowmodesError, Interrupted
from flowmodes.jobs import run_job
from flowmodes.machine import exit_with, stop_on_signals, tune_process
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.sweep_folder import SweepFolder
from flowmodes.settings import Config

# Windows cannot fork, and on macOS it is not safe.
FORKS = sys.platform == "linux"


def _start_worker(owner: int) -> None:
    """Set up one of joblib's workers. It leaves Ctrl-C to the sweep, and does not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_with(owner)
    tune_process()
    # A spawned job would be told to use joblib's start method, which it does not know.
    multiprocessing.set_start_method("spawn", force=True)


def pool_settings(workers: int) -> dict[str, Any]:
    """Arguments of joblib's `Parallel`."""
    return {"n_jobs": workers, "initializer": _start_worker, "initargs": (os.getpid(),)}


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


def _child(folder: RunFolder, config: Config, sweep: SweepFolder, parent: int) -> None:
    try:
        stop_on_signals()
        exit_with(parent)
        tune_process()  # a spawned process starts without its parent's tuning
        with _own_gpu(sweep):
            run_job(folder, config, sweep=sweep)
    except Interrupted as stop:
        sys.exit(stop.exit_code)
    except (FlowmodesError, OSError, MemoryError) as error:
        sys.exit(f"error: {folder.path.name}: {error}")


def run_isolated(folder: RunFolder, config: Config, sweep: SweepFolder) -> bool:
    """Whether the job finished."""
    context: Any = multiprocessing.get_context("fork" if FORKS else "spawn")
    if FORKS:
        # Imported once for all the forks, and frozen so that they share its memory.
        for module in ("runs.fitting", "reporting.run_report"):
            importlib.import_module(f"flowmodes.{module}")
        gc.freeze()

    print(f"{folder.path.name}: starting", flush=True)
    process = context.Process(target=_child, args=(folder, config, sweep, os.getpid()))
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
