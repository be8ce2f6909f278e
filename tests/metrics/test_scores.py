import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flowmodes.metrics.autocorrelation import autocorrelation, effective_count
from flowmodes.metrics.energy import energy_percent, pooled_energy_percent
from flowmodes.metrics.independence import (
    chance_determinant,
    correlation_determinant,
    largest_distance_correlation,
    largest_maximal_correlation,
)
from flowmodes.metrics.ranking import greedy_ranking
from flowmodes.metrics.scoring import Scorer, rank_latents


def test_e_k_is_a_mean_of_ratios_without_the_quiet_samples():
    error, energy = np.array([1.0, 1.0, 5.0]), np.array([2.0, 10.0, 1e-9])
    assert energy_percent(error, energy) == pytest.approx(70)
    assert pooled_energy_percent(error[:2], energy[:2]) == pytest.approx(100 * 10 / 12)
    assert np.isnan(energy_percent(error[:0], energy[:0]))


@given(st.floats(-0.99, 0.99), st.floats(1e-6, 1e6))
def test_det_r_of_two_latents_is_one_less_their_squared_correlation(correlation, scale):
    angle = np.linspace(0, 2 * np.pi, 50, endpoint=False)
    second = correlation * np.cos(angle) + np.sqrt(1 - correlation**2) * np.sin(angle)
    latents = np.column_stack([np.cos(angle) + 3, scale * second])
    assert correlation_determinant(latents) == pytest.approx(100 * (1 - correlation**2))


def test_det_r_is_undefined_for_a_constant_latent():
    assert np.isnan(correlation_determinant(np.column_stack([np.arange(5), np.ones(5)])))


def test_chance_level_matches_a_simulation():
    draws = np.random.default_rng(0).standard_normal((400, 40, 6))
    simulated = np.mean([correlation_determinant(draw) for draw in draws])
    assert chance_determinant(40, 6) == pytest.approx(simulated, abs=1.5)


def test_distance_correlation_sees_what_det_r_misses():
    x, y = np.random.default_rng(0).standard_normal((2, 600))
    assert correlation_determinant(np.column_stack([x, x**2])) > 95
    assert largest_distance_correlation(np.column_stack([y, x, x**2])) > 45
    assert largest_distance_correlation(np.column_stack([x, y])) < 10
    assert largest_distance_correlation(np.column_stack([x, 3 * x])) == pytest.approx(100, abs=0.01)


def test_maximal_correlation_sees_a_limit_cycle_that_distance_correlation_misses():
    x, y, phase = np.random.default_rng(0).standard_normal((3, 4000))
    cycle = np.column_stack([np.cos(9 * phase), x, 5 + 3 * np.sin(9 * phase)])
    assert largest_distance_correlation(cycle) < 25
    assert largest_maximal_correlation(cycle) > 99
    assert largest_maximal_correlation(np.column_stack([x, y > 0, phase])) < 10
    # For a Gaussian pair it is the plain correlation.
    pair = np.column_stack([x, 0.6 * x + 0.8 * y])
    assert largest_maximal_correlation(pair) == pytest.approx(60, abs=4)
    assert np.isnan(largest_maximal_correlation(np.column_stack([x, 0 * x])))
    assert np.isnan(largest_maximal_correlation(cycle[:, :0]))


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=6, unique=True))
def test_greedy_ranking_of_additive_gains_sorts_them(gains):
    order = greedy_ranking(
        lambda sets: np.argmax([sum(gains[i] for i in s) for s in sets]), list(range(len(gains)))
    )
    assert [gains[i] for i in order] == sorted(gains, reverse=True)


def test_greedy_ranking_passes_over_a_redundant_latent():
    covers = [{1, 2, 3}, {1, 2, 3, 4}, {5}]
    order = greedy_ranking(
        lambda sets: np.argmax([len(set().union(*(covers[i] for i in s))) for s in sets]), [0, 1, 2]
    )
    assert order == [1, 2, 0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("power", "passes"), [(1, 10.5), (7, 14)])
def test_a_sample_ranks_the_latents_but_close_calls_and_scores_are_exact(seed, power, passes):
    # Two modes are about one point of E_k apart, which the sample resolves only if they are linear.
    sizes = torch.tensor([0.5**k for k in range(1, 9)] + [1, 1.025])
    x = torch.randn(4000, 10, generator=torch.Generator().manual_seed(seed)) * sizes
    decoded = []

    def decode(z, keep):
        decoded.append(len(z))
        return z**power * torch.isin(torch.arange(10), torch.tensor(keep))

    latents = x.sign() * x.abs() ** (1 / power)
    order, scores = rank_latents(Scorer(decode, lambda: x.split(500)), latents, None)
    shares = 100 * (x**2 / (x**2).sum(1, keepdim=True)).mean(0)
    assert scores == pytest.approx(shares[order].cumsum(0).tolist(), abs=1e-3)
    assert scores == pytest.approx(shares.sort(descending=True)[0].cumsum(0).tolist(), abs=0.2)
    assert sum(decoded) < passes * len(x)  # of 55 for every candidate on every sample


def test_effective_count_of_an_autoregressive_series():
    series = np.random.default_rng(0).standard_normal((5000, 8))
    for t in range(1, len(series)):
        series[t] += 0.9 * series[t - 1]
    expected = 5000 * (1 - 0.81) / (1 + 0.81)
    assert effective_count(autocorrelation(series)) == pytest.approx(expected, rel=0.1)


def test_only_samples_with_under_a_millionth_of_the_mean_energy_are_left_out():
    energy = np.array([3, 2e-6, 0.5e-6])
    assert energy_percent(energy * [0.1, 0.3, 1], energy) == pytest.approx(80)


def test_chance_gives_two_latents_of_five_samples_a_det_r_of_75():
    assert chance_determinant(5, 2) == pytest.approx(75)  # the mean r² is 1 / (n − 1)


def test_an_inactive_latent_ranks_last_even_if_the_others_do_harm():
    latents, x = torch.tensor([[0.0, 3.0]]), torch.ones(1, 1)
    scorer = Scorer(lambda z, keep: z[:, keep].sum(1, keepdim=True), lambda: [x])
    order, scores = rank_latents(scorer, latents, None, latents[0] != 0)
    assert (order, scores) == ([1, 0], [-300, -300])
