"""Any grid, name and magnitude goes through a run and back, and bad snapshots do not."""

import numpy as np
import pytest
import torch
import xarray as xr
from flows import datamodule, waves, whole_pod

from flowmodes import FlowmodesError, open_store
from flowmodes.reporting.encode_decode import decode_store, encode_store
from flowmodes.reporting.exports import export


def test_grids_are_compared_to_a_fraction_of_a_cell(tmp_path):
    flow = waves(12).assign_coords(y=5.4e6 + 1.7 * np.arange(10), x=np.geomspace(1e-4, 9, 26))
    rounded = flow.assign_coords(y=flow.y.astype("f4"), x=flow.x.astype("f4"))
    run = whole_pod(flow, tmp_path / "double")
    np.testing.assert_array_equal(run.encode(rounded), run.encode(flow))
    whole_pod(rounded, tmp_path / "single").encode(flow)
    for moved in ({"y": flow.y + 0.3}, {"x": flow.x + 1e-4}):
        with pytest.raises(FlowmodesError, match="another grid"):
            run.encode(flow.assign_coords(moved))


@pytest.mark.parametrize(
    ("size", "memory_mb"), [(1e18, 100), (1e-24, 0.001), (1e60, 0.001), (1e-60, 100)]
)
def test_any_magnitude_goes_through_scaling_and_back(tmp_path, size, memory_mb):
    flow = waves(12, (4, 6))
    flow.u[:4] = 0  # a start from rest tells nothing of the size
    huge = (flow * size).astype("f4" if 1e-30 < size < 1e30 else "f8")
    found = datamodule(huge, memory_mb=memory_mb).samples.take(np.arange(12))
    torch.testing.assert_close(found, datamodule(flow).samples.load(0), atol=1e-5, rtol=0)
    run = whole_pod(huge, tmp_path, latent_dim=8, memory_mb=memory_mb)
    np.testing.assert_allclose(run.decode(run.encode(huge)).u / size, flow.u, atol=1e-4)


def test_a_huge_mark_of_missing_values_is_refused():
    flow = waves()
    flow.u[::3, 2] = 9.97e36
    with pytest.raises(FlowmodesError, match="huge values"):
        datamodule(flow)


@pytest.mark.parametrize("memory_mb", [100, 0.02])
def test_blank_sparse_and_infinite_snapshots_have_no_latents(tmp_path, memory_mb):
    flow = waves(30, names=("u", "v"))
    flow.u[:, :6] = np.nan  # a solid, which is no gap
    flow.u[3], flow.v[3], flow.u[7, 6:9], flow.v[9], flow.u[11, 6] = [np.nan] * 5
    flow.u[7, 9] += 1000
    run, bad = whole_pod(flow, tmp_path / "run", memory_mb=memory_mb), [3, 7, 9]
    assert run.metrics["data"]["missing_samples"] == 3
    without = whole_pod(flow.drop_isel(time=bad), tmp_path / "without")
    assert run.metrics["energy_percent"] == pytest.approx(without.metrics["energy_percent"], 1e-4)
    np.testing.assert_allclose(run.encode(flow), run.modes.latents, atol=1e-4)
    assert np.flatnonzero(run.modes.latents.isnull().any("mode")).tolist() == bad
    flow.v[20, 0, 0], flow.u[21, 0, 0] = np.inf, np.inf
    latents = run.encode(flow)
    assert np.flatnonzero(latents.isnull().all("mode")).tolist() == [*bad, 20]
    assert run.decode(latents).v[20].isnull().all()


@pytest.mark.parametrize("name", ["mode", "split", "mean_u"])
def test_an_axis_may_have_the_name_of_a_result(tmp_path, name):
    plain = waves(8, (3, 4))
    flow = plain.rename(y=name).assign_coords(energy=("x", np.arange(4.0)))
    run = whole_pod(flow, tmp_path, latent_dim=7)
    assert run.modes.mode_u.dims == ("mode", f"{name}_", "x")
    rebuilt = run.decode(run.encode(flow.isel({name: slice(None, None, -1)})))
    xr.testing.assert_allclose(rebuilt, flow, atol=1e-4)


def test_awkward_names_and_sizes_reach_every_file(tmp_path):
    names = ["u/U0", "<b>x</b>", "$a", "p", "P", "mode"]
    flow = (waves(8, (3, 4), names=names) * 1e-24).rename(y="y:h")
    flow["p"][2] = np.nan
    run = whole_pod(flow, tmp_path / "run", variables=names, latent_dim=6, report=True)
    assert "<b>x</b>" not in (run.path / "report.html").read_text(encoding="utf-8")
    assert {f"mode_{name}" for name in names} <= set(run.modes)
    fields = decode_store(run, run.path / "modes.zarr", tmp_path / "fields.zarr")
    kept = flow.drop_isel(time=2)
    xr.testing.assert_allclose(open_store(fields).drop_isel(time=2), kept, rtol=0, atol=1e-28)
    encode_store(run, fields, tmp_path / "z.zarr")
    latents = open_store(tmp_path / "z.zarr").latents
    np.testing.assert_allclose(latents, run.modes.latents, atol=1e-3)
    for suffix in ("nc", "mat", "csv", "vtk"):
        export(run, tmp_path / f"modes.{suffix}")
    export(run, tmp_path / "field.nc", modes=[1])
