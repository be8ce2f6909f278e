"""A sweep's folder: a marker file, and one run folder for each job."""

import hashlib
import json
import re
from pathlib import Path

from flowmodes.errors import FlowmodesError
from flowmodes.files import PARTIAL, write_text
from flowmodes.machine import visible_gpus
from flowmodes.runs.folder import FORMAT_VERSION, RunFolder, check_version

MAX_NAME = 120


def job_name(overrides: str) -> str:
    """A folder name from a job's swept overrides, safe on any file system and in any shell."""
    overrides = re.sub(r"(^|,)\++", r"\1", overrides)
    name = re.sub(r"[^\w.,=+-]+", "_", overrides, flags=re.ASCII)
    if name == overrides and len(name) <= MAX_NAME:
        return name or "run"
    return f"{name[-MAX_NAME:].strip('._')}-{hashlib.sha256(overrides.encode()).hexdigest()[:6]}"


class SweepFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.marker = self.path / "sweep.json"
        self.summary = self.path / "summary.csv"
        self.report = self.path / "report.html"
        # Shared by the jobs, and removed once they are all finished and summed up.
        self.cache = self.path / ".cache"

    @property
    def exists(self) -> bool:
        return self.marker.is_file()

    def create(self, workers: int) -> None:
        self.cache.mkdir(parents=True, exist_ok=True)
        write_text(self.marker, json.dumps({"format_version": FORMAT_VERSION, "workers": workers}))

    @property
    def workers(self) -> int:
        """How many jobs run side by side on one machine."""
        try:
            content = json.loads(self.marker.read_text(encoding="utf-8"))
            check_version(content["format_version"], self.marker)
            return max(1, int(content["workers"]))
        except (ValueError, KeyError, TypeError):
            raise FlowmodesError(f"{self.marker} is damaged. Restore it from a copy.") from None

    @property
    def gpu_slots(self) -> list[str]:
        """The GPU for each of the jobs that run side by side."""
        gpus = visible_gpus() if self.workers > 1 else []
        return [gpus[slot % len(gpus)] for slot in range(self.workers)] if gpus else []

    def jobs(self) -> list[RunFolder]:
        """In the order of their launch."""
        files = [
            file for depth in (1, 2, 3) for file in self.path.glob("*/" * depth + "config.yaml")
        ]
        folders = [RunFolder(f.parent) for f in sorted(files) if f.parent.suffix != PARTIAL]
        return sorted(folders, key=lambda folder: folder.config().get("job", {}).get("number", 0))
