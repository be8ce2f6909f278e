import re

import numpy as np
import pytest
from PIL import Image

from flowmodes.cli import run as cli
from flowmodes.plots.panels import Board
from flowmodes.reporting.animation import animate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def test_frames_show_the_truth_and_both_reconstructions(vae, flow, tmp_path, monkeypatch):
    painted, paint = [], Board.paint

    def watched(board, axes, panel, *rest):
        painted.append(panel)
        return paint(board, axes, panel, *rest)

    monkeypatch.setattr(Board, "paint", watched)
    out = tmp_path / "flow.gif"
    options = ["--variable", "v", "--frames", "3", "--every", "2", "--mean", "--fps", "5"]
    assert cli(["animate", str(vae.path), "--out", str(out), *options]) == 0
    with Image.open(out) as movie:
        assert (movie.n_frames, movie.info["duration"]) == (3, 200)
        movie.seek(2)
        assert movie.convert("RGB").getpixel((0, movie.height - 1)) == (255, 255, 255)
    for index, at in zip((75, 77, 79), (-9, -6, -3), strict=True):
        truth, model, pod = painted[at:][:3]
        np.testing.assert_allclose(truth.field, flow.v[index], atol=1e-5)
        np.testing.assert_allclose(model.field, vae.decode(vae.modes.latents[index]).v, atol=1e-4)
        modes = vae.modes[["pod_mode_u", "pod_mode_v"]].fillna(0).to_dataarray().values
        basis = modes.swapaxes(0, 1).reshape(modes.shape[1], -1).T
        snapshot = np.nan_to_num([flow[n][index] - vae.modes[f"mean_{n}"] for n in "uv"])
        linear = (basis @ np.linalg.lstsq(basis, snapshot.ravel())[0]).reshape(snapshot.shape)
        np.testing.assert_allclose(pod.field, linear[1] + vae.modes.mean_v, atol=1e-4)
        assert re.fullmatch(r"POD, \d modes? \(.*%\)", pod.title)


def test_the_vorticity_of_other_snapshots(pod, flow, tmp_path):
    options = {"data": flow.isel(time=slice(4)), "start": 2, "overlay": "vectors", "contours": True}
    with Image.open(animate(pod, tmp_path / "a.gif", "vorticity", **options)) as movie:
        assert movie.n_frames == 2


def test_animate_refuses_and_writes_nothing(pod, volume, store, tmp_path, capsys):
    mine, new = tmp_path / "mine.gif", tmp_path / "new.gif"
    mine.write_text("kept")
    for arguments, message in [
        ([pod.path, "--out", mine], "--overwrite"),
        ([pod.path, "--out", tmp_path / "a.mp4"], "end in .gif"),
        ([pod.path, "--out", new, "--frames", 5000], "from 1 to 1000"),
        ([pod.path, "--out", new, "--start", 80], "from 0 to 79"),
        ([pod.path, "--out", new, "--case", "a"], "single record"),
        ([pod.path, "--out", new, "--cmap", "none"], "viridis"),
        ([volume.path, "--out", new], "--data STORE"),
        ([volume.path, "--out", new, "--data", store], "another grid"),
    ]:
        assert cli(["animate", *map(str, arguments)]) == 1
        assert message in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]
