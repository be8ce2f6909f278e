"""What sbatch, srun and torchrun tell a process. benchmarks/slurm.py runs the real ones."""

import multiprocessing
import os
import signal
import socket
import sys

import psutil
import pytest
from flows import QUIET_ARGS, SMALL_ARGS, fit, stored, waves
from pytorch_lightning.utilities import rank_zero_only
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import flowmodes
from flowmodes import cli
from flowmodes.formats import checkpoints
from flowmodes.runs import fitting, ranks
from flowmodes.runs.folder import RunFolder

SBATCH = {"SLURM_JOB_ID": 7, "SLURM_JOB_NAME": "a", "SLURM_NTASKS": 2, "SLURM_PROCID": 0}


def srun(rank):
    task = {"SLURM_PROCID": rank, "SLURM_LOCALID": rank, "SLURM_NODEID": 0}
    return SBATCH | task | {"SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2}


def torchrun(rank):
    place = {"RANK": rank, "LOCAL_RANK": rank, "GROUP_RANK": 0, "TORCHELASTIC_RUN_ID": "a"}
    return SBATCH | place | {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}


@pytest.fixture
def within(monkeypatch):
    def enter(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    monkeypatch.setattr(os, "isatty", lambda _: False)
    return enter


@pytest.fixture
def train(tmp_path):
    store = stored(waves(30, (4, 6)), tmp_path / "f.zarr")
    data = ["data=custom", f"data.path={store}", "data.batch_size=4", *QUIET_ARGS, *SMALL_ARGS]
    trainer = ["trainer=ddp", "trainer.accelerator=cpu", "trainer.max_epochs=2"]
    return ["train", *data, *trainer, f"hydra.run.dir={tmp_path / 'run'}"]


@pytest.fixture
def launch(within, tmp_path):
    """Runs a command as two ranks, and returns each one's exit status and errors."""
    if sys.platform != "linux":
        pytest.skip("the ranks are forked, to save their imports")

    def rank(variables, arguments, log):
        within(variables)
        with log.open("w") as sys.stderr:
            os.dup2(sys.stderr.fileno(), 2)
            status = cli.run(arguments)
        os._exit(status)

    def both(launcher, arguments):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        loopback = next(iter(psutil.net_if_addrs()))
        within({"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": loopback})
        logs, fork = [tmp_path / f"{n}.log" for n in (0, 1)], multiprocessing.get_context("fork")
        team = [fork.Process(target=rank, args=(launcher(n), arguments, logs[n])) for n in (0, 1)]
        for process in team:
            process.start()
        for process in team:
            process.join(60)
            process.kill()
        return [(p.exitcode, log.read_text()) for p, log in zip(team, logs, strict=True)]

    return both


@pytest.mark.parametrize("more", [{}, {"SLURM_NTASKS": 1}, srun(0)])
def test_a_batch_script_starts_its_own_ranks_even_if_a_step_submitted_it(within, more):
    within(SBATCH | more | {"SLURM_GTIDS": 0})
    assert not ranks.Ranks(2).environment.creates_processes_externally


def test_so_does_the_shell_of_srun_pty(within, monkeypatch):
    within(srun(0))
    monkeypatch.setattr(os, "isatty", lambda _: True)
    assert not ranks.Ranks(2).environment.creates_processes_externally


def test_steps_side_by_side_meet_at_different_ports(within):
    ports = set()
    for step in range(4):
        within(srun(0) | {"SLURM_STEP_ID": step})
        ports.add(ranks.Ranks(2).environment.main_port)
    assert len(ports) == 4


def test_an_independent_run_under_srun_keeps_its_curves(within, tmp_path, monkeypatch):
    within(srun(1))
    monkeypatch.setattr(rank_zero_only, "rank", 1)  # Lightning reads SLURM_PROCID on import
    fit(waves(30, (4, 6)), tmp_path, max_epochs=2, width=16)
    assert len(EventAccumulator(str(tmp_path)).Reload().Scalars("train/loss")) == 2


def test_there_must_be_one_rank_for_each_device(within, train, capsys):
    within(srun(0))
    assert cli.run([*train, "trainer.devices=3"]) == 1
    assert "Start one rank for each device" in capsys.readouterr().err


def test_several_nodes_need_a_launcher(within, train, capsys):
    within(SBATCH)
    assert cli.run([*train, "trainer.num_nodes=2"]) == 1
    assert "with srun or torchrun" in capsys.readouterr().err


def test_a_run_begun_under_srun_goes_on_under_torchrun(launch, train, tmp_path):
    folder = RunFolder(tmp_path / "run")
    assert launch(srun, train) == [(0, "")] * 2
    assert launch(torchrun, ["resume", str(folder.path), "trainer.max_epochs=3"]) == [(0, "")] * 2
    samples = flowmodes.load(folder.path).metrics["data"]["snapshots"]["train"]
    assert checkpoints.load(folder.last)["global_step"] == 3 * -(-samples // (2 * 4))


def test_a_follower_ends_with_one_line_when_rank_0_fails(launch, train, tmp_path):
    first, second = launch(srun, [*train, "data.path=absent.zarr"])
    assert first[0] == second[0] == 1
    assert "There is no store" in first[1]
    assert second[1] == "error: Rank 1 stops, because another has. Its message may say why.\n"
    assert not (tmp_path / "run").exists()


def test_rank_0_ends_when_a_follower_dies_before_training(launch, train, tmp_path, monkeypatch):
    monkeypatch.setattr(ranks, "GRACE_SECONDS", 0)
    monkeypatch.setattr(
        fitting, "follow", lambda team: (team.receive(), os.kill(os.getpid(), signal.SIGKILL))
    )
    assert launch(srun, train)[0] == (
        1,
        "error: Rank 0 stops, because another has. Its message may say why.\n",
    )
    assert RunFolder(tmp_path / "run").status() == "interrupted"
