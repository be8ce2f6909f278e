"""Checkpoints: plain values and tensors, written whole or not at all, and never unpickled."""

import io
import pickle
import time
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.errors import FlowmodesError
from flowmodes.files import atomic
from flowmodes.formats.data_1 import data_state
from flowmodes.runs.folder import FORMAT_VERSION, RunFolder, check_version

# After a save, train for this many times its duration before the next one.
SAVE_SPACING = 30


def save(content: dict[str, Any], file: Path) -> None:
    # Through memory, because torch reports a full disk as a RuntimeError without its cause.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic(file) as draft:
        draft.write_bytes(buffer.getbuffer())


def load(file: Path) -> dict[str, Any]:
    try:
        content = torch.load(file, map_location="cpu", weights_only=True)
    except (
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        KeyError,
        IndexError,
        ValueError,
    ) as error:
        raise FlowmodesError(
            f"{file} is damaged, or holds more than plain values and tensors. Restore it."
        ) from error
    check_version(content.get("format_version") if isinstance(content, dict) else None, file)
    if content["format_version"] == 1:
        content["data"] = data_state(content, RunFolder(file.parents[1]).config())
    return content


def describe(data: FlowDataModule) -> dict[str, Any]:
    """What every checkpoint says of its data."""
    return {"format_version": FORMAT_VERSION, "data": data.state()}


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer goes through TMPDIR, and a full disk then destroys the old file."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        save(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return load(Path(path))


class Checkpoints(Checkpoint):
    """Writes last.ckpt and best.ckpt at the ends of epochs, as often as is cheap.

    last.ckpt holds the best weights too, so it alone decides how a resumed run goes on.
    """

    def __init__(self, folder: RunFolder, data: FlowDataModule, started: float) -> None:
        self.folder, self.description, self.started = folder, describe(data), started
        self._next_save = 0.0
        self._saved_best: object = None

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint |= self.description | {"fit_seconds": time.perf_counter() - self.started}

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        began = time.perf_counter()
        if not trainer.strategy.broadcast(began >= self._next_save or trainer.should_stop):
            return
        if trainer.logger and trainer.is_global_zero:
            # The curves must reach as far as the checkpoint, or a kill would leave a hole in them.
            trainer.logger.experiment.flush()  # type: ignore[attr-defined]
        trainer.save_checkpoint(self.folder.last, weights_only=False)
        # A finished run that trains on keeps its best.ckpt until there are results to match.
        news = module.best is not self._saved_best and not trainer.should_stop
        if news and trainer.is_global_zero and not self.folder.has_results:
            save(self.description | {"state_dict": module.best_state()}, self.folder.best)
            self._saved_best = module.best
        self._next_save = began + SAVE_SPACING * (time.perf_counter() - began)
