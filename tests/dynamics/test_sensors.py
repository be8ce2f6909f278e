import itertools

import numpy as np
import pytest
import torch
import xarray as xr
from flows import estimator_of, fit
from hypothesis import given, settings
from hypothesis import strategies as st

from flowmodes import FlowmodesError
from flowmodes.dynamics.sense.placement import Unknown, most_telling


def test_a_sensor_reads_its_variable_at_the_nearest_point(estimator, flow):
    signals = estimator.measure(flow[["p"]].isel(y=slice(None, None, -1)))
    np.testing.assert_array_equal(signals[:, 0], flow.p.sel(x=2, y=0.5))
    assert estimator.metrics["sensors"] == [{"variable": "p", "x": 2, "y": 0.5}]


def test_the_network_finds_the_harmonic_that_no_linear_map_can(estimator, flow):
    fields = estimator.predict(estimator.measure(flow))
    assert fields.u[:5].isnull().all()
    xr.testing.assert_equal(fields.u[5:].isnull(), flow.u[5:].isnull())
    truth, mean = flow[["u", "v"]].isel(time=slice(270, None)), flow.mean("time")
    error, energy = (
        ((truth - x) ** 2).to_array().sum(["variable", "y", "x"]) for x in (fields, mean)
    )
    metrics, found = estimator.metrics, 100 * (1 - (error / energy).mean().item())
    assert found > 97 and metrics["without_noise"]["E_k"]["test"] == pytest.approx(found, abs=0.05)
    assert metrics["E_k"]["test"] < found
    y2 = (flow.y**2).broadcast_like(flow.u[0]).where(flow.u[0].notnull()).mean().item()
    wave, harmonic = 1 + y2, 0.6**2 + 0.3**2 * y2
    assert metrics["linear"]["E_k"]["test"] == pytest.approx(
        100 * wave / (wave + harmonic), abs=1.5
    )


@settings(max_examples=10)
@given(st.integers(6, 39), st.sampled_from([0.0, 1e9, np.nan, np.inf]))
def test_later_samples_cannot_change_an_earlier_estimate(estimator, flow, first, value):
    signals = estimator.measure(flow.isel(time=slice(40)))
    signals[12] = np.nan  # a gap must be bridged from the past
    changed = signals.where(signals.time < first, value)
    before, after = (estimator.predict(each).v for each in (signals, changed))
    np.testing.assert_array_equal(before[:first], after[:first])
    assert not before[first:].equals(after[first:])
    np.testing.assert_allclose(estimator.predict(signals[:first]).v, before[:first], atol=1e-5)


def test_a_mirror_is_used_with_the_signs_that_the_data_shows(estimator):
    assert estimator.model.chosen["mirrors"] == {"y": {"v": 0}}


def test_sensors_are_placed_in_their_region_on_a_mesh(flow, tmp_path):
    mesh = flow[["u", "v"]].stack(point=["y", "x"]).reset_index("point")
    run = fit(mesh, tmp_path / "run", model="ica", latent_dim=4)
    region = {"x": [None, 1], "y": [0, 0.5]}
    estimator = estimator_of(run, tmp_path / "sense", count=4, region=region, history=1)
    sensors = {tuple(each.values()) for each in estimator.metrics["sensors"]}
    assert len(sensors) == 4 and all(x <= 1 and 0 <= y <= 0.5 and x + y for _, x, y in sensors)
    assert estimator.metrics["E_k"]["val"] > 95 and not estimator.metrics["mirrored"]


def explained(gains, lagged, sensors):
    """By the textbook formula, for each mode."""
    lags, modes = lagged.shape[:2]
    reading = torch.cat([torch.kron(torch.eye(lags), gains[None, :, each]) for each in sensors])
    covariance = lagged.reshape(lags * modes, -1)
    cross = reading @ covariance[:, :modes]
    own = reading @ covariance @ reading.T + torch.eye(len(reading))
    return (cross * torch.linalg.solve(own, cross)).sum(0)


@given(st.integers(0, 1000), st.integers(1, 3))
def test_placement_agrees_with_brute_force(seed, lags):
    random = np.random.default_rng(seed)
    gains, past = (torch.tensor(random.normal(size=size)) for size in ((4, 7), (20, lags, 4)))
    lagged, energies = (
        torch.einsum("wlk,wmj->lkmj", past, past) / 20,
        torch.tensor(random.random(4)),
    )

    def worth(*sensors):
        return explained(gains, lagged, sensors) @ energies

    best = Unknown.of(gains, lagged).given(0).given(1).best(energies, [0, 1])
    assert best == max(range(2, 7), key=lambda each: worth(0, 1, each))
    pairs = [worth(*pair) for pair in itertools.combinations(range(7), 2)]
    assert worth(*most_telling(gains, lagged, energies, 2)) > 0.85 * max(pairs)


@pytest.mark.parametrize(
    ("sensors", "reason"),
    [
        ({"positions": [[0, 0]]}, "as in a solid"),
        ({"positions": [[9, 0]]}, "outside the field"),
        ({"positions": [[1, 0], [1.1, 0]]}, "Two sensors"),
        ({"positions": [[1]]}, "needs its x and y"),
        ({"positions": [[1, 0]], "count": 5}, "either"),
        ({"region": {"x": [7, 8]}}, "Only 0 points"),
        ({"region": {"z": [0, 1]}}, "one of x, y"),
        ({"variables": "T"}, "T"),
        ({"count": 0}, "sensors.count"),
    ],
)
def test_bad_sensors_get_their_reason(run, tmp_path, sensors, reason):
    with pytest.raises(FlowmodesError, match=reason):
        estimator_of(run, tmp_path / "out", **sensors)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda signals: signals[:5], "too short"),
        (lambda signals: signals[::2], "time step of the signals is 2"),
        (lambda signals: signals[:, [0, 0]], "2 signals, but 1"),
        (lambda signals: signals.assign_coords(x=signals.x + 1), "other sensors"),
        (lambda signals: signals[:, 0], "Expected signals"),
    ],
)
def test_bad_signals_get_their_reason(estimator, flow, change, reason):
    with pytest.raises(FlowmodesError, match=reason):
        estimator.predict(change(estimator.measure(flow)))
