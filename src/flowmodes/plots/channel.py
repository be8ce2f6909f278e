"""Wu and He's figures of wall-normal profiles. `modes` is `run.modes` of a POD or ICA run.

Lengths are in wall units where the run knows Re_τ. `variable` defaults to the streamwise velocity.
"""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from flowmodes.errors import FlowmodesError
from flowmodes.plots.results import Modes, Saved, chosen_modes, spread
from flowmodes.plots.style import (
    BLACK,
    BLUE,
    COLOURS,
    DIVERGING,
    GREEN,
    GREY,
    RED,
    WIDTH,
    StyledFigure,
    label,
    literal,
    log_ticks,
    plain_subplots,
    styled,
)

SELF_SIMILAR_MODES = 7
HEADROOM = 0.3  # of an axis, for its legend


def _panels(columns: int, rows: int = 1) -> tuple[Figure, np.ndarray]:
    width = WIDTH if columns > 1 else WIDTH / 1.8
    return plain_subplots(rows, columns, height=2.55 * rows, width=width)


def _statistic(modes: xr.Dataset, name: str, variable: str | None = None) -> xr.DataArray:
    if name not in modes:
        raise FlowmodesError(f"The run has no {name}. Fit data=channel_profiles with model=ica.")
    if variable in (None, modes[name].attrs.get("variable")):
        return modes[name]
    if f"{name}_{variable}" not in modes:
        raise FlowmodesError(f"The run's variables are {', '.join(modes.attrs['variables'])}.")
    return modes[f"{name}_{variable}"]


def leading_variable(modes: xr.Dataset) -> str:
    return _statistic(modes, "second_moment_data").attrs["variable"]


def _length(modes: xr.Dataset, name: str, text: str) -> tuple[np.ndarray, str]:
    """A length's values and its axis label."""
    if f"{name}_plus" in modes.variables:
        return modes[f"{name}_plus"].values, f"{text}⁺"
    return modes[name].values, label(modes[name], text)


def _distance(modes: xr.Dataset) -> tuple[np.ndarray, str]:
    axis = str(_statistic(modes, "error_percent").dims[0])
    return _length(modes, "y" if "y_plus" in modes.coords else axis, axis)


def _logarithmic(axes: Axes, *which: str) -> None:
    for name in which:
        axes.set(**{f"{name}scale": "log"})
        log_ticks(getattr(axes, f"{name}axis"), 6)


def _finish(axes: Axes, title: str, across: str, up: str, columns: int = 0) -> None:
    axes.set(title=title, xlabel=across, ylabel=up)
    if columns:
        low, high = axes.get_ylim()
        axes.set_ylim(low, high + HEADROOM * (high - low))
        axes.legend(loc="upper center", ncols=columns, columnspacing=1, handlelength=1.8)


def _against_distance(
    axes: Axes, modes: xr.Dataset, title: str, up: str, columns: int, log: bool = True
) -> None:
    axes.axhline(0, color=GREY, linewidth=0.4, zorder=0)
    axes.set_xmargin(0)
    _finish(axes, title, _distance(modes)[1], up, columns)
    if log:
        _logarithmic(axes, "x")


def checked_numbers(modes: xr.Dataset, given: Modes, default: Modes) -> list[int]:
    return chosen_modes(default if given is None else given, Saved(modes, {}))


def streak_mode(modes: xr.Dataset) -> int:
    return int(_statistic(modes, "is_streak").values.argmax()) + 1


@styled()
def mode_profiles(modes: xr.Dataset, numbers: Modes = None) -> Figure:
    """Some POD modes and some ICA modes (Figure 1), with a row for each variable."""
    variables, y = modes.attrs["variables"], _distance(modes)[0]
    kinds = {"POD": ("pod_mode", spread(modes["pod_mode"].values[:9].tolist(), 4))}
    if "stability" in modes:
        from_streak = modes["mode"].values[streak_mode(modes) - 1 :].tolist()
        kinds["ICA"] = "mode", checked_numbers(modes, numbers, spread(from_streak, 7))
    figure, axes = _panels(len(kinds), len(variables))
    for row, variable in zip(axes, variables, strict=True):
        for each, (title, (dim, chosen)) in zip(row, kinds.items(), strict=True):
            profiles = modes[f"{dim}_{variable}"]
            for index, number in enumerate(chosen):
                dashes = "-" if index < 4 else "--"
                each.plot(y, profiles.sel({dim: number}), linestyle=dashes, label=str(number))
            up = label(profiles, variable)
            _against_distance(each, modes, f"{title} modes", up, 4, log=False)
    return figure


