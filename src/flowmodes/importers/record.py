"""What every reader hands to the shared path, and the limits that all of them keep."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from flowmodes.data.store import MAX_SNAPSHOT_VALUES
from flowmodes.errors import FlowmodesError

TIME, POINT, COMPONENT, TRAJECTORY = "time", "point", "component", "trajectory"
MAX_SNAPSHOTS = 10**7
THREADS = min(4, os.cpu_count() or 1)

Fields = dict[str, np.ndarray]
Attrs = dict[str, dict[str, Any]]  # for each field or coordinate


@dataclass(frozen=True, eq=False)
class Space:
    """Where values lie: on a grid with one coordinate for each axis, or at scattered points."""

    coords: dict[str, np.ndarray]
    scattered: bool = False
    attrs: Attrs = field(default_factory=dict)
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
    attrs: Attrs
    # On a staggered grid, the fields of the same instant that lie elsewhere.
    beside: list["Snapshot"] = field(default_factory=list)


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
    # Single numbers in its header, among which may be its time or the time step.
    scalars: dict[str, float] = field(default_factory=dict)
    trajectory: int | None = None  # its place in a file that holds several runs


def check_size(what: object, points: int, snapshots: int = 1) -> None:
    """Refuse a declared size before anything of that size is read or allocated."""
    limits = [
        (points, MAX_SNAPSHOT_VALUES, "values in a snapshot"),
        (snapshots, MAX_SNAPSHOTS, "snapshots"),
    ]
    for size, limit, unit in limits:
        if size > limit:
            raise FlowmodesError(
                f"{what} declares {size:,} {unit}; the limit is {limit:,}. "
                "If that size is right, export a part of the flow."
            )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever its library raises, which seldom tells damage from a variant."""
    try:
        yield
    except (FlowmodesError, MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        if isinstance(error, EOFError) or "truncated" in cause:
            advice = "It is truncated: copy or export it again"
        else:
            advice = "Check that it is complete; if it is, export it in another format"
        raise FlowmodesError(
            f"{path} cannot be read ({cause}). {advice}, or leave it out."
        ) from error


def floats(values: np.ndarray) -> np.ndarray:
    """Single precision stays single; all else becomes double, so that no digit is lost."""
    if values.dtype.kind == "c":
        raise np.exceptions.ComplexWarning("its values are complex")
    single = values.dtype.kind == "f" and values.dtype.itemsize <= 4
    return np.asarray(values, dtype=np.float32 if single else np.float64)
