"""Independent component analysis of white POD coefficients, on scikit-learn's FastICA.

Coefficients are (sample, component), uncorrelated and of unit variance, so unmixing is a rotation.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import linalg

# The mean of log cosh over a standard normal variable, and its spread once the variance is fixed.
GAUSSIAN_LOG_COSH = 0.374567207
GAUSSIAN_SPREAD = 0.07955
# The slope of log cosh s against s².
GAUSSIAN_SLOPE = 0.30285
WARM_SAMPLES = 40_000
# With fewer values than this, float32 would save no time worth having.
SMALL = 2**18
FEWEST_FINAL_ITERATIONS = 25
# With more sources, trying every pair costs more than another start.
MOST_PAIRED = 20
# About the gap ⟨g′⟩ − ⟨s g⟩ of a mildly heavy-tailed source.
LEAST_GAP = 0.05
# Far out in the Jarque-Bera statistic's tail, which is heavy for short records.
JARQUE_BERA_LIMIT = 30
NEAR_GAUSSIAN = 0.1
NOISE_SHARE = 0.01
BATCHES = 20


@dataclass(frozen=True)
class Start:
    """One FastICA fit. The sources are coefficients @ rotation.T."""

    rotation: np.ndarray  # (source, component), orthogonal
    contrast: float
    iterations: int
    converged: bool


def _log_cosh(x: np.ndarray) -> np.ndarray:
    size = np.abs(x)
    return size + np.log1p(np.exp(-2 * size)) - np.log(2).astype(x.dtype)


def contrast(coefficients: np.ndarray, unmixing: np.ndarray) -> float:
    """What FastICA maximises: Σ (⟨log cosh sᵢ⟩ − its Gaussian value)² over the sources."""
    rows = unmixing.astype(coefficients.dtype)
    starts = range(0, len(coefficients), 4096)
    total = sum(_log_cosh(rows @ coefficients[i : i + 4096].T).sum(1, dtype=float) for i in starts)
    return float(np.square(total / len(coefficients) - GAUSSIAN_LOG_COSH).sum())


def _tanh(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn's `logcosh`, without its temporary arrays."""
    np.tanh(x, out=x)
    return x, 1 - np.vecdot(x, x) / x.shape[1]


