"""Putting the snapshots of many files in time order."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flowmodes.errors import FlowmodesError
from flowmodes.importers.names import best_time, is_counter, letters, listing, split_unit
from flowmodes.importers.options import Options, matches
from flowmodes.importers.record import TRAJECTORY, Part, check_size
from flowmodes.importers.sources import as_number

_STEPS = ("dt", "deltat", "timestep", "timestepsize", "tstep")
_RATES = ("fs", "fps", "framerate", "samplerate", "samplingrate", "samplingfrequency")


def may_tell_time(name: str) -> bool:
    return letters(name) in _STEPS + _RATES


def stated_time(scalars: dict[str, float]) -> tuple[float | None, str]:
    """The time among the numbers of a header, and its unit. A T there is a title."""
    found = {split_unit(label)[0]: label for label in scalars}
    name = best_time(name for name in found if name != "T" and not is_counter(name))
    return (scalars[found[name]], split_unit(found[name])[1]) if name else (None, "")


def _offer_step(part: Part, options: Options) -> None:
    """A dt may be the solver's step or the gap between two laser pulses, so it is only offered."""
    for label, value in part.scalars.items():
        name, unit = split_unit(label)
        if may_tell_time(name) and 0 < value != 1 and not (is_counter(name) and value > 1):
            step = 1 / value if letters(name) in _RATES else value
            options.note(
                f"The files give {name} = {f'{value:g} {unit}'.strip()}. If that is from one "
                f"snapshot to the next, import with --dt {step:.9g}"
            )


@dataclass
class Track:
    """Some variables through time: for each snapshot, its file and its index in that file."""

    names: list[str]
    parts: list[Part]
    part: np.ndarray
    index: np.ndarray
    times: np.ndarray | None

    def take(self, picks: np.ndarray) -> "Track":
        times = None if self.times is None else self.times[picks]
        return Track(self.names, self.parts, self.part[picks], self.index[picks], times)


def _by_variables(parts: list[Part], options: Options) -> list[tuple[list[str], list[Part]]]:
    """Files with the same variables follow each other; files with others lie side by side."""
    available = list(dict.fromkeys(name for part in parts for name in part.names))
    for wanted in options.vars:
        if not matches(wanted, available):
            raise FlowmodesError(f"--vars: no variable '{wanted}' among {listing(available)}.")
    chosen = options.select(available)
    groups: dict[tuple[str, ...], list[Part]] = {}
    for part in parts:
        if names := tuple(name for name in chosen if name in part.names):
            groups.setdefault(names, []).append(part)
    owners: dict[str, tuple[str, ...]] = {}
    for names, members in groups.items():
        for name in names:
            # u in some files and U in the rest is one variable, spelled in two ways.
            if (other := owners.setdefault(name.lower(), names)) != names:
                raise FlowmodesError(
                    f"{members[0].path} holds {listing(names)}, but {groups[other][0].path} holds "
                    f"{listing(other)}. Choose variables that all files have with --vars."
                )
    if not groups:
        raise FlowmodesError(f"{parts[0].path} holds coordinates but no variable.")
    return [(list(names), members) for names, members in groups.items()]


def _in_units_of(part: Part, first: Part) -> np.ndarray:
    """A file's times. NetCDF files often count from their own first day."""
    assert part.times is not None
    own, target = part.time_attrs.get("units"), first.time_attrs.get("units")
    if own == target or not own or not target:
        return part.times
    if " since " not in own or " since " not in target:
        raise FlowmodesError(
            f"{part.path} gives time in {own}, but {first.path} in {target}. Use one unit."
        )
    from netCDF4 import date2num, num2date

    calendar = first.time_attrs.get("calendar", "standard")
    dates = num2date(part.times, own, calendar)
    return np.asarray(date2num(dates, target, calendar), dtype=float)


def _own_times(parts: list[Part], options: Options) -> np.ndarray | None:
    """The time of every snapshot, from the files or else from the names of their folders."""
    timeless = [part for part in parts if part.times is None or not np.isfinite(part.times).all()]
    if not timeless:
        times = [_in_units_of(part, parts[0]) for part in parts]
        # PIV software writes 0 in every file, and some solvers count from 0 in each.
        if len(parts) == 1 or len({values[0] for values in times}) > 1:
            joined = np.concatenate(times)
            return joined if len(joined) == 1 or np.ptp(joined) > 0 else None
        options.note("Every file starts at the same time, so their names give the order.")
    elif len(timeless) < len(parts) and options.dt is None:
        raise FlowmodesError(
            f"{timeless[0].path} lacks time values, which other files have. "
            "Leave it out, or pass --dt to go by the order of the names."
        )
    stated = [stated_time(part.scalars) for part in parts]
    stamps = {time for time, _ in stated}
    if None not in stamps and len({unit for _, unit in stated}) == 1:
        if len(stamps) == sum(part.count for part in parts) == len(parts):
            parts[0].time_attrs = {"units": stated[0][1]} if stated[0][1] else {}
            return np.array([time for time, _ in stated], float)
        if timeless and 1 < len(stamps) < len(parts):
            options.note("The times in the headers repeat, so the names give the order.")
    folders = [as_number(part.path.parent.name) for part in parts]
    if None not in folders and len(set(folders)) > 1 and all(part.count == 1 for part in parts):
        # Several files in each numbered folder are runs, not times, unless their names recur.
        numbered = len(set(folders)) < len(parts) and re.search(r"\d$", parts[0].path.stem)
        if not numbered:
            return np.array(folders)
    stems = [as_number(part.path.stem) for part in parts]
    if None not in stems and len(set(stems)) == sum(part.count for part in parts) > 1:
        return np.array(stems)
    return None


