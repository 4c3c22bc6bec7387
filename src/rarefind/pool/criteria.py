"""Query criteria. Each maps a `QueryContext` to a utility per item; higher is queried first.

Equation numbers are those of Hospedales, Gong and Xiang (2013). A criterion's name is shown in its
questions.
"""

from collections.abc import Callable

import numpy as np

from rarefind.pool.recipes.query_context import QueryContext
from rarefind.utils.arrays import Floats

Criterion = Callable[[QueryContext], Floats]


def random(context: QueryContext) -> Floats:
    """Give every item the same utility, so that selection is uniformly random."""
    return np.zeros(len(context.points))


def novelty(context: QueryContext) -> Floats:
    """Score items by the likelihood criterion (Eq. 4, 5): -max log p(x | class).

    It is taken in logs, since raw densities underflow just where rare classes lie.

    Parameters
    ----------
    context
        The items, labels and model outputs at this step.

    Returns
    -------
    Floats
        Utilities, shape (n_items,).
    """
    return -np.asarray(context.log_likelihoods.max(axis=1))


def uncertainty(context: QueryContext) -> Floats:
    """Score items by the entropy of the posterior (Eq. 2).

    Eq. 3 drops the minus sign, and would prefer the most certain item.

    Parameters
    ----------
    context
        The items, labels and model outputs at this step.

    Returns
    -------
    Floats
        Utilities, shape (n_items,).
    """
    return -np.asarray((context.posterior * context.log_posterior).sum(axis=1))


def dense_novelty(context: QueryContext) -> Floats:
    """Density-weighted likelihood (Eq. 7).

    As printed it prefers sparse regions, against its stated aim; this prefers dense ones.
    """
    return _weight_by_density(context, novelty)


def dense_uncertainty(context: QueryContext) -> Floats:
    """Density-weighted uncertainty (Eq. 6), with the sign of Eq. 2."""
    return _weight_by_density(context, uncertainty)


def scale_min_max(values: Floats, reference: Floats | None = None) -> Floats:
    """Rescale `values` so that `reference` (default: `values`) spans [0, 1]; constants give 0."""
    reference = values if reference is None or not len(reference) else reference
    low, high = float(reference.min()), float(reference.max())
    return (values.astype(np.float64) - low) / (high - low or 1.0)


def _weight_by_density(context: QueryContext, criterion: Criterion) -> Floats:
    utility, density = context.compute_utility(criterion), context.log_density
    is_unlabelled = context.unlabelled
    return scale_min_max(utility, utility[is_unlabelled]) * scale_min_max(
        density, density[is_unlabelled]
    )
