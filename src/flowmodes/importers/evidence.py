"""Which of a file's arrays are the coordinates and the times of a field."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import numpy as np

from flowmodes.errors import FlowmodesError
from flowmodes.importers.containers import Array
from flowmodes.importers.names import (
    axes_in,
    best_time,
    by_affix,
    find_axes,
    is_counter,
    is_index,
    is_time,
    listing,
    velocity_in,
)
from flowmodes.importers.options import Options
from flowmodes.importers.record import TIME


def _counts(array: Array) -> bool:
    return bool(array.flaw) or ("units" not in array.attrs and is_index(array.values()))


def _fits(coord: Array, field: Array) -> bool:
    """Whether each axis of a coordinate is as long as one of a field, or its edges are."""
    space = field.shape[field.dims[:1] == (TIME,) :]
    return all(any(abs(size - n) <= 1 for n in space) for size in coord.extent)


@dataclass
class Evidence:
    """What one file says about the axes of its arrays, or of the one called `field`."""

    path: Path
    arrays: dict[str, Array]
    labels: dict[str, list[str]]
    options: Options
    in_series: bool  # one of several numbered files
    field: str = ""

    def about(self, field: str) -> "Evidence":
        return replace(self, field=field)

    @cached_property
    def affixed(self) -> dict[str, str]:
        """The coordinates that share a prefix or suffix with the field, as Civ1_X with Civ1_U."""
        for (before, after), group in reversed(by_affix(tuple(self.arrays)).items()):
            if self.field.startswith(before) and self.field.endswith(after):
                size = self.arrays[self.field].size
                smaller = {rest: n for rest, n in group.items() if 1 < self.arrays[n].size < size}
                if (axes := axes_in(group)) and (velocity_in(group) or (axes := axes_in(smaller))):
                    return axes
        return {}

    @cached_property
    def names(self) -> dict[str, str]:
        """The name of each space axis's coordinate, from x on."""
        arrays = {n: a for n, a in self.arrays.items() if a.size > 1 and TIME not in a.dims}
        if self.field:
            fitting = {n: a for n, a in arrays.items() if _fits(a, self.arrays[self.field])}
            sound = {n: a for n, a in arrays.items() if n in fitting or not a.flaw}
            arrays = fitting if len(find_axes(fitting)) > 1 else sound
        axes = self.affixed or find_axes(arrays, lambda name: _counts(arrays[name]))
        if len({len(self.arrays[name].extent) for name in axes.values()}) > 1:
            axes = self.affixed or find_axes(arrays, lambda name: len(arrays[name].extent) > 1)
        for group in by_affix(tuple(arrays)).values() if self.field and not axes else ():
            vectors = {rest: n for rest, n in group.items() if len(self.arrays[n].extent) == 1}
            axes = axes if self.field in group.values() else axes_in(vectors) or axes
        # Beside the vectors lon and lat, an array called z or r is a field.
        ranks = {name: len(self.arrays[name].extent) for name in axes.values()}
        return {axis: name for axis, name in axes.items() if ranks[name] == min(ranks.values())}

    @cached_property
    def coords(self) -> dict[str, Array]:
        return {axis: self.arrays[name] for axis, name in self.names.items()}

    def own(self, dim: str) -> Array | None:
        """The array named after an axis, unless it only counts and another gives positions."""
        own = self.arrays.get(dim)
        rival = any(coord is not own and dim in coord.dims for coord in self.coords.values())
        return None if own and rival and _counts(own) else own

    @cached_property
    def _clocks(self) -> list[str]:
        dated = (n for n, a in self.arrays.items() if " since " in str(a.attrs.get("units")))
        # A lone number called T is a temperature or a period.
        named = (n for n, a in self.arrays.items() if is_time(n) and (n != "T" or a.extent))
        return [*named, *dated]

    @cached_property
    def time(self) -> Array | None:
        names = [name for name in self._clocks if len(self.arrays[name].extent) <= 1]
        return self.arrays[best_time(names) or names[0]] if names else None

    def clock(self, dim: str, count: int, trajectories: int) -> Array | None:
        """The times of `count` snapshots along the axis `dim`. Real times win over counters."""
        shapes = {np.empty(shape, "V0").squeeze().shape for shape in (count, (trajectories, count))}
        names = [n for n in (dim, *self._clocks) if n in self.arrays]
        names = [n for n in names if self.arrays[n].extent in shapes]

        def doubt(name: str) -> tuple[bool, ...]:
            numbers = is_counter(name), _counts(self.arrays[name])
            return name == "T" != dim, *numbers, name != dim, len(name) == 1

        return self.arrays[min(names, key=doubt)] if names else None

    def stop(self, problem: str, advice: str) -> NoReturn:
        largest = sorted(self.arrays.items(), key=lambda item: -item[1].size)
        shapes = listing(f"{name} {array.shape}" for name, array in largest if array.size > 1)
        raise FlowmodesError(f"{self.path}: {problem}. Its arrays: {shapes or 'none'}. {advice}")
