import numpy as np
import pytest
import xarray as xr
from flows import datamodule

from flowmodes import FlowmodesError


def field(**axes):
    shape = [len(np.asarray(v[1] if isinstance(v, tuple) else v)) for v in axes.values()]
    values = np.random.default_rng(0).standard_normal((8, *shape))
    return xr.Dataset({"u": (("time", *axes), values)}, axes)


def assert_weights(flow, sizes, rtol=1e-9, **settings):
    weight = datamodule(flow, **settings).survey.scaling.weight[0].numpy()
    sizes = np.broadcast_to(sizes, weight.shape)
    np.testing.assert_allclose(weight, sizes / sizes.mean(), rtol=rtol)


@pytest.mark.parametrize("dims", [("lat", "lon"), ("y", "x"), ("j", "i")])
@pytest.mark.parametrize("as_coordinate", [False, True])
def test_a_static_z_is_no_position(dims, as_coordinate):
    flow = field(**{dims[0]: np.linspace(-1, 1, 4), dims[1]: np.arange(5.0)})
    hilly = flow.assign(z=(dims, 500 * np.random.default_rng(1).random((4, 5))))
    expected = datamodule(flow).survey.scaling.weight[0].numpy()
    assert_weights(hilly.set_coords("z") if as_coordinate else hilly, expected)


def test_a_solid_without_positions_leaves_the_cells_their_sizes():
    flow = field(j=np.arange(6), i=np.arange(7))
    x, y = xr.broadcast(flow.i * 1.0, (flow.j + 1.0) ** 2)
    whole = flow.assign_coords(x=x, y=y)
    holed = flow.assign_coords(x=x.where(x < 6), y=y.where(x < 6))
    assert_weights(holed, datamodule(whole).survey.scaling.weight[0].numpy())


def test_levels_that_follow_the_ground_are_positions():
    flow = field(level=np.arange(4), x=np.arange(5.0))
    depth = np.array([1, 2, 3, 2, 1.0])
    assert_weights(flow.assign(z=(("level", "x"), np.arange(4)[:, None] * depth - depth)), depth)


@pytest.mark.parametrize(
    ("name", "attrs"),
    [("latitude", {}), ("y", {"units": "degrees_north"}), ("j", {"standard_name": "latitude"})],
)
def test_latitudes_get_their_areas_on_the_sphere(name, attrs):
    north = np.linspace(90, -90, 19)
    edges = np.radians(np.clip([north + 5, north - 5], -90, 90))
    bands = np.sin(edges[0]) - np.sin(edges[1])
    flow = field(**{name: (name, north, attrs)}, lon=np.arange(0, 360, 60))
    assert_weights(flow, bands[:, None], rtol=2e-3)


def test_latitudes_and_longitudes_on_index_axes():
    north, east = np.meshgrid(np.linspace(20, 70, 26), np.linspace(0, 8, 5), indexing="ij")
    flow = field(y=np.arange(26), x=np.arange(5))
    flow = flow.assign_coords(lat=(("y", "x"), north), lon=(("y", "x"), east))
    assert_weights(flow, np.cos(np.radians(north)), rtol=2e-3)


def test_a_radial_axis_gives_the_areas_of_rings():
    r = np.linspace(0, 1, 6)
    rings = ((r + 0.1) ** 2 - (r - 0.1).clip(0) ** 2)[:, None]
    assert_weights(field(r=r, theta=np.arange(4.0)), rings)
    assert_weights(field(y=r, x=np.arange(4.0)).assign_attrs(radial_axis="y"), rings)
    assert_weights(field(y=r, x=np.arange(4.0)), rings, radial_axis="y")
    assert_weights(field(r=r, x=np.arange(4.0)), 1, radial_axis=False)
    with pytest.raises(FlowmodesError, match="radial_axis"):
        datamodule(field(r=r), radial_axis="s")


def test_spherical_axes():
    r, theta = np.linspace(1, 2, 4), np.linspace(0.5, 2.5, 5)
    flow = field(r=r, theta=theta, phi=np.arange(3.0))
    assert_weights(flow, (r[:, None] ** 2 * np.sin(theta))[..., None])


def test_the_profiles_of_a_pipe_get_their_radius():
    r = np.arange(0.1, 1, 0.2)
    assert_weights(field(x=np.arange(4.0), r=r), r[::-1], view="profiles", wall_axis="r", walls=[1])


def test_an_even_grid_stays_even_when_float32_rounds_it():
    assert_weights(field(y=(5.4e6 + 1.7 * np.arange(9)).astype("f4")), 1)
