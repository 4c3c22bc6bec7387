"""A saved classifier's latency, and the alarm quality of a stream warm-started from it."""

import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from rarefind.bench import datasets
from rarefind.pool.finder import Finder
from rarefind.project.saved import load
from rarefind.stream.finder import StreamFinder
from rarefind.utils.result_table import ResultTable

DATASETS = ("shuttle", "kdd99", "covertype", "frogs", "ai4i")
MAX_ROWS, LABEL_BUDGET = 40_000, 100
_RAREFIND_SCRIPT = "import rarefind, sys; rarefind.load(sys.argv[1]).predict({row})"
_BASELINE_SCRIPT = "import pickle, polars, sys; "
_BASELINE_SCRIPT += "pickle.load(open(sys.argv[1], 'rb')).predict(polars.DataFrame([{row}]))"


def benchmark_saved_classifier(data_directory: Path | None) -> Iterator[ResultTable]:
    alarm_rows, speed_rows = [], []
    for name in DATASETS:
        table = (
            datasets.load_table(name, data_directory)
            .sample(fraction=1, shuffle=True, seed=0)
            .head(MAX_ROWS)
        )
        train, test = table.head(len(table) // 2), table.tail(len(table) // 2)
        finder = Finder(train.drop("label"))
        for _ in range(LABEL_BUDGET):
            finder.teach(row := finder.ask(), train["label"][row])
        with TemporaryDirectory(prefix="rarefind-") as directory:
            finder.save(file := Path(directory, "saved.model"))
            alarm_rows.append({"set": name} | _measure_alarms(file, test))
            speed_rows.append({"set": name} | _measure_speed(file, train[list(finder.labels)]))
    yield ResultTable("F1 of the alarms on the second half, in percent", alarm_rows, "")
    yield ResultTable("A saved classifier against pickled extra trees", speed_rows, "")


def _measure_alarms(file: Path, table: pl.DataFrame) -> dict[str, Any]:
    model, items, labels = load(file), table.drop("label"), table["label"]
    normal_classes = [
        name for name, is_unusual in model.is_unusual_by_class.items() if not is_unusual
    ]
    is_anomaly = ~labels.is_in(normal_classes).to_numpy()
    alarms = {"predict": ~np.isin(model.predict(items), np.array(normal_classes))}
    for heading, should_answer in ("--from", False), ("--from, answered", True):
        finder, alarms[heading] = StreamFinder.from_model(model), np.zeros(len(table), bool)
        for start in range(0, len(table), 500):
            questions, findings = finder.watch(items[start : start + 500])
            alarms[heading][[start + finding.position for finding in findings]] = True
            for index in (start + question.position for question in questions if should_answer):
                finder.teach(items.row(index, named=True), labels[index])
    normal_items = items.filter(~is_anomaly)
    n_false_alarms = sum(finding.new for finding in StreamFinder().watch(normal_items)[1])
    scores = {
        heading: 100 * f1_score(is_anomaly, alarm_mask) for heading, alarm_mask in alarms.items()
    }
    return scores | {"usual rows": len(normal_items), "called new": n_false_alarms}


def _measure_speed(file: Path, train: pl.DataFrame) -> dict[str, Any]:
    items, model = train.drop("label"), load(file)
    categorical_step = (
        OneHotEncoder(handle_unknown="ignore"),
        items.select(pl.selectors.string()).columns,
    )
    transformer = ColumnTransformer(
        [("words", *categorical_step)], remainder="passthrough", sparse_threshold=0
    )
    baseline = make_pipeline(transformer, ExtraTreesClassifier()).fit(items, train["label"])
    (baseline_path := file.with_suffix(".pickle")).write_bytes(pickle.dumps(baseline))
    row = items.row(0, named=True)

    def time_process(script: str, path: Path) -> float:
        command = [sys.executable, "-c", script.format(row=row), str(path)]
        return _measure_median_seconds(lambda: subprocess.run(command, check=True), 3)

    return {
        "a row, ms": 1000 * _measure_median_seconds(lambda: model.classify(row), 300),
        "the peer's": 1000
        * _measure_median_seconds(lambda: baseline.predict_proba(pl.DataFrame([row])), 30),
        "a new process, s": time_process(_RAREFIND_SCRIPT, file),
        "the peer's ": time_process(_BASELINE_SCRIPT, baseline_path),
        "kB": file.stat().st_size // 1000,
    }


def _measure_median_seconds(function: Callable[[], object], n_repeats: int) -> float:
    durations = []
    for _ in range(n_repeats):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return median(durations)
