import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import xarray as xr
import zarr
from importers.flows import X, Y, assert_is_flow, record

U, V = record(4)
DIMS = ("time", "y", "x")


def labelled(count=4):
    u, v = record(count)
    return xr.Dataset({"u": (DIMS, u, {"units": "m/s"}), "v": (DIMS, v)}, {"x": X, "y": Y})


def write_h5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values


def write_mat73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file[name] = np.atleast_2d(values).T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def write_zarr(path, arrays):
    group = zarr.create_group(path)
    for name, values in arrays.items():
        group.create_array(name, data=np.ascontiguousarray(values))


WRITERS = {
    "a.h5": write_h5,
    "a.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "a.mat": scipy.io.savemat,
    "b.mat": write_mat73,
    "a.zarr": write_zarr,
}


@pytest.mark.parametrize("name", WRITERS)
def test_axes_follow_from_coordinate_lengths(importer, name):
    arrays = {"u": U.transpose(2, 1, 0), "v": V.transpose(2, 1, 0), "t": np.arange(4) / 8}
    WRITERS[name](name, arrays | {"x": X, "y": Y, "u_mean": U.mean(axis=0)})
    dataset = importer(name)
    assert_is_flow(dataset, 4)
    np.testing.assert_array_equal(dataset["time"], np.arange(4) / 8)
    assert "u_mean (5, 7)" in importer.summary


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
def test_netcdf_blocks_without_time_values(importer, kind):
    whole = labelled(25)
    for number, (start, stop) in zip((9, 10, 11), [(0, 8), (8, 16), (16, 25)], strict=True):
        whole.isel(time=slice(start, stop)).to_netcdf(
            f"f{number}.nc", format=kind, engine="netcdf4"
        )
    assert_is_flow(importer("f*.nc"), 25)
    Path("f10.nc").write_bytes(Path("f10.nc").read_bytes()[:-800])
    assert "f10.nc cannot be read" in importer.refusal("f*.nc")


def test_netcdf_file_for_each_variable_and_day(importer):
    for name in "uv":
        for day, file in ((1, "b"), (3, "a")):
            time = ("time", [0, 24], {"units": f"hours since 2020-01-0{day}"})
            part = labelled()[[name]].isel(time=slice(day - 1, day + 1))
            part.assign_coords(time=time).to_netcdf(f"{name}_{file}.nc")
    dataset = importer(".")
    assert_is_flow(dataset, 4)
    assert dataset["time"].dt.day.values.tolist() == [1, 2, 3, 4]
    assert "86400 s" in importer.summary
    Path("v_a.nc").unlink()
    assert "v has 2 snapshots" in importer.refusal("*.nc")


def test_packed_descending_geographic_netcdf(importer):
    source = labelled().rename(x="lon", y="lat", time="T").isel(lat=slice(None, None, -1))
    source["u"][0, 0, 0] = np.nan
    source = source.expand_dims(level=[850.0], axis=1)
    source.to_netcdf(
        "a.nc", encoding={"u": {"dtype": "i2", "scale_factor": 1e-3, "_FillValue": -9}}
    )
    dataset, expected = importer("a.nc"), U.copy()
    expected[0, -1, 0] = np.nan
    assert dataset["u"].dims == ("time", "lat", "lon")
    np.testing.assert_allclose(dataset["u"], expected, atol=1e-3)


def test_a_staggered_grid_without_positions_is_not_mixed(importer):
    xr.Dataset({"u": (("time", "y", "xu"), U), "v": (("time", "yv", "x"), V)}).to_netcdf("a.nc")
    assert "--vars u" in importer.refusal("a.nc")
    assert importer("a.nc", "--vars", "u")["u"].shape == U.shape


