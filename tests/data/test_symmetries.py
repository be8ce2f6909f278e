import json

import numpy as np
import pytest
import torch
import xarray as xr
from flows import datamodule, whole_pod
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from flowmodes.data.splits import TRAIN
from flowmodes.reporting.symmetries import describe_symmetries

BOTH = ["mirror", "periodic"]
Y = 1 - np.cos((np.arange(8) + 0.5) * np.pi / 8)


def turbulence(names=("u",), times=40, memory=0.0, seed=0):
    """Noise of unit variance between two walls, with every symmetry that it declares."""
    noise = np.random.default_rng(seed).standard_normal((len(names), times + 30, 6, 8, 6))
    values = lfilter([(1 - memory**2) ** 0.5], [1, -memory], noise, axis=1)[:, 30:]
    fields = {n: (("time", "x", "y", "z"), each) for n, each in zip(names, values, strict=True)}
    attrs = {"walls": [0, 2], "re_tau": 100, "periodic": ["x", "z"], "mirror": ["z"]}
    return xr.Dataset(fields, {"x": np.arange(6.0), "y": Y, "z": np.arange(6.0)}, attrs)


def summary(flow, **options):
    return json.loads(json.dumps(datamodule(flow, **options).symmetries.summary()))


def left_out(found):
    return [(each["symmetry"], each["axis"]) for each in found["left_out"]]


@pytest.mark.parametrize(
    "view", [{"data": "channel"}, {"data": "channel", "y_plus": None}, {"data": "channel_profiles"}]
)
def test_the_bundled_channel_keeps_its_symmetries(view):
    found = summary(None, augment=BOTH, **view)
    assert (found["averaged"], found["mirrored"], found["left_out"]) == (["x", "z"], ["z"], [])
    assert found["walls"]


def test_the_bundled_urban_flow_keeps_its_mirror():
    assert summary(None, augment=["mirror"], stride=4)["mirrored"] == ["z"]


@settings(max_examples=10)
@given(st.integers(5, 60), st.sampled_from([0, 0.5, 0.8]), st.integers(0, 99))
def test_short_and_correlated_records_keep_one_mean(times, memory, seed):
    flow = turbulence(times=times, memory=memory, seed=seed)
    flow["u"] = flow.u + 20 * flow.y * (2 - flow.y)
    assert summary(flow, view="profiles")["left_out"] == []


@pytest.mark.parametrize(
    ("change", "dropped"),
    [
        (lambda f: f.u + np.sin(f.x), [("periodic", "x")]),
        (lambda f: f.u * (2 + np.sin(f.x)), [("periodic", "x")]),
        (lambda f: f.u.where((f.x > 1) | (abs(f.y - 1) < 0.9)), [("periodic", "x")]),
        (lambda f: f.u + 10 * f.y, [("walls", "y")]),
        (lambda f: f.u + (f.y < 0.5), [("walls", "y")]),
        (lambda f: f.u * (1 + (f.y < 1)), [("walls", "y")]),
        (lambda f: f.u + np.exp(-((f.z - 3) ** 2)), [("periodic", "z"), ("mirror", "z")]),
    ],
    ids=["hill", "patch", "ribs", "Couette", "rough wall", "noisy wall", "deflected jet"],
)
def test_a_false_symmetry_is_left_out_and_leaves_no_steady_flow(change, dropped):
    flow = turbulence(times=100)
    flow["u"] = change(flow)
    data = datamodule(flow, augment=BOTH)
    found = data.symmetries.summary()
    assert left_out(found) == dropped
    assert found["left_out"][0]["reason"] in describe_symmetries(found)
    # What is left of the time mean is the noise of 68 snapshots.
    assert data.samples.take(data.rows(TRAIN)).mean(0).square().mean() < 1.3 / 68


def test_only_training_snapshots_decide():
    flow = turbulence()
    flow.u[datamodule(flow).split != TRAIN] += 50 * flow.y + 50 * flow.x
    assert summary(flow, augment=BOTH)["left_out"] == []


