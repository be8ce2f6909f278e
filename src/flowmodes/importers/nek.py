"""Nek5000's field files, checked and indexed for VTK's reader, which checks nothing."""

import math
import re
from pathlib import Path

from flowmodes.errors import FlowmodesError
from flowmodes.importers.record import check_size, reading

_HEADER_BYTES = 132


def listed_files(index: Path) -> list[Path]:
    """The first field file of each step that a .nek5000 file lists."""
    entries = dict(re.findall(r"(\w+):\s*(\S+)", index.read_text(errors="replace")))
    entries = {key.lower(): value for key, value in entries.items()}
    template, first = entries["filetemplate"], int(entries["firsttimestep"])
    steps = range(first, first + int(entries["numtimesteps"]))
    check_size(index, 1, len(steps))
    files = []
    for step in steps:
        files.append(index.parent / (template % (*[0] * (template.count("%") - 1), step)))
        if not files[-1].is_file():
            raise FlowmodesError(f"{index} lists {files[-1]}, which is missing. Correct the list.")
    return files


def _check(path: Path) -> bool:
    """Stop if a field file is cut short. Returns whether it holds the mesh."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES).decode("ascii").split()
    word, nx, ny, nz, elements, total = map(int, header[1:7])
    if elements != total:
        raise FlowmodesError(f"{path} holds a part of the mesh. Write one file for each step.")
    points = math.prod((nx, ny, nz, elements))
    check_size(path, points)
    content, axes = header[11], 3 if nz > 1 else 2
    scalars = re.search(r"S(\d+)", content)
    fields = sum({"X": axes, "U": axes, "P": 1, "T": 1}.get(letter, 0) for letter in content)
    fields += int(scalars[1]) if scalars else 0
    if path.stat().st_size < _HEADER_BYTES + 4 + 4 * elements + word * points * fields:
        raise EOFError("it is shorter than its header declares")
    return "X" in content


def write_index(files: list[Path], folder: Path) -> Path:
    """Link the field files into `folder` as consecutive steps, and list them."""
    meshes = []
    for step, path in enumerate(files, 1):
        with reading(path):
            meshes.append(_check(path))
        (folder / f"case0.f{step:05d}").symlink_to(path.resolve())
    if not meshes[0]:
        raise FlowmodesError(f"{files[0]} holds no mesh. Start from the run's first field file.")
    index = folder / "case.nek5000"
    index.write_text(
        f"filetemplate: case%01d.f%05d\nfirsttimestep: 1\nnumtimesteps: {len(files)}\n"
    )
    return index
