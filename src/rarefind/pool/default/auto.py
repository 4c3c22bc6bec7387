"""The default method, which balances exploration and exploitation by the recent discovery rate."""

from collections import OrderedDict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.random import Generator

from rarefind.anomaly.suite import detect_anomaly_groups
from rarefind.features.vectors import Vectors
from rarefind.models.neighbours import compute_distances, compute_nearest_distances
from rarefind.pool.default import acquisition, scan
from rarefind.pool.default.anomaly_scheduler import DISCOVERY_WINDOW, AnomalyScheduler
from rarefind.pool.default.candidates import QueryCandidates
from rarefind.pool.default.classifier import DefaultClassifier
from rarefind.pool.default.geometry import LocatedRows, PoolGeometry
from rarefind.pool.default.model import PoolModel
from rarefind.pool.default.remainder import (
    OOD_GROUP_REASON,
    Remainder,
    compute_pool_features,
    find_ood_groups,
)
from rarefind.pool.default.settings import DEFAULT_SETTINGS, Settings
from rarefind.pool.default.unlabelled_templates import (
    DISTINCT_TEMPLATE_DISTANCE,
    UnlabelledTemplateSelector,
)
from rarefind.pool.learner import BATCHING_THRESHOLD, EMPTY_HISTORY, Choice, History
from rarefind.utils.arrays import Floats, Ints, Mask
from rarefind.utils.progress import track_progress

CANDIDATE_LIFETIME = 8
"""The best rows of a scanned slice remain candidates for this many labels."""
OOD_GROUP_INTERVAL = 6
"""With no recent discovery, one query in this many goes to an out-of-distribution group."""


