"""Acquisition scores, and the schedule that alternates exploration and exploitation."""

from collections.abc import Callable
from math import log2

import numpy as np

from rarefind.pool.default.settings import FeatureWeights, Settings
from rarefind.utils.arrays import Floats, Ints


def sum_weighted_features(
    weights: FeatureWeights, get_feature: Callable[[str], Floats | float]
) -> Floats:
    """Return the sum of `weights[name] * get_feature(name)`."""
    return np.asarray(sum(weight * get_feature(name) for name, weight in weights.items()))


def schedule_acquisitions(
    classes: Ints, n_rows: float, n: int, settings: Settings, edge_share: float
) -> list[str]:
    """Return the name of the acquisition function for each of the next `n` queries.

    "start" applies while one class is known. Then "group" and "edge" explore, and "exploit"
    exploits. The share of exploration follows the recent discovery rate, as the weights of
    Hospedales, Gong and Xiang's Eq. 18 follow their rewards. Its floor is higher in a larger pool,
    which has more rare classes. The schedule is deterministic and evenly spaced.
    """
    if not classes.any():
        return ["start"] * n
    rate_floor = settings.discovery_rate_floor * max(1, log2(n_rows / 4096))
    discovery_count = label_count = 0.0
    n_known, shares = 0, []
    for class_index in classes.tolist():
        discovery_count, label_count = (
            0.9 * discovery_count + (class_index == n_known),
            0.9 * label_count + 1,
        )
        n_known += class_index == n_known
        odds = settings.exploration_gain * (discovery_count / label_count + rate_floor)
        shares.append(odds / (1 + odds))
    cumulative_explorations = np.floor(0.5 + sum(shares[:-1]) + shares[-1] * np.arange(n + 1))
    is_exploration, is_edge = (
        np.diff(cumulative_explorations) > 0,
        np.diff(np.floor(edge_share * cumulative_explorations)) > 0,
    )
    return list(np.where(is_exploration, np.where(is_edge, "edge", "group"), "exploit").tolist())
