"""Each loss against its closed form, with a network whose layers are known."""

from types import SimpleNamespace

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
import xarray as xr
from flows import fit, trainer, waves
from torch import nn

import flowmodes
from flowmodes import FlowmodesError
from flowmodes.models.ordered import DROPPED, PENALTY, moment_penalty
from flowmodes.training import guards
from flowmodes.training.schedule import Progress

D, MANY = 4, 200_000
LOG_VARIANCES = torch.tensor([-2.0, -1.0, 0.0, 0.5])


class Identity(nn.Module):
    """The latents are the sample's four values, and a VAE's log σ² are LOG_VARIANCES."""

    def __init__(self, code_dim):
        super().__init__()
        self.code_dim = code_dim

    def encode(self, x):
        return torch.cat([x[:, 0], LOG_VARIANCES.expand(len(x), -1)], 1)[:, : self.code_dim]

    def decode(self, latents):
        return latents[:, None]


def known(model, **settings):
    torch.manual_seed(0)
    made, _ = flowmodes.build(waves(30, (D,)), model=model, loss="plain", latent_dim=D, **settings)
    made.networks = nn.ModuleList(Identity(D * made.codes_per_latent) for _ in made.networks)
    return made


def kl(mean):
    return 0.5 * (mean**2 + LOG_VARIANCES.exp() - 1 - LOG_VARIANCES)


MEAN = torch.tensor([1.0, -2.0, 0.5, 3.0])
SAME = MEAN.expand(MANY, 1, D)


@pytest.mark.parametrize(("epoch", "share"), [(0, 0.25), (1, 0.5), (7, 1)])
def test_the_vae_samples_with_sigma_and_its_beta_rises(epoch, share):
    model = known("beta_vae", beta=0.3, beta_warmup=0.4, log_variance=0)
    model.progress = Progress(10, 10, 10, epoch)
    expected = LOG_VARIANCES.exp().mean() + share * 0.3 * kl(MEAN).sum()
    assert float(model.loss(SAME)) == pytest.approx(float(expected), abs=0.005)
    assert float(model.assess(SAME)[2]) == pytest.approx(0.3 * float(kl(MEAN).sum()), rel=1e-4)


def test_pruning_makes_later_latents_dearer_and_then_switches_weak_ones_off():
    model = known("beta_vae", beta=0.3, log_variance=0, pruning=0.5)
    model.progress = Progress(10, 10, 10, epoch=3)
    expected = LOG_VARIANCES.exp().mean() + 0.3 * kl(MEAN) @ torch.tensor([1, 1.5, 2, 2.5])
    assert float(model.loss(SAME)) == pytest.approx(float(expected), abs=0.005)
    model.trainer = trainer()
    model.loss(0 * SAME[:2])  # a quiet stretch at the end of the epoch must not decide alone
    model.on_train_epoch_end()
    torch.testing.assert_close(model.use, MEAN**2 / 2)
    assert not model.warmed_up
    torch.testing.assert_close(model.encode(SAME[:1])[0], MEAN)
    model.progress.epoch, on = 4, torch.tensor([1, 1, 0, 1])  # 0.5² is too little
    torch.testing.assert_close(model(SAME[:1])[0, 0], MEAN * on)
    expected = (LOG_VARIANCES.exp() @ on.float() + 0.5**2) / D + 0.3 * kl(MEAN) @ on.float()
    assert float(model.loss(SAME)) == pytest.approx(float(expected), abs=0.005)


def test_prefixes_and_correlation_add_their_terms():
    plain = float(known("beta_vae", beta=0.3).loss(SAME))
    tails = np.mean([float(MEAN[q:].square().sum()) / D for q in (1, 2, 3)])
    with_prefixes = known("beta_vae", beta=0.3, prefixes=2).loss(SAME)
    assert float(with_prefixes) - plain == pytest.approx(2 * tails, rel=0.005)
    pairs = sum(float(MEAN[i] * MEAN[j]) ** 2 for i in range(D) for j in range(i))
    with_correlation = known("beta_vae", beta=0.3, correlation=2).loss(SAME)
    assert float(with_correlation) - plain == pytest.approx(0.3 * 2 * pairs, rel=0.005)
    assert not guards.prefixes(MEAN[None].requires_grad_(), MEAN > 0).requires_grad


def test_surrogates_have_the_datas_covariance_at_a_random_size():
    torch.manual_seed(0)
    batch = torch.randn(32, 3) @ torch.tensor([[2.0, 1, 0], [0, 1, 0], [0, 0, 0]])
    drawn = torch.cat([guards.surrogates(batch) for _ in range(3000)])
    expected = guards.LARGEST**2 / 3 * batch.T @ batch / 32
    torch.testing.assert_close(drawn.T @ drawn / len(drawn), expected, rtol=0.04, atol=0)


