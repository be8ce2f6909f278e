"""Whatever a message suggests leads to the right store."""

import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from importers.flows import X, Y, assert_is_flow, record, write, write_series

U, V = record(4)
DIMS = ("time", "y", "x")


def suggestions(message):
    """Each option with a value in a message, as a shell would pass it."""
    found = re.findall(r"(?:as in|or|with|[Pp]ass) (--\w+ (?:'[^']*'|\S+?))[.,]?(?=\s|$)", message)
    return [shlex.split(option) for option in found]


@pytest.mark.parametrize(
    "shape",
    [(4, 7), (4, 5, 7), (4, 2, 5, 7), (4, 6, 5, 7, 3), (11, 4, 10, 12, 2), (2, 2, 4, 5, 6, 3)],
)
def test_every_suggested_order_of_axes_keeps_every_value(importer, shape):
    values = np.arange(np.prod(shape), dtype=float).reshape(shape)
    np.save("u.npy", values)
    ways = [way for way in suggestions(importer.refusal("u.npy")) if way[0] == "--dims"]
    assert ways
    for way in ways:
        dims, first = way[1].split(","), values
        if "trajectory" in dims:
            way, first = [*way, "--crop", "trajectory=:0"], values[0]
        order = [dim for dim in dims if dim != "trajectory"]
        fields = importer("u.npy", *way).to_dataarray("component").sortby("component")
        np.testing.assert_array_equal(fields.squeeze().transpose(*order), first)


def save(name, fields, **coords):
    xr.Dataset(fields, coords).to_netcdf(name)


def unnamed_time():
    save("a.nc", {"u": (("n", "y", "x"), U)}, x=X, y=Y)


def one_coordinate():
    np.savez("a.npz", u=U.swapaxes(1, 2), x=X)


def other_points():
    save("a.nc", {"u": (DIMS, U), "v": (("time", "y", "few"), V[..., :2])})


def other_grid():
    save("u.nc", {"u": (DIMS, U)}, x=X)
    save("v.nc", {"v": (DIMS, V)}, x=X * 3)


def two_passes():
    with h5py.File("a.h5", "w") as file:
        file["pass1/u"], file["pass1/x"], file["pass1/y"] = U[:, :3, :3], X[:3], Y[:3]
        file["pass2/u"], file["pass2/x"], file["pass2/y"] = U, X, Y


def restart():
    save("a.nc", {"u": (DIMS, U[:3] * [[[1]], [[1]], [[0]]])}, time=[0, 1, 2])
    save("b.nc", {"u": (DIMS, U[2:])}, time=[2, 3])


@pytest.mark.parametrize(
    "make", [unnamed_time, one_coordinate, other_points, other_grid, two_passes, restart]
)
def test_the_first_suggested_option_gives_the_flow(importer, make):
    make()
    dataset = importer("*.*", *suggestions(importer.refusal("*.*"))[0])
    assert_is_flow(dataset, 4, list(dataset.data_vars), coords=False)


def test_a_suggested_pattern_picks_one_series(importer):
    write_series(f"run/f{t}.csv" for t in range(3))
    np.save("run/g.npy", U)
    assert_is_flow(importer(re.search("'(.*)'", importer.refusal("run"))[1]))
    write_series(["run/mean.csv"])
    assert_is_flow(importer("run/" + re.search("'(.*)'", importer.refusal("run/*.csv"))[1]))


def test_what_the_summary_suggests(importer):
    np.savez("a.npz", u=U, x=X, y=Y, fs=200)
    importer("a.npz")
    assert importer("a.npz", *suggestions(importer.summary)[-1])["time"][1] == 0.005
    days = np.datetime64("2024-01-01") + np.arange(5)
    save("a.nc", {"u": (DIMS, [*U, U.mean(axis=0)])}, time=days)
    importer("a.nc")
    assert_is_flow(importer("a.nc", *suggestions(importer.summary)[-1]), 4, ["u"], coords=False)


@pytest.mark.parametrize(
    ("name", "start", "words"),
    [
        ("B1.vc7", b"", "DaVis"),
        ("a.plt", b"#!TDV112", "Tecplot ASCII"),
        ("a.xlsx", b"PK", "CSV"),
        ("a.nc", b"version https://git-lfs", "git lfs pull"),
        ("a.fld01", b"", "Nek5000"),
        ("a.h5", b"", "another format"),
    ],
)
def test_a_format_that_is_not_read_is_named_and_not_called_damaged(importer, name, start, words):
    write("run/README.txt", "Recorded in May.")
    Path("run", name).write_bytes(start + bytes(300))
    for source in ("run", f"run/{name}"):
        error = importer.refusal(source)
        assert words in error
        assert not re.search("damaged|truncated", error)
