"""The contract of `AnomalyDetector`. A new detector needs an entry in `ANOMALY_INJECTORS`."""

import pickle
from functools import reduce

import numpy as np
import pytest

from rarefind.anomaly.detectors import DETECTORS
from rarefind.anomaly.groups import STRONG_EVIDENCE
from rarefind.anomaly.suite import DetectorSuite, detect_anomaly_groups, merge_summaries
from rarefind.features.in_memory import InMemoryEncoding

ROW_COUNT = 4000
ANOMALY_ROWS = np.arange(50, ROW_COUNT, 200)

pytestmark = [
    pytest.mark.parametrize("name", DETECTORS),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


def inject_extreme_values(data, rng):
    data[ANOMALY_ROWS, 0] = 12


def inject_relation_violations(data, rng):
    data[:, 1] = data[:, 0] + rng.normal(scale=0.05, size=ROW_COUNT)
    data[ANOMALY_ROWS, :2] = 0.5, -0.5


def inject_rare_category(data, rng):
    data[:, 0] = rng.integers(2, size=ROW_COUNT) * 2
    data[ANOMALY_ROWS, 0] = 1


def inject_isolated_cluster(data, rng):
    data[:, :] = 0.3 * data + rng.choice([-2, 2], size=(ROW_COUNT, 1))
    data[ANOMALY_ROWS[:6]] = np.tile([2, -2], 3)  # More rows could get their own centre.


def inject_dense_cluster(data, rng):
    data[ANOMALY_ROWS] = 0.5 + 0.01 * data[ANOMALY_ROWS]


ANOMALY_INJECTORS = {
    "columns": inject_extreme_values,
    "relations": inject_relation_violations,
    "levels": inject_rare_category,
    "islands": inject_isolated_cluster,
    "clumps": inject_dense_cluster,
}


def vectorize_array(data):
    return InMemoryEncoding().fit(data).vectorize(data)


def generate_anomalous_pool(name):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(ROW_COUNT, 6))
    ANOMALY_INJECTORS[name](data, rng)
    return vectorize_array(data)


def convert_to_lists(groups):
    return [group._replace(rows=group.rows.tolist()) for group in groups]


def test_strongest_group_is_injected_anomaly(name):
    groups = detect_anomaly_groups(generate_anomalous_pool(name), 0, [name])
    strongest = max(groups, key=lambda group: group.evidence)
    assert strongest.evidence >= STRONG_EVIDENCE
    assert strongest.rows[0] in ANOMALY_ROWS
    assert np.isin(strongest.rows, ANOMALY_ROWS).mean() > 0.8
    assert {group.detector for group in groups} == {name}


def test_same_seed_gives_same_groups(name):
    pool = generate_anomalous_pool(name)
    first, second = (convert_to_lists(detect_anomaly_groups(pool, 7, [name])) for _ in range(2))
    assert first == second != []


@pytest.mark.parametrize(
    "boundaries",
    [[1000, 2500], [0, 2000, 2000, ROW_COUNT], [50, 51], range(37, ROW_COUNT, 37)],
    ids=["large", "empty", "one-row", "small"],
)
def test_groups_do_not_depend_on_partitions(name, boundaries):
    pool = generate_anomalous_pool(name)
    suite = DetectorSuite(pool.values, pool.blocks, ROW_COUNT, 0, [name])
    worker_suite = pickle.loads(pickle.dumps(suite))
    partitions = zip(np.split(pool.values, boundaries), [0, *boundaries], strict=True)
    parts = [pickle.loads(pickle.dumps(worker_suite.summarise_rows(*p))) for p in partitions]
    summaries = reduce(lambda left, right: merge_summaries([left, right]), parts)
    groups = suite.find_groups(summaries, pool.values.__getitem__)
    assert convert_to_lists(groups) == convert_to_lists(detect_anomaly_groups(pool, 0, [name]))


@pytest.mark.parametrize("seed", range(3))
def test_gaussian_pool_has_no_strong_group(name, seed):
    pool = vectorize_array(np.random.default_rng(seed).normal(size=(ROW_COUNT, 6)))
    groups = detect_anomaly_groups(pool, seed, [name])
    assert [group for group in groups if group.evidence >= STRONG_EVIDENCE] == []


def test_constant_pool_has_no_group(name):
    assert detect_anomaly_groups(vectorize_array(np.full((500, 3), 7.5)), 0, [name]) == []


@pytest.mark.parametrize("row_count", [0, 1])
def test_empty_or_one_row_pool_has_no_group(name, row_count):
    pool = generate_anomalous_pool(name).take_rows(slice(row_count))
    assert detect_anomaly_groups(pool, 0, [name]) == []
