"""One progress bar for the whole run, with the latest scores."""

from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ProgressBar

from flowmodes.progress import progress_bar


class EpochBar(ProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar: Any = progress_bar("epoch", 0, disable=True)

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._bar = progress_bar(
            "epoch",
            trainer.max_epochs or 0,
            trainer.current_epoch,
            disable=not self._enabled,
            bar_format="{desc}epoch {n:.0f}/{total} |{bar:20}| {elapsed}<{remaining}{postfix}",
        )

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int
    ) -> None:
        progress = module.progress
        done = module.stage * progress.plan + progress.epoch + (index + 1) / progress.batches
        self._bar.update(done - self._bar.n)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        logged = trainer.callback_metrics
        shown = [f"{k} {logged[f'val/{k}']:.1f}" for k in ("E_k", "det_R") if f"val/{k}" in logged]
        stage = [f"stage {module.stage + 1}"] if module.stages > 1 else []
        self._bar.set_postfix_str(", ".join(stage + shown), refresh=False)

    def on_train_end(self, *_: Any) -> None:
        self._bar.close()

    def on_exception(self, *_: Any) -> None:
        self._bar.close()
