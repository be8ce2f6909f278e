"""The files of a run folder, its status and its lock. Nothing here needs PyTorch."""

import json
import math
import shutil
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from flowmodes.errors import FlowmodesError
from flowmodes.files import atomic, clear_leftovers, is_held, refuse_taken, write_text
from flowmodes.formats.upgrade import FORMAT_VERSION, read_config
from flowmodes.settings import Config
from flowmodes.tasks import task_of

CHECKPOINTS = ("checkpoints/best.ckpt", "checkpoints/last.ckpt")
ARRAYS = ("modes.zarr", "scores.zarr")  # of a decomposition, and of a forecaster or an estimator
# metrics.json is the first to leave and the last to arrive, since it vouches for the others.
RESULTS = (*ARRAYS, *CHECKPOINTS, "report.html", "figures/*.p??", "metrics.json")
NAMES = ("config.yaml", "traceback.txt", "events.out.*", *(r for r in RESULTS if "*" not in r))


def plain(value: Any) -> Any:
    """The value as it reads back from JSON, where an undefined figure is null."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.config_file = self.path / "config.yaml"
        self.metrics_file = self.path / "metrics.json"
        self.modes, self.scores = (self.path / name for name in ARRAYS)
        self.report = self.path / "report.html"
        self.best, self.last = (self.path / name for name in CHECKPOINTS)
        self._traceback = self.path / "traceback.txt"
        self._lock_file = self.path / ".lock"
        self._arriving = self.path / ".flowmodes-results"
        self._existed = self.path.exists()

    @property
    def exists(self) -> bool:
        """Whether this is a run's folder. Many a project has a config.yaml of its own."""
        file = self.config_file
        return file.is_file() and b"\nformat_version:" in b"\n" + file.read_bytes()

    def config(self, task: str | None = None) -> Config:
        """With a `task`, a folder that another command has made is refused."""
        if not self.config_file.is_file():
            raise FlowmodesError(f"{self.path} is not a run folder: it has no config.yaml.")
        config = read_config(self.config_file)
        if task not in (None, found := task_of(config)):
            raise FlowmodesError(
                f"{self.path} was made by `flowmodes {found}`. Name a run of `flowmodes {task}`."
            )
        return config

    def write_config(self, config: Config) -> None:
        text = yaml.safe_dump(
            {"format_version": FORMAT_VERSION} | config, sort_keys=False, allow_unicode=True
        )
        write_text(self.config_file, text)

    def metrics(self) -> dict[str, Any]:
        if self._arriving.exists() and not is_held(self._lock_file):
            with self.lock():
                pass  # it finishes what a killed process began
        if not self.metrics_file.exists():
            return {"status": "pending"}
        with suppress(ValueError):
            if isinstance(metrics := json.loads(self.metrics_file.read_bytes()), dict):
                return metrics
        raise FlowmodesError(f"{self.metrics_file} is damaged. Restore it, or train again.")

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        write_text(self.metrics_file, json.dumps(plain(metrics), indent=2) + "\n")

    def set_status(self, status: str, error: str | None = None) -> None:
        """Change the status, and keep the scores of any earlier, finished training."""
        metrics = {key: value for key, value in self.metrics().items() if key != "error"}
        self.write_metrics(metrics | {"status": status} | ({"error": error} if error else {}))

    def status(self) -> str:
        """pending, running, interrupted, failed or finished."""
        status = self.metrics().get("status", "pending")
        # A killed process had no chance to say so.
        return "interrupted" if status == "running" and not is_held(self._lock_file) else status

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # On a full disk even this may fail; the run then reads as interrupted.
            with suppress(OSError):
                self._install_results()
                if self.metrics()["status"] == "finished":
                    pass  # a refused change leaves the run as it was
                elif isinstance(error, Exception):
                    self.set_status("failed", str(error) or type(error).__name__)
                    if not isinstance(error, FlowmodesError):
                        write_text(self._traceback, traceback.format_exc())
                else:
                    self.set_status("interrupted")
            raise

    @contextmanager
    def new_results(self) -> Iterator["RunFolder"]:
        """A folder for results, which replace the earlier ones all together or not at all."""
        with atomic(self._arriving) as path:
            yield RunFolder(path)
        self._install_results()

    def _install_results(self) -> None:
        """Safe to repeat from any point. No old result is left by the time that a new one is in."""
        if not self._arriving.exists():
            return
        moves = [
            (new, self.path / new.relative_to(self._arriving))
            for pattern in RESULTS
            for new in self._arriving.glob(pattern)
        ]
        for new, old in reversed(moves):
            if old.is_dir():
                old.rename(new.with_name(f"{new.name}.earlier"))
            old.unlink(missing_ok=True)
        for new, old in moves:
            old.parent.mkdir(exist_ok=True)
            shutil.move(new, old)  # checkpoints/ may be a link to another disk
        shutil.rmtree(self._arriving)

    @property
    def has_results(self) -> bool:
        return "E_k" in self.metrics()

    def require_results(self) -> None:
        if not self.has_results:
            raise FlowmodesError(
                f"{self.path} has no results: its status is {self.status()}. "
                "`flowmodes resume` continues it."
            )

    @property
    def has_work(self) -> bool:
        """Whether training has left anything here."""
        return self.last.exists() or self.modes.exists() or any(self.path.glob("events.out.*"))

    def require_free(self) -> None:
        if self.exists:
            raise FlowmodesError(
                f"{self.path} already holds a run, and is never overwritten. "
                "Continue it with `flowmodes resume`, or choose another folder."
            )
        written = self._lock_file.is_file() and self._lock_file.stat().st_size
        refuse_taken(self.path, [*NAMES, *[".lock"] * bool(written)])

    def create(self, config: Config) -> None:
        """Claim the folder for a new run."""
        self.require_free()  # before the lock, whose file would be left behind
        with self.lock():
            self.require_free()
            self.write_config(config)

    def discard(self) -> None:
        """Take back `create`, for a run that could not start."""
        for file in (self.config_file, self.metrics_file, self._lock_file):
            file.unlink(missing_ok=True)
        self.remove_if_unused()

    def remove_if_unused(self) -> None:
        if not self._existed:
            with suppress(OSError):
                self.path.rmdir()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be the only writer. The system frees the lock however the process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self._lock_file).acquire(timeout=1)  # `is_held` has it for a moment
        except Timeout:
            raise FlowmodesError(
                f"Another process is writing to {self.path}. Wait for it, or stop it first."
            ) from None
        with held:
            for folder in (self.path, self.best.parent):
                clear_leftovers(folder)
            self._install_results()
            yield
