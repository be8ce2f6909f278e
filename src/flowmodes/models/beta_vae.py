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
    each = (log_variance.expm1() - log_variance).addcmul(mean, mean)
    return (each * (weights * 0.5 / len(mean))).sum()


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
        order, on = super().order, (self._strong | self._pruning).tolist()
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
    def warmed_up(self) -> bool:
        return self._ramp == 1 and not self._pruning

    def _switched(self, values: Tensor) -> Tensor:
        """(sample, latent), with zeros for the latents that are switched off."""
        return values * self._strong if self.guards.pruning and not self._pruning else values

    def posterior(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """μ and log σ². A latent that is switched off has those of the prior."""
        mean, log_variance = super().encode(batch).chunk(2, dim=1)
        return self._switched(mean), self._switched(log_variance + self.log_variance)

    def decode_batch(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        return super().decode_batch(self._switched(latents), keep)

    def encode(self, x: Tensor) -> Tensor:
        return self.posterior(x)[0]

    def loss(self, batch: Tensor) -> Tensor:
        """Snapshots, surrogates and prefixes go through the network together, to save steps."""
        guards, count, d = self.guards, len(batch), self.latent_dim
        mixed = [self._surrogates(batch)] if guards.surrogates else []
        part = math.ceil(count / 2) if guards.prefixes else 0
        targets = torch.cat([batch, *mixed, batch[:part]]) if mixed or part else batch
        means, log_variances = self.posterior(targets[: len(targets) - part])
        mean, log_variance = means[:count], log_variances[:count]
        weights = batch.new_full((len(targets),), 1 / count)
        if mixed:
            # Noise keeps the modes orthogonal. Surrogates are smaller than snapshots and get half
            # of it, and since they pay no KL they must not narrow it.
            log_variances = torch.cat([log_variance, log_variances.detach()[count:] - math.log(4)])
            weights[count:] *= guards.surrogates
        latents = means.addcmul((log_variances / 2).exp(), torch.randn_like(means))
        if part:
            latents = torch.cat([latents, prefixes(mean.detach()[:part], self._strong)])
            weights[-part:] = guards.prefixes / part
        error = self.squared_error(self.decode_batch(latents), targets, weights)
        prices: Tensor | float = 1.0
        if self._pruning:
            self._uses.append(mean.detach().square().mean(0))
            prices = 1 + guards.pruning * torch.arange(d, device=self.device) * ~self._kept
        penalty = kl_divergence(mean, log_variance, prices)
        if guards.correlation:
            penalty = penalty.add(squared_covariances(mean).triu(1).sum(), alpha=guards.correlation)
        return error.add(penalty, alpha=self.beta * self._ramp)

    def _guarded_loss(self, batch: Tensor) -> Tensor:
        return self.loss(batch)

    def on_train_epoch_end(self) -> None:
        if self._uses:
            self.use.copy_(self.trainer.strategy.reduce(torch.stack(self._uses).mean(0)))
            self._uses = []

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
