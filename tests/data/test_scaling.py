import numpy as np
import pytest
import torch
import xarray as xr
from flows import datamodule, fit, stored, svd_energies, waves, whole_pod

from flowmodes import FlowmodesError
from flowmodes.data.splits import TRAIN
from flowmodes.data.variables import choose_variables


def test_pod_of_the_bundled_urban_flow_has_the_published_energies(tmp_path):
    metrics = whole_pod(None, tmp_path).metrics
    np.testing.assert_allclose(
        metrics["energy_percent"], [8.670, 7.339, 6.156, 5.018, 4.610], atol=6e-4
    )
    assert metrics["E_k"] == {"train": pytest.approx(30.51, abs=0.006), "val": None, "test": None}


def test_mean_and_scale_come_from_train_and_velocities_share_a_scale():
    flow = waves(names=("u", "v", "p"))
    flow["v"], flow["p"] = flow.v * 0.1, flow.p * 1000
    data = datamodule(flow, variables=["u", "v", "p"])
    train = flow.isel(time=data.split == TRAIN)
    variance = train.var("time").mean()
    shared = float(np.sqrt((variance.u + variance.v) / 2))
    np.testing.assert_allclose(
        data.survey.scaling.scale, [shared, shared, np.sqrt(variance.p)], rtol=1e-5
    )
    np.testing.assert_allclose(data.survey.scaling.mean[2], train.p.mean("time"), rtol=1e-5)


@pytest.mark.parametrize("memory_mb", [100, 0.005])
def test_weighted_energies_on_a_stretched_grid_whole_and_in_blocks(tmp_path, memory_mb):
    y = np.geomspace(1, 20, 7)
    flow = waves(shape=(7, 11), names=("u", "v")).assign_coords(y=y)
    path = stored(flow, tmp_path / "f.zarr", encoding={n: {"chunks": (4, 7, 11)} for n in "uv"})
    widths = np.concatenate([[y[1] - y[0]], (y[2:] - y[:-2]) / 2, [y[-1] - y[-2]]])
    weighted = np.stack([flow.u, flow.v], 1) * np.sqrt(widths)[:, None]
    run = whole_pod(path, tmp_path / "run", memory_mb=memory_mb)
    np.testing.assert_allclose(
        run.metrics["energy_percent"], svd_energies(weighted.reshape(60, -1))[:5], rtol=1e-4
    )
    assert datamodule(path, memory_mb=memory_mb).streams == (memory_mb < 1)


def test_scattered_points_are_weighted_by_their_cell_sizes(tmp_path):
    random = np.random.default_rng(0)
    values, (x, y, size) = random.standard_normal((30, 12)), random.uniform(0.1, 1, (3, 12))
    coords = {"x": ("point", x), "y": ("point", y), "cell_size": ("point", size)}
    flow = xr.Dataset({"u": (("time", "point"), values)}, coords)
    found = whole_pod(flow, tmp_path / "pod").metrics["energy_percent"]
    np.testing.assert_allclose(found, svd_energies(values * np.sqrt(size))[:5], rtol=1e-4)
    with pytest.raises(FlowmodesError, match="--grid"):
        fit(flow, tmp_path / "cnn")
    assert fit(flow, tmp_path / "mlp", network="pod_mlp", max_epochs=1).modes.mode_u.dims == (
        "mode",
        "point",
    )


def test_models_see_the_same_samples_whatever_the_units_or_the_mean(tmp_path):
    # Samples, and not an autoencoder's scores: training turns rounding into another seed's run.
    samples = datamodule(waves()).samples.load(0)
    scores = fit(waves(), tmp_path / "plain", model="pod").metrics["E_k"]
    for index, flow in enumerate([waves() * 1e-6, waves() * 1e4, waves() * 1e-3 + 1e5]):
        torch.testing.assert_close(datamodule(flow).samples.load(0), samples, atol=3e-6, rtol=0)
        run = fit(flow, tmp_path / str(index), model="pod")
        assert run.metrics["E_k"] == pytest.approx(scores, abs=1e-3)


def test_an_all_zero_component_changes_nothing(tmp_path):
    flow = waves()
    alone, padded = (
        whole_pod(flow, tmp_path / "a"),
        whole_pod(flow.assign(w=flow.u * 0), tmp_path / "b"),
    )
    assert padded.metrics["E_k"]["train"] == pytest.approx(alone.metrics["E_k"]["train"], abs=1e-3)
    assert padded.metrics["variables"]["w"]["energy_percent"] == 0


