from math import e, exp, inf, log, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefind import RarefindError
from rarefind.pool.recipes.checkpoints import ModelCheckpoints
from rarefind.pool.recipes.query_context import compute_classification_entropy
from rarefind.pool.rules import Adaptive, Bandit, LabelOutcome, compute_log_gibbs, sample_index


def make_outcome(query_proba=(0.3, 0.1), is_new_class=False, before=0.0, after=0.0, n=10):
    return LabelOutcome(np.log(query_proba), n, is_new_class, before, after)


def test_gibbs_distribution_is_invariant_to_utility_scale():
    expected = np.exp([0, 1.5, 3]) / np.exp([0, 1.5, 3]).sum()
    for utility in ([0, 0.5, 1], [-3e9, -2e9, -1e9]):
        assert np.exp(compute_log_gibbs(np.array(utility), 3)) == pytest.approx(expected)


def test_gibbs_distribution_is_uniform_over_ties():
    assert np.exp(compute_log_gibbs(np.array([2.0, 1, 2]), inf)).tolist() == [0.5, 0, 0.5]
    assert np.exp(compute_log_gibbs(np.ones(4), 100)) == pytest.approx(0.25)


def test_sample_index_is_proportional_to_weights():
    rng = np.random.default_rng(0)
    counts = np.bincount([sample_index(np.array([0, 3.0, 0, 1]), rng) for _ in range(4000)])
    assert counts / 4000 == pytest.approx([0, 0.75, 0, 0.25], abs=0.02)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [([9], 0), ([5, 5, 5], 1), ([7, 0], 0), ([0, 0], 0), ([2, 1, 1, 0], 0.75)],
)
def test_classification_entropy_matches_eq_16(counts, expected):
    assert compute_classification_entropy(np.array(counts)) == pytest.approx(expected)


def test_adaptive_reward_spans_0_to_1():
    reward = Adaptive().compute_reward
    assert reward(make_outcome(before=1)) == pytest.approx(0)
    assert reward(make_outcome()) == pytest.approx(0.25)
    assert reward(make_outcome(is_new_class=True, after=1)) == pytest.approx(1)


def test_adaptive_weights_match_eq_18():
    # A discovery at constant entropy has reward 0.75, which the criteria share 3 to 1.
    raw = np.array([0.6 * 0.4 + 0.38 * 0.75 * 0.75 + 0.02, 0.6 * 0.6 + 0.38 * 0.75 * 0.25 + 0.02])
    weights = Adaptive().update_weights(np.array([0.4, 0.6]), make_outcome(is_new_class=True))
    assert weights == pytest.approx(raw / raw.sum())


def test_adaptive_weights_ignore_outcomes_beyond_memory_length():
    rule, weights = Adaptive(), np.array([1.0, 0.0])
    for _ in range(rule.memory_length):
        weights = rule.update_weights(weights, make_outcome((0.1, 0.1)))
    assert weights == pytest.approx(0.5, abs=1e-4)


def test_bandit_update_matches_exp4():
    g = sqrt(10 * log(2) / ((e - 1) * 150))
    probability = (1 - g) * (0.4 * 0.3 + 0.6 * 0.1) + g / 10
    reward = (exp(0.5) - exp(0.2) + e - 1) / (2 * e - 2)
    raw = np.array(
        [w * exp(b * reward / probability * g / 10) for w, b in [(0.4, 0.3), (0.6, 0.1)]]
    )
    weights = Bandit().update_weights(np.array([0.4, 0.6]), make_outcome(before=0.2, after=0.5))
    assert weights == pytest.approx(raw / raw.sum())


def test_bandit_excludes_candidates_below_threshold():
    query_proba = np.exp(
        Bandit().compute_log_query_proba([np.array([1.0, 0, 0]), np.array([0, 0, 1.0])])
    )
    assert query_proba == pytest.approx(np.array([[1, 0, 0], [0, 0, 1]]))
    assert not query_proba[:, 1].any()


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 300)), max_size=8))
def test_checkpoints_match_recomputation(moves):
    inputs = list(range(300))
    checkpoints = ModelCheckpoints(0, lambda total, step: total + inputs[step])
    for requested_step, changed_step in moves:
        assert checkpoints.get_state(requested_step) == sum(inputs[:requested_step])
        inputs[changed_step:] = [value + 1 for value in inputs[changed_step:]]
        checkpoints.invalidate_from(changed_step)


def test_checkpoints_replay_from_nearest_saved_state():
    steps = []
    checkpoints = ModelCheckpoints(None, lambda _, step: steps.append(step))
    checkpoints.get_state(1000)
    checkpoints.invalidate_from(999)
    checkpoints.get_state(999)
    assert steps[1000:] == list(range(992, 999))


def test_adaptive_rejects_settings_that_give_negative_weights():
    with pytest.raises(RarefindError, match="out of range"):
        Adaptive(retention=0.9, exploration=0.2)