@styled()
def sizes(modes: xr.Dataset) -> Figure:
    """Size against height, of the POD modes and of the ICA modes (Figure 3)."""
    kinds = {"POD": "pod_"} | ({"ICA": ""} if "stability" in modes else {})
    figure, axes = _panels(len(kinds))
    top = _distance(modes)[0][-1]
    for each, (title, prefix) in zip(axes[0], kinds.items(), strict=True):
        height, across = _length(modes, f"{prefix}height", "height γ")
        size, up = _length(modes, f"{prefix}size", "size d")
        each.plot(height, size, "o", color=BLACK, markerfacecolor="none", markeredgewidth=0.7)
        if prefix:
            each.axhline(top, color=BLUE, linestyle="--", label="half height")
            each.set(xlim=(0, top), ylim=(0, 1.1 * max(top, size.max())))
        else:
            slope, ends = np.median(size / height), np.array([height.min(), height.max()])
            each.plot(ends, slope * ends, "--", color=BLUE, label=f"d = {slope:.2f} γ")
            streak = streak_mode(modes)
            point = height[streak - 1], size[streak - 1]
            each.plot(*point, "s", color=RED, label=f"streak mode {streak}")
            _logarithmic(each, "x", "y")
        _finish(each, title, across, up)
        each.legend(loc="lower right")
    return figure


