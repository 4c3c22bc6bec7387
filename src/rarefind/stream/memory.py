"""The training data of a stream learner, whose size is independent of the stream's length."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from rarefind.features.vectors import Block
from rarefind.stream.settings import StreamSettings
from rarefind.utils.arrays import Floats, Ints, Mask


class StreamMemory:
    """Up to `max_labels` labelled rows, and a random sample that is biased towards recent items."""

    def __init__(self, rng: Generator, embedding: bool, settings: StreamSettings) -> None:
        self.rng, self.embedding, self.settings = rng, embedding, settings
        self.blocks: tuple[Block, ...] = ()
        self.is_unusual: Mask = np.zeros(0, bool)
        self.is_numeric: Mask = np.zeros(0, bool)
        self.is_derived: Mask = np.zeros(0, bool)
        """Masks of the raw numeric columns, and of those derived from a field such as a date."""
        self.n_labels = self.n_sampled = 0
        self._rows: Floats = np.zeros((settings.max_labels, 0), np.float32)
        self._classes = np.zeros(settings.max_labels, np.int32)
        self._priorities = np.zeros(settings.max_labels)
        self._sample: Floats = np.zeros((settings.sample_size, 0), np.float32)
        self._sample_order = np.zeros(settings.sample_size, np.int64)
        self.n_labels_added = self.revision = self.clock = 0
        """The count of added labels, a counter of modifications, and the current item's time."""
        self._label_times, self._sample_times = (
            np.zeros(settings.max_labels, int),
            np.zeros(settings.sample_size, int),
        )

    @property
    def n_columns(self) -> int:
        return int(self._rows.shape[1])

    @property
    def n_classes(self) -> int:
        return len(self.is_unusual)

    @property
    def rows(self) -> Floats:
        return self._rows[: self.n_labels]

    @property
    def classes(self) -> Ints:
        return self._classes[: self.n_labels]

    @property
    def sample(self) -> Floats:
        """The sampled rows, in order of arrival."""
        size = min(self.n_sampled, self.settings.sample_size)
        return self._sample[np.argsort(self._sample_order[:size])]

    @property
    def sample_times(self) -> Ints:
        return self._sample_times[
            np.argsort(self._sample_order[: min(self.n_sampled, self.settings.sample_size)])
        ]

    def pad_columns(self, blocks: tuple[Block, ...]) -> None:
        """Append the new columns of `blocks`, which are NaN in the stored rows."""
        self.blocks = blocks
        padding = ((0, 0), (0, blocks[-1].stop - self.n_columns))
        self._rows = np.pad(self._rows, padding, constant_values=np.nan)
        self._sample = np.pad(self._sample, padding, constant_values=np.nan)
        self.is_numeric, self.is_derived = np.zeros((2, self.n_columns), bool)
        for _, kind, start, stop, parts, _ in blocks:
            (self.is_derived if parts else self.is_numeric)[start:stop] = kind == "number"

    def get_normal_examples(self) -> tuple[Floats, Ints]:
        """Return the labelled rows of the normal classes, and their arrival times."""
        is_normal = ~self.is_unusual[self.classes]
        return self.rows[is_normal], self._label_times[: self.n_labels][is_normal]

    def transform_rows(self, start_time: int, transform: Callable[[Floats], Floats]) -> None:
        """Apply `transform` to the stored rows that arrived at `start_time` or later."""
        for rows, times in (self._rows, self._label_times), (self._sample, self._sample_times):
            rows[times >= start_time] = transform(rows[times >= start_time])
        self.revision += 1

    def add_to_sample(self, row: Floats, n_seen: int) -> int:
        """Sample `row`, which is item number `n_seen`. Return the interval to the next sample."""
        size = self.settings.sample_size
        slot = self.n_sampled if self.n_sampled < size else int(self.rng.random() * size)
        self._sample[slot], self._sample_order[slot] = row, self.n_sampled
        self.n_sampled, self._sample_times[slot] = self.n_sampled + 1, self.clock
        mean_interval = min(n_seen / size, self.settings.max_sampling_interval)
        return 1 + int(self.rng.random() * 2 * (mean_interval - 1)) * (n_seen > size)

    def add(self, row: Floats, class_index: int, was_predicted: bool) -> int:
        """Store a labelled row, and return its slot.

        When the memory is full, the largest class loses its oldest row for which `was_predicted`
        was true, or its oldest row if there is none. This retains rare classes and misclassified
        rows.
        """
        if self.n_labels < self.settings.max_labels:
            slot, self.n_labels = self.n_labels, self.n_labels + 1
        else:
            in_largest_class = (
                self._classes == np.bincount(np.append(self._classes, class_index)).argmax()
            )
            slot = int(np.where(in_largest_class, self._priorities, np.inf).argmin())
        self.n_labels_added, self.revision, self._label_times[slot] = (
            self.n_labels_added + 1,
            self.revision + 1,
            self.clock,
        )
        self._rows[slot], self._classes[slot] = row, class_index
        self._priorities[slot] = self.n_labels_added + (
            0 if was_predicted else 20 * self.settings.max_labels
        )
        return slot

    def clear_labels(self) -> None:
        self.n_labels, self.n_labels_added, self.is_unusual = 0, 0, np.zeros(0, bool)
        self.revision += 1

    def get_imputed_rows(self) -> tuple[Floats, Floats]:
        """Return the sampled and labelled rows with median imputation, and the column medians."""
        rows = np.concatenate([self.sample, self.rows])
        fill_values = np.zeros(self.n_columns, np.float32)
        is_finite = np.isfinite(rows)
        for column in np.flatnonzero(is_finite.any(axis=0)):
            values = rows[is_finite[:, column], column]
            fill_values[column] = np.partition(values, len(values) // 2)[len(values) // 2]
        return np.where(is_finite, rows, fill_values), fill_values

    def find_informative_columns(self) -> Mask:
        """Return a mask of the columns that are not counters, timestamps or identifiers."""
        sample, is_informative = self.sample, np.ones(self.n_columns, bool)
        if self.embedding or len(sample) < 16:
            return is_informative
        differences = np.diff(sample, axis=0)
        n_increases, n_decreases = (differences > 0).sum(axis=0), (differences < 0).sum(axis=0)
        is_timestamp = (sample[0] > 1e9) & (
            n_increases > 0
        )  # Few epoch seconds differ in single precision.
        is_informative[
            ((n_increases >= 15) | is_timestamp) & (n_decreases <= n_increases // 50)
        ] = False
        for _, kind, start, stop, *_ in self.blocks:
            if kind == "category":
                n_distinct = np.unique(
                    sample[:, start:stop] @ np.sqrt(np.arange(2, stop - start + 2))
                ).size
                is_informative[start:stop] = n_distinct < 0.95 * len(sample)
        return is_informative
