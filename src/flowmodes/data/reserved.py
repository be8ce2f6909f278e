"""Gives another name to an axis or a coordinate that has the name of one of the results."""

import re
from dataclasses import replace

from flowmodes.data.layout import WALL, Layout
from flowmodes.errors import FlowmodesError

_RESULTS = (
    "mode|pod_mode|pod_rank|spectrum|example|split_of_example|index_of_example|latents|split|"
    "active|energy|E_k|pod_E_k|pod_coefficients|pod_energy_percent|weight|stability|"
    "non_gaussian|case|case_name|(case_)?peak_frequency|partner|halves_(overlap|similarity|mode)|"
    "statistics_split|estimate|stress_pair|(stress|tke)(_kept)?|wavenumber(_spectrum)?"
)
_PROFILE_RESULTS = (
    "((pod_)?(height|size)|separation|spanwise_minimum)(_plus)?|rho|group|in_group|variance|skewness|"
    "error_percent|y_over_height|rescaled_profile|spanwise_correlation|is_streak|"
    "(second_moment|third_moment|correlation)(_.*)?"
)
_FIELDS = (
    "mean",
    "mode",
    "pod_mode",
    "example",
    "reconstruction",
    "pod_reconstruction",
    "station_mean",
)


def with_free_names(layout: Layout, view: str) -> Layout:
    """The layout of whole fields, with an underscore after each name that `view`'s results use."""
    taken = {f"{kind}_{name}" for kind in _FIELDS for name in layout.variables}
    if view != "fields":
        if clash := {WALL, "y_plus"} & set(layout.variables):
            raise FlowmodesError(
                f"Channel {view} have a coordinate {min(clash)}. Rename that field."
            )
        taken |= {WALL, f"{layout.wall_axis}2", *({"y_plus"} & set(layout.axes))}
    pattern = f"{_RESULTS}|{_PROFILE_RESULTS}" if view == "profiles" else _RESULTS
    names, renamed = list(map(str, layout.grid.coords)), {}
    for name in names:
        if name in taken or re.fullmatch(pattern, name):
            renamed[name] = f"{name}_"
            while renamed[name] in {*names, *taken, *layout.variables}:
                renamed[name] += "_"

    def free(axes: list[str]) -> list[str]:
        return [renamed.get(axis, axis) for axis in axes]

    return replace(
        layout,
        grid=layout.grid.rename(renamed),
        axes=free(layout.axes),
        feature_axes=free(layout.feature_axes),
        periodic=free(layout.periodic),
        mirror=free(layout.mirror),
        wall_axis=renamed.get(layout.wall_axis, layout.wall_axis),
        radial_axis=layout.radial_axis and renamed.get(layout.radial_axis, layout.radial_axis),
        renamed=renamed,
    )
