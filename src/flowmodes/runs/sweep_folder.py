"""A sweep's folder: a marker file, and one run folder for each job."""

import hashlib
import json
import re
from pathlib import Path

from flowmodes.errors import FlowmodesError
from flowmodes.files import refuse_taken, write_text
from flowmodes.formats.upgrade import FORMAT_VERSION, saved_format
from flowmodes.machine import visible_gpus
from flowmodes.runs.folder import RunFolder

MAX_NAME = 120
# Hydra writes the first two.
NAMES = ("multirun.yaml", "optimization_results.yaml", "summary.csv", "report.html")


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
        self.cache = self.path / ".flowmodes-cache"

    @property
    def exists(self) -> bool:
        return self.marker.is_file()

    def create(self, workers: int) -> None:
        if not self.exists:
            refuse_taken(self.path, NAMES)
        elif self.workers == workers:  # reading it refuses another program's file of that name
            return
        write_text(self.marker, json.dumps({"format_version": FORMAT_VERSION, "workers": workers}))

    @property
    def workers(self) -> int:
        """How many jobs run side by side on one machine."""
        try:
            content = json.loads(self.marker.read_text(encoding="utf-8"))
            saved_format(content, self.marker)
            return max(1, int(content["workers"]))
        except (ValueError, KeyError, TypeError):
            raise FlowmodesError(f"{self.marker} is damaged. Restore it from a copy.") from None

    @property
    def gpu_slots(self) -> list[str]:
        """The GPU for each of the jobs that run side by side."""
        gpus = visible_gpus() if self.workers > 1 else []
        return [gpus[slot % len(gpus)] for slot in range(self.workers)] if gpus else []

    def jobs(self) -> list[RunFolder]:
        """In the order of their launch. Other runs, sweeps and projects may share the folder."""
        numbered = set()
        for depth in (1, 2, 3):
            for file in self.path.glob("*/" * depth + "config.yaml"):
                sweep = next((p for p in file.parents if (p / self.marker.name).exists()), None)
                folder = RunFolder(file.parent)
                ours = sweep == self.path and not file.parent.match(".*.partial") and folder.exists
                if ours and (job := folder.config().get("job")):
                    numbered.add((job["number"], folder.path))
        return [RunFolder(path) for _, path in sorted(numbered)]

    @property
    def is_summed_up(self) -> bool:
        """Whether the summary was written after every job's results."""
        files = [job.metrics_file for job in self.jobs()]
        return self.summary.exists() and all(
            file.stat().st_mtime <= self.summary.stat().st_mtime for file in files
        )
