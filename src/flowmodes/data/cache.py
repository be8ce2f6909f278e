"""Results that the jobs of a sweep compute once and share."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from flowmodes.data.store import Stamp
from flowmodes.files import atomic


class Cache:
    """Kept in memory, and in `folder` if there is one, for one study and its data settings."""

    def __init__(self, folder: Path | None, stamp: Stamp, settings: object) -> None:
        self.folder = folder if stamp.on_disk else None
        self.kept: dict[str, dict[str, Any]] = {}
        self.key = hashlib.sha256(repr((settings, stamp.files)).encode()).hexdigest()[:16]

    def get(self, name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if name not in self.kept:
            self.kept[name] = self._shared(name, compute)
        return self.kept[name]

    def _shared(self, name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if not self.folder:
            return compute()
        file = self.folder / f"{name}-{self.key}.pt"
        # Parallel jobs wait for the first one instead of all reading the store.
        with FileLock(file.with_suffix(".lock")):
            if file.exists():
                return torch.load(file, weights_only=True)
            result = compute()
            with atomic(file) as draft, draft.open("wb") as stream:
                torch.save(result, stream)
            return result
