"""How a store's axes become samples and features, and back."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import torch
import xarray as xr

from flowmodes.data.grid import Fold, cell_widths
from flowmodes.data.store import CELL_SIZE

WALL = "wall"


@dataclass(frozen=True)
class Layout:
    """Models see arrays (sample, channel, *features), one channel for each variable.

    A sample is one snapshot, or with `sample_axes` one plane or profile of it.
    """

    variables: dict[str, dict[str, str]]  # name: its units and long name
    components: dict[str, str]  # the velocity components, and the direction of each
    grid: xr.Dataset  # the store's space coordinates
    axes: list[str]  # the store's space axes, in its own order
    sample_axes: list[str]  # besides time
    feature_axes: list[str]
    periodic: list[str]
    mirror: list[str]
    walls: list[float]
    wall_axis: str
    re_tau: float | None
    fold: Fold | None  # for planes and profiles

    @property
    def sizes(self) -> dict[str, int]:
        sizes = {axis: self.grid.sizes[axis] for axis in self.axes}
        if self.fold:
            sizes |= {WALL: len(self.fold.walls), self.fold.axis: len(self.fold.distance)}
        return sizes

    @property
    def shape(self) -> tuple[int, ...]:
        """(channel, *features)."""
        return (len(self.variables), *(self.sizes[axis] for axis in self.feature_axes))

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in self.sample_axes)

    @property
    def samples_per_time(self) -> int:
        return math.prod(self.sample_shape)

    @property
    def is_profiles(self) -> bool:
        return self.fold is not None and self.feature_axes == [self.fold.axis]

    @property
    def places(self) -> list[xr.DataArray]:
        """The coordinates x, y and z, whatever axes they lie on."""
        return [c for name, c in self.grid.coords.items() if str(name).lower() in ("x", "y", "z")]

    @property
    def is_scattered(self) -> bool:
        axis = self.feature_axes[0]
        located = any(self.grid[name].dims == (axis,) for name in "xyz" if name in self.grid.coords)
        return self.axes == [axis] and (axis == "point" or (located and axis not in "xyz"))

    def signs(self, axis: str) -> np.ndarray:
        """(channel,): -1 for the velocity component that a mirror across `axis` reverses."""
        return np.array(
            [-1 if self.components.get(v) == axis.lower() else 1 for v in self.variables]
        )

    def cell_sizes(self) -> np.ndarray:
        """(*features), in arbitrary units."""
        if self.fold and self.is_profiles:
            return np.array(self.fold.widths)
        axes = self.feature_axes
        sizes = {axis: self.sizes[axis] for axis in axes}
        if CELL_SIZE in self.grid.coords and set(self.grid[CELL_SIZE].dims) <= set(axes):
            return self.grid[CELL_SIZE].variable.set_dims(sizes).transpose(*axes).values
        if self.is_scattered:
            return np.ones(self.shape[1:])
        places = [c for c in self.places if set(c.dims) <= set(axes) and np.ptp(c.values) > 0]
        if all(place.name in axes for place in places):
            widths = [cell_widths(self.grid[axis].values.astype(float)) for axis in axes]
            return reduce(np.multiply.outer, widths)
        # Index axes with positions on them, perhaps curved: the Jacobian gives the cells' sizes.
        places += [self.grid[a] for a in axes if not any(a in place.dims for place in places)]
        positions = np.stack([p.variable.set_dims(sizes).transpose(*axes) for p in places], -1)
        extended = [index for index, axis in enumerate(axes) if sizes[axis] > 1]
        jacobian = np.stack([np.gradient(positions, axis=index) for index in extended], -1)
        return np.sqrt(np.abs(np.linalg.det(jacobian.swapaxes(-1, -2) @ jacobian)))

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """One variable, from (time, *axes) to (time, *sample_axes, *features)."""
        names = ["time", *self.axes]
        if self.fold:
            position = names.index(self.fold.axis)
            rows = np.array(self.fold.rows)
            values = values.take(rows if self.is_profiles else rows[:, 0], axis=position)
            names[position : position + 1] = [WALL, self.fold.axis] if self.is_profiles else [WALL]
        wanted = ["time", *self.sample_axes, *self.feature_axes]
        return values.transpose([names.index(name) for name in wanted])

    def coordinates(self, axes: Sequence[str]) -> dict[str, Any]:
        """The coordinates of some sample or feature axes. A folded axis holds the wall distance."""
        coords: dict[str, Any] = {
            str(name): coord.variable
            for name, coord in self.grid.coords.items()
            if set(coord.dims) <= set(axes) and not (self.fold and self.fold.axis in coord.dims)
        }
        if not self.fold:
            return coords
        if WALL in axes:
            coords[WALL] = self.fold.walls
        axis, distance = self.fold.axis, np.array(self.fold.distance)
        if set(self.feature_axes) <= set(axes):
            dims, distance = ((axis,), distance) if self.is_profiles else ((), distance[0])
            attrs = self.grid[axis].attrs | {"long_name": "wall distance"}
            coords[axis] = (dims, distance, attrs)
            if self.re_tau:
                coords["y_plus"] = (dims, distance * self.re_tau / self.fold.half_height)
        return coords

    def label(self, values: np.ndarray, leading: Sequence[str] = ()) -> xr.Dataset:
        """From (*leading, channel, *features) to one labelled array for each variable."""
        dims = [*leading, *self.feature_axes]
        channels = np.moveaxis(values, len(leading), 0)
        arrays = {
            name: (dims, channel, attrs)
            for (name, attrs), channel in zip(self.variables.items(), channels, strict=True)
        }
        return xr.Dataset(arrays, self.coordinates(self.feature_axes))

    def unfold(self, fields: xr.Dataset) -> xr.Dataset:
        """Put labelled planes or profiles, with their `wall` axis, back on the store's grid."""
        if not self.fold or WALL not in fields.coords:
            return fields
        fields = fields if WALL in fields.dims else fields.expand_dims(WALL)
        axis, halves = self.fold.axis, []
        normal = [
            name for name, sign in zip(self.variables, self.signs(axis), strict=True) if sign < 0
        ]
        fields = fields.drop_vars([axis, "y_plus"], errors="ignore")
        for index, wall in enumerate(fields[WALL].values):
            which = self.fold.walls.index(wall)
            half = fields.isel({WALL: index}, drop=True)
            half = half.assign({name: half[name] * self.fold.directions[which] for name in normal})
            half = half if self.is_profiles else half.expand_dims(axis)
            halves.append(half.assign_coords({axis: self.fold.rows[which]}))
        # A point on the centre line belongs to both halves.
        whole = xr.concat(halves, axis).drop_duplicates(axis).sortby(axis)
        whole = whole.assign_coords({axis: self.grid[axis].variable[whole[axis].values]})
        return whole.transpose(..., *(name for name in self.axes if name in whole.dims))

    def state(self) -> dict[str, Any]:
        """Plain values and tensors, for a checkpoint."""
        grid = {
            name: (list(coord.dims), torch.tensor(np.array(coord.values)), dict(coord.attrs))
            for name, coord in self.grid.coords.items()
        }
        return vars(self) | {"grid": grid, "fold": self.fold and asdict(self.fold)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Layout":
        coords = {name: (d, values.numpy(), a) for name, (d, values, a) in state["grid"].items()}
        fold = state["fold"] and Fold(**state["fold"])
        return replace(cls(**state), grid=xr.Dataset(coords=coords), fold=fold)
