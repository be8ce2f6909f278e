"""Keeps a model's `progress` in step with the Trainer."""

import math
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer

from flowmodes.data.loaders import epoch_seed
from flowmodes.errors import FlowmodesError
from flowmodes.training.schedule import WarmupDecay


class Epochs(Callback):
    """Shares the Trainer's epochs among the networks, seeds each epoch, and validates the last."""

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        self._validate_every, epochs = trainer.check_val_every_n_epoch, trainer.max_epochs or 0
        if epochs < 0 < trainer.max_steps:
            trainer.fit_loop.setup_data()
            batches = trainer.max_steps * trainer.accumulate_grad_batches
            epochs = math.ceil(batches / trainer.num_training_batches)
        if epochs < module.stages:
            raise FlowmodesError(f"Give the Trainer max_epochs of at least {module.stages}.")
        progress = module.progress
        if progress.epoch and not trainer.current_epoch and not trainer.ckpt_path:
            # A new Trainer trains on for all of its epochs, perhaps on other data.
            progress.plan, progress.best_loss = 0, math.inf
            progress.extend(progress.epoch + epochs // (module.stages - module.stage))
        else:
            progress.extend(epochs // module.stages)

    def _next_step(self, trainer: Trainer, module: Any, batches_done: int) -> None:
        progress = module.progress
        progress.batches = int(trainer.num_training_batches)
        progress.batch = min(batches_done + trainer.accumulate_grad_batches, progress.batches) - 1
        # Lightning has stepped the schedule already, but before validation could change the plan.
        for config in trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, WarmupDecay):
                config.scheduler.step()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        trainer.should_stop = module.progress.done
        self._next_step(trainer, module, 0)

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        # On the CPU, `torch.manual_seed` would spend milliseconds on GPUs that are not there.
        source = torch.default_generator if module.device.type == "cpu" else torch
        source.manual_seed(epoch_seed(module.seed, trainer.current_epoch, trainer.global_rank, 1))
        last = module.progress.epoch + 1 >= module.progress.end
        trainer.check_val_every_n_epoch = 1 if last else self._validate_every

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int
    ) -> None:
        if (index + 1) % trainer.accumulate_grad_batches == 0:
            self._next_step(trainer, module, index + 1)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        module.progress.epoch += 1
        if module.progress.done and not module.next_stage():
            trainer.should_stop = True
        self._next_step(trainer, module, 0)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        trainer.check_val_every_n_epoch = self._validate_every
