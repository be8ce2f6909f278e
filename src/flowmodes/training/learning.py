"""Notices a network that learns nothing."""

from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from flowmodes.linear.pod import pod_of_matrix
from flowmodes.metrics.energy import NOTHING_LEARNT
from flowmodes.training.best import is_validating_in_fit

SAMPLES, VALUES = 512, 2**24


def _training_samples(trainer: Trainer, module: Any) -> Tensor:
    batches: list[Tensor] = []
    for batch in trainer.train_dataloader:  # type: ignore[union-attr]
        batches.append(module.inputs(trainer.strategy.batch_to_device(batch)))
        if sum(map(len, batches)) >= min(SAMPLES, VALUES / batches[0][0].numel()):
            break
    return torch.cat(batches)


def _variance(x: Tensor) -> Tensor:
    return x.var(0, correction=0).sum()


class LearningCheck(Callback):
    """Calls the model's `stall` once it has rebuilt nothing for `optimizer.stall_steps` steps."""

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        progress, recipe = module.progress, module.recipe
        if not is_validating_in_fit(trainer) or recipe.stall_steps is None:
            return
        epoch = progress.epoch + 1
        # A model that has learnt the record by heart can have nothing on val.
        if trainer.callback_metrics["val/E_k"] < 1:
            with module.shortcut() as shortened:
                x = shortened(_training_samples(trainer, module))
                errors = [part - module.assess(part)[1] for part in x.split(16)]
            kept = 100 * (1 - _variance(torch.cat(errors)) / _variance(x))
            if trainer.strategy.broadcast(bool(kept < NOTHING_LEARNT)):
                idle = epoch - max(progress.learning_at, progress.warmup(recipe))
                best_is_idle = progress.provisional or progress.best_epoch > progress.learning_at
                if idle * progress.batches >= recipe.stall_steps and best_is_idle:
                    pod = pod_of_matrix((x - x.mean(0)).flatten(1).cpu().numpy(), 1)
                    module.stall(trainer.strategy.broadcast(float(pod.energies[0] / pod.total)))
                    progress.end = epoch
                return
        progress.learning_at = epoch
