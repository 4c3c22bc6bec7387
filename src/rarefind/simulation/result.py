"""The result that `rarefind simulate` reports."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rarefind.pool.finder import Finder
from rarefind.simulation.metrics import LearningCurves, compute_mean_recall
from rarefind.simulation.task import SimulationTask


class TrueClass(NamedTuple):
    """A class of the ground truth: its `label` in the task, its display name and its item count."""

    label: Hashable
    name: str
    size: int


@dataclass(frozen=True)
class ClassResult:
    """One class's results. `found_at` is the query that discovered it; 0 if it was the seed."""

    name: str
    items: int
    found_at: int | None
    labels: int
    recall: float | None


@dataclass(frozen=True)
class SimulationResult:
    """One run. Areas, accuracy and F1 are in percent, as in `LearningCurves`."""

    method: str
    seed: int
    budget: int
    items: int
    without_truth: int
    classes_found: int
    classes_total: int
    accuracy_area: float
    discovery_area: float
    final_accuracy: float
    f1: float
    classes: list[ClassResult]


def summarise_run(
    finder: Finder,
    task: SimulationTask,
    curves: LearningCurves,
    true_classes: Sequence[TrueClass],
    method: str,
    seed: int,
    n_initial_labels: int,
) -> SimulationResult:
    """Return the result of a run. `finder` had `n_initial_labels` before its first query."""
    labels, predicted = list(finder.labels.values()), finder.predict(task.test)

    def summarise_class(label: Hashable, name: str, size: int) -> ClassResult:
        found_at = labels.index(label) + 1 - n_initial_labels if label in labels else None
        rows = task.test_labels == label
        recall = (
            compute_mean_recall(task.test_labels[rows], predicted[rows]) if rows.any() else None
        )
        return ClassResult(name, size, found_at, labels.count(label), recall)

    return SimulationResult(
        method=method,
        seed=seed,
        budget=len(curves.found),
        items=len(task.pool_labels) + len(task.test_labels),
        without_truth=0,
        classes_found=len(set(labels)),
        classes_total=len(true_classes),
        accuracy_area=curves.area,
        discovery_area=curves.discovery,
        final_accuracy=curves.accuracy[-1],
        f1=curves.f1,
        classes=[summarise_class(*true_class) for true_class in true_classes],
    )
