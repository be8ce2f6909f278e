"""The training loop's hooks: learning rate, stages, patience and the best weights.

All of their state is in the checkpoint, so a resumed run continues to the bit.
"""

import math
from dataclasses import asdict
from typing import Any, ClassVar, NamedTuple

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from flowmodes.data.loaders import epoch_seed
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.energy import sum_of_squares
from flowmodes.models.schedule import Progress, Recipe


class Validation(NamedTuple):
    """One row for each validation sample."""

    latents: Tensor
    error: Tensor
    energy: Tensor
    loss: Tensor


class StagedTraining(LightningModule):
    """Trains `networks` one after another, sharing the Trainer's `max_epochs` equally among them.

    After `fit`, each network holds the weights with its lowest validation loss.
    """

    effort: ClassVar[float] = 1.0  # steps for each stage, relative to `optimizer.steps`
    networks: nn.ModuleList

    def __init__(self, recipe: Recipe, seed: int) -> None:
        super().__init__()
        self.recipe, self.seed = recipe, seed
        self.stage = 0
        self.progress = Progress.start(0)
        self.best: dict[str, Tensor] | None = None
        self.history: list[dict[str, float]] = []  # one entry for each validation
        self.fraction = 0.0  # of the current epoch
        self._seen: list[Validation] = []

    @property
    def stages(self) -> int:
        return 1

    @property
    def network(self) -> Any:
        return self.networks[self.stage]

    @property
    def finished(self) -> bool:
        return self.stage == self.stages - 1 and self.progress.done

    @property
    def warmed_up(self) -> bool:
        """Whether this epoch's model may be chosen as the best."""
        return True

    def loss(self, batch: Tensor) -> Tensor:
        raise NotImplementedError

    def assess(self, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Latents, reconstruction and loss, with nothing random in them."""
        raise NotImplementedError

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Lightning cannot clip the gradients of a fused optimiser in mixed precision.
        clipped = self.trainer.gradient_clip_val and "mixed" in self.trainer.precision
        betas = 0.9, self.recipe.beta2
        return torch.optim.Adam(self.parameters(), self.recipe.lr, betas, fused=not clipped)

    def on_train_start(self) -> None:
        self._validate_every = self.trainer.check_val_every_n_epoch

    def on_fit_start(self) -> None:
        epochs = (self.trainer.max_epochs or 0) // self.stages
        if epochs < 1:
            raise FlowmodesError(f"Give the Trainer max_epochs of at least {self.stages}.")
        if self.progress.epoch:
            self.progress.extend(epochs)
        else:
            self.progress = Progress.start(epochs)

    def on_train_epoch_start(self) -> None:
        # On the CPU, `torch.manual_seed` would spend milliseconds on GPUs that are not there.
        source = torch.default_generator if self.device.type == "cpu" else torch
        source.manual_seed(epoch_seed(self.seed, self.current_epoch, self.global_rank, 1))
        last = self.progress.epoch + 1 >= self.progress.end
        self.trainer.check_val_every_n_epoch = 1 if last else self._validate_every
        self._loss_sum, self._batches = torch.zeros((), device=self.device), 0

    def training_step(self, batch: Tensor, index: int) -> Tensor:
        batches = int(self.trainer.num_training_batches)
        self.fraction = (index + 1) / batches
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.progress.rate(self.recipe, index, batches)
        loss = self.loss(self.network.augment(batch) if hasattr(self.network, "augment") else batch)
        # Summed on the device: reading it in each step would stall a GPU.
        self._loss_sum += loss.detach()
        self._batches += 1
        return loss

    def _finite(self, loss: Tensor) -> float:
        value = float(loss)
        if not math.isfinite(value):
            raise FlowmodesError(
                f"The loss is not finite in epoch {self.current_epoch + 1}. Lower optimizer.lr "
                f"(now {self.recipe.lr:g}), or look for outliers with `flowmodes info`."
            )
        return value

    @property
    def train_loss(self) -> float:
        """The mean over this epoch's batches, on all ranks."""
        return self._finite(self.trainer.strategy.reduce(self._loss_sum / max(self._batches, 1)))

    def on_validation_epoch_start(self) -> None:
        self._seen = []

    def validation_step(self, batch: Tensor, index: int) -> None:
        with torch.autocast(self.device.type, enabled=False):
            latents, output, loss = self.assess(batch)
        error, energy = sum_of_squares(batch - output), sum_of_squares(batch)
        self._seen.append(Validation(latents, error, energy, loss.expand(len(batch))))

    @property
    def validation(self) -> Validation:
        """The current or latest validation, on the CPU."""
        return Validation(*(torch.cat(column).cpu() for column in zip(*self._seen, strict=True)))

    def on_validation_epoch_end(self) -> None:
        # Every rank must take the same decisions.
        loss = self.trainer.strategy.broadcast(self._finite(self.validation.loss.mean()))
        self.log("val/loss", loss, sync_dist=False, rank_zero_only=True)
        untrained = self.trainer.sanity_checking
        # A sanity check on all of val lets the untrained model, which may be POD, compete.
        if self.trainer.state.fn != "fit" or (
            untrained and self.trainer.num_sanity_val_steps != math.inf
        ):
            return
        epoch = 0 if untrained else self.progress.epoch + 1
        if not untrained:
            logged = self.trainer.callback_metrics
            scores = {
                k: float(logged[k]) for k in ("val/E_k", "val/det_R", "val/active") if k in logged
            }
            place = {"epoch": self.current_epoch + 1, "stage": self.stage + 1}
            self.history.append(
                place | {"train/loss": self.train_loss} | scores | {"val/loss": loss}
            )
        if self.warmed_up and self.progress.judge(loss, epoch, self.recipe):
            self.best = {k: v.detach().clone() for k, v in self.network.state_dict().items()}

    def on_train_epoch_end(self) -> None:
        # Straight to the loggers: `self.log` would get there only after this epoch's checkpoint.
        loss = self.train_loss
        for logger in self.loggers:
            logger.log_metrics({"train/loss": loss}, self.global_step - 1)
        self.trainer.check_val_every_n_epoch = self._validate_every
        self.progress.epoch += 1
        if self.finished:
            self.trainer.should_stop = True
        elif self.progress.done:
            self.use_best()
            trained = self.network.state_dict()
            self.stage, self.best, self.progress = (
                self.stage + 1,
                None,
                Progress.start(self.progress.plan),
            )
            # The next network starts from this one, and so has only its new latent to learn.
            self.network.load_state_dict(trained)
            self.trainer.optimizers[0].state.clear()

    def on_fit_end(self) -> None:
        self.use_best()

    def use_best(self) -> None:
        if self.best is not None:
            self.network.load_state_dict(self.best)

    def best_state(self) -> dict[str, Tensor]:
        """The whole model's state, with the best weights in place of the current ones."""
        best = {f"networks.{self.stage}.{k}": v for k, v in (self.best or {}).items()}
        return dict(self.state_dict()) | best

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["training"] = {
            "stage": self.stage,
            "progress": asdict(self.progress),
            "best": self.best,
            "history": self.history,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint["training"]
        self.stage, self.best, self.history = state["stage"], state["best"], state["history"]
        self.progress = Progress(**state["progress"])
