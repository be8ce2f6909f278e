"""The files of a run folder, its status and its lock. Nothing here needs PyTorch."""

import json
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from flowmodes.errors import FlowmodesError
from flowmodes.files import PARTIAL, write_text

FORMAT_VERSION = 2

Config = dict[str, Any]


def check_version(found: Any, file: Path) -> None:
    if not isinstance(found, int):
        raise FlowmodesError(f"{file} was not written by flowmodes.")
    if found > FORMAT_VERSION:
        raise FlowmodesError(
            f"{file} has format {found}, from a newer flowmodes. Upgrade to open it."
        )


def _json_ready(value: Any) -> Any:
    """An undefined figure is null, since JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def plain(value: Any) -> Any:
    """The value as it reads back from metrics.json."""
    return json.loads(json.dumps(_json_ready(value)))


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.config_file = self.path / "config.yaml"
        self.metrics_file = self.path / "metrics.json"
        self.modes = self.path / "modes.zarr"
        self.report = self.path / "report.html"
        self.best = self.path / "checkpoints" / "best.ckpt"
        self.last = self.path / "checkpoints" / "last.ckpt"
        self._lock_file = self.path / ".lock"

    def _read(self, file: Path) -> dict[str, Any]:
        try:
            text = file.read_text(encoding="utf-8")
            content = json.loads(text) if file.suffix == ".json" else yaml.safe_load(text)
        except (yaml.YAMLError, ValueError):
            content = None
        if not isinstance(content, dict):
            raise FlowmodesError(f"{file} is damaged. Restore it from a copy, or train again.")
        return content

    def config(self) -> Config:
        if not self.config_file.is_file():
            raise FlowmodesError(f"{self.path} is not a run folder: it has no config.yaml.")
        config = self._read(self.config_file)
        check_version(config.get("format_version"), self.config_file)
        return config

    def write_config(self, config: Config) -> None:
        text = yaml.safe_dump(
            {"format_version": FORMAT_VERSION} | config, sort_keys=False, allow_unicode=True
        )
        write_text(self.config_file, text)

    def metrics(self) -> dict[str, Any]:
        return (
            self._read(self.metrics_file) if self.metrics_file.exists() else {"status": "pending"}
        )

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        write_text(self.metrics_file, json.dumps(_json_ready(metrics), indent=2) + "\n")

    def set_status(self, status: str, error: str | None = None) -> None:
        """Change the status, and keep the scores of any earlier, finished training."""
        metrics = {key: value for key, value in self.metrics().items() if key != "error"}
        self.write_metrics(metrics | {"status": status} | ({"error": error} if error else {}))

    def status(self) -> str:
        """pending, running, interrupted, failed or finished."""
        status = self.metrics().get("status", "pending")
        # A killed process had no chance to say so.
        return "interrupted" if status == "running" and not self.is_locked() else status

    @property
    def has_results(self) -> bool:
        return "E_k" in self.metrics()

    @property
    def has_work(self) -> bool:
        """Whether training has left anything here."""
        return (
            self.best.parent.exists() or self.modes.exists() or any(self.path.glob("events.out.*"))
        )

    def create(self, config: Config) -> None:
        """Claim the folder for a new run."""
        with self.lock():
            if self.config_file.exists() or self.metrics_file.exists() or self.has_work:
                raise FlowmodesError(
                    f"{self.path} already holds a run, and is never overwritten. "
                    "Continue it with `flowmodes resume`, or choose another folder."
                )
            self.write_config(config)

    def discard(self) -> None:
        """Take back `create`, for a run that could not start."""
        for file in (self.config_file, self.metrics_file, self._lock_file):
            file.unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()

    def is_locked(self) -> bool:
        try:
            with FileLock(self._lock_file, timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only copy
            return False

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be the only writer. The system frees the lock however the process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._lock_file)
        try:
            lock.acquire(timeout=1)  # `is_locked` holds it for a moment
        except Timeout:
            raise FlowmodesError(
                f"Another process is writing to {self.path}. Wait for it, or stop it first."
            ) from None
        try:
            for folder in (self.path, self.best.parent):
                for leftover in folder.glob(f".*{PARTIAL}"):
                    shutil.rmtree(leftover, ignore_errors=True)
            yield
        finally:
            lock.release()
