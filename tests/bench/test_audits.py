import numpy as np
import pytest

from rarefind.bench.pool.audits import check_audits

CLASS_PRIORS = [0.8, 0.12, 0.04, 0.02, 0.01, 0.01]


@pytest.mark.parametrize("error", [0.01, 0.3])
@pytest.mark.parametrize("size", [30, 200])
def test_audit_interval_coverage_is_at_least_90_percent(error, size):
    rng = np.random.default_rng(0)
    true_labels = rng.choice(6, 3000, p=CLASS_PRIORS)
    is_misclassified = (rng.random(3000) < error) | (true_labels == 5)  # class 5 has not been found
    predictions = np.where(is_misclassified, rng.integers(5, size=3000), true_labels)
    labelled_rows = [int(np.argmax(true_labels == label)) for label in range(5)]
    checks = check_audits(
        true_labels.astype(str), predictions.astype(str), labelled_rows, size, 60, rng
    )
    for results in checks.values():
        is_covered, widths = np.array(results).T
        assert is_covered.mean() >= 0.9
        assert np.median(widths) < (0.9 if size == 30 else 0.4)
