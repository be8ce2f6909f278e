import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from importers.flows import as_text, write

from flowmodes.importers.record import Space
from flowmodes.importers.staggered import centring

FACES = {"x": np.arange(7.0) * 2, "y": np.arange(6.0) * 3}
CENTRES = {"x": FACES["x"][:-1] + 1, "y": FACES["y"][:-1] + 1.5}
MESHGRIDS = dict(zip("XY", np.meshgrid(*CENTRES.values()), strict=True))


def linear(*coords):
    """Two snapshots of 1 + t + 2 x + 4 y + 8 z, given the coordinates from x on."""
    grids = np.meshgrid([0, 1], *coords[::-1], indexing="ij")
    return 1 + grids[0] + sum(2**n * grid for n, grid in enumerate(grids[:0:-1], 1))


def assert_is_centred(dataset, names):
    coords = [dataset[axis].values for axis in "xyz" if axis in dataset.dims]
    for name in names:
        np.testing.assert_allclose(dataset[name], linear(*coords), rtol=1e-6)


def palm():
    """As many faces as centres, and a lowest level on the ground."""
    coords = CENTRES | {"xu": FACES["x"][:-1], "yv": FACES["y"][:-1]}
    coords |= {"zu_3d": [0, 1, 3, 5.5], "zw_3d": [0, 2, 4.25, 7]}
    axes = {"u": "xu y zu_3d", "v": "x yv zu_3d", "w": "x y zw_3d", "theta": "x y zu_3d"}
    fields = {
        name: (["time", *dims.split()[::-1]], linear(*map(coords.get, dims.split())))
        for name, dims in axes.items()
    }
    return xr.Dataset(fields, coords)


def test_palm(importer):
    palm().assign_attrs(radial_axis="zu_3d").to_netcdf("job_3d")
    dataset = importer("job_3d")
    assert dataset.radial_axis == ["z"]
    assert dataset["u"].sizes == {"time": 2, "z": 4, "y": 4, "x": 5}
    assert_is_centred(dataset, ["u", "v", "w", "theta"])
    assert "staggered" in importer.summary
    assert_is_centred(importer("job_3d", "--vars", "u,w", "--crop", "z=1:3"), "uw")
    alone = importer("job_3d", "--vars", "u", "--slice", "z=3")
    np.testing.assert_array_equal(alone["u"], palm()["u"][:, 2])


@pytest.mark.parametrize("wall", [np.nan, 0])
def test_solids_keep_their_size_and_gaps_are_no_walls(importer, wall):
    source = palm()[["u", "v"]].isel(zu_3d=[1]) * 0 + 2
    source["u"][..., 1:3, 1:4] = source["v"][..., 1:4, 1:3] = wall  # a block of 2 × 2 cells
    source["u"][..., 1:3, 2] = source["v"][..., 2, 1:3] = np.nan
    source["u"][1, 0, 0, 5] = np.nan
    source.to_netcdf("a.nc", encoding={name: {"_FillValue": -9999.0} for name in "uv"})
    u, beside = importer("a.nc")["u"].values, [1, np.nan, np.nan, 1, 2]
    np.testing.assert_array_equal(u[0], [[2] * 5, beside, beside, [2] * 5])
    assert np.isnan(u[1, 0, 4])


def test_sections_at_different_heights_are_not_mixed(importer):
    source = palm().isel(zu_3d=[1], zw_3d=[1])
    source.to_netcdf("a.nc")
    np.testing.assert_array_equal(importer("a.nc")["w"], source["w"][:, 0, :-1, :-1])
    assert "off the cell centres: w" in importer.summary


def test_wrf(importer):
    u = ("Time", "south_north", "west_east_stag"), linear(FACES["x"], CENTRES["y"])
    v = ("Time", "south_north_stag", "west_east"), linear(CENTRES["x"], FACES["y"])
    times = "Time", np.array(["0001-01-01_00:00:00", "0001-01-01_00:00:30"], "S")
    source = xr.Dataset({"U": u, "V": v, "Times": times}, attrs={"DX": 2.0, "DY": 3.0})
    source.to_netcdf("wrfout_d01", format="NETCDF3_CLASSIC")
    with pytest.warns(xr.SerializationWarning):  # the year 1
        dataset = importer(".")
    np.testing.assert_array_equal(dataset["x"], CENTRES["x"])
    assert_is_centred(dataset, "UV")
    assert "30 s" in importer.summary


@pytest.mark.parametrize("coords", [CENTRES, FACES, MESHGRIDS, {}])
def test_plain_arrays_with_a_face_more_than_cells(importer, coords):
    u, v = linear(FACES["x"], CENTRES["y"]), linear(CENTRES["x"], FACES["y"])
    np.savez("a.npz", u=u, v=v, p=linear(*CENTRES.values()), **coords)
    dataset = importer("a.npz", *([] if coords else ["--dims", "time,y,x"]))
    assert not coords or dataset["x"].values.tolist() == CENTRES["x"].tolist()
    assert_is_centred(dataset.assign_coords(CENTRES), "uvp")


def test_a_table_for_each_component(importer):
    for name, x, y in (("u", FACES["x"], CENTRES["y"]), ("v", CENTRES["x"], FACES["y"])):
        columns = [*np.meshgrid(x, y), linear(x, y)[0]]
        write(f"{name}.csv", f"x,y,{name}\n" + as_text(np.reshape(columns, (3, -1)).T))
    np.testing.assert_allclose(importer(".")["u"], linear(*CENTRES.values())[:1])


@given(st.integers(3, 9), st.sampled_from([-0.5, 0.5]), st.integers(0, 99))
def test_a_periodic_axis_keeps_every_cell(count, shift, seed):
    u, x = np.random.default_rng(seed).normal(size=count), np.arange(count) + 0.25
    move = centring({"u": Space({"xu": x + shift}), "p": Space({"x": x})}, {"u": "x"}, ["x"])
    expected = (u + np.roll(u, int(2 * shift))) / 2
    np.testing.assert_allclose(move({"u": u, "p": u})["u"], expected)
