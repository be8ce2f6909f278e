"""Studies of several cases, and scores on new data."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from flows import QUIET_ARGS, datamodule, fit, stored, waves
from hypothesis import given
from hypothesis import strategies as st
from resuming import assert_identical, interrupt_at, weights

import flowmodes
from flowmodes import FlowmodesError, cli
from flowmodes.data.splits import GAP, TEST, TRAIN
from flowmodes.metrics.autocorrelation import autocorrelation
from flowmodes.metrics.cases import case_slices
from flowmodes.metrics.reading import case_order

SMALL = {"latent_dim": 2, "width": 16, "batch_size": 16, "max_epochs": 3}


def case(number, times=40, step=0.25):
    """Each has a mean, a strength and noise of its own."""
    flow = waves(times, (6, 8), ("u", "v"), seed=number) * (1 + number / 5) + number
    for name in flow:
        flow[name].attrs = {"units": "m/s"}
    return flow.assign_coords(time=step * np.arange(times)).assign_attrs(Re=100 - 10 * number)


CASES = {"a": case(0), "b": case(1, 31, 0.5), "c": case(2, 57)}


def matrix(flow):
    return np.hstack([flow[name].values.reshape(flow.sizes["time"], -1) for name in "uv"])


def energy_kept(truth, rebuilt, mean):
    return 100 * (1 - (((truth - rebuilt) ** 2).sum(1) / ((truth - mean) ** 2).sum(1)).mean())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The cases as stores, each packed in its own way."""
    root = tmp_path_factory.mktemp("cases")
    for number, (name, flow) in enumerate(CASES.items(), start=1):
        packing = {"dtype": "int32", "scale_factor": number * 1e-6, "_FillValue": -(2**31)}
        stored(flow, root / f"{name}.zarr", encoding={"u": packing | {"chunks": (8, 6, 8)}})
    return root


