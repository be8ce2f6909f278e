import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from importers.flows import X, Y, as_text, assert_is_flow, record, rows, write, write_series

from flowmodes.cli import run
from flowmodes.data.store import open_store
from flowmodes.data.variables import choose_variables
from flowmodes.errors import FlowmodesError
from flowmodes.importers import pipeline, writer
from flowmodes.importers.pipeline import import_files
from flowmodes.importers.sources import natural_order


def test_time_folders_in_numeric_order_and_strays_ignored(importer):
    folders = ["1e-05", "0.001", "0.01", "2", "10"]
    write_series(f"run/{folder}/plane.csv" for folder in folders)
    write("run/.DS_Store", "\0")
    write("run/2/._plane.csv", "\0")
    write("run/README.txt", "Recorded on 3 May.\n")
    dataset = importer("run")
    assert_is_flow(dataset, 5)
    assert dataset["time"].values.tolist() == list(map(float, folders))


@pytest.mark.parametrize(
    "names",
    [
        ["f9", "f10", "F11"],
        ["t0.05", "t0.1", "t0.15", "t1"],
        ["t0.25", "t0.5", "t0.75"],
        ["v0.8", "v0.9", "v0.10", "v0.11"],
        ["t1e-05", "t0.001", "t2"],
        ["a-1", "a-2", "a-10"],
        ["2Hz_9.T000.L", "2Hz_10.T000.L"],
        ["s20240101120000123456", "s20240101120000123457"],
    ],
)
def test_natural_order(names):
    files = [f"{name}.csv" for name in names]
    assert natural_order(reversed(files)) == files


@given(st.sets(st.integers(0, 10**6), min_size=2), st.sampled_from(["f{}", "run3.{}", "{:07d}_x"]))
def test_counters_sort_as_numbers(numbers, pattern):
    numbers = range(min(numbers), min(numbers) + len(numbers) + 1) if "." in pattern else numbers
    files = [pattern.format(number) + ".csv" for number in sorted(numbers)]
    assert natural_order(sorted(files)) == files


def test_a_file_given_twice_is_read_once(importer):
    write_series(["a [1]/f9.csv", "a [1]/f10.csv", "a [1]/f11.csv"])
    assert_is_flow(importer("a [1]/f11.csv", "a [1]", "*/f1*.csv"))


def test_a_mean_among_the_snapshots_is_refused(importer):
    write_series(["f1.csv", "f2.csv", "mean.csv"])
    assert "mean.csv has no number" in importer.refusal(".")


def test_times_that_come_twice(importer):
    for name, times in (("a", [0, 1, 2]), ("b", [2, 3])):
        u = (("time", "x"), np.full((len(times), 2), ord(name)))
        xr.Dataset({"u": u}, {"time": times}).to_netcdf(f"{name}.nc")
    assert "Time 2 is in a.nc and again in b.nc" in importer.refusal("*.nc")
    assert importer("*.nc", "--repeated", "last")["u"][:, 0].values.tolist() == [97, 97, 98, 98]
    assert importer("*.nc", "--repeated", "first")["u"][:, 0].values.tolist() == [97, 97, 97, 98]
    assert importer("*.nc", "--dt", "2")["time"].values.tolist() == [0, 2, 4, 6, 8]
    time = importer("*.nc", "--dt", "0.5 D/U")["time"]
    assert (time[-1], time.units) == (2, "D/U")


def test_crop_and_every_across_chunks(importer, monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_BYTES", 200)
    write_series(f"f{t}.csv" for t in range(11))
    dataset = import_files(
        "*.csv",
        "a.zarr",
        dt=0.1,
        every=2,
        vars=["V"],
        crop={"x": (-0.5, 1), "y": (2.5, None), "time": (0.1, 1)},
    )
    np.testing.assert_array_equal(dataset["v"], record(11)[1][1::2, 2:, 1:5])
    np.testing.assert_allclose(dataset["time"], [0.1, 0.3, 0.5, 0.7, 0.9])
    assert dataset["v"].encoding["chunks"] == (2, 3, 4)


def test_symmetries_carry_over_while_they_hold(importer):
    attrs = {"mirror": ["z"], "periodic": ["x", "z"], "walls": [0.0, 2.0], "re_tau": 180.0}
    coords = {"x": np.arange(4.0), "y": [0.2, 0.6, 1.4, 1.8], "z": np.arange(4.0)}
    values = np.random.default_rng(0).random((2, 4, 4, 4))
    source = xr.Dataset({"u": (("time", *coords), values)}, coords, attrs)
    source.to_zarr("a.zarr", consolidated=False, zarr_format=2)
    assert importer("a.zarr").attrs == attrs
    assert importer("a.zarr", "--crop", "z=1:2").attrs == attrs | {"periodic": ["x"]}
    half = importer("a.zarr", "--crop", "y=1:", "--crop", "z=1:").attrs
    assert half == {"periodic": ["x"], "walls": [2.0], "re_tau": 180.0}
    plane = importer("a.zarr", "--slice", "y=0.5")
    np.testing.assert_array_equal(plane["u"], values[:, :, 1])
    assert "walls" not in plane.attrs


def test_resampling_a_grid(importer):
    np.savez("a.npz", u=np.arange(3)[:, None, None] + 2 * Y[:, None] - X, x=X, y=Y)
    u = importer("a.npz", "--grid", "4x3", "--crop", "x=0:1.2")["u"]
    np.testing.assert_allclose(u.x, [0, 0.4, 0.8, 1.2])
    np.testing.assert_allclose(u, u.time + 2 * u.y - u.x)


def test_resampling_points_leaves_a_hole_empty(importer):
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 3000))
    write("a.csv", "x,y,u\n" + as_text(np.column_stack([x, y, x - y])[np.hypot(x, y) > 0.4]))
    u = importer("a.csv", "--grid", "21x21")["u"][0]
    radius = np.hypot(u.y, u.x).values
    assert np.isnan(u.values[radius < 0.3]).all()
    fluid = (radius > 0.5) & (radius < 0.9)
    np.testing.assert_allclose(u.values[fluid], (-u.y + u.x).values[fluid], atol=1e-8)


