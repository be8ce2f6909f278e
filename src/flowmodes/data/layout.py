"""How a store's axes become samples and features, and back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import xarray as xr

from flowmodes.data import weights
from flowmodes.data.grid import Fold
from flowmodes.data.store import CELL_SIZE

WALL = "wall"
# The keys of a saved layout, beside "grid" and "fold", and of its fold. They are file format.
SAVED = (
    *("variables", "components", "axes", "sample_axes", "feature_axes", "periodic", "mirror"),
    *("walls", "wall_axis", "re_tau", "radial_axis", "odd", "renamed", "stations"),
)
SAVED_FOLD = ("axis", "walls", "directions", "rows", "distance", "widths", "half_height")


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
    radial_axis: str | None
    # For each mirror that was checked, the variables that it reverses, with their c in u → c − u.
    odd: dict[str, dict[str, float]]
    # Where the walls, or the profiles along an axis, share no mean: how far each one's own lies
    # from the common one. (*sample_axes, channel, *features), of length 1 along the other axes.
    stations: torch.Tensor | None
    renamed: dict[str, str]  # the store's axes and coordinates whose names results need, and ours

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
    def is_scattered(self) -> bool:
        axis = self.feature_axes[0]
        located = any(self.grid[name].dims == (axis,) for name in "xyz" if name in self.grid.coords)
        return self.axes == [axis] and (axis == "point" or (located and axis not in "xyz"))

    def reversed_by(self, axis: str) -> dict[str, float]:
        """As `odd`. Unless the data has told otherwise, that is the velocity along the axis."""
        along = {name: 0.0 for name, to in self.components.items() if to == axis.lower()}
        return self.odd.get(axis, along)

    def signs(self, axis: str) -> np.ndarray:
        """(channel,): -1 for the variables that a mirror across `axis` reverses."""
        return np.array([-1 if name in self.reversed_by(axis) else 1 for name in self.variables])

    def cell_sizes(self) -> np.ndarray:
        """(*features), in arbitrary units."""
        if self.fold and self.is_profiles:
            circles = weights.circles(self.grid, self.fold.axis, self.radial_axis)
            return np.array(self.fold.widths) * circles[self.fold.rows[0]]
        axes = self.feature_axes
        if CELL_SIZE in self.grid.coords and set(self.grid[CELL_SIZE].dims) <= set(axes):
            sizes = {axis: self.sizes[axis] for axis in axes}
            return self.grid[CELL_SIZE].variable.set_dims(sizes).transpose(*axes).values
        if self.is_scattered:
            return np.ones(self.shape[1:])
        return weights.cell_sizes(self.grid, axes, self.radial_axis)

    def store_name(self, name: str) -> str:
        return next((old for old, new in self.renamed.items() if new == name), name)

    def our_names(self, dataset: xr.Dataset) -> xr.Dataset:
        there = {*dataset.dims, *dataset.variables}
        names = {old: new for old, new in self.renamed.items() if old in there}
        return dataset.rename(names) if names else dataset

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

    def label(
        self, values: np.ndarray, leading: Sequence[str] = (), prefix: str = ""
    ) -> xr.Dataset:
        """From (*leading, channel, *features) to one labelled array for each variable."""
        dims = [*leading, *self.feature_axes]
        channels = np.moveaxis(values, len(leading), 0)
        arrays = {
            prefix + name: (dims, channel, attrs)
            for (name, attrs), channel in zip(self.variables.items(), channels, strict=True)
        }
        return xr.Dataset(arrays, self.coordinates(self.feature_axes))

    def station_offsets(self) -> xr.Dataset:
        """`stations` with labels, on the sample axes along which they differ."""
        assert self.stations is not None
        sizes = self.stations.shape[: len(self.sample_axes)]
        axes = [axis for axis, size in zip(self.sample_axes, sizes, strict=True) if size > 1]
        values = self.stations.reshape(*(self.sizes[axis] for axis in axes), *self.shape)
        return self.label(values.numpy(), axes).assign_coords(self.coordinates(axes))

    def _with_stations(self, fields: xr.Dataset) -> xr.Dataset:
        offsets = self.station_offsets()
        for axis in set(self.sample_axes) & set(offsets.dims):
            if axis in fields.coords:
                offsets = offsets.sel({axis: fields[axis]}, method="nearest")
            elif fields.sizes.get(axis) != offsets.sizes[axis]:
                offsets = offsets.mean(axis)
        return fields.copy(
            data={n: (f.variable + offsets[n].variable).data for n, f in fields.items()}
        )

    def unfold(self, fields: xr.Dataset, mean: bool = True) -> xr.Dataset:
        """Put labelled fields, which hold the `mean` or not, on the store's grid and names."""
        if mean and self.stations is not None:
            fields = self._with_stations(fields)
        if self.fold and WALL in fields.coords:
            fields = self._both_halves(fields, self.fold, mean)
        there = {*fields.dims, *fields.variables}
        back = {new: old for old, new in self.renamed.items() if new in there and old not in there}
        return fields.rename(back)

    def _both_halves(self, fields: xr.Dataset, fold: Fold, mean: bool) -> xr.Dataset:
        fields = fields if WALL in fields.dims else fields.expand_dims(WALL)
        axis, halves = fold.axis, []
        fields = fields.drop_vars([axis, "y_plus"], errors="ignore")
        for index, wall in enumerate(fields[WALL].values):
            which = fold.walls.index(wall)
            half = fields.isel({WALL: index}, drop=True)
            for name, level in self.reversed_by(axis).items() if fold.directions[which] < 0 else ():
                half[name] = half[name].copy(data=level * mean - half[name].values)
            half = half if self.is_profiles else half.expand_dims(axis)
            halves.append(half.assign_coords({axis: fold.rows[which]}))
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
        fold = self.fold and {key: getattr(self.fold, key) for key in SAVED_FOLD}
        return {key: getattr(self, key) for key in SAVED} | {"grid": grid, "fold": fold}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Layout":
        coords = {name: (d, values.numpy(), a) for name, (d, values, a) in state["grid"].items()}
        fold = state["fold"] and Fold(**{key: state["fold"][key] for key in SAVED_FOLD})
        return cls(grid=xr.Dataset(coords=coords), fold=fold, **{key: state[key] for key in SAVED})
