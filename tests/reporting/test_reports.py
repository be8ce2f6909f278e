import base64
import re
import shlex
import shutil
from dataclasses import replace
from html import unescape
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import QUIET_ARGS, SMALL_ARGS, fit, stored, waves
from matplotlib.text import Text

from flowmodes import plots
from flowmodes.cli import run as cli
from flowmodes.config import parse_overrides
from flowmodes.reporting import page
from flowmodes.reporting.comparison_report import comparison_page
from flowmodes.reporting.record_length import record_section
from flowmodes.reporting.run_report import run_page
from flowmodes.reporting.scores import format_run
from flowmodes.runs.folder import RunFolder

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

ALWAYS = {"energy_by_modes", "energy_over_time", "pod_spectrum", "correlation", "latent_pdfs"}


def figures_in(html):
    found = dict(re.findall(r'<figure id="(.*?)">\s*<img[^>]*base64,(.*?)"', html))
    assert all(base64.b64decode(data).startswith(b"\x89PNG") for data in found.values())
    return set(found)


def drawn(report):
    """Make every figure, without the cost of turning it into pixels."""
    return {name for name, _, draw in report.pictures if draw().axes}


def copied(run, path, config=None, metrics=None):
    folder = RunFolder(shutil.copytree(run.path, path))
    folder.write_config(folder.config() | (config or {}))
    folder.write_metrics(folder.metrics() | (metrics or {}))
    return folder


def test_training_ends_with_a_self_contained_report(store, tmp_path, coarse):
    arguments = ["data=custom", f"data.path={store}", *SMALL_ARGS, "trainer.max_epochs=2"]
    assert cli(["train", *arguments, *QUIET_ARGS[1:], f"hydra.run.dir={tmp_path}"]) == 0
    html, metrics = (tmp_path / "report.html").read_text(), RunFolder(tmp_path).metrics()
    assert figures_in(html) >= ALWAYS | {
        "modes_u",
        "reconstructions_v",
        "latent_spectra",
        "training",
    } | {"mean_flow", "vorticity_of_modes", "portraits", "tke", "wavenumber_spectrum", "halves"}
    verdict = html.split("<h2>")[1]
    assert verdict.startswith("Verdict") and f"{metrics['E_k']['test']:.1f}%" in verdict
    assert not re.search(r'(src|href)="(?!data:|#)', html)


