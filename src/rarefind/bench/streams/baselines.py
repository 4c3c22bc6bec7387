"""River's and scikit-activeml's stream samplers, constrained to a given label budget."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarefind.errors import import_optional
from rarefind.simulation.task import SimulationTask
from rarefind.stream.finder import StreamFinder
from rarefind.utils.arrays import Floats

SAMPLERS = ("VariableUncertainty", "Split")
_BATCH_SIZE = 25  # Items between scikit-activeml refits: half the interval between labels.


def run_baselines(
    task: SimulationTask, items: list[Any], labels: list[int], budget: int, seed: int
) -> dict[str, NDArray[Any]]:
    """Return each baseline's predictions for the test rows."""
    test = task.test.to_dicts() if hasattr(task.test, "to_dicts") else task.test
    learner, queried_indices = run_river_sampler(to_records(items), labels, budget, seed)
    finder = _make_scaled_finder(task, items, seed)
    finder.restore((items[index], labels[index]) for index in queried_indices)
    return {
        "River, entropy, its own forest": np.array(
            list(map(learner.predict_one, to_records(test)))
        ),
        "River, entropy": finder.predict(task.test),
    } | {
        f"scikit-activeml, {name}": _run_skactiveml_sampler(name, task, items, labels, budget, seed)
        for name in SAMPLERS
    }


def to_records(items: Sequence[Any]) -> list[dict[Any, Any]]:
    return [item if isinstance(item, dict) else dict(enumerate(item.tolist())) for item in items]


def run_river_sampler(
    records: list[dict[Any, Any]], labels: list[int], budget: int, seed: int
) -> tuple[Any, list[int]]:
    """Return River's entropy sampler on an adaptive random forest, and the queried indices."""
    nominal_columns = [name for name, value in records[0].items() if isinstance(value, str)]
    forest = import_optional("river.forest", "bench").ARFClassifier(
        nominal_attributes=nominal_columns, seed=seed
    )
    learner, queried_indices = (
        import_optional("river.active", "bench").EntropySampler(forest, seed=seed),
        list[int](),
    )
    for index, record in enumerate(records):
        if _should_query(
            learner.query_one(record)[1], len(queried_indices), index, budget, len(records)
        ):
            learner.learn_one(record, labels[index])
            queried_indices.append(index)
    return learner, queried_indices


def _should_query(
    is_requested: bool, n_queried: int, index: int, budget: int, n_items: int
) -> bool:
    """Return whether to query, keeping `n_queried` within 5 of a uniform schedule for `budget`."""
    deficit = budget * (index + 1) / n_items - n_queried
    is_forced = deficit > 5 or budget - n_queried >= n_items - index or not n_queried
    return n_queried < budget and (is_forced or (is_requested and deficit > -5))


def _make_scaled_finder(task: SimulationTask, items: list[Any], seed: int) -> StreamFinder:
    """Return a finder to use as a classifier, with its scaling learned from the whole stream."""
    finder = StreamFinder("auto", seed=seed, embedding=task.embedding)
    finder.wants_many(items if isinstance(items[0], dict) else np.array(items))
    return finder


def _run_skactiveml_sampler(
    name: str, task: SimulationTask, items: list[Any], labels: list[int], budget: int, seed: int
) -> NDArray[Any]:
    finder, n_queried = _make_scaled_finder(task, items, seed), 0
    rows = np.concatenate([finder.encoder.encode_one(item).copy() for item in items])

    class FinderAdapter(import_optional("skactiveml.base", "bench").SkactivemlClassifier):  # type: ignore[misc]
        def fit(self, *_: Any) -> FinderAdapter:
            return self

        def predict_proba(self, candidates: Floats) -> Floats:
            if len(finder.classes_) < 2:
                return np.full((len(candidates), 2), 0.5)
            return finder.learner.posterior(candidates)

    sampler = getattr(import_optional("skactiveml.stream", "bench"), name)
    sampler = sampler(budget=budget / len(items), random_state=seed)
    for start in range(0, len(items), _BATCH_SIZE):
        candidates = rows[start : start + _BATCH_SIZE]
        requested_indices, queried_indices = sampler.query(candidates, clf=FinderAdapter()), []
        for index in range(start, start + len(candidates)):
            if _should_query(
                index - start in requested_indices, n_queried, index, budget, len(items)
            ):
                finder.teach(items[index], labels[index])
                queried_indices.append(index - start)
                n_queried += 1
        sampler.update(candidates, np.array(queried_indices, int))
    return finder.predict(task.test)
