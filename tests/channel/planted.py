"""Flows that are built from known modes and sources."""

from pathlib import Path

import numpy as np
import xarray as xr

import flowmodes

RE_TAU = 200
SHAPE = (10, 12, 16, 2)  # time, x, z, wall
HEIGHTS = np.array([0.08, 0.2, 0.4, 0.7])
# Cell centres of a stretched half channel.
EDGES = 1 - np.cos(np.linspace(0, np.pi / 2, 25))
Y = (EDGES[1:] + EDGES[:-1]) / 2


def fit(dataset: xr.Dataset, out: Path, **settings) -> flowmodes.Run:
    defaults = {"data": "channel_profiles", "model": "ica", "report": False, "threads": 1}
    starts = {"starts": 3} if settings.get("model", "ica") == "ica" else {}
    return flowmodes.fit(dataset, out=out, **defaults | starts | settings)


def bumps(y: np.ndarray = Y) -> np.ndarray:
    """(mode, y): self-similar profiles that vanish at the wall."""
    return y / HEIGHTS[:, None] * np.exp(-(((y / HEIGHTS[:, None] - 1) / 0.5) ** 2))


def sources(shape: tuple[int, ...] = SHAPE) -> np.ndarray:
    """(*shape, mode), of unit variance: the lowest is skewed up, and the others down.

    Every combination of their values occurs once, so even this small sample is independent.
    """
    values = [np.linspace(0, 1, count) ** 5 for count in (6, 8, 8, 10)]
    grid = np.stack(np.meshgrid(*values), -1).reshape(-1, len(HEIGHTS))
    draws = np.random.default_rng(0).permutation((grid - grid.mean(0)) / grid.std(0))
    return draws.reshape(*shape, -1) * [1, -1, -1, -1]


def channel(halves: dict[str, np.ndarray], y: np.ndarray = Y) -> xr.Dataset:
    """A full channel from each variable's profiles (time, x, z, wall, y)."""
    arrays = {}
    for name, values in halves.items():
        upper = values[..., 1, ::-1] * (-1 if name == "v" else 1)
        arrays[name] = (("time", "x", "z", "y"), np.concatenate([values[..., 0, :], upper], -1))
    times, nx, nz = values.shape[:3]
    coords = {"time": np.arange(times), "x": np.arange(nx) / 4, "z": np.arange(nz) / nz}
    attrs = {"walls": [0, 2], "re_tau": RE_TAU, "periodic": ["x", "z"]}
    return xr.Dataset(arrays, coords | {"y": np.concatenate([y, 2 - y[::-1]])}, attrs)


def planted_channel(noise: float = 0) -> xr.Dataset:
    u = sources() @ bumps() + 20 * Y**0.2
    return channel({"u": u + noise * np.random.default_rng(1).standard_normal(u.shape)})


def cosines(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(found, truth): the cosine between each pair of flattened modes."""
    a, b = (np.nan_to_num(each).reshape(len(each), -1) for each in (found, truth))
    return a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))


def assert_recovered(run: flowmodes.Run) -> None:
    """The planted modes, in the order of their heights, with their peaks positive."""
    assert run.modes.sizes["mode"] == len(HEIGHTS)
    assert (
        cosines(run.modes["mode_u"].values, bumps(run.modes["y"].values)).diagonal().min() > 0.995
    )
