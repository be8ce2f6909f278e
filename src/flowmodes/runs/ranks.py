"""Which process of a distributed run this is."""

import os

from flowmodes.runs.folder import Config

LINEAR_MODELS = ("pod", "ica")


def is_distributed(config: Config) -> bool:
    trainer = config["trainer"]
    devices = (
        len(trainer["devices"]) if isinstance(trainer["devices"], list) else trainer["devices"]
    )
    several = devices not in (1, "1") or trainer["num_nodes"] != 1
    return several and config["model"]["name"] not in LINEAR_MODELS


def is_follower(config: Config) -> bool:
    """Whether this process only helps rank 0, which alone writes the run folder."""
    names = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    return is_distributed(config) and any(os.environ.get(name, "0") != "0" for name in names)


def launched_externally(config: Config) -> bool:
    """Whether srun, torchrun or the user starts each rank or node with its own command."""
    tasks = os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1"
    return is_distributed(config) and (tasks or "RANK" in os.environ or "NODE_RANK" in os.environ)
