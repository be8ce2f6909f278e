"""When and how a Trainer writes the run folder's checkpoints."""

import time
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from flowmodes.formats.checkpoints import save
from flowmodes.runs.folder import RunFolder

# After a save, train for this many times its duration before the next one.
SAVE_SPACING = 30


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer goes through TMPDIR, and a full disk then destroys the old file.

    `last` is the checkpoint to resume from, which has been read and checked already.
    """

    def __init__(self, last: dict[str, Any] | None) -> None:
        self.last = last

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        save(checkpoint, Path(path))

    def load_checkpoint(self, *_: Any, **__: Any) -> dict[str, Any]:
        return dict(self.last or {})


class Checkpoints(Checkpoint):
    """Writes last.ckpt and best.ckpt at the ends of epochs, as often as is cheap.

    last.ckpt holds the best weights too, so it alone decides how a resumed run goes on.
    """

    def __init__(self, folder: RunFolder, started: float) -> None:
        self.folder, self.started = folder, started
        self._next_save = 0.0
        self._saved_best: object = None

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["fit_seconds"] = time.perf_counter() - self.started

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        began = time.perf_counter()
        if trainer.should_stop:  # whatever stopped it, a resumed run must not train on
            module.progress.end = module.progress.epoch
        if not trainer.strategy.broadcast(began >= self._next_save or trainer.should_stop):
            return
        # The curves must reach as far as the checkpoint, or a kill would leave a hole in them.
        for logger in trainer.loggers:
            logger.save()
        trainer.save_checkpoint(self.folder.last, weights_only=False)
        # A finished run that trains on keeps its best.ckpt until there are results to match.
        news = module.best is not self._saved_best and not trainer.should_stop
        if news and trainer.is_global_zero and not self.folder.has_results:
            save(module.best_checkpoint(), self.folder.best)
            self._saved_best = module.best
        self._next_save = began + SAVE_SPACING * (time.perf_counter() - began)
