"""The data that was read is the data that was meant."""

import shutil
from collections import Counter

import numpy as np
import pytest
import torch
import xarray as xr
from flows import datamodule, fit, stored, waves, whole_pod
from hypothesis import given
from hypothesis import strategies as st
from zarr.storage import LocalStore

import flowmodes
from flowmodes import FlowmodesError
from flowmodes.data.reader import Reader
from flowmodes.data.scratch import ScratchCopy
from flowmodes.reporting.encode_decode import encode_store

CHUNKED = {"u": {"chunks": (10, 10, 26)}}


@pytest.mark.parametrize(
    ("opened", "change"),
    [
        (str, None),
        (str, lambda flow: -flow),
        (lambda path: xr.open_zarr(path, consolidated=False), lambda flow: flow + 1e-3),
    ],
)
def test_a_store_that_changes_under_a_stream_stops_it(tmp_path, opened, change):
    flow = waves(30, (16, 32))
    path = stored(flow, tmp_path / "f.zarr", encoding=CHUNKED)
    data = datamodule(opened(path), memory_mb=0.05)
    before = data.samples.load(1)
    shutil.move(path, tmp_path / "kept.zarr")
    if change:
        stored(change(flow), path, encoding=CHUNKED)
    with pytest.raises(FlowmodesError, match="changed or vanished"):
        data.samples.load(1)
    shutil.rmtree(path, ignore_errors=True)
    shutil.copytree(tmp_path / "kept.zarr", path)
    assert torch.equal(data.samples.load(1), before)


def test_a_store_that_changes_during_its_only_pass_stops_it(tmp_path, monkeypatch):
    path = stored(waves(), tmp_path / "f.zarr", encoding=CHUNKED)
    run, read = whole_pod(path, tmp_path / "run"), Reader.stored

    def read_and_lose_a_chunk(self, span):
        values = read(self, span)
        next(path.glob("u/c/*/0/0")).unlink()
        return values

    monkeypatch.setattr(Reader, "stored", read_and_lose_a_chunk)
    for use in (datamodule, run.encode):
        with pytest.raises(FlowmodesError, match="changed or vanished"):
            use(path)


def test_a_lost_chunk_is_found_in_a_dataset_that_xarray_opened(tmp_path):
    packing = {"dtype": "int16", "scale_factor": 1e-3, "_FillValue": -32768}
    path = stored(waves(), tmp_path / "f.zarr", encoding={"u": CHUNKED["u"] | packing})
    (path / "u/c/3/0/0").unlink()
    with pytest.raises(FlowmodesError, match="is missing"):
        datamodule(xr.open_zarr(path, consolidated=False))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return fit(waves(20, (4, 6)), tmp_path_factory.mktemp("run"), model="ae", max_epochs=1)


@pytest.mark.parametrize(
    ("change", "part"),
    [
        (lambda f: f.assign_attrs(periodic=["x"]), "periodic"),
        (lambda f: f.assign_attrs(walls=[0, 1]), "walls"),
        (lambda f: f.assign_attrs(radial_axis="y"), "radial axis"),
        (lambda f: f.assign(u=f.u.assign_attrs(units="mm/s")), "unit"),
        (lambda f: f.assign(u=f.u.assign_attrs(missing_value=0)), "mark of missing"),
        (lambda f: f.assign_coords(cell_size=f.y + 1), "cell_size"),
        (lambda f: f.assign_coords(y=f.y**2), "y coordinate"),
        (lambda f: f.assign_coords(y=f.y.assign_attrs(units="degrees_north")), "grid"),
        (lambda f: f.assign_coords(time=2 * f.time), "time axis"),
        (lambda f: f.assign(u=f.u.copy(data=f.u.values[::-1])), "its values"),
    ],
)
def test_resume_refuses_data_whose_meaning_changed(trained, change, part):
    with pytest.raises(FlowmodesError, match=part):
        flowmodes.resume(trained.path, change(waves(20, (4, 6))), max_epochs=2)


def test_chunks_that_span_all_times_are_decoded_once(tmp_path, monkeypatch):
    flow = waves(120, names=("u", "v"))
    encoding = {"u": {"chunks": (8, 10, 26)}, "v": {"chunks": (120, 5, 9)}}
    path = stored(flow.rename(time="t"), tmp_path / "f.zarr", encoding=encoding)
    held, keys, get = whole_pod(flow, tmp_path / "held"), Counter(), LocalStore.get
    monkeypatch.setattr(
        LocalStore, "get", lambda self, key, *a, **k: keys.update([key]) or get(self, key, *a, **k)
    )
    streamed = whole_pod(path, tmp_path / "streamed", memory_mb=0.1)
    np.testing.assert_allclose(streamed.modes.energy, held.modes.energy, rtol=1e-4)
    monkeypatch.setattr("flowmodes.data.alignment.BLOCK_BYTES", 2**10)
    encode_store(held, path, tmp_path / "z.zarr")
    latents = flowmodes.open_store(tmp_path / "z.zarr").latents
    np.testing.assert_allclose(latents, held.modes.latents, atol=1e-4)
    assert [count for key, count in keys.items() if key.startswith("v/c/")] == [2] * 6


@given(
    st.permutations(["time", "y", "x"]),
    st.tuples(*[st.integers(1, 9)] * 3),
    st.integers(1, 3000),
    st.lists(st.integers(0, 9), min_size=2, max_size=2, unique=True),
)
def test_a_scratch_copy_gives_back_any_run_of_snapshots(dims, chunks, budget, ends):
    array = xr.Variable(["time", "y", "x"], np.arange(315).reshape(9, 5, 7)).transpose(*dims)
    copy = ScratchCopy(array, dict(zip(dims, chunks, strict=True)), budget)
    for low, high in (sorted(ends), (0, 9)):
        np.testing.assert_array_equal(copy.read(low, high), array.isel(time=slice(low, high)))
