"""Proper orthogonal decomposition of samples that arrive in blocks.

Samples are rows, already centred and multiplied by the square root of their cell weights, so the
weighted POD is the plain one here.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import linalg
from threadpoolctl import ThreadpoolController

# Each call starts a new pass over the same (samples, features) blocks.
Blocks = Callable[[], Iterable[np.ndarray]]

# The largest Gram or covariance matrix to solve directly.
DIRECT_SIZE = 4096
# Iteration is faster than a Gram matrix with this many samples for each mode. It gives only the
# leading energies, so it is kept for a matrix that would take more multiplications than this.
SAMPLES_PER_MODE, DIRECT_WORK = 128, 2**39
# Energies under these shares of the first are rounding noise, of float32 sums and of float32 data.
FLOAT32_FLOOR = 1e-4
RANK_FLOOR = 1e-10
RESIDUAL_TOLERANCE = 5e-3
MAX_PASSES = 40
# After each product, NumPy's threads spin for a tenth of a second and starve PyTorch's. So a POD
# with fewer multiplications than this runs on one.
THREADED_WORK = 2**32
_blas = cache(lambda: ThreadpoolController().select(user_api="blas"))


@dataclass(frozen=True)
class Pod:
    """`modes` (k, features) are orthonormal rows; k is at most the rank of the data.

    `energies` are mean squared coefficients, falling, and `total` is the mean squared sample.
    There may be more energies than modes: the whole spectrum, where it was cheap and asked for.
    """

    modes: np.ndarray
    energies: np.ndarray
    total: float


def fix_signs(modes: np.ndarray) -> np.ndarray:
    """Make each row's largest entry positive, so that results repeat."""
    largest = np.take_along_axis(modes, np.abs(modes).argmax(1)[:, None], axis=1)
    return np.where(largest < 0, -modes, modes)


def _leading(matrix: np.ndarray, count: int, spectrum: bool) -> tuple[np.ndarray, np.ndarray]:
    """Falling eigenvalues, and the eigenvectors of the first `count` that lie within the rank."""
    size = len(matrix)
    subset = None if spectrum or count > size // 8 else (size - count, size - 1)
    driver = "evr" if subset else "evd"
    values, vectors = linalg.eigh(matrix, subset_by_index=subset, driver=driver, check_finite=False)
    values, vectors = values[::-1].astype(np.float64).clip(0), vectors[:, ::-1]
    rank = int((values[:count] > RANK_FLOOR * values[0]).sum())
    return values, np.ascontiguousarray(vectors[:, :rank])


def _by_covariance(blocks: Blocks, count: int, spectrum: bool, dtype: type) -> Pod:
    parts: Iterable[np.ndarray] = (block.astype(dtype, copy=False) for block in blocks())
    covariance = sum(((part.T @ part).astype(np.float64) for part in parts), np.zeros(()))
    values, vectors = _leading(covariance, count, spectrum)
    return Pod(vectors.T, values, float(np.trace(covariance)))


def _gathered(blocks: Blocks, shape: tuple[int, int]) -> np.ndarray:
    matrix, row = np.empty(shape, np.float32), 0
    for block in blocks():
        if block.shape == shape:
            return block
        matrix[row : row + len(block)] = block
        row += len(block)
    return matrix


def _by_snapshots(samples: np.ndarray, count: int, spectrum: bool, dtype: type) -> Pod:
    """Sirovich's method of snapshots, through the samples' Gram matrix."""
    # In strips, so that a float64 pass needs no second copy of the samples.
    sections = 1 if dtype == samples.dtype else 1 + samples.shape[1] // 4096
    strips = np.array_split(samples, sections, axis=1)
    parts: Iterable[np.ndarray] = (strip.astype(dtype, copy=False) for strip in strips)
    gram: np.ndarray = sum((part @ part.T for part in parts), np.zeros((), dtype))
    values, vectors = _leading(gram, count, spectrum)
    weights = (vectors / np.sqrt(values[: vectors.shape[1]])).T.astype(dtype)
    modes = np.hstack([weights @ strip for strip in strips])
    return Pod(modes, values, float(np.trace(gram, dtype=np.float64)))


