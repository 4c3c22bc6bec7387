"""The estimator checks of scikit-learn and River, and pickling."""

import pickle
from itertools import islice

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from rarefind import StreamFinder
from rarefind.pool.estimator import RareClassifier
from rarefind.stream.methods import METHODS


@parametrize_with_checks([RareClassifier()])
def test_rare_classifier_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_river_classifier_passes_river_checks():
    checks = pytest.importorskip("river.checks")
    model = StreamFinder().to_river()
    for check in checks.yield_checks(model):
        check(model.clone())


def test_river_clone_is_unfitted_and_independent_of_finder():
    pytest.importorskip("river")
    (finder := StreamFinder()).teach({"a": 1.5}, "old")
    (clone := finder.to_river().clone()).learn_one({"a": 9.5}, "new")
    assert (clone.predict_one({"a": 1.5}), finder.classes_.tolist()) == ("new", ["old"])


@pytest.mark.parametrize("method", METHODS)
def test_unpickled_stream_finder_continues_identically(method):
    rng = np.random.default_rng(0)
    items = [{"x": rng.normal(9 * (n % 20 == 7)), "k": "ab"[n % 2]} for n in range(600)]

    def label_queries(finder, indices):
        queried = [n for n in indices if finder.wants(items[n])]
        for n in queried:
            finder.teach(items[n], "odd" if n % 20 == 7 else "normal")
        return queried, finder.p_unusual(list(islice(items, 40))).tolist()

    label_queries(finder := StreamFinder(method, rate=0.1), range(300))
    copy = pickle.loads(pickle.dumps(finder))
    assert label_queries(copy, range(300, 600)) == label_queries(finder, range(300, 600))
