"""Process-wide settings for the length of a run, put back afterwards."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from pytorch_lightning.utilities import rank_zero_only
from threadpoolctl import threadpool_limits


@contextmanager
def changed(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def in_float32() -> Iterator[None]:
    """Whatever default type the program around has chosen."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def process_settings(threads: int, rank: int = 0) -> Iterator[None]:
    """Use `threads` threads, silence Lightning's tips, and leave all else as it was."""
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(in_float32())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(threadpool_limits(threads))
        torch.set_num_threads(threads)
        # Lightning would take the rank from SLURM_PROCID, also in runs that are not distributed.
        stack.enter_context(changed(rank_zero_only, "rank", rank))
        # The Trainer sets these three for `deterministic` and `benchmark`, and leaves them set.
        stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        stack.enter_context(
            changed(torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        )
        stack.enter_context(patch.dict(os.environ))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"pytorch_lightning|lightning_fabric")
        # DDP says so of any kernel with one input channel, whose stride means nothing.
        warnings.filterwarnings("ignore", "Grad strides do not match")
        for name in ("pytorch_lightning", "lightning_fabric"):
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
