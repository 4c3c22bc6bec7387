"""The joint topic model against baselines, with 1, 2 and 5 examples per rare class."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from rarefind.bench.runner import TrialKey, run_trials
from rarefind.bench.topics import tasks
from rarefind.bench.topics.baselines import score_per_class_lda, score_supervised_lda, score_svm
from rarefind.features.motion.vocabularies import MotionVocabulary, PositionVocabulary
from rarefind.features.vocabularies import TokenVocabulary, Vocabulary, count_words
from rarefind.topics.attribution import compute_attribution
from rarefind.topics.model import RareTopicModel
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.result_table import ResultTable

TITLES = {
    "bars": "Bars",
    "adfa": "ADFA-LD: six attacks",
    "ped1": "UCSD Ped1: bicycle, cart and skateboard",
    "ped2": "UCSD Ped2: anything on wheels",
    "umn": "UMN indoors: the crowd runs",
}
JOINT_METHOD, POSITION_WORDS_METHOD = "joint topic model", "joint topic model, place-tied words"
BASELINES: dict[str, Callable[[Any, Ints, Any, RareTopicModel], Floats]] = {
    "LDA per class": score_per_class_lda,
    "supervised LDA": score_supervised_lda,
    "linear SVM": lambda train, classes, new, _: score_svm(train, classes, new, "linear"),
    "RBF SVM": lambda train, classes, new, _: score_svm(train, classes, new, "rbf"),
}
MATCHED_FALSE_ALARM_RATE = 0.05
NOTE = (
    "Accuracy is mean recall a class. Matched: every method's threshold is moved to 5% false "
    "alarms on the test set (± is a standard error over seeds). AUROC sets each rare class against "
    "typical. Own: the method's own decision. Location is the AUROC of single tokens."
)


def compute_metrics(scores: Floats, classes: Ints) -> dict[str, float]:
    """Return metrics for `scores`, (n_documents, n_rare). A score above 0 predicts that class."""
    max_scores, best_classes, is_typical = (
        scores.max(axis=1),
        scores.argmax(axis=1) + 1,
        classes == 0,
    )
    threshold = np.quantile(max_scores[is_typical], 1 - MATCHED_FALSE_ALARM_RATE, method="higher")
    pairs = [(c, is_typical | (classes == c)) for c in range(1, classes.max() + 1)]
    return {
        "matched": balanced_accuracy_score(classes, best_classes * (max_scores > threshold)),
        "AUROC": np.mean(
            [roc_auc_score(~is_typical[rows], scores[rows, c - 1]) for c, rows in pairs]
        ),
        "own": balanced_accuracy_score(classes, best_classes * (max_scores > 0)),
        "own false alarms": np.mean(max_scores[is_typical] > 0),
    }


def run_trial(
    task: str,
    n_examples: int,
    method: str,
    seed: int,
    data_directory: Path | None,
    results_directory: Path,
) -> dict[str, float]:
    """Run one method. All get the same split, words and number of topics."""
    rng = np.random.default_rng(seed)
    vocabulary_class: type[Vocabulary] = TokenVocabulary
    if task == "bars":
        train, test = tasks.make_bars_split(n_examples, rng)
    elif task == "adfa":
        train, test = tasks.load_adfa_split(n_examples, rng, data_directory)
    else:
        train, test = tasks.load_video_split(
            task, n_examples, rng, data_directory, results_directory / "flow"
        )
        vocabulary_class = (
            PositionVocabulary if method == POSITION_WORDS_METHOD else MotionVocabulary
        )
    typical_tokens, rare_tokens = (
        [d.tokens for d in train if bool(d.label) == is_rare] for is_rare in (False, True)
    )
    vocabulary = vocabulary_class.fit(
        typical_tokens, rare_tokens, ngrams=2 if task == "adfa" else 1
    )
    train_counts, test_counts = (
        count_words([vocabulary.encode(d.tokens) for d in subset], vocabulary.size)
        for subset in (train, test)
    )
    train_labels, test_labels = (
        np.array([d.label for d in documents]) for documents in (train, test)
    )
    model = RareTopicModel(len(tasks.BARS) if task == "bars" else vocabulary.n_topics, 0, seed)
    if method in BASELINES:
        return compute_metrics(
            BASELINES[method](train_counts, train_labels, test_counts, model), test_labels
        )
    model.fit(train_counts, train_labels)
    metrics = compute_metrics(
        model.event_scores(test_counts)[:, 1:] - model.threshold_, test_labels
    )
    if annotated_documents := [d for d in test if d.label and d.event_mask is not None]:
        event_mask = np.concatenate([np.asarray(d.event_mask) for d in annotated_documents])
        attributions = np.concatenate(
            [compute_attribution(model, vocabulary, d.tokens, d.label) for d in annotated_documents]
        )
        metrics["location"] = roc_auc_score(event_mask, attributions)
    return metrics


def compare_methods(
    names: list[str],
    n_seeds: int,
    data_directory: Path | None,
    results_directory: Path,
    n_jobs: int,
) -> Iterator[ResultTable]:
    """Yield a table for each task."""
    for task in names:
        cases = [
            (n, m)
            for n in ((1,) if task == "bars" else (1, 2, 5))
            for m in (JOINT_METHOD, *BASELINES)
        ]
        if task in tasks.SCENES:
            cases.insert(1, (1, POSITION_WORDS_METHOD))
        trials: dict[TrialKey, Callable[[], Any]] = {
            (task, n, method, seed): partial(
                run_trial, task, n, method, seed, data_directory, results_directory
            )
            for seed in range(n_seeds)
            for n, method in cases
        }
        runs = run_trials(trials, results_directory, n_jobs)
        rows: list[dict[str, Any]] = [
            {"examples": n, "method": method}
            | _summarise_runs([runs[task, n, method, s] for s in range(n_seeds)])
            for n, method in cases
        ]
        yield ResultTable(
            f"{TITLES[task]} ({n_seeds} seeds)", rows, NOTE if task == names[-1] else ""
        )


def _summarise_runs(runs: list[dict[str, float]]) -> dict[str, Any]:
    summary = {}
    for name in dict.fromkeys(name for run in runs for name in run):
        values = [run[name] for run in runs if name in run]
        summary[name] = round(float(np.mean(values)), 3)
        if name == "matched" and len(values) > 1:
            summary["±"] = round(float(np.std(values, ddof=1) / np.sqrt(len(values))), 3)
    return summary
