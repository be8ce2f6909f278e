"""The learning rate and the length of training, as functions of plain, saved numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from flowmodes.checks import number, whole_number
from flowmodes.settings import Config


@dataclass(frozen=True)
class Recipe:
    """The keys of the `optimizer` config, which conf/optimizer/adam.yaml explains."""

    optimizer: Config  # the class and its arguments: every key that is not listed here
    beta2: float
    steps: int
    warmup: float
    warmup_steps: int
    decay: float
    patience: int | None
    stall_steps: int | None
    scheduler: Config | None

    @classmethod
    def of(cls, settings: Config) -> "Recipe":
        rest = dict(settings)
        return cls(rest, *[rest.pop(field.name) for field in fields(cls)[1:]])

    def __post_init__(self) -> None:
        number("optimizer.lr", self.optimizer.get("lr", 0), 0)
        number("optimizer.beta2", self.beta2, 0, 0.999999)
        number("optimizer.warmup", self.warmup, 0, 1)
        number("optimizer.decay", self.decay, 0, 1)
        whole_number("optimizer.steps", self.steps, 1)
        whole_number("optimizer.warmup_steps", self.warmup_steps, 0)
        for name, value in {"patience": self.patience, "stall_steps": self.stall_steps}.items():
            if value is not None:
                whole_number(f"optimizer.{name}", value, 1)


@dataclass
class Progress:
    """Where the training of one network stands. Lengths are in epochs."""

    first_plan: int  # warm-ups keep their length when a run is extended
    plan: int
    end: int  # `plan`, or sooner once patience has run out
    epoch: int = 0
    best_loss: float = math.inf
    best_epoch: int = 0
    waiting_since: int = 0
    provisional: bool = False  # whether the best model is from a warm-up, and will be dropped
    learning_at: int = 0  # the last epoch after which the network rebuilt anything
    batch: int = 0  # the one of this epoch after which the optimiser steps next
    batches: int = 1

    @classmethod
    def start(cls, epochs: int) -> "Progress":
        return cls(epochs, epochs, epochs)

    @property
    def done(self) -> bool:
        return self.epoch >= self.end

    def extend(self, epochs: int) -> None:
        if epochs != self.plan:
            self.first_plan = self.first_plan if self.epoch else epochs
            self.plan = self.end = epochs
            self.waiting_since = self.epoch

    def ramp(self, epochs: float) -> float:
        """From 0 to 1 over the first `epochs`."""
        return min(1.0, (self.epoch + (self.batch + 1) / self.batches) / epochs) if epochs else 1.0

    def warmup(self, recipe: Recipe) -> float:
        """The epochs in which the rate rises."""
        return max(recipe.warmup * self.first_plan, recipe.warmup_steps / self.batches)

    def rate(self, recipe: Recipe) -> float:
        """The share of `optimizer.lr` for the next step."""
        left, decay = self.end - self.epoch - self.batch / self.batches, recipe.decay * self.plan
        return min(self.ramp(self.warmup(recipe)), left / decay if decay else 1.0)

    def judge(self, loss: float, epoch: int, recipe: Recipe, warmed_up: bool = True) -> bool:
        """Record the validation loss after `epoch` epochs. Returns whether it is the best yet."""
        first, self.provisional = self.provisional and warmed_up, not warmed_up
        if first or loss < self.best_loss:
            self.best_loss, self.best_epoch, self.waiting_since = loss, epoch, epoch
            return True
        if (
            warmed_up
            and recipe.patience is not None
            and epoch - self.waiting_since >= recipe.patience
        ):
            self.end = min(self.end, epoch + math.ceil(recipe.decay * self.plan))
        return False


class WarmupDecay(LRScheduler):
    """The optimiser's first rate, times `share()`. A group's `boost` raises that, up to one.

    A group's `factor` multiplies its rate throughout. Nothing is saved, so a run can be resumed
    with another rate or more epochs.
    """

    def __init__(self, optimizer: Optimizer, share: Callable[[], float]) -> None:
        self.share = share
        super().__init__(optimizer)

    def step(self, epoch: int | None = None) -> None:
        groups, share = self.optimizer.param_groups, self.share()
        for group, rate in zip(groups, self.base_lrs, strict=True):
            group["lr"] = rate * group.get("factor", 1) * min(1.0, share * group.get("boost", 1))
        self._last_lr = [group["lr"] for group in groups]

    def state_dict(self) -> dict[str, Any]:
        return {}