def test_labelled_components_and_scattered_points(importer):
    points = {"x": ("node", [0, 1, 0.3]), "y": ("node", [0, 0.2, 1]), "component": ["u", "v"]}
    values = np.arange(24.0).reshape(3, 2, 4)
    xr.Dataset({"q": (("node", "component", "time"), values)}, points).to_netcdf("a.nc")
    dataset = importer("a.nc")
    np.testing.assert_array_equal(dataset["v"], values[:, 1].T)
    xr.testing.assert_identical(importer("out.zarr", out="again.zarr"), dataset)


@pytest.mark.parametrize(
    "view", [np.asfortranarray, lambda a: np.repeat(a, 2, 2)[::-1, :, ::2][::-1]]
)
def test_memory_order_does_not_matter(importer, view):
    np.save("u.npy", view(U.astype(">f8")))
    assert_is_flow(importer("u.npy", "--dims", "time,y,x"), 4, ["u"], coords=False)


def test_npy_file_for_each_variable_time_and_coordinate(importer):
    for t in range(4):
        np.save(f"u_{t + 8}.npy", U[t])
        np.save(f"v_{t + 8}.npy", V[t])
    assert_is_flow(importer("*.npy"), 4, coords=False)
    np.save("x.npy", X)
    np.save("y.npy", Y)
    assert_is_flow(importer("*.npy"), 4)


def test_ambiguous_axes_stop_with_the_arrays_and_the_option(importer):
    values = np.random.default_rng(0).random((4, 5, 5))
    np.savez("a.npz", u=values, x=Y, y=Y + 1)
    error = importer.refusal("a.npz")
    assert "u (4, 5, 5)" in error
    assert "--dims time,y,x" in error
    np.testing.assert_array_equal(importer("a.npz", "--dims", "time,x,y")["u"], values)
    np.savez("b.npz", u=U, x=X, y=Y)
    assert "order of the names" in importer.refusal("b.npz", "--dims", "time,x,y")
    np.save("c.npy", U)
    assert "--dims" in importer.refusal("c.npy")


def test_components_beside_a_scalar(importer):
    write_h5("a.h5", {"flow/U": np.stack([U, V], -1), "flow/p": V, "grid/x": X, "grid/y": Y})
    dataset = importer("a.h5")
    assert_is_flow(dataset, 4, ["U_x", "U_y"])
    assert_is_flow(dataset, 4, ["U_x", "p"])
    assert list(importer("a.h5", "--vars", "U_y").data_vars) == ["U_y"]


def test_hdf5_group_for_each_step(importer):
    with h5py.File("a.h5", "w") as file:
        file["x"], file["y"] = X, Y
        for t in range(4):
            group = file.create_group(f"step_{5 * t}")
            group["u"], group["v"], group.attrs["time"] = U[t], V[t], t / 2
    dataset = importer("a.h5")
    assert_is_flow(dataset, 4)
    assert dataset["time"].values.tolist() == [0, 0.5, 1, 1.5]


def test_matlab_workspace_with_unsigned_meshgrids_and_an_appended_mean(importer):
    x, y = np.meshgrid(np.arange(7, dtype="u2"), np.arange(5, dtype="u2")[::-1])
    u = np.concatenate([U, U.mean(axis=0, keepdims=True)])[:, ::-1].transpose(1, 2, 0)
    scipy.io.savemat("a.mat", {"u": u, "uf": u[..., :4], "x": x, "y": y, "title": "run", "dt": 1})
    importer("a.mat")
    assert "--crop time=:3" in importer.summary
    assert_is_flow(importer("a.mat", "--crop", "time=:3"), 4, ["u"], coords=False)
    Path("a.mat").write_bytes(Path("a.mat").read_bytes()[:-200])
    assert "truncated" in importer.refusal("a.mat")


def test_matlab_cells_and_structs(importer):
    cells = np.empty((4, 1), object)
    cells[:, 0] = list(U)
    scipy.io.savemat("a.mat", {"piv": {"u": cells, "x": X, "y": Y}})
    assert_is_flow(importer("a.mat"), 4, ["u"])


