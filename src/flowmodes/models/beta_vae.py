"""The CNN-βVAE."""

from typing import Any, ClassVar

import torch
from pytorch_lightning.utilities import rank_zero_info
from torch import Tensor

from flowmodes.analysis.pod import training_pod
from flowmodes.checks import number
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.metrics.independence import ACTIVE_VARIANCE
from flowmodes.models.autoencoder import Autoencoder
from flowmodes.models.decomposition import Findings


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """From the standard normal: a sum over latents and a mean over samples."""
    return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(1).mean()


class BetaVae(Autoencoder):
    """Minimises MSE + β KL. Its latents are the means μ; only training draws samples."""

    codes_per_latent: ClassVar[int] = 2

    def __init__(self, beta: float, beta_warmup: float, log_variance: float, **base: Any) -> None:
        super().__init__(**base)
        self.beta = number("model.beta", beta, 0)
        self.beta_warmup = number("model.beta_warmup", beta_warmup, 0, 1)
        self.log_variance = number("model.log_variance", log_variance, -30, 30)

    @property
    def _ramp(self) -> float:
        return self.progress.ramp(self.beta_warmup * self.progress.first_plan)

    @property
    def warmed_up(self) -> bool:
        return self._ramp == 1

    def posterior(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = super().encode(batch).chunk(2, dim=1)
        return mean, log_variance + self.log_variance

    def encode(self, x: Tensor) -> Tensor:
        return self.posterior(x)[0]

    def loss(self, batch: Tensor) -> Tensor:
        mean, log_variance = self.posterior(batch)
        latents = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        error = self.squared_error(self.decode_batch(latents), batch)
        return error + self.beta * self._ramp * kl_divergence(mean, log_variance)

    def assess(self, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, log_variance = self.posterior(batch)
        rebuilt = self.batch_decoder(mean)
        loss = self.squared_error(rebuilt, batch) + self.beta * kl_divergence(mean, log_variance)
        return mean, rebuilt, loss

    def active(self, latents: Tensor) -> Tensor:
        return latents.var(0, correction=0) > ACTIVE_VARIANCE

    def _is_too_large(self, leading_share: float) -> bool:
        """A linear βVAE drops a mode whose share is under β/2; noisy steps drop it sooner."""
        return self.beta > leading_share

    def stall(self, leading_share: float) -> None:
        # A collapse is this loss's true optimum, and so a result.
        if not self._is_too_large(leading_share):
            super().stall(leading_share)
        rank_zero_info(f"β = {self.beta:g} has collapsed every latent, so training stops.")

    def findings(self, data: FlowDataModule, latents: Tensor) -> Findings:
        figures, arrays = super().findings(data, latents)
        pod = training_pod(data, self.latent_dim)
        too_large = self._is_too_large(float(pod.energies[0] / pod.total))
        return figures | {"beta_too_large": too_large}, arrays
