"""A small flow whose value at any time and place is known, and tables of it."""

from pathlib import Path

import numpy as np

X, Y = np.arange(7) * 0.5 - 1, np.arange(5) * 0.25 + 2


def u_at(t, y, x):
    return np.round(np.sin(x + 0.3 * t) + 2 * y + t, 4)


def v_at(t, y, x):
    return np.round(np.cos(y * x) - 0.5 * t, 4)


def record(count=3, x=X, y=Y):
    """u and v as (time, y, x)."""
    grid = np.meshgrid(np.arange(count), y, x, indexing="ij")
    return u_at(*grid), v_at(*grid)


def rows(t=0, x=X, y=Y):
    """x, y, u, v for each point, with x varying fastest."""
    xs, ys = (values.ravel() for values in np.meshgrid(x, y))
    return np.column_stack([xs, ys, u_at(t, ys, xs), v_at(t, ys, xs)])


def as_text(table, separator=","):
    return "".join(separator.join(f"{value:.10g}" for value in row) + "\n" for row in table)


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def write_series(names):
    for t, name in enumerate(names):
        write(name, "x,y,u,v\n" + as_text(rows(t)))


def assert_is_flow(dataset, count=3, names=("u", "v"), coords=True):
    for name, expected in zip(names, record(count), strict=False):
        np.testing.assert_allclose(dataset[name].transpose("time", "y", "x"), expected, atol=1e-6)
    if coords:
        np.testing.assert_allclose(dataset["x"], X, atol=1e-6)
        np.testing.assert_allclose(dataset["y"], Y, atol=1e-6)
