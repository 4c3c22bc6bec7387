"""A `Finder` synchronised with a project's log."""

from collections.abc import Iterable
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from rarefind.classes import find_normal_classes
from rarefind.errors import PoolExhausted, RarefindError
from rarefind.features.prepare import PreparedFeatures
from rarefind.features.vectors import Vectors
from rarefind.kinds.kind import ExportInputs
from rarefind.pool.classifier import Classifier
from rarefind.pool.finder import Finder
from rarefind.pool.learner import BATCHING_THRESHOLD, Method
from rarefind.project.local.items import ItemIndex
from rarefind.project.local.model_labels import PoolModelLabels
from rarefind.project.prediction import ItemPredictions, get_source_options
from rarefind.project.results import LabelStatus, Question
from rarefind.project.review.sampling import draw_audit
from rarefind.project.review.stopping import PoolRemainder
from rarefind.project.store.entries import ActionEntry
from rarefind.project.store.state import AnnotationState
from rarefind.sources.source import Source
from rarefind.utils.arrays import Ints, sample_rows
from rarefind.utils.progress import track_progress

PREDICTION_CHUNK_ROWS = 1 << 17
_SIZE_SAMPLE_ROWS = 5_000  # With many labels, a larger pool's class sizes are estimated.


class ProjectModel:
    """A pool's feature vectors and a finder that holds the project's current answers."""

    def __init__(
        self, items: ItemIndex, prepared: PreparedFeatures, method: str | Method, seed: int
    ) -> None:
        self.items, self.seed = items, seed
        self.prepared = prepared
        self.vectors = self.prepared.vectors
        self.finder = Finder(self.vectors, method, seed)
        self.labels: dict[int, str] = {}
        self.skipped: list[int] = []
        self.junk: list[int] = []
        self.model_labels = PoolModelLabels()
        self._state, self._applied_count = AnnotationState(), 0
        self._pool_predictions: ItemPredictions | None = None
        self._remainder: PoolRemainder | None = None

    @property
    def source(self) -> Source:
        return self.items.source

    def get_normal_class(self) -> str | None:
        """Return the largest class that is not unusual."""
        sizes = self.compute_class_sizes()[0]
        unusual = self._state.compute_unusual_flags(sizes)
        normal_sizes = {name: size for name, size in sizes.items() if not unusual.get(name)}
        return next(iter(find_normal_classes(normal_sizes or sizes)), None)

    def build_classifier(self) -> Classifier:
        """Return the classifier with the encoding and metadata for use outside the project."""
        classifier, kind = self.finder.build_classifier(detect_ood=True), self.items.kind
        classifier.set_fitted_parts(
            self.prepared.encoding,
            classifier.classifier_,
            classifier.names_,
            classifier.ood_classifier_,
        )
        sizes = dict(
            zip(
                classifier.names_,
                classifier.ood_classifier_.calibration.class_shares.tolist(),
                strict=True,
            )
        )
        classifier.metadata_ = {
            "kind": kind.name,
            "reading": get_source_options(self.source),
            "remembered": kind.remember(self),
            "unusual": self._state.compute_unusual_flags(sizes),  # type: ignore[arg-type]
        }
        if self.model_labels.used_rows:
            classifier.metadata_["model_labels"] = self.model_labels.index_models()
        return classifier

    def build_export(self) -> ExportInputs:
        classifier = self.finder.build_classifier() if self.labels else None
        kind_state = self.items.kind.remember(self)
        return ExportInputs(
            self.source, lambda: [self.vectors], classifier, kind_state, self.labels
        )

    def sync_state(self, state: AnnotationState) -> None:
        """Apply the new log entries. A single label on an unlabelled item is incremental."""
        new_entries = state.training_entries[self._applied_count :]
        if state is self._state and not new_entries:
            return
        self._pool_predictions = self._remainder = None
        if (
            state is not self._state
            or state.votes.model_labels
            or len(new_entries) > 1
            or not self._teach_entry(new_entries[0])
        ):
            rows = self.items.get_rows
            self.labels = {row: state.labels[item] for item, row in rows(state.labels).items()}
            self.skipped = list(rows(state.skipped).values())
            self.junk = list(rows(state.junk).values())
            self.model_labels = PoolModelLabels.from_state(state, self.items)
            self.model_labels.restore_finder(self.finder, self.labels, self.skipped, self.junk)
        self._state, self._applied_count = state, len(state.training_entries)

    def _teach_entry(self, entry: ActionEntry) -> bool:
        if entry.kind != "label" or len(entry.data["items"]) != 1 or "junk" in entry.data:
            return False
        ((item, name),) = entry.data["items"].items()
        if (
            item not in self.items
            or self.get_label_status(row := self.items.get_row(item)) != "unlabelled"
        ):
            return False
        self.finder.teach(row, name)
        self.labels[row] = name
        return True

    def get_label_status(self, row: int) -> LabelStatus:
        if row in self.labels:
            return "labelled"
        return "junk" if row in self.junk else "skipped" if row in self.skipped else "unlabelled"

    def select_questions(self, n: int, collect: str | None = None) -> list[Question]:
        selected = (
            [] if collect else self.model_labels.select_questions(self.finder, n, len(self.labels))
        )
        if len(selected) < n:
            with suppress(PoolExhausted) if selected else nullcontext():
                selected += self.finder.questions(n, collect)
            selected = list({question.row: question for question in reversed(selected)}.values())[
                ::-1
            ][:n]
        rows = [question.row for question in selected]
        predictions = self.predict_rows(rows)
        return [
            Question(item, question.criterion, question.reason, *predictions.get_prediction(index))
            for index, (item, question) in enumerate(
                zip(self.items.get_ids(rows), selected, strict=True)
            )
        ]

    def compute_remainder(self) -> PoolRemainder:
        """Return the pool's unexplained anomalies. The result is cached until answers change."""
        if self._remainder is None:
            unasked, features = self.finder.remainder()
            ids = self.items.get_ids([row for row, _ in unasked])
            self._remainder = PoolRemainder(
                list(zip(ids, (reason for _, reason in unasked), strict=True)), features
            )
        return self._remainder

    def draw_audit(self, size: int) -> dict[str, Any]:
        """Sample `size` items without a label. The seed depends on the log's version."""
        strata = self.compute_strata(excluded_rows=[*self.labels, *self.junk])
        if not self.labels or not strata or size < 1:
            raise RarefindError("An audit needs some items with labels, and some without.")
        rng = np.random.default_rng([self.seed, self._state.version])
        return draw_audit(strata, size, rng, self.items.get_ids)

    def predict_rows(self, rows: list[int] | Ints) -> ItemPredictions:
        return self.predict(self.vectors.take_rows(rows), approximate=True)

    def predict_all(self) -> ItemPredictions:
        """Classify the pool, at 7 bytes per item. The result is cached until labels change."""
        if self._pool_predictions is None:
            starts = track_progress(
                range(0, len(self.vectors), PREDICTION_CHUNK_ROWS), "Classifying"
            )
            parts = [
                self.predict(self.vectors.take_rows(slice(start, start + PREDICTION_CHUNK_ROWS)))
                for start in starts
            ]
            names, *columns = zip(*parts, strict=True)
            self._pool_predictions = ItemPredictions(names[0], *map(np.concatenate, columns))
        return self._pool_predictions

    def predict(self, vectors: Vectors, approximate: bool = False) -> ItemPredictions:
        n, names = len(vectors), self.finder.classes_
        if not n or not len(names):
            empty_columns = np.zeros(n, np.int16), np.zeros(n, np.float32), np.zeros(n, bool)
            return ItemPredictions(names.tolist(), *empty_columns)
        labels, confidence, unfamiliar = (
            self.finder.classify_with_query_model if approximate else self.finder.classify
        )(vectors)
        classes = np.searchsorted(names, labels).astype(np.int16)
        return ItemPredictions(names.tolist(), classes, confidence.astype(np.float32), unfamiliar)

    @property
    def _should_sample(self) -> bool:
        return (
            len(self.labels) > BATCHING_THRESHOLD
            and len(self.vectors) > _SIZE_SAMPLE_ROWS
            and not self._pool_predictions
        )

    def compute_class_sizes(self) -> tuple[dict[str, int], bool]:
        """Return each class's predicted item count, and whether the counts are estimates."""
        if self._should_sample:
            return {str(name): n for name, n in self.finder.estimate_class_sizes().items()}, True
        names, classes, *_ = self.predict_all()
        sizes = np.bincount(classes, minlength=len(names)).tolist()
        return dict(zip(names, sizes, strict=False)), False

    def compute_strata(
        self, excluded_rows: Iterable[int], approximate: bool = False
    ) -> dict[str, Ints]:
        """Return the rows by predicted class; all are under "" before the first label.

        If `approximate`, only a sample is classified where classifying every row would be slow.
        """
        if approximate and self._should_sample:
            rows = sample_rows(len(self.vectors), _SIZE_SAMPLE_ROWS)
            names = self.finder.classes_.tolist()
            sample_classes = np.searchsorted(names, self.finder.predict_with_query_model(rows))
            (classes := np.full(len(self.vectors), -1))[rows] = sample_classes
        else:
            names, classes, *_ = self.predict_all()
            classes = classes.copy()
        classes[list(excluded_rows)] = -1
        order = np.argsort(classes, kind="stable")
        groups = np.split(order, np.searchsorted(classes[order], range(max(len(names), 1))))[1:]
        return {name: rows for name, rows in zip(names or [""], groups, strict=True) if len(rows)}
