"""What arrays mean: bad values, positions, times, directions and trajectories."""

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import xarray as xr
import zarr
from importers.flows import X, Y, as_text, assert_is_flow, record, rows, write

from flowmodes import import_files
from flowmodes.data.variables import choose_variables

U, V = record(4)
DIMS = ("time", "y", "x")
NAN = np.nan


@pytest.mark.parametrize(
    ("dtype", "attrs", "stored", "expected"),
    [
        ("f4", {"valid_range": [-50, 50]}, [-999, 50, 51], [NAN, 50, NAN]),
        ("f4", {"valid_min": "0", "valid_max": 0.1}, [-1, 0.1, 1], [NAN, 0.1, NAN]),
        ("f4", {"missing_value": 1e20}, [1e20, 0, 1], [NAN, 0, 1]),
        ("f8", {"missing_value": np.float32(-99.9)}, [-99.9, 0, 1], [NAN, 0, 1]),
        ("f4", {"missing_value": "-999.f"}, [-999, 0, 1], [NAN, 0, 1]),
        ("i4", {"missing_value": [-1, -2]}, [-1, -2, -3], [NAN, NAN, -3]),
        ("f8", {}, [netCDF4.default_fillvals["f8"], 0, 1], [NAN, 0, 1]),
        ("i2", {"scale_factor": 0.5}, [netCDF4.default_fillvals["i2"], 0, 1], [NAN, 0, 0.5]),
        ("i2", {"scale_factor": 0.5, "valid_max": np.int16(4)}, [4, 5, 0], [2, NAN, 0]),
        ("i2", {"scale_factor": 0.01, "valid_max": 5000.0}, [5000, 5001, 0], [50, NAN, 0]),
        ("i2", {"scale_factor": 0.01, "valid_max": 50.0}, [5000, 5001, 0], [50, NAN, 0]),
        ("i1", {"_Unsigned": "true", "missing_value": np.int8(-1)}, [-1, -2, 3], [NAN, 254, 3]),
    ],
)
def test_every_mark_of_a_bad_value(importer, dtype, attrs, stored, expected):
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("time", 1), file.createDimension("x", 3)
        file.createVariable("u", dtype, ("time", "x"))[:] = np.array([stored], dtype)
        file["u"].setncatts(attrs)
    np.testing.assert_allclose(importer("a.nc")["u"][0], expected, rtol=1e-6)


def test_times_that_were_never_written(importer):
    times = [5, 6, 7, netCDF4.default_fillvals["f8"]]
    xr.Dataset({"u": (DIMS, U)}, {"time": times}).to_netcdf("a.nc")
    assert importer("a.nc")["time"].values.tolist() == [5, 6, 7]


def test_a_true_zero_in_zarr_2(importer):
    array = zarr.open_group("a.zarr", zarr_format=2).create_array("u", shape=(1, 2), dtype="f8")
    array[:], array.attrs["_ARRAY_DIMENSIONS"] = np.array([[0, 1]]), ["time", "x"]
    assert importer("a.zarr")["u"].values.tolist() == [[0, 1]]


def cells(items):
    column = np.empty((len(items), 1), object)
    for row, item in enumerate(items):
        column[row, 0] = item
    return column


def test_pivlab_vector_types_beside_settings(importer):
    kinds = np.ones(U.shape)
    kinds[1, 2, 3], kinds[2, 0, 0] = 0, 2
    x, y = np.meshgrid(X, Y)
    arrays = {"x": [x] * 4, "y": [y] * 4, "u": U, "typevector": kinds}
    arrays |= {"r": ["label", 1.0, 7.0], "z": [[1, 2], [3, 4]]}
    scipy.io.savemat("a.mat", {name: cells(items) for name, items in arrays.items()})
    for options in ([], ["--vars", "u"]):
        dataset = importer("a.mat", *options)
        np.testing.assert_array_equal(dataset["u"], np.where(kinds == 0, NAN, U))
    scipy.io.savemat("a.mat", {"x": cells([x, x + 1]), "y": y, "u": cells(U[:2])})
    assert "the grid moves" in importer.refusal("a.mat")


def test_prefixed_coordinates_of_two_passes(importer):
    for t in range(3):
        passes = {1: np.c_[rows(t)[:9], np.zeros(9)], 2: np.c_[rows(t), np.zeros(35)]}
        passes[1][0, 4] = 1
        arrays = {
            f"Civ{number}_{name}": (f"nb_vec_{number}", column)
            for number, table in passes.items()
            for name, column in zip(["X", "Y", "U", "V", "FF"], table.T, strict=True)
        }
        xr.Dataset(arrays, attrs={"Time": t / 2}).to_netcdf(f"f{t}.nc")
    dataset = importer("*.nc")
    assert_is_flow(dataset, names=["Civ2_U", "Civ2_V"])
    assert choose_variables(dataset, None) == ["Civ2_U", "Civ2_V"]
    assert dataset["time"].values.tolist() == [0, 0.5, 1]
    first = importer("*.nc", "--vars", "Civ1_U")["Civ1_U"]
    np.testing.assert_array_equal(first[0, :3], [NAN, *U[0, 0, 1:3]])


def test_the_index_of_a_group_is_no_moving_grid(importer):
    with h5py.File("a.h5", "w") as file:
        for t in range(4):
            file[f"{t}/u"], file[f"{t}/axis0"] = U[t], np.arange(20) + t
    assert_is_flow(importer("a.h5", "--vars", "u"), 4, ["u"], coords=False)


