"""Choosing the fields among a file's arrays."""

import re
import shlex
from dataclasses import dataclass, field, replace

import numpy as np

from flowmodes.data.store import CELL_SIZE
from flowmodes.errors import FlowmodesError
from flowmodes.importers import piv
from flowmodes.importers.axes import Roles, find_roles, in_space, roles_like
from flowmodes.importers.containers import Array
from flowmodes.importers.evidence import Evidence
from flowmodes.importers.names import axis_name, components, direction, is_time, listing, velocities
from flowmodes.importers.options import matches
from flowmodes.importers.record import COMPONENT, POINT, check_size


@dataclass
class Layout:
    """The fields of one file that lie on the same points."""

    roles: dict[str, Roles]  # for each array; the first one leads
    fields: dict[str, tuple[str, int]] = field(default_factory=dict)  # its array and component
    marks: dict[str, piv.Mark] = field(default_factory=dict)  # the arrays that flag bad vectors

    @property
    def lead(self) -> str:
        return next(iter(self.roles))


def is_coordinate(name: str, evidence: Evidence) -> bool:
    array = evidence.arrays[name]
    if array.dims == (name,) or name == CELL_SIZE or (is_time(name) and len(array.extent) <= 1):
        return True
    # A file may hold an axis twice, as the vector x and the meshgrid X.
    return axis_name(name) in evidence.coords or name in evidence.names.values()


def _field_names(evidence: Evidence, name: str, roles: Roles) -> list[str]:
    if COMPONENT not in roles:
        return [name]
    array, axis = evidence.arrays[name], roles.index(COMPONENT)
    if labels := evidence.labels.get(array.dims[axis]) if array.dims else None:
        return [f"{name}_{label}" if axis_name(label) else label for label in labels]
    space = [direction(roles[a]) for a in in_space(roles) if array.shape[a] > 1]
    return components(name, array.shape[axis], evidence.coords if POINT in space else space)


def _staggered(array: Array, lead: Array, roles: Roles) -> bool:
    """Whether an array may lie half a cell from the lead. Its coordinates then have the say."""
    if len(array.shape) != len(roles) or POINT in roles:
        return False
    slack = np.isin(range(len(roles)), in_space(roles))
    return bool((np.abs(np.subtract(array.shape, lead.shape)) <= slack).all())


def _cells_and_faces(lead: Array, velocity: list[Array]) -> list[tuple[int, ...]]:
    """The two shapes, where components on unnamed axes have one face more than there are cells."""
    shapes = [array.shape for array in (lead, *velocity) if len(array.shape) == len(lead.shape)]
    if all(lead.dims or [""]) or np.ptp(shapes, axis=0).max() > 1:
        shapes = [lead.shape]
    return [tuple(pick(shapes, axis=0).tolist()) for pick in (np.min, np.max)]


def _along_meshgrids(evidence: Evidence, roles: Roles, shape: tuple[int, ...]) -> Roles:
    """Name each axis that meshgrids span by the one that varies along it."""
    spanned, named = [axis for axis, role in enumerate(roles) if role == POINT], list(roles)
    for name, coord in evidence.coords.items():
        values = coord.values()
        values = values if values.shape == tuple(shape[axis] for axis in spanned) else values.T
        named[spanned[np.argmax([np.ptp(values, a).max() for a in range(values.ndim)])]] = name
    return tuple(named)


def _asked(evidence: Evidence, arrays: dict[str, Array]) -> list[str]:
    whole = [re.sub(r"_[xyz\d]$", "", wanted) for wanted in evidence.options.vars]
    return evidence.options.select(arrays) or [n for w in whole for n in matches(w, list(arrays))]


def select(evidence: Evidence) -> list[Layout]:
    """The arrays that share the velocity's times and cells; none if --vars wants none."""
    options, every = evidence.options, evidence.arrays
    arrays = {n: a for n, a in every.items() if a.size > 1 and not is_coordinate(n, evidence)}
    if options.vars:
        if not (asked := _asked(evidence, arrays)) and not evidence.labels:
            return []
        arrays = {name: arrays[name] for name in asked} or arrays
    else:
        arrays = {name: array for name, array in arrays.items() if not piv.mark(name)}
    if not arrays:
        evidence.stop("there is no field of numbers", "Export it again, or leave it out.")

    largest = max(array.size for array in arrays.values())
    large = {name: array.attrs for name, array in arrays.items() if array.size * 10 >= largest}
    velocity = list(velocities(large))
    name = max(velocity or large, key=lambda name: arrays[name].size)
    lead, evidence = arrays[name], evidence.about(name)
    check_size(f"{evidence.path}: {name}", lead.size // max(lead.shape))
    if lead.flaw:
        raise FlowmodesError(lead.flaw)
    cells, faces = _cells_and_faces(lead, [arrays[component] for component in velocity])
    lengths = {size for coord in evidence.coords.values() for size in coord.extent}
    shape = cells if lengths <= set(cells) else faces  # whichever the coordinates give
    roles = find_roles(evidence, name, replace(lead, shape=shape), scalar=len(velocity) > 1)
    if cells != faces and roles.count(POINT) == len(evidence.coords) > 1:
        roles = _along_meshgrids(evidence, roles, shape)
    layouts, others = [Layout({name: roles})], []
    dims = {dim for component in velocity for dim in arrays[component].dims}
    dims |= {dim.removesuffix("_stag") + end for dim in dims for end in ("", "_stag")}  # WRF

    def join(other: str, layout: Layout) -> bool:
        mine, theirs = evidence.about(other), evidence.about(layout.lead)
        like = roles_like(every[other], every[layout.lead], layout.roles[layout.lead])
        if like and mine.affixed in ({}, theirs.affixed):
            layout.roles[other] = like
        return other in layout.roles

    for other, array in arrays.items():
        if is_coordinate(other, evidence) or any(join(other, layout) for layout in layouts):
            continue
        needed = bool(options.vars) or (other in velocity and len(array.shape) == len(lead.shape))
        named = all(array.dims or [""])
        on_cells = set(array.dims) <= dims if named else array.shape == cells
        if _staggered(array, lead, roles) and (needed or on_cells):
            own = find_roles(evidence.about(other), other, array, True) if named else roles
            layouts.append(Layout({other: own}))
        elif needed:
            evidence.stop(
                f"{other} is not on the same times and points as {name}",
                f"Choose variables that are, as in --vars {shlex.quote(name)}.",
            )
        elif len(array.extent) > 1 and not (is_time(other) and other != "T"):
            others.append(f"{other} {array.shape}")
    if others:
        options.note(f"Left out, as not on the times and points of {name}: {listing(others, 6)}.")

    for layout in layouts:
        for key, own in layout.roles.items():
            names = _field_names(evidence, key, own)
            layout.fields |= {field: (key, component) for component, field in enumerate(names)}
        for key in every:
            if key not in layout.roles and (bad := piv.mark(key)) and join(key, layout):
                layout.marks[key] = bad
    return layouts