@pytest.mark.parametrize("order", "CF")
def test_flattened_snapshots(importer, order):
    matrix = np.stack([snapshot.ravel(order) for snapshot in U], axis=1)
    np.save("u.npy", matrix)
    given = importer("u.npy", "--shape", "5,7", "--order", order)
    assert_is_flow(given, 4, ["u"], coords=False)
    scipy.io.savemat("a.mat", {"u": matrix, "x": X, "y": Y})
    assert_is_flow(importer("a.mat"), 4, ["u"])
    assert_is_flow(importer("a.mat", "--dims", "y,x,time", "--order", order), 4, ["u"])
    x, y = (values.ravel(order) for values in np.meshgrid(X, Y))
    np.savez("a.npz", u=matrix.T, x=x, y=y)
    assert_is_flow(importer("a.npz"), 4, ["u"])


def test_a_flattened_square_needs_its_order(importer):
    np.save("u.npy", U[:, :, :5].reshape(4, 25))
    assert "--order" in importer.refusal("u.npy", "--shape", "5x5")


def test_the_urban_files_of_the_paper(importer):
    values = np.arange(6 * 100 * 200, dtype="f4").reshape(6, 100, 200)
    np.savez("U_pt1.npz", U=values[:3])
    np.savez("U_pt2.npz", U=values[3:])
    dataset = importer("U_pt*.npz", "--dims", "time,z,x", "--crop", "z=0:95,x=4:195")
    np.testing.assert_array_equal(dataset["U"], values[:, :96, 4:196])
    assert dataset["U"].dtype == np.float32


@pytest.mark.parametrize("shape", [(64, 78), (36, 41), (10, 26), (1, 64)])
def test_any_grid_keeps_its_shape_and_every_digit(importer, shape):
    values = 101325 + 1e-6 * np.random.default_rng(0).random((3, *shape))
    np.save("p.npy", values)
    np.testing.assert_array_equal(importer("p.npy", "--dims", "time,y,x")["p"], values)


def test_absurd_sizes_are_refused(importer):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("u", (10**6, 10**5, 10**5), "f4", chunks=(1, 10, 10))
    assert "the limit is" in importer.refusal("a.h5")
    with zipfile.ZipFile("a.npz", "w") as archive, archive.open("u.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6,) * 3}
        np.lib.format.write_array_header_1_0(file, header)
    assert "the limit is" in importer.refusal("a.npz")


def test_pickles_are_never_loaded(importer):
    np.save("a.npy", np.array({"u": U}, dtype=object))
    assert "pickled" in importer.refusal("a.npy")


def test_fields_named_like_axes_and_axes_that_may_be_time(importer):
    source = labelled().rename(x="lon", y="lat")
    source.assign(z=source["u"], r=source["v"]).to_netcdf("a.nc")
    assert set(importer("a.nc").data_vars) == {"u", "v", "z", "r"}
    source.rename(time="level").to_netcdf("b.nc")
    assert "--dims" in importer.refusal("b.nc")


def test_meshgrids_saved_with_every_snapshot(importer):
    y, x, _ = np.meshgrid(Y, X, range(4), indexing="ij")
    scipy.io.savemat("a.mat", {"X": x, "Y": y, "u": U.transpose(1, 2, 0)})
    assert_is_flow(importer("a.mat"), 4, ["u"])


def test_hdf5_dimension_scales(importer):
    with h5py.File("a.h5", "w") as file:
        file["tasks/velocity"] = np.stack([U, V], axis=1)
        for axis, label, values in ((0, "t", np.arange(4) / 2), (2, "y", Y), (3, "x", X)):
            file[f"scales/{label}_hash"] = values
            file["tasks/velocity"].dims[axis].attach_scale(file[f"scales/{label}_hash"])
            file["tasks/velocity"].dims[axis].label = label
    dataset = importer("a.h5")
    assert_is_flow(dataset, 4, ["velocity_x", "velocity_y"])
    assert dataset["time"].values.tolist() == [0, 0.5, 1, 1.5]
