import numpy as np
import pytest
import torch
import xarray as xr
from flows import datamodule, fit, waves, whole_pod

from flowmodes import FlowmodesError
from flowmodes.data.grid import fold_channel
from flowmodes.data.splits import TRAIN


def channel(y):
    values = np.random.default_rng(0).standard_normal((2, 12, 4, len(y), 6))
    fields = {
        name: (("time", "x", "y", "z"), each) for name, each in zip("uv", values, strict=True)
    }
    attrs = {"walls": [0, 2], "re_tau": 100, "periodic": ["x", "z"], "mirror": ["z"]}
    return xr.Dataset(fields, {"x": np.arange(4.0), "y": y, "z": np.arange(6.0)}, attrs)


NODES = 1 - np.cos(np.linspace(0, np.pi, 9))
CENTRES = (NODES[1:] + NODES[:-1]) / 2


@pytest.mark.parametrize(
    "y", [NODES, CENTRES, NODES[::-1], CENTRES[:4]], ids=["nodes", "cells", "down", "half"]
)
def test_profiles_decode_to_the_store_without_its_wall_points(tmp_path, y):
    flow = channel(y)
    run = whole_pod(flow, tmp_path, data="channel_profiles", latent_dim=7 if len(y) == 9 else 8)
    assert (np.diff(run.modes.y) > 0).all()
    np.testing.assert_allclose(run.modes.y_plus, 100 * run.modes.y)
    fields = run.decode(run.encode(flow))
    assert fields.u.dims == flow.u.dims
    np.testing.assert_array_equal(fields.y, y[(y > 0) & (y < 2)])
    if len(y) != 9:  # a full basis, so nothing is lost
        np.testing.assert_allclose(fields.v, flow.v, atol=1e-4)


def test_the_upper_half_is_mirrored_with_its_normal_velocity():
    flow = channel(CENTRES)
    flow["v"] = flow.v * 0.01 + (1 - flow.y)
    data = datamodule(flow, data="channel_profiles")
    np.testing.assert_allclose(data.survey.scaling.mean[1], 1 - CENTRES[:4], atol=0.01)


def test_cell_widths_fill_the_half_channel():
    for y, walls in [(NODES, [0, 2]), (CENTRES, [2, 0]), (NODES[:5], [0])]:
        assert sum(fold_channel("y", y, walls).widths) == pytest.approx(1)
    with pytest.raises(FlowmodesError, match="beyond the walls"):
        fold_channel("y", NODES - 1, [0, 2])


def test_planes_are_the_nearest_to_y_plus_on_both_walls_with_one_mean():
    flow = channel(CENTRES)
    data = datamodule(flow, data="channel", y_plus=20, variables=["u"])
    planes = flow.u.isel(y=[1, 6]).transpose("time", "y", "x", "z").values
    fluctuation = planes - planes[data.split == TRAIN].mean()
    found = data.survey.scaling.fluctuation(data.samples.load(0))
    np.testing.assert_allclose(found.view(planes.shape), fluctuation, atol=1e-5)


def test_volumes_average_the_mean_over_both_walls(tmp_path):
    flow = channel(CENTRES)
    run = fit(flow, tmp_path, data="channel", y_plus=None, max_epochs=1)
    profile = flow.isel(time=run.modes.split.values == TRAIN).mean(["time", "x", "z"])
    np.testing.assert_allclose(
        run.modes.mean_u[0, :, 0], (profile.u.values + profile.u.values[::-1]) / 2, atol=1e-6
    )
    np.testing.assert_allclose(
        run.modes.mean_v[1, :, 2], (profile.v.values - profile.v.values[::-1]) / 2, atol=1e-6
    )


def test_augmented_samples_are_mirror_images_and_shifts():
    flow = (
        channel(CENTRES)
        .isel(x=0, drop=True)
        .rename(z="x")
        .assign_attrs(mirror=["y"], periodic=["x"])
    )
    data = datamodule(flow, augment=["mirror", "periodic"])
    x = data.samples.load(0)[0]
    mirrored = torch.stack([x[0].flip(0), -x[1].flip(0)])
    images = torch.stack([each.roll(shift, -1) for each in (x, mirrored) for shift in range(6)])
    drawn = data.symmetries.random(x.expand(300, -1, -1, -1), torch.Generator().manual_seed(0))
    matches = (drawn[:, None] == images).flatten(2).all(2)
    assert matches.any(1).all()
    assert matches.any(0).all()


def test_pod_gets_the_mirror_too(tmp_path):
    flow = channel(CENTRES).isel(x=0).drop_attrs().assign_attrs(mirror=["y"])
    image = flow.copy(data={"u": flow.u.values[:, ::-1], "v": -flow.v.values[:, ::-1]})
    doubled = xr.concat([flow, image], "time")
    ours = whole_pod(flow, tmp_path / "a", augment=["mirror"]).metrics["energy_percent"]
    np.testing.assert_allclose(
        ours, whole_pod(doubled, tmp_path / "b").metrics["energy_percent"], rtol=1e-4
    )


def test_a_symmetry_that_moves_the_solids_is_refused():
    flow = waves().assign_attrs(mirror=["y"])
    flow.u[:, :3, :9] = np.nan
    with pytest.raises(FlowmodesError, match="do not share the declared symmetries"):
        datamodule(flow, augment=["mirror"])
