"""How much of this machine a run may use."""

import atexit
import ctypes
import gc
import os
import platform
import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from flowmodes.errors import Interrupted

MEGABYTE = 2**20


def cgroup_limit(
    root: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")
) -> float:
    """The tightest memory limit, in bytes, on this process's control groups and their parents."""
    limits = [float("inf")]
    for line in own.read_text().splitlines() if own.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                file = root / folder / "memory.max"
            else:
                file = root / controllers / folder / "memory.limit_in_bytes"
            if file.exists() and (text := file.read_text().strip()).isdigit():
                limits.append(int(text))
    return min(limits)


def slurm_limit() -> float:
    """The memory, in bytes, that SLURM granted each task on this node."""

    def variable(name: str) -> int:
        text = os.environ.get(f"SLURM_{name}", "")
        return int(text) if text.isdigit() else 0

    per_node = variable("MEM_PER_NODE") or variable("MEM_PER_CPU") * (variable("CPUS_ON_NODE") or 1)
    return per_node * MEGABYTE / (variable("NTASKS_PER_NODE") or 1) or float("inf")


def memory_budget_mb(processes: int = 1) -> int:
    """A quarter of each process's share of the free memory: POD may need a copy of the data."""
    free = min(psutil.virtual_memory().available, cgroup_limit(), slurm_limit())
    return max(16, int(free / processes / 4 / MEGABYTE))


def cores() -> int:
    import joblib  # slow to import; it knows of CPU affinity and cgroup quotas

    return joblib.cpu_count(only_physical_cores=True)


def visible_gpus() -> list[str]:
    """Values for CUDA_VISIBLE_DEVICES, found without CUDA, which does not survive a fork."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [
            gpu for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu not in ("", "-1")
        ]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    return listed.stdout.split() if listed.returncode == 0 else []


def exit_with(pid: int) -> None:
    """End this process soon after that one, however it ends."""

    def watch() -> None:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def stop_on_signals() -> None:
    """Raise `Interrupted` at Ctrl-C or SIGTERM, unless this process was told to ignore it."""
    deaf_until = 0.0

    def stop(number: int, _frame: object) -> None:
        # SLURM, srun and a sweep each pass a signal on, and a repeat would cut the tidying short.
        nonlocal deaf_until
        if time.monotonic() > deaf_until:
            deaf_until = time.monotonic() + 10
            raise Interrupted(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)


def tune_process() -> None:
    """Speed-ups that cannot be undone, so they are for the command line and not the API."""
    # Threads that spin while they wait make training ten times slower on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    # NumPy's would spin for 2^28 cycles after each product, on the cores that PyTorch needs next.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # Full garbage collections take a third of the time of importing PyTorch and Lightning.
    gc.set_threshold(10_000, 10, 1000)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each step's arrays go back to the system, only to be faulted in again.
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * MEGABYTE)
        ctypes.CDLL(None).mallopt(trim_threshold, 512 * MEGABYTE)
