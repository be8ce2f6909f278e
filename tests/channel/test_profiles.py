import numpy as np
import pytest
import xarray as xr
import yaml
from channel.planted import (
    EDGES,
    RE_TAU,
    SHAPE,
    Y,
    assert_recovered,
    bumps,
    channel,
    cosines,
    fit,
    planted_channel,
    sources,
)
from scipy.optimize import linear_sum_assignment

import flowmodes
from flowmodes import FlowmodesError
from flowmodes.formats.upgrade import read_config
from flowmodes.linear import ica
from flowmodes.reporting.channel import group_statistics


def fluctuations(dataset):
    """(sample, y) of both halves, in the order of the latents."""
    u = dataset["u"].transpose("time", "x", "z", "y").values
    half = u.shape[-1] // 2
    profiles = np.stack([u[..., :half], u[..., ::-1][..., :half]], 3).reshape(-1, half)
    return profiles - profiles.mean(0)


def test_planted_modes_and_sources_are_recovered(planted):
    assert_recovered(planted)
    found = planted.modes["latents"].values.reshape(-1, 4).T
    assert cosines(found, sources().reshape(-1, 4).T).diagonal().min() > 0.99
    assert planted.modes["stability"].min() > 0.999 and planted.modes["non_gaussian"].all()
    assert planted.metrics["ica"]["converged"] and planted.metrics["ica"]["kept"] == 4
    assert planted.metrics["ica"]["max_error_percent"] < 1e-3


def test_heights_and_sizes_are_those_of_the_planted_modes(planted):
    energy = bumps() ** 2 * np.diff(EDGES)
    height = energy @ Y / energy.sum(1)
    size = np.sqrt(12 * (energy @ Y**2 / energy.sum(1) - height**2))
    np.testing.assert_allclose(planted.modes["height"], height, rtol=0.005)
    np.testing.assert_allclose(planted.modes["size"], size, rtol=0.005)
    np.testing.assert_allclose(planted.modes["size_plus"], RE_TAU * planted.modes["size"])


def test_independent_modes_add_up_to_the_third_moment(planted):
    data = planted.modes["third_moment_data"]
    assert abs(planted.modes["third_moment_ica"] - data).max() < 0.01 * abs(data).max()


def test_several_flat_sources_are_recovered_beside_a_heavy_tailed_one(tmp_path):
    generator = np.random.default_rng(0)
    s = generator.uniform(-2, 2, (*SHAPE, 4))
    s[..., 2] = generator.laplace(size=SHAPE)
    assert_recovered(fit(channel({"u": s @ bumps()}), tmp_path))


def test_the_consensus_is_the_typical_start_and_not_the_highest():
    def start(angle, contrast):
        c, s = np.cos(angle), np.sin(angle)
        return ica.Start(np.array([[c, s], [-s, c]]), contrast, 1, True)

    # A quarter turn only changes the sources' order and sign.
    starts = [start(0.5, 4), start(0, 3), start(0.15 + np.pi / 2, 1), start(0.05, 2)]
    ranked = ica.by_agreement(starts)
    assert ranked[0] is starts[2] and ranked[-1] is starts[0]


