"""A run of extreme outliers may fill a chunk, and leave no row for the other detectors."""

import numpy as np
import pytest

from rarefind import Finder, StreamFinder
from rarefind.anomaly.suite import CHUNK_CELLS, DetectorSuite, merge_summaries
from rarefind.features.in_memory import InMemoryEncoding


def generate_burst(rng, row_count, column_count, burst):
    """Return rows with a relation, a few-valued column, and extreme values in the slice `burst`."""
    values = rng.normal(size=(row_count, column_count))
    values[:, 1] = values[:, 0] + rng.normal(scale=0.01, size=row_count)
    values[:, 2] = rng.random(row_count) < 0.005
    values[burst] += rng.choice([1e3, -1e9, 1e20])
    return values


@pytest.mark.parametrize("seed", range(12))
def test_detector_results_do_not_depend_on_chunk_boundaries(seed):
    rng, row_count = np.random.default_rng(seed), 600
    length = int(rng.integers(1, 12))
    start = [0, int(rng.integers(1, row_count - length)), row_count - length][seed % 3]
    data = generate_burst(rng, row_count, 4, slice(start, start + length))
    encoding = InMemoryEncoding().fit(data)
    values = encoding.transform(data)
    detectors = DetectorSuite(values, encoding.blocks_, row_count, seed)

    def find_groups(boundaries):
        chunks = zip(boundaries, [*boundaries[1:], row_count], strict=True)
        parts = [
            detectors.summarise_rows(values[first:stop], first)
            for first, stop in chunks
            if first < stop
        ]
        groups = detectors.find_groups(merge_summaries(parts), values.__getitem__)
        return [(group.reason, group.rows.tolist()) for group in groups]

    groups = find_groups([0, start, start + length])
    assert groups == find_groups([0])
    assert any(start in rows for _, rows in groups)


def test_finder_asks_about_burst_that_fills_last_chunk():
    column_count = 64
    chunk_size = 2048 + CHUNK_CELLS // column_count
    burst = slice(chunk_size - 4, None)
    finder = Finder(generate_burst(np.random.default_rng(0), chunk_size + 6, column_count, burst))
    finder.teach(0, "normal")
    assert finder.ask() >= burst.start


@pytest.mark.parametrize("has_classifier", [False, True])
def test_stream_raises_alarm_for_batch_of_extreme_outliers(has_classifier):
    values = generate_burst(np.random.default_rng(0), 610, 4, slice(600, None))
    (finder := Finder(values[:600])).teach(0, "normal")
    stream = (
        StreamFinder.from_model(finder.build_classifier()) if has_classifier else StreamFinder()
    )
    stream.watch(values[:600])
    _, alarms = stream.watch(values[600:])
    assert alarms[0].position == 0
