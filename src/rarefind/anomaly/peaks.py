"""Distinguishes a group of outliers from isolated ones, such as corrupt values.

A score is one number per row, such as a column or its negative. Each score's outliers are counted
in bins. A peak is a window of three adjacent bins with more rows than expected from that score's
own tail, or from the background of isolated outliers in the other scores.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from rarefind.anomaly.groups import STRONG_EVIDENCE
from rarefind.anomaly.histogram import OutlierHistogram
from rarefind.anomaly.pareto_tails import ParetoTails, compute_significance_cutoff
from rarefind.utils.arrays import Floats, Ints

N_BINS = 128
MAX_PEAKS = 48
_BIN_SCALE, _BINS_PER_LOG_UNIT = 12.0, 12


class OutlierPeak(NamedTuple):
    score_index: int
    rows: Ints
    size: int
    evidence: float
    max_attempts: int
    is_outermost: bool


def assign_bins(tails: ParetoTails, values: Floats, score_indices: Ints) -> Ints:
    """Return each value's bin id. Bins start at about one normal deviation wide, and then widen."""
    bins = (
        _BINS_PER_LOG_UNIT * np.log1p(tails.compute_exceedances(values, score_indices) / _BIN_SCALE)
    ).astype(np.int64)
    bin_ids: Ints = score_indices * N_BINS + np.minimum(bins, N_BINS - 1)
    return bin_ids


def find_peaks(
    histogram: OutlierHistogram, tails: ParetoTails, n_rows: int
) -> Iterator[OutlierPeak]:
    """Yield the peaks of `histogram`, in descending order of evidence."""
    if not len(histogram.rows):
        return
    bin_ids, sizes = histogram.count_rows()
    score_indices, inverse = np.unique(bin_ids // N_BINS, return_inverse=True)
    counts = np.zeros((len(score_indices), N_BINS))
    counts[inverse, bin_ids % N_BINS] = sizes
    window_counts = _sum_windows(counts, -1, 1)
    starts = _BIN_SCALE * np.expm1(np.maximum(np.arange(N_BINS) - 1, 0) / _BINS_PER_LOG_UNIT)
    tail_counts = n_rows * np.exp(
        -np.maximum(
            tails.compute_neg_log_proba(starts, score_indices[:, None]),
            compute_significance_cutoff(n_rows),
        )
    )
    expected = np.maximum(tail_counts, _estimate_background(counts, len(tails.tail_start))).clip(
        min=1e-6
    )
    evidence = np.where(
        counts > 0, compute_poisson_neg_log_proba(np.maximum(window_counts, 1), expected), -np.inf
    )
    for _ in range(MAX_PEAKS):
        if not np.isfinite(evidence).any():
            return
        index, peak = np.unravel_index(evidence.argmax(), evidence.shape)
        window_bins = [b for b in (peak, peak - 1, peak + 1) if 0 <= b < N_BINS]
        peak_bins = sorted(window_bins, key=lambda b: -counts[index, b])
        peak_bins += [b for b in (peak - 2, peak + 2) if 0 <= b < N_BINS]
        background_share = (
            expected[index, peak]
            / window_counts[index, peak]
            * (evidence[index, peak] > STRONG_EVIDENCE)
        )
        yield OutlierPeak(
            int(score_indices[index]),
            histogram.get_rows(score_indices[index] * N_BINS + b for b in peak_bins),
            int(counts[index, peak_bins].sum()),
            float(evidence[index, peak]),
            1 + int(background_share > 0.015) + int(background_share > 0.08),
            not counts[index, peak + 3 :].any(),
        )
        evidence[index, max(peak - 3, 0) : peak + 4] = -np.inf


def compute_poisson_neg_log_proba(counts: Floats, expected: Floats) -> Floats:
    """Return -log P(X >= `counts`) for X ~ Poisson(`expected`). `counts` must be positive."""
    probability = scipy.special.gammainc(counts, expected)
    first_term = expected - counts * np.log(expected) + scipy.special.gammaln(counts + 1)
    neg_log_proba: Floats = np.where(
        probability > 1e-200, -np.log(np.maximum(probability, 1e-200)), first_term
    )
    return neg_log_proba


def _estimate_background(counts: Floats, n_scores: int) -> Floats:
    """Return each window's expected count of isolated outliers, estimated from the other scores.

    Counts are clipped, so that a peak in another score has little effect. If this score has more
    outliers than the others beside the window, the estimate rises by up to a factor of three.
    """
    window_counts = _sum_windows(counts, -1, 1)
    median_counts = np.sort(np.pad(window_counts, [(0, n_scores - len(counts)), (0, 0)]), axis=0)[
        (n_scores - 1) // 2
    ]
    clipped_counts = np.minimum(window_counts, 2 * median_counts + 1)
    other_counts = (clipped_counts.sum(axis=0) - clipped_counts) / max(n_scores - 1, 1)
    is_far = (
        np.arange(N_BINS) > 5
    )  # Nearer bins hold the edges of groups that lie across the columns.
    other_counts = np.maximum(other_counts, _sum_windows(other_counts * is_far, -12, 12) / 25)
    adjacent_counts = (
        np.maximum(_sum_windows(counts * is_far, -8, -3), _sum_windows(counts, 3, 8)) / 2
    )
    return 1.25 * np.clip(adjacent_counts, other_counts, 3 * other_counts)


def _sum_windows(counts: Floats, first_offset: int, last_offset: int) -> Floats:
    """For each bin i, sum the bins from i + `first_offset` to i + `last_offset`, inclusive."""
    cumulative, bins = np.pad(counts.cumsum(axis=1), [(0, 0), (1, 0)]), np.arange(N_BINS)
    sums: Floats = (
        cumulative[:, (bins + last_offset + 1).clip(0, N_BINS)]
        - cumulative[:, (bins + first_offset).clip(0, N_BINS)]
    )
    return sums
