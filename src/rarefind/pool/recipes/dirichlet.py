"""P(wrong): query by the probability of misclassification, allowing for undiscovered classes.

Haines and Xiang (2011), Active Learning using Dirichlet Processes for Rare Class Discovery and
Classification.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, log_expit

from rarefind.pool.recipes.query_context import QueryContext
from rarefind.pool.rules import Rule, normalise_log_weights
from rarefind.utils.arrays import Floats, Ints

_ALPHA_GRID = np.geomspace(1e-6, 1e3, 400)


def estimate_concentration(n_classes: int, n_labels: int) -> float:
    """Return the posterior mean of the process's alpha under a Gamma(1, 1) prior.

    It is held at 10 until two classes are known. The authors sample it; a grid has no noise.

    >>> round(estimate_concentration(3, 10), 4)
    1.0906
    """
    if n_classes < 2:
        return 10.0
    # One power of alpha more than the density has, since the grid is even in log alpha.
    log_mass = (n_classes + 1) * np.log(_ALPHA_GRID) - _ALPHA_GRID
    log_mass += gammaln(_ALPHA_GRID) - gammaln(_ALPHA_GRID + n_labels)
    return float(_ALPHA_GRID @ np.exp(normalise_log_weights(log_mass)))


def compute_error_log_odds(
    log_likelihoods: Floats, log_prior_density: Floats, counts: Ints, alpha: float
) -> Floats:
    """Return the log odds that the prediction is wrong, shape (n_items,).

    The prediction is the class of maximum likelihood, whatever the `counts`. The prior of a known
    class is proportional to its count, and that of a new class to `alpha`. Unlike the probability,
    log odds saturate neither on easy items nor on outliers.
    """
    predicted, item_indices = log_likelihoods.argmax(axis=1), np.arange(len(log_likelihoods))
    terms = np.add(log_likelihoods.T, np.log(counts)[:, None], order="C")
    log_correct = terms[predicted, item_indices]
    terms[predicted, item_indices] = np.log(alpha) + log_prior_density  # Only error terms remain.
    max_term = terms.max(axis=0)
    return np.asarray(
        max_term + np.log(np.exp(np.maximum(terms - max_term, -40)).sum(axis=0)) - log_correct
    )


def chance_of_error(context: QueryContext) -> Floats:
    """Score items by the log odds of P(wrong), with the pool's density as that of a new class."""
    alpha = estimate_concentration(len(context.counts), len(context.labels))
    return compute_error_log_odds(
        context.log_likelihoods, context.log_density, context.counts, alpha
    )


@dataclass(frozen=True, kw_only=True)
class SoftSelection(Rule):
    """Treat utilities as log odds, and sample an item in proportion to the probability."""

    def compute_log_query_proba(self, utilities: list[Floats]) -> Floats:
        return np.array([normalise_log_weights(log_expit(utility)) for utility in utilities])
