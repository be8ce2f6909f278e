"""What forecasters and estimators share: their records, folders and commands."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from flows import QUIET_ARGS, estimator_of, fit, forecaster_of, stored, street, waves
from hypothesis import given
from hypothesis import strategies as st
from resuming import assert_identical, interrupt_at
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import flowmodes
from flowmodes import FlowmodesError, cli
from flowmodes.dynamics.model import StateModel
from flowmodes.dynamics.windows import Timeline
from flowmodes.tasks import step

BOTH = pytest.mark.parametrize("learn", [forecaster_of, estimator_of])


@given(st.lists(st.tuples(st.integers(0, 1), st.booleans(), st.booleans()), min_size=1), st.data())
def test_no_window_crosses_a_case_or_a_gap(snapshots, data):
    split, known, new_case = map(np.array, zip(*snapshots, strict=True))
    case, length = new_case.cumsum(), data.draw(st.integers(1, 3))
    targets = data.draw(st.integers(1, length))
    expected = [
        end - 1
        for end in range(length, len(case) + 1)
        if known[end - length : end].all()
        and case[end - length] == case[end - 1]
        and (split[end - targets : end] == 1).all()
    ]
    assert Timeline(split, case, 1).ends(1, known, length, targets).tolist() == expected


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4), st.integers(1, 3), st.integers(2, 50))
def test_thinning_keeps_whole_snapshots_and_each_cases_share(lengths, per_time, most):
    case = np.arange(len(lengths)).repeat(lengths).repeat(per_time)
    kept = Timeline(0 * case, case, per_time).thinned(np.arange(len(case)), most)
    assert set(np.bincount(kept // per_time)) <= {0, per_time}
    counts = np.bincount(case[kept]) / per_time
    assert counts.max() == min(most, max(lengths))
    assert np.abs(counts - np.array(lengths) * counts.max() / max(lengths)).max() < 1


@pytest.mark.parametrize("lopsided", [False, True])
def test_the_mirror_image_is_that_of_the_fields(tmp_path, monkeypatch, lopsided):
    """Seventy snapshots leave the mean a little asymmetric, and the image must allow for that."""
    flow, seen = street(70), []
    flow["u"] = flow.u + lopsided * flow.y
    run = fit(flow, tmp_path / "run", model="pod", latent_dim=4)
    monkeypatch.setattr(StateModel, "on_fit_start", lambda model: seen.append(model.states))
    assert estimator_of(run, tmp_path / "out").metrics["mirrored"] == ["y"] * (not lopsided)
    assert len(seen[0]) == 2 - lopsided
    if not lopsided:
        image = flow.assign(v=-flow.v).assign_coords(y=-flow.y)
        shift = run.encode(image).values[:40] - run.encode(flow).values[:40]
        np.testing.assert_allclose((seen[0][1] - seen[0][0])[:40, :4], shift, atol=1e-4)


@BOTH
def test_an_autoencoders_folder_resumes_exactly_without_its_run(learn, flow, tmp_path, monkeypatch):
    small = {"latent_dim": 2, "max_epochs": 1, "network": "pod_mlp", "network.width": 8}
    run = fit(flow, tmp_path / "run", model="ae", **small)
    whole = learn(run, tmp_path / "whole", max_epochs=2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 1, 3, StateModel)
        learn(run, tmp_path / "cut", max_epochs=2)
    shutil.rmtree(run.path)
    flowmodes.resume(tmp_path / "cut", flow)
    assert_identical(whole.path, tmp_path / "cut")
    moved = flowmodes.load(shutil.move(tmp_path / "cut", tmp_path / "moved"))
    inputs = (flow, 3) if learn is forecaster_of else (whole.measure(flow)[:9],)
    xr.testing.assert_identical(moved.predict(*inputs), whole.predict(*inputs))
    tags = EventAccumulator(str(moved.path)).Reload().Tags()["scalars"]
    assert {"train/loss", "val/loss"} < set(tags) and any("final/" in tag for tag in tags)


def test_the_decoder_adds_what_the_coefficients_do_not_hold(run, flow, tmp_path):
    model = estimator_of(run, tmp_path, pod_modes=0).model
    state = torch.tensor([[1.0, -2.0, 3.0]])
    fields, basis = model.decode(state).flatten(), model.chosen["basis"]
    alone = model.decode(state[:, :2]).flatten()
    assert fields @ basis[0] == pytest.approx(3, abs=1e-4)
    torch.testing.assert_close(basis[1:] @ fields, basis[1:] @ alone, atol=1e-4, rtol=0)
    torch.testing.assert_close(model.encode(alone.view(1, *model.shape))[:, :2], state[:, :2])


@BOTH
def test_cases_are_scored_apart(learn, tmp_path):
    cases = {"slow": street(90, 0.1), "between": street(40, 0.107), "fast": street(80, 0.115)}
    run = fit(cases, tmp_path / "run", model="pod", latent_dim=2, test_cases=["between"])
    fitted = learn(run, tmp_path / "out")
    assert list(fitted.metrics["cases"]) == ["between"]
    assert np.ravel(fitted.metrics["cases"]["between"]["E_k"])[0] > 90
    if learn is estimator_of:
        waiting = fitted.predict(fitted.measure(cases)).v.isnull().all(["y", "x"])
        assert np.flatnonzero(waiting).tolist() == [*range(5), *range(90, 95), *range(130, 135)]


def test_a_run_of_format_1_is_put_to_work(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "runs" / "format_1.zip", tmp_path)
    flow = waves(30, (4, 6))
    estimator = estimator_of(tmp_path / "beta_vae", tmp_path / "out", flow, history=1, count=6)
    assert estimator.metrics["E_k"]["test"] > 80


def shuffled(flow):
    order = np.random.default_rng(0).permutation(flow.sizes["time"])
    return flow.isel(time=order).assign_coords(time=flow.time)


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (street(100).drop_isel(time=30), "unevenly spaced"),
        (shuffled(street()), "uncorrelated"),
        (street(25), "too short"),
        ({"a": street(60), "b": street(60, step=2)}, "Case b has a time step of 2"),
    ],
)
def test_a_record_without_dynamics_gets_its_reason(record, reason, tmp_path):
    run = fit(record, tmp_path / "run", model="pod", latent_dim=2)
    for learn in (forecaster_of, estimator_of):
        with pytest.raises(FlowmodesError, match=reason) as refusal:
            learn(run, tmp_path / "out")
        assert "\n" not in str(refusal.value) and not (tmp_path / "out").exists()


def test_the_run_and_its_data_must_be_the_right_ones(run, flow, forecaster, tmp_path):
    for named, source, settings, reason in [
        (forecaster, None, {}, "made by `flowmodes forecast`"),
        (run.path, None, {}, "data in memory"),
        (run.path, 2 * flow, {}, "not what this run was trained on"),
        (tmp_path, None, {}, "not a run folder"),
    ]:
        with pytest.raises(FlowmodesError, match=reason):
            estimator_of(named, tmp_path / "out", source, **settings)


def test_a_foreign_class_in_the_run_needs_trust(run, forecaster, flow, tmp_path):
    for fitted, use in ((run, forecaster_of), (forecaster, None)):
        config = shutil.copytree(fitted.path, tmp_path / fitted.task) / "config.yaml"
        config.write_text(config.read_text().replace("flowmodes.models.pod.", "theirs."))
        with pytest.raises(FlowmodesError, match="trust"):
            use(config.parent, tmp_path / "out", flow) if use else flowmodes.load(config.parent)


def test_a_sweep_from_the_command_line(flow, tmp_path, capsys):
    run = fit(stored(flow, tmp_path / "flow.zarr"), tmp_path / "run", model="pod", latent_dim=2)
    settings = [f"run={run.path}", "network.width=8", "trainer.max_epochs=1", "model.history=1"]
    out = f"hydra.sweep.dir={tmp_path / 'sweep'}"
    assert cli.run(["sense", "-m", "sensors.count=1,4", *settings, *QUIET_ARGS, out]) == 0
    one, four = pd.read_csv(tmp_path / "sweep" / "summary.csv")["E_k_test"]
    assert one < 70 and four > 95 and f"{four:.4g}" in capsys.readouterr().out
    assert cli.run(["forecast"]) == 1 and "Name a finished run" in capsys.readouterr().err


def test_the_pages_draw_their_figures(forecaster, estimator):
    for fitted, words in ((forecaster, "persistence"), (estimator, "linear stochastic estimation")):
        page = step(fitted.config, "page")(fitted)
        assert words in [row[0] for row in page.sections[0].tables[0]]
        figures = {name: draw() for name, _, draw in page.pictures if not name.endswith("2")}
        assert all(figure.axes for figure in figures.values())
    assert figures["errors_1"].axes[0].lines[-1].get_xydata().tolist() == [[2, 0.5]]
