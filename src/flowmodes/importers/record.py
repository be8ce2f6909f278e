"""What every reader hands to the shared path, and the limits that all of them keep."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from flowmodes.errors import FlowmodesError

POINT = "point"
MAX_POINTS = 2**28
MAX_SNAPSHOTS = 10**7
MAX_VALUES = 10**11
THREADS = min(4, os.cpu_count() or 1)

Fields = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Space:
    """Where values lie: on a grid with one coordinate for each axis, or at scattered points."""

    coords: dict[str, np.ndarray]
    scattered: bool = False
    units: dict[str, str] = field(default_factory=dict)
    # Coordinates that all points share, such as the z of a plane.
    plane: dict[str, float] = field(default_factory=dict)
    cell_size: np.ndarray | None = None
    # Tells which of some positions, given by coordinate, lie inside the mesh.
    inside: Callable[[dict[str, np.ndarray]], np.ndarray] | None = None

    @property
    def dims(self) -> tuple[str, ...]:
        return (POINT,) if self.scattered else tuple(self.coords)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.coords.values())[: len(self.dims)]

    def __str__(self) -> str:
        spans = [f"{axis} {c.min():.6g} to {c.max():.6g}" for axis, c in self.coords.items()]
        spans += [f"{axis} = {position:.6g}" for axis, position in self.plane.items()]
        return f"{' × '.join(map(str, self.shape))} points ({', '.join(spans)})"


@dataclass
class Snapshot:
    space: Space
    fields: Fields
    attrs: dict[str, dict[str, Any]]  # for each field


@dataclass
class Part:
    """The snapshots of one file, described but not yet read."""

    path: Path
    names: list[str]
    count: int
    # Takes snapshot indices and the names to read.
    read: Callable[[Sequence[int], list[str]], Iterator[Snapshot]]
    times: np.ndarray | None = None
    time_attrs: dict[str, str] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)


def check_size(what: object, points: int, snapshots: int = 1, values: int = 0) -> None:
    """Refuse a declared size before anything of that size is read or allocated."""
    for size, limit, unit in (
        (points, MAX_POINTS, "values in a snapshot"),
        (snapshots, MAX_SNAPSHOTS, "snapshots"),
        (max(values, points * snapshots), MAX_VALUES, "values"),
    ):
        if size > limit:
            raise FlowmodesError(
                f"{what} declares {size:,} {unit}; the limit is {limit:,}. "
                "If that size is right, export a part of the flow."
            )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever its library raises: they share no type for a damaged file."""
    try:
        yield
    except (FlowmodesError, MemoryError):
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        raise FlowmodesError(
            f"{path} cannot be read; it may be truncated or damaged ({cause}). "
            "Export it again, or leave it out."
        ) from error


def floats(values: np.ndarray) -> np.ndarray:
    """Single precision stays single; all else becomes double, so that no digit is lost."""
    if values.dtype.kind == "c":
        raise TypeError("its values are complex")
    single = values.dtype.kind == "f" and values.dtype.itemsize <= 4
    return np.asarray(values, dtype=np.float32 if single else np.float64)
