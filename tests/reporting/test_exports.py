import re
import shutil

import netCDF4
import numpy as np
import pandas as pd
import pytest
import pyvista as pv
import xarray as xr
from flows import fit, stored, waves
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat

from flowmodes.cli import run as cli
from flowmodes.data.store import open_zarr
from flowmodes.reporting import encode_decode
from flowmodes.reporting.plain import identifiers

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def written(command, run, out, *arguments):
    assert cli([command, str(run.path), *map(str, arguments), "--out", str(out)]) == 0
    return out


def at_points(field, mesh):
    """A field's values at a mesh's points, found by their coordinates."""
    places = {axis: xr.DataArray(mesh.points[:, "xyz".index(axis)]) for axis in field.dims}
    return field.sel(places, method="nearest").values


def test_netcdf(pod, tmp_path):
    with netCDF4.Dataset(written("export", pod, tmp_path / "modes.nc")) as file:
        for name in ("mode_u", "mean_v", "latents", "split", "x", "time"):
            np.testing.assert_array_equal(np.ma.filled(file[name][:], np.nan), pod.modes[name])
        assert file["mode_u"].dimensions == ("mode", "y", "x") and file["mode_u"].units == "m/s"
        assert "example_u" not in file.variables


def test_matlab(volume, tmp_path):
    content = loadmat(written("export", volume, tmp_path / "modes.mat"), simplify_cells=True)
    for name in ("mode_u", "mean_u", "latents", "y"):
        np.testing.assert_array_equal(content[name], volume.modes[name])
    assert content["dims"]["mode_u"] == "mode,z,y,x" and content["units"]["mean_u"] == "m/s"
    np.testing.assert_array_equal(pd.to_datetime(content["time"]), volume.modes["time"])


@pytest.mark.parametrize("suffix", [".vtk", ".vtr", ".vts", ".vtu"])
def test_vtk_of_a_volume(volume, suffix, tmp_path):
    mesh = pv.read(written("export", volume, tmp_path / f"modes{suffix}"))
    assert mesh.n_points == 120 and mesh.volume == pytest.approx(1)
    np.testing.assert_array_equal(mesh["mode_u_02"], at_points(volume.modes["mode_u"][1], mesh))
    np.testing.assert_array_equal(mesh["mean_u"], at_points(volume.modes["mean_u"], mesh))
    np.testing.assert_array_equal(mesh.field_data["latents"], volume.modes["latents"])


def test_vtk_holds_the_velocity_as_a_vector(pod, tmp_path):
    mesh = pv.read(written("export", pod, tmp_path / "modes.vtr"))
    expected = [at_points(pod.modes[name][0], mesh) for name in ("mode_u", "mode_v")]
    np.testing.assert_array_equal(mesh["mode_velocity_01"][:, :2].T, expected)


def test_vtk_of_a_curved_grid(tmp_path):
    radius, angle = np.meshgrid(np.linspace(1, 2, 4), np.linspace(0, 2, 7), indexing="ij")
    x, y = ((("i", "j"), radius * turn(angle)) for turn in (np.cos, np.sin))
    values = x[1] + y[1] * np.random.default_rng(0).standard_normal((30, 1, 1)) * 1e-3
    dataset = xr.Dataset({"u": (("time", "i", "j"), values)}, {"x": x, "y": y})
    run = fit(dataset, tmp_path / "run", model="pod", latent_dim=1)
    mesh = pv.read(written("export", run, tmp_path / "modes.vts"))
    np.testing.assert_allclose(mesh["mean_u"], mesh.points[:, 0], atol=2e-3)


def test_scattered_points_and_odd_names_in_every_format(scattered, tmp_path):
    [name] = scattered.layout.variables
    mean = scattered.modes[f"mean_{name}"]
    plain = identifiers([mean.name])[mean.name]
    mesh = pv.read(written("export", scattered, tmp_path / "modes.vtp"))
    np.testing.assert_array_equal(mesh.points[:, 1], mean["y"])
    np.testing.assert_array_equal(mesh[plain], mean)
    content = loadmat(written("export", scattered, tmp_path / "modes.mat"))
    np.testing.assert_array_equal(content[plain][:, 0], mean)
    with xr.open_dataset(written("export", scattered, tmp_path / "modes.nc")) as dataset:
        xr.testing.assert_identical(dataset[mean.name], mean)


def test_csv_has_a_row_for_each_profile(channel, tmp_path):
    _, run = channel
    table = pd.read_csv(written("export", run, tmp_path / "latents.csv"))
    assert list(table) == ["time", "z", "x", "wall", "split", "mode_1", "mode_2"]
    places = {axis: xr.DataArray(table[axis].values) for axis in list(table)[:4]}
    expected = run.modes["latents"].sel(places, method="nearest")
    np.testing.assert_allclose(table[["mode_1", "mode_2"]], expected, rtol=1e-6)
    assert len(table) == 6 * 5 * 4 * 2 and table["split"].iloc[-1] == "test"


def test_csv_keeps_labels_from_being_formulas(tmp_path):
    dataset = waves(times=8, shape=(6,)).assign_coords(time=[f"={n}+1" for n in range(8)])
    run = fit(dataset, tmp_path / "run", model="pod", latent_dim=1)
    assert pd.read_csv(written("export", run, tmp_path / "latents.csv"))["time"][0] == "'=0+1"


