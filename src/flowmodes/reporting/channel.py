"""A channel run's figures for the report, and the statistics of any group of its modes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from flowmodes.errors import FlowmodesError
from flowmodes.metrics.wall import summed_moments
from flowmodes.plots import channel
from flowmodes.plots.isosurfaces import isosurfaces, wall_parallel_axes
from flowmodes.reporting.page import Picture
from flowmodes.runs.run import Run


def group_statistics(run: Run, modes: Sequence[int], variable: str | None = None) -> xr.Dataset:
    """The summed `second_moment`, `third_moment` and `correlation` of some of the modes."""
    results = run.modes
    variable = variable or channel.leading_variable(results)
    numbers = np.unique(np.asarray(modes))
    if "skewness" not in results or variable not in run.layout.variables:
        raise FlowmodesError(f"The run has no POD or ICA modes of {variable} profiles.")
    if not len(numbers) or not np.isin(numbers, results["mode"]).all():
        raise FlowmodesError(f"Choose one or more of the modes 1 to {results.sizes['mode']}.")
    profiles = results[f"mode_{variable}"].sel(mode=numbers)
    sums = summed_moments(
        profiles.values.astype(float), results["skewness"].sel(mode=numbers).values
    )
    template = results["correlation_data"]
    arrays = {name: (template.dims[: values.ndim], values) for name, values in sums.items()}
    return xr.Dataset(arrays, template.coords)


def _ica_figures(modes: xr.Dataset) -> list[Picture]:
    streak, count = channel.streak_mode(modes), modes.sizes["mode"]
    # As in the paper: the lowest mode, one just above the streaks, and two outer ones.
    others = sorted({1, min(streak + 2, count), max(count - 3, 1), count} - {streak})
    volumes = len(wall_parallel_axes(modes)) == 2
    surfaces = "Red is faster than the mean and blue slower; paler is further from the wall."
    entries: list[Picture | None] = [
        (
            "rescaled_profiles",
            "The middle modes against the wall distance over their own height. Profiles that "
            "collapse are self-similar (Wu and He's Figure 4).",
            partial(channel.rescaled_profiles, modes),
        ),
        (
            "streak_field",
            f"Isosurfaces of the streak mode in the first snapshot. {surfaces} (Figure 5)",
            partial(isosurfaces, modes),
        )
        if volumes
        else None,
        (
            "streak_mode",
            "The streak mode is the mode of the buffer layer whose spanwise correlation falls "
            "furthest. The minimum is the distance from a fast streak to a slow one (Figure 6).",
            partial(channel.streaks, modes),
        ),
        (
            "mode_fields",
            f"Isosurfaces of inner and outer modes in the first snapshot. {surfaces} (Figure 7)",
            partial(isosurfaces, modes, others),
        )
        if volumes and others
        else None,
        (
            "wall_normal_correlations",
            "The two-point correlation across the channel, and its sum over the ICA modes, which "
            "would equal it if they were independent (Figure 9).",
            partial(channel.wall_normal_correlations, modes),
        ),
    ]
    return [entry for entry in entries if entry]


def channel_figures(run: Run) -> list[Picture]:
    """None, unless POD or ICA saw profiles."""
    modes = run.modes
    if "height" not in modes:
        return []
    return [
        (
            "mode_profiles",
            "Profiles of some modes, each at one standard deviation of its coefficient "
            "(Wu and He's Figure 1).",
            partial(channel.mode_profiles, modes),
        ),
        (
            "size_and_height",
            "Each mode's size against its height. A mode that fills the half channel evenly has "
            "the half height as its size (Figure 3).",
            partial(channel.sizes, modes),
        ),
        *(_ica_figures(modes) if "stability" in modes else []),
        (
            "second_moments",
            "The modes' second moments add up to the data's as far as the modes are uncorrelated "
            "(Figure 8). ε is the share of the local energy that the run's modes miss.",
            partial(channel.second_moments, modes),
        ),
        (
            "third_moments",
            "The modes' third moments add up to the data's as far as the modes are independent. "
            "Positive values mark sweeps, and negative ones ejections (Figure 10).",
            partial(channel.third_moments, modes),
        ),
    ]