def _iterative(blocks: Blocks, features: int, count: int, exact: int, dtype: type) -> Pod:
    """Block Lanczos with restarts: one pass over the data a step, in memory of a few modes."""
    width = min(count + max(8, count // 4), features)
    start = np.random.default_rng(0).standard_normal((width, features), dtype=np.float32)
    new = linalg.qr(start.T.astype(dtype), mode="economic")[0].T
    basis: np.ndarray = np.empty((0, features), dtype)
    images = basis
    for _ in range(MAX_PASSES):
        image, total = np.zeros_like(new), 0.0
        for block in blocks():
            block = block.astype(dtype, copy=False)
            image += (new @ block.T) @ block
            total += float(np.einsum("ij,ij->i", block, block).sum(dtype=np.float64))
        basis, images = np.vstack([basis, new]), np.vstack([images, image])
        values, vectors = linalg.eigh((basis @ images.T).astype(np.float64))
        kept = vectors[:, ::-1][:, : 2 * width].T.astype(dtype)
        values, basis, images = values[::-1].clip(0), kept @ basis, kept @ images
        new = images[:width] - values[:width, None].astype(dtype) * basis[:width]
        noise = max(RANK_FLOOR, 100 * float(np.finfo(dtype).eps)) * values[0]
        # An energy's error goes with the square of its residual.
        error = np.linalg.norm(new[:exact], axis=1)
        if (error <= RESIDUAL_TOLERANCE * values[: len(error)] + noise).all():
            break
        new = new[: features - len(basis)]
        for _ in range(2):  # twice, since the first round leaves rounding errors
            new = linalg.qr((new - (new @ basis.T) @ basis).T, mode="economic")[0].T
    rank = int((values[:count] > RANK_FLOOR * values[0]).sum())
    return Pod(basis[:rank], values[:count], total)


def pod_of_blocks(
    blocks: Blocks, shape: tuple[int, int], count: int, *, exact: int, fits: bool, spectrum: bool
) -> Pod:
    """The leading `count` modes of a (samples, features) matrix of the given shape.

    The first `exact` are converged; later ones may be approximate, though still orthonormal.
    `fits` says whether all the samples may be held in memory at once.
    """
    samples, features = shape
    count, exact = min(count, *shape), max(1, min(exact, count, samples - 1, features))
    work = samples * features * min(shape)
    wide = fits and samples < features and samples <= DIRECT_SIZE
    wide = wide and (samples < SAMPLES_PER_MODE * count or work < DIRECT_WORK)
    tall = features <= (DIRECT_SIZE if fits else DIRECT_SIZE // 2)
    # float32 is twice as fast, and is repeated in float64 if the last mode is lost in its noise.
    for dtype in (np.float32, np.float64):
        with _blas().limit(limits=1 if work < THREADED_WORK else None):
            if wide:
                pod = _by_snapshots(_gathered(blocks, shape), count, spectrum, dtype)
            elif tall:
                pod = _by_covariance(blocks, count, spectrum, dtype)
            else:
                pod = _iterative(blocks, features, count, exact, dtype)
        if pod.energies[exact - 1] >= FLOAT32_FLOOR * pod.energies[0]:
            break
    floor = RANK_FLOOR if dtype is np.float64 else FLOAT32_FLOOR / 100
    sound = pod.energies[: len(pod.modes)] > floor * pod.energies[0]
    modes = fix_signs(pod.modes[sound]).astype(np.float32, order="C")
    return Pod(modes, pod.energies / samples, pod.total / samples)


def pod_of_matrix(matrix: np.ndarray, count: int) -> Pod:
    """A quick basis, without any modes that float32 cannot resolve."""
    shape = len(matrix), matrix.shape[1]
    return pod_of_blocks(lambda: [matrix], shape, count, exact=1, fits=True, spectrum=False)
