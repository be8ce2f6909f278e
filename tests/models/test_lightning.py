"""Lightning's and PyTorch's own parts work, from the config and in a user's Trainer."""

import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from flows import QUIET_ARGS, SMALL_ARGS, fit, stored, trainer, waves
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader, TensorDataset

import flowmodes
from flowmodes import FlowmodesError, cli
from flowmodes.formats import checkpoints
from flowmodes.models.autoencoder import Autoencoder
from flowmodes.models.beta_vae import BetaVae

SMALL = {"latent_dim": 2, "width": 16, "batch_size": 14}  # three batches
STOP = {"_target_": "pytorch_lightning.callbacks.EarlyStopping", "monitor": "val/loss"}


class Slow(Autoencoder):
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1e-5)


class Gained(Autoencoder):
    def __init__(self, **base):
        super().__init__(**base)
        self.gain = torch.nn.Parameter(torch.ones(()))

    def decode_batch(self, latents, keep=None):
        return self.gain * super().decode_batch(latents, keep)

    def on_train_epoch_start(self):
        self.gain.data += self.current_epoch


class Rates(pl.Callback):
    def __init__(self):
        self.seen = []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.seen.append(optimizer.param_groups[0]["lr"])


def test_a_users_optimiser_is_the_one_that_trains():
    model, data = flowmodes.build(waves(), model="ae", **SMALL)
    model.__class__, rates = Slow, Rates()
    trainer(max_epochs=2, callbacks=rates).fit(model, data)
    assert rates.seen == [1e-5] * 6


def test_the_best_weights_include_a_models_own():
    built, data = flowmodes.build(waves(), model="ae", lr=0, **SMALL)
    model = Gained(
        layout=built.layout, scaling=built.scaling, network=built._network, guards=built.guards,
        latent_dim=2, optimizer=built.hparams["optimizer"], seed=0,
    )  # fmt: skip
    model.prepare(data)
    samples = DataLoader(TensorDataset(data.samples.load(0)), 20)
    trainer(max_epochs=3).fit(model, samples, samples)
    assert float(model.gain) == 1


def test_each_stage_of_the_hae_starts_its_scheduler_afresh():
    halving = {"_target_": "torch.optim.lr_scheduler.StepLR", "step_size": 2, "gamma": 0.5}
    model, data = flowmodes.build(
        waves(), model="hae", optimizer={"lr": 0.01, "scheduler": halving}, **SMALL
    )
    trainer(max_epochs=6, callbacks=(rates := Rates())).fit(model, data)
    assert rates.seen[::3] == pytest.approx([0.01, 0.01, 0.005] * 2)


def test_the_rate_rises_and_falls_and_the_monitor_sees_it(tmp_path):
    model, data = flowmodes.build(waves(), lr=0.006, warmup_steps=3, decay=0.5, **SMALL)
    rates, logger = Rates(), CSVLogger(tmp_path)
    callbacks = [rates, LearningRateMonitor("step")]
    trainer(max_epochs=4, callbacks=callbacks, logger=logger, log_every_n_steps=1).fit(model, data)
    expected = [0.001 * k for k in (2, 4, 6, 6, 6, 6, 6, 5, 4, 3, 2, 1)]
    assert rates.seen == pytest.approx(expected)
    logged = pd.read_csv(f"{logger.log_dir}/metrics.csv")
    assert list(logged["lr-Adam/core"].dropna()) == pytest.approx(expected)


def test_layers_that_join_late_start_at_their_full_rate(tmp_path):
    model, data = flowmodes.build(waves(), lr=0.006, decay=0.5, core_first=0.75, **SMALL)
    logger, monitor = CSVLogger(tmp_path), LearningRateMonitor("step")
    trainer(max_epochs=4, callbacks=monitor, logger=logger, log_every_n_steps=1).fit(model, data)
    logged = pd.read_csv(f"{logger.log_dir}/metrics.csv")
    assert list(logged["lr-Adam/outer"].dropna())[-3:] == pytest.approx([0.03, 0.02, 0.01])


