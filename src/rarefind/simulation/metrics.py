"""The metrics of a simulation, in percent."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score, recall_score

from rarefind.simulation.task import SimulationTask
from rarefind.utils.arrays import Floats


class LearningCurves(NamedTuple):
    """The metrics of one run, in percent. `accuracy` and `found` have one value per query."""

    accuracy: list[float]
    found: list[float]
    f1: float

    @property
    def area(self) -> float:
        return float(np.mean(self.accuracy))

    @property
    def discovery(self) -> float:
        return float(np.mean(self.found))


def compute_mean_recall(expected: NDArray[Any], predicted: NDArray[Any]) -> float:
    """Return the mean recall of the classes in `expected`; an undiscovered class scores 0."""
    score = recall_score(expected, predicted, labels=np.unique(expected), average="macro")
    return 100 * float(score)


def compute_pool_weights(task: SimulationTask) -> Floats:
    """Return each test row's weight: the pool count of its class over the test count."""
    names, class_indices, counts = np.unique(
        task.test_labels, return_inverse=True, return_counts=True
    )
    weights: Floats = (np.array([np.sum(task.pool_labels == name) for name in names]) / counts)[
        class_indices
    ]
    return weights


def compute_pool_f1(task: SimulationTask, predicted: NDArray[Any]) -> float:
    """Return the macro-F1 in percent, with test rows weighted to the pool's class proportions."""
    expected, weights = task.test_labels, compute_pool_weights(task)
    score = f1_score(
        expected,
        predicted,
        labels=np.unique(expected),
        average="macro",
        sample_weight=weights,
        zero_division=0,
    )
    return 100 * float(score)
