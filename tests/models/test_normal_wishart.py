import numpy as np
import pytest
from scipy.stats import multivariate_t

from rarefind.models.normal_wishart import NormalWishart

VALUES = np.random.default_rng(0).normal([1, -1], [0.5, 1], (12, 2))


def test_log_predictive_matches_scipy_student_t():
    model = NormalWishart.create_weak_prior(2).compute_posterior(VALUES)
    nu = model.degrees_of_freedom - 1
    reference = multivariate_t(model.mean, model.scatter * (1 + 1 / model.mean_precision) / nu, nu)
    assert model.compute_log_predictive(VALUES) == pytest.approx(reference.logpdf(VALUES))


def test_sequential_posterior_equals_batch_posterior():
    prior = NormalWishart.create_weak_prior(2)
    for sequential, batch in zip(
        prior.compute_posterior(VALUES[:5]).compute_posterior(VALUES[5:]),
        prior.compute_posterior(VALUES),
        strict=True,
    ):
        assert sequential == pytest.approx(batch)


def test_sampled_densities_average_to_predictive():
    model, rng, item = (
        NormalWishart.create_weak_prior(2).compute_posterior(VALUES),
        np.random.default_rng(0),
        np.array([1.5, 0]),
    )
    densities = np.exp([model.draw_log_density(item, rng) for _ in range(3000)])
    assert densities.mean() == pytest.approx(
        np.exp(model.compute_log_predictive(item[None])[0]), rel=0.04
    )
