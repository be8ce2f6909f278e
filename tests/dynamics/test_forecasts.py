import numpy as np
import pytest
import torch
import xarray as xr
from flows import fit, forecaster_of, street
from hypothesis import given
from hypothesis import strategies as st
from resuming import weights

from flowmodes import FlowmodesError
from flowmodes.dynamics.forecast.report import printed
from flowmodes.dynamics.forecast.stepper import Stepper


def squares(fields):
    return (fields[["u", "v"]].to_array() ** 2).sum().item()


def test_a_periodic_flow_is_continued_in_its_own_units_and_times(forecaster, flow):
    future, truth = forecaster.predict(flow, steps=30), street(330).isel(time=slice(300, None))
    assert forecaster.metrics["uses"] == "network"
    xr.testing.assert_equal(future.u.isnull(), truth.u.isnull())
    assert squares(future - truth) < 0.01 * squares(truth - flow.mean("time"))
    assert min(forecaster.metrics["E_k"]) > 99 and forecaster.metrics["horizon"] is None


def test_a_free_run_keeps_the_frequency_and_the_variance(forecaster, flow, run):
    future = forecaster.predict(flow, steps=3000)
    spectrum = np.abs(np.fft.rfft(future.v[:, 1, 4]))
    assert np.fft.rfftfreq(3000)[spectrum.argmax()] == pytest.approx(0.1137, rel=0.01)
    ratio = run.encode(future).var("time") / run.modes.latents.var("time")
    np.testing.assert_allclose(ratio, 1, atol=0.1)
    free = forecaster.metrics["free_run"]
    np.testing.assert_allclose(free["variance_ratio"], ratio, atol=0.02)
    np.testing.assert_allclose(free["frequency"], 0.1137, rtol=0.01)


@pytest.fixture(scope="module")
def red_noise(tmp_path_factory):
    """Each value keeps 0.8 of itself, so E_k at lead n can be no more than 100 × 0.64ⁿ."""
    values = np.random.default_rng(0).standard_normal((1500, 2, 6))
    for time in range(1, len(values)):
        values[time] = 0.8 * values[time - 1] + 0.6 * values[time]
    flow = xr.Dataset({name: (("time", "x"), values[:, i]) for i, name in enumerate("uv")})
    flow, folder = flow.assign_coords(time=0.5 * np.arange(1500)), tmp_path_factory.mktemp("red")
    run = fit(flow, folder / "run", model="pod", latent_dim=2, test_fraction=0.04)
    return flow, run, forecaster_of(run, folder / "forecaster")


def test_where_only_a_linear_model_helps_it_is_used_and_named(red_noise):
    forecaster = red_noise[2]
    metrics = forecaster.metrics
    assert metrics["uses"] == "linear" and metrics["horizon"] == 1.0
    assert metrics["E_k"] == metrics["controls"]["linear"]["E_k"]
    assert metrics["E_k"][:2] == pytest.approx([64, 41], abs=7)
    assert "no better than the linear model" in " ".join(
        printed(metrics, forecaster.folder).split()
    )


def test_the_scores_are_those_of_predict_from_every_start_in_test(red_noise):
    flow, run, forecaster = red_noise
    mean = run.decode(0 * run.modes.latents[0])
    ours = persistence = energy = 0
    for start in range(1440, 1499):
        truth = flow.isel(time=start + 1)
        ours += squares(forecaster.predict(flow.isel(time=slice(start)), 2).isel(time=1) - truth)
        persistence += squares(flow.isel(time=start - 1) - truth)
        energy += squares(truth - mean)
    metrics = forecaster.metrics
    assert metrics["E_k"][1] == pytest.approx(100 * (1 - ours / energy), abs=1e-2)
    theirs = metrics["controls"]["persistence"]["E_k"][1]
    assert theirs == pytest.approx(100 * (1 - persistence / energy), abs=1e-2)


def test_a_finely_sampled_record_is_leapt_through_and_test_changes_no_weight(tmp_path):
    flow, fitted = street(400, step=0.2), []
    flow["time"] = np.datetime64("2020-01-01", "ns") + np.arange(400) * np.timedelta64(20, "ms")
    other = flow.where(flow.time < flow.time[340], 2 * flow)  # the gap and test
    for name, record in (("a", flow), ("b", other)):
        run = fit(record, tmp_path / name, model="pod", latent_dim=2)
        fitted.append(forecaster_of(run, tmp_path / f"{name}_forecaster"))
    torch.testing.assert_close(*(weights(each.path) for each in fitted), rtol=0, atol=0)
    assert fitted[0].metrics["leap"] > 2
    future = fitted[0].predict(flow.isel(time=slice(380)), steps=7)
    np.testing.assert_array_equal(future.time, flow.time[380:387])
    np.testing.assert_allclose(future.v, flow.v[380:387], atol=0.1)


@given(st.integers(1, 4), st.sets(st.integers(1, 20), min_size=1))
def test_any_leads_are_those_of_a_whole_forecast(leap, leads):
    random = torch.Generator().manual_seed(0)
    linear = torch.randn(2 * (2 + (leap > 1)) + 1, 2 * leap, generator=random)
    stepper = Stepper(1, 3, 2 * leap, leap, linear=linear, unit=torch.ones(2), limit=torch.ones(2))
    past, leads = torch.randn(3, 9, 4, generator=random), sorted(leads)
    whole = stepper(past, range(1, 21))
    assert whole.abs().max() <= 1
    torch.testing.assert_close(stepper(past, leads), whole[:, np.array(leads) - 1])


@pytest.mark.parametrize(
    ("history", "steps", "reason"),
    [
        (lambda flow: flow.isel(time=[0]), 1, "too short: it has 1 .* the last 2"),
        (lambda flow: flow.isel(time=slice(None, None, 2)), 1, "time step of the history is 2"),
        (lambda flow: flow.isel(time=[0, 1, 4, 3]), 1, "unevenly spaced"),
        (lambda flow: flow.where(flow.time != 298), 1, "blank"),
        (lambda flow: flow, 0, "steps must be"),
        (lambda flow: flow, 10**12, "steps must be"),
    ],
)
def test_a_bad_history_gets_its_reason(forecaster, flow, history, steps, reason):
    with pytest.raises(FlowmodesError, match=reason):
        forecaster.predict(history(flow), steps)
