"""One progress bar for the whole run, with the latest scores; in a file, a line now and then."""

import sys
import time
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ProgressBar
from tqdm import tqdm

# Lines come after a tenth of the time so far, but within these limits in seconds.
SOONEST, LATEST = 5, 300


class _Lines:
    """Stands in for the bar where the output is no terminal."""

    def __init__(self, total: int, initial: int) -> None:
        self.total, self.n, self._initial, self._scores = total, float(initial), initial, ""
        self._began = time.monotonic()
        self._next, self._shown = float(SOONEST), True

    def update(self, epochs: float) -> None:
        self.n, self._shown = self.n + epochs, False
        if time.monotonic() - self._began >= self._next:
            self._show(running=True)

    def set_postfix_str(self, scores: str, refresh: bool) -> None:
        self._scores, self._shown = scores, False

    def _show(self, running: bool) -> None:
        elapsed, done = time.monotonic() - self._began, self.n - self._initial
        parts = [f"epoch {self.n:.0f}/{self.total} after {tqdm.format_interval(elapsed)}"]
        if running and done > 0:
            parts.append(f"{tqdm.format_interval(elapsed * (self.total - self.n) / done)} to go")
        print(", ".join(filter(None, [*parts, self._scores])), file=sys.stderr, flush=True)
        self._next, self._shown = elapsed + min(max(elapsed / 10, SOONEST), LATEST), True

    def close(self) -> None:
        if not self._shown:
            self._show(running=False)


class EpochBar(ProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar: Any = tqdm(disable=True)

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        total, initial = trainer.max_epochs or 0, trainer.current_epoch
        # A notebook is no terminal either, but it can move a bar.
        if self._enabled and not (
            sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__
        ):
            self._bar = _Lines(total, initial)
            return
        self._bar = tqdm(
            total=total,
            initial=initial,
            disable=not self._enabled,
            mininterval=0.5,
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
