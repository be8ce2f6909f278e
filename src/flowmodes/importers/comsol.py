"""COMSOL's spreadsheets, which have a column for each variable and time: u (m/s) @ t=0.5."""

import re
from collections import Counter

from flowmodes.importers.names import NUMBER

_SETTING = rf"\w+={NUMBER}(?: m?s\b(?! [(@]))?"
_STAMP = re.compile(rf"@ (?:\d+: )?({_SETTING}(?:, ?{_SETTING})*)")
TIME = re.compile(rf"\b(?:t|Time)=({NUMBER})(?: m?s)?")
_GAPS = ' \t,;"'

# For each setting of a parametric sweep: the time and the columns of each snapshot.
Sweep = dict[str, list[tuple[float, list[int]]]]


def labels(line: str) -> tuple[str, ...]:
    """The names in a header, which are not quoted though they hold spaces and commas."""
    *pieces, _ = _STAMP.split(line.lstrip("%" + _GAPS))
    if not pieces:
        return ()
    axes = re.match(rf"(?i)(?:[xyzr][{_GAPS}]+(?=[^({_GAPS}]))*", pieces[0])
    assert axes
    pieces[0] = pieces[0][axes.end() :]
    pairs = zip(pieces[::2], pieces[1::2], strict=True)
    return (*re.findall(r"\w", axes[0]), *(f"{n.strip(_GAPS)} @ {stamp}" for n, stamp in pairs))


def snapshots(names: tuple[str, ...]) -> tuple[tuple[str, ...], Sweep]:
    """The labels of one snapshot, and the columns that hold each. No sweep without times."""
    shared: list[int] = []
    groups: dict[tuple[str, int], list[int]] = {}
    seen = Counter[str]()  # the header rounds the times, so one may come twice
    for index, name in enumerate(names):
        stamp = name.partition(" @ ")[2]
        if TIME.search(stamp):
            seen[name] += 1
            groups.setdefault((stamp, seen[name]), []).append(index)
        else:
            shared.append(index)
    bare = {tuple(names[i].partition(" @ ")[0] for i in shared + own) for own in groups.values()}
    if len(bare) != 1:
        return names, {}
    sweep: Sweep = {}
    for (stamp, _), own in groups.items():
        setting, time = TIME.sub("", stamp).strip(", "), float(TIME.findall(stamp)[0])
        sweep.setdefault(setting, []).append((time, shared + own))
    return bare.pop(), sweep
