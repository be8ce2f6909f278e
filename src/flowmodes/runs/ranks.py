"""The processes of a distributed run: who starts them, and how they end together.

Rank 0 alone writes the run folder. The others wait until it sends them the settled config, and then
train beside it. Each keeps a line open to rank 0, so both ends learn at once if the other is gone.
"""

import json
import os
import socket
import subprocess
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from torch import distributed

from flowmodes.errors import FlowmodesError
from flowmodes.settings import Config

# After a rank has gone, the others get this long to end in good order.
GRACE_SECONDS = 5


def _variable(name: str, default: int) -> int:
    return int(os.environ.get(name, default))


def launched() -> tuple[int, int] | None:
    """The ranks on each node and the nodes, if torchrun or srun has started every rank."""
    if TorchElasticEnvironment.detect():
        ranks = _variable("WORLD_SIZE", 1)
        return (each := _variable("LOCAL_WORLD_SIZE", ranks)), ranks // each
    # A batch script has SLURM_NTASKS too, but only a step of srun really runs that many.
    tasks, nodes = _variable("SLURM_STEP_NUM_TASKS", 1), _variable("SLURM_STEP_NUM_NODES", 1)
    # The shell of `srun --pty` runs a command once, and so does a script submitted from it.
    alone = os.isatty(0) or (tasks > nodes and os.environ.get("SLURM_GTIDS") == "0")
    return (tasks // nodes, nodes) if tasks > 1 and not alone else None


class SlurmStep(SLURMEnvironment):
    """Lightning's class describes the whole job, which may run several steps side by side."""

    @property
    def main_port(self) -> int:
        step = f"{self.job_id()}.{_variable('SLURM_STEP_ID', 0)}"
        return _variable("MASTER_PORT", 15000 + zlib.crc32(step.encode()) % 15000)

    def _validate_srun_variables(self) -> None:  # type: ignore[override]
        """`srun -n 2` is as good as --ntasks-per-node."""

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        """They have been compared with the step's."""


class Ranks:
    """This process's place in a run with `devices` on each of its `nodes`."""

    def __init__(self, devices: int = 1, nodes: int = 1) -> None:
        self.devices, self.nodes, self.size = devices, nodes, devices * nodes
        self.environment: ClusterEnvironment = LightningEnvironment()
        self.rank, self._followers, self._lines = 0, list[subprocess.Popen](), list[socket.socket]()
        self._ended = threading.Event()
        if self.size > 1 and launched():
            # A requeued job resumes from last.ckpt, not from a checkpoint of Lightning's choosing.
            elastic = TorchElasticEnvironment.detect()
            self.environment = TorchElasticEnvironment() if elastic else SlurmStep(False)
            self.rank = self.environment.global_rank()
        elif nodes > 1 and "NODE_RANK" not in os.environ:
            raise FlowmodesError("For several nodes, start the command with srun or torchrun.")
        elif self.size > 1:
            self.rank = self.environment.node_rank() * devices + self.environment.local_rank()
        self._lost = f"Rank {self.rank} stops, because another has. Its message may say why."

    def _watch(self, failed: Callable[[], object]) -> None:
        """PyTorch would wait half an hour for a rank that is gone."""

        def watch() -> None:
            with suppress(OSError):
                if not failed():
                    return
            if not self._ended.wait(GRACE_SECONDS):
                print(f"error: {self._lost}", file=sys.stderr, flush=True)
                os._exit(1)

        threading.Thread(target=watch, daemon=True).start()

    def _watch_line(self, line: socket.socket) -> None:
        self._watch(lambda: not line.recv(1))  # a rank that has done its part sends a byte

    def _start_followers(self) -> None:
        os.environ["LOCAL_RANK"] = "0"  # so that Lightning starts none
        command = [sys.executable, "-m", "flowmodes.runs.follower"]
        command += map(str, (self.devices, self.nodes, os.getpid()))
        for local in range(1, self.devices):
            place = {"LOCAL_RANK": str(local), "PYTHONPATH": os.pathsep.join(sys.path)}
            self._followers.append(subprocess.Popen(command, env=os.environ | place))
            self._watch(self._followers[-1].wait)

    def _connect(self) -> None:
        os.environ["MASTER_ADDR"] = self.environment.main_address
        os.environ["MASTER_PORT"] = str(self.environment.main_port)
        if not self.environment.creates_processes_externally:
            self._start_followers()
        # Lightning's process group will share this store.
        self._store = next(distributed.rendezvous("env://", self.rank, self.size))[0]
        key = f"flowmodes/{_variable('TORCHELASTIC_RESTART_COUNT', 0)}"
        here = "127.0.0.1" if self.nodes == 1 else ""
        if self.rank:
            address = here or self.environment.main_address, int(self._store.get(key))
            self._lines.append(socket.create_connection(address))
            return
        # Rank 0 waits for all, so none is still reading the folder when it begins to write.
        with socket.create_server((here, 0), backlog=self.size) as server:
            self._store.set(key, str(server.getsockname()[1]))
            for _ in range(1, self.size):
                self._lines.append(server.accept()[0])
                self._watch_line(self._lines[-1])

    @contextmanager
    def joined(self) -> Iterator["Ranks"]:
        try:
            if self.size > 1:
                self._connect()
            yield self
            for line in self._lines:
                with suppress(OSError):
                    line.sendall(b".")
            for follower in self._followers:
                with suppress(subprocess.TimeoutExpired):
                    follower.wait(GRACE_SECONDS)
        except (RuntimeError, ConnectionError) as error:
            broken = isinstance(error, distributed.DistError | ConnectionError)
            if self.size == 1 or not (broken or "gloo" in str(error)):
                raise
            cause = str(error).partition("\n")[0][:200]
            raise FlowmodesError(
                self._lost if self._lines else f"Rank {self.rank} cannot reach the others: {cause}"
            ) from error
        finally:
            self._ended.set()
            for follower in self._followers:
                follower.kill()

    def send(self, folder: Path, config: Config) -> None:
        for line in self._lines:
            line.sendall(f"{json.dumps([str(folder), config])}\n".encode())

    def receive(self) -> tuple[str, Config]:
        if not (orders := self._lines[0].makefile().readline()).endswith("\n"):
            raise FlowmodesError(self._lost)
        self._watch_line(self._lines[0])
        folder, config = json.loads(orders)
        return folder, config
