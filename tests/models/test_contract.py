"""The checks that every model passes, those of docs/extending.md included."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from flows import fit, flow_with_solid, stored, trainer, waves

import flowmodes
from flowmodes import cli
from flowmodes.models.decomposition import Decomposition
from flowmodes.reporting.exports import export
from flowmodes.reporting.run_report import run_page
from flowmodes.runs import checkpoints, fitting
from flowmodes.settings import shipped

GUIDE = Path(__file__).parents[2] / "docs" / "extending.md"
SUBCLASS = {
    "mine/network/wider.yaml": "_target_: wider.Wider\nmodes: 8\nwindows: 1\nnoise: 0\ndepth: 2\n",
    "mine/wider.py": (
        "from flowmodes.networks.dense import PodMlp\n"
        "class Wider(PodMlp):\n"
        "    def __init__(self, **settings):\n"
        "        super().__init__(width=24, **settings)\n"
    ),
}
SPLIT = {"val_fraction": 0.2, "test_fraction": 0.1}  # ICA would take the whole record
CASES = [
    *((model, "compact") for model in shipped("model")),
    ("ordered", "pod_mlp"),
    ("beta_vae", "flat"),
    ("ae", "wider"),
    ("sparse", "pod_mlp"),
    ("snapshots", "compact"),
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with a store, and with the guide's files."""
    folder, before = tmp_path_factory.mktemp("home"), list(sys.path)
    blocks = re.findall(r"```\w+\n# (mine/\S+)\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)
    for name, text in (dict(blocks) | SUBCLASS).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    stored(flow_with_solid(), folder / "f.zarr")
    yield folder
    sys.path[:] = before


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def settings(request, home):
    model, network = request.param
    chosen = {"model": model, "network": network, "config_dir": home / "mine"}
    return chosen | {"latent_dim": 3, "max_epochs": 10, "batch_size": 32} | SPLIT


@pytest.fixture(scope="module")
def run(home, settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    fit(home / "f.zarr", folder, **settings)
    return flowmodes.load(folder, trust=True)


def e_k(flow, fields, mean):
    error = ((flow - fields) ** 2).to_dataarray().sum(["variable", "x", "y"])
    return 100 * (1 - error / ((flow - mean) ** 2).to_dataarray().sum(["variable", "x", "y"]))


def test_the_scores_follow_from_encode_and_decode(run):
    flow, split = flow_with_solid(), run.modes.split
    mean, latents = flow.isel(time=split == 0).mean("time"), run.encode(flow)
    xr.testing.assert_allclose(latents, run.modes.latents, atol=1e-4)
    each = e_k(flow, run.decode(latents), mean)
    expected = {
        name: float(each[split == i].mean()) for i, name in enumerate(["train", "val", "test"])
    }
    assert run.metrics["E_k"] == pytest.approx(expected, abs=0.01)
    assert expected["val"] > 20 or "flat" in run.config["network"]["_target_"]  # a random start
    prefixes = [e_k(flow, run.decode(latents, n_modes=q), mean) for q in (1, 2, 3)]
    for key, rows in {"E_k_ranked": split <= 1, "E_k_ranked_test": split == 2}.items():
        assert run.metrics[key] == pytest.approx(
            [float(each[rows].mean()) for each in prefixes], abs=0.01
        )
    active = latents[split <= 1, run.modes.active.values]
    assert run.metrics["det_R_active"] == pytest.approx(
        100 * np.linalg.det(np.atleast_2d(np.corrcoef(active.T))), abs=0.01
    )


def test_greedy_ranking_puts_the_best_single_latent_first(run):
    flow, split = flow_with_solid(), run.modes.split
    if run.model.ranked:
        assert run.metrics["ranking"] == [0, 1, 2]
        return
    mean = flow.isel(time=split == 0).mean("time")
    alone = [e_k(flow, run.decode(run.modes.latents.sel(mode=[m])), mean) for m in (1, 2, 3)]
    assert np.argmax([each[split <= 1].mean() for each in alone]) == 0


def test_a_mode_that_is_left_out_counts_as_zero(run):
    latents = run.modes.latents[:5]
    for kept in ([1], [2], [1, 3]):
        zeroed = latents.where(latents["mode"].isin(kept), 0)
        xr.testing.assert_allclose(run.decode(latents.sel(mode=kept)), run.decode(zeroed))


def test_a_mode_is_its_latents_mean_effect(run):
    latents = run.modes.latents[run.modes.split == 0]
    for mode in (1, 2, 3):
        step = latents.std("time") * (latents["mode"] == mode)
        effect = (run.decode(latents + step) - run.decode(latents - step)).mean("time") / 2
        np.testing.assert_allclose(effect.v, run.modes.mode_v.sel(mode=mode), atol=1e-4)
    assert run.modes.mode_v[:, 2:4, 5:9].isnull().all()
    assert run.modes.mode_v.attrs["units"] == "m/s"


def test_it_resumes_to_the_same_result(run, home, settings, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    def stop_halfway(self, trainer, module, save=checkpoints.Checkpoints.on_train_epoch_end):
        save(self, trainer, module)
        if trainer.current_epoch == 4:
            stop()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "SAVE_SPACING", 0)
        patch.setattr(checkpoints.Checkpoints, "on_train_epoch_end", stop_halfway)
        patch.setattr(fitting, "evaluate", stop)
        fit(home / "f.zarr", tmp_path, **settings)
    resumed = flowmodes.resume(tmp_path, trust=True)
    xr.testing.assert_identical(resumed.modes, run.modes)


def test_it_takes_the_command_that_trains_a_sweep_on(run, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "copy")
    assert cli.run(["resume", str(copy), "trainer.max_epochs=11", "--trust"]) == 0
    assert len(flowmodes.load(copy, trust=True).history) == len(run.history) + bool(run.history)


def test_it_has_a_report_and_an_export(run, tmp_path):
    drawings = {name: draw for name, _, draw in run_page(run).pictures}
    assert drawings["energy_by_modes"]().axes
    with xr.open_dataset(export(run, tmp_path / "modes.nc")) as exported:
        np.testing.assert_array_equal(exported.mode_u, run.modes.mode_u)


def test_it_is_a_lightning_module(run, home, settings):
    model = Decomposition.load_from_checkpoint(run.folder.best, trust=True)
    data = flowmodes.build(home / "f.zarr", **settings)[1]
    rebuilt = run.scaling.fluctuation(torch.cat(trainer().predict(model, data)))
    np.testing.assert_allclose(
        rebuilt[:, 0], run.decode(run.modes.latents, mean=False).u, atol=1e-4
    )
    (scores,) = trainer().test(model, data, verbose=False)
    assert scores["test/E_k"] == pytest.approx(run.metrics["E_k"]["test"], abs=0.01)


def test_a_model_of_the_users_takes_the_papers_network(home):
    model, data = flowmodes.build(
        waves(12, (8,)), model="sparse", network="paper", config_dir=home / "mine"
    )
    x = next(iter(data.val_dataloader()))
    assert model(x).shape == x.shape
