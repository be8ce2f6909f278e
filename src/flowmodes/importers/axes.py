"""Working out which axis of an array is time, which are space and which holds components."""

import itertools
import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from flowmodes.errors import FlowmodesError
from flowmodes.importers.containers import Array
from flowmodes.importers.evidence import Evidence
from flowmodes.importers.names import axis_name, direction, is_time
from flowmodes.importers.record import COMPONENT, POINT, TIME, TRAJECTORY

# The meaning of each axis: TIME, COMPONENT, TRAJECTORY, POINT, a space axis, or "" for length 1.
Roles = tuple[str, ...]

_COMPONENTS = ("component", "components", "comp", "channel", "channels", "variable", "var", "c")
_RECORDS = ("nt", "ntime", "record", "records", "sample", "samples")
_RUNS = ("trajectory", "trajectories", "case", "run", "member", "ensemble", "realization")
_POINTS = ("point", "points", "npoints", "node", "nodes", "cell", "cells", "space")
_AROUND_SPACE: list[tuple[Roles, Roles]] = [
    ((TIME,), ()),
    ((TIME, COMPONENT), ()),
    ((TIME,), (COMPONENT,)),
    ((), (TIME,)),
    ((TRAJECTORY, TIME), ()),
    ((TRAJECTORY, TIME), (COMPONENT,)),
    ((), ()),
]


def role_of(name: str) -> str:
    if is_time(name) or name.lower() in _RECORDS:
        return TIME
    if name.lower() in _COMPONENTS:
        return COMPONENT
    if name.lower() in _RUNS:
        return TRAJECTORY
    if name.lower() in _POINTS:
        return POINT
    return axis_name(re.sub(r"(?i)^n_?(?=[xyz]$)", "", name)) or name


def in_space(roles: Roles) -> list[int]:
    return [a for a, role in enumerate(roles) if role not in (TIME, COMPONENT, TRAJECTORY, "")]


def _given(evidence: Evidence, name: str, array: Array) -> Roles:
    roles = tuple(map(role_of, evidence.options.dims))
    space = [roles[axis] for axis in in_space(roles)]
    if len(set(roles)) < len(roles) or not space:
        raise FlowmodesError("--dims must name each axis once, and at least one in space.")
    if len(roles) == len(array.shape):
        return roles
    if len(roles) == len(array.extent):
        rest = iter(roles)
        return tuple(next(rest) if size > 1 else "" for size in array.shape)
    # time,y,x for a matrix: its space axes are flattened into one.
    flat = tuple(dict.fromkeys(POINT if role in space else role for role in roles))
    lengths = evidence.options.shape or [coord.size for coord in evidence.coords.values()]
    if len(flat) == len(array.shape) and lengths:
        length = array.shape[flat.index(POINT)]
        if length == math.prod(lengths) or (length in lengths[1:2] and len(set(lengths)) == 1):
            return flat
    if len(roles) == len(array.shape) + 1 and TIME in roles and evidence.in_series:
        return tuple(role for role in roles if role != TIME)  # time runs across the files
    evidence.stop(
        f"--dims names {len(roles)} axes, but {name} has {len(array.shape)}",
        "Give one name for each axis; for a flattened grid add --shape NY,NX.",
    )