@pytest.mark.parametrize(
    ("steady", "view", "axes"),
    [
        (lambda f: 30 * np.sin(f.x) * f.y * (2 - f.y), {"latent_dim": 4}, ("x",)),
        (lambda f: 3 * (f.y < 0.5), {"latent_dim": 4, "memory_mb": 0.02}, ("wall",)),
        (lambda f: 10 * f.y, {"view": "planes", "y_plus": 20, "latent_dim": 36}, ("wall",)),
    ],
    ids=["developing", "unequal walls", "Couette planes"],
)
def test_samples_that_share_no_mean_each_get_their_own(tmp_path, steady, view, axes):
    noise = turbulence(("u", "v"))
    flow = noise.assign(u=noise.u + steady(noise))
    run = whole_pod(flow, tmp_path, variables=["u"], **{"view": "profiles"} | view)
    assert run.modes.station_mean_u.dims == (*axes, *run.modes.mean_u.dims)
    np.testing.assert_allclose(run.scaling.scale, 1, atol=0.03)
    latents = run.encode(flow)
    np.testing.assert_allclose(latents, run.modes.latents, atol=1e-3)
    others = [dim for dim in latents.dims if dim not in (*axes, "mode")]
    assert abs(latents.mean(others)).max() < 4 * (latents.mean(others).size / latents.size) ** 0.5
    for part in (latents, latents.isel({axes[0]: [1]}), latents.isel({axes[0]: 1})):
        rebuilt = run.decode(part).u
        expected = flow.u.sel(x=rebuilt.x, y=rebuilt.y)
        np.testing.assert_allclose(rebuilt, expected, atol=1e-3)


def test_couette_flow_between_a_hot_and_a_cold_wall_folds_and_unfolds(tmp_path):
    flow = turbulence(("u", "heat"))
    flow = flow.assign(u=flow.u + 10 * flow.y, heat=flow.heat + 320 - 20 * flow.y)
    options = {"view": "profiles", "variables": ["u", "heat"], "memory_mb": 0.1}
    run = whole_pod(flow, tmp_path, latent_dim=8, **options)
    assert run.metrics["data"]["symmetries"]["reversed"] == {"y": ["u", "heat"]}
    np.testing.assert_allclose(run.modes.mean_u, 10 * Y[:4], atol=0.07)
    np.testing.assert_allclose(run.modes.mean_heat, 320 - 20 * Y[:4], atol=0.07)
    np.testing.assert_allclose(run.scaling.scale, 1, atol=0.03)
    latents = run.encode(flow)
    np.testing.assert_allclose(latents, run.modes.latents, atol=1e-4)
    np.testing.assert_allclose(run.decode(latents).heat, flow.heat, atol=1e-3)
    fluctuation = flow.heat - (320 - 20 * flow.y)
    np.testing.assert_allclose(run.decode(latents, mean=False).heat, fluctuation, atol=0.1)


def test_each_variable_gets_its_own_sign_whatever_it_is_called():
    flow = turbulence(("a", "b", "c", "d"), times=80)
    across = flow.y - 1
    flow = flow.assign(
        a=flow.a + 5 * across**2,
        b=flow.b + 5 * across,  # a shear stress: its mean tells
        c=flow.a.roll(z=1) - flow.a.roll(z=-1),  # a vorticity: its correlation with a tells
        d=(flow.d**2 - 1) * np.sign(across),  # its skewness tells
    )
    data = datamodule(flow, variables=list("abcd"), augment=["mirror"])
    assert data.symmetries.summary()["reversed"] == {"z": ["c"], "y": ["b", "d"]}
    x = data.samples.take(np.array([0]))
    image = x.flip(-1) * torch.tensor([1, 1, -1, 1]).view(4, 1, 1, 1)
    torch.testing.assert_close(data.symmetries.mirrors[0](x), image)


def test_a_component_keeps_its_direction_when_it_is_chosen_alone():
    flow = turbulence(("U:0", "U:1", "U:2", "U"))
    assert summary(flow, variables=["U:1"])["reversed"] == {"y": ["U:1"]}
    assert datamodule(flow, variables=["U"]).layout.components == {}


def test_a_mean_cross_flow_rules_out_the_mirror():
    flow = turbulence(("u", "w"))
    assert left_out(summary(flow.assign(w=flow.w + 1), augment=BOTH)) == [("mirror", "z")]
