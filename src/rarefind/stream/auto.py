"""The default method: the pool default's classifier and score, with an adaptive threshold."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from rarefind.features.scaling import Scaler
from rarefind.features.vectors import Block
from rarefind.models.ensemble import ForestKernelEnsemble
from rarefind.models.forest import fit_forest
from rarefind.models.pseudo_labels import PSEUDO_LABEL_SAMPLE_SIZE, assign_pseudo_labels
from rarefind.stream import selection
from rarefind.stream.learner import Learner, StreamQuestion
from rarefind.stream.memory import StreamMemory
from rarefind.utils.arrays import Floats, Ints, Mask

PSEUDO_LABEL_MARGIN = 4
"""A sampled item is pseudo-labelled if it is this many times closer to one class than to others."""

_EMPTY_SLOT_VALUE = 1e15
_CONSTANT_COLUMN_GAIN = 3.0  # Makes any change in a constant column a large distance.


class StreamAuto(Learner):
    """Selects queries with a small forest and the distance to the nearest label, for speed.

    Predictions come from a `ForestKernelEnsemble`, which is fitted on demand.
    """

    def __init__(self, memory: StreamMemory, rate: float, rng: Generator) -> None:
        super().__init__(memory, rate, rng)
        self._seed = int(rng.integers(2**31))
        settings = memory.settings
        self._budget = np.array(
            [0, 0, rate, settings.max_balance, settings.novelty_fraction, 0], np.float64
        )
        self._max_pending = settings.max_pending
        self._recent_scores = np.zeros((2, int(np.clip(20 / rate, 200, 4000))), np.float32)
        self._pending: dict[int, Floats] = {}
        self._n_queries = self._labels_since_fit = 0
        self._classifier: Callable[[Floats], Floats] | None = None

    def skim(self, rows: Floats) -> StreamQuestion | None:
        memory = self.memory
        encoded_query = selection.find_first_query(
            rows,
            self._scaling,
            memory.embedding,
            self._nodes,
            self._thresholds,
            self._class_weights,
            self._reference_points,
            self._max_pending + memory.n_labels,
            self._recent_scores,
            self._budget,
        )
        if encoded_query < 0:
            return None
        position, criterion = divmod(encoded_query, 3)
        self._n_queries += 1
        self._pending[self._n_queries % self._max_pending] = rows[position].copy()
        self._reference_points[:, self._n_queries % self._max_pending] = self._scale_rows(
            rows[position : position + 1]
        )[0]
        distance = float(self._budget[selection.LAST_DISTANCE])
        return StreamQuestion(position, selection.CRITERIA[criterion], distance / (1 + distance))

    def learn(self, row: Floats, class_index: int) -> None:
        """Update the reference points now, and refit the forest once its errors accumulate."""
        x = self._scale_rows(row[None])[0]
        is_new_class = class_index >= len(self._class_weights)
        was_predicted = (
            not is_new_class
            and selection.predict_row_votes(x, self._nodes, self._thresholds, self._class_weights)[
                class_index
            ]
            > 0.5
        )
        self._reference_points[
            :, self._max_pending + self.memory.add(row, class_index, was_predicted)
        ] = x
        self._forest_staleness += 0.05 if was_predicted else 1
        self._labels_since_fit += 1
        if not was_predicted or self._labels_since_fit > (self.memory.n_labels - 100) / 20:
            self._classifier = None
        if is_new_class:
            self.rebuild()
        elif self._forest_staleness >= self.memory.n_labels / 30:
            self._refit_forest()

    def rebuild(self) -> None:
        memory = self.memory
        scaler = Scaler(self._get_scaler_blocks()).fit(memory.get_imputed_rows()[0])
        gain = (
            np.where(scaler.inverse_std_ > 0, scaler.inverse_std_, _CONSTANT_COLUMN_GAIN)
            * memory.find_informative_columns()
        )
        self._scaling = np.array([scaler.median_, scaler.scale_, gain, gain > 0], np.float32)
        self._reference_points = np.full(
            (memory.n_columns, self._max_pending + memory.settings.max_labels),
            _EMPTY_SLOT_VALUE,
            np.float32,
        )
        for slot, row in self._pending.items():
            self._reference_points[:, slot] = self._scale_rows(
                np.r_[row, self._scaling[0, len(row) :]][None]
            )[0]
        self._reference_points[:, self._max_pending : self._max_pending + memory.n_labels] = (
            self._scale_rows(memory.rows).T
        )
        self._classifier = None
        self._refit_forest()

    def posterior(self, rows: Floats) -> Floats:
        if self._classifier is None:
            self._classifier, self._labels_since_fit = self._fit_classifier(), 0
        return self._classifier(rows)

    def novelty(self, rows: Floats) -> Floats:
        """Return D / (D + D90), where D is the distance to the nearest labelled item.

        D90 is the 90th percentile of D over the last 256 sampled items.
        """
        if not self.memory.n_labels:
            return np.ones(len(rows))
        labelled = np.ascontiguousarray(self._reference_points[:, self._max_pending :])
        sample_distances, row_distances = (
            [
                selection.compute_nearest_distance(
                    x, self._scaling[selection.METRIC_WEIGHT], labelled, self.memory.n_labels
                )
                for x in self._scale_rows(batch)
            ]
            for batch in (self.memory.sample[-256:], rows)
        )
        reference_distance = np.quantile(sample_distances, 0.9) if sample_distances else 0
        scores: Floats = np.array(row_distances) / np.maximum(
            np.add(row_distances, reference_distance), 1e-30
        )
        return scores

    def _scale_rows(self, rows: Floats) -> Floats:
        return selection.scale_rows(rows, self._scaling, self.memory.embedding)

    def _get_scaler_blocks(self) -> list[Block]:
        return [Block("", "embedding", 0, self.memory.n_columns)] if self.memory.embedding else []

    def _refit_forest(self) -> None:
        memory, self._forest_staleness = self.memory, 0.0
        counts = np.bincount(memory.classes)
        self._class_weights = (counts**-0.45).astype(np.float32)
        self._nodes: Ints = np.zeros((0, 4), np.int32)
        self._thresholds: Floats = np.zeros(0, np.float32)
        if len(counts) > 1:
            values = self._reference_points[
                :, self._max_pending : self._max_pending + memory.n_labels
            ].T
            forest = fit_forest(
                values, memory.classes, 1 / counts, self.rng, memory.settings.n_query_trees
            )
            self._nodes, self._thresholds = forest.nodes, forest.thresholds
            metric = 0.3 + 0.7 * memory.n_columns * forest.importance
            self._scaling[selection.METRIC_WEIGHT] = metric * (self._scaling[selection.GAIN] > 0)

    def _fit_classifier(self) -> Callable[[Floats], Floats]:
        memory = self.memory
        rows, fill_values = memory.get_imputed_rows()
        is_informative = memory.find_informative_columns()
        scaler = Scaler(self._get_scaler_blocks()).fit(rows * is_informative)

        transform = partial(_impute_and_scale, scaler, is_informative, fill_values)
        sample = rows[
            np.random.default_rng(self._seed).permutation(len(memory.sample))[
                :PSEUDO_LABEL_SAMPLE_SIZE
            ]
        ]
        linear_scaler = Scaler(self._get_scaler_blocks(), compress=False).fit(rows * is_informative)
        linear_scaler.inverse_std_ = (
            linear_scaler.inverse_std_ if memory.embedding else np.sign(linear_scaler.inverse_std_)
        )
        standardise = partial(_impute_and_scale, linear_scaler, is_informative, fill_values)
        pseudo_rows, pseudo_classes = assign_pseudo_labels(
            standardise(memory.rows), memory.classes, standardise(sample), PSEUDO_LABEL_MARGIN
        )
        points = transform(np.concatenate([memory.rows, sample[pseudo_rows]]))
        return partial(
            _predict_posterior,
            ForestKernelEnsemble(self._seed).fit(points, np.r_[memory.classes, pseudo_classes]),
            transform,
        )


def _impute_and_scale(
    scaler: Scaler, is_informative: Mask, fill_values: Floats, rows: Floats
) -> Floats:
    return scaler.transform(
        np.where(np.isfinite(rows) & is_informative, rows, fill_values * is_informative)
    )


def _predict_posterior(
    ensemble: ForestKernelEnsemble, transform: Callable[[Floats], Floats], rows: Floats
) -> Floats:
    return ensemble.predict_proba(transform(rows))


class StreamRandom(StreamAuto):
    """Queries at random, and predicts with the default classifier."""

    def __init__(self, memory: StreamMemory, rate: float, rng: Generator) -> None:
        super().__init__(memory, rate, rng)
        self._query_rng = rng.spawn(1)[0]

    def skim(self, rows: Floats) -> StreamQuestion | None:
        for position in range(len(rows)):
            if selection.decide_query(self._query_rng.random(), self._budget):
                return StreamQuestion(position, "random", 0.5)
        return None
