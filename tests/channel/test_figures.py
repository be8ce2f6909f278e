import io

import numpy as np
import pytest
import xarray as xr
from channel.planted import Y, bumps, fit, planted_channel, sources

from flowmodes import FlowmodesError
from flowmodes.plots import channel
from flowmodes.plots.isosurfaces import isosurfaces
from flowmodes.reporting.channel import channel_figures


def draw_all(run):
    return {name: draw() for name, _, draw in channel_figures(run)}


@pytest.mark.filterwarnings("error")
def test_the_papers_figures_show_the_results(dns):
    figures, modes = draw_all(dns), dns.modes
    assert len(figures) == 9
    for figure in figures.values():
        figure.savefig(io.BytesIO(), format="png", dpi=40)
    lines = {line.get_label(): line for line in figures["third_moments"].axes[0].lines}
    for name in ("data", "ICA", "POD"):
        expected = modes["y_plus"], modes[f"third_moment_{name.lower()}"]
        np.testing.assert_array_equal(lines[name].get_data(), expected)
    points = figures["size_and_height"].axes[1].lines[0].get_data()
    np.testing.assert_array_equal(points, [modes["height_plus"], modes["size_plus"]])


def test_an_isosurface_lies_where_the_field_is_strong(planted):
    modes = planted.modes.copy(deep=True)
    modes["latents"][:] = 0
    modes["latents"].loc[{"x": 1.5, "z": 0.5}] = -3
    surfaces = isosurfaces(modes, [1]).axes[0].collections[0]
    across = np.concatenate([path.vertices[:, 0] for path in surfaces.get_paths()])
    assert across.mean() == pytest.approx(200 * (1.5 + 0.5 * 0.5), abs=10)
    red, _, blue, _ = surfaces.get_facecolor().T
    assert (blue > red).all()
    for draw in (isosurfaces, channel.mode_profiles, channel.rescaled_profiles, channel.streaks):
        with pytest.raises(FlowmodesError, match="from 1 to"):
            draw(modes, 99)


@pytest.mark.filterwarnings("error")
def test_bare_profiles_and_a_single_mode_are_drawn(tmp_path):
    arrays = {"u": (("time", "y"), sources((3840,)) @ bumps(), {"units": "m/s"})}
    dataset = xr.Dataset(arrays, {"y": ("y", Y, {"units": "mm"})})
    figures = draw_all(fit(dataset, tmp_path, walls=[0], latent_dim=1))
    assert "streak_field" not in figures
    axes = figures["third_moments"].axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("y [mm]", "⟨u³⟩ [(m/s)³]")


def test_pod_gets_its_figures_and_fields_get_none(tmp_path):
    run = fit(planted_channel(), tmp_path / "pod", model="pod", latent_dim=3)
    assert len(draw_all(run)) == 4
    with pytest.raises(FlowmodesError, match="model=ica"):
        channel.wall_normal_correlations(run.modes)
    fields = fit(planted_channel(), tmp_path / "fields", data="custom", latent_dim=2)
    assert channel_figures(fields) == []
