import numpy as np
import pytest

from rarefind import Finder, PoolExhausted, RarefindError
from rarefind.bench.pool import active_search


def generate_fraud_data(n_rows, sizes):
    """Return fraud clusters along different columns, and 200 outliers of another class."""
    rng = np.random.default_rng(0)
    data, truth = rng.normal(size=(n_rows, 8)), np.full(n_rows, "fine", object)
    for column, rows in enumerate(np.split(rng.permutation(n_rows), np.cumsum([*sizes, 200]))[:-1]):
        data[rows, column] += 8
        truth[rows] = "fraud" if column < len(sizes) else "test card"
    return data, truth


def run_active_search(finder, truth, n):
    for _ in range(n):
        finder.teach(row := finder.ask(collect="Fraud"), truth[row])
    return np.array([row for row, label in finder.labels.items() if label == "fraud"])


@pytest.mark.parametrize("n_rows", [4000, 150_000])
def test_active_search_finds_every_cluster_of_target_class(n_rows):
    data, truth = generate_fraud_data(n_rows, [300, 15, 15])
    fraud_rows = run_active_search(Finder(data), truth, 80)
    assert len(fraud_rows) >= 60
    assert set(data[fraud_rows].argmax(axis=1)) == {0, 1, 2}


@pytest.mark.parametrize("method", ["auto", "adaptive"])
def test_active_search_supports_restore_and_forget(method):
    data, truth = generate_fraud_data(12_000, [40])
    finder, resumed = Finder(data, method), Finder(data, method)
    run_active_search(finder, truth, 14)
    resumed.restore(finder.labels)
    assert resumed.ask_batch(12, collect="fraud") == finder.ask_batch(12, collect="fraud")
    (question,) = finder.questions(collect=" FRAUD ")
    assert question[1:] == ("collect", "the likeliest to be fraud")
    finder.forget(last_row := list(finder.labels)[-1])
    assert finder.ask(collect="fraud") == last_row


def test_active_search_exhausts_pool_and_rejects_invalid_class_name():
    data, truth = generate_fraud_data(260, [10])
    finder = Finder(data[:45])
    run_active_search(finder, truth, 45)
    with pytest.raises(PoolExhausted):
        finder.ask(collect="fraud")
    with pytest.raises(RarefindError, match="cannot name a class"):
        Finder(data).ask(collect=" ")


@pytest.mark.parametrize("method", active_search.SEARCH_METHODS)
def test_active_search_baselines_find_separated_class(method):
    data, truth = generate_fraud_data(400, [6])
    rows = list(active_search.SEARCH_METHODS[method](data, truth == "fraud", 0))
    assert len(set(rows)) == len(rows) <= 100
    assert (truth[rows] == "fraud").any()


def test_active_search_finds_multivariate_anomalies(real_data_directory):
    values, is_anomaly = active_search.load_anomaly_pool("wilt", 0, real_data_directory)
    assert (
        is_anomaly[active_search.run_active_search(values, is_anomaly, 0)].sum()
        > 0.6 * is_anomaly.sum()
    )
