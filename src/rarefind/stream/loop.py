"""The stream-based active learning loop: query selection, model updates and alarms."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rarefind.classes import find_normal_classes, normalise_label
from rarefind.errors import RarefindError
from rarefind.features.online_encoding import OnlineEncoding
from rarefind.features.vectors import Vectors, is_embedding
from rarefind.reasons import NEW_KIND
from rarefind.sources.columns.unreadable import UnreadableCells, warn_unreadable
from rarefind.stream import snapshots
from rarefind.stream.drift import HISTORY_SIZE, DriftTracker
from rarefind.stream.learner import StreamMethod, StreamQuestion
from rarefind.stream.memory import StreamMemory
from rarefind.stream.methods import get_stream_method
from rarefind.stream.novelty import StreamNoveltyDetector
from rarefind.stream.settings import DEFAULT_STREAM_SETTINGS, StreamSettings
from rarefind.stream.unreadable import UnreadableMonitor
from rarefind.stream.warm_start import FixedEncoding, WarmStartClassifier, WarmStartLearner
from rarefind.utils.arrays import Floats, Mask
from rarefind.utils.limits import CLASSES

ALARM_THRESHOLD = 0.5
"""The p(unusual) above which an alarm is raised."""
_MAX_QUERY_TIMES = 4096
_UNREADABLE_WEIGHT = 0.01
"""The posterior of an item with an unreadable cell has this weight, beside a uniform one."""


class Alarm(NamedTuple):
    """An item that is probably of an unusual class.

    Attributes
    ----------
    position : int
        Index of the item in its batch.
    label : Hashable
        Its most probable unusual class.
    p_unusual : float
        Probability that it is of any unusual class.
    """

    position: int
    label: Hashable
    p_unusual: float


class ExplainedAlarm(NamedTuple):
    """An alarm from `watch`, with the fields that caused it.

    Attributes
    ----------
    position : int
        Index of the item in its batch.
    label : Hashable
        Its most probable unusual class, or None if `p_unusual` does not exceed the threshold.
    p_unusual : float
        Probability that it is of any unusual class.
    new : bool
        Whether it is novel, that is, far from all earlier items.
    fields : list of str
        Names of the fields that caused the alarm.
    begins : bool
        Whether it is the first item of a burst of novel items.
    """

    position: int
    label: Hashable
    p_unusual: float
    new: bool
    fields: list[str]
    begins: bool = False


class StreamLoop:
    """The base class of `StreamFinder`, which adds only `to_river` and documents the parameters."""

    settings: StreamSettings = DEFAULT_STREAM_SETTINGS
    """The hyperparameters, which a subclass may replace."""

    def __init__(
        self,
        method: str | StreamMethod = "auto",
        rate: float = 0.02,
        seed: int = 0,
        embedding: bool = False,
    ) -> None:
        if not (isinstance(rate, int | float | np.floating) and 0 < rate <= 1):
            raise RarefindError(f"rate must be a number above 0 and at most 1, not {rate!r}.")
        create_learner = get_stream_method(method) if isinstance(method, str) else method
        memory_rng, learner_rng = np.random.default_rng(seed).spawn(2)
        self.method, self.seed = method, seed
        self.rate, self.n_seen, self.n_asked = rate, 0, 0
        self.encoder: OnlineEncoding | FixedEncoding = OnlineEncoding()
        self.drift_tracker = DriftTracker(self.settings)
        self.memory = StreamMemory(memory_rng, embedding, self.settings)
        self.novelty_detector = StreamNoveltyDetector(self.memory)
        self.unreadable = UnreadableMonitor()
        self._query_times: dict[bytes, int] = {}
        self._last_drift_check, self._next_drift_check = 0, self.settings.drift_check_interval
        self.learner = create_learner(self.memory, float(rate), learner_rng)
        self._label_by_key: dict[Hashable, Hashable] = {}
        self._unusual_overrides: dict[Hashable, bool] = {}
        self._next_sample, self._next_rescale, self._n_columns = 1, 2, 0

    @classmethod
    def from_model(cls, model: WarmStartClassifier, rate: float = 0.02, seed: int = 0) -> Self:
        """Create a finder with a classifier's labels, unusual classes and encoding.

        Parameters
        ----------
        model : Classifier
            A fitted classifier, such as the result of `rarefind.load`.
        rate : float, default=0.02
            Target fraction of items to query, in (0, 1].
        seed : int, default=0
            Seed of the random number generator.

        Returns
        -------
        Self
            A finder that predicts as `model` does until its labels change.
        """
        marks, blocks, training_data = (
            model.is_unusual_by_class,
            model.vectorizer_.blocks_,
            model.classifier_.examples,
        )
        finder = cls(partial(WarmStartLearner, model), rate, seed, is_embedding(blocks))
        finder.encoder = FixedEncoding(model)
        finder.unreadable = UnreadableMonitor(dict(model.classifier_.unreadable_labels))
        finder._ensure_columns(*training_data.sample)
        finder.drift_tracker.fit_reference(training_data.sample)
        examples = model.list_confirmed_examples()
        finder.restore([(Vectors(row[None], blocks), name, -1) for _, row, name in examples], marks)
        return finder

    @property
    def classes_(self) -> NDArray[Any]:
        """The sorted class labels, which correspond to the columns of `predict_proba`."""
        return self._get_label_array().take(self._argsort_labels())

    @property
    def unusual(self) -> dict[Hashable, bool]:
        """A mapping from each class label to whether the class raises alarms."""
        return dict(zip(self._label_by_key.values(), self.memory.is_unusual.tolist(), strict=True))

    def wants(self, item: Any) -> bool:
        """Decide whether to query an item. Call this once per item, in stream order.

        Parameters
        ----------
        item : vector or mapping
            The next item of the stream.

        Returns
        -------
        bool
            Whether the item should be labelled.
        """
        rows = self.encoder.encode_one(item)
        next_update = min(self._next_sample, self._next_drift_check)
        if self.n_seen + 1 < next_update and self.encoder.width == self._n_columns:
            self.n_seen += 1  # Fast path: no sampling or drift check is due.
            self.drift_tracker.record_rows(corrected := self.drift_tracker.correct_rows(rows))
            if self.learner.skim(corrected) is None:
                return False
            self._record_query(rows[0])
            return True
        return bool(self._select_queries(rows))

    def wants_many(self, items: Any) -> Mask:
        """Make the decisions of `wants` for a batch, with less overhead per item.

        Parameters
        ----------
        items : array, data frame or sequence of items
            The next items of the stream.

        Returns
        -------
        ndarray of bool, shape (n_items,)
            Whether each item should be labelled.
        """
        first_index = self.n_seen
        positions = [question.position for question in self.questions(items)]
        return np.isin(np.arange(self.n_seen - first_index), positions)

    def questions(self, items: Any) -> list[StreamQuestion]:
        """Make the decisions of `wants_many`, and report the criterion of each query.

        Parameters
        ----------
        items : array, data frame or sequence of items
            The next items of the stream.

        Returns
        -------
        list of StreamQuestion
            The queries, with positions that index `items`.
        """
        first_index, questions = self.n_seen, []
        for vectors in self.encoder.vectorize_many(items):
            offset = self.n_seen - first_index
            batch_questions = self._select_queries(vectors.values)
            questions += [q._replace(position=offset + q.position) for q in batch_questions]
        return questions

    def watch(
        self, items: Any, threshold: float = ALARM_THRESHOLD
    ) -> tuple[list[StreamQuestion], list[ExplainedAlarm]]:
        """Select queries and detect alarms in a batch. Call this instead of `questions`.

        A novel item raises an alarm and a question, regardless of the labels. So does an unreadable
        cell, unless a similar cell is labelled or has become common.

        Parameters
        ----------
        items : array, data frame or sequence of items
            The next items of the stream.
        threshold : float, default=0.5
            The value of `p_unusual` above which an item raises an alarm.

        Returns
        -------
        questions : list of StreamQuestion
            The queries, with positions that index `items`.
        alarms : list of ExplainedAlarm
            The alarms, with positions that index `items`.
        """
        first_index, questions, alarms = self.n_seen, list[StreamQuestion](), list[ExplainedAlarm]()
        for vectors in self.encoder.vectorize_many(items):
            self._ensure_columns(vectors.values[0])
            start = 0
            while start < len(vectors):
                offset, clock = self.n_seen - first_index, self.drift_tracker.clock
                batch = vectors.take_rows(
                    slice(start, start := start + self.novelty_detector.get_batch_size(clock))
                )
                rows = batch.values
                novelties = self.novelty_detector.detect_novelties(
                    self.drift_tracker.correct_rows(rows),
                    clock,
                    self.learner.mask_novelty_candidates,
                )
                for index, (begins_burst, names) in self.unreadable.detect_alarms(
                    batch.unreadable, clock
                ).items():
                    already_begins, other_names = novelties.get(index, (False, []))
                    novelties[index] = begins_burst or already_begins, names + other_names
                batch_questions = {
                    question.position: question for question in self._select_queries(rows)
                }
                batch_questions |= {
                    index: StreamQuestion(index, NEW_KIND, 1.0)
                    for index in novelties
                    if novelties[index][0]
                }
                questions += [
                    batch_questions[index]._replace(position=offset + index)
                    for index in sorted(batch_questions)
                ]
                batch_alarms = self._build_alarms(self._prepare_rows(batch), threshold, novelties)
                alarms += [
                    alarm._replace(position=offset + alarm.position) for alarm in batch_alarms
                ]
        return questions, alarms

    def teach(
        self, item: Any, label: Hashable, unusual: bool | None = None, when: int | None = None
    ) -> None:
        """Add a labelled item, whether or not it was queried.

        Parameters
        ----------
        item : vector or mapping
            The item.
        label : Hashable
            Its class. A new label creates a class.
        unusual : bool, optional
            Whether the class raises alarms; see `mark`.
        when : int, optional
            Index of the item in the stream. Needed only for an item that was not queried and that
            arrived before a drift correction.
        """
        self._validate_label(label)
        self._ensure_columns(self.encoder.encode_one(item)[0])
        if unusual is not None:
            self.mark(label, unusual)
        row, class_index = self._prepare_example(item, label, when)
        self.learner.learn(row, class_index)
        if not self.memory.is_unusual[class_index] and self.n_seen > self._last_drift_check + 128:
            self._check_drift()

    def mark(self, label: Hashable, unusual: bool) -> None:
        """Set whether a class raises alarms.

        By default every class does, except those that are named as normal, such as "normal" or
        "ok". If none is named "normal", the class of the first label does not raise alarms either.

        Parameters
        ----------
        label : Hashable
            The class.
        unusual : bool
            Whether its items raise alarms.
        """
        self._unusual_overrides[normalise_label(label)] = bool(unusual)
        self._update_unusual_mask()

    def restore(
        self, labelled: Iterable[tuple[Any, ...]], marks: Mapping[Any, bool] | None = None
    ) -> None:
        """Replace all labels and marks. Use this to undo a label, or to rename or merge classes.

        Parameters
        ----------
        labelled : iterable of tuple
            Tuples `(item, label)` or `(item, label, when)`, as for `teach`.
        marks : mapping, optional
            Maps a class label to whether the class raises alarms, as for `mark`.
        """
        labelled = list(labelled)
        for item, label, *_ in labelled:  # Validate all examples before clearing any state.
            self._validate_label(label, check_limit=False)
            self._ensure_columns(self.encoder.encode_one(item)[0])
        CLASSES.check_size(len({normalise_label(label) for _, label, *_ in labelled}), "The stream")
        self._label_by_key = {}
        self._unusual_overrides = {
            normalise_label(label): bool(is_unusual) for label, is_unusual in (marks or {}).items()
        }
        self.memory.clear_labels()
        self.unreadable.clear_labels()
        for item, label, *optional_time in labelled:
            self.memory.add(*self._prepare_example(item, label, *optional_time), was_predicted=True)
        if self._n_columns:
            self.learner.rebuild()

    def snapshot(self) -> dict[str, Any]:
        """Export the state that does not depend on labels.

        Returns
        -------
        dict
            The fields, a sample of items and the drift corrections, serialisable as JSON.
        """
        return snapshots.create_snapshot(
            self.encoder.to_json(), self.memory, self.drift_tracker, self.novelty_detector
        )

    def resume(self, snapshot: Mapping[str, Any] | None) -> None:
        """Load a snapshot into a new finder, so that its scaling needs no warm-up.

        Parameters
        ----------
        snapshot : mapping or None
            The result of `snapshot`. None has no effect.
        """
        if not (snapshot and snapshot["sample"]):
            return
        snapshot = snapshots.migrate_snapshot(snapshot)
        if snapshot["encoder"]:
            self.encoder = OnlineEncoding.from_json(snapshot["encoder"])
        self._pad_columns()
        snapshots.restore_snapshot(snapshot, self.memory, self.drift_tracker, self.novelty_detector)
        self.learner.rebuild()

    def predict(self, items: Any) -> NDArray[Any]:
        """Return the most probable class of each item.

        Parameters
        ----------
        items : array, data frame or sequence of items
            Items to classify.

        Returns
        -------
        ndarray of shape (n_items,)
            Elements of `classes_`.
        """
        predicted: NDArray[Any] = self.classes_[self.predict_proba(items).argmax(axis=1)]
        return predicted

    def predict_proba(self, items: Any) -> Floats:
        """Return the class probabilities of each item.

        An unreadable cell that matches no labelled cell causes a warning, and gives its item almost
        uniform probabilities.

        Parameters
        ----------
        items : array, data frame or sequence of items
            Items to classify.

        Returns
        -------
        ndarray of shape (n_items, n_classes)
            Probabilities, in the order of `classes_`.
        """
        if not self._label_by_key:
            raise RarefindError("There is no classifier yet. Teach at least one item first.")
        posterior, cells = self._map_items(self.learner.posterior, items, len(self._label_by_key))
        return _flatten_posterior(posterior, cells)[:, self._argsort_labels()]

    def p_unusual(self, items: Any) -> Floats:
        """Return the probability that each item is of an unusual class.

        Parameters
        ----------
        items : array, data frame or sequence of items
            Items to score.

        Returns
        -------
        ndarray of shape (n_items,)
            Probabilities, which are 0 until an unusual class has a label.
        """
        scores, cells = self._map_items(self.learner.p_unusual, items)
        warn_unreadable(cells)
        return scores

    def novelty(self, items: Any) -> Floats:
        """Score how far each item is from the labelled items. No unusual class is required.

        Parameters
        ----------
        items : array, data frame or sequence of items
            Items to score.

        Returns
        -------
        ndarray of shape (n_items,)
            Scores in [0, 1].
        """
        scores, cells = self._map_items(self.learner.novelty, items)
        scores[cells.rows] = 1
        return scores

    def alarms(self, items: Any, threshold: float = ALARM_THRESHOLD) -> list[Alarm]:
        """Return the items whose `p_unusual` exceeds `threshold`, without advancing the stream.

        An item with an unreadable cell that matches no labelled cell is also returned, with the
        label "new kind".

        Parameters
        ----------
        items : array, data frame or sequence of items
            Items to score.
        threshold : float, default=0.5
            The value of `p_unusual` above which an item raises an alarm.

        Returns
        -------
        list of Alarm
            The alarms, with positions that index `items`.
        """
        rows, cells = self._map_items(lambda rows: rows, items, self._n_columns)
        labels, scores = self._predict_unusual(rows.astype(np.float32))
        label_by_index = dict.fromkeys(cells.rows.tolist(), NEW_KIND)
        label_by_index |= {
            index: labels[index] for index in np.flatnonzero(scores > threshold).tolist()
        }
        return [
            Alarm(index, label_by_index[index], float(scores[index]))
            for index in sorted(label_by_index)
        ]

    def learn_one(self, x: Any, y: Hashable) -> None:
        """Add a labelled item. This is `teach` with River's signature.

        Parameters
        ----------
        x : vector or mapping
            The item.
        y : Hashable
            Its class.
        """
        self.teach(x, y)

    def predict_proba_one(self, x: Any) -> dict[Hashable, float]:
        """Return the class probabilities of one item, as in River.

        Parameters
        ----------
        x : vector or mapping
            The item.

        Returns
        -------
        dict
            Maps each class label to its probability. Empty before the first label.
        """
        if not self._label_by_key:
            return {}
        vectors = self.encoder.vectorize_one(x, add_fields=False)
        posteriors = self.learner.posterior(self._prepare_rows(vectors)).astype(float)
        cells = self.unreadable.find_unlabelled(vectors.unreadable)
        posterior = _flatten_posterior(posteriors, cells)[0]
        return dict(
            zip(self._label_by_key.values(), (posterior / posterior.sum()).tolist(), strict=True)
        )

    def predict_one(self, x: Any) -> Hashable | None:
        """Return the most probable class of one item, as in River.

        Parameters
        ----------
        x : vector or mapping
            The item.

        Returns
        -------
        Hashable or None
            The class label, or None before the first label.
        """
        posterior = self.predict_proba_one(x)
        return max(posterior, key=posterior.__getitem__, default=None)

    def _select_queries(self, rows: Floats) -> list[StreamQuestion]:
        """Pass `rows` to the learner in batches that end at each sampled item or drift check."""
        questions, offset, drift_tracker = [], 0, self.drift_tracker
        self._ensure_columns(rows[0])
        while offset < len(rows):
            if self.n_seen + 1 >= self._next_drift_check:
                self._check_drift()
            if self.n_seen + 1 == self._next_sample:
                self.memory.clock, row = (
                    drift_tracker.clock,
                    drift_tracker.correct_rows(rows[offset]),
                )
                self._next_sample += self.memory.add_to_sample(row, self._next_sample)
                if self.n_seen >= self._next_rescale:
                    self._next_rescale += min(
                        self._next_rescale, self.settings.max_rescale_interval
                    )
                    self.learner.rebuild()
            next_update = min(self._next_sample, self._next_drift_check)
            batch = drift_tracker.correct_rows(
                rows[offset : offset + next_update - 1 - self.n_seen]
            )
            question = self.learner.skim(batch)
            drift_tracker.record_rows(
                batch := batch[: question.position + 1] if question else batch
            )
            self.n_seen, offset = self.n_seen + len(batch), offset + len(batch)
            if question:
                questions.append(question._replace(position=offset - 1))
                self._record_query(rows[offset - 1])
        return questions

    def _record_query(self, row: Floats) -> None:
        self.n_asked += 1
        self._query_times[row.tobytes()] = self.drift_tracker.clock - 1
        if len(self._query_times) > _MAX_QUERY_TIMES:
            del self._query_times[next(iter(self._query_times))]

    def _prepare_example(
        self, item: Any, label: Hashable, arrival_time: int | None = None
    ) -> tuple[Floats, int]:
        """Return the row and class index of `item`, and set `memory.clock` to its arrival time."""
        vectors, is_new_class = (
            self.encoder.vectorize_one(item),
            normalise_label(label) not in self._label_by_key,
        )
        class_index = self._register_class(label)
        if arrival_time is None:
            arrival_time = self._query_times.get(
                vectors.values[0].tobytes(), self.drift_tracker.clock
            )
        self.memory.clock = arrival_time
        isolate = is_new_class or bool(self.memory.is_unusual[class_index])
        self.unreadable.add_label(vectors.unreadable, isolate)
        return self._prepare_rows(vectors, arrival_time)[0], class_index

    def _prepare_rows(self, vectors: Vectors, arrival_time: int | None = None) -> Floats:
        """Return the learner's input: rows with drift corrected and unreadable cells isolated."""
        rows = self.drift_tracker.correct_rows(vectors.values, arrival_time)
        return self.unreadable.isolate_cells(rows, vectors.unreadable, vectors.blocks)

    def _check_drift(self) -> None:
        memory, self._last_drift_check = self.memory, self.n_seen
        self._next_drift_check = self.n_seen + self.settings.drift_check_interval
        normal_rows, arrival_times = memory.get_normal_examples()
        if (
            self.n_seen > HISTORY_SIZE
            and not (arrival_times > self.drift_tracker.clock - HISTORY_SIZE).any()
        ):
            # No recent normal label could confirm a drift, so check less often.
            self._next_drift_check += HISTORY_SIZE - 2 * self.settings.drift_check_interval
        if correction := self.drift_tracker.detect_drift(
            memory.is_numeric, normal_rows, arrival_times
        ):
            memory.transform_rows(correction.start_time, correction.correct_rows)
            self.novelty_detector.outliers.clear()
            self.learner.rebuild()

    def _predict_unusual(self, rows: Floats) -> tuple[NDArray[Any], Floats]:
        """Return each row's most probable unusual class, and its total unusual probability."""
        is_unusual = self.memory.is_unusual
        if not (len(rows) and is_unusual.any()):  # Only an unsupervised method scores above 0.
            scores = self.learner.p_unusual(rows) if len(rows) else np.zeros(0)
            return np.full(len(rows), None), scores
        probabilities = self.learner.predict_unusual_proba(rows)
        labels = self._get_label_array().astype(object)[is_unusual][probabilities.argmax(axis=1)]
        return labels, np.minimum(probabilities.sum(axis=1), 1)

    def _build_alarms(
        self, rows: Floats, threshold: float, novelties: Mapping[int, tuple[bool, list[str]]]
    ) -> list[ExplainedAlarm]:
        labels, scores = self._predict_unusual(rows)
        if not (alarm_rows := sorted({*np.flatnonzero(scores > threshold).tolist(), *novelties})):
            return []
        sample, reference = (
            self.memory.sample[-256:],
            self.novelty_detector.get_reference(self.drift_tracker.clock),
        )
        novel_keys = {row.tobytes() for row in rows[list(novelties)]}
        is_normal = (self._predict_unusual(sample)[1] <= ALARM_THRESHOLD) & [
            r.tobytes() not in novel_keys for r in sample
        ]
        alarms = []
        for index, fields in zip(
            alarm_rows,
            reference.find_deviating_fields(rows[alarm_rows], sample[is_normal]),
            strict=True,
        ):
            field_names = list(
                dict.fromkeys((index in novelties and novelties[index][1]) or fields)
            )
            label = labels[index] if scores[index] > threshold else None
            # An item of a known unusual class is novel only if a single field is anomalous.
            is_novel = index in novelties and bool(
                label is None or novelties[index][1] or self.memory.embedding
            )
            alarms.append(
                ExplainedAlarm(
                    index,
                    label,
                    float(scores[index]),
                    is_novel,
                    field_names,
                    is_novel and novelties[index][0],
                )
            )
        return alarms

    def _ensure_columns(self, *rows: Floats) -> None:
        if not self.encoder.width:
            raise RarefindError(
                "The item has only timestamps and missing values. Add a numeric or text field."
            )
        if self.encoder.width != self._n_columns:
            self._pad_columns()
            for row in rows:
                self.memory.add_to_sample(self.drift_tracker.correct_rows(row), 0)
            self.learner.rebuild()

    def _pad_columns(self) -> None:
        self._n_columns = self.encoder.width
        self.memory.pad_columns(self.encoder.blocks)
        self.drift_tracker.pad_columns(self._n_columns)

    def _map_items(
        self, function: Callable[[Floats], Floats], items: Any, *shape: int
    ) -> tuple[Floats, UnreadableCells]:
        """Return `function` applied to the encoded `items`, and unlabelled unreadable cells."""
        if not self._n_columns:
            raise RarefindError("The stream has received no items. Call wants or teach first.")
        results: list[Floats] = [np.zeros((0, *shape))]
        cells = []
        for vectors in self.encoder.vectorize_many(items, add_fields=False):
            cells.append(vectors.unreadable.shift_rows(sum(map(len, results))))
            results.append(function(self._prepare_rows(vectors)))
        return np.concatenate(results), self.unreadable.find_unlabelled(
            UnreadableCells.concat(cells)
        )

    def _validate_label(self, label: Hashable, check_limit: bool = True) -> None:
        if (
            not isinstance(label, Hashable)
            or normalise_label(label) in (None, "")
            or label != label
        ):
            raise RarefindError(f"{label!r} cannot name a class. To skip an item, do not teach it.")
        if check_limit and normalise_label(label) not in self._label_by_key:
            CLASSES.check_size(len(self._label_by_key) + 1, "With this label the stream")

    def _register_class(self, label: Hashable) -> int:
        key = normalise_label(label)
        if key not in self._label_by_key:
            native_label = label.item() if isinstance(label, np.generic) else label
            self._label_by_key[key] = (
                native_label.strip() if isinstance(native_label, str) else native_label
            )
            self._update_unusual_mask()
        return list(self._label_by_key).index(key)

    def _update_unusual_mask(self) -> None:
        normal_keys = find_normal_classes(
            {key: index == 0 for index, key in enumerate(self._label_by_key)}
        )
        is_unusual = [
            self._unusual_overrides.get(key, key not in normal_keys) for key in self._label_by_key
        ]
        self.memory.is_unusual = np.array(is_unusual, bool)

    def _get_label_array(self) -> NDArray[Any]:
        names = list(self._label_by_key.values())
        is_homogeneous = len(set(map(type, names))) == 1 and np.isscalar(names[0])
        return np.array(names) if is_homogeneous else np.fromiter(names, object)

    def _argsort_labels(self) -> NDArray[Any]:
        labels = self._get_label_array()
        return np.argsort([str(label) for label in labels] if labels.dtype == object else labels)


def _flatten_posterior(posterior: Floats, cells: UnreadableCells) -> Floats:
    """Make the rows with unreadable `cells` almost uniform, in place, and warn of them."""
    if cells:
        warn_unreadable(cells)
        uniform = 1 / posterior.shape[1]
        posterior[cells.rows] = uniform + _UNREADABLE_WEIGHT * (posterior[cells.rows] - uniform)
    return posterior