def _peaking_tanh(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `_tanh`, but it steers every source towards heavy tails, even one that is flat now.

    FastICA seeks heavy tails where the gap ⟨g′⟩ − ⟨s g⟩ is positive, and flat ones elsewhere.
    """
    g, slope = _tanh(x.copy())
    return g, np.maximum(slope, np.vecdot(x, g) / x.shape[1] + LEAST_GAP)


def whiten(coefficients: np.ndarray) -> np.ndarray:
    """Make a subset of white coefficients exactly white again, turning it as little as possible.

    The result is stored by columns, which is how FastICA reads it.
    """
    centred = coefficients - coefficients.mean(0, dtype=float).astype(coefficients.dtype)
    values, vectors = linalg.eigh((centred.T @ centred).astype(float) / len(centred))
    matrix = vectors / np.sqrt(values.clip(1e-6)) @ vectors.T
    return (matrix.astype(centred.dtype) @ centred.T).T


def _iterate(
    white: np.ndarray,
    rotation: np.ndarray,
    max_iter: int,
    tolerance: float,
    fun: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] = _tanh,
) -> tuple[np.ndarray, int]:
    # Slow to import, and not needed to encode or decode.
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    white = white.astype(float, copy=False) if white.size < SMALL else white
    start = rotation.astype(white.dtype)
    ica = FastICA(whiten=False, fun=fun, w_init=start, max_iter=max_iter, tol=tolerance)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            return linalg.polar(ica.fit(white).components_.astype(float))[0], ica.n_iter_
        except ValueError:
            # Near-Gaussian sources make a step nearly singular, and float32 can then overflow.
            if white.dtype == float:
                raise
    return _iterate(white.astype(float), rotation, max_iter, tolerance, fun)


def _split_pairs(white: np.ndarray, rotation: np.ndarray) -> np.ndarray | None:
    """Turn each pair of sources by 45° where that raises the contrast; None if it never does.

    FastICA can come to rest on the sum and the difference of two sources, above all skewed ones.
    """
    turned, turn = rotation.copy(), np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    for pair in map(list, combinations(range(len(rotation)), 2)):
        if contrast(white, turn @ turned[pair]) > contrast(white, turned[pair]):
            turned[pair] = turn @ turned[pair]
    return None if np.array_equal(turned, rotation) else turned


def _flattest(white: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
    """The direction whose source has the lightest tails, if they are lighter than a Gaussian's."""
    from scipy.optimize import minimize

    def cost(vector: np.ndarray) -> tuple[float, np.ndarray]:
        length = np.linalg.norm(vector)
        unit = vector / length
        source = white @ unit.astype(white.dtype)
        slope = np.tanh(source) @ white / len(white)
        return -_log_cosh(source).mean(dtype=float), (slope @ unit * unit - slope) / length

    found = minimize(cost, guess, jac=True, method="L-BFGS-B", tol=1e-6)
    return found.x if -found.fun > GAUSSIAN_LOG_COSH else None


def _around_flattest(
    white: np.ndarray, rotation: np.ndarray, max_iter: int, tolerance: float
) -> tuple[np.ndarray, int]:
    """Hold the flattest source still, and make the others heavy-tailed.

    FastICA seldom changes which sources are flat, so a random rotation leaves that to chance. A
    channel's streaks are its one flat source, and most plain starts split them among other modes.
    """
    if len(rotation) < 3 or (flat := _flattest(white, rotation[0])) is None:
        return rotation, 0
    basis = linalg.qr(np.vstack([flat, rotation[1:]]).T)[0].T
    others = (basis[1:].astype(white.dtype) @ white.T).T
    turn, iterations = _iterate(others, np.eye(len(basis) - 1), max_iter, tolerance, _peaking_tanh)
    return np.vstack([basis[0], turn @ basis[1:]]), iterations


def fit_start(
    white: np.ndarray,
    generator: np.random.Generator,
    max_iter: int,
    tolerance: float,
    flat_first: bool = False,
) -> Start:
    """FastICA from a random rotation: first on a subset, then on all the samples.

    The subset is fitted ten times more tightly, since the contrast still rises there and its
    iterations are cheap. The second stage gets as much work as the first, so fewer iterations.
    `flat_first` only moves the starting point: the result is an optimum of FastICA either way.
    """
    samples, count = white.shape
    rotation = linalg.qr(generator.standard_normal((count, count)))[0]
    subset = white
    if samples > WARM_SAMPLES:
        subset = whiten(white[np.sort(generator.choice(samples, WARM_SAMPLES, replace=False))])
    held = 0
    if flat_first:
        rotation, held = _around_flattest(subset, rotation, max_iter, tolerance / 10)
    rotation, first = _iterate(subset, rotation, max_iter, tolerance / 10)
    if count <= MOST_PAIRED and (turned := _split_pairs(subset, rotation)) is not None:
        rotation, more = _iterate(subset, turned, max_iter, tolerance / 10)
        first += more
    limit = max(max_iter * len(subset) // samples, min(max_iter, FEWEST_FINAL_ITERATIONS))
    rotation, second = _iterate(white, rotation, limit, tolerance)
    return Start(rotation, contrast(white, rotation), held + first + second, second < limit)


def stability(best: Start, others: Sequence[Start]) -> np.ndarray:
    """(source,): the mean absolute correlation with its one-to-one match in each other start."""
    from scipy.optimize import linear_sum_assignment

    if not others:
        return np.full(len(best.rotation), np.nan)
    correlations = (np.abs(best.rotation @ other.rotation.T) for other in others)
    matched = [each[linear_sum_assignment(each, maximize=True)] for each in correlations]
    return np.mean(matched, 0).clip(max=1)


def by_agreement(starts: Sequence[Start]) -> list[Start]:
    """The start that is most like the others comes first.

    The highest contrast would be a rare optimum, which one seed finds and the next does not.
    """
    return sorted(starts, key=lambda start: -stability(start, starts).mean())


def _departure(coefficient: np.ndarray) -> float:
    """Jarque and Bera's distance from a Gaussian: skewness² + excess kurtosis² / 4."""
    x = coefficient.astype(float)
    x = (x - x.mean()) / max(x.std(), 1e-6)
    squares = x * x
    return (squares * x).mean() ** 2 + ((squares * squares).mean() - 3) ** 2 / 4


def signal_count(coefficients: np.ndarray, shares: np.ndarray) -> int:
    """How many components precede the weak, Gaussian ones that measurement noise leaves.

    `shares` are their shares of the energy. Turbulence gets less Gaussian towards its weak scales,
    so noise starts where three in a row fall back, or where none after it differs from a Gaussian.
    """
    departure = np.array([_departure(column) for column in coefficients.T])
    weak = shares < NOISE_SHARE
    faded = weak & (departure < np.minimum(NEAR_GAUSSIAN, np.maximum.accumulate(departure) / 8))
    fading = np.flatnonzero(faded[:-2] & faded[1:-1] & faded[2:])
    signal = np.flatnonzero(~weak | (len(coefficients) / 6 * departure > JARQUE_BERA_LIMIT))
    return int(min([signal.max(initial=-1) + 1, *fading]))


def is_non_gaussian(white: np.ndarray, rotation: np.ndarray, samples: float) -> np.ndarray:
    """(source,): whether it is further from Gaussian than ICA would get on Gaussian noise.

    The rows are in time order and stand for `samples` samples. Searching k directions finds about
    2√k standard errors by chance. Successive samples that repeat each other widen the error.
    """
    found = []
    for row in rotation:
        source = white @ row.astype(white.dtype)
        # The multiple of s² that whitening has fixed is no evidence either way.
        excess = _log_cosh(source) - GAUSSIAN_LOG_COSH - GAUSSIAN_SLOPE * (source**2 - 1)
        batches = np.array_split(excess.astype(float), min(BATCHES, len(source)))
        scatter = np.var([batch.mean() for batch in batches]) * len(source) / len(batches)
        repeats = max(1, scatter / max(float(excess.var()), 1e-12))
        error = GAUSSIAN_SPREAD * np.sqrt(repeats / samples)
        found.append(abs(excess.mean(dtype=float)) > (2 + 2 * np.sqrt(len(rotation))) * error)
    return np.array(found)