@pytest.fixture(scope="module")
def pod(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("pod")
    return fit(f"{folder}/*.zarr", out, model="pod", latent_dim=3, test_cases=["b"])


def test_each_case_is_scored_about_its_own_mean_as_brute_force_does(pod):
    joined = np.vstack([matrix(CASES[name]) for name in "acb"])
    train = joined[pod.modes.split.values == TRAIN]
    mean = train.mean(0)
    modes = np.linalg.svd(train - mean, full_matrices=False)[2][:3]
    for name, flow in CASES.items():
        truth, found = matrix(flow), pod.metrics["cases"][name]
        rebuilt = mean + (truth - mean) @ modes.T @ modes
        expected = energy_kept(truth, rebuilt, truth.mean(0))
        assert (found["E_k"], found["pod"]["E_k"]) == pytest.approx((expected,) * 2, abs=1e-3)
        assert found["split"] == ("test" if name == "b" else "train")
        if name == "b":
            about_shared = energy_kept(truth, rebuilt, mean)
            assert pod.metrics["E_k"]["test"] == pytest.approx(about_shared, abs=1e-3)
    assert case_order(pod.metrics) == ("Re", ["c", "b", "a"])


def test_without_test_cases_each_gives_its_own_end(tmp_path):
    modes = fit(CASES, tmp_path, model="pod").modes
    for name, times in case_slices(modes).items():
        alone = datamodule(CASES[name]).split
        assert list(modes.split.values[times]) == list(alone) and {GAP, TEST} <= set(alone)
        np.testing.assert_array_equal(modes.time[times], CASES[name].time)


@pytest.mark.parametrize(
    "settings", [SMALL, SMALL | {"network": "pod_mlp", "memory_mb": 0.04}, {"model": "ica"}]
)
def test_changing_a_test_case_changes_no_weight(tmp_path, settings):
    other = case(7, 90) * 1e3
    other.u[::3, 2:4] = np.nan
    runs = [
        fit({"b": held, "a": CASES["a"], "c": CASES["c"]}, out, test_cases="b", **settings)
        for held, out in [(CASES["b"], tmp_path / "1"), (other, tmp_path / "2")]
    ]
    torch.testing.assert_close(*(weights(run.path) for run in runs), rtol=0, atol=0)
    xr.testing.assert_identical(*(run.modes.mean_u for run in runs))
    assert runs[0].metrics["E_k"]["test"] != runs[1].metrics["E_k"]["test"]


def joined_on(axis, **options):
    labels = xr.DataArray([100, 90, 80] if axis == "Re" else list(CASES), dims=axis, name=axis)
    return xr.concat(list(CASES.values()), labels, join="outer", **options)


def test_every_way_to_give_cases_gives_the_same(pod, folder, tmp_path):
    labelled = [
        flow.assign_coords(case=("time", [n] * len(flow.time))) for n, flow in CASES.items()
    ]
    ways = [
        (CASES, {"test_cases": ["b"]}),
        (list(CASES.values()), {"test_cases": ["case2"]}),
        (folder, {"test_cases": ["b.zarr"], "memory_mb": 0.01}),
        ([folder / "a.zarr", CASES["b"], folder / "c.zarr"], {"test_cases": ["case2"]}),
        (joined_on("case"), {"test_cases": ["b"]}),
        (stored(joined_on("Re"), tmp_path / "re.zarr"), {"case_axis": "Re", "test_cases": [90.0]}),
        (xr.concat(labelled, "time"), {"test_cases": ["b"]}),
        (xr.concat(CASES.values(), "time"), {"case_axis": "time", "test_cases": ["case2"]}),
    ]
    for number, (source, settings) in enumerate(ways):
        run = fit(source, tmp_path / str(number), model="pod", latent_dim=3, **settings)
        np.testing.assert_allclose(run.modes.latents, pod.modes.latents, atol=1e-3)
        np.testing.assert_array_equal(run.modes.split, pod.modes.split)


def test_what_may_be_cases_is_asked_about():
    same = [case(number) for number in range(3)]
    for axis in ("Re", "wind", "setting"):
        joined = xr.concat(same, axis)
        for flow in (joined, joined.transpose("time", ...)):
            with pytest.raises(FlowmodesError, match=f"axis {axis} count cases"):
                datamodule(flow)
    assert datamodule(joined, case_axis=False).layout.shape == (2, 3, 6, 8)
    for flows in (same, CASES.values()):
        with pytest.raises(FlowmodesError, match="times start again at snapshot 40"):
            datamodule(xr.concat(flows, "time"))
    restarted = xr.concat([same[0].isel(time=slice(25)), same[0].isel(time=slice(22, 40))], "time")
    shuffled = same[0].isel(time=np.random.default_rng(0).permutation(40))
    for flow in (xr.concat(same, "z"), same[0].rename(x="a", y="b"), restarted, shuffled):
        assert list(datamodule(flow).study.cases) == [""]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda f: f.assign_coords(x=f.x * 2), "another grid than case a"),
        (lambda f: f.isel(x=slice(5)), "x has 5 points"),
        (lambda f: f.drop_vars("v"), "variables: u, not u, v"),
        (lambda f: f.assign(w=f.u), "variables: u, v, w, not u, v"),
        (lambda f: f.assign(u=f.u.assign_attrs(units="mm/s")), "unit of u: mm/s, not m/s"),
        (lambda f: f.assign_coords(time=pd.date_range("2020", periods=31)), "another kind"),
        (lambda f: f.isel(time=[0, 1]), "Too few snapshots"),
    ],
)
def test_an_unlike_case_is_refused_by_name(tmp_path, change, reason):
    with pytest.raises(FlowmodesError, match=f"^Case b: .*{reason}"):
        fit(CASES | {"b": change(CASES["b"])}, tmp_path / "run", model="pod")
    assert not (tmp_path / "run").exists()


def test_wrong_names_are_refused(folder):
    for source, test_cases, reason in [
        (CASES, ["d"], "no case d to test on. The cases: a, b, c"),
        (CASES, list(CASES), "no case to train on"),
        (CASES["a"], ["a"], "needs several cases"),
        (f"{folder}/x*.zarr", [], "No store matches"),
        ([folder / "a.zarr", f"{folder}/*.zarr"], [], "given twice"),
    ]:
        with pytest.raises(FlowmodesError, match=reason):
            datamodule(source, test_cases=test_cases)


def test_stores_of_one_name_go_by_their_folders_and_share_only_common_symmetries(tmp_path):
    for name, mirror in (("r10", ["y"]), ("r9", ["x", "y"])):
        stored(case(0).assign_attrs(mirror=mirror), tmp_path / name / "out.zarr")
    data = datamodule(f"{tmp_path}/*/out.zarr")
    assert list(data.study.cases) == ["r9", "r10"] and data.layout.mirror == ["y"]


