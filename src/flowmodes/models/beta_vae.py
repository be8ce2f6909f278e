"""The CNN-βVAE."""

import math
from collections.abc import Sequence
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
from flowmodes.training.guards import prefixes, squared_covariances

# Pruning takes this share of the epochs. A latent whose μ² is then under WEAK is switched off.
PRUNING, WEAK = 0.4, 0.3
# The `auto` settings, unless the network has a `vae_start` of its own.
START = {"beta_warmup": 0, "log_variance": -1}


def kl_divergence(mean: Tensor, log_variance: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """From the standard normal: a weighted sum over latents and a mean over samples."""
    each = mean.square() + log_variance.exp() - 1 - log_variance
    return 0.5 * (each * weights).sum(1).mean()


def sample(mean: Tensor, log_variance: Tensor) -> Tensor:
    return mean + (log_variance / 2).exp() * torch.randn_like(mean)


class BetaVae(Autoencoder):
    """Minimises MSE + β KL. Its latents are the means μ; only training draws samples.

    The loss hardly cares whether information sits in few latents or is spread thinly over many, so
    training keeps what it starts with. Pruning makes the later latents dearer for a while.
    """

    codes_per_latent: ClassVar[int] = 2
    use: Tensor  # (latent,): the mean of μ² over the latest epoch of pruning

    def __init__(self, beta: float, beta_warmup: Any, log_variance: Any, **base: Any) -> None:
        super().__init__(**base)
        start = getattr(self._network.target, "vae_start", START)
        beta_warmup = start["beta_warmup"] if beta_warmup == "auto" else beta_warmup
        log_variance = start["log_variance"] if log_variance == "auto" else log_variance
        self.beta = number("model.beta", beta, 0)
        self.beta_warmup = number("model.beta_warmup", beta_warmup, 0, 1)
        self.log_variance = number("model.log_variance", log_variance, -30, 30)
        self.register_buffer("use", torch.ones(self.latent_dim), bool(self.guards.pruning))
        self._uses: list[Tensor] = []  # of this epoch's batches

    def prepare(self, data: FlowDataModule) -> None:
        super().prepare(data)
        self.hparams["model"] |= {name: getattr(self, name) for name in START}

    def start_over(self, data: FlowDataModule, origin: dict[str, Any]) -> None:
        super().start_over(data, origin | {"kept": self._strong})

    @property
    def _kept(self) -> Tensor:
        """Fine-tuning spares the old run's latents, and gives only the others a second chance."""
        return self.origin["kept"].to(self.device) if self.origin else self.use < 0

    @property
    def order(self) -> list[int] | None:
        order, on = super().order, self._on.tolist()
        return order and sorted(order, key=lambda latent: not on[latent])

    @property
    def _ramp(self) -> float:
        return self.progress.ramp(self.beta_warmup * self.progress.first_plan)

    @property
    def _pruning(self) -> bool:
        early = self.progress.epoch < int(PRUNING * self.progress.first_plan)
        return self.guards.pruning > 0 and early and not (self.origin and self.origin["kept"].all())

    @property
    def _strong(self) -> Tensor:
        # A network that is slow to start must not lose them all.
        return (self.use > WEAK * self.use.max().clamp(max=1)) | self._kept

    @property
    def _on(self) -> Tensor:
        return self._strong | self._pruning

    @property
    def warmed_up(self) -> bool:
        return self._ramp == 1 and not self._pruning

    def posterior(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """μ and log σ². A latent that is switched off has those of the prior."""
        mean, log_variance = super().encode(batch).chunk(2, dim=1)
        on = self._on
        return mean * on, (log_variance + self.log_variance) * on

    def decode_batch(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        return super().decode_batch(latents * self._on, keep)

    def encode(self, x: Tensor) -> Tensor:
        return self.posterior(x)[0]

    def loss(self, batch: Tensor) -> Tensor:
        mean, log_variance = self.posterior(batch)
        latents = sample(mean, log_variance)
        loss, weights = (
            self.squared_error(self.decode_batch(latents), batch),
            torch.ones_like(self.use),
        )
        if self._pruning:
            self._uses.append(mean.detach().square().mean(0))
            places = torch.arange(self.latent_dim, device=self.device)
            weights += self.guards.pruning * places * ~self._kept
        if self.guards.prefixes:
            part = slice(math.ceil(len(batch) / 2))
            rebuilt = self.decode_batch(prefixes(mean[part], self._strong))
            loss = loss + self.guards.prefixes * self.squared_error(rebuilt, batch[part])
        penalty = kl_divergence(mean, log_variance, weights)
        if self.guards.correlation:
            penalty = penalty + self.guards.correlation * squared_covariances(mean).triu(1).sum()
        return loss + self.beta * self._ramp * penalty

    def on_train_epoch_end(self) -> None:
        if self._uses:
            self.use.copy_(self.trainer.strategy.reduce(torch.stack(self._uses).mean(0)))
            self._uses = []

    def _error(self, batch: Tensor) -> Tensor:
        # Noise keeps the modes orthogonal. Surrogates are smaller than snapshots and get half of
        # it, and since they pay no KL they must not narrow it.
        mean, log_variance = self.posterior(batch)
        latents = sample(mean, log_variance.detach() - math.log(4))
        return self.squared_error(self.decode_batch(latents), batch)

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
