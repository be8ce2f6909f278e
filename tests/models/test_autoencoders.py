import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from flows import fit, trainer, waves

import flowmodes
from flowmodes.models.beta_vae import kl_divergence
from flowmodes.networks import noise
from flowmodes.settings import shipped
from flowmodes.training.schedule import Progress, Recipe

BRIEF = {"loss": "plain", "lr": 1e-2, "width": 64}  # enough for a few hundred steps


def ring(times=200):
    """One travelling pulse: a single phase describes it, but POD needs many modes."""
    flow = waves(times, (32,))
    distance = (flow.x - 0.11 * flow.time) % 1 - 0.5
    return flow.assign(u=np.exp(-((distance / 0.06) ** 2)).transpose("time", "x"))


def white_noise():
    return waves(200, (32,)).copy(data={"u": np.random.default_rng(0).standard_normal((200, 32))})


@pytest.mark.parametrize(
    ("model", "network"), [("ae", "compact"), ("beta_vae", "compact"), ("ae", "pod_mlp")]
)
def test_two_latents_capture_a_travelling_pulse(tmp_path, model, network):
    metrics = fit(
        ring(), tmp_path, model=model, network=network, latent_dim=2, max_epochs=50, **BRIEF
    ).metrics
    assert metrics["pod"]["E_k"]["val"] < 45
    assert metrics["E_k"]["val"] > 90


@pytest.mark.parametrize("network", ["compact", "paper"])
@pytest.mark.parametrize("shape", [(36, 41), (1, 64), (19,), (5, 6, 7)])
def test_any_grid_comes_back_in_its_own_shape(shape, network):
    model, data = flowmodes.build(waves(12, shape, names=("u", "v")), network=network)
    x = data.samples.load(0)[:1]
    assert model.decode(model.encode(x)).shape == x.shape == (1, 2, *shape)


def test_kl_divergence_matches_torch():
    mean, log_variance = torch.randn(2, 6, 3)
    posterior = torch.distributions.Normal(mean, (log_variance / 2).exp())
    expected = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1))
    torch.testing.assert_close(kl_divergence(mean, log_variance), expected.sum(1).mean())


def test_the_loss_is_a_mean_over_the_points_that_have_values():
    flow = waves()
    flow.u[:, :4] = np.nan
    flow.u[3, 6, :9] = np.nan
    model, data = flowmodes.build(flow, beta=0.5)
    x = data.samples.load(0)[:8]
    latents, output, loss = model.assess(x)
    error = (x - output)[:, :, 4:].square().nanmean()
    torch.testing.assert_close(
        loss, error + 0.5 * kl_divergence(latents, torch.full_like(latents, -1))
    )
    guess = torch.randn_like(x, requires_grad=True)
    (gradient,) = torch.autograd.grad(model.squared_error(guess, x), guess)
    used = x.isfinite() & data.survey.scaling.valid
    torch.testing.assert_close(gradient, torch.where(used, 2 * (guess - x) / used.sum(), 0))


def test_the_hae_freezes_each_stage_at_its_best_and_gains_with_each():
    model, data = flowmodes.build(waves(100), model="hae", latent_dim=3, width=32)
    at_hand_over = {}

    class Watch(pl.Callback):
        def on_train_epoch_start(self, _, module):
            for k in range(module.stage):
                at_hand_over.setdefault(
                    k, {n: v.clone() for n, v in module.networks[k].state_dict().items()}
                )

    trainer(max_epochs=45, callbacks=[Watch()]).fit(model, data)
    assert list(at_hand_over) == [0, 1]
    for k, state in at_hand_over.items():
        assert all(torch.equal(state[n], v) for n, v in model.networks[k].state_dict().items())
    x = next(iter(data.val_dataloader()))
    errors = [
        float((x - model.decode(model.encode(x), range(q))).square().mean().detach())
        for q in (1, 2, 3)
    ]
    assert errors[0] > errors[1] > errors[2]
    best = [min(h["val/loss"] for h in model.history if h["stage"] == k) for k in (1, 2, 3)]
    assert errors == pytest.approx(best, rel=1e-4)


def test_each_hae_stage_stops_early_on_its_own(tmp_path):
    run = fit(waves(), tmp_path, model="hae", latent_dim=2, max_epochs=9, lr=0, decay=0, patience=2)
    assert [entry["stage"] for entry in run.history] == [1, 1, 1, 2, 2, 2]


def test_lost_patience_starts_a_decay_that_runs_to_its_end():
    chosen = {"warmup": 0.1, "decay": 0.2, "patience": 3}
    recipe, progress = Recipe.of(shipped("optimizer")["adam"] | chosen), Progress.start(100)
    progress.batch, progress.batches = 4, 10
    assert progress.rate(recipe) == pytest.approx(0.05)
    assert progress.judge(1.0, 10, recipe)
    assert not progress.judge(2.0, 13, recipe)
    assert progress.end == 33
    progress.epoch, progress.batch = 23, 0
    assert progress.rate(recipe) == pytest.approx(0.5)


def test_no_model_is_chosen_during_the_beta_warm_up(tmp_path):
    assert fit(waves(), tmp_path, max_epochs=6, lr=0, beta_warmup=0.5).metrics["best_epoch"] == 3


def test_ordered_latents_are_uncorrelated_and_each_prefix_reconstructs(tmp_path):
    flow = ring()
    run = fit(flow, tmp_path, model="ordered", latent_dim=4, max_epochs=60, **BRIEF)
    assert run.metrics["ranking"] == [0, 1, 2, 3]
    latents = run.encode(flow)
    np.testing.assert_allclose(np.corrcoef(latents[run.modes.split <= 1].T), np.eye(4), atol=1e-4)
    assert run.metrics["E_k_ranked"][1] > run.metrics["pod"]["E_k_ranked"][1] + 30


def test_generalise_keeps_the_linear_model_when_training_only_harms_it(tmp_path):
    metrics = fit(
        waves(200), tmp_path, experiment="generalise", max_epochs=3, lr=0.3, windows=1, noise=0.7
    ).metrics
    assert metrics["best_epoch"] == 0
    assert metrics["E_k"] == pytest.approx(metrics["pod"]["E_k"], abs=1e-3)


def test_generalise_localises_a_short_record_of_local_motions(tmp_path):
    from scipy.ndimage import gaussian_filter1d

    white = np.random.default_rng(0).standard_normal((100, 400))
    envelope = 0.3 + np.exp(-(((np.arange(400) - 200) / 40) ** 2))
    flow = waves(100, (400,)).copy(data={"u": envelope * gaussian_filter1d(white, 3, axis=1)})
    run = fit(flow, tmp_path, experiment="generalise", max_epochs=1, noise=0.7)
    assert run.config["network"]["windows"] > 1
    assert run.metrics["E_k"]["test"] > run.metrics["pod"]["E_k"]["test"]


def test_the_paper_network_trains_in_mixed_precision(tmp_path):
    run = fit(
        waves(12, (8,)), tmp_path, model="ae", network="paper", max_epochs=1, precision="bf16-mixed"
    )
    assert np.isfinite(run.modes.latents).all()


@pytest.mark.parametrize(("flow", "noisy"), [(ring(), False), (white_noise(), True)])
def test_generalise_adds_noise_only_where_val_gains(monkeypatch, flow, noisy):
    monkeypatch.setattr(noise, "PILOT_STEPS", 150)
    model, _ = flowmodes.build(
        flow, experiment="generalise", width=64, depth=2, windows=1, latent_dim=2
    )
    assert (model.hparams["network"]["noise"] > 0.1) == noisy
    assert model.network.noise == model.hparams["network"]["noise"]
