"""Where a command may write."""

from collections.abc import Iterable
from pathlib import Path

from flowmodes.data.sources import absolute, store_paths
from flowmodes.errors import FlowmodesError
from flowmodes.files import refuse_existing
from flowmodes.runs.run import Run


def checked_target(
    out: str | Path, overwrite: bool, run: Run, sources: Iterable[str | Path] = ()
) -> Path:
    """The path to write to. Not even `overwrite` lets it touch the run or any data that is read."""
    target = Path(out).expanduser().resolve()
    stores = [
        path
        for source in [*map(absolute, sources), run.config["data"]["path"]]
        for path in store_paths(source)
    ]
    for source in [*stores, run.folder.modes, run.folder.best.parent]:
        if target.is_relative_to(source.resolve()) or source.resolve().is_relative_to(target):
            raise FlowmodesError(f"Writing {out} would change {source}. Choose another --out.")
    refuse_existing(target, overwrite)
    return target
