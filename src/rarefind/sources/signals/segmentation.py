"""Segmentation of a signal into windows: centred on periodic peaks, or else contiguous."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from rarefind.sources.signals.samples import SampleStore, SignalSegment
from rarefind.sources.signals.settings import SETTINGS
from rarefind.utils.arrays import Floats, Ints

MIN_WINDOW_SAMPLES, MAX_WINDOW_SAMPLES = 8, 1 << 20
"""The bounds on the number of samples in a window."""
_CHUNK_SIZE = 1 << 21


def choose_segmentation(samples: SampleStore) -> tuple[float, bool]:
    """Return the window duration, and whether windows are centred on peaks."""
    longest_segment = max(samples.runs, key=lambda segment: segment.length)
    start = max(longest_segment.length - SETTINGS.period_sample_size, 0) // 2
    if period := _estimate_period(
        samples.read_samples(
            longest_segment, start, min(start + SETTINGS.period_sample_size, longest_segment.length)
        )
    ):
        return float(f"{period * longest_segment.step:.3g}"), True
    if samples.sound:
        if longest_segment.length * longest_segment.step > SETTINGS.long_audio_seconds:
            return SETTINGS.long_audio_window_seconds, False
        return SETTINGS.short_audio_window_seconds, False
    sample_count = sum(segment.length for segment in samples.runs)
    length = 2 ** np.clip(np.round(np.log2(sample_count) / 2 - 0.5), *SETTINGS.window_log2_bounds)
    max_length = longest_segment.length // SETTINGS.min_windows_per_segment
    return float(min(length, max(max_length, MIN_WINDOW_SAMPLES)) * longest_segment.step), False


def get_window_length(samples: SampleStore, segment: SignalSegment) -> int:
    """Return the number of samples from which a window of `segment` is encoded."""
    length = segment.length if samples.whole else round((samples.window or 0) / segment.step)
    return int(np.clip(length, MIN_WINDOW_SAMPLES, MAX_WINDOW_SAMPLES))


def compute_windows(samples: SampleStore, segment: SignalSegment) -> tuple[Ints, Ints]:
    """Return the window centres, and the window edges, which cover `segment`, as sample indices."""
    length = segment.length if samples.whole else get_window_length(samples, segment)
    if not samples.beats or not len(centres := _detect_peaks(samples, segment, length)):
        edges = np.r_[length * np.arange(max(round(segment.length / length), 1)), segment.length]
        return np.minimum(
            edges[:-1] + length // 2, segment.length - min(length, segment.length) // 2
        ), edges
    # Long intervals without a peak get windows too, since they may be the anomaly.
    anchors = np.r_[-length // 2, centres, segment.length + length // 2]
    pauses = (
        (start, stop)
        for start, stop in pairwise(anchors.tolist())
        if stop - start > SETTINGS.max_pause_periods * length
    )
    filler_centres = [
        np.linspace(start, stop, round((stop - start) / length) + 1)[1:-1] for start, stop in pauses
    ]
    centres = np.sort(np.concatenate([centres, *filler_centres])).astype(int)
    return centres, np.r_[0, (centres[1:] + centres[:-1]) // 2, segment.length]


def _detect_peaks(samples: SampleStore, segment: SignalSegment, period: int) -> Ints:
    chunk_peaks, margin = [], SETTINGS.chunk_margin_periods * period
    for start in range(0, segment.length, _CHUNK_SIZE):
        read_start, stop = max(start - margin, 0), min(start + _CHUNK_SIZE, segment.length)
        values = samples.read_samples(segment, read_start, min(stop + margin, segment.length))
        peaks = read_start + _find_envelope_peaks(
            _compute_envelope(values, max(period // SETTINGS.period_to_width_ratio, 2)), period
        )
        chunk_peaks.append(peaks[(peaks >= start) & (peaks < stop)])
    return np.concatenate(chunk_peaks)


def _estimate_period(values: Floats) -> float | None:
    """Return the median peak interval in samples, or None if no scale has regular peaks."""
    best_period, min_spread = None, SETTINGS.max_interval_spread
    for width in (1 << np.arange(*SETTINGS.envelope_log2_widths)).tolist():
        if SETTINGS.min_sample_to_width_ratio * width > len(values):
            break
        envelope = _compute_envelope(values, width)
        peaks = _find_envelope_peaks(envelope, SETTINGS.period_to_width_ratio * width)
        intervals, min_height = np.diff(peaks), SETTINGS.min_peak_prominence * np.median(envelope)
        if len(intervals) < SETTINGS.min_peak_intervals or np.median(envelope[peaks]) < min_height:
            continue
        low, median_interval, high = np.quantile(intervals, SETTINGS.interval_quantiles)
        is_periodic = (
            median_interval * len(intervals) > SETTINGS.min_periodic_coverage * len(values)
            and SETTINGS.min_period_to_width_ratio * width
            < median_interval
            < SETTINGS.max_period_to_width_ratio * width
        )
        if is_periodic and (spread := (high - low) / median_interval / 2) < min_spread:
            best_period, min_spread = float(median_interval), spread
    return best_period


def _compute_envelope(values: Floats, width: int) -> Floats:
    """Return the RMS rate of change over about `width` samples, normalised per channel."""
    energy = np.zeros(len(values), np.float32)
    lag = max(width // 4, 1)
    for channel in values.T:
        for spacing in {1, lag}:  # `lag` detects slow pulses, and 1 detects high-frequency bursts.
            smoothed = uniform_filter1d(channel, spacing)
            difference = np.zeros_like(energy)
            difference[spacing // 2 : spacing // 2 - spacing or None] = (
                smoothed[spacing:] - smoothed[:-spacing]
            )
            energy += difference**2 / (np.mean(difference**2) + 1e-30)
    smoothed = uniform_filter1d(uniform_filter1d(energy, width), max(width // 2, 1))
    return np.asarray(np.sqrt(np.maximum(smoothed, 0)))


def _find_envelope_peaks(envelope: Floats, period: int) -> Ints:
    """Return the indices of the local maxima, except those far below their neighbours."""
    maxima = np.flatnonzero(
        (envelope == maximum_filter1d(envelope, 2 * (period // SETTINGS.peak_radius_divisor) + 1))
        & (envelope > 0)
    )
    maxima = maxima[np.diff(maxima, prepend=-period) > period // SETTINGS.peak_spacing_divisor]
    if not len(maxima):
        return maxima
    neighbourhoods = np.lib.stride_tricks.sliding_window_view(
        np.pad(envelope[maxima], SETTINGS.peak_neighbours, "symmetric"),
        2 * SETTINGS.peak_neighbours + 1,
    )
    reference = np.quantile(neighbourhoods, SETTINGS.peak_height_quantile, axis=1)
    return np.asarray(maxima[envelope[maxima] > SETTINGS.min_relative_peak_height * reference])
