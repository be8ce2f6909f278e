"""Writes that appear whole or not at all, and never over what someone else wrote."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from flowmodes.errors import FlowmodesError

SCRATCH = f".{'[0-9a-f]' * 8}.partial"
EARLIER = ".earlier"


def is_held(lock_file: Path) -> bool:
    """Whether a living process has this lock."""
    if not lock_file.exists():
        return False
    try:
        with FileLock(lock_file, timeout=0):
            return False
    except Timeout:
        return True
    except (OSError, NotImplementedError):  # a read-only copy, or a file system without locks
        return False


def _clear(scratch: Path) -> None:
    # A folder that was being replaced comes back, unless its successor is in place.
    for earlier in scratch.glob(f"*{EARLIER}"):
        if not (target := scratch.with_name(earlier.stem)).exists():
            earlier.rename(target)
    shutil.rmtree(scratch, ignore_errors=True)


def clear_leftovers(folder: Path, name: str | None = None) -> None:
    """Remove what killed processes left of their writes here, or of those to the file `name`."""
    for scratch in folder.glob(SCRATCH):
        wanted = not name or any((scratch / f"{name}{end}").exists() for end in ("", EARLIER))
        if wanted and not is_held(scratch / ".lock"):
            _clear(scratch)


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or folder, then move it to `target`.

    The path has the target's name and is on its file system, so the move is a rename. If the
    block fails, an earlier `target` is untouched and nothing is left behind.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    clear_leftovers(target.parent, target.name)
    scratch = target.with_name(f".{uuid.uuid4().hex[:8]}.partial")
    scratch.mkdir()
    draft, lock = scratch / target.name, FileLock(scratch / ".lock")
    try:
        with suppress(OSError, NotImplementedError):  # not every file system has locks
            lock.acquire()
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        elif target.exists():
            target.rename(f"{draft}{EARLIER}")  # a folder cannot be renamed over another
        draft.replace(target)
    finally:
        lock.release()
        _clear(scratch)


def write_text(target: Path, text: str) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")


def refuse_taken(folder: Path, names: Iterable[str]) -> None:
    """Stop if the folder has a file of someone else's under a name that we will write."""
    for name in names:
        for file in folder.glob(name) if "*" in name else [folder / name]:
            if os.path.lexists(file):
                raise FlowmodesError(
                    f"{file} exists, and flowmodes needs that name. "
                    "Choose another folder, or move it."
                )


def refuse_existing(target: Path, overwrite: bool) -> None:
    """Stop unless `target` is free, or is a file or store that the user asked to replace."""
    clear_leftovers(target.parent, target.name)
    if not os.path.lexists(target):
        return
    if not overwrite:
        raise FlowmodesError(f"{target} exists. Choose another name, or pass --overwrite.")
    is_store = (target / "zarr.json").exists() or (target / ".zgroup").exists()
    if target.is_dir() and not is_store:
        raise FlowmodesError(f"{target} is a folder but not a Zarr store. Choose another name.")
