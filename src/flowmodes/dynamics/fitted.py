"""What a finished forecaster and estimator share, and how their results are written."""

from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import xarray as xr
from torch.utils.tensorboard import SummaryWriter

from flowmodes.data.splits import TEST
from flowmodes.data.store import open_zarr, write_store
from flowmodes.dynamics.model import StateModel, restored
from flowmodes.dynamics.summary import figures
from flowmodes.formats import checkpoints
from flowmodes.runs.finished import Finished
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.process import in_float32
from flowmodes.settings import Config


class Fitted(Finished):
    """Needs neither the run that it was fitted to, nor that run's data."""

    def __init__(
        self, path: str | Path, trust: bool = False, draft: RunFolder | None = None
    ) -> None:
        super().__init__(path, trust, draft)
        self.scores: xr.Dataset = open_zarr(self.folder.scores).load()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    @cached_property
    def model(self) -> Any:
        """The LightningModule with the best weights, on the CPU."""
        with in_float32():
            return restored(self.config, self._checkpoint).eval().requires_grad_(False)


def save_results(
    model: StateModel,
    config: Config,
    draft: RunFolder,
    seconds: float,
    metrics: dict[str, Any],
    scores: xr.Dataset,
) -> None:
    shared = {
        "status": "finished",
        "task": config["task"],
        "model": config["model"]["name"],
        "fit_seconds": seconds,
        "best_epoch": model.progress.best_epoch,
        "run": {"model": config["source"]["model"]["name"], "active": model.latent_dim},
        "mirrored": list(map(model.layout.store_name, model.chosen["mirrors"])),
        "decoder": model.chosen["decoder"],
        "time_step": model.clock.step,
        "time_units": model.clock.units,
        "scored_on": "test" if model.scored_split == TEST else "val",
    }
    draft.write_metrics(shared | metrics)
    write_store(scores, draft.scores)
    checkpoints.save(model.best_checkpoint(), draft.best)


def log_results(fitted: Fitted, step: int) -> None:
    with closing(SummaryWriter(fitted.path)) as writer:
        for name, value in figures(fitted.metrics).items():
            if value is not None:
                writer.add_scalar(f"final/{name}", value, step)
