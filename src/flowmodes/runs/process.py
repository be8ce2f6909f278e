"""Process-wide settings for the length of a run, put back afterwards."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from threadpoolctl import threadpool_limits

from flowmodes.checks import whole_number
from flowmodes.machine import cores
from flowmodes.runs.folder import Config


def resolve_threads(config: Config, processes: int) -> int:
    if config["threads"] == "auto":
        config["threads"] = max(1, min(torch.get_num_threads(), cores() // processes))
    return whole_number("threads", config["threads"], 1, 4096)


@contextmanager
def process_settings(threads: int) -> Iterator[None]:
    """Use `threads` threads, silence Lightning's tips, and leave the random state as it was."""
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(threadpool_limits(threads))
        torch.set_num_threads(threads)
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"pytorch_lightning|lightning_fabric")
        for name in ("pytorch_lightning", "lightning_fabric"):
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