@pytest.mark.parametrize("monitor", ["train/loss", "val/loss"])
@pytest.mark.parametrize("every", [1, 2])
def test_stock_callbacks_in_a_users_trainer(tmp_path, monitor, every):
    model, data = flowmodes.build(waves(), network="pod_mlp", **SMALL)
    keep = ModelCheckpoint(tmp_path, monitor=monitor)
    callbacks = [EarlyStopping(monitor, min_delta=9, patience=2), keep]
    own = trainer(
        max_epochs=20, callbacks=callbacks, enable_checkpointing=True, check_val_every_n_epoch=every
    )
    own.fit(model, data)
    assert [entry["epoch"] for entry in model.history] == [every, 2 * every, 3 * every]
    assert float(keep.best_model_score) == min(entry[monitor] for entry in model.history)
    assert own.check_val_every_n_epoch == every
    saved = BetaVae.load_from_checkpoint(keep.best_model_path)
    (scores,) = trainer().validate(saved, data, verbose=False)
    assert scores["val/loss"] == pytest.approx(saved.history[-1]["val/loss"])
    assert model.progress.best_epoch  # although the pruning had not ended
    again = trainer(max_steps=5)
    again.fit(saved, data)
    assert again.global_step == 5


@pytest.mark.parametrize("every", [1, 2])
def test_a_users_trainer_resumes_from_its_own_checkpoint(tmp_path, every):
    settings = {"max_epochs": 6, "check_val_every_n_epoch": every}
    (whole, data), (resumed, _) = (flowmodes.build(waves(), **SMALL) for _ in range(2))
    keep = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    trainer(callbacks=keep, enable_checkpointing=True, **settings).fit(whole, data)
    trainer(**settings).fit(resumed, data, ckpt_path=tmp_path / "epoch=3.ckpt")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_the_config_chooses_optimiser_schedule_callbacks_and_loggers(tmp_path):
    stock, out = "pytorch_lightning.callbacks", tmp_path / "run"
    chosen = [
        "optimizer._target_=torch.optim.SGD",
        "+optimizer.momentum=0.5",
        "optimizer.lr=0.008",
        "+optimizer.scheduler={_target_:torch.optim.lr_scheduler.ExponentialLR,gamma:0.5}",
        "logger=csv",
        f"+callbacks.rate={{_target_:{stock}.LearningRateMonitor,log_momentum:true}}",
        f"+callbacks.stop={{_target_:{stock}.EarlyStopping,monitor:train/loss,min_delta:9}}",
        f"+callbacks.keep={{_target_:{stock}.ModelCheckpoint,monitor:val/loss,save_last:true}}",
    ]
    store = stored(waves(), tmp_path / "f.zarr")
    common = ["data=custom", f"data.path={store}", "trainer.max_epochs=9", f"hydra.run.dir={out}"]
    assert cli.run(["train", "model=ae", *chosen, *common, *QUIET_ARGS, *SMALL_ARGS]) == 0
    logged = pd.read_csv(next(out.rglob("metrics.csv")))
    assert list(logged["lr-SGD"].dropna()) == pytest.approx([0.008, 0.004, 0.002, 0.001])
    assert set(logged["lr-SGD-momentum"].dropna()) == {0.5}
    curve = EventAccumulator(str(out)).Reload().Scalars("val/E_k")
    assert [each.value for each in curve] == pytest.approx(list(logged["val/E_k"].dropna()))
    assert len(flowmodes.load(out).history) == 4  # and it needs no trust
    assert Autoencoder.load_from_checkpoint(out / "checkpoints/keep/last.ckpt").latent_dim == 2


def test_early_stopping_ends_each_stage_of_the_hae(tmp_path):
    stop = {"stop": STOP | {"min_delta": 9, "patience": 1}}
    run = fit(waves(), tmp_path, model="hae", max_epochs=9, callbacks=stop, **SMALL)
    assert [entry["stage"] for entry in run.history] == [1, 1, 2, 2]


def test_a_stopped_run_does_not_train_on_when_it_is_resumed(tmp_path):
    stop = {"stop": STOP | {"min_delta": 9, "patience": 1}}
    run = fit(waves(), tmp_path, model="ae", max_epochs=9, callbacks=stop, **SMALL)
    run.folder.set_status("interrupted")
    assert flowmodes.resume(tmp_path, waves()).history == run.history


def test_a_checkpoint_chooses_no_code(tmp_path):
    run = fit(waves(), tmp_path, model="ae", max_epochs=1, **SMALL)
    with pytest.raises(FlowmodesError, match="not a BetaVae"):
        BetaVae.load_from_checkpoint(run.folder.best)
    content = checkpoints.load(run.folder.best)
    content["hyper_parameters"]["network"]["_target_"] = "fractions.Fraction"
    checkpoints.save(content, run.folder.best)
    with pytest.raises(FlowmodesError, match="trust=True"):
        Autoencoder.load_from_checkpoint(run.folder.best)
