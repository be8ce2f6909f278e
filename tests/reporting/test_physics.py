"""Vorticity, stresses and spectra against closed forms, and the halves against an SVD."""

import numpy as np
import pytest
import xarray as xr
from flows import fit, whole_pod
from hypothesis import given
from hypothesis import strategies as st

from flowmodes import FlowmodesError, plots
from flowmodes.analysis.vorticity import vorticity
from flowmodes.linear.derivatives import along
from flowmodes.linear.running import RunningPod
from flowmodes.reporting.exports import export

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def taylor_green(x, y):
    """The vortex, and its vorticity."""
    flow = xr.Dataset({"u": np.sin(x) * np.cos(y), "v": -np.cos(x) * np.sin(y)})
    return flow, 2 * np.sin(x) * np.sin(y)


def stretched(count):
    """With a falling y, and a round solid."""
    even = np.linspace(0, 1, count)
    grid = xr.Dataset(
        coords={"x": np.pi * np.sinh(2 * even) / np.sinh(2), "y": 3 * even[::-1] ** 1.5}
    )
    fluid = np.hypot(grid.x - 2, grid.y - 1) > 0.4
    return [each.where(fluid) for each in taylor_green(grid.x, grid.y)]


def test_vorticity_is_of_second_order_on_a_stretched_grid_up_to_a_solid():
    errors = []
    for flow, exact in map(stretched, (40, 80)):
        found = vorticity(flow)
        assert (found.isnull() == exact.isnull()).all()
        errors.append(float(abs(found - exact).max()))
    assert errors[0] < 0.02 and errors[1] < errors[0] / 3.5


@given(st.integers(3, 30), st.integers(0, 1000))
def test_a_parabola_is_differentiated_exactly_whatever_is_missing(count, seed):
    random = np.random.default_rng(seed)
    x, there = random.uniform(0.1, 1, count).cumsum(), random.random(count) < 0.8
    found = along(np.where(there, x**2, np.nan), x, 0)
    in_three = np.convolve(np.convolve(there, [1, 1, 1], "valid") == 3, [1, 1, 1]) > 0
    np.testing.assert_allclose(found[in_three], 2 * x[in_three])
    assert np.isnan(found[~there]).all()


@pytest.mark.parametrize("scattered", [False, True])
def test_vorticity_around_a_cylinder_on_curved_and_scattered_points(scattered):
    radius, angle = np.meshgrid(np.geomspace(0.5, 2, 40), np.linspace(0, 6.2, 120))
    places = {"x": radius * np.cos(angle), "y": radius * np.sin(angle)}
    coords = {n: ("point", p.ravel()) if scattered else (("j", "i"), p) for n, p in places.items()}
    grid = xr.Dataset(coords=coords)
    flow, exact = taylor_green(grid.x, grid.y)
    factor = xr.DataArray([1, -2], dims="mode")
    assert abs(vorticity(flow * factor) - exact * factor).max() < 0.04


def test_vorticity_has_the_sign_and_units_of_each_plane():
    grid = xr.Dataset(coords={n: (n, np.arange(4.0), {"units": "m"}) for n in "zyx"})
    x, y, z = xr.broadcast(grid.x, grid.y, grid.z)
    # A solid body that turns about (1, 2, 3).
    flow = xr.Dataset({"u": 2 * z - 3 * y, "v": 3 * x - z, "w": y - 2 * x})
    for each in flow.values():
        each.attrs["units"] = "m/s"
    for normal, expected in zip("xyz", (2, 4, 6), strict=True):
        np.testing.assert_allclose(vorticity(flow, normal), expected)
    np.testing.assert_allclose(vorticity(flow.isel(y=0)), 4)
    np.testing.assert_allclose(vorticity(flow.isel(z=0, drop=True).rename(y="r")), 6)
    assert vorticity(flow).units == "1/s"
    piv = flow.assign_coords({n: (n, 1000 * flow[n].values, {"units": "mm"}) for n in "zyx"})
    xr.testing.assert_allclose(vorticity(piv), xr.full_like(piv.u, 6))
    assert vorticity(piv).units == "1/s"
    assert plots.fields(flow, "vorticity", plane="y").axes[0].images[0].get_array()[0, 0] == 4
    with pytest.raises(FlowmodesError, match="two velocity components"):
        vorticity(flow[["u"]])


def test_streamlines_follow_the_stream_function_and_arrows_the_flow():
    flow, _ = stretched(60)
    lines = plots.fields(flow, "vorticity", overlay="streamlines").axes[0].collections[0]
    assert len(lines.get_segments()) > 10
    for x, y in (line.T for line in lines.get_segments()):
        assert np.ptp(np.sin(x) * np.sin(y)) < 0.02 and np.hypot(x - 2, y - 1).min() > 0.37
    arrows = plots.fields(flow, "u", overlay="vectors").axes[0].collections[0]
    x, y, there = arrows.X, arrows.Y, ~arrows.Umask
    np.testing.assert_allclose(arrows.V[there], (-np.cos(x) * np.sin(y))[there], atol=0.01)
    assert np.hypot(x - 2, y - 1)[there].min() > 0.4


