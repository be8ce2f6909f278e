"""From files, folders and patterns to one family of files in natural order."""

import glob
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from flowmodes.errors import FlowmodesError
from flowmodes.importers.formats import ENDINGS, INDEXES, family, is_zarr, unread
from flowmodes.importers.names import listing
from flowmodes.importers.options import Options
from flowmodes.importers.text import holds_numbers

# Zarr's metadata and chunks, and what file managers leave in any folder.
_STORE_FILE = re.compile(r"zarr\.json|c?[\d.]*|\..*|Thumbs\.db|desktop\.ini")
_NUMBER = re.compile(r"-?\d+\.?\d*(e[+-]?\d+)?", re.IGNORECASE)


def as_number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) else None


def _dots_separate_counters(names: list[str]) -> bool:
    """Whether a0.9, a0.10 count up, as ParaView's names do, unlike the decimals a0.25, a0.5."""
    found = [re.findall(r"(\d+)\.(\d+)(?![\de])", name) for name in names]
    if not all(found) or len({numbers[-1][0] for numbers in found}) > 1:
        return False
    tails = {numbers[-1][1] for numbers in found}
    if any(len(tail) > 1 and tail.startswith("0") for tail in tails):
        return False
    even = len(tails) > 2 and len(set(np.diff(sorted(map(int, tails))))) == 1
    return even or any(len(tail) > 1 and tail.endswith("0") for tail in tails)


def natural_order(names: Iterable[str]) -> list[str]:
    """Sort f9 before f10, and 1e-05 before 0.001 before 2."""
    ordered = natsorted(names, alg=ns.PATH | ns.IGNORECASE)
    if _dots_separate_counters(ordered):
        return ordered
    return natsorted(ordered, alg=ns.FLOAT | ns.IGNORECASE)


def _is_data(path: Path) -> bool:
    return family(path) != "tables" or holds_numbers(path)


def _without_strays(paths: list[Path], options: Options) -> list[Path]:
    """Drop what lies beside the data: notes, earlier stores and the members of an index."""
    for index in INDEXES:
        if found := [path for path in paths if path.suffix.lower() in index]:
            return found
    series = Counter(re.sub(r"\d+", "", path.name) for path in paths)
    kept = [
        path
        for path in paths
        if series[re.sub(r"\d+", "", path.name)] > 1 or (_is_data(path) and not unread(path))
    ]
    kept = [path for path in kept if not is_zarr(path)] or kept or paths
    if strays := sorted(path for path in set(paths) - set(kept) if not is_zarr(path)):
        options.note(f"Left out, as not part of the record: {listing(p.name for p in strays)}.")
    return kept


def _members(folder: Path) -> list[Path]:
    """A folder's data files; those of its subfolders if it has none or they are named by time."""
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))
    files = [path for path in entries if family(path)]
    folders = [path for path in entries if path.is_dir() and not family(path)]
    if any(_is_data(path) for path in files if path.is_file()):
        folders = [path for path in folders if as_number(path.name) is not None]
    return files + [path for inner in folders if not inner.is_symlink() for path in _members(inner)]


def _expand(source: str | Path, options: Options) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_file() or (path.is_dir() and family(path)):
        return [path]
    # Path.glob takes no absolute pattern, and it matches hidden files.
    hits = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not hits:
        raise FlowmodesError(f"No file matches {source}.")
    found = [
        member
        for hit in hits
        for member in (_members(hit) if hit.is_dir() and not family(hit) else [hit])
    ]
    if not any(map(_is_data, found)):
        others = sorted(file for hit in hits for file in [hit, *hit.rglob("[!.]*")])
        others.sort(key=lambda file: file.suffix.lower() != ".vc7")  # rather than DaVis's images
        if advice := next(filter(None, map(unread, others)), None):
            raise FlowmodesError(advice)
    if not found:
        raise FlowmodesError(
            f"{source} holds no file of a known format. "
            "For text tables with another ending, give a pattern such as 'folder/*.out'."
        )
    return _without_strays([path for path in found if family(path)] or found, options)


def protect(sources: dict[Path, Path], out: Path) -> None:
    """Stop if writing the store `out` could touch a source, or any file that is no store's.

    `sources` gives each file by its resolved path. Its name as given may be a link.
    """
    places = {real.parent: path for real, path in sources.items()}
    places |= {path.parent: path for path in sources.values()}
    places |= {real: path for real, path in sources.items() if real == out or real.is_dir()}
    for place, path in places.items():
        real = place.resolve()
        # Some file systems ignore letter case, so paths cannot be compared.
        inside = out.exists() and any(folder.samefile(out) for folder in (real, *real.parents))
        if inside or (out.is_relative_to(real) and real in sources and is_zarr(real)):
            raise FlowmodesError(f"--out would write over the source {path}. Choose another name.")
    if out.is_file():
        raise FlowmodesError(f"{out} is a file, and a store replaces none. Choose another name.")
    # A .pvd, an XDMF file or a link in an HDF5 file may lead to any file.
    for path in out.rglob("*") if is_zarr(out) else ():
        if path.is_file() and not _STORE_FILE.fullmatch(path.name):
            raise FlowmodesError(
                f"{out} holds {path.name}, which is no part of a store. "
                "Move it out, or choose another name."
            )


def find_files(
    sources: Iterable[str | Path], out: Path, options: Options
) -> tuple[str, list[Path]]:
    """The family of the sources, which names their reader, and their files, each once."""
    files = {path.resolve(): path for source in sources for path in _expand(source, options)}
    if not files:
        raise FlowmodesError("Give at least one file, folder or pattern to import.")
    protect(files, out)
    if advice := next(filter(None, map(unread, files.values())), None):
        raise FlowmodesError(advice)
    # Text has no fixed ending, so a file of an unknown kind is tried as a table.
    families = {family(path) or "tables": path for path in files.values()}
    mixed = list(families.values())
    stems: dict[Path, Path] = {}
    for path in files.values():
        if path.suffix.lower() in ENDINGS or path.is_dir():
            twin = stems.setdefault(path.with_suffix(""), path)
            mixed = mixed if twin is path else [twin, path]  # one snapshot, saved twice
    if len(mixed) > 1:
        raise FlowmodesError(
            f"The sources mix formats: {listing(mixed)}. Pick one with a quoted pattern, "
            f"such as {shlex.quote(str(mixed[0].with_name('*' + mixed[0].suffix)))}."
        )
    return next(iter(families)), list(map(Path, natural_order(map(str, files.values()))))
