"""The sampler's speed against tomotopy's, and scanning speed relative to real time."""

import csv
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import Any

import numpy as np

from rarefind.bench.datasets import locate_dataset
from rarefind.bench.topics import tasks
from rarefind.errors import import_optional
from rarefind.features.vocabularies import TokenArray, TokenVocabulary, count_words
from rarefind.project.events.model import EventModel
from rarefind.project.events.scan import scan
from rarefind.sources.spec import SourceSpec
from rarefind.topics.corpus import Corpus, to_bags_of_words
from rarefind.topics.gibbs import initialise_state, run_sweep
from rarefind.utils.result_table import ResultTable

N_TOPICS, ALPHA, BETA = 20, 0.1, 0.01
N_SWEEPS = 100


def benchmark_sampler(data_directory: Path | None) -> ResultTable:
    """Time both samplers from a random start, with the same fixed priors, on one thread."""
    rng = np.random.default_rng(0)
    phi, topic_proportions = (
        rng.dirichlet(np.full(5000, 0.02), N_TOPICS),
        rng.dirichlet([0.2] * N_TOPICS, 1000),
    )
    corpora = {
        "ADFA-LD": [
            trace.tokens
            for subset in tasks.load_adfa_split(1, rng, data_directory)
            for trace in subset
        ],
        "planted topics": [
            rng.choice(5000, 200, p=theta @ phi).astype(str) for theta in topic_proportions
        ],
    }
    rows: list[dict[str, Any]] = []
    for name, documents in corpora.items():
        n_tokens = sum(map(len, documents))
        rarefind_rate, tomotopy_rate = (
            N_SWEEPS * n_tokens / _measure_cpu_seconds(make_sampler(documents)) / 1e6
            for make_sampler in (_make_rarefind_sampler, _make_tomotopy_sampler)
        )
        speeds = {
            "rarefind": rarefind_rate,
            "tomotopy": tomotopy_rate,
            "ratio": rarefind_rate / tomotopy_rate,
        }
        rows.append({"corpus": name, "tokens": n_tokens} | speeds)
    return ResultTable(f"Gibbs sampling, {N_TOPICS} topics, millions of tokens a second", rows)


def _measure_cpu_seconds(run_sweeps: Callable[[int], object]) -> float:
    run_sweeps(1)  # JIT warm-up.
    start = process_time()
    run_sweeps(N_SWEEPS)
    return process_time() - start


def _make_rarefind_sampler(documents: list[TokenArray]) -> Callable[[int], object]:
    rng, vocabulary = np.random.default_rng(0), TokenVocabulary.fit(documents, [])
    counts = count_words(list(map(vocabulary.encode, documents)), vocabulary.size)
    corpus = Corpus.from_documents(
        to_bags_of_words(counts, max(map(len, documents))), vocabulary.size
    )
    priors = np.full((len(documents), N_TOPICS), ALPHA)
    state = initialise_state(corpus, priors > 0, rng)

    def run_sweeps(n_sweeps: int) -> None:
        for _ in range(n_sweeps):
            run_sweep(corpus, state, priors, BETA, rng)

    return run_sweeps


def _make_tomotopy_sampler(documents: list[TokenArray]) -> Callable[[int], object]:
    model = import_optional("tomotopy", "bench").LDAModel(k=N_TOPICS, alpha=ALPHA, eta=BETA, seed=0)
    model.optim_interval = 0
    for tokens in documents:
        model.add_doc(tokens.tolist())
    return partial(model.train, workers=1)


def benchmark_scanning(data_directory: Path | None) -> ResultTable:
    """Time decoding, flow, scoring and localising. The labels are arbitrary: only time counts."""
    video, rows = (
        locate_dataset("video/traffic/motorway.avi", data_directory),
        list[dict[str, Any]](),
    )
    with TemporaryDirectory() as directory:
        with (labels_path := Path(directory, "labels.csv")).open("w", newline="") as file:
            spans = [("normal", 0, 20), ("first", 20, 23), ("second", 25, 28)]
            csv.writer(file).writerows(
                [("file", "label", "start", "end"), *((video.name, *s) for s in spans)]
            )
        for words in ("motion", "place"):
            model = EventModel.fit(SourceSpec(str(video), labels=str(labels_path)), words=words)
            wall_start, cpu_start = perf_counter(), process_time()
            duration = scan(model, video).length
            speeds = (
                duration / (perf_counter() - wall_start),
                duration / (process_time() - cpu_start),
            )
            rows.append({"words": words, "by the clock": speeds[0], "by CPU time": speeds[1]})
    return ResultTable("Scanning motorway.avi, times real time", rows)
