"""What training keeps of each validation: its scores, and the best weights."""

import math
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer

from flowmodes.errors import FlowmodesError

SCORES = ("val/E_k", "val/det_R", "val/active", "val/loss")


def is_validating_in_fit(trainer: Trainer) -> bool:
    return trainer.state.fn == "fit" and not trainer.sanity_checking


def _finite(loss: Any, trainer: Trainer) -> float:
    if not math.isfinite(loss):
        raise FlowmodesError(
            f"The loss is not finite in epoch {trainer.current_epoch + 1}. Lower optimizer.lr, or "
            "look for outliers with `flowmodes info`."
        )
    return float(loss)


class History(Callback):
    """Logs `train/loss`, the mean over an epoch, and adds each validation to `history`."""

    def __init__(self) -> None:
        # A checkpoint from a validation is resumed at the end of an epoch that was never begun.
        self._sum, self._batches = torch.zeros(()), 0

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self._sum, self._batches = torch.zeros((), device=module.device), 0

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        # Summed on the device: reading it in each step would stall a GPU.
        self._sum.add_(outputs.get("loss", 0), alpha=trainer.accumulate_grad_batches)
        self._batches += 1

    def _log_loss(self, trainer: Trainer) -> float:
        loss = _finite(trainer.strategy.reduce(self._sum / max(self._batches, 1)), trainer)
        # For callbacks that watch it. `log` would cost a short epoch a tenth of its time.
        trainer.callback_metrics["train/loss"] = torch.tensor(loss)
        return loss

    def on_validation_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if is_validating_in_fit(trainer):
            self._loss = self._log_loss(trainer)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if is_validating_in_fit(trainer):
            logged = trainer.callback_metrics
            _finite(logged["val/loss"], trainer)
            place = {"epoch": trainer.current_epoch + 1, "stage": module.stage + 1}
            scores = {name: float(logged[name]) for name in SCORES if name in logged}
            module.history.append(place | {"train/loss": self._loss} | scores)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        # Straight to the loggers: `log` would get there only after this epoch's checkpoint.
        loss = self._log_loss(trainer)
        for logger in trainer.loggers if self._batches else []:
            logger.log_metrics({"train/loss": loss}, trainer.global_step - 1)


class BestWeights(Callback):
    """Keeps the weights with the lowest `val/loss`, and puts them back at the end."""

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        # A sanity check on all of val lets the untrained model, which may be POD, compete.
        untrained = trainer.sanity_checking and trainer.num_sanity_val_steps == math.inf
        if untrained or is_validating_in_fit(trainer):
            loss = trainer.strategy.broadcast(float(module.assessment.loss.mean()))
            epoch = 0 if untrained else module.progress.epoch + 1
            if module.progress.judge(loss, epoch, module.recipe, module.warmed_up):
                module.keep_as_best()

    def on_fit_end(self, trainer: Trainer, module: Any) -> None:
        module.use_best()
