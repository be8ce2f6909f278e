"""Run folders of every released format must keep opening, with the same results."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from flows import fit, waves

import flowmodes
from flowmodes.models.decomposition import Decomposition
from flowmodes.reporting.exports import export
from flowmodes.reporting.run_report import run_page
from flowmodes.settings import shipped

FIELDS = waves(30, (4, 6))
CHANNEL = waves(12, (4, 6, 4)).assign_coords(y=(np.arange(6) + 0.5) / 3)
CHANNEL.attrs = {"walls": [0, 2], "re_tau": 90, "periodic": ["x", "z"]}
# Each was fitted to this flow by release 0.1.0, for two epochs. Never write them anew. The large
# layers of the paper's network repeat a few values, so that they compress.
FORMAT_1 = dict.fromkeys(["beta_vae", "hae", "ordered", "pod", "ica"], FIELDS)
FORMAT_1 |= {"paper": waves(30, (6,)), "planes": CHANNEL, "profiles": CHANNEL}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    for archive in Path(__file__).parent.glob("format_1*.zip"):
        shutil.unpack_archive(archive, folder)
    return folder


@pytest.mark.parametrize("name", FORMAT_1)
def test_format_1(folders, name):
    flow, run = FORMAT_1[name], flowmodes.load(folders / name)
    np.testing.assert_allclose(run.encode(flow), run.modes.latents, atol=1e-4)
    if not run.layout.sample_axes:
        rebuilt = run.decode(run.modes.latents[run.modes.index_of_example.values], mean=False)
        np.testing.assert_allclose(rebuilt.u, run.modes.reconstruction_u, atol=1e-4)
    assert Decomposition.load_from_checkpoint(run.folder.last).latent_dim == run.model.latent_dim
    assert next(draw for key, _, draw in run_page(run).pictures if key == "energy_by_modes")().axes
    with xr.open_dataset(export(run, folders / f"{name}.nc")) as exported:
        np.testing.assert_array_equal(exported.mode_u, run.modes.mode_u)
    if run.history:
        longer = flowmodes.resume(run.path, flow, max_epochs=3)
        assert len(longer.history) == len(run.history) + 1


def test_an_interrupted_run_of_format_1_ends_as_it_would_have(folders):
    history = flowmodes.resume(folders / "killed", FIELDS).history
    # What that release's unbroken run logged in its last two epochs.
    assert [each["train/loss"] for each in history[4:]] == pytest.approx([0.109594, 0.106832], 1e-4)
    assert [each["val/loss"] for each in history[4:]] == pytest.approx([0.0764037, 0.0746633], 1e-4)


def test_a_saved_run_survives_new_settings_and_moved_classes(tmp_path):
    run = fit(FIELDS, tmp_path, model="ae", latent_dim=2, max_epochs=2)
    config = run.folder.config()
    config["model"]["_target_"] = "flowmodes.once.here.Autoencoder"
    del config["network"]["cells"], config["optimizer"]["warmup_steps"], config["data"]["stride"]
    run.folder.write_config(config)
    longer = flowmodes.resume(tmp_path, FIELDS, max_epochs=3)
    assert len(longer.history) == 3
    assert longer.config["network"]["cells"] == shipped("network")["compact"]["cells"]
