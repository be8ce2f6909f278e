"""Runs are compared, drawn and advised by their active latents."""

import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from flows import fit, trainer, waves
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import flowmodes
from flowmodes import plots
from flowmodes.callbacks.scores import Scores
from flowmodes.reporting.advice import cautions
from flowmodes.reporting.exports import export
from flowmodes.reporting.run_report import run_page
from flowmodes.reporting.scores import format_run, ranking_rows
from flowmodes.reporting.sweep_summary import format_summary, summary_table
from flowmodes.runs.folder import RunFolder


@pytest.fixture(scope="module")
def pruned(tmp_path_factory):
    """A travelling wave and its harmonic, which need two of four latents."""
    phase = np.linspace(0, 2 * np.pi, 16, endpoint=False) - 0.37 * np.arange(200)[:, None]
    wave = xr.DataArray(np.sin(phase) + 0.3 * np.sin(2 * phase), dims=["time", "x"], name="u")
    wave += 0.01 * np.random.default_rng(0).standard_normal(wave.shape)
    small = {"network": "pod_mlp", "network.width": 8, "network.modes": 6, "max_epochs": 40}
    run = fit(wave, tmp_path_factory.mktemp("pruned"), latent_dim=4, beta=0.2, lr=0.02, **small)
    assert run.metrics["active"] == 2
    return run


def printed(table):
    return [line.split() for line in table.splitlines()]


def test_a_pruned_run_reads_as_a_success(pruned):
    page = run_page(pruned)
    verdict = page.sections[0]
    assert page.title == "βVAE, 2 modes from 4 latents" and not verdict.cautions
    assert "2 βVAE modes keep" in verdict.text[0] and "only 2 of its 4" in verdict.text[1]
    header, ours, pod = verdict.tables[0]
    assert (ours[-1], pod[-1]) == ("2/4", "2/2")
    assert float(ours[header.index("dCor")]) < 30 and float(ours[header.index("mCor")]) > 90
    assert "collapsed" not in format_run(pruned.metrics, pruned.folder)
    assert sum(bool(axes.get_title()) for axes in plots.ranked_modes(pruned).axes) == 4


def test_energy_by_modes_names_its_splits_and_ends_at_the_active_count(pruned):
    header, *rows = ranking_rows(pruned.metrics)
    assert header[1:] == ["1", "2"]
    assert [row[0] for row in rows] == [
        f"{name}, {split}" for split in ("train and val", "test") for name in ("βVAE", "POD")
    ]
    fitted, test = plots.energy_by_modes(pruned).axes
    assert (fitted.get_title(), test.get_title()) == ("on train and val", "on test")
    assert test.lines[0].get_xydata()[-1] == pytest.approx([2, pruned.metrics["E_k"]["test"]])
    assert rows[2][1] == f"{test.lines[0].get_ydata()[0]:.1f}" != rows[0][1]


def test_tensorboard_and_exports_leave_out_or_mark_inactive_modes(pruned, tmp_path):
    images = EventAccumulator(str(pruned.path)).Reload().Tags()["images"]
    assert sorted(images) == ["modes/1", "modes/2"]
    with pytest.warns(UserWarning, match="inactive"):
        export(pruned, tmp_path / "field.nc", modes=3)
    saved = xr.load_dataset(export(pruned, tmp_path / "modes.nc"))
    assert saved["active"].values.tolist() == [True, True, False, False]
    assert "mean effect" in saved.attrs["comment"]
    mesh = pytest.importorskip("pyvista").read(export(pruned, tmp_path / "modes.vtr"))
    assert sorted(mesh.point_data) == ["mean_u", "mode_u_01", "mode_u_02"]


def test_the_logged_det_r_leaves_out_inactive_latents_that_are_not_zero():
    model, data = flowmodes.build(waves(shape=(8,)), latent_dim=3, network="pod_mlp")
    model.active = lambda latents: torch.tensor([True, False, True])
    [logged] = trainer(callbacks=Scores(4, False)).validate(model, datamodule=data, verbose=False)
    first, _, third = model.assessment.latents.T
    assert logged["val/det_R"] == pytest.approx(100 * (1 - np.corrcoef(first, third)[0, 1] ** 2))


def test_pods_leading_curve_is_that_of_a_larger_pod(pod, vae):
    leading = vae.metrics["pod_E_k_leading_test"]
    assert vae.metrics["latent_dim"] < 3 <= len(leading)
    assert leading[:3] == pytest.approx(pod.metrics["E_k_ranked_test"], abs=1e-2)


