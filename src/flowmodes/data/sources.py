"""From what a user gives as data to its stores, and the names of their cases."""

import glob
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from natsort import natsorted

from flowmodes.errors import FlowmodesError

SAMPLE, BUNDLED = "sample:", Path(__file__).parent / "bundled"
MAX_CASES = 10_000


def store_path(source: str | Path) -> Path:
    if not str(source).startswith(SAMPLE):
        return Path(source).expanduser()
    path = BUNDLED / str(source).removeprefix(SAMPLE)
    return path if path.exists() else path.with_name(f"{path.name}.zarr")


def is_path(source: Any) -> bool:
    return isinstance(source, str | Path)


def _is_several(source: Any) -> bool:
    # A Dataset is a Mapping too.
    return isinstance(source, Mapping | list | tuple) and not hasattr(source, "dims")


def on_disk(source: Any) -> bool:
    """Whether a config can hold it: it consists of paths alone."""
    if not _is_several(source):
        return is_path(source)
    return all(map(is_path, source.values() if isinstance(source, Mapping) else source))


def stores_in(source: str | Path) -> list[Path]:
    """The stores that a pattern matches, or that a folder holds. A store itself has none."""
    path = store_path(source)
    if not path.exists() and glob.has_magic(str(source)):
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        if not (stores := [each for each in found if each.is_dir()]):
            raise FlowmodesError(f"No store matches {source}. `flowmodes import` makes one.")
        return natsorted(stores)
    inside = [each for each in path.glob("[!.]*") if each.is_dir()]
    stores = [each for each in inside if each.suffix == ".zarr"]
    is_group = (path / "zarr.json").exists() or (path / ".zgroup").exists()
    return [] if is_group and stores != inside else natsorted(stores)


def _expanded(sources: Any) -> list[Any]:
    return [each for s in sources for each in (is_path(s) and stores_in(s)) or [s]]


def absolute(source: Any) -> Any:
    """Paths that hold from any folder, and for the same stores, when the run is resumed."""
    if source is None or str(source).startswith(SAMPLE):
        return source
    if isinstance(source, Mapping):
        return {case_name(name): absolute(path) for name, path in source.items()}
    if not _is_several(source) and not stores_in(str(source)):
        return str(store_path(str(source)).resolve())
    # A link keeps its own name, since that is its case's.
    paths = map(str, _expanded(source if _is_several(source) else [str(source)]))
    return [p if p.startswith(SAMPLE) else os.path.abspath(store_path(p)) for p in paths]  # noqa: PTH100


def case_name(label: Any) -> str:
    """The same text for 50, 50.0 and "50"."""
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    return text if isinstance(label, str | bytes) else text.removesuffix(".0")


def _store_names(paths: list[Path]) -> list[str]:
    """The stores' own names or, where those repeat, the parts of their paths that differ."""
    if len({path.name for path in paths}) == len(paths):
        return [path.name.removesuffix(".zarr") for path in paths]
    root = os.path.commonpath([path.parent for path in paths])
    alike = len({path.name for path in paths}) == 1
    parts = [(path.parent if alike else path).relative_to(root) for path in paths]
    return [part.as_posix().removesuffix(".zarr") for part in parts]


def check_count(cases: int) -> None:
    if not 0 < cases <= MAX_CASES:
        raise FlowmodesError(f"A study has from 1 to {MAX_CASES:,} cases, not {cases:,}.")


def named_sources(source: Any) -> dict[str, Any]:
    """Each case's store or Dataset. A single one has no name."""
    if not _is_several(source) and not (is_path(source) and stores_in(source)):
        return {"": source}
    if isinstance(source, Mapping):
        names, sources = list(map(case_name, source)), list(source.values())
    else:
        sources = _expanded(source if _is_several(source) else [source])
        paths = [store_path(each).absolute() for each in sources if is_path(each)]
        if twice := [
            path for path, count in Counter(map(Path.resolve, paths)).items() if count > 1
        ]:
            raise FlowmodesError(f"The store {twice[0]} is given twice. Name each case once.")
        stored = iter(_store_names(paths))
        names = [next(stored) if is_path(s) else f"case{i}" for i, s in enumerate(sources, 1)]
    check_count(len(names))
    if not all(names) or len(set(names)) < len(names):
        raise FlowmodesError(f"Each case needs a name of its own. These are {', '.join(names)}.")
    return dict(zip(names, sources, strict=True))


def store_paths(source: Any) -> list[Path]:
    """Those of a config's `data.path`."""
    several = source.values() if isinstance(source, Mapping) else source
    return list(map(store_path, several if _is_several(source) else [source] * bool(source)))


def described(path: Any) -> str | None:
    """A config's `data.path` in a few words."""
    if not _is_several(path):
        return path
    names = list(path) if isinstance(path, Mapping) else _store_names(list(map(store_path, path)))
    return " + ".join(names if len(names) < 5 else [*names[:2], "…", f"{names[-1]} ({len(names)})"])