class AutoLearner:
    """The default `PoolLearner`.

    On a large pool its candidates are the landmarks and the best rows of recently scanned slices.
    """

    def __init__(self, pool: Vectors, seed: int, settings: Settings = DEFAULT_SETTINGS) -> None:
        self.pool, self.seed, self.settings = pool, seed, settings
        self._model: PoolModel | None = None
        self._slice_cache: OrderedDict[bytes, LocatedRows] = OrderedDict()
        self._distance_cache: tuple[History, Floats | None] = EMPTY_HISTORY, None

    @cached_property
    def geometry(self) -> PoolGeometry:
        return PoolGeometry(self.pool, self.seed, self.settings)

    @cached_property
    def anomaly_scheduler(self) -> AnomalyScheduler:
        groups = (
            detect_anomaly_groups(self.pool, self.seed)
            if self.settings.detectors and not self._is_log
            else []
        )
        return AnomalyScheduler(
            [group for group in groups if group.detector in self.settings.detectors]
        )

    @cached_property
    def template_selectors(self) -> list[UnlabelledTemplateSelector]:
        return [
            UnlabelledTemplateSelector(self.pool, block)
            for block in self.pool.blocks
            if block.is_log_template
        ]

    @property
    def _is_log(self) -> bool:
        """Whether every feature block holds log templates."""
        return all(block.is_log_template for block in self.pool.blocks)

    def get_model(self, history: History) -> PoolModel:
        if self._model is None or self._model.history.key != history.key:
            self._model = PoolModel(self.geometry, history)
        return self._model

    def classifier(self, history: History) -> DefaultClassifier:
        return self.get_model(history).classifier

    def choose(self, history: History, askable: Mask, n: int, rng: Generator) -> list[Choice]:
        if not len(history):
            return self._select_initial_queries(history.junk, askable, n) or select_random_queries(
                askable, n, rng
            )
        template_choices = self._iter_template_choices(history, askable)
        if self._is_log and (first_choices := list(islice(template_choices, n))):
            if len(first_choices) == n:
                return first_choices
            template_choices = iter(first_choices)
        candidates = self.build_candidates(history)
        is_askable, choices = askable[candidates.rows], list[Choice]()
        n_queries, n_rows = min(n, len(is_askable)), float(self.geometry.weights.sum())
        edge_share = 0 if self.geometry.is_embedding else self.settings.edge_share
        acquisitions = acquisition.schedule_acquisitions(
            history.classes, n_rows, n_queries, self.settings, edge_share
        )
        schedule = zip(
            acquisitions,
            self.anomaly_scheduler.schedule_queries(history, askable, n_queries),
            strict=True,
        )
        for acquisition_name, scheduled in (
            track_progress(schedule, "Choosing questions", n_queries)
            if n_queries > 100
            else schedule
        ):
            if choices:
                candidates.penalise_neighbours(np.array([choices[-1].row]), strength=0.3)
            if scheduled and all(scheduled[0] != choice.row for choice in choices):
                choices.append(Choice(scheduled[0], "novelty", scheduled[1].reason))
            elif self._is_template_query(len(history) + len(choices)) and (
                template_choice := next(template_choices, None)
            ):
                if all(template_choice.row != choice.row for choice in choices):
                    choices.append(template_choice)
            elif len(
                ood_rows := self._find_due_ood_rows(
                    candidates, len(history) + len(choices), askable
                )
            ):
                choices.append(Choice(int(ood_rows[0]), "novelty", OOD_GROUP_REASON))
            elif is_askable.any():
                row = candidates.select_best_row(
                    getattr(self.settings, acquisition_name), is_askable
                )
                choices.append(
                    Choice(row, "uncertainty" if acquisition_name == "exploit" else "novelty")
                )
            else:
                break
            is_askable &= candidates.rows != choices[-1].row
        return choices or select_random_queries(askable, n, rng)

    def build_candidates(self, history: History) -> QueryCandidates:
        batched = history.truncate_to_batch()
        extra_rows = None if self.geometry.covers_all_rows else self._get_extra_candidates(batched)
        candidates = QueryCandidates(
            self.get_model(batched), self._update_standardised_distances(batched), extra_rows
        )
        if len(batched) < len(history):
            candidates.penalise_neighbours(history.rows[len(batched) :], strength=0.3)
        if len(history.junk):
            candidates.penalise_neighbours(history.junk, strength=1)
        return candidates

    def compute_remainder(self, history: History, askable: Mask) -> Remainder:
        """Return the evidence of undiscovered classes. `history` has at least one label."""
        candidates = self.build_candidates(history)
        unasked = [
            (row, group.reason)
            for row, group in self.anomaly_scheduler.list_strong_groups(history, askable)
        ]
        unasked += [
            (template_choice.row, template_choice.reason)
            for template_choice in islice(
                self._iter_template_choices(history, askable, DISTINCT_TEMPLATE_DISTANCE), 1
            )
        ]
        ood_rows = find_ood_groups(candidates, askable)[:1]
        unasked += [(int(row), OOD_GROUP_REASON) for row in ood_rows]
        return Remainder(unasked, compute_pool_features(candidates))

    def _iter_template_choices(
        self, history: History, askable: Mask, min_distance: float = 0
    ) -> Iterator[Choice]:
        for selector in self.template_selectors:
            for row, reason in selector.iter_farthest_first(
                np.r_[history.rows, history.junk], askable, min_distance
            ):
                yield Choice(row, "novelty", reason)

    def _is_template_query(self, query_index: int) -> bool:
        """Return whether to query a log template. Other fields, if any, get every third query."""
        return self._is_log or query_index % 3 > 0

    def _find_due_ood_rows(
        self, candidates: QueryCandidates, query_index: int, askable: Mask
    ) -> Ints:
        is_stalled = not len(candidates.model.history.find_discovery_rows(window=DISCOVERY_WINDOW))
        is_due = (
            query_index % OOD_GROUP_INTERVAL == 0
            and is_stalled
            and "groups" in self.settings.detectors
        )
        return find_ood_groups(candidates, askable) if is_due else np.arange(0)

    def _select_initial_queries(self, junk: Ints, askable: Mask, n: int) -> list[Choice]:
        """With no labels, select the most central landmark, then traverse farthest-first."""
        landmarks = self.geometry.landmarks
        is_askable, choices = askable[landmarks.rows], list[Choice]()
        centrality = -np.linalg.norm(landmarks.points, axis=1)
        min_distances = compute_nearest_distances(self.geometry.scale_rows(junk), landmarks.points)
        while len(choices) < n and is_askable.any():
            is_first = np.isinf(min_distances[0])
            scores = (
                centrality
                if is_first
                else min_distances[landmarks.neighbour_indices[:, :3]]
                .min(axis=1)
                .clip(max=min_distances)
            )
            best_index = int(np.where(is_askable, scores, -np.inf).argmax())
            choices.append(
                Choice(int(landmarks.rows[best_index]), "typical" if is_first else "novelty")
            )
            min_distances = np.minimum(
                min_distances,
                compute_distances(landmarks.points[[best_index]], landmarks.points)[0],
            )
            is_askable[best_index] = False
        return choices

    def _get_extra_candidates(self, history: History) -> LocatedRows:
        """Return recent slices' best rows, each scored by its step's model, for reproducibility."""
        parts = []
        lifetime = CANDIDATE_LIFETIME if len(history) <= BATCHING_THRESHOLD else 1
        for step in range(max(1, len(history) - lifetime + 1), len(history) + 1):
            prefix = history.take_first(step)
            if prefix.key not in self._slice_cache:
                self._slice_cache[prefix.key] = self.geometry.locate_rows(
                    scan.scan_slice(self.get_model(prefix))
                )
            self._slice_cache.move_to_end(prefix.key)
            parts.append(self._slice_cache[prefix.key])
        while len(self._slice_cache) > 4 * CANDIDATE_LIFETIME:
            self._slice_cache.popitem(last=False)
        return LocatedRows.concatenate_parts(parts)

    def _update_standardised_distances(self, history: History) -> Floats:
        """Return each landmark's standardised distance to the labels, updated incrementally."""
        cached_history, min_distances = self._distance_cache
        if min_distances is None or not history.starts_with(cached_history):
            cached_history, min_distances = (
                EMPTY_HISTORY,
                np.full(len(self.geometry.landmarks.rows), np.inf, np.float32),
            )
        new_points = self.geometry.standardise_rows(history.rows[len(cached_history) :])
        min_distances = np.minimum(
            min_distances,
            compute_nearest_distances(new_points, self.geometry.landmarks.standardised),
        )
        self._distance_cache = history, min_distances
        return min_distances


class RandomLearner(AutoLearner):
    """Random questions, with the default classifier."""

    def choose(self, history: History, askable: Mask, n: int, rng: Generator) -> list[Choice]:
        return select_random_queries(askable, n, rng)


def select_random_queries(askable: Mask, n: int, rng: Generator) -> list[Choice]:
    rows = np.flatnonzero(askable)
    return [Choice(int(row), "random") for row in rng.choice(rows, min(n, len(rows)), False)]
