"""A folder's results belong to one model, and the user's files in it are never touched."""

import itertools
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from flows import QUIET_ARGS, fit, stored, waves
from matplotlib.figure import Figure

import flowmodes
from flowmodes import FlowmodesError, cli
from flowmodes.files import atomic, refuse_existing
from flowmodes.formats import checkpoints
from flowmodes.reporting import comparison_report, run_report
from flowmodes.reporting.page import Page, Section
from flowmodes.runs.folder import RunFolder

TINY = {"model": "ae", "latent_dim": 2, "width": 16, "max_epochs": 1}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return stored(waves(30, (4, 6)), tmp_path_factory.mktemp("data") / "f.zarr")


@pytest.fixture(scope="module")
def finished(store, tmp_path_factory):
    return fit(store, tmp_path_factory.mktemp("finished"), **TINY).path


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture
def pictures(monkeypatch):
    """Reports become cheap: the val E_k, and an empty figure, sized by it, for each name here."""
    names = ["first", "second"]

    def page(score):
        figures = [(name, "", lambda: Figure((0.1 + 10 * score % 2, 0.1))) for name in names]
        return Page(repr(score), "", [Section("", figures=figures)])

    monkeypatch.setattr(run_report, "run_page", lambda run: page(run.metrics["E_k"]["val"]))
    monkeypatch.setattr(comparison_report, "comparison_page", lambda *_, **__: page(0))
    return names


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return {folder / name: b"mine" for name in names}


def train(store, *arguments):
    return cli.run(
        ["train", "data=custom", f"data.path={store}", "model=pod", *QUIET_ARGS, *arguments]
    )


@pytest.mark.parametrize(
    "name",
    [
        *("config.yaml", "metrics.json", "report.html", "traceback.txt", ".lock"),
        *("modes.zarr/zarr.json", "checkpoints/best.ckpt", "events.out.tfevents.1"),
    ],
)
def test_a_run_refuses_a_folder_where_one_of_its_names_is_taken(store, tmp_path, name):
    mine = plant(tmp_path, name)
    with pytest.raises(FlowmodesError, match="flowmodes needs that name"):
        fit(store, tmp_path, model="pod")
    assert files(tmp_path) == mine


@pytest.mark.parametrize(
    "name", ["summary.csv", "report.html", "multirun.yaml", "sweep.json", "seed=1/metrics.json"]
)
def test_so_does_a_sweep(store, tmp_path, name):
    mine = plant(tmp_path, name)
    assert train(store, "-m", "seed=0,1", f"hydra.sweep.dir={tmp_path}") == 1
    assert files(tmp_path) == mine


def test_a_link_takes_a_name_even_if_it_leads_nowhere(store, tmp_path):
    (tmp_path / "report.html").symlink_to(tmp_path / "unmounted")
    with pytest.raises(FlowmodesError, match="flowmodes needs that name"):
        fit(store, tmp_path, model="pod")
    with pytest.raises(FlowmodesError, match="--overwrite"):
        refuse_existing(tmp_path / "report.html", overwrite=False)


def test_a_sweep_shares_a_project_folder(store, finished, tmp_path, pictures):
    shutil.copytree(finished, tmp_path / "earlier")
    names = ".cache/a", ".hydra/config.yaml", "config.yaml", "case/config.yaml", "figures/a.png"
    plant(tmp_path, *names, ".notes.partial/a")
    mine = files(tmp_path)
    assert train(store, "-m", "seed=0,1", "report=true", f"hydra.sweep.dir={tmp_path}") == 0
    (tmp_path / "favourite").symlink_to(tmp_path / "seed=0")
    mine |= plant(tmp_path, "report.html")
    assert cli.run(["resume", str(tmp_path), "data.memory_mb=99"]) == 0
    assert len((tmp_path / "summary.csv").read_text().splitlines()) == 1 + 2
    assert files(tmp_path).items() >= mine.items()


def test_a_run_that_cannot_start_leaves_a_project_folder_as_it_was(tmp_path):
    mine = plant(tmp_path, "checkpoints/other.ckpt", "figures/a.png")
    with pytest.raises(FlowmodesError, match="no store"):
        fit(tmp_path / "absent.zarr", tmp_path)
    assert files(tmp_path) == mine


def test_reports_replace_only_their_own_pages_and_figures(run, pictures, capsys):
    mine = plant(run, "figures/first.png")
    assert cli.run(["report", str(run)]) == 1
    assert "first.png exists" in capsys.readouterr().err
    assert cli.run(["report", str(run), "--overwrite"]) == 0
    assert cli.run(["report", str(run)]) == 0
    with RunFolder(run).lock():
        assert cli.run(["report", str(run)]) == 1

    copy = shutil.copy(run / "figures/second.png", run / "figures/for_the_paper.png")
    mine = plant(run, "figures/first.png", "report.html") | {copy: copy.read_bytes()}
    before = files(run)
    pictures.remove("second")
    flowmodes.resume(run, max_epochs=9)
    assert cli.run(["report", str(run)]) == 1
    assert files(run).items() >= mine.items()
    assert files(run)[run / "figures/first.pdf"] != before[run / "figures/first.pdf"]
    assert not list(run.glob("figures/second.*"))


