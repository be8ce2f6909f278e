"""Start a one-node SLURM on loopback, and check sweeps, requeues and DDP on it.

    apt-get install slurmctld slurmd slurm-client munge
    python benchmarks/slurm.py [CHECK ...]

It must run as root. The daemons keep their files in a temporary folder, and end with the script.
"""

import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
from harness import FLOWMODES, SCRATCH, eddies
from kills import outcome
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from flowmodes.runs.folder import RunFolder

ROOT, HOST, CPUS = Path(SCRATCH.name), socket.gethostname().split(".")[0], 8
SLURM_CONF = """
ClusterName=flowmodes
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/munge
AuthInfo=socket={root}/munge.socket,cred_expire=10
SlurmUser=root
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
SlurmctldLogFile={root}/slurmctld.log
SlurmdLogFile={root}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=3
NodeName={host} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=40000
PartitionName=main Nodes=ALL Default=YES State=UP PriorityTier=1
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2
"""
# A user's own class, which only --config-dir makes known. Every run here is trained with it.
WITNESS = '''
import os, time
import torch
from pytorch_lightning import Callback

class Witness(Callback):
    """Notes each rank of a run, and holds a job's first attempt at the epoch HOLD."""

    def on_train_start(self, trainer, module):
        team = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
        with open(f"{trainer.default_root_dir}/ranks.txt", "a") as file:
            print(trainer.global_rank, team, trainer.current_epoch, os.getpid(), file=file)

    def on_train_epoch_start(self, trainer, module):
        if os.environ.get("HOLD") == str(trainer.current_epoch):
            while "SLURM_RESTART_COUNT" not in os.environ:
                open(f"{trainer.default_root_dir}/held", "w").close()
                if trainer.strategy.broadcast(False):  # fails if a rank is gone
                    break
                time.sleep(0.2)
'''
CHECKS = []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.1)


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@contextmanager
def cluster():
    conf, key = ROOT / "slurm.conf", ROOT / "munge.key"
    ports = free_port(), free_port()
    conf.write_text(SLURM_CONF.format(host=HOST, root=ROOT, ports=ports, cpus=CPUS))
    key.touch(0o600)
    key.write_bytes(os.urandom(128))
    os.environ.update(SLURM_CONF=str(conf), MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME="lo")
    files = [f"--{kind}-file={ROOT}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
    try:
        subprocess.run(["munged", "-f", f"--socket={ROOT}/munge.socket", *files], check=True)
        for daemon in ("slurmctld", "slurmd"):
            subprocess.run([daemon], check=True)
        wait_for(lambda: output("sinfo", "-h", "-p", "main", "-o", "%t") == "idle", 60)
        yield
    finally:
        with suppress(AssertionError):
            clear_queue()
        for name in ("slurmd", "slurmctld", "munge"):
            with suppress(OSError, psutil.Error):
                daemon = psutil.Process(int((ROOT / f"{name}.pid").read_text()))
                daemon.terminate()
                daemon.wait(10)


def clear_queue():
    if jobs := output("squeue", "-h", "-o", "%A").split():
        output("scancel", *jobs)
    wait_for(lambda: not output("squeue", "-h"), 60)


@cache
def settings():
    (ROOT / "mine/callbacks").mkdir(parents=True)
    (ROOT / "mine/witness.py").write_text(WITNESS)
    (ROOT / "mine/callbacks/witness.yaml").write_text("witness:\n  _target_: witness.Witness\n")
    return (
        f"--config-dir {ROOT}/mine callbacks=witness data=custom data.path={eddies(80, (8, 12))} "
        "data.batch_size=8 model.latent_dim=2 network.width=16 threads=1 report=false "
        "trainer.accelerator=cpu trainer.max_epochs=6 trainer.enable_progress_bar=false"
    )


def train(name, more="trainer=ddp"):
    return f"{shlex.join(FLOWMODES)} train {settings()} {more} hydra.run.dir={name}"


def resume(name):
    return f"{shlex.join(FLOWMODES)} resume {name} --trust"


def sweep(name, more):
    launcher = "hydra/launcher=slurm hydra.launcher.cpus_per_task=1 hydra.launcher.mem_gb=4"
    return f"{shlex.join(FLOWMODES)} train -m {settings()} {launcher} {more} hydra.sweep.dir={name}"


def torchrun(command, nodes=1):
    team = f"--nnodes={nodes} --nproc-per-node={2 // nodes}"
    place = f"--master-addr=127.0.0.1 --master-port={free_port()}"
    module = command.removeprefix(shlex.quote(sys.executable))
    return f"{sys.executable} -m torch.distributed.run {team} {place} {module}"


def sbatch(options, script):
    return (
        f"sbatch --quiet --output=log.txt --open-mode=append {options} --wrap {shlex.quote(script)}"
    )


def start(command):
    """Everything that it prints goes to log.txt."""
    with (ROOT / "log.txt").open("a") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        return subprocess.Popen(command, shell=True, **streams)


def finish(process):
    """Wait for the command and for every job, and return all that they printed."""
    process.wait(300)
    wait_for(lambda: not output("squeue", "-h"))
    return (ROOT / "log.txt").read_text()


def run(command):
    assert "Traceback" not in finish(process := start(command)) and not process.returncode


def ranks(name):
    """The rank, the number of ranks, the first epoch and the process of each start."""
    return [tuple(map(int, line.split())) for line in (ROOT / name / "ranks.txt").open()]


@cache
def unbroken(devices):
    """The outcome without SLURM."""
    run(train(name := f"unbroken-{devices}", f"trainer.devices={devices}"))
    return outcome(name)


def same(name, devices, resumed=False):
    assert RunFolder(name).status() == "finished", RunFolder(name).status()
    latest = ranks(name)[-devices:]
    assert len(ranks(name)) == devices * (1 + resumed), ranks(name)
    assert sorted(each[:2] for each in latest) == [(rank, devices) for rank in range(devices)]
    assert all(bool(each[2]) == resumed for each in latest), latest
    assert outcome(name) == unbroken(devices), "the result differs from an unbroken run's"
    went_on = f", went on from epoch {latest[0][2]}" if resumed else ""
    return f"{devices} rank{'s' * (devices > 1)}{went_on}, bit-identical"


def held(name, command):
    """Start the command, and wait until its run stands still after three epochs."""
    process = start(f"export HOLD=3; {command}")
    wait_for((ROOT / name / "held").exists)
    return process


def ended(process, since, lines):
    """Check that it fails soon, with `lines` errors and no traceback."""
    said = finish(process)
    seconds, errors = time.monotonic() - since, said.count("\nerror: ") + said.startswith("error: ")
    assert process.returncode and seconds < 60, (process.returncode, seconds)
    assert errors == lines and "Traceback" not in said and "frame #" not in said
    return f"ended after {seconds:.1f} s with {errors} error line{'s' * (errors != 1)}"


def check(function):
    CHECKS.append(function)
    return function


@check
def launcher(name):
    run(sweep(name, "seed=0,1"))
    assert (ROOT / name / "summary.csv").read_text().count(",finished,") == 2
    return f"2 jobs with a class from --config-dir; {same(f'{name}/seed=0', 1)}"


@check
def launcher_with_two_tasks(name):
    run(sweep(name, "trainer=ddp hydra.launcher.tasks_per_node=2 model=beta_vae,pod"))
    logs = "".join(file.read_text() for file in (ROOT / name).glob(".submitit/*/*.err"))
    assert RunFolder(f"{name}/model=pod").status() == "finished" and not logs, logs
    return same(f"{name}/model=beta_vae", 2)


@check
def requeued_at_the_time_limit(name):
    limit = "hydra.launcher.timeout_min=1 hydra.launcher.signal_delay_s=10"
    process = held(f"{name}/run", sweep(name, limit))
    assert "Traceback" not in finish(process) and not process.returncode
    assert "timed-out" in "".join(f.read_text() for f in (ROOT / name).glob(".submitit/*/*.out"))
    return same(f"{name}/run", 1, resumed=True)


@check
def launcher_preempted(name):
    process = held(f"{name}/run", sweep(name, "trainer=ddp hydra.launcher.tasks_per_node=2"))
    start(sbatch(f"--partition=urgent --ntasks={CPUS}", "true")).wait()
    assert "Traceback" not in finish(process) and not process.returncode
    return same(f"{name}/run", 2, resumed=True)


@check
def launcher_cancelled_and_repeated(name):
    process = held(f"{name}/run", f"exec {sweep(name, '')}")
    process.terminate()
    assert process.wait(60) == 143 and RunFolder(f"{name}/run").status() == "running"
    clear_queue()
    run(sweep(name, ""))
    return same(f"{name}/run", 1, resumed=True)


@check
def sbatch_preempted(name):
    script = f"if [ -e {name}/config.yaml ]; then srun {resume(name)}; else srun {train(name)}; fi"
    held(name, sbatch("--requeue --ntasks=2", script)).wait()
    run(sbatch(f"--partition=urgent --ntasks={CPUS}", "true"))
    return same(name, 2, resumed=True)


@check
def sbatch_with_one_task(name):
    run(sbatch("--ntasks=1 --cpus-per-task=2", train(name)))
    return same(name, 2)


@check
def sbatch_with_two_tasks_and_no_srun(name):
    run(sbatch("--ntasks=2", train(name)))
    return same(name, 2)


@check
def two_steps_of_srun_n_2(name):
    steps = [f"srun --exact -n 2 {train(f'{name}/{step}')} &" for step in "ab"]
    run(sbatch("--ntasks=4", f"{' '.join(steps)} wait"))
    return f"{same(f'{name}/a', 2)}; {same(f'{name}/b', 2)}"


@check
def srun_with_tasks_per_node(name):
    run(sbatch("--nodes=1 --ntasks-per-node=2", f"srun {train(name)}"))
    return same(name, 2)


@check
def shell_of_srun_pty(name):
    typed = shlex.quote(f'[ "$SLURM_PROCID" != 0 ] || {train(name)}')
    terminal, line = os.openpty()
    subprocess.run(
        f"srun -n 2 --pty sh -c {typed}", shell=True, stdin=line, stdout=line, timeout=300
    )
    os.close(terminal)
    return same(name, 2)


@check
def sbatch_from_within_a_step(name):
    typed = shlex.quote(f'[ "$SLURM_PROCID" != 0 ] || {sbatch("--ntasks=2", train(name))}')
    run(f"srun -n 2 sh -c {typed}")
    return same(name, 2)


@check
def torchrun_alone(name):
    run(torchrun(train(name)))
    return same(name, 2)


@check
def torchrun_in_sbatch(name):
    run(sbatch("--ntasks=2", torchrun(train(name))))
    return same(name, 2)


@check
def torchrun_as_two_nodes(name):
    command = torchrun(train(name), nodes=2)
    other = start(command.replace("--nnodes", "--node-rank=1 --nnodes"))
    run(command)
    assert not other.wait(60)
    return same(name, 2)


@check
def independent_runs(name):
    run(f"srun -n 2 sh -c {shlex.quote(train(f'{name}/$SLURM_PROCID', ''))}")
    for task in "01":
        assert len(EventAccumulator(f"{name}/{task}").Reload().Scalars("train/loss")) == 6
    return f"both have their curves; {same(f'{name}/1', 1)}"


@check
def bad_store(name):
    command = f"srun -n 2 {train(name, 'trainer=ddp data.path=absent.zarr')}"
    said = ended(start(command), time.monotonic(), 2)
    assert not (ROOT / name).exists()
    return said


@check
def existing_folder(name):
    unbroken(1)
    return ended(start(f"srun -n 2 {train('unbroken-1')}"), time.monotonic(), 2)


def killed(name, command, rank):
    process = held(name, command)
    team = {each[0]: psutil.Process(each[3]) for each in ranks(name)}
    team[rank].kill()
    return process, time.monotonic(), team[1 - rank]


@check
def rank_0_killed_and_resumed_under_srun(name):
    said = ended(*killed(name, f"srun -n 2 {train(name)}", 0)[:2], 1)
    run(f"srun -n 2 {resume(name)}")
    return f"{said}; {same(name, 2, resumed=True)}"


@check
def rank_1_killed_and_resumed_under_torchrun(name):
    said = ended(*killed(name, f"srun -n 2 {train(name)}", 1)[:2], 1)
    run(torchrun(resume(name)))
    return f"{said}; {same(name, 2, resumed=True)}"


@check
def own_follower_killed(name):
    return ended(*killed(name, train(name), 1)[:2], 1)


@check
def own_follower_orphaned(name):
    _, since, follower = killed(name, train(name), 0)
    with suppress(psutil.NoSuchProcess):
        wait_for(lambda: follower.status() == psutil.STATUS_ZOMBIE, 30)
    assert RunFolder(name).status() == "interrupted"
    return f"ended after {time.monotonic() - since:.1f} s"


def main(names):
    os.chdir(ROOT)
    failures = 0
    with cluster():
        for function in (each for each in CHECKS if not names or each.__name__ in names):
            (ROOT / "log.txt").write_text("")
            try:
                result = function(function.__name__)
            except (AssertionError, OSError, subprocess.TimeoutExpired) as error:
                result, failures = f"FAILED: {error!r}\n{(ROOT / 'log.txt').read_text()}", 1
                clear_queue()
            print(f"{function.__name__:42}{result}", flush=True)
    sys.exit(failures)


if __name__ == "__main__":
    main(sys.argv[1:])
