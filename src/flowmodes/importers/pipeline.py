"""The one path that every format takes: order, read, check, clean, cut and write."""

import importlib
import itertools
import shlex
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from flowmodes.data.store import open_zarr
from flowmodes.errors import FlowmodesError
from flowmodes.files import atomic, refuse_existing
from flowmodes.importers import piv, region
from flowmodes.importers.grid import Placement, align
from flowmodes.importers.names import listing, velocities
from flowmodes.importers.options import Options
from flowmodes.importers.record import (
    THREADS,
    TIME,
    TRAJECTORY,
    Attrs,
    Fields,
    Part,
    Snapshot,
    Space,
    reading,
)
from flowmodes.importers.resample import Interpolation, onto_grid
from flowmodes.importers.sources import find_files, protect
from flowmodes.importers.staggered import centring
from flowmodes.importers.summary import NOTES
from flowmodes.importers.timeline import Track, arrange, trajectories
from flowmodes.importers.writer import StoreWriter
from flowmodes.progress import progress_bar

_NOT_CARRIED = (NOTES, "coordinates")
_READ_AHEAD_BYTES = 2**25  # larger files are read one at a time
Piece = tuple[Path, Snapshot]  # the fields of one instant that share a file and their points


def _read(part: Part, indices: list[int], names: list[str]) -> Iterator[list[Piece]]:
    with reading(part.path):
        for snapshot in part.read(indices, names):
            yield [(part.path, piece) for piece in (snapshot, *snapshot.beside)]


def _snapshots(track: Track, threads: int) -> Generator[list[Piece]]:
    """A track's snapshots in order. With threads, a few files are parsed ahead."""
    runs = itertools.groupby(
        zip(track.part.tolist(), track.index.tolist(), strict=True), lambda p: p[0]
    )
    reads = (_read(track.parts[part], [i for _, i in run], track.names) for part, run in runs)
    if threads < 2 or track.parts[0].path.stat().st_size > _READ_AHEAD_BYTES:
        for read in reads:
            yield from read
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[list[list[Piece]]]] = deque()
        for read in reads:
            pending.append(pool.submit(list, read))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


class _Checker:
    """Holds every snapshot to the grid and the units of the first."""

    def __init__(self, path: Path, first: Snapshot) -> None:
        self.path, self.space = path, first.space
        self.attrs: Attrs = {}
        self._last = first.space, Placement(first.space)

    def __call__(self, path: Path, snapshot: Snapshot) -> Fields:
        if snapshot.space is not self._last[0]:
            placement = align(snapshot.space, self.space)
            if placement is None:
                raise FlowmodesError(
                    f"{path} has {snapshot.space}, but {self.path} has {self.space}. One of them "
                    "is truncated or on another grid: export it again, or leave it out."
                )
            self._last = snapshot.space, placement
        for name, attrs in snapshot.attrs.items():
            units = self.attrs.setdefault(name, attrs).get("units")
            if units and attrs.get("units", units) != units:
                raise FlowmodesError(
                    f"{path} gives {name} in {attrs['units']}, but earlier files in {units}. "
                    "Export them all in the same units."
                )
        return {name: self._last[1](values) for name, values in snapshot.fields.items()}


def _joiner(
    first: list[Piece], velocity: dict[str, str], periodic: list[str], options: Options
) -> tuple[Space, Callable[[list[Piece]], Fields]]:
    """The space that the pieces of a snapshot have in common, and how they get there."""
    spaces = {name: snapshot.space for _, snapshot in first for name in snapshot.fields}
    common = first[0][1].space
    odd = any(not align(s, common) or set(s.plane) != set(common.plane) for s in spaces.values())
    move = centring(spaces, velocity, periodic) if odd else None
    if not move and (apart := [piece for piece in first if not align(piece[1].space, common)]):
        (path, other), names = apart[0], first[0][1].fields
        raise FlowmodesError(
            f"{path} has {listing(other.fields)} on {other.space}, but {first[0][0]} has "
            f"{listing(names)} on {common}. Choose variables on one grid, as in "
            f"--vars {shlex.quote(','.join(names))}."
        )
    checks: dict[str, _Checker] = {}
    for piece in first:
        checks |= dict.fromkeys(piece[1].fields, _Checker(*(piece if move else first[0])))
    for note in move.notes if move else ():
        options.note(note)

    def join(row: list[Piece]) -> Fields:
        fields: Fields = {}
        for path, piece in row:
            fields |= checks[next(iter(piece.fields))](path, piece)
        if move and options.missing is not None:  # before a placeholder is mixed with values
            fields = {
                n: np.where(v == options.missing, np.nan, v) if n in velocity else v
                for n, v in fields.items()
            }
        return move(fields) if move else fields

    return move.space if move else common, join


