"""A Gaussian of unknown mean and covariance, under its conjugate normal-inverse-Wishart prior."""

from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.linalg import solve_triangular
from scipy.special import gammaln

from rarefind.utils.arrays import Floats


class NormalWishart(NamedTuple):
    """A normal-inverse-Wishart distribution.

    The covariance is inverse-Wishart(`degrees_of_freedom`, `scatter`). `mean_precision` is the
    number of pseudo-observations behind `mean`.
    """

    mean: Floats
    mean_precision: float
    degrees_of_freedom: float
    scatter: Floats

    @classmethod
    def create_weak_prior(cls, n_columns: int) -> Self:
        """Return a prior for standardised columns, with an expected class variance of 0.2."""
        return cls(np.zeros(n_columns), 0.25, n_columns + 2, 0.2 * np.eye(n_columns))

    def compute_posterior(self, values: Floats) -> NormalWishart:
        """Return the posterior given `values`, which must have at least one row."""
        n, sample_mean = len(values), values.mean(axis=0)
        mean_precision, shift, residuals = (
            self.mean_precision + n,
            sample_mean - self.mean,
            values - sample_mean,
        )
        shift_scatter = self.mean_precision * n / mean_precision * np.outer(shift, shift)
        scatter = self.scatter + residuals.T @ residuals + shift_scatter
        return NormalWishart(
            self.mean + n / mean_precision * shift,
            mean_precision,
            self.degrees_of_freedom + n,
            scatter,
        )

    def compute_log_predictive(self, values: Floats) -> Floats:
        """Return the log-density of each item with the parameters integrated out: a Student t."""
        d = len(self.mean)
        nu = self.degrees_of_freedom - d + 1
        cholesky = np.linalg.cholesky(
            self.scatter * (self.mean_precision + 1) / (self.mean_precision * nu)
        )
        squares = (solve_triangular(cholesky, (values - self.mean).T, lower=True) ** 2).sum(axis=0)
        constant = gammaln((nu + d) / 2) - gammaln(nu / 2) - d / 2 * np.log(nu * np.pi)
        density: Floats = constant - (nu + d) / 2 * np.log1p(squares / nu)
        return density - float(np.log(cholesky.diagonal()).sum())

    def draw_log_density(self, item: Floats, rng: Generator) -> float:
        """Return the log-density of `item` under one sampled mean and covariance.

        The precision is sampled by Bartlett's decomposition, and the mean in whitened coordinates.
        """
        d, cholesky = len(self.mean), np.linalg.cholesky(self.scatter)
        bartlett = np.tril(rng.standard_normal((d, d)), -1)
        bartlett += np.diag(np.sqrt(rng.chisquare(self.degrees_of_freedom - np.arange(d))))
        whitened = bartlett.T @ solve_triangular(cholesky, item - self.mean, lower=True)
        whitened -= rng.standard_normal(d) / np.sqrt(self.mean_precision)
        log_scale = np.log(bartlett.diagonal() / cholesky.diagonal()).sum()
        return float(log_scale - (whitened @ whitened + d * np.log(2 * np.pi)) / 2)
