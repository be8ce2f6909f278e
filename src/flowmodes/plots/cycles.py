"""The field of a mode, or of a travelling wave, through one cycle."""

from typing import Unpack

import numpy as np
from matplotlib.figure import Figure

from flowmodes.checks import number, whole_number
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.frequency import phase_average
from flowmodes.metrics.sampling import numeric_time
from flowmodes.plots.cases import Cases
from flowmodes.plots.dynamics import peaks_by_case, spectral_series
from flowmodes.plots.geometry import Plane, Window
from flowmodes.plots.painting import Look
from flowmodes.plots.panels import draw_table, in_rows
from flowmodes.plots.results import Fitted, Modes, Results, chosen_modes, waves
from flowmodes.plots.spatial import decoded_panels, name_of
from flowmodes.plots.style import literal, styled


def leading_wave(run: Results, case: str | None = None) -> list[int]:
    """The first mode that has a peak frequency, with any partner; empty if none has one."""
    peaked = np.flatnonzero(np.isfinite(peaks_by_case(run)[Cases(run).chosen(case)]))
    partners = waves(run)["partner"].values
    return [int(n) for first in peaked[:1] for n in (first + 1, partners[first]) if n]


@styled()
def cycle(
    run: Fitted,
    variable: str | None = None,
    *,
    modes: Modes = None,
    steps: int = 6,
    period: float | None = None,
    case: str | None = None,
    plane: Plane = None,
    zoom: Window | None = None,
    **look: Unpack[Look],
) -> Figure:
    """The fluctuation of `modes` alone, at even steps through their phase-averaged cycle.

    By default those are the leading wave's, and the period is that of the first one's peak.
    """
    cases, steps = Cases(run), whole_number("steps", steps, 2, 48)
    numbers = chosen_modes((leading_wave(run, case) or 1) if modes is None else modes, run)
    name = cases.chosen(case)
    step, series = spectral_series(run.modes.isel(time=cases.parts[name]))[name]
    if period is None and np.isnan(period := 1 / peaks_by_case(run)[name][numbers[0] - 1]):
        raise FlowmodesError(f"Mode {numbers[0]} has no peak frequency. Give its cycle a `period`.")
    period = number("period", period, 2 * step, series.shape[-1] * step)
    latents = phase_average(series[:, 0], numbers[0] - 1, step / period, np.arange(steps) / steps)
    latents *= np.isin(run.modes["mode"].values, numbers)
    titles = [f"t/T = {index}/{steps}" if index else "t/T = 0" for index in range(steps)]
    panels = decoded_panels(run, latents, titles, variable, plane)
    table = in_rows(panels, 4 if steps % 3 or steps > 9 else 3)
    units = numeric_time(run.modes["time"]).attrs["units"]
    note = (
        f"mode{'s' * (len(numbers) > 1)} {' and '.join(map(str, numbers))} alone, phase-averaged "
        f"over {name or 'all snapshots'}, with T = {period:.4g} {units}"
    )
    note = literal(note.strip(), 200)
    return draw_table(table, name_of(table), plane=plane, zoom=zoom, note=note, **look)
