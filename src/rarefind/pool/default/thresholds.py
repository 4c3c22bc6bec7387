"""Fitting a `Calibration`, including its out-of-distribution distance thresholds."""

from math import log

import numpy as np

from rarefind.anomaly.pareto_tails import ParetoTails
from rarefind.models.ensemble import ForestKernelEnsemble, interleave_classes
from rarefind.pool.default.calibration import Calibration, compute_leave_one_out_distances
from rarefind.pool.default.geometry import PoolGeometry
from rarefind.utils.arrays import Floats, Ints

N_RANDOM_REFERENCES, N_BALANCED_REFERENCES, N_PROBES = 192, 128, 1024


def fit_calibration(
    geometry: PoolGeometry,
    labelled_rows: Ints,
    ensemble: ForestKernelEnsemble,
    predicted: Ints,
    class_sizes: Floats,
) -> Calibration:
    """Fit a `Calibration`. `predicted` holds the landmarks' classes.

    The thresholds come from the leave-one-out distances of uniformly sampled rows.
    """
    settings, landmarks, metric = geometry.settings, geometry.landmarks, ensemble.metric_
    labelled, values = geometry.standardise_rows(labelled_rows), geometry.pool.values[labelled_rows]
    rng = np.random.default_rng(geometry.seed)
    probes, order = (
        rng.permutation(geometry.uniform_indices)[:N_PROBES],
        rng.permutation(len(predicted)),
    )
    reference_indices = np.union1d(
        probes[:N_RANDOM_REFERENCES],
        order[interleave_classes(predicted[order])[:N_BALANCED_REFERENCES]],
    )
    references = metric(landmarks.points[reference_indices])
    label_distances = compute_leave_one_out_distances(labelled, landmarks.standardised[probes])
    pool_distances = compute_leave_one_out_distances(
        np.concatenate([references, ensemble.labelled_points_]), metric(landmarks.points[probes])
    )
    thresholds = (
        estimate_threshold(label_distances, settings.label_distance_rarity),
        estimate_threshold(pool_distances, settings.pool_distance_rarity),
    )
    return Calibration(
        correct_coefficients=dict(settings.correct_coefficients),
        known_coefficients=dict(settings.known_coefficients),
        scaler=geometry.standard_scaler,
        bounds=geometry.bounds,
        metric=metric,
        labelled=labelled,
        out_of_bounds_labelled=values[geometry.bounds.flag_violations(values)],
        references=references,
        class_shares=class_sizes / class_sizes.sum(),
        median_pool_distance=float(np.median(pool_distances[pool_distances > 0]))
        if pool_distances.any()
        else 1.0,
        thresholds=np.array(thresholds)[:, None],
    )


def estimate_threshold(distances: Floats, return_period: float) -> float:
    """Return the distance exceeded by 1 row in `return_period`; at least 1.25 times the median."""
    positive_distances = distances[distances > 0] if distances.any() else np.full(1, 1e-6)
    threshold = ParetoTails.fit(positive_distances[:, None]).compute_thresholds(log(return_period))[
        0
    ]
    return max(
        float(threshold) if threshold < np.inf else 0, 1.25 * float(np.median(positive_distances))
    )
