import json
import os
import subprocess
import sys

import numpy as np
import pytest
import yaml
from flows import QUIET_ARGS, shell, stored, waves

import flowmodes
from flowmodes import cli
from flowmodes.classes import Factory, foreign_code, our_classes
from flowmodes.config import GROUPS, Composer
from flowmodes.settings import CONF

OWN_NETWORK = """
import math
from torch import nn

class Flat(nn.Module):
    def __init__(self, shape, code_dim, latent_dim, hidden):
        super().__init__()
        size = math.prod(shape)
        layers = nn.Flatten(), nn.Linear(size, hidden), nn.Linear(hidden, code_dim)
        self.encode = nn.Sequential(*layers)
        self.decode = nn.Sequential(nn.Linear(latent_dim, size), nn.Unflatten(1, tuple(shape)))
"""


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder, flow = tmp_path_factory.mktemp("stores"), waves()
    rank_two = flow.assign(u=np.sin(6 * flow.x - flow.time) + 0 * flow.y)
    for name, dataset in {
        "good": flow,
        "constant": flow * 0 + 3.3,
        "short": flow.isel(time=slice(3)),
        "rank_two": rank_two,
        "unnamed": flow.rename(u="a").assign(b=flow.u),
        "infinite": flow.where(flow.time != 2, np.inf),
        "timeless": flow.rename(time="sample"),
    }.items():
        stored(dataset, folder / name)
    return folder


def train(stores, name, *overrides):
    return cli.run(["train", "data=custom", f"data.path={stores / name}", *QUIET_ARGS, *overrides])


@pytest.mark.parametrize(
    ("name", "overrides", "cause"),
    [
        ("absent", "", "There is no store"),
        ("good/u", "", "not a Zarr store"),
        ("constant", "", "constant in time"),
        ("short", "", "Too few snapshots"),
        ("rank_two", "model=pod", "has rank 2"),
        ("unnamed", "", "fields (a, b)"),
        ("infinite", "", "Snapshot 8 has infinite"),
        ("timeless", "", "no time axis"),
        ("good", "data.variables=[q]", "no field 'q'"),
        ("good", "model.latent_dim=0", "model.latent_dim must be"),
        ("good", "model=pod model.latent_dim=2.5", "model.latent_dim must be"),
        ("good", "model.beta=-1", "model.beta must be"),
        ("good", "model.bta=1", "Did you mean model.beta?"),
        ("good", "latent_dim=1", "Did you mean model.latent_dim?"),
        ("good", "model=ae model.beta=1", "has no setting model.beta"),
        ("good", "+model.gamma=1", "model.gamma is not a setting"),
        ("good", "+loss.gamma=1", "A key of loss must be"),
        ("good", "+callbacks.stop=true", "needs a _target_"),
        ("good", "+trainer.epochs=1", "trainer.epochs is not an argument"),
        ("good", "model=vae", "Choose from: ae, beta_vae"),
        ("good", "seed=1,2", "Add -m"),
        ("good", "data.val_fraction=0", "needs validation snapshots"),
        ("good", "data=channel", "data.wall_axis"),
        ("good", "trainer.max_epochs=0", "trainer.max_epochs must be"),
        ("good", "trainer.accelerator=abacus", "trainer settings do not work"),
        ("good", "network._target_=no.Such", "cannot be loaded"),
        ("good", "data.path=a=é", "Cannot read the override"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(
    stores, tmp_path, capsys, name, overrides, cause
):
    if overrides == "data=channel":
        overrides += " data.wall_axis=h"
    assert train(stores, name, *overrides.split(), f"hydra.run.dir={tmp_path / 'run'}") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_a_diverging_loss_fails_the_run(stores, tmp_path, capsys):
    assert (
        train(
            stores, "good", "optimizer.lr=1e9", "trainer.max_epochs=4", f"hydra.run.dir={tmp_path}"
        )
        == 1
    )
    assert "loss is not finite" in capsys.readouterr().err
    assert json.loads((tmp_path / "metrics.json").read_text())["status"] == "failed"


def test_the_table_sets_the_scores_beside_pods(stores, tmp_path, capsys, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    assert train(stores, "good", "trainer.max_epochs=2", "trainer.enable_progress_bar=true") == 0
    (folder,) = (tmp_path / "outputs").iterdir()
    metrics, (out, err) = flowmodes.load(folder).metrics, capsys.readouterr()
    for name, scores in (("βVAE", metrics), ("POD", metrics["pod"])):
        expected = [name, *(f"{value:.1f}" for value in (*scores["E_k"].values(), scores["det_R"]))]
        assert expected in [line.split()[:5] for line in out.splitlines()]
    assert "E_k test*" in out
    assert f"tensorboard --logdir {folder}" in out
    assert all(line.startswith("epoch") for line in err.strip().splitlines())
    assert "det_R" in err
    assert not recwarn.list


@pytest.mark.parametrize("buffering", [1, -1])
def test_a_reader_that_has_left_is_no_error(stores, tmp_path, capsys, monkeypatch, buffering):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w", buffering) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert train(stores, "good", "model=pod", f"hydra.run.dir={tmp_path}") == 141
    assert not capsys.readouterr().err
    assert flowmodes.load(tmp_path).metrics["status"] == "finished"


def test_own_configs_and_networks(stores, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine/network").mkdir(parents=True)
    (tmp_path / "mine/own_network.py").write_text(OWN_NETWORK)
    (tmp_path / "mine/network/flat.yaml").write_text("_target_: own_network.Flat\nhidden: 7\n")
    arguments = ["network=flat", "--config-dir", str(tmp_path / "mine"), "trainer.max_epochs=1"]
    assert train(stores, "good", *arguments, f"hydra.run.dir={tmp_path / 'run'}") == 0
    extend = ["resume", str(tmp_path / "run"), "trainer.max_epochs=2"]
    assert cli.run(extend) == 1
    assert cli.run([*extend, "--trust"]) == 0
    assert flowmodes.load(tmp_path / "run", trust=True).model.network.encode[1].out_features == 7
    (tmp_path / "mine/network/compact.yaml").write_text("width: 3\n")
    assert train(stores, "good", *arguments) == 1
    assert "hidden by a built-in" in capsys.readouterr().err


def test_every_shipped_config_composes_and_needs_no_trust():
    with Composer() as composer:
        for group in GROUPS:
            for file in (CONF / group).glob("*.yaml"):
                config = composer.plain(composer.compose([f"{group}={file.stem}"]), CONF)
                assert not list(foreign_code(config))
        slurm = composer.compose(["hydra/launcher=slurm"])
    assert slurm.hydra.launcher._target_.endswith("SlurmLauncher")
    for name, settings in our_classes().items():
        assert Factory("model", settings).target.__name__ == name


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["resume", "--help"]])
def test_help_imports_no_heavy_library(arguments):
    called = [sys.executable, "-X", "importtime", "-m", "flowmodes", *arguments]
    result = subprocess.run(called, capture_output=True, text=True, check=True)
    assert result.stdout.startswith("usage: flowmodes")
    assert not {"torch", "xarray", "pandas"} & {
        line.split()[-1] for line in result.stderr.splitlines()
    }


def test_hydras_flags_may_stand_anywhere():
    arguments = ["seed=7", "-c", "job", "-m", "model=pod", "--resolve", "~objective"]
    config = yaml.safe_load(shell("train", *arguments).stdout)
    assert (config["seed"], config["model"]["name"], "objective" in config) == (7, "pod", False)