def _refuse_odd_names(parts: list[Part]) -> None:
    """A mean.dat among numbered snapshots has no place in their order."""
    if len({part.path.parent for part in parts}) > 1:
        return
    odd = [part.path for part in parts if not re.search(r"\d", part.path.stem)]
    if odd and len(parts) - len(odd) > 1:
        raise FlowmodesError(
            f"{odd[0]} has no number, unlike the other files, so its place in time is unknown. "
            "Rename it, or leave it out with a pattern such as '*[0-9].*'."
        )


def _track(names: list[str], parts: list[Part], options: Options) -> Track:
    counts = [part.count for part in parts]
    check_size(parts[0].path, 1, sum(counts))
    index = np.concatenate([np.arange(count) for count in counts])
    times = _own_times(parts, options)
    track = Track(names, parts, np.repeat(np.arange(len(parts)), counts), index, times)
    if times is None:
        _refuse_odd_names(parts)
        return track
    order = np.argsort(times, kind="stable")
    repeats = np.flatnonzero(np.diff(times[order]) == 0)
    if not len(repeats):
        return track.take(order)
    if options.repeated:
        return track.take(np.delete(order, repeats + (options.repeated == "first")))
    if options.dt is not None:
        return Track(names, parts, track.part, index, None)
    one, other = order[repeats[0]], order[repeats[0] + 1]
    raise FlowmodesError(
        f"Time {times[one]:g} is in {parts[track.part[one]].path} and again in "
        f"{parts[track.part[other]].path}. Keep one snapshot for each time with --repeated last, "
        "or all of them, in the order of the names, with --dt."
    )


def _require_same_times(track: Track, first: Track) -> None:
    ours, theirs = listing(track.names, 3), listing(first.names, 3)
    if len(track.part) != len(first.part):
        raise FlowmodesError(
            f"{ours} has {len(track.part)} snapshots (from {track.parts[0].path}), but {theirs} "
            f"has {len(first.part)} (from {first.parts[0].path}). Add the missing files, or "
            "choose variables with --vars."
        )
    if track.times is None or first.times is None:
        return
    step = np.diff(first.times).min() if len(first.times) > 1 else abs(first.times[0])
    if len(apart := np.flatnonzero(np.abs(track.times - first.times) > 0.01 * step)):
        raise FlowmodesError(
            f"{track.parts[track.part[apart[0]]].path} has {ours} at time "
            f"{track.times[apart[0]]:g}, where {theirs} is at {first.times[apart[0]]:g}. "
            "Choose variables that share their times with --vars."
        )


def _follow_on(files: list[Part]) -> bool:
    """Whether files continue each other in time, rather than hold further runs."""
    if any(part.times is None for part in files):
        return all(part.count == 1 for part in files)
    spans = sorted(_in_units_of(part, files[0])[[0, -1]].tolist() for part in files)
    return bool((np.diff(np.ravel(spans)) >= 0).all())


def trajectories(parts: list[Part], options: Options) -> dict[int, list[Part]]:
    """The parts of each run, by its number."""
    runs = [parts]
    if any(part.trajectory is not None for part in parts):
        files: dict[tuple[str, ...], dict[Path, Part]] = {}  # for each set of variables
        for part in parts:
            files.setdefault(tuple(part.names), {}).setdefault(part.path, part)
        numbers = {path: number for group in files.values() for number, path in enumerate(group)}
        joined = _follow_on([*max(files.values(), key=len).values()])
        keyed: dict[tuple[int, int], list[Part]] = {}
        for part in parts:
            key = 0 if joined else numbers[part.path], part.trajectory or 0
            keyed.setdefault(key, []).append(part)
        runs = list(keyed.values())
    low, high = options.crop.get(TRAJECTORY, (0, np.inf))
    if not (kept := {number: run for number, run in enumerate(runs) if low <= number <= high}):
        raise FlowmodesError(f"--crop leaves no trajectory: they run from 0 to {len(runs) - 1}.")
    return kept


def arrange(parts: list[Part], options: Options) -> tuple[list[Track], np.ndarray, dict[str, str]]:
    """Order, crop and thin the record. Returns its tracks, its times and their attributes."""
    tracks = [_track(names, members, options) for names, members in _by_variables(parts, options)]
    first = next((track for track in tracks if track.times is not None), tracks[0])
    for track in tracks:
        _require_same_times(track, first)
    times, attrs = first.times, first.parts[0].time_attrs
    if options.dt is not None:
        step, unit = options.dt
        times, attrs = np.arange(len(first.part)) * step, {"units": unit} if unit else {}
    elif times is None:
        times, attrs = np.arange(len(first.part)), {"long_name": "snapshot number"}
    if options.dt is None and "units" not in attrs and not (times % 1).any():
        _offer_step(first.parts[0], options)

    low, high = options.crop.get("time", (-np.inf, np.inf))
    slack = 1e-3 * np.diff(times).min() if len(times) > 1 else 0
    picks = np.flatnonzero((times >= low - slack) & (times <= high + slack))[:: options.every]
    if not len(picks):
        raise FlowmodesError(
            f"--crop leaves no snapshot: time runs from {times[0]:g} to {times[-1]:g}."
        )
    return [track.take(picks) for track in tracks], times[picks], attrs
