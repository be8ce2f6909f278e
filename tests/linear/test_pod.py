import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flowmodes.linear import pod as pod_module
from flowmodes.linear.localisation import localised_pod, windows
from flowmodes.linear.pod import pod_of_blocks, pod_of_matrix
from flowmodes.linear.projection import project


def planted(samples, features, singular_values, seed=0):
    random = np.random.default_rng(seed)
    left = np.linalg.qr(random.standard_normal((samples, len(singular_values))))[0]
    right = np.linalg.qr(random.standard_normal((features, len(singular_values))))[0]
    return (left * singular_values @ right.T).astype(np.float32), right.T


def pod(matrix, count, fits):
    blocks = np.array_split(matrix, 3)
    return pod_of_blocks(lambda: blocks, matrix.shape, count, exact=count, fits=fits, spectrum=True)


@pytest.fixture(params=["direct", "iterative"])
def fits(request, monkeypatch):
    if request.param == "iterative":
        monkeypatch.setattr(pod_module, "DIRECT_SIZE", 0)
    return request.param == "direct"


@pytest.mark.parametrize("shape", [(300, 80), (80, 300)])
@pytest.mark.parametrize(
    "spectrum", [0.97 ** np.arange(70), 0.1 ** np.arange(5)], ids=["flat", "steep"]
)
def test_planted_modes_are_found(shape, spectrum, fits):
    matrix, modes = planted(*shape, spectrum)
    found = pod(matrix, 5, fits)
    np.testing.assert_allclose(found.energies[:5], spectrum[:5] ** 2 / shape[0], rtol=1e-3)
    np.testing.assert_allclose(np.abs(found.modes @ modes[:5].T), np.eye(5), atol=0.03)
    assert found.total == pytest.approx((spectrum**2).sum() / shape[0], rel=1e-5)


@pytest.mark.parametrize("shape", [(50, 12), (12, 50)])
def test_no_modes_beyond_the_rank(shape, fits):
    assert len(pod(planted(*shape, np.array([10, 3.0]))[0], 5, fits).modes) == 2


@given(st.integers(3, 30), st.integers(1, 30), st.integers(0, 99))
def test_energies_match_the_svd_and_signs_are_fixed(samples, features, seed):
    matrix = np.random.default_rng(seed).standard_normal((samples, features), dtype=np.float32)
    found, flipped = pod(matrix, 2, True), pod(-matrix, 2, True)
    expected = np.linalg.svd(matrix.astype(float), compute_uv=False)[:2] ** 2 / samples
    np.testing.assert_allclose(found.energies[: len(expected)], expected, rtol=1e-3)
    np.testing.assert_array_equal(found.modes, flipped.modes)


def test_projection_keeps_full_field_errors():
    x = torch.randn(7, 30, generator=torch.Generator().manual_seed(0))
    modes = torch.from_numpy(planted(9, 30, np.ones(4))[1]).float()
    guess = torch.arange(4.0)
    short = (project(x, modes) - torch.cat([guess, torch.zeros(1)])).square().sum(1)
    torch.testing.assert_close(short, (x - guess @ modes).square().sum(1))


def test_localised_pod_solves_the_tapered_covariance():
    matrix = np.random.default_rng(0).standard_normal((20, 48), dtype=np.float32).cumsum(1)
    tapers = windows(np.indices((4, 12)).reshape(2, -1).astype(float), 4)
    np.testing.assert_allclose((tapers**2).sum(0), 1, rtol=1e-5)
    expected = np.linalg.eigh((matrix.T @ matrix) * (tapers.T @ tapers))[1][:, :-4:-1]
    found = localised_pod(pod_of_matrix(matrix, 20), tapers, 3, 3)
    np.testing.assert_allclose(np.abs(found @ expected), np.eye(3), atol=0.02)
