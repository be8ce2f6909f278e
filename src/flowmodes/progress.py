"""A progress bar on a terminal; in a file, a line now and then."""

import sys
import time
from typing import Any

from tqdm import tqdm

# Lines come after a tenth of the time so far, but within these limits in seconds.
SOONEST, LATEST = 5, 300


class _Lines:
    """Has the methods of a tqdm bar that flowmodes uses."""

    def __init__(self, counted: str, total: int, initial: int, leave: bool) -> None:
        self.total, self.n, self._initial, self._scores = total, float(initial), initial, ""
        self._counted, self._leave, self._began = counted, leave, time.monotonic()
        self._next, self._shown = float(SOONEST), True

    def update(self, count: float = 1) -> None:
        self.n, self._shown = self.n + count, False
        if time.monotonic() - self._began >= self._next:
            self._show(running=True)

    def set_postfix_str(self, scores: str, **_: Any) -> None:
        self._scores, self._shown = scores, False

    def _show(self, running: bool) -> None:
        elapsed, done = time.monotonic() - self._began, self.n - self._initial
        parts = [f"{self._counted} {self.n:.0f}/{self.total} after {tqdm.format_interval(elapsed)}"]
        if running and done > 0:
            parts.append(f"{tqdm.format_interval(elapsed * (self.total - self.n) / done)} to go")
        print(", ".join(filter(None, [*parts, self._scores])), file=sys.stderr, flush=True)
        self._next, self._shown = elapsed + min(max(elapsed / 10, SOONEST), LATEST), True

    def close(self) -> None:
        if self._leave and not self._shown:
            self._show(running=False)


def progress_bar(counted: str, total: int, initial: int = 0, **options: Any) -> Any:
    """`options` are tqdm's."""
    # A notebook is no terminal either, but it can move a bar.
    moves = sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__
    if moves or options.get("disable"):
        return tqdm(total=total, initial=initial, mininterval=0.5, **options)
    return _Lines(counted, total, initial, options.get("leave", True))
