import io
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from flows import QUIET_ARGS, SMALL_ARGS, command, shell, stored, waves
from hypothesis import given
from hypothesis import strategies as st

import flowmodes
from flowmodes import cli
from flowmodes.formats import checkpoints
from flowmodes.launching import NoScore, score
from flowmodes.machine import cores
from flowmodes.reporting.sweep_summary import pareto_front
from flowmodes.reporting.text import as_text
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.sweep_folder import SweepFolder, job_name


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    store = stored(waves(), tmp_path_factory.mktemp("data") / "f.zarr")
    return ["data=custom", f"data.path={store}", *QUIET_ARGS, *SMALL_ARGS]


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.02)


def test_a_sweep_over_models_and_seeds_outlives_a_bad_job(common, tmp_path, capfd):
    swept = ["model=beta_vae,pod", "-m", "model.beta=-1", "seed=0,1", "trainer.max_epochs=2"]
    assert cli.run(["train", *common, *swept, f"hydra.sweep.dir={tmp_path}"]) == 1
    said = capfd.readouterr().err
    assert "2 of 4 jobs did not finish" in said and "Traceback" not in said
    table = pd.read_csv(tmp_path / "summary.csv")
    assert list(table.run) == [f"model={m},seed={s}" for m in ("beta_vae", "pod") for s in (0, 1)]
    assert list(table.status) == ["failed", "failed", "finished", "finished"]
    assert "model.beta must be" in table.error[0]
    assert list(table.pareto) == [False, False, True, True]
    expected = flowmodes.load(tmp_path / table.run[2]).metrics["E_k"]["val"]
    assert table.E_k_val_mean[3] == pytest.approx(expected)
    assert table.E_k_val_std[3] == 0


def test_ica_which_alone_fits_the_whole_record_shares_a_sweeps_split(common, tmp_path):
    assert cli.run(["train", "-m", *common, "model=pod,ica", f"hydra.sweep.dir={tmp_path}"]) == 0
    pod, ica = (flowmodes.load(job.path) for job in SweepFolder(tmp_path).jobs())
    assert set(ica.modes["split"].values) == {0, 1, 2, 3}
    np.testing.assert_array_equal(ica.modes["split"], pod.modes["split"])
    # Two ICA modes span the plane of two POD modes.
    assert ica.metrics["E_k"] == pytest.approx(pod.metrics["E_k"], abs=1e-2)