def test_results_match_brute_force_on_the_dns(dns):
    modes = dns.modes
    u = fluctuations(flowmodes.open_store("sample:channel").isel(time=slice(None, None, 3)))
    g = (modes["mode_u"] / np.sqrt(modes["variance"])).values.astype(float)
    s, energy = u / u.std(0) @ np.linalg.pinv(g / u.std(0)), (u**2).mean(0)
    lines = s.reshape(modes["latents"].shape)
    spanwise = [(lines * np.roll(lines, lag, 2)).mean((0, 1, 2, 3)) for lag in range(17)]
    root = np.sqrt(modes["weight"].values)
    pod = np.linalg.eigh((u * root).T @ (u * root))[1].T
    expected = {
        "latents": lines,
        "rho": (g**2 / energy).max(1),
        "error_percent": 100 * ((u - s @ g) ** 2).mean(0) / energy,
        "second_moment_data": energy,
        "second_moment_pod": energy,
        "second_moment_ica": (s**2).mean(0) @ g**2,
        "third_moment_data": (u**3).mean(0),
        "third_moment": (s**3).mean(0)[:, None] * g**3,
        "third_moment_ica": (s**3).mean(0) @ g**3,
        "third_moment_pod": ((u * root @ pod.T) ** 3).mean(0) @ (pod / root) ** 3,
        "correlation_data": u.T @ u / len(u),
        "correlation_ica": g.T * (s**2).mean(0) @ g,
        "spanwise_correlation": (spanwise / spanwise[0]).T,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(modes[name], values, atol=1e-3 * abs(values).max(), err_msg=name)


def test_the_papers_findings_hold_on_the_dns(dns):
    found, modes = dns.metrics["profiles"], dns.modes
    assert found["max_error_percent"] < 0.2 and (np.diff(modes["height"]) >= 0).all()
    assert found["max_variance"] <= 4 and found["size_height_correlation"] > 0.9
    assert 6 < found["sign_change_ica_plus"] < 16 and modes["third_moment_pod"].max() <= 0
    assert 12 < found["streak_height_plus"] < 18 and 80 < found["streak_spacing_plus"] < 140


@pytest.mark.parametrize("seed", [1, 2])
def test_seeds_agree_on_the_dns(dns, seed, tmp_path):
    run = fit(None, tmp_path, stride=3, starts=2, seed=seed)
    assert run.modes.sizes["mode"] == dns.modes.sizes["mode"]
    assert not np.array_equal(run.modes["mode_u"], dns.modes["mode_u"])
    modes = (each.modes["mode_u"] * np.sqrt(each.modes["weight"]) for each in (run, dns))
    alike = abs(cosines(*(each.values for each in modes)))
    assert alike[linear_sum_assignment(alike, maximize=True)].mean() > 0.95
    assert alike[run.modes["is_streak"].values, dns.modes["is_streak"].values] > 0.99


def test_an_ill_conditioned_fit_is_replaced_by_a_smaller_one(tmp_path):
    settings = {"stride": 12, "starts": 1, "max_iter": 15, "energy_percent": 100}
    run = fit(None, tmp_path, experiment="paper_ica", max_variance=1.5, **settings)
    assert run.modes["latents"].var(["time", "x", "z", "wall"]).max() <= 1.5
    assert run.metrics["ica"]["components"] < 55


def test_the_papers_recipe_drops_weak_modes_and_refits_plainly(tmp_path):
    u = fluctuations(flowmodes.open_store("sample:channel").isel(time=[0, 24]))
    run = fit(None, tmp_path, experiment="paper_ica", stride=24, starts=1)
    assert run.modes["rho"].min() >= 0.05
    assert run.metrics["ica"]["kept"] < run.metrics["ica"]["components"] < 45
    g = run.modes["mode_u"].values
    error = 100 * ((u - u @ np.linalg.pinv(g) @ g) ** 2).mean(0) / u.var(0)
    np.testing.assert_allclose(run.modes["error_percent"], error, atol=0.01)


def test_a_config_from_before_the_consensus_keeps_the_plain_search(planted, tmp_path):
    config = yaml.safe_load((planted.path / "config.yaml").read_text(encoding="utf-8"))
    assert config["model"].pop("search") == "consensus"
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
    assert read_config(tmp_path / "config.yaml")["model"]["search"] == "plain"


def test_groups_add_up_and_a_modes_field_is_its_profile_times_its_latent(planted):
    modes = planted.modes
    for name in ("second_moment", "third_moment", "correlation"):
        pairs = modes[f"{name}_group"].values.reshape(2, 2, -1).sum(1)
        np.testing.assert_allclose(pairs, [modes[f"{name}_ica"].values.ravel()] * 2, atol=1e-9)
        inner = group_statistics(planted, [1, 2])[name]
        np.testing.assert_allclose(inner, modes[f"{name}_group"][0], atol=1e-4)
    with pytest.raises(FlowmodesError, match="modes 1 to 4"):
        group_statistics(planted, [5])
    field = planted.decode(modes["latents"].sel(mode=[2]), mean=False)["u"]
    lower = modes["latents"].sel(mode=2, wall=0) * modes["mode_u"].sel(mode=2)
    np.testing.assert_allclose(field.sel(y=Y).transpose(*lower.dims), lower, atol=1e-3)


def test_streak_spacing_is_the_planted_wavelength(tmp_path):
    s = sources()
    phase = np.random.default_rng(2).random((*SHAPE[:2], 1, 2))
    s[..., 0] = 2 * np.sin(2 * np.pi * (2 * np.arange(16)[:, None] / 16 + phase))
    found = fit(channel({"u": s @ bumps()}), tmp_path).metrics["profiles"]
    assert found["streak_mode"] == 1
    assert found["streak_spacing_plus"] == pytest.approx(RE_TAU / 2, rel=0.01)


def test_units_axis_order_and_streaming_change_nothing(planted, tmp_path):
    dataset = planted_channel().isel(y=slice(None, None, -1)).transpose("y", "time", "x", "z")
    dataset = dataset.assign(u=1000 * dataset["u"]).assign_coords(y=5 * dataset["y"] - 5)
    modes = fit(dataset, tmp_path, walls=[-5, 5], memory_mb=0.2).modes
    np.testing.assert_allclose(modes["height"], 5 * planted.modes["height"], rtol=1e-3)
    np.testing.assert_allclose(modes["height_plus"], planted.modes["height_plus"], rtol=1e-3)
    expected = planted.modes["third_moment_ica"]
    np.testing.assert_allclose(modes["third_moment_ica"] / 1e9, expected, atol=0.01)


def test_one_seed_repeats_to_the_bit(planted, tmp_path):
    xr.testing.assert_identical(fit(planted_channel(), tmp_path).modes, planted.modes)


def test_a_half_channel_with_a_wall_point_and_no_other_axes(tmp_path):
    y = np.linspace(0, 1, 33)
    dataset = xr.Dataset({"u": (("time", "y"), sources((3840,)) @ bumps(y))}, {"y": y})
    run = fit(dataset, tmp_path, walls=[0])
    assert_recovered(run)
    assert run.modes["y"][0] == y[1]
    assert not {"height_plus", "spanwise_correlation"} & set(run.modes.variables)


def test_velocity_components_and_pressure(tmp_path):
    s, g = sources(), bumps()
    halves = {"p": 1e4 * s @ g, "u": s @ g, "v": -0.3 * s @ (g * Y), "w": 0 * s @ g}
    run = fit(channel(halves), tmp_path, variables=list(halves))
    assert_recovered(run)
    assert cosines(run.modes["mode_v"].values, -g * Y).diagonal().min() > 0.97
    for name, variable in {"third_moment_data": "u", "third_moment_data_p": "p"}.items():
        u = halves[variable].reshape(-1, len(Y))
        expected = ((u - u.mean(0)) ** 3).mean(0)
        np.testing.assert_allclose(run.modes[name], expected, atol=1e-4 * abs(expected).max())


def test_measurement_noise_is_not_unmixed(tmp_path):
    run = fit(planted_channel(noise=0.03), tmp_path)
    assert_recovered(run)
    assert run.metrics["ica"]["components"] == 4 and run.metrics["ica"]["converged"]


def test_gaps_do_not_become_modes(tmp_path):
    dataset = planted_channel()
    present = np.random.default_rng(3).random(dataset["u"].shape) > 0.15
    present[..., [0, -1]] = present[2] = False
    run = fit(dataset.assign(u=dataset["u"].where(present)), tmp_path)
    assert_recovered(run)
    np.testing.assert_allclose(run.encode(dataset.where(present)), run.modes["latents"], atol=1e-3)


def test_latent_dim_keeps_that_many_modes_in_the_span_of_pod(tmp_path):
    run = fit(planted_channel(), tmp_path, latent_dim=3)
    assert run.modes.sizes["mode"] == 3 and (np.diff(run.modes["height"]) > 0).all()
    assert run.metrics["E_k"]["train"] == pytest.approx(
        run.metrics["pod"]["E_k"]["train"], abs=0.01
    )


def test_pod_has_profile_statistics_too(planted, tmp_path):
    run = fit(
        planted_channel(), tmp_path, model="pod", latent_dim=4, val_fraction=0, test_fraction=0
    )
    np.testing.assert_allclose(run.modes["size"], planted.modes["pod_size"], rtol=1e-4)
    summed = run.modes["third_moment"].sum("mode")
    np.testing.assert_allclose(summed, planted.modes["third_moment_pod"], atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"latent_dim": 9}, "rank 4"),
        ({"starts": 0}, "model.starts"),
        ({"search": "best"}, "plain, consensus"),
        ({"refit": "exact"}, "plain, relative"),
    ],
)
def test_bad_settings_are_named(settings, message, tmp_path):
    with pytest.raises(FlowmodesError, match=message):
        fit(planted_channel(), tmp_path, **settings)


def test_no_sound_fit_is_an_error(tmp_path):
    u = np.random.default_rng(0).laplace(size=(2, 8, 8, 2, len(Y)))
    with pytest.raises(FlowmodesError, match="min_rho"):
        fit(channel({"u": u}), tmp_path, min_rho=1, max_components=2)