class _Cleaner:
    """Applies --missing and --outliers, and counts what they change."""

    def __init__(self, space: Space, vector: list[str], options: Options) -> None:
        self.options, self.vector, self.counts = options, vector, Counter[str]()
        if options.outliers and len(space.shape) < 2:
            raise FlowmodesError(f"--outliers needs a grid of two or three axes, not {space}.")

    def __call__(self, fields: Fields) -> Fields:
        options = self.options
        for name, values in fields.items():
            if (infinite := np.isinf(values)).any():
                fields[name] = np.where(infinite, np.nan, values)
                self.counts["infinite values became missing"] += int(infinite.sum())
        if options.missing is not None:
            gaps = piv.placeholders([fields[name] for name in self.vector], options.missing)
            fields = {name: np.where(gaps, np.nan, values) for name, values in fields.items()}
            self.counts[f"vectors of {options.missing:g} became missing"] += int(gaps.sum())
        if options.outliers:
            components = [fields[name][None].copy() for name in self.vector]
            where, medians = piv.median_test(components)
            for name, component, median in zip(self.vector, components, medians, strict=True):
                component[where] = median
                fields[name] = component[0]
            self.counts["spurious vectors became their neighbours' median"] += len(where[0])
        return fields


def _cuts(space: Space, options: Options, sliced: bool) -> list[Placement | Interpolation]:
    """The steps from the files' space to the store's."""
    steps: list[Placement | Interpolation] = []
    if options.slice and not sliced:
        steps.append(region.nearest_plane(space, *options.slice))
        space = steps[-1].space
    bounds = {axis: span for axis, span in options.crop.items() if axis not in (TIME, TRAJECTORY)}
    turns, bounds = region.turned(space, bounds)
    steps += turns
    space = steps[-1].space if steps else space
    if options.grid:
        steps.append(onto_grid(space, options.grid, bounds))
    elif bounds:
        steps.append(region.crop(space, bounds))
    return steps


def _write(draft: Path, family: str, parts: list[Part], options: Options) -> None:
    tracks, times, time_attrs = arrange(parts, options)
    # pandas parses outside the GIL; the HDF5, NetCDF and VTK libraries are not thread-safe.
    threads = THREADS if family == "tables" else 1
    with ExitStack() as stack:
        streams = [stack.enter_context(closing(_snapshots(track, threads))) for track in tracks]
        rows = (list(itertools.chain(*row)) for row in zip(*streams, strict=True))
        first, source = next(rows), tracks[0].parts[0].attrs
        attrs = {name: own for _, snapshot in first for name, own in snapshot.attrs.items()}
        velocity = velocities(attrs, first[0][1].space.coords)
        whole, join = _joiner(first, velocity, region.listed(source, "periodic"), options)
        clean = _Cleaner(whole, list(velocity or attrs), options)
        cuts = _cuts(whole, options, sliced=family == "meshes")
        space = cuts[-1].space if cuts else whole

        writer = None
        # The bar shows only once an import has taken a second.
        bar = progress_bar("snapshot", len(times), unit=" snapshots", delay=1, leave=False)
        stack.callback(bar.close)
        for row in itertools.chain([first], rows):
            fields = clean(join(row))
            for cut in cuts:
                fields = {name: cut(values) for name, values in fields.items()}
            writer = writer or StoreWriter(
                draft, Snapshot(space, fields, attrs), times, time_attrs, velocity
            )
            writer.append(fields)
            bar.update()
    assert writer is not None
    if space.plane:
        plane = ", ".join(f"{axis} = {position:g}" for axis, position in space.plane.items())
        options.note(f"The points lie at {plane}.")
    changes = [f"{count:,} {change}." for change, count in clean.counts.items()]
    source = {k: v for k, v in source.items() if not k.startswith("_") and k not in _NOT_CARRIED}
    notes = options.notes + writer.notes + changes
    writer.finish(region.symmetries(source, whole, space) | ({NOTES: notes} if notes else {}))


def import_files(
    sources: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    overwrite: bool = False,
    **options: Any,
) -> xr.Dataset | dict[str, xr.Dataset]:
    """Turn files, folders or patterns into the Zarr store `out`, and return it, opened lazily.

    The options are those of `flowmodes import`, as text or as Python values: `vars=["u", "v"]`,
    `dims="time,y,x"`, `crop={"x": (0, 5)}`, `grid=(192, 96)`, `dt=5e-4`. Several trajectories
    become a store each, inside `out`, and are returned by their names.
    """
    parsed = Options.parse(options)
    target = Path(out).expanduser().resolve()
    sources = [sources] if isinstance(sources, str | Path) else sources
    family, paths = find_files(sources, target, parsed)
    refuse_existing(target, overwrite)
    parsed.refuse_unused(family)
    # Imported on use: the mesh libraries are an extra, and slow to load.
    reader = importlib.import_module(f"flowmodes.importers.{family}")
    scan: Callable[[list[Path], Options], list[Part]] = reader.scan
    with parsed.cleanup:
        runs = trajectories(scan(paths, parsed), parsed)
        draft = parsed.cleanup.enter_context(atomic(target))
        names = [f"{target.stem}_{number:0{len(str(max(runs)))}}" for number in runs]
        if len(runs) == 1:
            _write(draft, family, runs[min(runs)], parsed)
        else:
            zarr.create_group(draft)
            for name, parts in zip(names, runs.values(), strict=True):
                _write(draft / f"{name}.zarr", family, parts, parsed)
        # Something may have taken the name while the files were read.
        refuse_existing(target, overwrite)
        protect({}, target)
    if len(runs) == 1:
        return open_zarr(target)
    return {name: open_zarr(target / f"{name}.zarr") for name in names}
