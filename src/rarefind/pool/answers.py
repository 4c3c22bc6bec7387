"""The user's answer for each row, and the mask of rows that can still be queried."""

import operator
from collections.abc import Hashable, Iterable, Mapping
from typing import Self

import numpy as np

from rarefind.classes import normalise_label
from rarefind.errors import RarefindError
from rarefind.pool.duplicates import DuplicateIndex
from rarefind.pool.learner import History
from rarefind.utils.limits import CLASSES


class PoolAnswers:
    """Labels in the order given, skipped rows and junk. A row has at most one answer."""

    def __init__(self, duplicates: DuplicateIndex) -> None:
        self._duplicates = duplicates
        self.labels: dict[int, Hashable] = {}
        self.skipped: set[int] = set()
        self.junk: set[int] = set()
        self.class_names: dict[Hashable, Hashable] = {}
        """Each class's name as first given, by its normalised key, in order of first appearance."""
        self.askable = np.ones(len(duplicates.hashes), bool)

    def __contains__(self, row: int) -> bool:
        return row in self.labels or row in self.skipped or row in self.junk

    def validate_row(self, row: int) -> int:
        """Return `row` as an int. Raise `RarefindError` unless it is an index into the pool."""
        n_rows = len(self.askable)
        if not isinstance(row, int | np.integer) or not 0 <= row < n_rows:
            raise RarefindError(
                f"{row!r} is not a row. Rows are positions from 0 to {n_rows - 1:,}."
            )
        return operator.index(row)

    def add_answers(
        self, labels: Mapping[int, Hashable], skipped: Iterable[int] = (), junk: Iterable[int] = ()
    ) -> Self:
        """Record answers for unanswered rows. If any is invalid, raise and record none."""
        names, new_labels = dict(self.class_names), {}
        for row, label in labels.items():
            name = _validate_label(label)
            new_labels[self.validate_row(row)] = names.setdefault(normalise_label(name), name)
        CLASSES.check_size(len(names), "The pool")
        skipped, junk = set(map(self.validate_row, skipped)), set(map(self.validate_row, junk))
        self.class_names = names
        self.labels |= new_labels
        self.skipped |= skipped
        self.junk |= junk
        self.askable[
            self._duplicates.find_duplicates_of_any(
                np.array([*new_labels, *skipped, *junk], np.int64)
            )
        ] = False
        return self

    def find_class_index(self, label: Hashable) -> int | None:
        """Return the index of class `label` in the history, or None if no row has that label."""
        key = normalise_label(_validate_label(label))
        return list(self.class_names).index(key) if key in self.class_names else None

    def copy_without_row(self, row: int) -> PoolAnswers:
        labels = {other_row: label for other_row, label in self.labels.items() if other_row != row}
        return PoolAnswers(self._duplicates).add_answers(
            labels, self.skipped - {row}, self.junk - {row}
        )

    def to_history(self) -> History:
        class_indices = {name: i for i, name in enumerate(self.class_names.values())}
        columns = (
            list(self.labels),
            [class_indices[n] for n in self.labels.values()],
            sorted(self.junk),
        )
        return History(*(np.array(column, np.int64) for column in columns))


def _validate_label(label: Hashable) -> Hashable:
    name = label.item() if isinstance(label, np.generic) else label
    name = name.strip() if isinstance(name, str) else name
    if not isinstance(name, str | int | float) or name == "" or name != name:
        raise RarefindError(f"{label!r} cannot name a class. Give a word or a number.")
    return name
