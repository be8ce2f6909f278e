"""Spectra of time series, and the frequency of a peak that stands out.

Series are (signal, repeat, time), where the repeats are a snapshot's planes or profiles, over
which spectra are averaged. Frequencies are in cycles per snapshot.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.special import fdtrc

MIN_SNAPSHOTS, MIN_PERIODS = 16, 3
# Zeros are appended to each segment, so that a peak need not fall on one of its few frequencies.
PADDING = 4
# A Hann window makes about this many neighbouring frequencies count as one.
HANN_WIDTH = 1.94
# A peak is this much higher than both its flanks, and by more than chance would explain.
CONTRAST = 3
CHANCES = (0.04, 0.004)  # for the lower flank, which a short record hardly resolves, and the upper
# Unless it is the highest point of the spectrum, it also holds this share of the variance.
MIN_SHARE = 0.1
SEGMENT_PERIODS, MOST_HALVINGS = 16, 3
HARMONICS = 3  # in a phase average


def transforms(series: np.ndarray, segment: int, padding: int = PADDING) -> np.ndarray:
    """(..., segment, frequency): Hann-windowed Fourier transforms of overlapping segments."""
    count = series.shape[-1]
    starts = np.linspace(0, count - segment, -(-2 * count // segment) - 1).round().astype(int)
    parts = sliding_window_view(series, segment, axis=-1)[..., starts, :]
    window = np.hanning(segment + 1)[:-1]
    # The window's own mean, or what is left of a part of a period would leak into the spectrum.
    parts = (parts - (parts @ window / window.sum())[..., None]) * window
    return fft.rfft(parts, padding * segment) / np.linalg.norm(window)


def spectra(series: np.ndarray, segment: int) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies, and the one-sided density (signal, frequency) by Welch's method."""
    power = 2 * (np.abs(transforms(series, segment)) ** 2).mean((1, 2))
    return fft.rfftfreq(PADDING * segment), power


def segment_for(count: int, frequency: np.ndarray | float) -> np.ndarray:
    """A segment length that resolves this frequency and, in a long record, smooths the noise."""
    halvings = np.floor(np.log2(count * np.asarray(frequency) / SEGMENT_PERIODS))
    return count >> halvings.clip(0, MOST_HALVINGS).astype(int)


def _bands(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and half width of the strongest band that stands out in each signal; or NaN."""
    count = series.shape[-1]
    power = (np.abs(transforms(series, count, 2)) ** 2).mean((1, 2))  # in half bins
    size, rows = power.shape[1], np.arange(len(power))
    sums = np.pad(power.cumsum(1), ((0, 0), (1, 0)))
    total, highest = sums[:, -1:], power.argmax(1)[:, None]
    best, centre, half = np.zeros(len(power)), *np.full((2, len(power)), np.nan)

    def mean(start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The level of some stretches, and its degrees of freedom."""
        start, stop = start.clip(1, size), stop.clip(1, size)
        length = np.maximum(stop - start, 1)
        return (sums[:, stop] - sums[:, start]) / length, np.maximum(length / HANN_WIDTH, 2)

    reach = 3  # a pure tone lies within this
    while len(places := np.arange(2 * MIN_PERIODS + 3 * (reach - 3), size, reach // 3)):
        flank = np.maximum(2 * reach, places // 3)
        low, high = places - reach, places + reach + 1
        level, freedom = mean(low, high)
        share = level * (high.clip(max=size) - low) / total.clip(1e-300)
        passed = (share >= MIN_SHARE) | ((low <= highest) & (highest < high))
        tries = np.maximum(places / reach / 3, 1) ** 2  # the more bands, the more flukes
        flanks = mean(low - flank, low), mean(high, high + 4 * flank)
        # At the highest frequencies there is no upper flank, and the lower one must do for both.
        limits = np.where(high + reach < size, *CHANCES), np.full(len(places), CHANCES[1])
        for (side, side_freedom), limit in zip(flanks, limits, strict=True):
            passed &= level > CONTRAST * side
            signal, band = np.nonzero(passed)
            ratio = level[passed] / side[passed].clip(1e-100)
            chance = fdtrc(freedom[band], side_freedom[band], ratio)
            passed[signal, band] = chance * tries[band] < limit[band]
        chosen = (share * passed).argmax(1)
        better = (strongest := (share * passed)[rows, chosen]) > best
        best[better], centre[better], half[better] = (
            strongest[better],
            places[chosen][better],
            reach,
        )
        reach *= 2
    return centre / (2 * count), half / (2 * count)


def peak_frequencies(series: np.ndarray) -> np.ndarray:
    """(signal,): the top of the strongest peak of each spectrum; NaN where none stands out."""
    count, found = series.shape[-1], np.full(len(series), np.nan)
    if count < MIN_SNAPSHOTS:
        return found
    centre, half = _bands(series)
    peaked = np.flatnonzero(np.isfinite(centre) & np.ptp(series, axis=-1).any(1))
    segments = segment_for(count, centre[peaked])
    for segment in np.unique(segments):
        rows = peaked[segments == segment]
        frequency, power = spectra(series[rows], int(segment))
        inside = np.abs(frequency - centre[rows, None]) <= half[rows, None] + frequency[1]
        top = (power * inside)[:, 1:-1].argmax(1) + 1
        # The top of a Hann window's peak is very nearly a parabola in the logarithm.
        a, b, c = (np.log(power[np.arange(len(rows)), top + i] + 1e-300) for i in (-1, 0, 1))
        shift = (c - a) / (2 * (2 * b - a - c)).clip(1e-12)
        found[rows] = (top + shift.clip(-1, 1)) * frequency[1]
    return np.where(found * count >= MIN_PERIODS, found, np.nan)


def phase_average(
    series: np.ndarray, lead: int, frequency: float, phases: np.ndarray
) -> np.ndarray:
    """(phase, signal): the mean of series (signal, time) at each phase of the signal `lead`.

    A phase is a share of a cycle, from a crest. It is followed through the record, so the
    frequency may wander.
    """
    count = series.shape[-1]
    window = np.hanning(count + 2)[1:-1]  # the phase is least sure at the ends
    centred = series[lead] - np.average(series[lead], weights=window)
    near = np.abs(fft.fftfreq(count) - frequency) <= max(frequency / 3, 2.5 / count)
    angle = np.angle(fft.ifft(fft.fft(centred * window) * (near & (fft.fftfreq(count) > 0))))
    orders = np.arange(1, np.clip(int(0.45 / frequency), 1, HARMONICS) + 1)

    def terms(angles: np.ndarray) -> np.ndarray:
        turned = np.outer(angles, orders)
        return np.column_stack([np.ones(len(angles)), np.cos(turned), np.sin(turned)])

    fitted = np.linalg.lstsq(terms(angle) * window[:, None], (series * window).T)[0]
    return terms(2 * np.pi * phases) @ fitted
