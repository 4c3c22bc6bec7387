"""Label efficiency on streams: public tables read item by item, and a synthetic word stream."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.metrics import roc_auc_score

from rarefind.bench import tasks
from rarefind.bench.streams import baselines
from rarefind.simulation.metrics import compute_mean_recall
from rarefind.simulation.task import SimulationTask
from rarefind.stream.bayes import N_WORDS
from rarefind.stream.finder import StreamFinder
from rarefind.stream.methods import DISCRETE_METHODS
from rarefind.utils.arrays import Ints
from rarefind.utils.progress import track_progress
from rarefind.utils.result_table import ResultTable

DATASETS = ("shuttle", "kdd99", "mnist")
QUERY_RATE = 0.02
WORD_CLASS_PRIORS = (0.50, 0.27, 0.15, 0.04, 0.02, 0.01, 0.01)
"""Three normal classes, then four rare ones."""


def make_stream(task: SimulationTask, order: Ints) -> tuple[list[Any], list[int]]:
    """Return the pool's items in `order`, as records or vectors, and their true labels."""
    items = task.pool[order]
    records = items.to_dicts() if hasattr(items, "to_dicts") else list(items)
    return records, task.pool_labels[order].tolist()


def label_stream(finder: StreamFinder, items: Iterable[Any], labels: Iterable[Any]) -> StreamFinder:
    """Pass `items` through `finder`, answering each query immediately from `labels`."""
    for item, label in zip(items, labels, strict=True):
        if finder.wants(item):
            finder.teach(item, label)
    return finder


def benchmark_label_efficiency(data_directory: Path | None, n_seeds: int) -> Iterator[ResultTable]:
    """Yield each sampler's accuracy, then the realised query rate and late-class discovery."""
    accuracy: dict[str, dict[str, list[float]]] = {}
    budget_metrics: dict[str, list[list[float]]] = {name: [] for name in DATASETS}
    for name, seed in track_progress(
        [(n, s) for n in DATASETS for s in range(n_seeds)], "Streaming"
    ):
        task, rng = tasks.load_paper_task(name, seed, data_directory), np.random.default_rng(seed)
        items, labels = make_stream(task, rng.permutation(len(task.pool_labels)))

        def make_finder(method: str, seed: int = seed, task: SimulationTask = task) -> StreamFinder:
            return StreamFinder(method, QUERY_RATE, seed, task.embedding)

        finders = {
            method: label_stream(make_finder(method), items, labels)
            for method in ("auto", "random")
        }
        predictions = {method: finder.predict(task.test) for method, finder in finders.items()}
        budget = finders["auto"].n_asked
        predictions |= baselines.run_baselines(task, items, labels, budget, seed)
        for method, predicted_labels in predictions.items():
            score = compute_mean_recall(task.test_labels, predicted_labels)
            accuracy.setdefault(method, {}).setdefault(name, []).append(score)
        late_discovery = [
            measure_late_discovery(task, make_finder, method, rng) for method in finders
        ]
        budget_metrics[name].append(
            [len(items), budget, 100 * budget / len(items), *late_discovery]
        )

    yield ResultTable(
        f"Final accuracy, %, at a rate of {QUERY_RATE:.0%} ({n_seeds} seeds)",
        [
            {"sampler": method}
            | {name: float(np.mean(runs)) for name, runs in dataset_scores.items()}
            for method, dataset_scores in accuracy.items()
        ],
        "Accuracy is the mean per-class recall on held-out rows. Each peer gets exactly as many "
        "labels as auto asked for, and rarefind's classifier unless it says otherwise.",
    )
    headings = ("items", "labels", "rate, %", "late classes found, %", "by random, %")
    yield ResultTable(
        "Holding the rate, and finding a class that first appears in the last fifth",
        [
            {"set": name} | dict(zip(headings, np.mean(runs, axis=0).tolist(), strict=True))
            for name, runs in budget_metrics.items()
        ],
        "Every class but the largest is held back in turn.",
    )


def measure_late_discovery(
    task: SimulationTask, make_finder: Callable[[str], StreamFinder], method: str, rng: Generator
) -> float:
    """Return the percentage of classes discovered when each in turn arrives in the last fifth."""
    names, counts = np.unique(task.pool_labels, return_counts=True)
    items, labels = make_stream(task, np.arange(len(task.pool_labels)))
    discoveries = []
    for name in np.delete(names, counts.argmax()):
        arrival_times = rng.random(len(labels))
        arrival_times[task.pool_labels == name] = (
            0.8 + 0.2 * arrival_times[task.pool_labels == name]
        )
        order = np.argsort(arrival_times).tolist()
        finder = label_stream(
            make_finder(method),
            (items[index] for index in order),
            (labels[index] for index in order),
        )
        discoveries.append(name in finder.classes_)
    return 100 * float(np.mean(discoveries))


def make_word_stream(n_clips: int, rng: Generator) -> tuple[Ints, Ints]:
    """Return `n_clips` clips of eight words, a fifth of them noise, and their classes.

    Each rare class is a normal class with two regions changed.
    """
    prototypes = rng.integers(N_WORDS, size=(len(WORD_CLASS_PRIORS), 8))
    for rare_class in range(3, len(WORD_CLASS_PRIORS)):
        prototypes[rare_class] = prototypes[rng.integers(3)]
        changed_regions = rng.choice(8, 2, replace=False)
        prototypes[rare_class, changed_regions] += rng.integers(1, N_WORDS, 2)
    classes = rng.choice(len(WORD_CLASS_PRIORS), n_clips, p=WORD_CLASS_PRIORS)
    noise = rng.integers(N_WORDS, size=(n_clips, 8))
    return np.where(rng.random((n_clips, 8)) < 0.2, noise, prototypes[classes] % N_WORDS), classes


def run_word_stream(method: str, seed: int) -> tuple[float, int, int]:
    """Return the final AUROC, the query count (at most 100) and the count of rare answers."""
    words, classes = make_word_stream(4500, np.random.default_rng(seed))
    finder, answers = StreamFinder(method, 1, seed), list[int]()
    for normal_class in range(3):
        finder.teach(words[np.argmax(classes == normal_class)], normal_class, unusual=False)
    for item, label in zip(words[:1500], classes[:1500].tolist(), strict=True):
        if finder.wants(item):
            finder.teach(item, label, unusual=label >= 3)
            answers.append(label)
            if len(answers) == 100:
                break
    auroc = roc_auc_score(classes[1500:] >= 3, finder.p_unusual(words[1500:]))
    return float(auroc), len(answers), sum(label >= 3 for label in answers)


def benchmark_word_stream(n_runs: int = 25) -> ResultTable:
    headings = ("final AUROC", "labels", "of them unusual")
    rows: list[dict[str, Any]] = []
    for method in track_progress(DISCRETE_METHODS, "Simulated words", len(DISCRETE_METHODS)):
        means = np.mean([run_word_stream(method, seed) for seed in range(n_runs)], axis=0).tolist()
        rows.append({"method": method} | dict(zip(headings, means, strict=True)))
    return ResultTable(
        f"The published methods on a simulated stream of words ({n_runs} runs)", rows
    )
