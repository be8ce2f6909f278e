"""Which of its declared symmetries a record really has."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flowmodes.data.grid import is_symmetric, is_uniform
from flowmodes.data.invariance import Axes, Statistics, settle_signs
from flowmodes.data.probe import Probe
from flowmodes.data.symmetry import Symmetries
from flowmodes.data.variables import DIRECTIONS
from flowmodes.errors import FlowmodesError

# This share of the points may differ, as where a solid's edge is rounded to the grid.
STRAY_POINTS = 0.02


class _Judge:
    def __init__(self, probe: Probe, sizes: np.ndarray, used: dict[str, Any]) -> None:
        self.layout, self.augment, self.sizes, self.used = probe.layout, probe.augment, sizes, used
        self.all_heights = self.values = probe.values()
        if fold := self.layout.fold:
            self.values = self.all_heights.take(probe.rows, self._dim(fold.axis))
        self.odd: dict[str, dict[str, float]] = {}

    def _dim(self, axis: str) -> int:
        return self.layout.axes.index(axis) - len(self.layout.axes)

    def _dims(self, axes: Sequence[str], without: str) -> Axes:
        return tuple(self._dim(axis) for axis in axes if axis != without)

    def _holds(self, symmetry: str, axis: str, objection: str | None) -> bool:
        if objection:
            self.used["left_out"].append({"symmetry": symmetry, "axis": axis, "reason": objection})
        return not objection

    def _changes(self, values: np.ndarray, axis: str, mirror: bool) -> bool:
        """Whether a mirror, or else a shift, changes `values` (channel, *features)."""
        if axis not in self.layout.feature_axes:
            return False
        dim, values = 1 + self.layout.feature_axes.index(axis), values.astype(float)
        other = np.flip(values, dim) if mirror else np.median(values, dim, keepdims=True)
        differs = np.abs(values - other) > 0.2 * np.maximum(values, other)
        return bool(differs.mean() > STRAY_POINTS)

    def _against_shifts(self, axis: str, others: Sequence[str]) -> str | None:
        """Why the flow is not homogeneous along `axis`, if it is not."""
        if self._changes(self.sizes > 0, axis, mirror=False):
            return "the solids vary along it"
        presumed = axis in self.layout.sample_axes
        for name, values in zip(self.layout.variables, self.values, strict=True):
            for pooled in {(), self._dims(others, axis)}:
                if Statistics(values, pooled, presumed).varies_along(self._dim(axis)):
                    return f"the statistics of {name} vary along it"
        return None

    def _against_mirror(self, axis: str, folding: bool = False) -> str | None:
        """Why a mirror across `axis` is no symmetry. If it is one, this notes its signs."""
        layout, dim, pooled = self.layout, self._dim(axis), self._dims(self.used["averaged"], axis)
        values = self.all_heights if folding else self.values
        found = [Statistics(each, pooled, presumed=folding) for each in values]
        images, usual = [each.images(dim) for each in found], layout.signs(axis).tolist()
        # A velocity along one of a sample's own axes has no choice of sign.
        bound = [a.lower() for a in (axis, *layout.feature_axes) if axis.lower() in DIRECTIONS]
        for c, name in enumerate(layout.variables):
            if layout.components.get(name) in bound:
                images[c] = {usual[c]: 0.0} if images[c].get(usual[c]) == 0 else {}
            if not images[c]:
                return f"the statistics of {name} differ between the two sides"
        signs = settle_signs(found, dim, [list(each) for each in images], usual)
        self.odd[axis] = {n: images[c][-1] for c, n in enumerate(layout.variables) if signs[c] < 0}
        return None

    def homogeneous_axes(self) -> None:
        layout = self.layout
        periodic = [axis for axis in layout.feature_axes if axis in layout.periodic]
        candidates = [axis for axis in layout.axes if axis in (*periodic, *layout.sample_axes)]
        for axis in candidates:
            symmetry = "profiles" if axis in layout.sample_axes else "periodic"
            if self._holds(symmetry, axis, self._against_shifts(axis, candidates)):
                self.used["averaged"].append(axis)
        for axis in periodic if "periodic" in self.augment else []:
            points = layout.grid[axis].values
            even = is_uniform(points) and not self._changes(self.sizes, axis, mirror=False)
            objection = None if even else "its cells are uneven"
            if axis in self.used["averaged"] and self._holds("shift", axis, objection):
                self.used["shifted"].append(axis)

    def walls(self) -> None:
        layout, axis = self.layout, self.layout.wall_axis
        if layout.fold and len(layout.fold.walls) == 2:
            if self._holds("walls", axis, self._against_mirror(axis, folding=True)):
                self.used["walls"] = "folded"
        elif not layout.fold and len(layout.walls) == 2 and axis in layout.axes:
            objection: str | None = "the grid or the solids differ between the two sides"
            centred = is_symmetric(layout.grid[axis].values, sum(layout.walls) / 2)
            if centred and not self._changes(self.sizes > 0, axis, mirror=True):
                objection = self._against_mirror(axis)
            if self._holds("walls", axis, objection):
                self.used["walls"] = "averaged"

    def mirrors(self) -> None:
        layout = self.layout
        for axis in layout.mirror if "mirror" in self.augment else []:
            if layout.fold and axis == layout.fold.axis:
                continue  # folding has already laid the two halves over each other
            uneven = layout.is_scattered or not is_symmetric(layout.grid[axis].values)
            if axis in layout.feature_axes and (uneven or self._changes(self.sizes, axis, True)):
                raise FlowmodesError(
                    f"The grid or the solids do not share the declared symmetries: {axis} is no "
                    "mirror axis. Correct data.mirror, or set 'data.augment=[]'."
                )
            if self._holds("mirror", axis, self._against_mirror(axis)):
                self.used["mirrored"].append(axis)


def judge(probe: Probe, sizes: np.ndarray) -> Symmetries:
    """The symmetries to use, with a layout that holds each variable's sign under each mirror.

    `sizes` (channel, *features) are those of the cells, and 0 at masked points.
    """
    used: dict[str, Any] = {key: [] for key in ("averaged", "shifted", "mirrored", "left_out")}
    used["walls"] = None
    if not probe.blocks:
        return Symmetries(probe.layout, used)
    checks = _Judge(probe, sizes, used)
    checks.homogeneous_axes()
    checks.walls()
    checks.mirrors()
    return Symmetries(replace(probe.layout, odd=checks.odd), used)