def test_a_run_of_format_1_says_what_it_was_compared_with(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "runs" / "format_1.zip", tmp_path)
    run = flowmodes.load(tmp_path / "beta_vae")
    d = run.metrics["latent_dim"]
    run.modes["active"][0], run.metrics["active"] = False, d - 1
    page = run_page(run)
    assert f"(POD with {d} modes: " in page.sections[0].text[0]
    assert "moves from zero" in page.sections[1].text[0]
    names = {name for name, _, _ in page.pictures}
    assert {"mean_flow", "halves", "latent_spectra"} <= names and "tke" not in names
    header, *rows = ranking_rows(run.metrics)
    assert len(header) == d + 1 and not any("test" in row[0] for row in rows)


def scores(train, test):
    energies = {"train": train, "val": train, "test": test}
    return {"E_k": energies, "E_k_pooled": energies}


@pytest.mark.parametrize(
    ("ours", "pod", "changes", "expected"),
    [
        ((90, 58), (60, 60), {}, []),
        ((90, 50), (60, 60), {}, ["by heart"]),
        ((90, 50), (60, 60), {"loss": {"surrogates": 0}}, ["loss=plain"]),
        (
            (90, 50),
            (60, 60),
            {"loss": {"surrogates": 0}, "network": {"name": "paper"}},
            ["loss=plain", "network=paper"],
        ),
        ((50, 50), (60, 60), {}, ["more epochs"]),
        ((95, 3), (30, 4), {}, ["too short"]),
        ((50, 50), (60, 60), {"trained": False}, []),
    ],
)
def test_advice_names_the_cause(pruned, ours, pod, changes, expected):
    metrics = pruned.metrics | scores(*ours) | {"pod": pruned.metrics["pod"] | scores(*pod)}
    said = " ".join(cautions(metrics, pruned.config | changes))
    causes = ["by heart", "loss=plain", "network=paper", "more epochs", "too short"]
    assert [cause for cause in causes if cause in said] == expected
    assert bool(said) == bool(expected)


def sweep(run, path, jobs):
    """The table of jobs with these settings, E_k, active counts and det_R of the active."""
    folders = [RunFolder(path / str(number)) for number in range(len(jobs))]
    for folder, (_, energy, active, det) in zip(folders, jobs, strict=True):
        folder.create(run.config)
        folder.write_metrics(
            run.metrics
            | scores(energy, energy)
            | {"active": active, "det_R": 0, "det_R_active": det}
            | {"pod": run.metrics["pod"] | scores(40, 40) | {"latent_dim": max(active, 1)}}
            | {"pod_E_k_leading_test": [30, 45, 55, 65, 75]}
        )
    return summary_table(folders, path, [job[0] for job in jobs])


@pytest.mark.parametrize(("single", "stars"), [(90, [False, True]), (99.9, [True, True])])
def test_a_pruned_run_keeps_its_star_beside_a_single_latent(pruned, tmp_path, single, stars):
    jobs = [({"model.latent_dim": 1}, single, 1, 100), ({"model.latent_dim": 10}, 99, 2, 98)]
    table = sweep(pruned, tmp_path, jobs)
    assert list(table["pareto"]) == stars
    assert printed(format_summary(table))[2][-3:] == ["98.0", "2", "*"]
    assert plots.pareto(table).axes[0].lines[0].get_xydata()[0].tolist() == [99, 98]
    assert plots.trends(table, "model.latent_dim").axes[2].lines[0].get_ydata().tolist() == [
        100,
        98,
    ]


def test_a_sweep_over_beta_says_what_each_level_of_energy_costs(pruned, tmp_path):
    found = [(0.001, 80, 9), (0.01, 85, 6), (0.1, 50, 2), (0.2, 45, 2), (1, 0, 0)]
    jobs = [({"model.beta": beta}, energy, active, 99) for beta, energy, active in found]
    table = format_summary(sweep(pruned, tmp_path, jobs)).split("POD needs\n")[1].split("\n\n")[0]
    assert printed(table) == [
        ["model.beta=0.1", "50.0", "2", "3"],
        ["model.beta=0.01", "85.0", "6", "over", "5"],
    ]


def test_means_and_spreads_are_over_the_seeds_of_each_setting(pruned, tmp_path):
    found = {0.01: [(90, 4, 91), (80, 6, 99), (76, 5, 98)], 0.1: [(60, 2, 97), (50, 2, 100)]}
    jobs = [
        ({"model.beta": beta, "seed": seed}, *each)
        for beta, seeds in found.items()
        for seed, each in enumerate(seeds)
    ]
    table = sweep(pruned, tmp_path, jobs)
    rows = printed(format_summary(table).split("\n\n")[1])[1:]
    for row, seeds in zip(rows, found.values(), strict=True):
        energy, active, det = (
            f"{statistics.mean(each):.1f} ± {statistics.stdev(each):.1f}"
            for each in zip(*seeds, strict=True)
        )
        assert " ".join(row[1:]) == f"{energy} {energy} {det} {active}"
    assert table["E_k_val_mean"].tolist() == [82, 82, 82, 55, 55]
