"""Runs that start from another one."""

import shutil

import numpy as np
import pytest
import xarray as xr
from flows import QUIET_ARGS, fit, stored, waves
from resuming import assert_identical, files, interrupt_at

import flowmodes
from flowmodes import FlowmodesError, cli
from flowmodes.data.splits import VAL

SMALL = {"latent_dim": 3, "width": 16, "batch_size": 16, "max_epochs": 4}
OLD = waves(shape=(6, 8)).assign_attrs(mirror=["y"])
# On the same grid, though with its y the other way round.
NEW = (1.3 * waves(50, (6, 8), seed=1) + 0.2).isel(y=slice(None, None, -1))


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A single wave needs two of its four latents."""
    wave = OLD.copy(data={"u": np.sin(6 * OLD.x - OLD.time + OLD.y).transpose(*OLD.u.dims)})
    settings = {"latent_dim": 4, "lr": 2e-2, "batch_size": 8, "max_epochs": 25, "surrogates": 0}
    return fit(wave, tmp_path_factory.mktemp("old"), **SMALL | settings)


@pytest.mark.parametrize(
    "settings",
    [{}, {"model": "hae", "max_epochs": 2}, {"model": "ordered", "network": "pod_mlp"}],
)
def test_it_starts_from_the_old_model_and_stands_alone(tmp_path, monkeypatch, settings):
    old = fit(OLD, tmp_path / "old", **SMALL | settings)
    before, score = files(old.path), old.score(NEW)
    still = fit(NEW, tmp_path / "still", init=old, lr=0, max_epochs=1)
    xr.testing.assert_allclose(still.encode(NEW), old.encode(NEW), atol=1e-5)
    assert still.score(NEW)["E_k"] == pytest.approx(score["E_k"], abs=1e-3)

    tuned = fit(NEW, tmp_path / "tuned", init=old.path, max_epochs=4)
    val = old.score(NEW.isel(time=tuned.modes.split.values == VAL))["E_k"]
    assert tuned.metrics["init"]["before"]["E_k"]["val"] == pytest.approx(val, abs=1e-3)
    assert tuned.metrics["E_k"]["val"] > val and tuned.metrics["ranking"] == old.metrics["ranking"]
    xr.testing.assert_identical(tuned.modes.mean_u, old.modes.mean_u)
    assert tuned.scaling.scale == old.scaling.scale
    fitted = tuned.modes.split.values <= VAL
    pairs = zip(old.encode(NEW)[fitted].T, tuned.encode(NEW)[fitted].T, strict=True)
    alike = [100 * np.corrcoef(*pair)[0, 1] for pair in pairs]
    assert tuned.metrics["init"]["latent_correlation"] == pytest.approx(alike, abs=0.01)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 2, 1)
        fit(NEW, tmp_path / "broken", init=old.path, max_epochs=4)
    assert files(old.path) == before
    shutil.rmtree(old.path)
    flowmodes.resume(tmp_path / "broken", NEW)
    assert_identical(tuned.path, tmp_path / "broken")


def test_the_command_takes_over_the_model_and_revives_latents_that_new_data_needs(
    old, tmp_path, capsys
):
    store = stored(NEW, tmp_path / "new.zarr")
    arguments = [f"init={old.path}", "data=custom", f"data.path={store}", "trainer.max_epochs=10"]
    assert (
        cli.run(
            ["train", *arguments, *QUIET_ARGS, "model.beta=1e-2", f"hydra.run.dir={tmp_path}/r"]
        )
        == 0
    )
    run = flowmodes.load(tmp_path / "r")
    assert (run.config["model"]["latent_dim"], run.config["model"]["beta"]) == (4, 1e-2)
    kept = old.metrics["active"]
    assert kept == 2 and run.metrics["ranking"][:kept] == old.metrics["ranking"][:kept]
    assert run.modes.active[:kept].all() and run.metrics["active"] > kept
    assert f"{run.metrics['init']['before']['E_k']['val']:.1f}" in capsys.readouterr().out


def test_what_cannot_be_taken_over_is_refused(old, tmp_path):
    pod = fit(OLD, tmp_path / "pod", model="pod")
    foreign = shutil.copytree(old.path, tmp_path / "foreign") / "config.yaml"
    foreign.write_text(foreign.read_text().replace("flowmodes.networks.compact.Compact", "my.Net"))
    for source, settings, reason in [
        (NEW, {"init": pod}, "no weights to fine-tune"),
        (NEW, {"init": tmp_path}, "not a run folder"),
        (NEW, {"init": foreign.parent}, "not part of flowmodes"),
        (NEW, {"init": old, "model": "ae"}, "fine-tuning keeps it"),
        (NEW, {"init": old, "latent_dim": 5}, "keeps the latents"),
        (NEW, {"init": old, "width": 256}, "no longer fit"),
        (NEW, {"init": old, "view": "profiles"}, "keeps the old run's data.view"),
        (NEW.isel(x=slice(4)), {"init": old}, "another grid than the run"),
    ]:
        with pytest.raises(FlowmodesError, match=reason):
            fit(source, tmp_path / "run", **settings)
        assert not (tmp_path / "run").exists()


def test_the_plain_loss_stays_plain_whatever_its_limit_on_surrogates(tmp_path):
    old = fit(waves(), tmp_path / "old", loss="plain", surrogates_limit=0.5, max_epochs=1, width=8)
    new = fit(waves(seed=1), tmp_path / "new", init=old, max_epochs=1)
    assert new.config["loss"]["surrogates"] == 0
