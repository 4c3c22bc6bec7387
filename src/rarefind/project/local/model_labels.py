"""The model labels that a finder trains on, and the questions that verify them."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from itertools import zip_longest
from zlib import crc32

from rarefind.pool.finder import Finder, RowQuestion
from rarefind.project.local.items import ItemIndex
from rarefind.project.store.state import AnnotationState
from rarefind.project.team.agreement import (
    MIN_SPOT_CHECKS,
    count_spot_checks,
    is_model_trusted,
    resolve_model_labels,
)

_SPOT_CHECK_REASON = "picked at random, to see how often the model is right"


@dataclass
class PoolModelLabels:
    """`labels` maps rows that no person has answered to a labelling model's class."""

    labels: dict[int, str] = field(default_factory=dict)
    is_trusted: bool = False
    n_checked: int = 0
    known_classes: Set[str] = frozenset()
    models: dict[int, str] = field(default_factory=dict)
    suspected_errors: dict[int, str] = field(default_factory=dict)

    @classmethod
    def from_state(cls, state: AnnotationState, items: ItemIndex) -> PoolModelLabels:
        names, model_labels = resolve_model_labels(state), state.votes.model_labels
        rows = items.get_rows(names).items()
        labels = {row: names[item] for item, row in rows}
        models = {row: model_labels[item].model for item, row in rows}
        return cls(
            labels,
            is_model_trusted(state),
            count_spot_checks(state)[0],
            set(state.label_counts),
            models,
        )

    @property
    def used_rows(self) -> dict[int, str]:
        """The model labels used for training. They precede human labels in the examples."""
        if not self.is_trusted:
            return {}
        return {row: name for row, name in self.labels.items() if row not in self.suspected_errors}

    def index_models(self) -> dict[int, str]:
        """Return the name of the model behind each of `used_rows`, by its index among them."""
        return dict(enumerate(self.models[row] for row in self.used_rows))

    def restore_finder(
        self, finder: Finder, labels: Mapping[int, str], skipped: list[int], junk: list[int]
    ) -> None:
        """Restore `labels`, and a trusted model's labels that are not suspected errors."""
        if self.is_trusted and self.labels:
            finder.restore({**self.labels, **labels}, skipped, junk)
            self.suspected_errors = {
                suspect.row: str(suspect.suggested)
                for suspect in finder.doubts()
                if suspect.row in self.labels
            }
            labels = {**self.used_rows, **labels}
        finder.restore(labels, skipped, junk)

    def select_questions(self, finder: Finder, n: int, label_count: int) -> list[RowQuestion]:
        """Return up to `n` priority questions. `label_count` is the number of human labels."""
        if not self.is_trusted:
            is_check_due = self.labels and self.n_checked < 2 * MIN_SPOT_CHECKS
            return finder.select_questions_among(list(self.labels), n) if is_check_due else []
        sizes = Counter(name for name in self.labels.values() if name not in self.known_classes)
        first_rows = {
            name: row
            for row, name in reversed(self.labels.items())
            if row not in self.suspected_errors
        }
        new_class_questions = [
            RowQuestion(first_rows[name], "model", f"the model proposes a new class, {name}")
            for name, _ in sizes.most_common()
            if name in first_rows
        ]
        conflict_questions = [
            RowQuestion(
                row, "model", f"the model says {self.labels[row]}, and the classifier {name}"
            )
            for row, name in self.suspected_errors.items()
        ]
        sampled_rows = sorted(self.labels, key=lambda row: crc32(b"%d" % row))[: 1 + n // 5]
        queues = [new_class_questions, conflict_questions][:: 1 if label_count % 2 else -1]
        interleaved = [question for pair in zip_longest(*queues) for question in pair if question]
        if label_count % 5 == 0:
            interleaved[:0] = [
                RowQuestion(row, "random", _SPOT_CHECK_REASON) for row in sampled_rows
            ]
        return list({question.row: question for question in interleaved}.values())[:n]
