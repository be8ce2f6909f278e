"""How far latents (sample, latent) are from being independent."""

import numpy as np

ACTIVE_VARIANCE = 0.01
DISTANCE_SAMPLES = 600
HALF_WAVES = 4  # with more, chance alone would raise the maximal correlation further


def correlation_determinant(latents: np.ndarray) -> float:
    """det_R = 100 det(correlation matrix); NaN if there is no latent or one is constant."""
    latents = np.where(np.isfinite(latents), latents, np.nan).astype(np.float64)
    if len(latents) < 2 or not latents.shape[1] or not (latents.std(0) > 0).all():
        return np.nan
    determinant = np.linalg.det(np.atleast_2d(np.corrcoef(latents, rowvar=False)))
    return float(100 * np.clip(determinant, 0, 1))


def chance_determinant(samples: float, latent_dim: int) -> float:
    """The mean det_R of independent Gaussian latents, seen in this many independent samples."""
    return float(100 * np.prod((1 - np.arange(latent_dim) / max(samples - 1, 1)).clip(0)))


def largest_distance_correlation(latents: np.ndarray) -> float:
    """The largest distance correlation of any two latents, in percent; 0 only if independent.

    This is the bias-corrected form of Székely and Rizzo (2014), on evenly spread samples.
    """
    rows = np.unique(np.linspace(0, len(latents) - 1, DISTANCE_SAMPLES).astype(int))
    columns, n = latents[rows].T.astype(np.float32), len(rows)
    columns = columns[columns.std(1) > 0]
    if len(columns) < 2 or n < 4:
        return np.nan
    centred = np.empty((len(columns), n * n), np.float32)
    for index, column in enumerate(columns / columns.std(1, keepdims=True)):
        distance = np.abs(column[:, None] - column)
        means = distance.sum(0) / (n - 2)
        distance += means.sum() / (n - 1) - means - means[:, None]
        np.fill_diagonal(distance, 0)
        centred[index] = distance.ravel()
    covariance = (centred @ centred.T).astype(np.float64)
    spread = np.sqrt(np.diag(covariance)).clip(1e-30)
    squared = covariance / spread / spread[:, None]
    return float(100 * np.sqrt(squared[np.triu_indices(len(columns), 1)].max().clip(0, 1)))


def largest_maximal_correlation(latents: np.ndarray) -> float:
    """The largest correlation of a smooth function of one latent with one of another, in percent.

    The functions are sums of the first few cosines of a latent's rank. The sine and cosine of a
    limit cycle reach 100, where their distance correlation is 20 or so.
    """
    columns = latents[:: 1 + len(latents) // 20_000].T
    bases = []
    for column in columns[columns.std(1) > 0]:
        ranks = np.searchsorted(np.sort(column), column) / len(column)
        waves = np.cos(np.pi * np.outer(ranks, np.arange(1, HALF_WAVES + 1)))
        vectors, sizes, _ = np.linalg.svd(waves - waves.mean(0), full_matrices=False)
        bases.append(vectors * (sizes > 1e-6 * sizes[0]))  # few distinct values span fewer
    if len(bases) < 2 or len(latents) <= 2 * HALF_WAVES:
        return np.nan
    stacked, count = np.hstack(bases), len(bases)
    blocks = (stacked.T @ stacked).reshape(count, HALF_WAVES, count, HALF_WAVES).swapaxes(1, 2)
    return float(100 * min(1, np.linalg.norm(blocks[np.triu_indices(count, 1)], 2, (1, 2)).max()))