def _named(evidence: Evidence, array: Array) -> Roles | None:
    """The roles that a file's own axis names give, if they leave no doubt."""
    if not array.dims or not all(array.dims):
        return None
    if any(re.fullmatch(r"(phony_)?dim_?\d+", dim) for dim in array.dims):
        return None
    roles: list[str] = []
    unknown = []
    for dim in array.dims:
        along = [axis for axis, coord in evidence.coords.items() if coord.dims == (dim,)]
        across = [c for a, c in evidence.coords.items() if dim in c.dims and a in "xyz"]
        own = evidence.own(dim)
        role = role_of(dim)
        if evidence.time and evidence.time.dims == (dim,):
            role = TIME
        elif dim in evidence.labels and role not in (TIME, TRAJECTORY):
            role = COMPONENT
        elif len(along) > 1 and not axis_name(dim):
            role = POINT
        elif role == dim and not axis_name(dim) and role not in (TIME, COMPONENT, POINT):
            declared = str(own.attrs.get("axis", "")).lower() if own else ""
            if declared == "t":
                role = TIME
            elif len(along) == 1 and own is None:
                role = along[0]
            elif own is None and len(across) > 1:
                role = POINT
            elif not declared and array.shape[len(roles)] > 1:
                unknown += [dim] * (direction(dim) not in "xyz")
        roles.append(role)
    if TIME not in roles and not evidence.in_series:
        unknown += [dim for dim in array.dims if role_of(dim) == TRAJECTORY]
    # An axis called n or level may or may not be time, unless the file has its time elsewhere.
    if unknown and TIME not in roles and not (evidence.time and evidence.time.size == 1):
        if evidence.options.shape:
            return None
        ways = [tuple(TIME if dim == time else dim for dim in array.dims) for time in unknown[:2]]
        ways.insert(0 if evidence.in_series else 2, array.dims)
        evidence.stop(f"no axis of {array.dims} is named time", _suggestion(evidence, array, ways))
    if len({role for role in roles if role != POINT}) < len(roles) - roles.count(POINT):
        return tuple(r if r == TIME else d for r, d in zip(roles, array.dims, strict=True))
    return tuple(roles)


def _in_space(shape: tuple[int, ...], coords: dict[str, Array]) -> Iterator[dict[int, str]]:
    """Every way to give the coordinates axes of their lengths."""
    extents = [coord.extent for coord in coords.values()]
    if all(len(extent) == 1 for extent in extents):
        for axes in itertools.permutations(range(len(shape)), len(coords)):
            if [(shape[axis],) for axis in axes] == extents:
                yield dict(zip(axes, coords, strict=True))
        flat = {math.prod(extent[0] for extent in extents)} if len(coords) > 1 else set()
        flat |= {extents[0][0]} if len(coords) > 1 and len(set(extents)) == 1 else set()
    else:
        mesh = max(extents, key=len)
        runs = [range(start, start + len(mesh)) for start in range(len(shape) - len(mesh) + 1)]
        for wanted in (mesh, mesh[::-1]):
            if fits := [run for run in runs if tuple(shape[axis] for axis in run) == wanted]:
                yield from (dict.fromkeys(run, POINT) for run in fits)
                break
        flat = {math.prod(mesh)}
    yield from ({axis: POINT} for axis, size in enumerate(shape) if size in flat)


def _complete(
    evidence: Evidence, array: Array, space: dict[int, str], scalar: bool
) -> Iterator[Roles]:
    """Every way to make the axes that are left time and components."""
    stated = array.dims.index(TIME) if TIME in array.dims else None
    left = [axis for axis, size in enumerate(array.shape) if axis not in space and size > 1]
    instant = evidence.time is not None and evidence.time.size == 1 and evidence.in_series
    for names in itertools.permutations((TIME, COMPONENT), len(left)):
        rest = dict(zip(names, left, strict=True))
        if stated is not None and rest.get(TIME) != stated:
            continue
        if TIME in rest and (instant or min(space) < rest[TIME] < max(space)) and stated is None:
            continue
        if COMPONENT in rest and (scalar or array.shape[rest[COMPONENT]] > 3):
            continue
        if names == (COMPONENT,) and not evidence.in_series:
            continue
        roles = space | {axis: name for name, axis in rest.items()}
        yield tuple(roles.get(axis, "") for axis in range(len(array.shape)))


def _from_lengths(evidence: Evidence, array: Array, scalar: bool) -> list[Roles]:
    shape, coords = array.shape, evidence.coords
    if evidence.options.shape:
        points = math.prod(evidence.options.shape)
        spaces = [{axis: POINT} for axis, size in enumerate(shape) if size == points]
    elif coords:
        planar = {axis: coord for axis, coord in coords.items() if axis != "z"}
        spaces = list(_in_space(shape, coords)) or list(_in_space(shape, planar or coords))
    else:
        series = array.dims[:1] == (TIME,)
        image = shape[series:]
        # Each file or group holds one picture, not a long matrix of points × times.
        if (series or evidence.in_series) and len(image) == 2 and 3 < min(image) >= max(image) / 16:
            evidence.options.note("The snapshots have no coordinates; read as (y, x) (see --dims).")
            return [(TIME, "y", "x")[not series :]]
        return []
    found = [roles for space in spaces for roles in _complete(evidence, array, space, scalar)]
    steps = evidence.time.size if evidence.time else None
    timed = [roles for roles in found if TIME in roles and shape[roles.index(TIME)] == steps]
    if len(coords) == 1 and not evidence.options.shape:
        return timed  # the axis that is left could be y as well as time
    if not found and shape[1:2] == (steps,):  # runs lie before the time
        each = _from_lengths(evidence, replace(array, shape=shape[1:], dims=array.dims[1:]), scalar)
        return [(TRAJECTORY, *roles) for roles in each if roles[0] == TIME]
    return timed or found


