"""Derivatives of second order on any grid. They never reach across a NaN, which marks a solid."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.spatial import KDTree

NEIGHBOURS = {2: 20, 3: 40}  # by the number of dimensions
BLOCK = 8192  # points


def along(values: np.ndarray, points: np.ndarray, axis: int) -> np.ndarray:
    """The derivative along an axis of any spacing: central, or one-sided at a solid or an edge."""
    values = np.moveaxis(values.astype(float), axis, -1)
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(2, 2)], constant_values=np.nan)
    points = np.pad(points.astype(float), 2, constant_values=np.nan)
    steps = np.diff(points)
    slopes = np.diff(values) / steps
    bends = np.diff(slopes) / (points[2:] - points[:-2])
    before, after = slopes[..., 1:-2], slopes[..., 2:-1]
    found = before + bends[..., 1:-1] * steps[1:-2]
    one_sided = after - bends[..., 2:] * steps[2:-1], before + bends[..., :-2] * steps[1:-2]
    for other in (*one_sided, after, before):
        np.copyto(found, other, where=np.isnan(found))
    return np.moveaxis(found, -1, axis)


def on_curved_grid(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(field, *grid, direction), by the chain rule. `places` is (direction, *grid)."""

    def by_index(arrays: np.ndarray) -> np.ndarray:
        sizes = enumerate(arrays.shape[1:], start=1)
        return np.stack([along(arrays, np.arange(size), axis) for axis, size in sizes], -1)

    jacobian = np.moveaxis(by_index(places), 0, -2)
    with np.errstate(invalid="ignore"):
        jacobian[np.linalg.det(jacobian) == 0] = np.nan  # as at the centre of a polar grid
    return np.einsum("f...i,...id->f...d", by_index(values), np.linalg.inv(jacobian))


def _fitted_slopes(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    tree, size = KDTree(places), places.shape[1]
    found = np.empty((*values.shape, size))
    for start in range(0, len(places), BLOCK):
        part = slice(start, start + BLOCK)
        near = tree.query(places[part], k=min(NEIGHBOURS[size], len(places)))[1]
        offsets = places[near] - places[part, None]
        # Each direction has its own unit, for the flat cells along a wall.
        unit = np.abs(offsets).max(1, keepdims=True).clip(1e-300)
        offsets /= unit
        pairs = np.array(list(combinations_with_replacement(range(size), 2))).T
        terms = np.concatenate([offsets, offsets[..., pairs[0]] * offsets[..., pairs[1]]], -1)
        weighted = terms.swapaxes(1, 2) / (0.05 + (offsets**2).sum(-1))[:, None] ** 2
        # Where the neighbours leave the fit open, it is flat rather than bent.
        ridge = np.diag(np.where(np.arange(terms.shape[-1]) < size, 1e-10, 1e-4))
        rule = np.linalg.solve(weighted @ terms + ridge, weighted)[:, :size] / unit.swapaxes(1, 2)
        found[:, part] = np.einsum("pdn,fpn->fpd", rule, values[:, near] - values[:, part, None])
    return found


def on_points(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(field, point, direction), from a parabola fitted to each point's nearest neighbours."""
    found, known = np.full((*values.shape, len(places)), np.nan), np.isfinite(values)
    for mask in {mask.tobytes(): mask for mask in known}.values():
        if mask.sum() > len(places):
            alike = np.ix_((known == mask).all(1), mask)
            found[alike] = _fitted_slopes(values[alike].astype(float), places.T[mask])
    return found
