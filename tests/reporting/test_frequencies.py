"""Planted tones and waves, in one record and in several cases."""

import re

import numpy as np
import pytest
import xarray as xr
from flows import fit, whole_pod
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from flowmodes import FlowmodesError, open_store, plots
from flowmodes.metrics.frequency import peak_frequencies, phase_average, spectra
from flowmodes.metrics.sampling import even_series
from flowmodes.reporting.record_length import record_section
from flowmodes.reporting.run_report import run_page
from flowmodes.reporting.scores import format_run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

X = np.linspace(0, 2 * np.pi, 24, endpoint=False)


def line(values, times, **attrs):
    coords = {"time": ("time", times, {"units": "s"}), "x": X}
    return xr.Dataset({"u": (("time", "x"), values)}, coords, attrs)


@given(st.integers(24, 2000), st.floats(4.5, 6), st.floats(0, 7), st.floats(0, 0.5))
def test_a_tone_of_five_periods_is_found_within_one_percent(count, periods, phase, harmonic):
    angle = 2 * np.pi * periods * np.arange(count) / count + phase
    [found] = peak_frequencies((7 + np.sin(angle) + harmonic * np.cos(2 * angle))[None, None])
    assert found * count == pytest.approx(periods, rel=0.002)


@pytest.mark.parametrize("correlation", [0, 0.7, 0.97])
def test_noise_seldom_has_a_peak_and_a_tone_in_it_does(correlation):
    noise = np.random.default_rng(0).standard_normal((200, 1, 500))
    noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)[..., 200:]
    assert np.isfinite(peak_frequencies(noise)).mean() < 0.05
    found = peak_frequencies(noise + 2 * np.sin(2 * np.pi * 0.123 * np.arange(300)))
    np.testing.assert_allclose(found, 0.123, rtol=0.01)


def test_constants_drifts_and_parts_of_a_cycle_have_no_peak():
    t = np.linspace(0, 1, 200)
    series = np.array([0 * t, 0 * t + 0.1, t, np.exp(-9 * t), np.sin(12 * t)])
    assert np.isnan(peak_frequencies(series[:, None])).all()


def test_a_spectrum_integrates_to_the_variance():
    frequency, [power] = spectra(3 * np.sin(0.9 * np.arange(1000))[None, None], 200)
    assert np.trapezoid(power, frequency) == pytest.approx(4.5, rel=1e-3)


def test_dropped_frames_and_blank_snapshots_keep_the_frequency():
    times = np.delete(np.arange(200) * 0.1, [20, 21, 90, 150])
    values = np.sin(2 * np.pi * 0.27 * times)[:, None]
    values[50] = np.nan
    step, even = even_series(times, values)
    assert peak_frequencies(even.T[None])[0] / step == pytest.approx(0.27, rel=0.002)


def test_a_phase_average_follows_a_wandering_frequency():
    angle = np.cumsum(0.3 + 0.03 * np.sin(np.arange(2000) / 100))
    series = np.array([np.cos(angle), np.sin(angle), 1 + np.cos(2 * angle)])
    noise = 0.2 * np.random.default_rng(0).standard_normal(series.shape)
    phases = 2 * np.pi * np.arange(8) / 8
    expected = np.column_stack([np.cos(phases), np.sin(phases), 1 + np.cos(2 * phases)])
    found = phase_average(series + noise, 0, 0.3 / 2 / np.pi, np.arange(8) / 8)
    np.testing.assert_allclose(found, expected, atol=0.06)


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    """A wave of 0.5 Hz, a standing one that ranks between its two modes, and noise."""
    t = np.arange(200)[:, None] * 0.05
    values = 4 * np.cos(X) * np.cos(np.pi * t) + 2 * np.sin(X) * np.sin(np.pi * t)
    values += 3 * np.cos(2 * X) * np.sin(2 * np.pi * 1.3 * t)
    values += 0.5 * np.cos(3 * X) * np.random.default_rng(0).standard_normal(t.shape)
    values += 0.1 * np.sin(2 * X) * np.cos(2 * np.pi * 1.3 * t)  # too weak to make it travel
    return whole_pod(line(values, t[:, 0]), tmp_path_factory.mktemp("tones"), latent_dim=5)


def test_a_run_saves_and_prints_its_frequencies_and_waves(tones):
    expected = [0.5, 1.3, 0.5, np.nan, 1.3]
    np.testing.assert_allclose(tones.modes.peak_frequency, expected, rtol=0.005)
    assert tones.modes.peak_frequency.units == "Hz"
    assert tones.modes.partner.values.tolist() == [3, 0, 1, 0, 0]
    verdict, _, in_time, *_ = run_page(tones).sections
    assert re.search(r"Modes 1 and 3 pair up .* of (0.5|0.499)\d* Hz", verdict.text[0])
    assert in_time.tables[0][4] == ["4", "no peak", "-"]
    printed = format_run(tones.metrics, tones.folder)
    row = re.search(r"peak frequency \[Hz\](.*)\ntravels with mode +3 +- +1 +- +-\n", printed)[1]
    np.testing.assert_allclose(np.array(row.replace("-", "nan").split(), float), expected, 0.005)


