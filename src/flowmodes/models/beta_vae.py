"""The CNN-βVAE."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from flowmodes.checks import number
from flowmodes.models.autoencoder import Autoencoder


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """From the standard normal: a sum over latents and a mean over samples."""
    return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(1).mean()


class BetaVae(Autoencoder):
    """Minimises MSE + β KL. Its latents are the means μ; only training draws samples."""

    variational: ClassVar[bool] = True

    def __init__(self, beta: float, beta_warmup: float, log_variance: float, **base: Any) -> None:
        super().__init__(**base)
        self.beta = number("model.beta", beta, 0)
        self.beta_warmup = number("model.beta_warmup", beta_warmup, 0, 1)
        self.log_variance = number("model.log_variance", log_variance, -30, 30)

    @property
    def warmed_up(self) -> bool:
        return self.progress.ramp(self.beta_warmup, self.fraction) == 1

    def posterior(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.network.encode(batch).float().chunk(2, dim=1)
        return mean, log_variance + self.log_variance

    def embed(self, batch: Tensor) -> Tensor:
        return self.posterior(batch)[0]

    def loss(self, batch: Tensor) -> Tensor:
        mean, log_variance = self.posterior(self.filled(batch))
        latents = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        beta = self.beta * self.progress.ramp(self.beta_warmup, self.fraction)
        error = self.squared_error(self.output(latents), batch)
        return error + beta * kl_divergence(mean, log_variance)

    def assess(self, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, log_variance = self.posterior(self.filled(batch))
        output = self.rebuild(mean)
        loss = self.squared_error(output, batch) + self.beta * kl_divergence(mean, log_variance)
        return mean, output, loss
