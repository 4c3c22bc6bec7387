"""Estimating the alarm threshold from the scores of typical documents."""

import numpy as np

from rarefind.utils.arrays import Floats


def estimate_threshold(scores: Floats, false_alarm_rate: float) -> float:
    """Return the score that a new typical document exceeds with probability `false_alarm_rate`.

    A new score exceeds the r-th highest of n `scores` with probability r / (n + 1). If n is too
    small for `false_alarm_rate`, an exponential tail is fitted to the highest quarter and
    extrapolated.
    """
    sorted_scores = np.sort(scores)[::-1]
    rank = false_alarm_rate * (len(sorted_scores) + 1)
    if rank >= 1:
        return float(np.interp(rank, np.arange(1, len(sorted_scores) + 1), sorted_scores))
    tail = sorted_scores[: max(2, len(sorted_scores) // 4)]
    scale = np.sum(tail - tail[-1]) / max(1, len(tail) - 1)
    return float(sorted_scores[0] - scale * np.log(rank))