def test_a_wave_is_named_when_its_broad_peak_stands_out_in_one_mode_only(tmp_path):
    random, t = np.random.default_rng(15), np.arange(200)
    wave = np.exp(1j * (0.8 * t + 0.3 * random.standard_normal(200).cumsum()))
    slow = 0.7 * np.sin(0.45 * t + 0.3 * random.standard_normal(200).cumsum())
    values = np.outer(2 * wave.real, np.cos(X)) + np.outer(wave.imag + slow, np.sin(X))
    modes = whole_pod(line(values, t), tmp_path, latent_dim=2).modes
    assert np.isnan(peak_frequencies(modes.latents.values.T[:, None])).tolist() == [False, True]
    assert modes.partner.values.tolist() == [2, 1]
    np.testing.assert_allclose(modes.peak_frequency, 0.8 / 2 / np.pi, rtol=0.1)


def test_spectra_peak_where_their_labels_say_and_take_a_segment(tones):
    fine, coarse = (plots.latent_spectra(tones, modes=2, segment=n).axes[0] for n in (None, 50))
    frequency, power = fine.collections[0].get_segments()[0].T
    assert frequency[power.argmax()] == pytest.approx(1.3, rel=0.01)
    assert np.trapezoid(power, frequency) == pytest.approx(1, rel=0.02)
    assert float(re.fullmatch("mode 2: (.*) Hz", fine.get_title())[1]) == pytest.approx(1.3, 1e-3)
    assert coarse.collections[0].get_segments()[0][0, 0] == pytest.approx(20 / 50)
    with pytest.raises(FlowmodesError, match="from 8 to 200"):
        plots.latent_spectra(tones, segment=201)


def test_a_portrait_shows_a_waves_ring_and_a_cycle_its_travel(tones):
    ring = plots.portraits(tones).axes[0]
    assert (ring.get_xlabel(), ring.get_ylabel()) == ("mode 1", "mode 3")
    np.testing.assert_allclose(np.hypot(*ring.collections[0].get_offsets().T), 2**0.5, rtol=0.05)
    np.testing.assert_array_equal(ring.collections[0].get_array(), tones.modes.time)
    shown = np.array([axes.lines[-1].get_ydata() for axes in plots.cycle(tones, steps=4).axes])
    expected = [4 * np.cos(X), 2 * np.sin(X), -4 * np.cos(X), -2 * np.sin(X)]
    np.testing.assert_allclose(shown * np.sign(shown[0, 0]), expected, atol=0.1)
    with pytest.raises(FlowmodesError, match="no peak frequency"):
        plots.cycle(tones, modes=4)


def wake(reynolds, count, step, start_up=0):
    t = np.arange(count)[:, None] * step
    values = np.cos(X - 2 * np.pi * reynolds / 100 * t) + reynolds / 20 * np.sin(3 * X)
    return line(values + start_up * np.exp(-t) * np.cos(2 * X), t[:, 0], Re=reynolds)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    cases = {"b": wake(90, 60, 0.1), "c": wake(40, 100, 0.15), "a": wake(60, 45, 0.2)}
    folder = tmp_path_factory.mktemp("study")
    return fit(cases, folder, model="pod", latent_dim=3, test_cases=["a"])


def test_the_pinballs_strouhal_numbers_from_five_periods(tmp_path):
    known = {"re40": 0.0918, "re60": 0.0990, "re100": 0.1166}
    axis = {n: open_store(f"sample:pinball_cases/{n}").isel(y=24).drop_attrs() for n in known}
    modes = fit(axis, tmp_path, model="pod").modes
    found = modes.case_peak_frequency.sel(case_name=list(known), mode=1)
    np.testing.assert_allclose(found, list(known.values()), rtol=0.002)
    assert modes.partner[0] == 2 and modes.tke.min() >= 0


def test_each_case_has_its_own_frequency(study):
    wave = study.modes.partner.values > 0
    found = study.modes.case_peak_frequency.sel(case_name=["c", "a", "b"])[:, wave]
    np.testing.assert_allclose(found, [[0.4] * 2, [0.6] * 2, [0.9] * 2], rtol=0.005)
    np.testing.assert_allclose(study.modes.peak_frequency[wave], 0.6, rtol=0.005)
    against = plots.latents_by_case(study, modes=int(wave.argmax()) + 1).axes[2].lines[0]
    np.testing.assert_allclose(against.get_xydata(), [[40, 0.4], [60, 0.6], [90, 0.9]], rtol=0.005)


def test_series_keep_to_their_cases_in_the_order_of_the_attribute(study):
    axes = plots.latent_series(study, modes=1).axes[0]
    lines, test = axes.collections[:2]
    for name, drawn in zip("cab", lines.get_segments(), strict=True):
        np.testing.assert_array_equal(drawn[:, 1], study.modes.latents[study.modes.case == name, 0])
    assert len({tuple(colour) for colour in lines.get_colors()}) == 3
    [span] = test.get_paths()
    assert (span.vertices[:, 0].min(), span.vertices[:, 0].max()) == (99.5, 144.5)


def test_a_step_between_cases_is_no_start_up_but_one_within_a_case_is(study, tmp_path):
    assert not any("drifts" in caution for caution in record_section(study)[1])
    cases = {"calm": wake(90, 200, 0.1), "late": wake(40, 200, 0.1, start_up=9)}
    caution = record_section(fit(cases, tmp_path, model="pod", latent_dim=3))[1][0]
    assert re.search(r"\d\d of late\. Train with", caution) and "calm" not in caution
