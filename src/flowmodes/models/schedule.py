"""The learning rate and the length of training, as functions of plain, saved numbers."""

import math
from dataclasses import dataclass

from flowmodes.checks import number, whole_number


@dataclass(frozen=True)
class Recipe:
    """Adam's settings: the keys of the `optimizer` config."""

    lr: float
    beta2: float
    warmup: float  # the share of the epochs in which the rate rises
    decay: float  # the final share in which it falls to zero
    patience: int | None  # epochs without a better model before the decay, or the stop, begins

    def __post_init__(self) -> None:
        number("optimizer.lr", self.lr, 0)
        number("optimizer.beta2", self.beta2, 0, 0.999999)
        number("optimizer.warmup", self.warmup, 0, 1)
        number("optimizer.decay", self.decay, 0, 1)
        if self.patience is not None:
            whole_number("optimizer.patience", self.patience, 1)


@dataclass
class Progress:
    """Where one stage of training stands. Lengths are in epochs."""

    first_plan: int  # warm-ups keep their length when a run is extended
    plan: int
    end: int  # `plan`, or sooner once patience has run out
    epoch: int = 0
    best_loss: float = math.inf
    best_epoch: int = 0
    waiting_since: int = 0

    @classmethod
    def start(cls, epochs: int) -> "Progress":
        return cls(epochs, epochs, epochs)

    @property
    def done(self) -> bool:
        return self.epoch >= self.end

    def extend(self, epochs: int) -> None:
        if epochs != self.plan:
            self.plan = self.end = epochs
            self.waiting_since = self.epoch

    def ramp(self, share: float, fraction: float) -> float:
        """From 0 to 1 over the first `share` of the epochs, at this `fraction` of this one."""
        length = share * self.first_plan
        return min(1.0, (self.epoch + fraction) / length) if length else 1.0

    def rate(self, recipe: Recipe, batch: int, batches: int) -> float:
        left = self.end - self.epoch - batch / batches
        falling = left / (recipe.decay * self.plan) if recipe.decay else 1.0
        return recipe.lr * min(self.ramp(recipe.warmup, (batch + 1) / batches), falling)

    def judge(self, loss: float, epoch: int, recipe: Recipe) -> bool:
        """Record the validation loss after `epoch` epochs. Returns whether it is the best yet."""
        if loss < self.best_loss:
            self.best_loss, self.best_epoch, self.waiting_since = loss, epoch, epoch
            return True
        if recipe.patience is not None and epoch - self.waiting_since >= recipe.patience:
            self.end = min(self.end, epoch + math.ceil(recipe.decay * self.plan))
        return False
