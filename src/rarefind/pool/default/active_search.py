"""Active search: query as many rows of one class as possible, while still exploring."""

from functools import cached_property

import numpy as np
from numpy.random import Generator

from rarefind.features.encoders.projection import compute_svd_components
from rarefind.features.scaling import Scaler
from rarefind.models.neighbours import compute_distances
from rarefind.pool.default.auto import AutoLearner
from rarefind.pool.default.geometry import LocatedRows
from rarefind.pool.default.model import make_ensemble
from rarefind.pool.learner import Choice, History
from rarefind.utils.arrays import Floats, Ints, Mask
from rarefind.utils.parallel import limit_blas_threads, map_chunks

EXPLORATION_INTERVAL = 10
"""Once the target class has a label, one query in this many still explores."""
MAX_ANCHORS, NEIGHBOURS_PER_ANCHOR = 32, 96
N_WHITENED_COMPONENTS = 64


class ActiveSearch:
    """Scores the landmarks and, in a large pool, the neighbours of the target class's labels.

    A binary classifier separates the target class from the other labels and from a few random
    pseudo-negatives. The anomaly score ranks rows of similar probability, so queries return to
    exploration as a cluster is exhausted.
    """

    def __init__(self, learner: AutoLearner) -> None:
        self.learner, self.geometry = learner, learner.geometry
        # Rarity matters more here than magnitude, so long tails are compressed earlier.
        values = self.geometry.pool.values[self.geometry.landmarks.rows]
        scaler = Scaler(
            self.geometry.pool.blocks,
            indicator_shrinkage=self.geometry.settings.indicator_shrinkage,
        )
        self._scaler = scaler.fit_sample(values[self.geometry.uniform_indices], values)
        self._landmarks = self._rescale_points(self.geometry.landmarks)
        self._neighbourhood_cache: tuple[bytes, LocatedRows] | None = None

    def select_queries(
        self, history: History, askable: Mask, n: int, rng: Generator, target_class: int | None
    ) -> list[Choice]:
        """Return up to `n` queries. `target_class` is a class index, or None if it has no label."""
        if not len(history):
            return self.learner.choose(history, askable, n, rng)
        is_target = history.classes == target_class
        located = self._landmarks
        if is_target.any() and not self.geometry.covers_all_rows:
            located = LocatedRows.concatenate_parts(
                [located, self._find_neighbourhood(history, is_target)]
            )
        anomaly_scores = self._compute_anomaly_scores(located)
        scores = self._predict_log_proba(
            located, history, is_target, rng
        ) + self.geometry.settings.anomaly_weight * anomaly_scores.sum(axis=0)
        askable, choices = askable.copy(), list[Choice]()
        for query_index in range(len(history), len(history) + n):
            if not (is_askable := askable[located.rows]).any():
                break
            if is_target.any() and query_index % EXPLORATION_INTERVAL:
                choice = Choice(_select_best_row(located.rows, scores, is_askable), "collect")
            else:
                score_index = (
                    query_index
                    // (EXPLORATION_INTERVAL if is_target.any() else 1)
                    % (len(anomaly_scores) + 1)
                )
                choice = self._select_exploration_query(
                    history, askable, located.rows, anomaly_scores[score_index:], is_target.any()
                )
            choices.append(choice)
            askable[choice.row] = False
        return choices or self.learner.choose(history, askable, n, rng)

    def _select_exploration_query(
        self,
        history: History,
        askable: Mask,
        rows: Ints,
        anomaly_scores: Floats,
        is_discovered: bool,
    ) -> Choice:
        """Query an anomaly group, else by `anomaly_scores[0]`, else by `Settings.group`."""
        if scheduled := self.learner.anomaly_scheduler.select_next_query(
            history, askable, ignore_delay=is_discovered
        ):
            return Choice(scheduled[0], "novelty", scheduled[1].reason)
        if len(anomaly_scores) and not is_discovered:
            return Choice(_select_best_row(rows, anomaly_scores[0], askable[rows]), "novelty")
        candidates = self.learner.build_candidates(history)
        if not (is_askable := askable[candidates.rows]).any():
            return Choice(_select_best_row(rows, np.zeros(len(rows)), askable[rows]), "novelty")
        return Choice(
            candidates.select_best_row(self.geometry.settings.group, is_askable), "novelty"
        )

    def _predict_log_proba(
        self, located: LocatedRows, history: History, is_target: Mask, rng: Generator
    ) -> Floats:
        if not is_target.any():
            return np.zeros(len(located.rows))
        geometry, settings = self.geometry, self.geometry.settings
        pseudo_negatives = self._landmarks.points[
            rng.choice(geometry.uniform_indices, round(settings.n_pseudo_negatives))
        ]
        training_points = np.concatenate(
            [self._scaler.transform(geometry.pool.values[history.rows]), pseudo_negatives]
        )
        ensemble = make_ensemble(geometry).fit(
            training_points, np.pad(is_target, (0, len(pseudo_negatives)))
        )
        log_proba: Floats = np.log(
            ensemble.predict_proba(located.points)[:, 1] + settings.probability_floor
        )
        return log_proba

    def _compute_anomaly_scores(self, located: LocatedRows) -> Floats:
        """Return the negative log rank of each row under four anomaly scores, shape (4, n_rows).

        They are the Mahalanobis distance, the Euclidean distance from the centre, the mean distance
        to neighbours, and a simplified local outlier factor (Breunig et al. 2000).
        """
        spacing = located.neighbour_distances.mean(axis=1) + 1e-6
        with limit_blas_threads():
            whitened = located.points @ self._whitening
        norms = [np.einsum("ij,ij->i", points, points) for points in (whitened, located.points)]
        raw_scores = np.array(
            [*norms, spacing, spacing / spacing[located.neighbour_indices].mean(axis=1)]
        )
        ranks = np.argsort(np.argsort(-raw_scores, kind="stable"))
        anomaly_scores: Floats = np.log(len(spacing) / (ranks + 20))
        return anomaly_scores

    @cached_property
    def _whitening(self) -> Floats:
        points = self._landmarks.points[self.geometry.uniform_indices]
        with limit_blas_threads():
            axes = compute_svd_components(points, N_WHITENED_COMPONENTS)
            whitening: Floats = axes / np.sqrt((points @ axes).var(axis=0) + 0.01)
        return whitening

    def _find_neighbourhood(self, history: History, is_target: Mask) -> LocatedRows:
        """Scan the pool for the target class's neighbours. Large pools are scanned less often."""
        geometry, target_indices = self.geometry, np.flatnonzero(is_target)
        stride = min(
            1 << (len(target_indices).bit_length() - 1),
            1 + len(geometry.pool) // 100_000,
            MAX_ANCHORS,
        )
        prefix = history.take_first(target_indices[len(target_indices) // stride * stride - 1] + 1)
        if self._neighbourhood_cache is None or self._neighbourhood_cache[0] != prefix.key:
            metric, anchors = (
                geometry.learn_metric(prefix),
                prefix.rows[is_target[: len(prefix)]][-MAX_ANCHORS:],
            )
            centres = metric(geometry.scale_rows(anchors))

            def find_nearest(chunk: slice) -> tuple[Ints, Floats]:
                anchor_distances = compute_distances(centres, metric(geometry.scale_rows(chunk)))
                rows = np.argpartition(
                    anchor_distances, min(NEIGHBOURS_PER_ANCHOR, anchor_distances.shape[1] - 1)
                )[:, :NEIGHBOURS_PER_ANCHOR]
                return rows + chunk.start, np.take_along_axis(anchor_distances, rows, 1)

            rows, anchor_distances = map(
                np.hstack, zip(*map_chunks(find_nearest, len(geometry.pool), 16_384), strict=True)
            )
            rows = np.take_along_axis(
                rows, np.argsort(anchor_distances, kind="stable")[:, :NEIGHBOURS_PER_ANCHOR], 1
            )
            rows = np.union1d(rows, self.learner.anomaly_scheduler.find_group_members(anchors))
            self._neighbourhood_cache = (
                prefix.key,
                self._rescale_points(
                    geometry.locate_rows(np.setdiff1d(rows, geometry.landmarks.rows))
                ),
            )
        return self._neighbourhood_cache[1]

    def _rescale_points(self, located: LocatedRows) -> LocatedRows:
        return located._replace(
            points=self._scaler.transform(self.geometry.pool.values[located.rows])
        )


def _select_best_row(rows: Ints, scores: Floats, is_askable: Mask) -> int:
    return int(rows[np.where(is_askable, scores, -np.inf).argmax()])