def test_a_killed_job_and_an_interrupted_sweep_are_resumed(common, tmp_path, capsys):
    arguments = [
        "train",
        "-m",
        *common,
        "seed=0,1,2",
        "trainer.max_epochs=40",
        f"hydra.sweep.dir={tmp_path}",
    ]
    jobs = [RunFolder(tmp_path / f"seed={seed}") for seed in range(3)]
    process = subprocess.Popen(
        command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    wait_for(jobs[0].last.exists, process)
    (child,) = psutil.Process(process.pid).children()
    child.kill()
    wait_for(jobs[1].last.exists, process)
    process.terminate()
    assert f"flowmodes resume {tmp_path}" in process.communicate()[1]
    assert process.returncode == 143
    assert [job.status() for job in jobs] == ["failed", "interrupted", "pending"]

    assert cli.run(["resume", str(tmp_path)]) == 0
    assert list(pd.read_csv(tmp_path / "summary.csv").status) == ["finished"] * 3
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert cli.run(["resume", str(tmp_path)]) == 0
    for other in ("optimizer.lr=0.1", "model.beta=0.1,0.2"):
        assert cli.run([*arguments, other]) == 1
        assert "other settings" in capsys.readouterr().err
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_killed_sweep_of_format_1_is_repeated_and_resumed(tmp_path, monkeypatch, capsys):
    # The overrides below made it, with format 1. Never write it anew.
    shutil.unpack_archive(Path(__file__).with_name("sweep_1.zip"), tmp_path / "sweep")
    monkeypatch.chdir(tmp_path)
    stored(waves(30, (4, 6)), "f.zarr")
    jobs = SweepFolder("sweep").jobs()
    assert [job.status() for job in jobs] == ["finished", "failed", "interrupted", "pending"]
    before = flowmodes.load(jobs[0].path).metrics

    fixed = ["data=custom", "data.path=f.zarr", "network.width=4", "trainer.max_epochs=40"]
    repeat = ["train", "-m", *fixed, *QUIET_ARGS, "hydra.sweep.dir=sweep"]
    assert cli.run([*repeat, "model.latent_dim=1,2"]) == 1
    assert "2 of 4 jobs did not finish" in capsys.readouterr().err
    assert cli.run(["resume", "sweep"]) == 1
    table = pd.read_csv("sweep/summary.csv")
    assert list(table.status) == ["finished", "failed", "finished", "finished"]
    assert jobs[0].metrics() == before
    assert [entry["epoch"] for entry in flowmodes.load(jobs[2].path).history] == [*range(4, 41, 4)]


def test_joblib_shares_the_cores_and_one_pod(common, tmp_path):
    common = [word for word in common if word != "threads=1"]
    swept = [
        "network=pod_mlp",
        "model.latent_dim=2,3,0",
        "trainer.max_epochs=2",
        "hydra/launcher=joblib",
    ]
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    result = shell("train", "-m", *common, *swept, f"hydra.sweep.dir={tmp_path}", env=environment)
    sweep = SweepFolder(tmp_path)
    assert [job.status() for job in sweep.jobs()] == ["finished", "finished", "failed"], (
        result.stderr
    )
    assert sweep.jobs()[0].config()["threads"] * sweep.workers <= os.cpu_count()
    assert len(list(sweep.cache.glob("pod-*.pt"))) == 1


def test_a_spawned_parallel_sweep_and_its_resume_leave_nothing_running(common, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from flowmodes import isolation\nisolation.FORKS = False\n"
    )
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    endless = ["seed=0,1", "trainer.max_epochs=100000", f"hydra.sweep.dir={tmp_path}"]
    parallel = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    jobs = [RunFolder(tmp_path / f"seed={seed}") for seed in range(2)]

    def stopped(arguments, stop, workers):
        process = subprocess.Popen(
            command(*arguments),
            env=os.environ | {"PYTHONPATH": path},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        try:
            wait_for(lambda: all(job.status() == "running" for job in jobs[:workers]), process)
            family = psutil.Process(process.pid).children(recursive=True)
            assert sum("spawn_main" in " ".join(each.cmdline()) for each in family) == workers
            stop(process.pid)
            said = process.communicate(timeout=60)[1]  # each process holds the pipe until it ends
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        assert [job.status() for job in jobs] == ["interrupted"] * 2
        assert "Traceback" not in said
        # On a busy machine, joblib may go on to warn of a semaphore that it has removed already.
        return process.returncode, said.strip().partition("\n")[0]

    assert stopped(
        ["train", *common, *endless, *parallel], lambda pid: os.killpg(pid, signal.SIGINT), 2
    ) == (130, f"Interrupted. Continue with: flowmodes resume {tmp_path}")
    stopped(["resume", tmp_path], lambda pid: os.kill(pid, signal.SIGKILL), min(2, cores()))


def test_a_requeued_submitit_job_resumes_by_itself(common, tmp_path):
    launcher = [
        "hydra/launcher=submitit_local",
        "trainer.max_epochs=50",
        f"hydra.sweep.dir={tmp_path}",
    ]
    process = subprocess.Popen(
        command("train", "-m", *common, *launcher), stdout=subprocess.DEVNULL
    )
    job = RunFolder(tmp_path / "run")
    wait_for(job.last.exists, process)
    children = psutil.Process(process.pid).children(recursive=True)
    (worker,) = [child for child in children if "submitit.core._submit" in child.cmdline()]
    worker.send_signal(signal.SIGUSR2)  # how SLURM announces a pre-emption
    assert process.wait() == 0
    assert (
        "requeued"
        in "".join(log.read_text() for log in tmp_path.glob(".submitit/*/*log.out")).lower()
    )
    assert [entry["epoch"] for entry in flowmodes.load(job.path).history] == list(range(5, 51, 5))


def test_two_ranks_train_one_model_and_count_each_snapshot_once(common, tmp_path, capsys):
    # 11 validation snapshots do not divide between two ranks.
    settings = [
        "model=hae",
        "trainer=ddp",
        "trainer.accelerator=cpu",
        "trainer.max_epochs=3",
        "data.val_fraction=0.21",
    ]
    loopback = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": next(iter(psutil.net_if_addrs())),
        **{"SLURM_JOB_ID": "7", "SLURM_NTASKS": "1", "SLURM_PROCID": "0"},  # as in sbatch
    }
    result = shell(
        "train", *common, *settings, "data.batch_size=8", f"hydra.run.dir={tmp_path}", env=loopback
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Run folder") == 1
    run = flowmodes.load(tmp_path)
    snapshots = run.metrics["data"]["snapshots"]
    assert snapshots["val"] == 11
    assert checkpoints.load(run.folder.last)["global_step"] == 6 * -(-snapshots["train"] // 16)
    best = run.history[3 + run.metrics["best_epoch"] - 1]
    assert best["val/E_k"] == pytest.approx(run.metrics["E_k"]["val"], abs=1e-3)
    assert cli.run(["train", "-m", *common, *settings, f"hydra.sweep.dir={tmp_path / 's'}"]) == 1
    assert "need hydra/launcher=slurm" in capsys.readouterr().err


def test_output_that_is_redirected_on_windows(common, tmp_path, monkeypatch):
    arguments = ["train", *common, "trainer.max_epochs=1", f"hydra.run.dir={tmp_path / 'run'}"]
    monkeypatch.setattr(sys, "argv", ["flowmodes", *arguments])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    for lasting in ("tune_process", "stop_on_signals"):
        monkeypatch.setattr(cli, lasting, lambda: None)
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    sys.stdout.flush()
    assert rb"\u03b2VAE" in sys.stdout.buffer.getvalue()


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=12))
def test_the_pareto_front_by_brute_force(points):
    expected = [not any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in points) for p in points]
    assert list(pareto_front(np.array(points, float))) == expected


@given(st.text(), st.text())
def test_job_names_are_distinct_single_folders(first, second):
    name = job_name(f"a={first}")
    assert "/" not in name
    assert len(name) < 130
    assert (name == job_name(f"a={second}")) == (first == second)


def test_text_stays_text_in_the_summary():
    assert [as_text(value) for value in ("=1+1", "@x", "ae", -2.5)] == ["'=1+1", "'@x", "ae", -2.5]


def test_a_sweeper_gets_a_figure_or_an_error():
    metrics = {"E_k": {"val": 91.5, "test": None}}
    assert score(metrics, "E_k.val") == 91.5
    with pytest.raises(NoScore):
        score(metrics, "E_k.test")
