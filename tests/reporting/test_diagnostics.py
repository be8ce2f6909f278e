import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from flowmodes.metrics.agreement import halves_agreement, matched_similarity
from flowmodes.metrics.transient import distance_from_settled, transient_length


def red_noise(times, modes, correlation, seed):
    """A stationary record of POD coefficients."""
    noise = np.random.default_rng(seed).standard_normal((times + 500, modes))
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=0)[500:]


def cut_of(coefficients):
    centred = coefficients - coefficients.mean(0)
    return transient_length((centred**2).sum(1), centred)


@given(st.integers(1, 8), st.integers(0, 1000))
def test_modes_match_themselves_in_any_order_sign_and_size(count, seed):
    random = np.random.default_rng(seed)
    modes = random.standard_normal((count, 30))
    others = random.permutation(modes) * random.choice([-3, 0.1], (count, 1))
    np.testing.assert_allclose(matched_similarity(modes, others), 100)


def test_a_partner_is_used_once():
    first, second = np.eye(3)[:2], np.array([[0.8, 0.6, 0]])
    np.testing.assert_allclose(matched_similarity(first, second), [80, 0])


def test_halves_of_a_long_record_agree():
    overlap, each = halves_agreement(red_noise(4000, 20, 0, 0) * 0.7 ** np.arange(20), 5)
    assert overlap > 99 and each.min() > 97


def test_halves_with_other_modes_do_not_agree():
    spectrum = 0.5 ** np.arange(20)
    halves = [red_noise(500, 20, 0, 0) * spectrum, red_noise(500, 20, 0, 1) * spectrum[::-1]]
    overlap, each = halves_agreement(np.vstack(halves), 5)
    assert overlap < 1 and each.max() < 1


def test_a_travelling_wave_in_noise_agrees_though_its_pair_mixes():
    phase = 0.37 * np.arange(200)
    coefficients = 0.03 * red_noise(200, 20, 0, 0)
    coefficients[:, :2] += np.column_stack([np.cos(phase), np.sin(phase)])
    assert halves_agreement(coefficients, 1)[0] > 98
    assert halves_agreement(coefficients, 5)[0] > 98


def test_distance_is_the_energy_about_the_second_halfs_mean():
    record = red_noise(50, 4, 0.5, 0) + 2
    expected = ((record - record[25:].mean(0)) ** 2).sum(1)
    np.testing.assert_allclose(distance_from_settled((record**2).sum(1), record), expected)


@pytest.mark.parametrize("correlation", [0, 0.8, 0.97])
def test_stationary_records_raise_almost_no_alarm(correlation):
    sizes = [(times, modes) for times in (30, 200, 1000) for modes in (1, 5, 20)]
    cuts = [cut_of(red_noise(*size, correlation, seed)) for size in sizes for seed in range(20)]
    assert np.count_nonzero(cuts) <= 2


@pytest.mark.parametrize("kind", ["moving mean", "growing fluctuations"])
def test_a_planted_transient_is_found_and_its_cut_removes_it(kind):
    record, fading = red_noise(1000, 10, 0.7, 0), np.exp(-np.arange(1000) / 50)[:, None]
    record = record + 4 * fading if kind == "moving mean" else record * (1 - fading)
    cut = cut_of(record)
    assert 50 < cut < 250
    assert cut_of(record[cut:]) == 0


def test_a_wake_is_cut_where_its_limit_cycle_is_reached():
    time = np.arange(600)
    amplitude = 1 / np.sqrt(1 + 400 * np.exp(-time / 10))
    wake = amplitude[:, None] * np.column_stack([np.cos(time / 5), np.sin(time / 5), amplitude])
    cut = cut_of(wake)
    assert 0.98 < amplitude[cut] < 0.9999
    assert cut_of(wake[cut:]) == 0


def test_a_constant_or_tiny_record_has_no_transient():
    assert transient_length(np.ones(100), np.zeros((100, 2))) == 0
    assert cut_of(np.arange(6.0)[:, None] ** 4) == 0
