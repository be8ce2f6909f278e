"""Logs the active latents' count, det_R and modes, and the ranking, after each validation."""

import math
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import TensorBoardLogger
from torch import Tensor

from flowmodes.callbacks.thumbnails import thumbnail
from flowmodes.checks import whole_number
from flowmodes.data.layout import Layout
from flowmodes.data.samples import spread_evenly
from flowmodes.metrics.independence import correlation_determinant
from flowmodes.metrics.scoring import Scorer, rank_latents

MAX_PICTURES = 10
PICTURE_SAMPLES = 12  # over which a mode's effect is averaged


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
        self._subset: list[Tensor] = []

    def on_validation_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Tensor, index: int, *_: Any
    ) -> None:
        if trainer.sanity_checking:
            return
        batches = int(trainer.num_val_batches[0])
        if not index:
            self._subset, self._batch_size = [], len(module.as_batch(batch))
        # This batch's part of `ranking_samples` that are spread evenly over all of them.
        count = math.ceil((index + 1) * self.ranking_samples / batches)
        count -= math.ceil(index * self.ranking_samples / batches)
        if count:
            batch = module.as_batch(batch)
            self._subset.append(batch[spread_evenly(np.arange(len(batch)), count)])

    def _ranking_is_due(self, trainer: Trainer, module: Any) -> bool:
        """Keep the ranking near a twentieth of training; a decoding costs a sixth of a step."""
        d = module.latent_dim
        decodings = self.ranking_samples * (d if module.order else d * (d + 1) / 2)
        if trainer.state.fn != "fit" or module.progress.epoch + 1 >= module.progress.end:
            return True
        size = getattr(trainer.datamodule, "batch_size", 32)  # type: ignore[attr-defined]
        trained = (trainer.check_val_every_n_epoch or 1) * trainer.num_training_batches * size
        return len(module.history) % math.ceil(20 * decodings / 6 / trained) == 0

    def on_validation_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.sanity_checking:
            return
        latents = module.assessment.latents
        active = module.active(latents)
        # Zero without an active latent, since NaN would trip an EarlyStopping that watches it.
        det = np.nan_to_num(correlation_determinant(latents[:, active].numpy()))
        scores = {"val/det_R": float(det), "val/active": float(active.sum())}
        if self._ranking_is_due(trainer, module):
            with module.shortcut() as shortened:
                subset = shortened(torch.cat(self._subset)).split(self._batch_size)
                chosen = torch.cat([module.encode(x) for x in subset])
                scorer = Scorer(module.batch_decoder, lambda: subset)
                order, ranked = rank_latents(scorer, chosen, module.order, active)
            # Straight to the loggers: `log` costs more than the ranking does.
            step = max(0, trainer.global_step - 1)
            curves = {f"val/E_k_ranked/{q}": value for q, value in enumerate(ranked, start=1)}
            for logger in trainer.loggers:
                logger.log_metrics(curves, step)
            trainer.callback_metrics.update({k: torch.tensor(v) for k, v in curves.items()})
            # Not before pruning ends, or a pruned latent's last picture would stay on show.
            if self.images and module.warmed_up and isinstance(trainer.logger, TensorBoardLogger):
                shown = [latent for latent in order if active[latent]]
                few = chosen[spread_evenly(np.arange(len(chosen)), PICTURE_SAMPLES)]
                modes = module.scaling.fluctuation(module.spatial_modes(few)[shown].cpu())
                log_mode_images(trainer.logger.experiment, modes, module.layout, step)
        module.log_dict(trainer.strategy.broadcast(scores))