def _usual_orders(evidence: Evidence, extent: tuple[int, ...]) -> Iterator[Roles]:
    """The common orders of axes that fit an array and the coordinates that it has."""
    lengths = {axis: c.size for axis, c in evidence.coords.items() if c.size in extent}
    for before, after in _AROUND_SPACE:
        count = len(extent) - len(before + after)
        for space in ("zyx"[-count:], "xyz"[:count]) if 0 < count <= 3 else ():
            sizes = dict(zip((*before, *space, *after), extent, strict=True))
            fits = all(sizes.get(axis, length) == length for axis, length in lengths.items())
            if fits and sizes.get(COMPONENT, 1) <= 9:
                yield tuple(sizes)
                break


def _suggestion(evidence: Evidence, array: Array, found: list[Roles]) -> str:
    ways = [way for way in found if way.count(POINT) < 2]
    ways = [way for way in ways if 0 < len(in_space(tuple(map(role_of, way)))) <= 3]
    ways = ways or list(_usual_orders(evidence, array.extent))
    if not ways:
        return "Name the axes in order with --dims, from time, z, y, x, component and trajectory."
    choices = " or ".join(f"--dims {shlex.quote(','.join(filter(None, way)))}" for way in ways[:4])
    flattened = ", or give --shape NY,NX for flattened snapshots" * (len(array.extent) <= 2)
    return f"Name the axes in order, as in {choices}{flattened}."


def find_roles(evidence: Evidence, name: str, array: Array, scalar: bool) -> Roles:
    """The roles of an array's axes. `scalar` says that it is one component of a vector."""
    if evidence.options.dims:
        return _given(evidence, name, array)
    named = _named(evidence, array)
    if named and not evidence.options.shape:
        return named
    found = list(dict.fromkeys(_from_lengths(evidence, array, scalar)))
    if len(found) == 1:
        return found[0]
    if evidence.options.shape and not found:
        evidence.stop(
            f"no axis of {name} holds the {math.prod(evidence.options.shape)} points of --shape",
            "Correct --shape, or name the axes with --dims.",
        )
    evidence.stop(f"the axes of {name} are ambiguous", _suggestion(evidence, array, found))


def roles_like(array: Array, lead: Array, roles: Roles) -> Roles | None:
    """The roles of an array on the same times and points as `lead`; None if it is not."""
    core = [axis for axis, role in enumerate(roles) if role != COMPONENT]
    if array.dims and lead.dims and all(array.dims + lead.dims):
        known = dict(zip(lead.dims, roles, strict=True))
        own = tuple(known.get(dim, role_of(dim)) for dim in array.dims)
        dims = [dim for dim, role in zip(array.dims, own, strict=True) if role != COMPONENT]
        if sorted(dims) != sorted(lead.dims[axis] for axis in core):
            return None
        sizes = dict(zip(lead.dims, lead.shape, strict=True))
        same = all(sizes.get(d, n) == n for d, n in zip(array.dims, array.shape, strict=True))
        return own if same and (roles.count(POINT) < 2 or array.dims == lead.dims) else None
    if array.shape == lead.shape:
        return roles
    shape, bare = tuple(lead.shape[axis] for axis in core), tuple(roles[axis] for axis in core)
    if array.shape == shape:
        return bare
    for axis in reversed(range(len(array.shape))):
        if array.shape[axis] <= 3 and array.shape[:axis] + array.shape[axis + 1 :] == shape:
            return (*bare[:axis], COMPONENT, *bare[axis:])
    return None