def test_nothing_is_replaced_without_overwrite_or_by_a_failed_import(importer):
    write_series(["f0.csv", "f1.csv", "f2.csv"])
    importer(".")
    assert "--overwrite" in importer.refusal(".", out="out.zarr")
    write("f2.csv", "x,y,u,v\n" + as_text(rows(x=X + 1)))
    assert "f2.csv" in importer.refusal(".", "--overwrite", out="out.zarr")
    assert_is_flow(xr.open_zarr("out.zarr", consolidated=False, chunks=None))


@pytest.mark.parametrize(
    ("source", "out"),
    [
        (".", "f0.csv"),
        ("*.zarr", "out.zarr"),
        ("out.zarr", "out.zarr"),
        ("out.zarr", "out.zarr/u"),
        (".", "."),
    ],
)
def test_a_source_is_never_the_output(importer, source, out):
    write_series(["f0.csv"])
    importer(".")
    assert "would write over the source" in importer.refusal(source, "--overwrite", out=out)


def test_a_file_inside_a_store_is_never_removed(importer):
    write_series(["f0.csv"])
    importer("f0.csv")
    write("out.zarr/u/mesh.h5", "what an XDMF file points to")
    assert "holds mesh.h5" in importer.refusal("f0.csv", "--overwrite", out="out.zarr")


def test_a_name_that_is_taken_during_the_import_is_kept(importer, monkeypatch):
    write_series(["f0.csv"])
    monkeypatch.setattr(pipeline, "_write", lambda *_: write("a.zarr/thesis.tex", "mine"))
    with pytest.raises(FlowmodesError, match="exists"):
        import_files("f0.csv", "a.zarr")
    assert Path("a.zarr/thesis.tex").read_text() == "mine"


def test_names_that_windows_or_macos_cannot_store(importer):
    write("a.csv", "x,y,U:0,U:1,P,p,aux,a*?\n" + as_text(rows()[:, [0, 1, 2, 3, 2, 3, 2, 2]]))
    stored = importer("a.csv")
    assert set(stored.data_vars) == {"U_0", "U_1", "P", "p_", "vaux", "a__"}
    assert (stored["U_1"].long_name, stored["p_"].long_name) == ("U:1", "p")
    assert "U:0 as U_0" in importer.summary
    assert_is_flow(open_store("out.zarr"), 1, ["P", "p"])
    assert choose_variables(open_store("out.zarr"), None) == ["U:0", "U:1"]
    assert set(importer("a.csv", "--vars", "U:1,p").data_vars) == {"U_1", "p"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--vars", "w"], "no variable 'w' among u, v"),
        (["--every", "0"], "--every takes"),
        (["--dt", "nan"], "--dt takes"),
        (["--crop", "x=3"], "--crop takes"),
        (["--crop", "q=0:1"], "no axis q"),
        (["--crop", "x=50:60"], "leaves no point"),
        (["--crop", "time=50:"], "leaves no snapshot"),
        (["--grid", "99999x99999"], "the limit is"),
        (["--grid", "8"], "each of x, y"),
        (["--dims", "time,y,x"], "--dims is for arrays"),
        (["absent*.csv"], "No file matches"),
    ],
)
def test_bad_options_name_the_cause(importer, arguments, message):
    write_series(["f0.csv"])
    assert message in importer.refusal("f0.csv", *arguments)


def test_an_unknown_python_option(importer):
    with pytest.raises(FlowmodesError, match="no option variables"):
        import_files("f0.csv", "a.zarr", variables="u")


def test_memory_does_not_grow_with_the_data(importer, monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_BYTES", 2**20)
    snapshot = np.random.default_rng(0).random((256, 256))
    peaks = []
    for count in (8, 48):
        for number in range(count):
            np.save(f"u{number}.npy", snapshot)
        tracemalloc.start()
        import_files("*.npy", f"{count}.zarr")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 4 * snapshot.nbytes


def test_help_is_light_and_importing_needs_no_torch(importer):
    write_series(["f0.csv"])
    script = (
        "import sys; from flowmodes.cli import run; import flowmodes.commands.import_files;"
        "assert 'numpy' not in sys.modules;"
        "assert run(['import', 'f0.csv', '--out', 'a.zarr']) == 0;"
        "assert not {'torch', 'pytorch_lightning', 'pyvista'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert run(["info", str(Path("a.zarr"))]) == 0
