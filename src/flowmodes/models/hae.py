"""The hierarchical autoencoder, CNN-HAE."""

import copy
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.errors import FlowmodesError
from flowmodes.models.autoencoder import Autoencoder
from flowmodes.models.decomposition import only, used_length
from flowmodes.training.schedule import Progress


class HierarchicalAutoencoder(Autoencoder):
    """Subnetwork k adds latent k with its own encoder, and decodes latents 1 to k.

    Every subnetwork has room for all d latents and leaves the later ones unused. That lets it start
    from the weights of the one before. Latents of stages still to come are zero.
    """

    ranked: ClassVar[bool] = True
    effort: ClassVar[float] = 0.3
    caution: ClassVar[float] = 4 / 3  # one latent at a time learns a record by heart sooner

    def __init__(self, **base: Any) -> None:
        super().__init__(**base)
        self.stages = self.latent_dim

    def prepare(self, data: FlowDataModule) -> None:
        super().prepare(data)
        for network in self.networks[1:]:
            network.load_state_dict(self.network.state_dict())

    def encode(self, x: Tensor) -> Tensor:
        x = self.inputs(x)
        # Without gradients Adam skips the earlier encoders, so they stay as they are to the bit.
        frozen: list[Any] = [network.eval() for network in self.networks[: self.stage]]
        with torch.no_grad():
            columns = [network.encode(x)[:, k] for k, network in enumerate(frozen)]
        columns.append(self.network.encode(x)[:, self.stage])
        return functional.pad(torch.stack(columns, 1).float(), (0, self.latent_dim - len(columns)))

    def decode_batch(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        """A latent at zero is left out: the subnetwork of the last other one decodes the sample.

        Without any latent there is no subnetwork, and no fluctuation.
        """
        latents = only(latents, keep)
        last = (used_length(latents) - 1).clamp(0, self.stage)
        networks: Any = self.networks
        parts = [networks[k].decode(latents[last == k]) for k in last.unique().tolist()]
        output = torch.cat(parts)[last.argsort(stable=True).argsort()]
        return output * latents.any(1).view(-1, *[1] * (output.ndim - 1))

    def _error(self, batch: Tensor) -> Tensor:
        return self.squared_error(self.network.decode(self.encode(batch)), batch)

    def on_fit_start(self) -> None:
        # Each stage starts with these, which a checkpoint has not replaced yet.
        self._rates = [group["lr"] for group in self.trainer.optimizers[0].param_groups]
        schedulers = [config.scheduler for config in self.trainer.lr_scheduler_configs]
        self._schedules = [(each, copy.deepcopy(each.state_dict())) for each in schedulers]
        # So that a stop is known before the stage is handed over, at the end of the epoch.
        for stopper in self.trainer.early_stopping_callbacks:
            stopper._check_on_train_epoch_end = False

    def on_validation_end(self) -> None:
        """Lightning's EarlyStopping ends a stage, and starts afresh in the next."""
        if self.trainer.should_stop and self.stage < self.stages - 1:
            for stopper in self.trainer.early_stopping_callbacks:
                if stopper.wait_count >= stopper.patience:
                    self.progress.end, self.trainer.should_stop = self.progress.epoch + 1, False

    def next_stage(self) -> bool:
        if self.stage == self.stages - 1:
            return False
        self.use_best()
        following: Any
        trained, following = self.network, self.networks[self.stage + 1]
        # The next network starts from this one, and so has only its new latent to learn. A core
        # that first trains alone needs the layers around it as they began.
        if getattr(trained, "core_first", 0):
            trained, following = trained.dense, following.dense
        if not self.origin:  # in fine-tuning, each has weights of its own
            following.load_state_dict(trained.state_dict())
        self.stage, self.best = self.stage + 1, None
        self.progress = Progress.start(self.progress.plan)
        self.trainer.optimizers[0].state.clear()
        for group, rate in zip(self.trainer.optimizers[0].param_groups, self._rates, strict=True):
            group["lr"] = rate
        for scheduler, state in self._schedules:
            scheduler.load_state_dict(copy.deepcopy(state))
        for stopper in self.trainer.early_stopping_callbacks:
            stopper.wait_count = 0
            stopper.best_score = torch.tensor(math.inf if stopper.mode == "min" else -math.inf)
        return True

    def conclude(self, data: FlowDataModule) -> None:
        if self.stage < self.stages - 1:
            raise FlowmodesError(
                f"The Trainer stopped in stage {self.stage + 1} of {self.stages}, so latents are "
                "missing. Limit each stage with trainer.max_epochs instead."
            )
