"""The grid or points that an array's space axes stand for, flattened ones included."""

import math
import re
from collections.abc import Callable

import numpy as np

from flowmodes.data.store import CELL_SIZE
from flowmodes.importers.axes import Roles, in_space, role_of
from flowmodes.importers.containers import Array
from flowmodes.importers.evidence import Evidence
from flowmodes.importers.grid import Coords, Placement, Placer, from_axes
from flowmodes.importers.record import POINT, Attrs, Space

# The wrong order must be this much rougher than the right one for the values to decide.
_ROUGHER = 1.5
_STORAGE = re.compile(
    r"_.*|[A-Z_]+|valid_.*|actual_range|missing_value|scale_factor|add_offset|bounds|coordinates"
)


def _attrs(coords: dict[str, Array]) -> Attrs:
    """What describes each coordinate, without what tells how its file stored it."""
    return {
        axis: {key: value for key, value in coord.attrs.items() if not _STORAGE.fullmatch(key)}
        for axis, coord in coords.items()
    }


def _lines(coords: dict[str, Array]) -> Coords | None:
    """Each coordinate as a vector, also out of a meshgrid; None on a curved grid."""
    lines = {}
    for name, coord in coords.items():
        values = coord.values()
        spans = [np.ptp(values, axis=axis).max() for axis in range(values.ndim)]
        if sum(span > 1e-3 * max(spans) for span in spans) > 1:
            return None
        if max(spans) > 0:
            lines[name] = np.moveaxis(values, np.argmax(spans), -1)[(0,) * (values.ndim - 1)]
    return lines


def _roughness(field: np.ndarray) -> float:
    curvatures = (np.abs(np.diff(field, 2, axis=axis)) for axis in range(field.ndim))
    return sum(float(np.nansum(curvature)) / max(1, curvature.size) for curvature in curvatures)


class Geometry:
    """Finds the space of each file of an import, and remembers what holds for them all."""

    def __init__(self) -> None:
        self.placer = Placer()
        self.order: str | None = None

    def _find_order(
        self, evidence: Evidence, shape: list[int], flat: np.ndarray, matlab: bool
    ) -> str:
        """A flow is smooth in the right order and scrambled in the wrong one."""
        c, f = _roughness(flat.reshape(shape)), _roughness(flat.reshape(shape, order="F"))
        clear = max(c, f) > _ROUGHER * min(c, f) + 1e-9 * np.nanmax(np.abs(flat), initial=0)
        if not clear and (matlab or shape == shape[::-1]):
            evidence.stop(
                "the order of the flattened points is ambiguous",
                "Pass --order C if x varies fastest, or --order F if y does, as in MATLAB's u(:).",
            )
        order = "F" if clear and f < c else "C"
        reason = "the smoother field" if clear else "NumPy's order"
        evidence.options.note(f"Flattened points read with --order {order}, which gives {reason}.")
        return order

    def _unflattened(
        self, evidence: Evidence, size: int, sample: Callable[[], np.ndarray], matlab: bool
    ) -> Placement:
        options, attrs = evidence.options, _attrs(evidence.coords)
        lines = _lines(evidence.coords)
        if lines is None:
            order = options.order or ("F" if matlab else "C")
            points = {a: c.values().ravel(order) for a, c in evidence.coords.items()}  # type: ignore[arg-type]
            return self.placer(evidence.path, points, attrs)
        if not options.shape and math.prod(map(len, lines.values())) != size:
            lines.pop("z", None)
        lengths = list(options.shape or [len(line) for line in lines.values()][::-1])
        if math.prod(lengths) != size:
            evidence.stop(
                f"the positions of its {size} points are unknown",
                f"Give a --shape NY,NX with {size} points, or add arrays x and y.",
            )
        roles = tuple(map(role_of, options.dims))
        given = [roles[axis] for axis in in_space(roles) if roles[axis] != POINT]
        usual = list(lines)[::-1] if len(lines) == len(lengths) else list("zyx"[-len(lengths) :])
        names = given if options.shape and len(given) == len(lengths) else usual
        coords = {}
        for name, length in zip(names, lengths, strict=True):
            coords[name] = lines.get(name, np.arange(length, dtype=float))
            if len(coords[name]) != length:
                evidence.stop(
                    f"--shape gives {name} {length} points, but it has {len(coords[name])}",
                    "--shape is NY,NX.",
                )
        if self.order is None:
            plain = sum(length > 1 for length in lengths) < 2
            self.order = options.order or ("C" if plain else None)
            self.order = self.order or self._find_order(evidence, lengths, sample(), matlab)
        return from_axes(evidence.path, coords, attrs, self.order)

    def _at_points(self, evidence: Evidence, shape: tuple[int, ...]) -> Placement | None:
        """Coordinates that are given for every value: a meshgrid or a list of points."""
        extent = tuple(size for size in shape if size > 1)
        coords = {a: c for a, c in evidence.coords.items() if c.extent in (extent, extent[::-1])}
        if len(coords) < 2:
            return None
        points = {
            a: (c.values() if c.extent == extent else c.values().T) for a, c in coords.items()
        }
        points = {axis: values.ravel() for axis, values in points.items()}
        sizes = evidence.arrays.get(CELL_SIZE)
        if sizes and sizes.shape == shape:
            return Placement(Space(points, True, _attrs(coords), cell_size=sizes.values().ravel()))
        return self.placer(evidence.path, points, _attrs(coords))

    def place(
        self,
        evidence: Evidence,
        roles: Roles,
        sample: Callable[[], np.ndarray],
        matlab: bool,
        staggered: bool,
    ) -> Placement:
        """Where the values of one snapshot of the field lie. `sample` reads such a snapshot."""
        lead, axes = evidence.arrays[evidence.field], in_space(roles)
        shape = tuple(lead.shape[axis] for axis in axes)
        own = [evidence.own(lead.dims[axis]) if lead.dims else None for axis in axes]
        on_axes = all(coord and len(coord.shape) == 1 for coord in own) or any(
            axis not in "xyz" and len(c.extent) > 1 for axis, c in evidence.coords.items()
        )
        if (POINT in roles or not on_axes) and (placement := self._at_points(evidence, shape)):
            return placement
        if POINT in roles:
            return self._unflattened(evidence, math.prod(shape), sample, matlab)

        coords, found = {}, {}
        for axis, size, coord in zip(axes, shape, own, strict=True):
            name = roles[axis]
            if coord is None or coord.shape != (size,):
                coord = evidence.coords.get(name) or evidence.arrays.get(name)
            coords[name] = np.arange(size, dtype=float)
            if coord is None:
                continue
            found[name] = coord
            values = coord.values()
            if staggered and values.ndim > 1:
                values = (_lines({name: coord}) or {}).get(name, values)
            if values.shape == (size,):
                coords[name] = values
            elif staggered and values.shape == (size - 1,) != (1,):
                padded = np.pad(values, 1, "reflect", reflect_type="odd")
                coords[name] = (padded[1:] + padded[:-1]) / 2  # the faces around these centres
            elif values.ndim == 1 and values.size in shape and not staggered:
                evidence.stop(
                    f"{name} has {values.size} values, but the axis called {name} has {size}",
                    "Check the order of the names in --dims.",
                )
            elif values.shape == (size + 1,):
                coords[name] = (values[1:] + values[:-1]) / 2  # cell edges
            else:
                del found[name]
                evidence.options.note(f"{name} does not fit its axis, so points are numbered.")
        return from_axes(evidence.path, coords, _attrs(found))
