"""What a run adds to TensorBoard besides the training curves."""

from contextlib import closing
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from flowmodes.callbacks.scores import log_mode_images
from flowmodes.data.layout import Layout
from flowmodes.runs.folder import Config, RunFolder


def _settings(config: Config) -> dict[str, Any]:
    flat = {"model": config["model"]["name"], "seed": config["seed"]}
    flat["network"] = config["network"].get("name", config["network"]["_target_"])
    flat |= {f"model.{k}": v for k, v in config["model"].items() if k not in ("name", "_target_")}
    flat |= {"optimizer.lr": config["optimizer"]["lr"], "data.path": config["data"]["path"]}
    flat |= config.get("job", {}).get("settings", {})
    return {k: v if isinstance(v, int | float | str) else str(v) for k, v in flat.items()}


def log_settings(folder: RunFolder, config: Config) -> None:
    """Fill the hparams tab.

    Only the session record is written. Without an experiment record TensorBoard shows every setting
    and scalar of every run, where it would otherwise show those of one run alone.
    """
    with closing(SummaryWriter(folder.path)) as writer:
        writer._get_file_writer().add_summary(hparams(_settings(config), {})[1])


def log_results(
    folder: RunFolder, metrics: dict[str, Any], modes: xr.Dataset, layout: Layout, step: int | None
) -> None:
    """The best model's scores. `step` is None for a model that had no training curves."""
    scalars = {f"final/E_k_{split}": value for split, value in metrics["E_k"].items()}
    scalars["final/det_R"] = metrics["det_R"]
    with closing(SummaryWriter(folder.path)) as writer:
        if step is None:
            scalars |= {"val/E_k": metrics["E_k"]["val"], "val/active": metrics["active"]}
            stacked = np.stack([modes[f"mode_{name}"].values for name in layout.variables], 1)
            log_mode_images(writer, torch.from_numpy(stacked), layout, 0)
        for tag, value in scalars.items():
            if value is not None:
                writer.add_scalar(tag, value, step or 0)
