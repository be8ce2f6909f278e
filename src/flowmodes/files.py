"""Writes that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flowmodes.errors import FlowmodesError

PARTIAL = ".partial"


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or folder, then move it to `target`.

    The path has the target's name and is on its file system, so the move is a rename. If the
    block fails, an earlier `target` is untouched and nothing is left behind.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex[:8]}{PARTIAL}")
    scratch.mkdir()
    draft, earlier = scratch / target.name, scratch / f"{target.name}.earlier"
    try:
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        elif target.exists():
            target.rename(earlier)  # a folder cannot be renamed over another
        draft.replace(target)
    finally:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(target: Path, text: str) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")


def refuse_existing(target: Path, overwrite: bool) -> None:
    """Stop unless `target` is free, or is a file or store that the user asked to replace."""
    if not target.exists():
        return
    if not overwrite:
        raise FlowmodesError(f"{target} exists. Choose another name, or pass --overwrite.")
    is_store = (target / "zarr.json").exists() or (target / ".zgroup").exists()
    if target.is_dir() and not is_store:
        raise FlowmodesError(f"{target} is a folder but not a Zarr store. Choose another name.")
