"""Logs E_k, det_R, the active count, the ranking and mode images after each validation."""

import math
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import TensorBoardLogger
from torch import Tensor

from flowmodes.checks import whole_number
from flowmodes.data.layout import Layout
from flowmodes.data.samples import spread_evenly
from flowmodes.data.splits import VAL
from flowmodes.metrics.energy import energy_percent
from flowmodes.metrics.independence import correlation_determinant
from flowmodes.models.scoring import rank_latents, spatial_modes
from flowmodes.plots.thumbnails import thumbnail

MAX_PICTURES = 10


def log_mode_images(writer: Any, modes: Tensor, layout: Layout, step: int) -> None:
    """`modes` (mode, channel, *features) are in rank order, and NaN at solids."""
    positions = None
    located = [layout.grid[name].values for name in "xyz" if name in layout.grid.coords]
    if layout.is_scattered and len(located) > 1:
        positions = np.stack(sorted(located, key=np.ptp, reverse=True)[:2])
    for rank, mode in enumerate(modes[:MAX_PICTURES].cpu().numpy(), start=1):
        image = np.vstack([thumbnail(field, positions) for field in mode])
        writer.add_image(f"modes/{rank}", image, step, dataformats="HWC")


class Scores(Callback):
    """The ranking uses `ranking_samples` of val, and skips validations where it would be dear."""

    def __init__(self, ranking_samples: int, images: bool) -> None:
        self.ranking_samples = whole_number("callbacks.scores.ranking_samples", ranking_samples, 1)
        self.images = images
        self._subset: Tensor | None = None

    def setup(self, trainer: Trainer, module: Any, stage: str) -> None:
        self._data = trainer.datamodule  # type: ignore[attr-defined]
        self._fields = getattr(self._data, "_data", self._data)
        self._every = trainer.check_val_every_n_epoch or 1

    def _ranking_is_due(self, trainer: Trainer, module: Any) -> bool:
        """Keep the ranking near a twentieth of training; a decoding costs a sixth of a step."""
        d = module.latent_dim
        decodings = self.ranking_samples * (d if module.ranked else d * (d + 1) / 2)
        if trainer.state.fn != "fit" or module.progress.epoch + 1 >= module.progress.end:
            return True
        trained = self._every * trainer.num_training_batches * self._data.batch_size
        return len(module.history) % math.ceil(20 * decodings / 6 / trained) == 0

    def on_validation_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.sanity_checking:
            return
        latents, error, energy, _ = module.validation
        # A hierarchy in training has not filled all its latents yet.
        used = latents[:, : module.stage + 1] if module.stages > 1 else latents
        scores = {
            "val/E_k": energy_percent(error.numpy(), energy.numpy()),
            "val/det_R": correlation_determinant(used.numpy()),
            "val/active": float(module.active(latents).sum()),
        }
        if self._ranking_is_due(trainer, module):
            order, ranked = self._rank(module)
            scores |= {f"val/E_k_ranked/{q}": value for q, value in enumerate(ranked, start=1)}
            if self.images and isinstance(trainer.logger, TensorBoardLogger):
                spread = latents.std(0, correction=0).to(module.device)
                modes = spatial_modes(module.decode, spread)[order].cpu()
                modes = self._fields.survey.scaling.fluctuation(modes)
                step = max(0, trainer.global_step - 1)
                log_mode_images(trainer.logger.experiment, modes, self._fields.layout, step)
        module.log_dict(scores, sync_dist=False, rank_zero_only=True)

    def _rank(self, module: Any) -> tuple[list[int], list[float]]:
        if self._subset is None:
            rows = spread_evenly(self._data.rows(VAL), self.ranking_samples)
            self._subset = self._data.samples.take(rows)
        pieces = self._subset.split(self._data.batch_size)
        latents = torch.cat([module.embed(module.filled(x.to(module.device))) for x in pieces])
        return rank_latents(module.rebuild, lambda: pieces, latents, module.ranked)