@styled()
def rescaled_profiles(modes: xr.Dataset, numbers: Modes = None) -> Figure:
    """Profiles against y/γ (Figure 4); by default, those of the middle modes."""
    shapes = _statistic(modes, "rescaled_profile")
    first = max(0, (modes.sizes["mode"] - SELF_SIMILAR_MODES) // 2)
    figure, axes = _panels(1)
    middle = modes["mode"].values[first : first + SELF_SIMILAR_MODES].tolist()
    for number in checked_numbers(modes, numbers, middle):
        axes[0, 0].plot(shapes["y_over_height"], shapes.sel(mode=number), label=str(number))
    axes[0, 0].axhline(0, color=GREY, linewidth=0.4, zorder=0)
    axes[0, 0].set_xlim(0, 3)
    _finish(axes[0, 0], "ICA modes", "y / γ", f"{literal(leading_variable(modes), 24)} / peak", 4)
    return figure


@styled()
def streaks(modes: xr.Dataset, number: int | None = None) -> Figure:
    """A mode's profile and its spanwise correlation (Figure 6); by default, the streak mode's."""
    number = checked_numbers(modes, number, streak_mode(modes))[0]
    mode, variable = modes.sel(mode=number), leading_variable(modes)
    figure, axes = _panels(1 + ("spanwise_correlation" in modes))
    profile = mode[f"mode_{variable}"]
    axes[0, 0].plot(_distance(modes)[0], profile, color=BLACK)
    _against_distance(axes[0, 0], modes, f"Mode {number}", label(profile, variable), 0)
    for each in axes[0, 1:]:
        separation, across = _length(modes, "separation", "Δz")
        each.plot(separation, mode["spanwise_correlation"], "o-", color=BLACK, markersize=2.5)
        each.axhline(0, color=GREY, linewidth=0.4, zorder=0)
        minimum = float(_length(mode, "spanwise_minimum", "")[0])
        if np.isfinite(minimum):
            each.axvline(minimum, color=GREEN, linestyle="-.", label=f"minimum: {minimum:.3g}")
            spacing = f"spacing, twice that: {2 * minimum:.3g}"
            each.axvline(2 * minimum, color=BLUE, linestyle="--", label=spacing)
            each.legend(loc="upper right", frameon=True, edgecolor="none", framealpha=1)
        each.set_xlim(left=0)
        _finish(each, "Spanwise correlation", across, "correlation coefficient")
    return figure


def _groups(modes: xr.Dataset, *names: str) -> dict[str, int]:
    """A title and the index of each of these groups that has members."""
    known, found = _statistic(modes, "group").attrs["flag_meanings"].split(), {}
    for index in map(known.index, names):
        members = modes["mode"].values[modes["in_group"].values[index]]
        if len(members):
            several = f"modes {members[0]} to {members[-1]}"
            found[several if len(members) > 1 else f"mode {members[0]}"] = index
    return found


def _moment_label(moment: xr.DataArray, product: str) -> str:
    return label(moment, f"⟨{product}⟩").replace("^2]", "²]").replace("^3]", "³]")


def _moments(
    modes: xr.Dataset, name: str, variable: str | None, groups: tuple[str, str], extra: int = 0
) -> tuple[Figure, np.ndarray]:
    data, y = _statistic(modes, f"{name}_data", variable), _distance(modes)[0]
    power = "²" if name == "second_moment" else "³"
    up = _moment_label(data, f"{data.attrs['variable']}{power}")
    ica = f"{name}_ica" in modes
    figure, axes = _panels(1 + ica + extra)
    axes[0, 0].plot(y, data, color=BLACK, label="data")
    if ica:
        summed = _statistic(modes, f"{name}_ica", variable)
        axes[0, 0].plot(y, summed, "--", color=RED, label="ICA")
        for index, (title, group) in enumerate(_groups(modes, *groups).items()):
            values = _statistic(modes, f"{name}_group", variable)[group]
            axes[0, 1].plot(y, values, ("-", "--")[index], color=COLOURS[2 + index], label=title)
        _against_distance(axes[0, 1], modes, "Groups of ICA modes", up, 2 - extra)
    axes[0, 0].plot(y, _statistic(modes, f"{name}_pod", variable), ":", color=BLUE, label="POD")
    _against_distance(axes[0, 0], modes, "Sum over all modes", up, 3 - extra)
    return figure, axes[0]


@styled()
def second_moments(modes: xr.Dataset, variable: str | None = None) -> Figure:
    """The data's second moment beside the modes' sums (Figure 8), and the error ε(y)."""
    figure, axes = _moments(modes, "second_moment", variable, ("inner", "outer"), extra=1)
    axes[-1].plot(_distance(modes)[0], modes["error_percent"], color=BLACK)
    _against_distance(axes[-1], modes, f"Error with {modes.sizes['mode']} modes", "ε [%]", 0)
    return figure


@styled()
def third_moments(modes: xr.Dataset, variable: str | None = None) -> Figure:
    """The data's third moment beside the modes' sums (Figure 10)."""
    return _moments(modes, "third_moment", variable, ("to_streak", "above_streak"))[0]


@styled()
def wall_normal_correlations(modes: xr.Dataset, variable: str | None = None) -> Figure:
    """⟨u(y) u(y′)⟩ of the data, of all ICA modes, and of the inner and outer ones (Figure 9)."""
    data = _statistic(modes, "correlation_data", variable)
    maps = {"Data": data, "All ICA modes": _statistic(modes, "correlation_ica", variable)}
    for title, group in _groups(modes, "inner", "outer").items():
        maps[title.capitalize()] = _statistic(modes, "correlation_group", variable)[group]
    y, across = _distance(modes)
    limit = max(float(np.abs(each).max()) for each in maps.values()) or 1
    levels = np.asarray(MaxNLocator(20, symmetric=True).tick_values(-limit, limit))
    # With zero in the middle of a band, noise about it draws no contours.
    levels = np.append(levels, 2 * levels[-1] - levels[-2]) - (levels[1] - levels[0]) / 2
    figure = StyledFigure((WIDTH, 2.15))
    box = {"left": 0.08, "right": 0.89, "bottom": 0.2, "top": 0.88, "wspace": 0.08}
    axes = figure.subplots(1, len(maps), sharey=True, gridspec_kw=box)
    for each, (title, values) in zip(axes, maps.items(), strict=True):
        image = each.contourf(y, y, values.values, levels, cmap=DIVERGING)
        _logarithmic(each, "x", "y")
        each.set_box_aspect(1)
        _finish(each, title, across, "")
    axis = str(data.dims[0])
    axes[0].set_ylabel(across.replace(axis, f"{axis}′", 1))
    name = data.attrs["variable"]
    text = _moment_label(data, f"{name} {name}′")
    bar = figure.add_axes((0.905, 0.22, 0.014, 0.64))
    figure.colorbar(image, bar, label=text, ticks=MaxNLocator(5, symmetric=True))
    return figure
