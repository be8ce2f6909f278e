"""Runs the tutorial as it is written, on a smaller record and with less training."""

import re
import shlex
from pathlib import Path

import pytest
import xarray as xr
from flows import QUIET_ARGS

import flowmodes
from flowmodes import cli

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
BRIEF = {
    "train": [*QUIET_ARGS, "trainer.max_epochs=1", "network.width=16", "network.modes=16"],
    "animate": ["--frames", "3"],
}


def test_the_tutorial_leads_from_files_to_a_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL):
        if kind == "python":
            text = text.replace(".load()", ".isel(time=slice(48)).thin(x=3, y=3).load()")
            exec(text.replace("range(1500)", "range(48)"), {})
        for line in text.replace("\\\n", "").splitlines() if kind == "bash" else []:
            _, *words = shlex.split(re.sub(r",[^,\s]+ ", " ", line))  # sweeps lose a job
            assert cli.run(words + BRIEF.get(words[0], [])) == 0, line
    assert Path("modes.pdf").stat().st_size and Path("wake.gif").stat().st_size
    exported = xr.load_dataset("modes.nc")
    xr.testing.assert_equal(exported.mode_u, flowmodes.load("runs/wake").modes.mode_u)
    assert exported.x.units == "mm" and exported.peak_frequency.units == "Hz"
    assert exported.peak_frequency[0] == pytest.approx(2.2, rel=0.2)  # a short, chaotic record