def test_every_way_of_storing_a_flow_gives_the_same_samples(tmp_path):
    flow = waves()
    flow.u[:, 2:4, 5:9] = np.nan
    packing = {
        "u": {"dtype": "int16", "scale_factor": 2e-4, "add_offset": 1.5, "_FillValue": -999 * 32}
    }
    reversed_twice = flow.copy(data={"u": np.asfortranarray(flow.u.values[::-1])[::-1]})
    sources = [
        stored(flow, tmp_path / "packed.zarr", encoding=packing),
        stored(flow, tmp_path / "v2.zarr", zarr_format=2, encoding=packing),
        stored(flow.transpose("y", "x", "time"), tmp_path / "time_last.zarr"),
        stored(
            flow.astype("float32").rename(time="t"),
            tmp_path / "t.zarr",
            encoding={"u": {"_FillValue": -9e9}},
        ),
        reversed_twice,
        flow.astype(">f4"),
    ]
    expected = datamodule(flow).samples.load(0)
    assert (expected[:, 0, 2:4, 5:9] == 0).all()
    for source in sources:
        torch.testing.assert_close(datamodule(source).samples.load(0), expected, atol=5e-4, rtol=0)


def test_missing_values_are_left_out_and_counted(tmp_path):
    flow = waves() + 50
    holes = np.random.default_rng(0).random(flow.u.shape) < 0.05
    holes[7], holes[:40, 0, 0] = True, True
    gappy = flow.where(~holes)
    run = whole_pod(gappy, tmp_path)
    assert run.metrics["data"]["masked_points"] == run.metrics["data"]["missing_samples"] == 1
    assert run.metrics["data"]["missing_values"] == holes.sum() - holes[:, 0, 0].sum()
    # The same score by brute force, in the user's units.
    kept = gappy.u.drop_isel(time=7).where(run.modes.mean_u.notnull())
    error = ((kept - run.decode(run.encode(gappy)).u) ** 2).sum(["x", "y"])
    energy = ((kept - kept.mean("time")) ** 2).sum(["x", "y"])
    assert run.metrics["E_k"]["train"] == pytest.approx(
        float(100 * (1 - error / energy).mean()), abs=1e-2
    )
    assert run.metrics["E_k"]["train"] > 90
    assert run.metrics["E_k_ranked"][-1] == pytest.approx(run.metrics["E_k"]["train"], abs=1e-3)


def test_a_store_that_fits_is_read_once(tmp_path, monkeypatch):
    from zarr.storage import LocalStore

    path = stored(waves(), tmp_path / "f.zarr", encoding={"u": {"chunks": (20, 10, 26)}})
    keys, get = [], LocalStore.get
    monkeypatch.setattr(
        LocalStore, "get", lambda self, key, *a, **k: keys.append(key) or get(self, key, *a, **k)
    )
    fit(path, tmp_path / "run", max_epochs=2)
    assert sorted(key for key in keys if key.startswith("u/c/")) == [
        f"u/c/{i}/0/0" for i in range(3)
    ]


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["p", "v", "u"], ["u", "v"]),
        (["VX", "VY", "flag"], ["VX", "VY"]),
        (["U:0", "U:1", "k"], ["U:0", "U:1"]),
        (["u", "v", "uf", "vf"], ["u", "v"]),
        (["u10", "v10", "t2m"], ["u10", "v10"]),
        (["vorticity"], ["vorticity"]),
        (["Vx", "Vy", "V"], ["Vx", "Vy"]),
        (["ux", "uy", "w"], ["ux", "uy"]),
        (["u", "v", "U"], ["u", "v"]),
        (["u_r", "u_theta", "u_z"], ["u_r", "u_theta", "u_z"]),
    ],
)
def test_default_variables(names, chosen):
    assert choose_variables(waves(4, names=names), None) == chosen


def test_a_curvilinear_grid_is_weighted_by_its_cell_areas():
    flow = waves().rename(y="j", x="i").drop_vars(["i", "j"])
    radius, angle = np.meshgrid(np.linspace(1, 3, 10), np.linspace(0, 1, 26), indexing="ij")
    flow = flow.assign_coords(
        x=(("j", "i"), radius * np.cos(angle)), y=(("j", "i"), radius * np.sin(angle))
    )
    np.testing.assert_allclose(datamodule(flow).survey.scaling.weight[0], radius / 2, rtol=1e-3)


def test_positions_on_index_axes_give_the_weights_and_identify_the_grid(tmp_path):
    flow = waves().assign_coords(y=np.geomspace(1, 20, 10))
    indexed = flow.assign_coords(j=("y", np.arange(10)), i=("x", np.arange(26))).swap_dims(
        y="j", x="i"
    )
    weights = [datamodule(each).survey.scaling.weight for each in (flow, indexed)]
    torch.testing.assert_close(*weights)
    with pytest.raises(FlowmodesError, match="another grid"):
        whole_pod(indexed, tmp_path).encode(indexed.assign_coords(x=indexed.x * 5))


def test_odd_but_valid_records(tmp_path):
    flow = waves(shape=(1, 64)).isel(y=slice(None, None, -1))
    flow = flow.assign_coords(time=("time", np.arange(60) * 0.1, {"units": "seconds since start"}))
    run = whole_pod(flow, tmp_path, time_range=[0.3, 2.9])
    np.testing.assert_array_equal(run.modes.time, flow.time[3:30])
