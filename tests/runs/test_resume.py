import errno
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from flows import QUIET_ARGS, SMALL_ARGS, command, fit, stored, waves
from resuming import assert_identical, files, interrupt_at, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import flowmodes
from flowmodes import FlowmodesError, cli
from flowmodes.linear import pod
from flowmodes.runs.folder import RunFolder

SMALL = {"latent_dim": 2, "width": 16, "batch_size": 16}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    flow = waves().assign_attrs(periodic=["x"])
    return stored(
        flow, tmp_path_factory.mktemp("data") / "f.zarr", encoding={"u": {"chunks": (8, 10, 26)}}
    )


def curve(path, tag):
    return [(e.step, e.value) for e in EventAccumulator(str(path)).Reload().Scalars(tag)]


@pytest.mark.parametrize(
    ("settings", "epoch"),
    [
        ({"model": "beta_vae", "augment": ["periodic"], "check_val_every_n_epoch": 3}, 2),
        ({"model": "ae", "memory_mb": 0.03}, 0),
        ({"model": "ae", "memory_mb": 0.03}, 3),
        ({"model": "ordered", "network": "pod_mlp", "noise": 0.3}, 1),
        ({"experiment": "generalise", "depth": 1, "modes": 8}, 2),
        ({"model": "hae"}, 4),  # between the stages
        ({"model": "hae"}, 6),
    ],
)
def test_a_resumed_and_moved_run_equals_an_unbroken_one(
    store, tmp_path, monkeypatch, settings, epoch
):
    settings = SMALL | {"max_epochs": 4} | settings
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, epoch, 1)
        fit(store, tmp_path / "broken", **settings)
    next_second = time.time() // 1 + 1  # event files are ordered by the second in their names
    unbroken = fit(store, tmp_path / "unbroken", **settings)
    moved = (tmp_path / "broken").rename(tmp_path / "moved")
    assert RunFolder(moved).metrics()["status"] == "interrupted"
    time.sleep(max(0, next_second - time.time()))
    resumed = flowmodes.resume(moved)
    assert_identical(unbroken.path, moved)
    assert resumed.history == unbroken.history
    for tag in ("train/loss", "val/E_k"):
        assert curve(moved, tag) == curve(unbroken.path, tag)


@pytest.fixture(scope="module")
def long_run(store, tmp_path_factory):
    """The arguments of a run that lasts long enough to be stopped, and its folder if it is not."""
    arguments = ["train", "data=custom", f"data.path={store}", "trainer.max_epochs=40"]
    arguments, unbroken = [*arguments, *QUIET_ARGS, *SMALL_ARGS], tmp_path_factory.mktemp("long")
    assert cli.run([*arguments, f"hydra.run.dir={unbroken}"]) == 0
    return arguments, unbroken


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_signal_stops_the_command_and_resume_finishes_it(long_run, tmp_path, number):
    arguments, unbroken = long_run
    folder = RunFolder(tmp_path / "run")
    process = subprocess.Popen(
        command(*arguments, f"hydra.run.dir={folder.path}"), stderr=subprocess.PIPE, text=True
    )
    while not folder.last.exists() and process.poll() is None:
        time.sleep(0.005)
    while process.poll() is None:  # SLURM sends it more than once
        process.send_signal(number)
        time.sleep(0.02)
    said = process.communicate()[1]
    if number == signal.SIGTERM:
        assert process.returncode in (143, -signal.SIGTERM)
        assert said.split() == f"Interrupted. Continue with: flowmodes resume {folder.path}".split()
    assert folder.status() == "interrupted"
    assert cli.run(["resume", str(folder.path)]) == 0
    assert_identical(unbroken, folder.path)


@pytest.mark.parametrize("model", ["ae", "hae"])
def test_training_on_never_makes_the_best_model_worse(store, tmp_path, model):
    first = fit(store, tmp_path, model=model, max_epochs=3, **SMALL)
    before = weights(tmp_path)
    longer = flowmodes.resume(tmp_path, max_epochs=5, lr=0.3)
    assert len(longer.history) == len(first.history) + 2
    torch.testing.assert_close(weights(tmp_path), before, rtol=0, atol=0)
    better = flowmodes.resume(tmp_path, max_epochs=15, lr=0.003)
    assert better.history[-1]["stage"] == first.history[-1]["stage"]
    assert better.metrics["E_k"]["val"] >= first.metrics["E_k"]["val"]


@pytest.fixture
def finished(store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "copy.zarr")
    return fit(copy, tmp_path / "run", max_epochs=2, **SMALL)


def test_a_finished_run_is_left_alone(finished, capsys):
    before, path = files(finished.path), str(finished.path)
    assert cli.run(["resume", path]) == 0
    assert cli.run(["train", f"hydra.run.dir={path}"]) == 1
    assert cli.run(["resume", path, "model.latent_dim=3"]) == 1
    assert cli.run(["resume", path, "trainer.max_epochs=1"]) == 1
    stored(waves(seed=1), finished.config["data"]["path"], mode="w")
    assert cli.run(["resume", path, "trainer.max_epochs=4"]) == 1
    reasons = [
        "never overwritten",
        "model.latent_dim cannot change",
        "can only grow",
        "data's content",
    ]
    for reason, line in zip(reasons, capsys.readouterr().err.splitlines(), strict=True):
        assert reason in line
    assert files(finished.path) == before


def test_two_processes_cannot_write_one_folder(finished):
    with finished.folder.lock(), pytest.raises(FlowmodesError, match="Another process"):
        flowmodes.resume(finished.path, max_epochs=4)


def test_a_full_disk_damages_nothing(finished, monkeypatch, capsys):
    def half_written(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    before = files(finished.path / "checkpoints")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half_written)
        assert cli.run(["resume", str(finished.path), "trainer.max_epochs=4"]) == 1
    assert "No space left on device Continue with: flowmodes resume" in capsys.readouterr().err
    assert files(finished.path / "checkpoints") == before
    assert flowmodes.load(finished.path).metrics["E_k"] == finished.metrics["E_k"]
    assert len(flowmodes.resume(finished.path).history) == 4


def test_a_resumed_pod_mlp_keeps_its_basis(store, tmp_path, monkeypatch):
    first = fit(store, tmp_path, model="ordered", network="pod_mlp", max_epochs=3, **SMALL)
    monkeypatch.setattr(pod, "fix_signs", lambda modes, fix=pod.fix_signs: -fix(modes))
    again = flowmodes.resume(tmp_path, memory_mb=0.03)
    assert again.metrics["E_k_ranked"] == pytest.approx(first.metrics["E_k_ranked"], abs=1e-3)


def test_a_hierarchy_that_is_cut_short_is_not_a_result(store, tmp_path):
    with pytest.raises(FlowmodesError, match="stage 1 of 2"):
        fit(store, tmp_path, model="hae", max_epochs=5, **SMALL, **{"trainer.max_steps": 4})
