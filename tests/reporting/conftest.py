"""Small finished runs, one for each kind of data. Tests copy any that they change."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import fit, stored, waves

from flowmodes.plots import style
from flowmodes.reporting import page

SMALL = {"network.width": 16, "network.modes": 8, "max_epochs": 2}


@pytest.fixture
def coarse(monkeypatch):
    """Few pixels, and PDF fonts that are quick to embed."""
    monkeypatch.setattr(page, "SCREEN_DPI", 30)
    monkeypatch.setattr(
        style, "_SETTINGS", style._SETTINGS | {"savefig.dpi": 30, "pdf.fonttype": 3}
    )


@pytest.fixture(scope="session")
def flow():
    """u and v on a plane with a solid."""
    dataset = waves(times=80, shape=(13, 26), names=("u", "v"))
    return dataset.where((dataset["x"] > 0.2) | (dataset["y"] > 0.3))


@pytest.fixture(scope="session")
def store(flow, tmp_path_factory):
    return stored(flow, tmp_path_factory.mktemp("store") / "flow.zarr")


@pytest.fixture(scope="session")
def pod(store, tmp_path_factory):
    return fit(store, tmp_path_factory.mktemp("pod"), model="pod", latent_dim=3)


@pytest.fixture(scope="session")
def vae(store, tmp_path_factory):
    return fit(store, tmp_path_factory.mktemp("vae"), latent_dim=2, beta=1e-3, **SMALL)


@pytest.fixture(scope="session")
def volume(tmp_path_factory):
    """Its y falls, and its times are dates."""
    dataset = waves(times=20, shape=(4, 5, 6)).isel(y=slice(None, None, -1))
    dataset["time"] = pd.date_range("2020-01-01", periods=20, freq="h")
    return fit(dataset, tmp_path_factory.mktemp("volume"), model="pod", latent_dim=2)


@pytest.fixture(scope="session")
def scattered(tmp_path_factory):
    """Points around a hole, with hostile names and uneven times."""
    random = np.random.default_rng(0)
    x, y = random.uniform(-1, 1, (2, 3000))
    x, y = (each[np.hypot(x, y) > 0.4] for each in (x, y))
    time = np.sort(random.uniform(0, 10, 40))
    values = np.sin(3 * x - time[:, None]) + y * np.cos(2.3 * time[:, None])
    dataset = xr.Dataset(
        {"$_<b>速 &": (("time", "point"), values, {"units": r"<script>$\x$"})},
        {"time": time, "x": ("point", x), "y": ("point", y)},
    )
    return fit(dataset, tmp_path_factory.mktemp("scattered"), model="pod", latent_dim=1)


@pytest.fixture(scope="session")
def channel(tmp_path_factory):
    """A store of six snapshots between two walls, and the POD of its profiles."""
    folder = tmp_path_factory.mktemp("channel")
    dataset = waves(times=6, shape=(5, 12, 4), noise=0.3).assign_attrs(walls=[-0.05, 1.05])
    path = stored(dataset.assign_attrs(re_tau=100), folder / "channel.zarr")
    return path, fit(path, folder / "run", data="channel_profiles", model="pod", latent_dim=2)
