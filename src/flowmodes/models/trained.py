"""The base of the models that a Trainer fits.

All of its state is in the checkpoint, so a resumed run continues to the bit.
"""

from dataclasses import asdict
from typing import Any, ClassVar

import torch
from pytorch_lightning import Callback
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from flowmodes.classes import Factory
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.layout import Layout
from flowmodes.data.loaders import Loaders
from flowmodes.errors import FlowmodesError
from flowmodes.models.decomposition import Decomposition, Findings
from flowmodes.settings import Config
from flowmodes.training.best import BestWeights, History
from flowmodes.training.epochs import Epochs
from flowmodes.training.learning import LearningCheck
from flowmodes.training.schedule import Progress, Recipe, WarmupDecay


class TrainedModel(Decomposition):
    """After `Trainer.fit`, it holds the weights with the lowest validation loss."""

    trained: ClassVar[bool] = True
    effort: ClassVar[float] = 1.0  # its steps for each network, relative to `optimizer.steps`

    def __init__(
        self, layout: Layout, optimizer: Config, seed: int, config_dir: str | None = None
    ) -> None:
        super().__init__(layout)
        self.recipe, self.seed, self._config_dir = Recipe.of(optimizer), seed, config_dir
        self.networks = nn.ModuleList()
        self.stages, self.stage = 1, 0  # the number of networks, and the one that is trained
        self.progress = Progress.start(0)
        self.best: dict[str, Tensor] | None = None
        self.history: list[dict[str, float]] = []  # one entry for each validation

    @property
    def network(self) -> Any:
        return self.networks[self.stage]

    @property
    def warmed_up(self) -> bool:
        """Whether this epoch's model may be chosen as the best."""
        return True

    def loaders(self, data: FlowDataModule) -> Loaders:
        """The fastest way to feed this model the data."""
        return data

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters())}]

    def configure_optimizers(self) -> Any:
        recipe, trainer = self.recipe, self._trainer
        make = Factory("optimizer", recipe.optimizer, self._config_dir)
        # Lightning cannot clip the gradients of a fused optimiser in mixed precision.
        clipped = trainer and trainer.gradient_clip_val and "mixed" in trainer.precision
        fused = make.target in (torch.optim.Adam, torch.optim.AdamW) and not clipped
        optimizer = make(self.parameter_groups(), betas=(0.9, recipe.beta2), fused=fused)
        if not recipe.scheduler:
            ours = WarmupDecay(optimizer, lambda: self.progress.rate(recipe))
            return [optimizer], [{"scheduler": ours, "interval": "step"}]
        scheduler = Factory("optimizer.scheduler", recipe.scheduler, self._config_dir)(optimizer)
        watching = isinstance(scheduler, ReduceLROnPlateau)
        every = trainer.check_val_every_n_epoch if trainer and watching else 1
        return [optimizer], [{"scheduler": scheduler, "monitor": "val/loss", "frequency": every}]

    def configure_callbacks(self) -> list[Callback]:
        return [Epochs(), History(), BestWeights(), LearningCheck()]

    def start_over(self, data: FlowDataModule, origin: dict[str, Any]) -> None:
        """Keep the weights, and begin a new training on other data."""
        self.origin, self.stage, self.progress = origin, 0, Progress.start(0)
        self.best, self.history = None, []
        self.train()

    def next_stage(self) -> bool:
        """Go on to the next network, if there is one."""
        return False

    def stall(self, leading_share: float) -> None:
        """Called when nothing is learnt, with the share of the energy in POD's first mode."""
        raise FlowmodesError(
            f"The network has learnt nothing after {self.global_step} steps, so training stopped. "
            "Try another optimizer.lr, more optimizer.warmup_steps or network=compact. "
            "optimizer.stall_steps=null trains on regardless."
        )

    def keep_as_best(self) -> None:
        """Copy what can change: the network, and with a / in front, the model's own state."""
        own = {
            f"/{key}": value
            for key, value in self.state_dict().items()
            if key.partition(".")[0] not in ("networks", "basis")
        }
        self.best = {key: value.clone() for key, value in (self.network.state_dict() | own).items()}

    def _best_state(self) -> dict[str, Tensor]:
        return {
            key[1:] if key[0] == "/" else f"networks.{self.stage}.{key}": value
            for key, value in (self.best or {}).items()
        }

    def use_best(self) -> None:
        self.load_state_dict(self._best_state(), strict=False)

    def findings(self, data: FlowDataModule, latents: Tensor) -> Findings:
        return {"best_epoch": self.progress.best_epoch}, {}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["training"] = {
            "stage": self.stage,
            "progress": asdict(self.progress),
            "best": self.best,
            "history": self.history,
            "origin": self.origin,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint["training"]
        self.stage, self.best, self.history = state["stage"], state["best"], state["history"]
        self.progress = Progress(**state["progress"])
        self.origin = state.get("origin")

    def best_checkpoint(self) -> dict[str, Any]:
        checkpoint = super().best_checkpoint()
        checkpoint["training"]["best"] = None
        # After `fit` they are in place already, and `conclude` may have adjusted them.
        if self._trainer and not self.trainer.state.stopped:
            checkpoint["state_dict"] |= self._best_state()
        return checkpoint
