"""Runs commands in fresh processes, one at a time, and makes test flows."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray as xr

FLOWMODES = [sys.executable, "-m", "flowmodes"]
SCRATCH = tempfile.TemporaryDirectory(prefix="flowmodes-benchmark-")


def new_path(suffix=""):
    return Path(tempfile.mkdtemp(dir=SCRATCH.name)) / f"out{suffix}"


def measure(command):
    """Standard output, wall seconds and peak memory in MB of a command that must succeed."""
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{output}")
    return output, time.perf_counter() - start, usage.ru_maxrss / 1024


def train(*overrides, report=False):
    """metrics.json of `flowmodes train`, with the command's `wall` seconds, `mb` and `folder`."""
    folder = new_path()
    settings = [f"hydra.run.dir={folder}", f"report={report}", "trainer.enable_progress_bar=false"]
    _, wall, mb = measure([*FLOWMODES, "train", *overrides, *settings])
    metrics = json.loads((folder / "metrics.json").read_text())
    return metrics | {"wall": wall, "mb": mb, "folder": folder}


def script(name, *arguments):
    """The JSON that another benchmark script prints last, with its peak memory."""
    output, _, mb = measure([sys.executable, Path(__file__).with_name(name), *arguments])
    return json.loads(output.splitlines()[-1]) | {"mb": mb}


def custom(store):
    return ["data=custom", f"data.path={store}"]


def eddies(times, shape, count=40):
    """A float32 store of travelling waves with a falling spectrum, written a block at a time."""
    random, path = np.random.default_rng(0), new_path(".zarr")
    grid = np.stack(np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij"), -1)
    vectors = random.standard_normal((len(shape), count)) * np.linspace(3, 25, count)
    phase = grid.reshape(-1, len(shape)) @ vectors
    patterns = np.vstack([np.sin(phase).T, np.cos(phase).T]).astype(np.float32)
    amplitude, frequency = np.arange(2, count + 2) ** -0.7, random.uniform(0.005, 0.05, count)
    dims, chunk = ["time", *"zyx"[-len(shape) :]], max(1, 2**20 // phase.shape[0])
    for start in range(0, times, 16 * chunk):
        t = np.arange(start, min(times, start + 16 * chunk))[:, None]
        weights = np.hstack([amplitude * np.cos(frequency * t), amplitude * np.sin(frequency * t)])
        block = xr.Dataset(
            {"u": (dims, (weights.astype(np.float32) @ patterns).reshape(-1, *shape))}
        )
        where = (
            {"append_dim": "time"} if start else {"encoding": {"u": {"chunks": (chunk, *shape)}}}
        )
        block.to_zarr(path, consolidated=False, **where)
    return path


def _stored(**fields):
    path = new_path(".zarr")
    flow = xr.Dataset(fields).transpose("time", "y", "x").astype("f4").drop_encoding()
    flow.to_zarr(path, consolidated=False)
    return path


def sharp_flows():
    """Stores whose detail is finer than a hundred POD modes hold, or that have gaps."""
    import flowmodes

    y, x, t = np.linspace(-1, 1, 64), np.linspace(0, 4, 128), np.arange(1500) * 0.1
    y, x, t = (xr.DataArray(v, {n: v}) for n, v in {"y": y, "x": x, "time": t}.items())
    dx, dy = x - 2 - 1.7 * np.sin(0.37 * t), y - 0.7 * np.sin(0.37 * 1.618 * t + 1)
    for name, radius in {"vortex": 0.18, "small_vortex": 0.09}.items():
        core = np.exp(-(dx**2 + dy**2) / radius**2)
        yield name, _stored(u=-dy * core, v=dx * core)
    front = 2 + 1.2 * np.sin(0.61 * t) + 0.6 * y * np.sin(0.61 * 1.618 * t)
    yield "shock", _stored(u=np.tanh((x - front) / 0.03))
    height = 0.15 * x * np.sin(3 * x - 0.9 * t) * (0.8 + 0.3 * np.sin(0.9 * 0.382 * t))
    yield "sheet", _stored(c=np.exp(-(((y - height) / 0.05) ** 2)))

    wake = flowmodes.open_store("sample:pinball").load().transpose("time", "y", "x")
    yield "pinball_vorticity", _stored(w=wake.v.differentiate("x") - wake.u.differentiate("y"))
    seen = np.random.default_rng(0).random(np.array(wake.u.shape) // [1, 4, 4]) >= 0.1
    seen = seen.repeat(4, 1).repeat(4, 2)
    yield "pinball_with_gaps", _stored(u=wake.u.where(seen), v=wake.v.where(seen))
