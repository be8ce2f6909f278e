"""The processes of a distributed run: who starts them, and how they wait for each other.

Rank 0 alone writes the run folder. The others wait until it has settled the config, and then train
beside it. They wait on a connection to rank 0, so they learn at once if it fails.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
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

# Rank 0 may have a large store to read first.
PATIENCE = timedelta(days=1)
# After a rank has failed, the others get this long to notice, or to fail for the same reason.
GRACE_SECONDS = 10


def _variable(name: str, default: int) -> int:
    return int(os.environ.get(name, default))


def launched() -> tuple[int, int] | None:
    """The ranks on each node and the nodes, if torchrun or srun has started every rank."""
    if TorchElasticEnvironment.detect():
        ranks = _variable("WORLD_SIZE", 1)
        return (each := _variable("LOCAL_WORLD_SIZE", ranks)), ranks // each
    # A batch script has SLURM_NTASKS too, but only a step of srun really runs that many.
    tasks, nodes = _variable("SLURM_STEP_NUM_TASKS", 1), _variable("SLURM_STEP_NUM_NODES", 1)
    return (tasks // nodes, nodes) if tasks > 1 else None


class SlurmStep(SLURMEnvironment):
    def _validate_srun_variables(self) -> None:  # type: ignore[override]
        """`srun -n 2` is as good as --ntasks-per-node."""

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        """Lightning would compare them with the whole job, and not with this step."""


class Ranks:
    """This process's place in a run with `devices` on each of its `nodes`."""

    def __init__(self, devices: int = 1, nodes: int = 1) -> None:
        self.devices, self.nodes, self.size = devices, nodes, devices * nodes
        self.environment: ClusterEnvironment = LightningEnvironment()
        self.rank, self._followers = 0, list[subprocess.Popen]()
        self._store: distributed.Store | None = None
        self._key = f"flowmodes/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
        if self.size > 1 and launched():
            # A requeued job resumes from last.ckpt, not from a checkpoint of Lightning's choosing.
            elastic = TorchElasticEnvironment.detect()
            self.environment = TorchElasticEnvironment() if elastic else SlurmStep(False)
            self.rank = self.environment.global_rank()
        elif self.size > 1:
            self.rank = self.environment.node_rank() * devices + self.environment.local_rank()

    def _start_followers(self) -> None:
        os.environ["LOCAL_RANK"] = "0"  # so that Lightning starts none
        command = [sys.executable, "-m", "flowmodes.runs.follower"]
        command += map(str, (self.devices, self.nodes, os.getpid()))
        for local in range(1, self.devices):
            place = {"LOCAL_RANK": str(local), "PYTHONPATH": os.pathsep.join(sys.path)}
            self._followers.append(follower := subprocess.Popen(command, env=os.environ | place))
            threading.Thread(target=self._watch, args=[follower], daemon=True).start()

    def _watch(self, follower: subprocess.Popen) -> None:
        """Without it, this process would wait half an hour for a rank that is gone."""
        if follower.wait():
            time.sleep(GRACE_SECONDS)
            if self._followers:
                print("error: Another rank has stopped, so this one does too.", file=sys.stderr)
                os._exit(1)

    def _connect(self) -> None:
        os.environ["MASTER_ADDR"] = self.environment.main_address
        os.environ["MASTER_PORT"] = str(self.environment.main_port)
        if not self.environment.creates_processes_externally:
            self._start_followers()
        # Lightning's process group will share this store.
        self._store = store = next(distributed.rendezvous("env://", self.rank, self.size))[0]
        # No rank may still be reading the folder when rank 0 begins to write it.
        store.set(f"{self._key}/{self.rank}", "ready")
        store.wait([f"{self._key}/{rank}" for rank in range(self.size)])

    @contextmanager
    def joined(self) -> Iterator["Ranks"]:
        try:
            if self.size > 1:
                self._connect()
            yield self
            for follower in self._followers:
                with suppress(subprocess.TimeoutExpired):
                    follower.wait(GRACE_SECONDS)
        except RuntimeError as error:
            if self.size == 1 or not (
                isinstance(error, distributed.DistError) or "gloo" in str(error)
            ):
                raise
            cause = str(error).partition("\n")[0][:200]
            raise FlowmodesError(
                f"Rank {self.rank} lost the other ranks. Their messages may say why. ({cause})"
            ) from error
        finally:
            followers, self._followers = self._followers, []
            for follower in followers:
                follower.kill()

    def send(self, folder: Path, config: Config) -> None:
        if self._store and not self.rank:
            self._store.set(f"{self._key}/orders", json.dumps([str(folder), config]))

    def receive(self) -> tuple[str, Config]:
        assert self._store
        self._store.wait([f"{self._key}/orders"], PATIENCE)
        folder, config = json.loads(self._store.get(f"{self._key}/orders"))
        return folder, config