def sheared(count=100, level=0.0):
    """Waves of wavenumbers 2 and 5. Each fifth of the record holds whole periods of both."""
    grid = xr.Dataset(
        coords={
            "time": np.arange(count),
            "y": np.geomspace(1, 2, 5),
            "x": np.arange(32) / 16 * np.pi,
        }
    )
    large, small = 2 * grid.x - np.pi * grid.time / 10, 5 * grid.x - np.pi * grid.time / 2
    u = level * np.sin(grid.x) + grid.y * (3 * np.cos(large) + np.cos(small))
    v = grid.y * (np.cos(large + np.pi / 3) + np.cos(small))
    flow = xr.Dataset({"u": u, "v": v}).transpose("time", "y", "x")
    flow.u.attrs["units"] = flow.v.attrs["units"] = "m/s"
    return flow.assign_attrs(periodic=["x"])


BLOCKS = {"split": "blocked", "test_fraction": 0.2, "val_fraction": 0.25, "gap_fraction": 0}
# u′u′, v′v′ and u′v′ over y², of both waves and of the large one.
BOTH, LARGE = np.array([5, 1, 1.25]), np.array([4.5, 0.5, 0.75])


@pytest.mark.parametrize("kind", ["in memory", "streamed", "cases"])
def test_planted_stresses_and_scales(kind, tmp_path):
    source = {"a": sheared(level=0.1), "b": sheared(level=-0.1)} if kind == "cases" else sheared()
    memory = {"memory_mb": 0.02} if kind == "streamed" else {}
    modes = fit(source, tmp_path, model="pod", latent_dim=2, **BLOCKS, **memory).modes
    assert modes.statistics_split.values.tolist() == ["val", "test"]
    assert modes.stress.units == "(m/s)²"
    for estimate, expected in {"truth": BOTH, "model": LARGE, "pod": LARGE}.items():
        found = modes.sel(estimate=estimate)
        shape = (found.stress / modes.y**2).transpose(..., "stress_pair")
        np.testing.assert_allclose(shape, np.broadcast_to(expected, shape.shape), rtol=1e-4)
        np.testing.assert_allclose(found.tke / modes.y**2, expected[:2].sum() / 2, rtol=1e-4)
        np.testing.assert_allclose(found.stress_kept, [100 * expected / BOTH] * 2, rtol=1e-4)
        spectrum = np.zeros(17)
        spectrum[[2, 5]] = 2.5, 0.5 * (estimate == "truth")
        spectrum *= np.average(modes.y**2, weights=np.gradient(modes.y))
        np.testing.assert_allclose(found.wavenumber_spectrum, [spectrum] * 2, atol=1e-3)
    np.testing.assert_allclose(modes.wavenumber, np.arange(17))


def test_stresses_leave_out_solids_and_gaps_and_reach_figures_and_exports(tmp_path):
    flow = sheared().drop_attrs()
    flow = flow.where(np.random.default_rng(0).random(flow.u.shape) > 0.05)
    flow = flow.where((flow.x > 0.5) | (flow.y > 1.3))
    run = fit(flow, tmp_path / "run", model="pod", latent_dim=2)
    test = flow.isel(time=run.modes.split.values == 2)
    u, v = test.u - run.modes.mean_u, test.v - run.modes.mean_v
    rebuilt = run.decode(run.encode(test), mean=False).where(u.notnull())
    truth, model = (u * v).mean("time"), (rebuilt.u * rebuilt.v).mean("time")
    shown = plots.stresses(run, "uv", split="test").axes
    for axes, expected in zip(shown, (truth, model), strict=False):
        np.testing.assert_allclose(axes.images[0].get_array().filled(np.nan), expected, atol=1e-4)
    spectrum = run.modes.wavenumber_spectrum.sel(statistics_split="test", estimate="truth")
    assert run.modes.wavenumber.stretch[0] > 0.5 and abs(spectrum.idxmax() - 2) < 0.6
    saved = xr.load_dataset(export(run, tmp_path / "modes.nc"))
    np.testing.assert_array_equal(saved.tke.sel(estimate="pod"), run.modes.tke.sel(estimate="pod"))


def test_a_running_pod_is_the_svd_of_all_its_blocks():
    random = np.random.default_rng(0)
    samples = random.standard_normal((500, 60)) * 0.85 ** np.arange(60)
    samples[200:, 0] += 3
    samples = samples @ np.linalg.qr(random.standard_normal((3000, 60)))[0].T
    running = RunningPod(*samples.shape)
    for block in np.array_split(samples, 7):
        running.add(block)
    energies, modes = running.finish()
    squares, vectors = np.linalg.eigh((centred := samples - samples.mean(0)) @ centred.T)
    exact = (vectors[:, :-6:-1] / np.sqrt(squares[:-6:-1])).T @ centred
    np.testing.assert_allclose(energies[:5], squares[:-6:-1] / 500, rtol=1e-3)
    np.testing.assert_allclose(np.abs((modes[:5] * exact).sum(1)), 1, atol=1e-3)


def test_the_halves_are_compared_by_their_own_modes(tmp_path):
    values = np.random.default_rng(0).standard_normal((60, 400))
    run = whole_pod(xr.DataArray(values, dims=["time", "x"]), tmp_path)
    (_, a, first), (_, b, second) = (
        np.linalg.svd(half - half.mean(0), full_matrices=False) for half in np.split(values, 2)
    )
    squares = (first @ second.T) ** 2
    shares = [
        np.average(s[:5, :6].sum(1), weights=w[:5] ** 2) for s, w in ((squares, a), (squares.T, b))
    ]
    assert float(run.modes.halves_overlap) == pytest.approx(100 * np.mean(shares), rel=1e-3)
    assert run.modes.halves_overlap < 3  # within the record's own 20 leading modes it is far more