@pytest.mark.parametrize("spelling", ["pass{1}/{0}", "{0}{1}", "{0}_{1}"])
def test_another_pass_cannot_block(importer, spelling):
    with h5py.File("a.h5", "w") as file:
        for number, step in ((1, 1), (2, 2)):
            own = {"x": X[::step], "y": Y[::step], "u": U[:, ::step, ::step]}
            for name, values in (own | {"v": -own["u"]}).items():
                file[spelling.format(name, number)] = values
    names = [spelling.format(name, 1) for name in "uv"]
    dataset = importer("a.h5", "--vars", ",".join(names))
    assert_is_flow(dataset, 4, [names[0].replace("/", "_")])
    assert len(choose_variables(dataset, None)) == 2


@pytest.mark.parametrize(
    ("dims", "names"), [("frame j i", "time y x"), ("time y x", "t y_mm x_mm")]
)
def test_positions_and_times_win_over_indices(importer, dims, names):
    dims, values = dims.split(), [np.arange(4) / 8, Y, X]
    coords = {dim: np.arange(size) for dim, size in zip(dims, U.shape, strict=True)}
    coords |= dict(zip(names.split(), zip(dims, values, strict=True), strict=True))
    xr.Dataset({"u": (dims, U)}, coords).to_netcdf("a.nc")
    dataset = importer("a.nc")
    assert_is_flow(dataset, 4, ["u"])
    np.testing.assert_array_equal(dataset["time"], values[0])


def test_a_vector_on_an_x_z_plane(importer):
    np.savez("a.npz", velocity=np.stack([U, V], 1), x=X, z=Y)
    np.testing.assert_array_equal(importer("a.npz")["velocity_z"], V)
    write("a.csv", "x,z,U_0,U_1\n" + as_text(rows()))
    assert importer("a.csv")["U_1"].velocity_component == "z"


@pytest.mark.parametrize(
    ("header", "velocity"),
    [
        ("corr,dX,dY,dpdx,dpdy", ["dX", "dY"]),
        ("u [px],v [px],u [m/s],v [m/s],a", ["u m_s", "v m_s"]),
        ("a,f_x [N],f_y [N],q_x [m/s],q_y [m/s]", ["q_x", "q_y"]),
    ],
)
def test_training_picks_the_velocity(importer, header, velocity):
    write("a.csv", f"x,y,{header}\n" + as_text(rows()[:, [0, 1, 2, 3, 2, 3, 2]]))
    assert choose_variables(importer("a.csv"), None) == velocity


@pytest.mark.parametrize(
    ("start", "crop", "expected"),
    [(0, "-100:50", [-90, -45, 0, 45]), (0, "300:50", [-45, 0, 45]), (-180, "130:190", [135, 180])],
)
def test_a_longitude_crop_may_cross_the_seam(importer, start, crop, expected):
    east = np.arange(9) * 45.0 + start
    attrs = {"units": "degrees_east", "standard_name": "longitude"}
    u = ("time", "east"), [east % 360]
    xr.Dataset({"u": u}, {"east": ("east", east, attrs)}, {"title": "globe"}).to_netcdf("a.nc")
    dataset = importer("a.nc", "--crop", f"east={crop}")
    assert dataset["east"].values.tolist() == expected
    np.testing.assert_array_equal(dataset["u"][0], np.mod(expected, 360))
    assert (dataset["east"].attrs, dataset.title) == (attrs, "globe")


# (trajectory, time, x, y) on a square grid, with as many trajectories as a vector has components
RUNS = np.random.default_rng(0).random((2, 4, 5, 5))
TIMES = np.arange(4) / 2


def the_well(file):
    file["t1_fields/u"] = np.stack([RUNS, -RUNS], -1)
    file["dimensions/time"], file["dimensions/x"], file["dimensions/y"] = TIMES, X[:5], Y
    file["dimensions"].attrs["spatial_dims"] = ["x", "y"]
    return "u_x"


def pdebench_arrays(file):
    file["Vx"], file["t-coordinate"] = RUNS, np.arange(5) / 2
    file["x-coordinate"], file["y-coordinate"] = X[:5], Y
    return "Vx"


def pdebench_groups(file):
    for number, run in enumerate(RUNS):
        group = file.create_group(f"{number:04}")
        group["data"], group["grid/t"] = run[..., None], TIMES
        group["grid/x"], group["grid/y"] = X[:5], Y
    return "data"


@pytest.mark.parametrize("layout", [the_well, pdebench_arrays, pdebench_groups])
def test_a_store_for_each_trajectory(importer, layout):
    for path in ("a.h5", "b.h5"):
        with h5py.File(path, "w") as file:
            name = layout(file)
    stores = import_files("*.h5", "runs.zarr")
    assert list(stores) == ["runs_0", "runs_1", "runs_2", "runs_3"]
    for store, run in zip(stores.values(), [*RUNS, *RUNS], strict=True):
        np.testing.assert_array_equal(store[name].transpose("time", "x", "y"), run)
        np.testing.assert_array_equal(store["time"], TIMES)
        np.testing.assert_array_equal(store["y"], Y)
    np.testing.assert_array_equal(importer("a.h5", "--crop", "trajectory=1:1")[name], RUNS[1])


def test_members_of_an_ensemble_continue_from_file_to_file(importer):
    source = xr.Dataset({"u": (("member", *DIMS), RUNS)}, {"time": TIMES})
    source.isel(time=[2, 3]).to_netcdf("a.nc")
    source.isel(time=[0, 1]).to_netcdf("b.nc")
    importer("*.nc")
    assert "cases        2" in importer.summary
    np.testing.assert_array_equal(importer.open("out.zarr/out_1.zarr")["u"], RUNS[1])