@pytest.mark.parametrize("memory_mb", [100, 0.02])
def test_a_study_resumes_exactly(folder, tmp_path, monkeypatch, memory_mb):
    settings = SMALL | {"test_cases": ["b"], "memory_mb": memory_mb}
    fit(f"{folder}/[abc].zarr", tmp_path / "unbroken", **settings)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 1, 1)
        fit(f"{folder}/[abc].zarr", tmp_path / "broken", **settings)
    with pytest.raises(FlowmodesError, match="differs in its cases"):
        flowmodes.resume(tmp_path / "broken", [folder / "a.zarr", folder / "b.zarr"])
    flowmodes.resume(tmp_path / "broken")
    assert_identical(tmp_path / "unbroken", tmp_path / "broken")


@given(st.lists(st.integers(2, 12), min_size=1, max_size=4), st.integers(0, 99))
def test_no_lag_reaches_across_cases(lengths, seed):
    random = np.random.default_rng(seed)
    records = [random.standard_normal((n, 2)) + 9 * i for i, n in enumerate(lengths)]
    centred = [each - each.mean(0) for each in records]
    sums = [sum((x[lag:] * x[: max(len(x) - lag, 0)]).sum() for x in centred) for lag in range(2)]
    assert autocorrelation(*records)[1] == pytest.approx(sums[1] / sums[0], abs=1e-9)


@pytest.mark.parametrize("settings", [SMALL, {"model": "ica"}])
def test_a_score_on_the_test_snapshots_equals_the_metrics(tmp_path, settings):
    flow = case(1, 100).assign_coords(x=np.linspace(0, 1, 8) ** 2)
    flow.u[:, 0, 0] = flow.v[-3, 2] = flow.u[-2] = np.nan
    run = fit(flow, tmp_path, test_fraction=0.1, **settings)
    score = run.score(flow.isel(time=run.modes.split.values == TEST))
    for found, saved in [(score, run.metrics), (score["pod"], run.metrics["pod"])]:
        for key in ("E_k", "E_k_pooled"):
            assert found[key] == pytest.approx(saved[key]["test"], abs=1e-3)
        for name, each in found["variables"].items():
            assert each["E_k"] == pytest.approx(saved["variables"][name]["E_k"]["test"], abs=1e-3)
    assert (score["snapshots"], score["missing_samples"]) == (10, 1)


def test_the_commands_take_cases(pod, folder, tmp_path, capsys):
    assert cli.run(["score", str(pod.path), str(folder), "--json"]) == 0
    score = json.loads(capsys.readouterr().out)
    for name, saved in pod.metrics["cases"].items():
        assert score["cases"][name]["E_k"] == pytest.approx(saved["E_k"], abs=1e-3)

    latents, fields, table = (str(tmp_path / name) for name in ("z.zarr", "f.zarr", "z.csv"))
    assert cli.run(["encode", str(pod.path), f"{folder}/*.zarr", "--out", latents]) == 0
    assert f"{score['E_k']:.1f}" in capsys.readouterr().out
    assert cli.run(["decode", str(pod.path), latents, "--out", fields]) == 0
    again = pod.score(fields)
    assert list(again["cases"]) == list(CASES) and again["E_k"] == pytest.approx(100, abs=1e-3)
    assert cli.run(["encode", str(pod.path), fields, "--out", f"{folder}/a.zarr", "--overwrite"])

    for suffix in ("csv", "nc", "mat", "vtk"):
        assert cli.run(["export", str(pod.path), "--out", str(tmp_path / f"z.{suffix}")]) == 0
    assert list(pd.read_csv(table)["case"]) == list(pod.modes.case.values)
    assert list(xr.load_dataset(tmp_path / "z.nc").case.values) == list(pod.modes.case.values)

    sweep = ["train", "-m", "data=custom", f"data.path={folder}/*.zarr", "model=pod", *QUIET_ARGS]
    held = ["data.test_cases=[a],[b]", "model.latent_dim=3", f"hydra.sweep.dir={tmp_path}/s"]
    assert cli.run([*sweep, *held]) == 0
    found = pd.read_csv(tmp_path / "s/summary.csv")["E_k_test"]
    assert found[1] == pytest.approx(pod.metrics["E_k"]["test"]) != found[0]