def test_the_ordered_model_drops_tails_and_pays_for_correlation():
    model = known("ordered")
    covariance = torch.eye(D) + 0.5 * (torch.ones(D, D) - torch.eye(D))
    x = torch.randn(MANY, D) @ torch.linalg.cholesky(covariance).T
    assert float(moment_penalty(x)) == pytest.approx(12 * 0.5**2, rel=0.03)
    assert float(moment_penalty(torch.randn(MANY, D) + 1)) == pytest.approx(16 + 8, rel=0.03)
    assert (DROPPED, PENALTY) == (0.3, 0.02)  # as docs/methods.md has them
    dropped = np.mean([(D - q) / D for q in (1, 2, 3)])
    assert float(model.loss(x[:, None])) == pytest.approx(0.3 * dropped + 0.02 * 3, abs=0.004)


def test_a_stage_of_the_hae_rebuilds_from_the_latents_so_far():
    model = known("hae")
    for model.stage in range(D):
        expected = MEAN[model.stage + 1 :].square().sum() / D
        assert float(model.loss(SAME[:3])) == pytest.approx(expected)


def wandering(times=160, modes=24):
    """A smooth random record, which a network can learn by heart but cannot foresee."""
    from scipy.ndimage import gaussian_filter1d

    random = np.random.default_rng(0)
    amplitudes = gaussian_filter1d(random.standard_normal((times, modes)), 2, axis=0)
    shapes = np.linalg.qr(random.standard_normal((40, modes)))[0].T
    return xr.Dataset({"u": (("time", "x"), amplitudes / np.arange(2, modes + 2) ** 0.5 @ shapes)})


def test_the_default_loss_is_safe_and_ranked_where_the_plain_one_is_not(tmp_path):
    settings = {
        "latent_dim": 4,
        "steps": 700,
        "width": 128,
        "depth": 2,
        "lr": 5e-3,
        "test_fraction": 0.3,
    }
    leads = {}
    for loss in ("guarded", "plain"):
        ours = fit(wandering(), tmp_path / loss, loss=loss, **settings).metrics
        pod = ours["pod"]
        leads[loss] = SimpleNamespace(
            test=ours["E_k"]["test"] - pod["E_k"]["test"],
            first=ours["E_k_ranked"][0] - pod["E_k_ranked"][0],
            val=ours["E_k"]["val"] - pod["E_k"]["val"],
        )
    guarded, plain = leads["guarded"], leads["plain"]
    assert guarded.val > 10
    assert guarded.first > -1 > plain.first + 5
    assert guarded.test > -5 > plain.test + 10


def test_a_travelling_wave_keeps_two_of_eight_latents_and_meets_two_pod_modes(tmp_path):
    flow = waves(100, (24,))
    phase = 2 * np.pi * flow.x - 1.3 * flow.time
    wave = flow.assign(u=(np.sin(phase) + 0.15 * np.sin(2 * phase)).transpose("time", "x"))
    run = fit(wave, tmp_path, latent_dim=8, steps=500, width=32)
    assert run.modes.active.values.tolist() == [True] * 2 + [False] * 6
    assert run.metrics["pod"]["latent_dim"] == 2
    assert run.metrics["pod"]["E_k"]["train"] == pytest.approx(100 / (1 + 0.15**2), abs=0.2)
    assert run.metrics["det_R"] > 99
    assert not run.modes.mode_u[2:].any()


def test_only_the_core_trains_at_first_and_then_every_weight():
    model, data = flowmodes.build(waves(), model="ae", core_first=0.5, width=16, smallest_patch=1)
    start, moved = {k: v.clone() for k, v in model.named_parameters()}, []

    class Watch(pl.Callback):
        def on_train_epoch_end(self, *_):
            moved.append({k for k, v in model.named_parameters() if not v.equal(start[k])})

    x = data.samples.load(0)[:9]
    whole, core = model.loss(x), model.training_step
    model.guards.surrogates, model.progress = 0, Progress.start(4)
    assert float(core(x, 0)) == pytest.approx(float(whole), rel=1e-4)
    trainer(max_epochs=4, callbacks=Watch()).fit(model, data)
    assert moved[1] == {name for name in start if ".dense." in name}
    assert moved[3] == set(start)


class Dead(nn.Module):
    def __init__(self, shape, code_dim):
        super().__init__()
        self.code, self.field = (
            nn.Parameter(torch.zeros(code_dim)),
            nn.Parameter(torch.zeros(shape)),
        )

    def encode(self, x):
        return self.code.expand(len(x), -1)

    def decode(self, latents):
        return self.field + 0 * latents.sum(1).view(-1, 1, 1, 1)


