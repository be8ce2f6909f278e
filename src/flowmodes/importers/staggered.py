"""Moving the fields of a staggered grid to its cell centres."""

from dataclasses import dataclass

import numpy as np

from flowmodes.importers.grid import TOLERANCE, spacing
from flowmodes.importers.names import direction
from flowmodes.importers.record import Fields, Space


@dataclass(frozen=True)
class Faces:
    """Along one axis, the two faces around each centre."""

    lower: np.ndarray
    upper: np.ndarray
    share: np.ndarray  # of the upper one
    known: np.ndarray  # False for a centre beyond the last face

    def sides(self, values: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        return values.take(self.lower, axis), values.take(self.upper, axis)

    def mix(self, lower: np.ndarray, upper: np.ndarray, axis: int) -> np.ndarray:
        share = self.share.reshape(-1, *[1] * (lower.ndim - axis - 1)).astype(lower.dtype)
        return lower + share * (upper - lower)


def _numbered(*axes: np.ndarray) -> bool:
    return all(np.array_equal(values, np.arange(len(values))) for values in axes)


def _faces(own: np.ndarray, centres: np.ndarray, periodic: bool) -> Faces | None:
    """None unless the points `own` lie about midway between the centres."""
    count, index = len(own), np.arange(len(own))
    if abs(count - len(centres)) > 1 or count < 2:
        return None
    if _numbered(own, centres):
        own = own + (len(centres) - count) / 2
    elif periodic and count == len(centres):
        index = np.arange(-1, count + 1)
        own = own[index % count] + index // count * np.ptp(own) * count / (count - 1)
    place = np.interp(centres, own, index).round(6)
    lower, known = np.floor(place).astype(int), (own[0] <= centres) & (centres <= own[-1])
    share = place - lower
    # Only at an end may a centre lie on a face, as PALM's lowest level does.
    if not (share.any() and share[1:-1].all()) or (abs(share[share > 0] - 0.5) > 0.3).any():
        return None
    if count == len(centres) + 1 and share.all():
        share = np.full(len(share), 0.5)
    return Faces(lower % count, (lower + (share > 0)) % count, share, known)


def _beside(solid: np.ndarray, axis: int, side: int) -> np.ndarray:
    """The cells whose neighbour on that side is solid."""
    moved = np.roll(solid, -side, axis)
    np.moveaxis(moved, axis, 0)[0 if side < 0 else -1] = False
    return moved


@dataclass
class Centring:
    space: Space
    moves: dict[str, dict[int, Faces]]  # for each field, the axes along which it is on faces
    normal: dict[str, int]  # the velocity components that cross their faces, and that axis
    keep: tuple[slice, ...]
    notes: list[str]

    def __call__(self, fields: Fields) -> Fields:
        fields = dict(fields)
        for name, moves in self.moves.items():
            for axis, faces in moves.items():
                if axis != self.normal.get(name):
                    fields[name] = faces.mix(*faces.sides(fields[name], axis), axis)
        sides = {n: self.moves[n][axis].sides(fields[n], axis) for n, axis in self.normal.items()}
        every = [side for pair in sides.values() for side in pair]
        gaps = np.logical_or.reduce([np.isnan(side) for side in every])
        if gaps.any():
            # Solvers blank a wall with its solid. The fluid beside it has no flow through it.
            solid = gaps & np.logical_and.reduce([~(np.abs(side) > 0) for side in every])
            for name, pair in sides.items():
                for side, values in zip((-1, 1), pair, strict=True):
                    values[np.isnan(values) & _beside(solid, self.normal[name], side)] = 0
            gaps = np.logical_or.reduce([solid, *map(np.isnan, every)])
        for name, axis in self.normal.items():
            fields[name] = np.where(gaps, np.nan, self.moves[name][axis].mix(*sides[name], axis))
        return {name: values[self.keep] for name, values in fields.items()}


def centring(
    spaces: dict[str, Space], velocity: dict[str, str], periodic: list[str]
) -> Centring | None:
    """How fields on these spaces reach the cell centres; None if the grid is not staggered."""
    first = next(iter(spaces.values()))
    count = len(first.coords)
    for space in spaces.values():
        elsewhere = any(first.plane.get(axis, at) != at for axis, at in space.plane.items())
        if space.scattered or len(space.coords) != count or elsewhere:
            return None
    moves: dict[str, dict[int, Faces]] = {name: {} for name in spaces}
    normal: dict[str, int] = {}
    coords, attrs, keep, notes = {}, {}, [], []
    apart = {name for name, space in spaces.items() if space.plane != first.plane}
    for axis in range(count):
        lines = {name: [*space.coords.items()][axis] for name, space in spaces.items()}
        letters = {direction(dim) for dim, _ in lines.values()} & {*"xyz"}
        if len(letters) > 1:
            return None
        along = min(letters, default="zyx"[axis - count])
        # A component lies on the faces that it crosses, so the others show the centres.
        guide = min(
            lines, key=lambda n: (velocity.get(n) == along, len(lines[n][1]), n in velocity)
        )
        (centre, centres), known = lines[guide], np.ones(len(lines[guide][1]), bool)
        for name, (dim, own) in lines.items():
            offset = np.abs(own - centres) if len(own) == len(centres) else np.inf
            if np.all(offset <= TOLERANCE * spacing(centres)) and dim == centre:
                continue
            if faces := _faces(own, centres, along in periodic or centre in periodic):
                moves[name][axis], known = faces, known & faces.known
                normal |= {name: axis} if velocity.get(name) == along else {}
            elif dim != centre and np.all(offset < spacing(centres)) and not _numbered(own):
                apart |= {name} if np.any(offset) else set()  # sections with nothing in between
            else:
                return None
        title = along if letters else centre
        coords[title], attrs[title] = centres[known], spaces[guide].attrs.get(centre, {})
        keep.append(slice(known.argmax(), known.argmax() + known.sum()))
        if not known.all():
            notes.append(
                f"Left out {(~known).sum()} of the cells along {title}, for lack of a face."
            )
    if moved := [name for name in moves if moves[name]]:
        names = ", ".join(moved)
        notes.insert(0, f"The grid is staggered: {names} were interpolated to the cell centres.")
    if apart:
        notes.append(f"Kept at their own levels, off the cell centres: {', '.join(sorted(apart))}.")
    space = Space(coords, attrs=attrs, plane={direction(a): at for a, at in first.plane.items()})
    return Centring(space, moves, normal, tuple(keep), notes)
