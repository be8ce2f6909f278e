import re

import numpy as np
import pytest
import xarray as xr
import zarr
from flows import stored, waves
from hypothesis import given, settings
from hypothesis import strategies as st
from zarr.codecs import BloscCodec, GzipCodec, ShardingCodec, ZstdCodec

from flowmodes import FlowmodesError, open_store
from flowmodes.data.store import open_zarr, write_store

CHUNKS = (4, 3, 4)


def plain_store(path, fields, version=3, chunks=CHUNKS, **options):
    """As zarr-python writes by default: a fill value of 0, and no chunk that holds only that."""
    group = zarr.open_group(path, mode="w", zarr_format=version)
    dims, shape = ["time", "y", "x"], next(iter(fields.values())).shape

    def add(name, values, axes, **more):
        names = {"attributes": {"_ARRAY_DIMENSIONS": axes}, "dimension_names": None}
        names = names if version == 2 else {"dimension_names": axes}
        group.create_array(name, data=values, **names, **more)

    for name, values in fields.items():
        add(name, values, dims, chunks=chunks, **options)
    for name, size in zip(dims, shape, strict=True):
        add(name, np.arange(float(size)), [name], chunks=(1 if name == "time" else size,))
    return path


def noise():
    return np.random.default_rng(0).standard_normal((12, 6, 8))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("zeros", "chunks"),
    [
        (np.s_[:, 0], CHUNKS),
        (np.s_[:], CHUNKS),
        (np.s_[:, :3, :4], CHUNKS),
        (np.s_[:, :3, :4], (12, 3, 4)),
        (np.s_[0], (1, 6, 8)),
        (np.s_[:9, 3:], CHUNKS),
    ],
    ids=["wall", "everywhere", "solid", "solid in one chunk", "start at rest", "late arrival"],
)
def test_true_zeros_stay_zeros(tmp_path, version, zeros, chunks):
    u = noise()
    u[zeros] = 0
    found = open_store(plain_store(tmp_path, {"u": u, "v": 2 * u}, version, chunks))
    np.testing.assert_array_equal(found.u, u)
    np.testing.assert_array_equal(found.time, np.arange(12))


@pytest.mark.parametrize(
    ("version", "file", "options"),
    [
        (2, "u/1.0.1", {}),
        (2, "u/0.0.0", {}),
        (2, "u/0.1.0", {"chunks": (12, 3, 4)}),
        (2, "x/0", {}),
        (2, "time/5", {}),
        (3, "u/c/2/1/1", {}),
        (3, "u/c/0/0/0", {"chunks": (12, 6, 8)}),
        (3, "u/c/1/0/0", {"shards": (4, 6, 8)}),
        (3, "y/c/0", {}),
    ],
)
def test_a_lost_chunk_is_named(tmp_path, version, file, options):
    u = noise()
    u[:, 0] = 0
    plain_store(tmp_path, {"u": u, "v": u}, version, **options)
    (tmp_path / file).unlink()
    with pytest.raises(FlowmodesError, match=re.escape(f"{tmp_path / file} is missing")):
        open_store(tmp_path).load()


@pytest.mark.parametrize("share", [0, 0.9])
@pytest.mark.parametrize(
    "options",
    [
        {"compressors": None},
        {"compressors": GzipCodec()},
        {"compressors": ZstdCodec()},
        {"compressors": BloscCodec(clevel=0)},
        {"shards": (4, 6, 8)},
        {
            "chunks": (4, 6, 8),
            "compressors": None,
            "serializer": ShardingCodec(chunk_shape=CHUNKS, index_location="start"),
        },
    ],
    ids=["raw", "gzip", "zstd", "blosc", "shard", "index first"],
)
def test_a_truncated_chunk_is_refused_with_any_codec(tmp_path, options, share):
    plain_store(tmp_path, {"u": noise(), "v": noise()}, **options)
    file = tmp_path / "u/c/1/0/0"
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    np.testing.assert_array_equal(open_store(tmp_path).v, noise())
    with pytest.raises(FlowmodesError, match="store is damaged"):
        open_store(tmp_path).u.load()


@pytest.mark.parametrize("version", [2, 3])
def test_an_absent_chunk_of_missing_values_is_missing(tmp_path, version):
    flow = waves(12)
    flow.u[4:8] = np.nan
    path = stored(flow, tmp_path, zarr_format=version, encoding={"u": {"chunks": CHUNKS}})
    xr.testing.assert_identical(open_store(path), flow)


def test_a_snapshot_axis_takes_its_times_from_a_time_coordinate():
    flow = waves(5).rename(time="snapshot").assign_coords(time=("snapshot", np.arange(5.0) + 7))
    assert open_store(flow).u.time.values.tolist() == [7, 8, 9, 10, 11]


AWKWARD = ["u", "U", "u_", "u/U0", "u:U0", "<b>x</b>", "$a", "a b", "nul", "..", "zarr.json", "é"]


@settings(max_examples=12)
@given(st.lists(st.sampled_from(AWKWARD), min_size=3, max_size=5, unique=True))
def test_any_names_are_stored_safely_and_come_back(tmp_path_factory, names):
    axis, coordinate, *fields = names
    dataset = xr.Dataset(
        {name: (axis, [i, 0.5], {"units": "m"}) for i, name in enumerate(fields)},
        {axis: [1.0, 2.0], coordinate: (axis, [3.0, 4.0])},
    )
    path = tmp_path_factory.mktemp("names") / "s.zarr"
    write_store(dataset, path)
    xr.testing.assert_identical(open_zarr(path), dataset)
    folders = [each.name for each in path.iterdir() if each.is_dir()]
    assert len({name.lower() for name in folders}) == len(names)
    assert not any(re.search(r'[:*?<>|"]|^nul$|\.$', name) for name in folders)
    assert {"$a", "é"} & set(names) <= set(folders)
