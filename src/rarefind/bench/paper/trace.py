"""Recording a recipe's internal state during a simulation."""

from collections import defaultdict
from functools import cached_property
from typing import Any, cast

import numpy as np

from rarefind.features.vectorizer import Vectorizer
from rarefind.pool.finder import Finder
from rarefind.pool.learner import History
from rarefind.pool.recipes.recipe import RecipeLearner
from rarefind.simulation.metrics import compute_mean_recall
from rarefind.simulation.task import SimulationTask
from rarefind.utils.arrays import Floats


def get_learner_state(finder: Finder) -> tuple[RecipeLearner, History, list[Any]]:
    """Return a recipe's learner, its label history, and the name of each class index."""
    names = list(dict.fromkeys(finder.labels.values()))
    classes = np.array([names.index(label) for label in finder.labels.values()])
    history = History(np.array(list(finder.labels)), classes, np.arange(0))
    return cast(RecipeLearner, finder.learner), history, names


class RecipeTracer:
    """An observer that a simulation calls after each answer.

    `series` holds the criteria's "weights" after each answer. With `evaluate_classifiers`, it also
    holds each classifier's "entropies" and test "accuracies" at the steps listed in "tested".
    """

    def __init__(self, task: SimulationTask, evaluate_classifiers: bool) -> None:
        self.task = task
        self.evaluate_classifiers = evaluate_classifiers
        self.series: dict[str, list[Any]] = defaultdict(list)

    def __call__(self, finder: Finder) -> None:
        learner, history, names = get_learner_state(finder)
        self.series["weights"].append(learner.compute_weights(history).round(4))
        step = len(self.series["weights"])
        if self.evaluate_classifiers and (step in (1, 3, 6) or step % 10 == 0):
            points = learner.space.transformer.transform(self._test_values)
            models = [
                learner.fit_classifier(model, history) for model in learner.recipe.classifiers
            ]
            predictions = [np.array(names)[model.predict(points)] for model in models]
            recalls = [
                compute_mean_recall(self.task.test_labels, prediction) for prediction in predictions
            ]
            self.series["tested"].append(step)
            self.series["entropies"].append(learner.get_context(history).entropies)
            self.series["accuracies"].append(recalls)

    @cached_property
    def _test_values(self) -> Floats:
        vectorizer = Vectorizer(embedding=self.task.embedding).fit(self.task.pool)
        return np.asarray(vectorizer.transform(self.task.test))
