"""Small flows with known answers, and short ways to fit them."""

import subprocess
import sys

import numpy as np
import pytorch_lightning as pl
import xarray as xr

import flowmodes

QUIET = {"report": False, "threads": 1, "enable_progress_bar": False}
QUIET_ARGS = ["report=false", "threads=1", "trainer.enable_progress_bar=false"]
SMALL_ARGS = ["network.width=16", "network.modes=8", "model.latent_dim=2"]


def waves(times=60, shape=(10, 26), names=("u",), noise=0.02, seed=0):
    """Three travelling waves on a mean flow, with a little noise."""
    random = np.random.default_rng(seed)
    axes = ["z", "y", "x"][-len(shape) :]
    grids = np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij")
    t = np.arange(times).reshape(-1, *[1] * len(shape)) * 0.25
    fields = {}
    for index, name in enumerate(names):
        values = 1 + grids[0] + noise * random.standard_normal((times, *shape))
        for k in (1, 2, 3):
            phase = 2 * np.pi * k * grids[-1] + grids[0] - k**0.5 * t + index
            values = values + np.sin(phase) / k
        fields[name] = (["time", *axes], values, {"units": "m/s"})
    coords = {axis: np.linspace(0, 1, n) for axis, n in zip(axes, shape, strict=True)}
    return xr.Dataset(fields, coords | {"time": 0.25 * np.arange(times)})


def flow_with_solid():
    flow = waves(80, names=("u", "v"))
    flow.u[:, 2:4, 5:9] = flow.v[:, 2:4, 5:9] = np.nan
    return flow


def street(times=300, frequency=0.1137, step=1.0):
    """A wave and its harmonic behind a solid, symmetric about y = 0. p has the wave alone."""
    coords = {"time": step * np.arange(times), "y": np.linspace(-1, 1, 5), "x": np.arange(9) / 2}
    t, y, x = np.meshgrid(*coords.values(), indexing="ij")
    phase = 2 * np.pi * frequency * t - 1.5 * x
    fields = {
        "u": 1 + y * np.sin(phase) + 0.6 * np.cos(2 * phase),
        "v": np.cos(phase) + 0.3 * y * np.sin(2 * phase),
        "p": 1e5 + y * np.cos(phase),
    }
    flow = xr.Dataset({name: (list(coords), each) for name, each in fields.items()}, coords)
    return flow.where((flow.x > 0) | (flow.y != 0)).assign_attrs(mirror=["y"])


def stored(dataset, path, **options):
    dataset.to_zarr(path, consolidated=False, **options)
    return path


def fit(source, out, **settings):
    return flowmodes.fit(source, out=out, **QUIET | settings)


def forecaster_of(run, out, source=None, **settings):
    small = {"width": 16, "depth": 1, "rollout": 2, "max_epochs": 1}
    return flowmodes.fit_forecaster(run, source, out=out, **QUIET | small | settings)


def estimator_of(run, out, source=None, **settings):
    small = {"width": 16, "depth": 1, "history": 6, "batch_size": 32, "max_epochs": 1}
    return flowmodes.fit_estimator(run, source, out=out, **QUIET | small | settings)


def trainer(**settings):
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    return pl.Trainer(accelerator="cpu", enable_model_summary=False, **quiet | settings)


def whole_pod(source, out, **settings):
    return fit(source, out, model="pod", val_fraction=0, test_fraction=0, **settings)


def datamodule(source, **settings):
    return flowmodes.build(source, model="pod", **settings)[1]


def svd_energies(matrix):
    """Percent, of the rows less their mean."""
    squares = np.linalg.svd(matrix - matrix.mean(0), compute_uv=False) ** 2
    return 100 * squares / squares.sum()


def command(*arguments):
    return [sys.executable, "-m", "flowmodes", *map(str, arguments)]


def shell(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)