def test_a_profile_modes_field_is_its_shape_times_its_coefficient(channel, tmp_path):
    _, run = channel
    options = "--mode", 2, "--snapshot", 3
    mesh = pv.read(written("export", run, tmp_path / "field.vtr", *options))
    latents = run.modes["latents"].sel(mode=2)
    shape = run.modes["mode_u"].sel(mode=2) / latents[run.modes["split"] == 0].std()
    lower = (shape * latents.isel(time=3, wall=0)).assign_coords(y=shape["y"] - 0.05)
    below = mesh.points[:, 1] < 0.5
    assert mesh.dimensions == (4, 12, 5)
    np.testing.assert_allclose(mesh["u"][below], at_points(lower, mesh)[below], atol=1e-4)
    content = loadmat(written("export", run, tmp_path / "field.mat", *options))
    with xr.open_dataset(written("export", run, tmp_path / "field.nc", *options)) as dataset:
        np.testing.assert_array_equal(mesh["u"], at_points(dataset["u"], mesh))
        np.testing.assert_array_equal(content["u"], dataset["u"])


@given(st.lists(st.text(max_size=70), unique=True, max_size=5))
def test_identifiers_are_valid_and_distinct(names):
    plain = identifiers(names).values()
    assert len(set(plain)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name) for name in plain)


def test_encode_and_decode_in_blocks_match_a_projection(pod, flow, tmp_path, monkeypatch):
    monkeypatch.setattr(encode_decode, "BLOCK_VALUES", 21)
    other = flow.isel(time=slice(16)).drop_vars("time").transpose("x", "time", "y")
    packing = {"dtype": "int16", "scale_factor": 2e-4, "_FillValue": -32768}
    path = stored(other, tmp_path / "other.zarr", encoding={"u": packing})
    latents = open_zarr(written("encode", pod, tmp_path / "latents.zarr", path))["latents"]
    np.testing.assert_allclose(latents, pod.modes["latents"][:16], atol=1e-3)
    np.testing.assert_array_equal(latents["time"], np.arange(16))
    out = written("decode", pod, tmp_path / "out.zarr", tmp_path / "latents.zarr", "--n-modes", 2)
    fields = open_zarr(out)
    expected = xr.dot(latents[:, :2], pod.modes["mode_v"][:2], dim="mode") + pod.modes["mean_v"]
    np.testing.assert_allclose(fields["v"], expected, atol=1e-4)
    assert fields["v"].attrs["units"] == "m/s" and fields["v"].encoding["chunks"][0] == 1


@pytest.mark.parametrize("name", ["vae", "volume", "scattered", "channel"])
def test_decode_writes_what_python_returns(name, request, tmp_path):
    run = request.getfixturevalue(name)
    run = run[1] if name == "channel" else run
    source = written("export", run, tmp_path / "modes.nc") if name == "volume" else run.folder.modes
    fields = open_zarr(written("decode", run, tmp_path / "out.zarr", source, "--no-mean"))
    xr.testing.assert_allclose(fields, run.decode(run.modes["latents"], mean=False), atol=1e-5)


def test_encode_keeps_the_sample_axes(channel, tmp_path):
    path, run = channel
    latents = open_zarr(written("encode", run, tmp_path / "latents.zarr", path))["latents"]
    xr.testing.assert_allclose(latents, run.modes["latents"], atol=1e-5)


def test_nothing_is_replaced_unasked_and_no_source_ever(pod, store, channel, tmp_path, capsys):
    mine, source = tmp_path / "mine.csv", shutil.copytree(store, tmp_path / "source.zarr")
    mine.write_text("kept")
    new = tmp_path / "new.zarr"
    for command, arguments, message in [
        ("export", ["--out", mine], "--overwrite"),
        ("export", ["--out", tmp_path / "a.xlsx"], "must end in"),
        ("export", ["--out", tmp_path / "a.vtp"], "Use .vtr"),
        ("export", ["--out", tmp_path / "a.nc", "--mode", 4], "from 1 to 3"),
        ("export", ["--out", tmp_path / "a.nc", "--mode", 1, "--snapshot", 80], "0 to 79"),
        ("export", ["--out", store / "a.nc"], "would change"),
        ("encode", [source, "--out", source, "--overwrite"], "would change"),
        ("encode", [source, "--out", pod.folder.modes, "--overwrite"], "would change"),
        ("encode", [channel[0], "--out", new], "no field 'v'"),
        ("decode", [pod.folder.modes, "--out", store, "--overwrite"], "would change"),
        ("decode", [source, "--out", new], "no numeric `latents`"),
        ("decode", [pod.folder.modes, "--out", new, "--n-modes", 0], "from 1 to 3"),
    ]:
        assert cli([command, str(pod.path), *map(str, arguments)]) == 1
        assert message in capsys.readouterr().err
    assert mine.read_text() == "kept"
    assert sorted(tmp_path.iterdir()) == [mine, source]
    assert len(pd.read_csv(written("export", pod, mine, "--overwrite"))) == 80
