"""Run folders of every released format must keep opening, with the same results."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from flows import waves

import flowmodes

# Written by `fit(waves(30, (4, 6)), ...)` with two latents and two epochs. Never write them anew.
FORMAT_1 = Path(__file__).with_name("format_1.zip")


@pytest.mark.parametrize("name", ["beta_vae", "hae", "ordered", "pod", "ica"])
def test_format_1(tmp_path, name):
    shutil.unpack_archive(FORMAT_1, tmp_path)
    flow, run = waves(30, (4, 6)), flowmodes.load(tmp_path / name)
    latents = run.encode(flow)
    np.testing.assert_allclose(latents, run.modes.latents, atol=1e-4)
    rebuilt = run.decode(latents[run.modes.index_of_example.values], mean=False)
    np.testing.assert_allclose(rebuilt.u, run.modes.reconstruction_u, atol=1e-4)
    if run.history:
        longer = flowmodes.resume(run.path, flow, max_epochs=3)
        assert len(longer.history) == len(run.history) + 1
