"""What a run writes for TensorBoard."""

from contextlib import closing

import numpy as np
import torch
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.utilities import rank_zero_only
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from flowmodes.callbacks.scores import log_mode_images
from flowmodes.data.sources import described
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.run import Run
from flowmodes.settings import Config, flatten, shown


class EventLogger(TensorBoardLogger):
    """Events from `step` on were written by a run that was cut short, and are replaced."""

    def __init__(self, folder: RunFolder, step: int | None) -> None:
        super().__init__(folder.path, "", "", default_hp_metric=False, purge_step=step)

    @rank_zero_only
    def save(self) -> None:
        """Write no hparams.yaml: config.yaml has the settings."""
        if self._experiment:
            self._experiment.flush()


def log_settings(folder: RunFolder, config: Config) -> None:
    """Fill the hparams tab.

    Only the session record is written. Without an experiment record TensorBoard shows every setting
    and scalar of every run, where it would otherwise show those of one run alone.
    """
    flat = flatten(config)
    kept = [key for key in flat if key.startswith("model.") and key != "model._target_"]
    settings = {key: flat.get(key) for key in (*kept, "seed", "optimizer.lr")}
    settings["data.path"] = described(config["data"]["path"])
    settings["model"] = settings.pop("model.name")
    settings["network"] = flat.get("network.name", flat["network._target_"])
    settings |= config.get("job", {}).get("settings", {})
    session = hparams({key: shown(value) for key, value in settings.items()}, {})[1]
    with closing(SummaryWriter(folder.path)) as writer:
        writer._get_file_writer().add_summary(session)


def log_results(run: Run, step: int | None) -> None:
    """The best model's scores. `step` is None for a model that had no training curves."""
    metrics, layout = run.metrics, run.layout
    scalars = {f"final/E_k_{split}": value for split, value in metrics["E_k"].items()}
    scalars |= {"final/det_R": metrics["det_R_active"], "final/active": metrics["active"]}
    with closing(SummaryWriter(run.path)) as writer:
        if step is None:
            scalars |= {"val/E_k": metrics["E_k"]["val"], "val/active": metrics["active"]}
            stacked = np.stack([run.modes[f"mode_{name}"].values for name in layout.variables], 1)
            log_mode_images(writer, torch.from_numpy(stacked), layout, 0)
        for tag, value in scalars.items():
            if value is not None:
                writer.add_scalar(tag, value, step or 0)
