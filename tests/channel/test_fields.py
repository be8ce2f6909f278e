import numpy as np
import pytest
import xarray as xr
from channel.planted import cosines, fit, sources

from flowmodes.reporting.advice import cautions

CENTRES = np.array([[0.2, 0.3], [0.4, 0.6], [0.6, 0.4], [0.8, 0.7]])
AMPLITUDES = np.array([2, 1.7, 1.4, 1.1])


def blobs(x, z):
    """(mode, *points), overlapping, and falling in energy."""
    squares = [(x - a) ** 2 + (z - b) ** 2 for a, b in CENTRES]
    return np.array([a * np.exp(-r / 0.04) for a, r in zip(AMPLITUDES, squares, strict=True)])


def plane(latents, noise=0.02):
    x, z = np.linspace(0, 1, 16), np.linspace(0, 1, 12)
    modes = blobs(*np.meshgrid(x, z))
    u = np.tensordot(latents, modes, 1)
    u += noise * np.random.default_rng(5).standard_normal(u.shape)
    return xr.Dataset({"u": (("time", "z", "x"), u)}, {"x": x, "z": z}), modes


def test_planted_blobs_are_found_around_a_solid_and_gaps(tmp_path):
    dataset, truth = plane(sources((3840,)))
    dataset["u"].values[np.random.default_rng(0).random(dataset["u"].shape) < 0.01] = np.nan
    dataset["u"][:, :2, :2] = truth[:, :2, :2] = np.nan
    run = fit(dataset, tmp_path, data="custom", latent_dim=4)
    assert cosines(run.modes["mode_u"].values, truth).max(0).min() > 0.99
    assert run.metrics["ica"]["max_error_percent"] is None and "height" not in run.modes


def test_the_default_counts_the_sources_and_ranks_them_greedily(tmp_path):
    dataset, truth = plane(sources((3840,)))
    run = fit(dataset, tmp_path, data="custom")
    assert run.modes.sizes["mode"] == 4 and not cautions(run.metrics)
    assert cosines(run.modes["mode_u"].values, truth).max(0).min() > 0.99
    u = dataset["u"] - dataset["u"].mean("time")

    def energy(numbers):
        error = u - run.decode(run.modes["latents"].sel(mode=numbers), mean=False)["u"]
        return float(100 * (1 - ((error**2).sum(["x", "z"]) / (u**2).sum(["x", "z"])).mean()))

    for q in range(4):
        best = max(energy([*range(1, q + 1), rest]) for rest in range(q + 1, 5))
        assert run.metrics["E_k_ranked"][q] == pytest.approx(best, abs=0.01)


def test_scattered_points(tmp_path):
    x, z = np.random.default_rng(0).random((2, 150))
    coords = {"x": ("point", x), "z": ("point", z)}
    dataset = xr.Dataset({"u": (("time", "point"), sources((3840,)) @ blobs(x, z))}, coords)
    found = fit(dataset, tmp_path, data="custom").modes["mode_u"].values
    assert cosines(found, blobs(x, z)).max(0).min() > 0.99


@pytest.mark.parametrize(("count", "memory"), [(12, 0), (1500, 0), (1500, 0.98)])
def test_gaussian_sources_are_called_so(count, memory, tmp_path):
    latents = np.random.default_rng(1).standard_normal((count, 4))
    for time in range(1, count):
        latents[time] += memory * latents[time - 1]
    run = fit(plane(latents)[0], tmp_path, data="custom")
    assert not run.modes["non_gaussian"].any()
    assert any("near Gaussian" in text for text in cautions(run.metrics))


def test_too_few_iterations_are_reported(tmp_path):
    run = fit(
        plane(sources((3840,))[:500])[0], tmp_path, data="custom", max_iter=2, tolerance=1e-12
    )
    assert not run.metrics["ica"]["converged"]
    assert any("did not converge" in text for text in cautions(run.metrics))