def test_a_report_of_format_1_is_ours_without_a_mark(run, pictures):
    assert cli.run(["report", str(run)]) == 0
    report = RunFolder(run).report
    report.write_text(report.read_text().partition("<!-- Written")[0])
    plant(run, "figures/first.png", "figures/first.pdf")
    assert cli.run(["report", str(run)]) == 0
    assert (run / "figures/first.pdf").read_bytes().startswith(b"%PDF")


def test_a_folder_that_was_being_replaced_survives_a_kill(tmp_path, monkeypatch):
    target, killed = tmp_path / "work/a.zarr", tmp_path / "killed"
    plant(target, "zarr.json")
    replace = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda *ends: (shutil.copytree(target.parent, killed), replace(*ends))
    )
    with atomic(target) as draft:
        plant(draft, "new")
        refuse_existing(target, overwrite=True)  # must not take a living draft for a leftover
    assert list(files(target.parent)) == [target / "new"]
    with pytest.raises(FlowmodesError, match="exists"):
        refuse_existing(killed / target.name, overwrite=False)
    assert list(files(killed)) == [killed / "a.zarr/zarr.json"]


def results(path):
    """What each of the results says of its model."""
    folder = RunFolder(path)
    metrics = folder.metrics()
    return [
        metrics["E_k"],
        checkpoints.load(folder.best)["training"]["history"],
        [content for file, content in sorted(files(folder.modes).items())],
        folder.report.read_bytes(),
        (folder.path / "figures/first.png").read_bytes(),
    ]


def test_results_change_together_whenever_training_on_is_killed(run, tmp_path, pictures):
    assert cli.run(["report", str(run)]) == 0
    old, moments = results(run), []

    def copying(operation):
        def call(path, *arguments, **options):
            # What a kill would leave. Changes within a draft cannot be told apart.
            if not any(".partial" in str(each) for each in arguments[:1] or [path]):
                moments.append(shutil.copytree(run, tmp_path / str(len(moments))))
            return operation(path, *arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "unlink"):
            patch.setattr(Path, name, copying(getattr(Path, name)))
        for name in ("move", "rmtree"):
            patch.setattr(shutil, name, copying(getattr(shutil, name)))
        flowmodes.resume(run, max_epochs=9)
    new = results(run)
    assert all(before != after for before, after in zip(old, new, strict=True))
    found = [results(moment) for moment in moments]
    assert [each for each, _ in itertools.groupby(found)] == [old, new]

    last_with_old = moments[found.index(new) - 1]
    assert flowmodes.resume(last_with_old).metrics["E_k"] == new[0]
    assert {file.name for file in last_with_old.glob(".*")} <= {".lock"}


@pytest.mark.parametrize("step", [0, 2, 7])
def test_and_when_ctrl_c_comes_as_they_move_in(run, step, pictures, monkeypatch):
    assert cli.run(["report", str(run)]) == 0
    old, calls, move = results(run), itertools.count(), shutil.move

    def interrupted(*ends):
        if next(calls) == step:
            raise KeyboardInterrupt
        move(*ends)

    monkeypatch.setattr(shutil, "move", interrupted)
    with pytest.raises(KeyboardInterrupt):
        flowmodes.resume(run, max_epochs=9)
    assert all(before != after for before, after in zip(old, results(run), strict=True))
    assert RunFolder(run).status() == "finished"


def test_checkpoints_may_be_a_link_to_another_disk(run, tmp_path, monkeypatch):
    elsewhere, rename = (run / "checkpoints").rename(tmp_path / "disk"), os.rename
    (run / "checkpoints").symlink_to(elsewhere)

    def within_a_disk(*ends):
        if len({Path(end).resolve().is_relative_to(elsewhere) for end in ends}) > 1:
            raise OSError("Invalid cross-device link")
        rename(*ends)

    monkeypatch.setattr(os, "rename", within_a_disk)
    flowmodes.resume(run, max_epochs=2)
    assert len(flowmodes.load(run).history) == 2


def test_a_damaged_checkpoint_is_refused_or_reads_the_same(run):
    folder = RunFolder(run)
    whole, expected = folder.best.read_bytes(), checkpoints.load(folder.best)["state_dict"]
    with zipfile.ZipFile(folder.best) as archive:
        largest = archive.read(max(archive.infolist(), key=lambda entry: entry.file_size))
    in_a_tensor = whole.index(largest) + 5
    for place in [in_a_tensor, *range(0, len(whole), len(whole) // 150)]:
        folder.best.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        try:
            found = checkpoints.load(folder.best)["state_dict"]
        except FlowmodesError:
            continue
        assert place != in_a_tensor
        assert all(np.array_equal(found[key], value) for key, value in expected.items())
    for size in (0, 5000):
        folder.best.write_bytes(whole[:size])
        with pytest.raises(FlowmodesError, match=r"best\.ckpt is damaged"):
            flowmodes.load(run)
    os.truncate(folder.last, 5000)
    with pytest.raises(FlowmodesError, match=r"last\.ckpt is damaged"):
        flowmodes.resume(run, max_epochs=2)
