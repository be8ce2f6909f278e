"""From files, folders and patterns to one family of files in natural order."""

import glob
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from flowmodes.errors import FlowmodesError
from flowmodes.importers.names import listing
from flowmodes.importers.options import Options
from flowmodes.importers.text import holds_numbers

# Files that list other files, outermost first. In a folder they stand for those files.
_INDEXES = [
    {".pvd", ".series", ".nek5000", ".case", ".xdmf", ".xmf"},
    {".vtm"},
    {".pvtu", ".pvtr", ".pvti"},
]
_FAMILIES = {
    "arrays": {".nc", ".nc4", ".cdf", ".h5", ".hdf5", ".hdf", ".npy", ".npz", ".mat"},
    "tables": {".csv", ".tsv", ".txt", ".dat", ".vec", ".v3d", ".raw", ".xy", ".tec", ".plt"},
    "meshes": {".vtk", ".vtu", ".vtp", ".vts", ".vtr", ".vti", ".vtkhdf", ".foam"}.union(*_INDEXES),
}
NEK_FIELD = re.compile(r"\.f\d{5,}|\.fld\d*")
_NUMBER = re.compile(r"-?\d+\.?\d*(e[+-]?\d+)?", re.IGNORECASE)


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def _is_openfoam_case(path: Path) -> bool:
    return any((path / part / "constant" / "polyMesh").is_dir() for part in ("", "processor0"))


def _family(path: Path) -> str | None:
    if path.is_dir():
        return "arrays" if is_zarr(path) else "meshes" if _is_openfoam_case(path) else None
    if NEK_FIELD.fullmatch(path.suffix):
        return "meshes"
    return next((name for name, ends in _FAMILIES.items() if path.suffix.lower() in ends), None)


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


def _without_strays(paths: list[Path], options: Options) -> list[Path]:
    """Drop what lies beside the data: notes, earlier stores and the members of an index."""
    for index in _INDEXES:
        if found := [path for path in paths if path.suffix.lower() in index]:
            return found
    series = Counter(re.sub(r"\d+", "", path.name) for path in paths)
    kept = [
        path
        for path in paths
        if _family(path) != "tables"
        or series[re.sub(r"\d+", "", path.name)] > 1
        or holds_numbers(path)
    ]
    kept = [path for path in kept if not is_zarr(path)] or kept or paths
    if strays := sorted(path for path in set(paths) - set(kept) if not is_zarr(path)):
        options.note(f"Left out, as not part of the record: {listing(p.name for p in strays)}.")
    return kept


def _members(folder: Path) -> list[Path]:
    """A folder's data files; those of its subfolders if it has none or they are named by time."""
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))
    files = [path for path in entries if _family(path)]
    folders = [path for path in entries if path.is_dir() and not _family(path)]
    if any(_family(path) != "tables" or holds_numbers(path) for path in files if path.is_file()):
        folders = [path for path in folders if as_number(path.name) is not None]
    return files + [path for inner in folders if not inner.is_symlink() for path in _members(inner)]


def _expand(source: str | Path, options: Options) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_file() or (path.is_dir() and _family(path)):
        return [path]
    # Path.glob takes no absolute pattern, and it matches hidden files.
    hits = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not hits:
        raise FlowmodesError(f"No file matches {source}.")
    found = [
        member
        for hit in hits
        for member in (_members(hit) if hit.is_dir() and not _family(hit) else [hit])
    ]
    if not found:
        raise FlowmodesError(
            f"{source} holds no file of a known format. "
            "For text tables with another ending, give a pattern such as 'folder/*.out'."
        )
    return _without_strays([path for path in found if _family(path)] or found, options)


def find_files(
    sources: Iterable[str | Path], out: Path, options: Options
) -> tuple[str, list[Path]]:
    """The family of the sources ("arrays", "tables" or "meshes") and their files, each once."""
    out = out.resolve()
    files = {path.resolve(): path for source in sources for path in _expand(source, options)}
    if not files:
        raise FlowmodesError("Give at least one file, folder or pattern to import.")
    for real, path in files.items():
        if real.is_relative_to(out) or (out.is_relative_to(real) and is_zarr(real)):
            raise FlowmodesError(f"--out would write over the source {path}. Choose another name.")
    if out.is_file():
        raise FlowmodesError(f"{out} is a file, and a store replaces none. Choose another name.")
    # Text has no fixed ending, so a file of an unknown kind is tried as a table.
    families = {_family(path) or "tables": path for path in files.values()}
    mixed = list(families.values())
    stems: dict[Path, Path] = {}
    for path in filter(_family, files.values()):
        twin = stems.setdefault(path.with_suffix(""), path)
        if twin is not path and not NEK_FIELD.fullmatch(path.suffix):
            mixed = [twin, path]  # one snapshot, saved twice
    if len(mixed) > 1:
        raise FlowmodesError(
            f"The sources mix formats: {listing(mixed)}. "
            "Pick one with a quoted pattern such as 'folder/*.csv'."
        )
    return next(iter(families)), list(map(Path, natural_order(map(str, files.values()))))
