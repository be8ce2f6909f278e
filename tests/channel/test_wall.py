import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import FastICA

from flowmodes.linear import ica
from flowmodes.linear.gappy import fill_gaps
from flowmodes.metrics import wall

Y = (np.arange(4000) + 0.5) / 2000  # h = 2
seeds = st.integers(0, 2**16)


@pytest.mark.parametrize(
    ("energy", "height", "size"),
    [
        (np.ones_like(Y), 1, 2),
        (1.0 * ((Y > 0.5) & (Y < 0.8)), 0.65, 0.3),
        (Y, 4 / 3, 2 * np.sqrt(2 / 3)),
        (np.exp(-(((Y - 0.9) / 0.1) ** 2) / 2), 0.9, 0.1 * np.sqrt(12)),
    ],
)
def test_height_and_size_match_closed_forms(energy, height, size):
    assert wall.height_and_size(energy, Y) == pytest.approx((height, size), rel=1e-4)


@given(seeds, st.floats(1e-3, 1e3), st.floats(1e-3, 1e3))
def test_height_and_size_are_lengths_whatever_the_amplitude(seed, amplitude, stretch):
    energy = np.random.default_rng(seed).random(len(Y))
    expected = stretch * np.array(wall.height_and_size(energy, Y))
    assert wall.height_and_size(amplitude * energy, stretch * Y) == pytest.approx(expected)


@given(seeds, st.integers(4, 17), st.booleans())
def test_lagged_products_match_brute_force(seed, count, periodic):
    lines = np.random.default_rng(seed).standard_normal((3, count))
    longer = np.hstack([lines, lines * periodic])
    expected = [(lines * longer[:, lag : lag + count]).sum() for lag in range(count // 2 + 1)]
    assert wall.lagged_products(lines, periodic) == pytest.approx(expected, abs=1e-9)


def test_minimum_and_sign_change_are_found_between_points():
    z = np.arange(20.0)
    assert wall.first_minimum(np.cos(np.pi * z / 7.3)) == pytest.approx(7.3, abs=0.02)
    assert wall.sign_change(4.25 - z, z) == pytest.approx(4.25)
    assert np.isnan(wall.first_minimum(np.exp(-z))) and np.isnan(wall.sign_change(-1 - z, z))


def test_power_law_gives_the_exponent():
    assert wall.power_law(Y, 3 * Y**0.7) == pytest.approx((1, 0.7))


def test_local_share_sums_a_family_and_skips_still_points():
    total = np.array([[3.0, 0.0], [1.0, 0.0], [10.0, 0.0]])
    share = wall.local_share(np.ones((3, 2)), total, [[0, 1], [2]])
    assert share[0] == 0.5 and np.isnan(share[1])


def test_self_similar_profiles_collapse():
    heights, at = np.array([0.2, 0.5]), np.array([0.5, 1, 2, 5])
    modes = [[2], [-3]] * (Y / heights[:, None]) * np.exp(-Y / heights[:, None])
    shapes = wall.rescaled(modes, Y, heights, at)
    assert shapes[0] == pytest.approx(at * np.exp(1 - at), rel=1e-4)
    assert shapes[1, :3] == pytest.approx(shapes[0, :3], rel=1e-4) and np.isnan(shapes[1, 3])


def mixed(samples, count, seed):
    generator = np.random.default_rng(seed)
    turn = np.linalg.qr(generator.standard_normal((count, count)))[0]
    sources = generator.laplace(size=(samples, count)) / np.sqrt(2)
    return ica.whiten((sources @ turn).astype(np.float32)), turn


@given(seeds, st.integers(2, 5))
def test_a_start_undoes_any_rotation(seed, count):
    white, turn = mixed(4000, count, seed)
    start = ica.fit_start(white, np.random.default_rng(seed + 1), 200, 1e-5)
    assert start.converged and np.abs(start.rotation @ turn.T).max(1).min() > 0.98


def test_the_warm_start_reaches_the_contrast_of_plain_fastica():
    white, _ = mixed(2 * ica.WARM_SAMPLES, 8, 0)
    plain = FastICA(whiten=False, random_state=0).fit(white.astype(float)).components_
    start = ica.fit_start(white, np.random.default_rng(0), 200, 1e-4)
    assert start.contrast == pytest.approx(ica.contrast(white, plain), rel=1e-3)
    means = np.log(np.cosh(white @ start.rotation.T)).mean(0)
    assert start.contrast == pytest.approx(((means - 0.374567) ** 2).sum(), rel=1e-3)


def test_stability_ignores_order_and_sign():
    def start(rotation):
        return ica.Start(np.array(rotation, float), 0, 1, True)

    shuffled = start([[0, 0, -1], [1, 0, 0], [0, 1, 0]])
    turned = start([[1, 0, 0], [0, 0.8, 0.6], [0, -0.6, 0.8]])
    assert ica.stability(start(np.eye(3)), [shuffled, turned]) == pytest.approx([1, 0.9, 0.9])


@given(seeds)
def test_gaps_are_filled_from_the_modes(seed):
    generator = torch.Generator().manual_seed(seed)
    modes = torch.randn(3, 30, generator=generator)
    whole = torch.randn(20, 3, generator=generator) @ modes
    gappy = whole.masked_fill(torch.rand(20, 30, generator=generator) < 0.2, torch.nan)
    torch.testing.assert_close(fill_gaps(gappy, modes), whole, atol=0.05, rtol=0)


def test_the_noise_tail_starts_where_components_turn_gaussian_again():
    generator = np.random.default_rng(0)
    coefficients = generator.standard_normal((20_000, 12))
    coefficients[:, [2, 3, 4, 10]] = generator.laplace(size=(20_000, 4))
    shares = np.array([0.6, 0.3, *[0.005] * 10])
    assert ica.signal_count(coefficients, shares) == 5
    assert ica.signal_count(coefficients[:, :6], shares[:6]) == 5
    assert ica.signal_count(coefficients[:, :2], shares[:2]) == 2