def test_report_rebuilds_a_moved_run_and_keeps_the_users_text_as_text(scattered, tmp_path, coarse):
    folder = copied(scattered, tmp_path / "<i>moved")
    (folder.path / "figures").mkdir()
    (folder.path / "figures" / "mine.txt").write_text("kept")
    assert cli(["report", str(folder.path)]) == 0
    html = folder.report.read_text()
    assert not re.search("<(b|i|script)>", html) and "$_<b>速 &" in unescape(html)
    assert figures_in(html) >= ALWAYS | {"modes", "traversals"}
    assert "latent_spectra" not in figures_in(html)
    for name in figures_in(html):
        assert (folder.path / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder.path / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    assert (folder.path / "figures" / "mine.txt").read_text() == "kept"


def test_names_like_markup_stay_text_and_the_symmetries_are_named(tmp_path):
    names = ("<b>x</b>", "$a")
    dataset = waves(times=12, shape=(4, 8), names=names).rename(x="$<i>")
    settings = {"variables": list(names), "periodic": ["$<i>"], "augment": ["periodic"]}
    run = fit(dataset, tmp_path, model="pod", latent_dim=1, **settings)
    report = run_page(run)
    for _, _, draw in report.pictures:
        assert not any(
            re.search(r"(?<!\\)\$(a|<)", text.get_text()) for text in draw().findobj(Text)
        )
    bare = [
        replace(section, figures=(), folded=[replace(part, figures=()) for part in section.folded])
        for section in report.sections
    ]
    page.write_page(replace(report, sections=bare), tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text()
    assert not re.search("<[bi]>", html)
    for text in (unescape(html), " ".join(format_run(run.metrics, run.folder).split())):
        assert all(name in text for name in names) and "shifted along $<i>" in text


def test_a_volume_is_cut_along_each_axis(volume):
    assert drawn(run_page(volume)) >= ALWAYS | {"modes_plane1", "modes_plane2", "modes_plane3"}


def test_profiles_get_the_channel_figures(channel):
    assert drawn(run_page(channel[1])) >= ALWAYS | {"modes", "third_moments"}


@pytest.mark.parametrize(
    "settings", [{"max_epochs": 1, "lr": 0}, {"model": "pod", "val_fraction": 0}]
)
def test_five_snapshots_without_test_and_with_collapsed_latents(settings, tmp_path):
    settings = settings | {"test_fraction": 0, "latent_dim": 2}
    run = fit(waves(times=5, shape=(12,)).drop_vars(["time", "x"]), tmp_path, **settings)
    run.modes["latents"] *= 0
    run.modes["active"][:] = False
    run.metrics |= {"active": 0, "det_R": None, "det_R_active": None, "E_k_ranked": [None, None]}
    report = run_page(run)
    assert drawn(report) >= ALWAYS
    assert "latents collapsed" in report.sections[0].cautions[0]
    assert "The record is short" in report.sections[0].cautions[-1]


def test_a_case_without_any_value_is_left_blank(tmp_path):
    cases = {name: waves(times=20, shape=(8,), seed=seed) for seed, name in enumerate("abc")}
    run = fit(cases | {"b": cases["b"] * np.nan}, tmp_path, model="pod", latent_dim=1)
    assert drawn(run_page(run)) >= {"latents_by_case"}
    means = run.modes["latents"].values.reshape(3, 20).mean(1)
    np.testing.assert_allclose(plots.latents_by_case(run).axes[0].lines[0].get_ydata(), means, 1e-4)
    assert np.isnan(means).tolist() == [False, True, False]


@pytest.mark.parametrize("dates", [False, True])
def test_the_suggested_time_range_removes_a_start_up(dates, tmp_path):
    dataset = waves(times=600, shape=(16,), noise=0.2)
    dataset["u"] += 5 * np.exp(-dataset["time"] / 5) * dataset["x"]
    dataset["time"] = pd.date_range("2020", periods=600, freq="s") if dates else np.arange(600) / 7
    _, [caution] = record_section(fit(dataset, tmp_path / "all", model="pod"))
    dropped = int(re.search(r"first (\d+) snapshots", caution)[1])
    [override] = parse_overrides(shlex.split(re.search(r"with (.*) to remove", caution)[1]))
    again = fit(dataset, tmp_path / "cut", model="pod", time_range=override.value())
    assert 20 < dropped < 150 and 600 - again.modes.sizes["time"] in (dropped, dropped + 1)
    section, cautions = record_section(again)
    assert not cautions and "halves agree" in section.text[1]


def test_a_record_whose_halves_differ_says_so(tmp_path):
    values = np.random.default_rng(0).standard_normal((100, 24))
    values[:50, :12] *= 0.1
    values[50:, 12:] *= 0.1
    whole = {"model": "pod", "val_fraction": 0, "test_fraction": 0}
    _, cautions = record_section(fit(xr.DataArray(values, dims=["time", "x"]), tmp_path, **whole))
    assert len(cautions) == 1 and "do not agree" in cautions[0]


def test_comparison_of_settings_seeds_failures_and_other_data(vae, pod, volume, tmp_path):
    jobs = [
        copied(
            vae, tmp_path / f"{beta}-{seed}", {"seed": seed, "model": vae.config["model"] | beta}
        )
        for beta in ({"beta": 0.1}, {"beta": 0.2})
        for seed in (0, 1)
    ]
    failed = copied(vae, tmp_path / "failed", metrics={"status": "failed", "error": "<b>full"})
    waiting = RunFolder(tmp_path / "waiting")
    waiting.create(vae.config)
    report = comparison_page([*jobs, failed, waiting, pod.folder, volume.folder], trust=False)
    summary, seeds = report.sections[0], report.sections[-1]
    assert summary.text[0].startswith("6 of 8 runs finished")
    assert "differ in their data" in summary.cautions[0] and "Run 5: <b>full" in summary.cautions[1]
    header, *rows = summary.tables[0]
    assert [row[header.index("β")] for row in rows][2:7] == ["0.2", "0.2", "0.001", "0.001", "-"]
    assert rows[6][header.index("E_k val")] == f"{pod.metrics['E_k']['val']:.1f}"
    assert [row[-2:] for row in seeds.tables[0][1:]] == [["100.0", "100.0"]] * 2
    assert drawn(report) >= {"against_beta", "against_latent_dim", "pareto", "seed_agreement"} | {
        *("modes_1", "modes_2", "reconstructions_val_1_zoom", "latent_pdfs", "correlation")
    }


def test_the_seed_table_is_that_of_runs_which_differ(tmp_path):
    # In noise, two steps of ICA leave each seed near its own random start.
    noise = waves(shape=(12,), noise=5)
    settings = {"model": "ica", "starts": 1, "max_iter": 2}
    runs = [
        fit(noise, tmp_path / str(seed), latent_dim=5, seed=seed, **settings) for seed in (0, 1)
    ]
    header, row = comparison_page([run.folder for run in runs], False).sections[-1].tables[0]
    found = dict(zip(header, row, strict=True))
    modes = [run.modes["mode_u"].values for run in runs]
    a, b = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in modes)
    latents = [run.modes["latents"].values[run.modes["split"].values < 2].T for run in runs]
    for name, pairs in {"modes": a @ b.T, "latents": np.corrcoef(*latents)[:5, 5:]}.items():
        best = 100 * max(abs(pairs)[range(5), order].mean() for order in permutations(range(5)))
        assert float(found[name]) == pytest.approx(best, abs=0.06) and best < 95


def test_a_large_comparison_lists_every_run_and_draws_a_few(pod, tmp_path):
    jobs = [RunFolder(tmp_path / str(number)) for number in range(14)]
    for number, job in enumerate(jobs):
        job.create(pod.config | {"data": pod.config["data"] | {"split_seed": number}})
        job.write_metrics(pod.metrics)
        job.modes = pod.folder.modes
    report = comparison_page(jobs, trust=False)
    assert len(report.sections[0].tables[0]) == 15
    draw = {name: draw for name, _, draw in report.pictures}
    assert len(draw["latent_pdfs"]().axes) == 11


def test_a_sweep_ends_with_its_report(tmp_path, coarse):
    path = stored(waves(times=20, shape=(8,)), tmp_path / "line.zarr")
    arguments = ["data=custom", f"data.path={path}", "model=pod", "model.latent_dim=1,99"]
    sweep = tmp_path / "sweep"
    assert cli(["train", "-m", *arguments, *QUIET_ARGS[1:], f"hydra.sweep.dir={sweep}"]) == 1
    html = (sweep / "report.html").read_text()
    assert "1 of 2 runs finished" in html and "has no 99 POD modes" in html
    assert figures_in(html) >= {"pareto", "modes", "latent_pdfs"}


def test_report_refuses_what_it_cannot_or_should_not_do(pod, tmp_path, capsys):
    waiting = RunFolder(tmp_path / "waiting")
    waiting.create(pod.config)
    foreign = copied(pod, tmp_path / "foreign", {"model": {"name": "pod", "_target_": "my.Model"}})
    mine = tmp_path / "mine.html"
    mine.write_text("kept")
    for arguments, message in [
        ([tmp_path], "not a run folder"),
        ([waiting.path], "flowmodes resume"),
        ([foreign.path], "--trust"),
        ([pod.path, foreign.path, "--out", tmp_path / "new"], "--trust"),
        ([pod.path, "--out", mine], "--overwrite"),
    ]:
        assert cli(["report", *map(str, arguments)]) == 1
        assert message in capsys.readouterr().err
    assert mine.read_text() == "kept" and not (tmp_path / "new").exists()


def test_a_failed_report_leaves_the_earlier_files(pod, tmp_path):
    def fail():
        raise OSError("full")

    pictures = [("a", "", lambda: plots.halves(pod)), ("b", "", fail)]
    report = page.Page("", "", [page.Section("", figures=pictures)])
    (tmp_path / "a.png").write_text("earlier")
    with pytest.raises(OSError, match="full"):
        page.write_page(report, tmp_path / "report.html", page.figure_files(report, tmp_path))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