@pytest.mark.parametrize("model", ["ae", "beta_vae", "hae"])
def test_a_network_that_learns_nothing_is_stopped_and_beta_is_not_blamed(model):
    made, data = flowmodes.build(
        waves(), model=model, loss="plain", latent_dim=2, stall_steps=20, warmup=0
    )
    made.networks = nn.ModuleList(
        Dead(made.shape, 2 * made.codes_per_latent) for _ in made.networks
    )
    with pytest.raises(FlowmodesError, match="learnt nothing after 20 steps") as refusal:
        trainer(max_epochs=1000).fit(made, data)
    assert "beta" not in str(refusal.value)


def test_too_large_a_beta_stops_early_and_is_blamed(tmp_path):
    with pytest.warns(UserWarning, match="All latents collapsed.*smaller model.beta"):
        run = fit(waves(), tmp_path, beta=100, max_epochs=400, warmup=0, stall_steps=20, width=16)
    assert run.history[-1]["epoch"] < 200
    assert run.metrics["active"] == 0
    assert run.metrics["det_R_active"] is None


def test_the_papers_network_starts_gently_with_the_papers_loss():
    model, _ = flowmodes.build(waves(12, (8,)), network="paper")
    added = model.guards
    assert added.surrogates == added.prefixes == added.pruning == added.correlation == 0
    assert (model.beta_warmup, model.log_variance) == (0.1, -3)
    model.progress = Progress(800, 800, 800, epoch=0, batch=9, batches=51)
    assert model.progress.rate(model.recipe) == pytest.approx(10 / 100)


def test_missing_values_are_not_learnt_as_zeros(tmp_path):
    flow = waves(120, (8, 20))
    gappy = flow.where(np.random.default_rng(0).random(flow.u.shape) > 0.3)
    run = fit(gappy, tmp_path, model="ae", latent_dim=6, steps=250, width=32, lr=1e-2)
    true, rebuilt = flow.u - flow.u.mean("time"), run.decode(run.modes.latents, mean=False).u
    assert float((true * rebuilt).sum() / (true**2).sum()) > 0.9
    assert run.metrics["E_k"]["test"] > run.metrics["pod"]["E_k"]["test"]


def test_surrogates_enter_with_their_weight_and_half_the_noise():
    model = known("beta_vae", beta=0, log_variance=0, surrogates=3)
    noise = float(LOG_VARIANCES.exp().mean())
    losses = [float(model.training_step(SAME[:400], 0)) for _ in range(100)]
    assert np.mean(losses) == pytest.approx(noise + 3 * noise / 4, rel=0.02)


def test_surrogates_cannot_narrow_the_posterior():
    slopes = []
    for weight in (0, 3):
        model = known("beta_vae", beta=0, surrogates=weight)
        model.log_variance = torch.zeros((), requires_grad=True)
        model.loss(SAME[:2000]).backward()
        slopes.append(float(model.log_variance.grad))
    assert slopes == pytest.approx([float(LOG_VARIANCES.exp().mean())] * 2, rel=0.1)


def test_a_core_trains_alike_on_kept_coefficients_and_on_fields():
    (kept, data), (plain, _) = (flowmodes.build(waves(), width=16, core_batch=1) for _ in range(2))
    shapes = []

    class Watch(pl.Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            shapes.append(batch.ndim)

    trainer(max_epochs=10, callbacks=Watch()).fit(kept, kept.loaders(data))
    trainer(max_epochs=10).fit(plain, data)
    assert shapes == [2] * 18 + [4] * 2
    assert kept.history[-1] == pytest.approx(plain.history[-1], rel=1e-3)


def test_beta_is_blamed_once_it_exceeds_the_first_modes_share():
    known("beta_vae", beta=0.11).stall(leading_share=0.1)
    with pytest.raises(FlowmodesError, match="learnt nothing"):
        known("beta_vae", beta=0.09).stall(leading_share=0.1)


def test_a_flow_that_returns_to_its_states_needs_few_surrogates():
    """The same pulse, going back and forth, or passing once."""
    x, t = np.arange(200), np.arange(400)[:, None]

    def weight(centres):
        pulse = np.exp(-(((x - centres) / 4) ** 2))
        data = flowmodes.build(xr.Dataset({"u": (("time", "x"), pulse)}), model="pod")[1]
        return guards.surrogate_weight(data)

    assert weight(100 + 90 * np.sin(0.08 * t)) <= 0.1
    assert weight(t / 2) > 3
