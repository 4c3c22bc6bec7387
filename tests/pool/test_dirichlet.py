import numpy as np
import pytest
from scipy.special import expit

from rarefind.pool.criteria import random
from rarefind.pool.published import GENERATIVE_CLASSIFIERS, PUBLISHED_METHODS
from rarefind.pool.recipes.dirichlet import (
    SoftSelection,
    compute_error_log_odds,
    estimate_concentration,
)
from rarefind.pool.recipes.recipe import Recipe
from rarefind.simulation.protocol import run_protocol
from rarefind.simulation.task import SimulationTask

QUADRATURE_MEANS = [
    (2, 2, 1.4774),
    (2, 10, 0.6762),
    (3, 10, 1.0906),
    (5, 50, 1.1607),
    (10, 200, 1.8562),
]


@pytest.mark.parametrize("shift", [0, -1e4])
def test_error_log_odds_match_worked_example(shift):
    odds = compute_error_log_odds(
        np.log([[0.2, 0.3]]) + shift, np.log([0.1]) + shift, np.array([8, 2]), 1
    )
    assert expit(odds) == pytest.approx([0.739130], abs=1e-6)


def test_error_log_odds_do_not_saturate():
    likelihoods = np.array([[0.0], [-100.0], [-2000.0], [-3000.0]])
    odds = compute_error_log_odds(likelihoods, np.full(4, -900.0), np.array([1]), 1)
    assert odds.tolist() == [-900, -800, 1100, 2100]


@pytest.mark.parametrize(("k", "n", "mean"), QUADRATURE_MEANS)
def test_concentration_matches_quadrature_and_escobar_west_sampler(k, n, mean):
    rng, alpha = np.random.default_rng(0), np.ones(20_000)
    for _ in range(30):
        rate = 1 - np.log(rng.beta(alpha + 1, n))
        odds = k / (n * rate)
        alpha = rng.gamma(k + (rng.random(len(alpha)) < odds / (1 + odds)), 1 / rate)
    assert estimate_concentration(k, n) == pytest.approx(mean, abs=1e-4)
    assert estimate_concentration(k, n) == pytest.approx(alpha.mean(), rel=0.02)


def test_concentration_is_constant_below_two_classes():
    assert estimate_concentration(1, 50) == 10


def test_soft_selection_is_proportional_to_error_probability():
    probabilities = np.array([0.1, 0.3, 0.6, 0.6])
    log_query_proba = SoftSelection().compute_log_query_proba(
        [np.log(probabilities / (1 - probabilities))]
    )
    assert np.exp(log_query_proba[0]) == pytest.approx(probabilities / 1.6)


def make_toy_task(seed):
    rng = np.random.default_rng(seed)
    deviations = 0.5 ** np.abs(np.arange(-3, 4))
    pool, test = np.repeat(np.arange(7), [2, 4, 8, 128, 8, 4, 2]), np.repeat(np.arange(7), 32)
    pool_values, test_values = (
        rng.normal(labels - 3, deviations[labels])[:, None] for labels in (pool, test)
    )
    return SimulationTask("toy", pool_values, pool, test_values, test)


def test_hard_selection_beats_random_on_toy_task():
    hard_scores, random_scores = (
        np.mean(
            [
                (r.discovery, r.area)
                for r in (run_protocol(make_toy_task(s), m, s, 50) for s in range(10))
            ],
            axis=0,
        )
        for m in (PUBLISHED_METHODS["dirichlet"], Recipe([random], GENERATIVE_CLASSIFIERS))
    )
    assert np.all(hard_scores > random_scores + 5)
