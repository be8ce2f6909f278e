"""Checkpoints: plain values and tensors, written whole or not at all, and never unpickled."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from flowmodes.errors import FlowmodesError
from flowmodes.files import atomic
from flowmodes.formats.upgrade import upgrade_checkpoint


def save(content: dict[str, Any], file: Path) -> None:
    # Through memory, because torch reports a full disk as a RuntimeError without its cause.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic(file) as draft:
        draft.write_bytes(buffer.getbuffer())


def load(file: Path) -> dict[str, Any]:
    saved, stream = io.BytesIO(file.read_bytes()), io.BytesIO()
    try:
        # The file is a zip archive with checksums, which torch does not verify. It gets a copy
        # made of the verified parts, since it would also read damaged headers in its own way.
        with zipfile.ZipFile(saved) as archive, zipfile.ZipFile(stream, "w") as verified:
            for name in archive.namelist():
                verified.writestr(name, archive.read(name))
        stream.seek(0)
        content = torch.load(stream, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:  # damage shows as almost any error of the two parsers
        raise FlowmodesError(
            f"{file} is damaged, or holds more than plain values and tensors. Restore it."
        ) from error
    return upgrade_checkpoint(content, file)
