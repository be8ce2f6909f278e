import json
import logging
import pickle
import signal

import numpy as np
import pytest
import torch
import xarray as xr
import yaml
from flows import fit, flow_with_solid, stored, waves
from hydra.core.global_hydra import GlobalHydra
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import flowmodes
from flowmodes import FlowmodesError


@pytest.fixture(scope="module")
def pod(tmp_path_factory):
    return fit(flow_with_solid(), tmp_path_factory.mktemp("pod"), model="pod")


@pytest.mark.parametrize("model", ["beta_vae", "pod"])
def test_the_folder_explains_itself(tmp_path, model):
    run = fit(waves(), tmp_path, model=model, latent_dim=3, max_epochs=2, width=16)
    assert json.loads((run.path / "metrics.json").read_text())["status"] == "finished"
    config = yaml.safe_load((run.path / "config.yaml").read_text())
    assert "auto" not in (config["threads"], *config["data"].values())
    assert not run.history or "auto" not in config["loss"].values()
    for name in ("best", "last"):
        assert (
            torch.load(run.path / f"checkpoints/{name}.ckpt", weights_only=True)["format_version"]
            == 2
        )
    tags = EventAccumulator(str(run.path)).Reload().Tags()
    assert "modes/1" in tags["images"]
    curves = {"train/loss", "val/loss", "val/det_R", "val/E_k_ranked/3"} if run.history else set()
    assert curves | {"val/E_k", "val/active", "final/E_k_test"} <= set(tags["scalars"])


def test_one_pod_mode_decodes_to_the_mean_and_its_part(pod):
    latents = pod.modes.latents
    expected = pod.modes.mean_u + latents.sel(mode=2, drop=True) * pod.modes.mode_u.sel(
        mode=2, drop=True
    )
    xr.testing.assert_allclose(
        pod.decode(latents.sel(mode=2)).u, expected.transpose("time", ...), atol=1e-4
    )


def test_encode_takes_other_times_and_any_axis_order(pod):
    later = flow_with_solid().isel(time=slice(19))
    later = (
        later.assign_coords(time=later.time + 100)
        .transpose("x", "time", "y")
        .isel(y=slice(None, None, -1))
    )
    latents = pod.encode(later)
    np.testing.assert_array_equal(latents.time, later.time)
    np.testing.assert_allclose(latents, pod.modes.latents[:19], atol=1e-4)
    assert pod.encode(later.isel(time=0)).shape == (1, 5)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda flow: flow.isel(x=slice(20)), "x has 20 points, not 26"),
        (lambda flow: flow.assign_coords(x=flow.x * 2), r"x values \(0 to 2\) differ"),
        (lambda flow: flow.rename(y="z"), "has the axes z, x"),
        (lambda flow: flow.drop_vars("v"), "no field 'v'"),
        (lambda flow: flow.assign(u=flow.u.assign_attrs(units="mm/s")), "is in mm/s"),
        (lambda flow: flow.u.values, "Label an array first"),
    ],
)
def test_encode_refuses_other_data_with_the_reason(pod, change, reason):
    with pytest.raises(FlowmodesError, match=reason):
        pod.encode(change(flow_with_solid()))


def test_fit_leaves_no_global_state(tmp_path):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        level = logging.getLogger("pytorch_lightning").level
        random = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return (
            random,
            handlers,
            level,
            torch.get_num_threads(),
            GlobalHydra.instance().is_initialized(),
        )

    flowmodes.fit  # noqa: B018  (the first use imports Lightning)
    before = state()
    fit(waves(), tmp_path, max_epochs=1, threads=2).decode(np.zeros(5))
    assert state() == before


def test_a_fit_takes_nothing_from_the_one_before(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (fit(waves(), None, model="pod", **each) for each in ({"latent_dim": 2}, {}))
    assert first.path != second.path and second.metrics["latent_dim"] == 5


def test_a_moved_store_is_found_again_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit(stored(waves(), "old.zarr"), "run", model="pod")
    moved = (tmp_path / "old.zarr").rename("new.zarr").resolve()
    assert flowmodes.resume("run", data={"path": "new.zarr"}).config["data"]["path"] == str(moved)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_checkpoint_is_never_unpickled(tmp_path):
    run = fit(waves(), tmp_path / "run", model="pod")
    run.folder.best.write_bytes(pickle.dumps(Payload(tmp_path / "opened"), protocol=2))
    with pytest.raises(FlowmodesError, match="more than plain values"):
        flowmodes.load(run.path)
    assert not (tmp_path / "opened").exists()


@pytest.mark.parametrize(
    "target", ["fractions.Fraction", "flowmodes.files.os.getcwd", "${oc.env:CLASS}"]
)
def test_a_folder_that_names_other_code_needs_trust(tmp_path, target):
    run = fit(waves(), tmp_path, model="pod")
    run.config["network"]["_target_"] = target
    run.folder.write_config(run.config)
    with pytest.raises(FlowmodesError, match="--trust"):
        flowmodes.load(tmp_path)
    assert flowmodes.load(tmp_path, trust=True).metrics == run.metrics


def test_a_newer_format_is_refused(tmp_path):
    run = fit(waves(), tmp_path, model="pod")
    run.folder.write_config(run.config | {"format_version": 99})
    with pytest.raises(FlowmodesError, match="newer flowmodes"):
        flowmodes.load(tmp_path)


@pytest.mark.parametrize(
    "settings", [{"optimiser": {"lr": 1}}, {"model": "ae", "model.beta": 1}, {"dim": 3}]
)
def test_a_mistyped_setting_is_refused(settings):
    with pytest.raises(FlowmodesError, match="There is no setting"):
        flowmodes.build(waves(), **settings)
