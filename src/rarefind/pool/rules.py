"""Rules for selecting among criteria. Equations are from Hospedales, Gong and Xiang (2013)."""

from collections.abc import Callable
from dataclasses import dataclass
from math import e, exp, inf, log, sqrt
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from rarefind.errors import RarefindError
from rarefind.pool.criteria import scale_min_max
from rarefind.pool.recipes.query_context import QueryContext
from rarefind.utils.arrays import Floats

DEFAULT_BETA = 100.0

UtilityLookup = Callable[[int], Floats]
"""Maps a criterion's index to its utilities, shape (n_candidates,)."""


class LabelOutcome(NamedTuple):
    """The effect of one label, whether or not it answered a query."""

    log_query_proba: Floats  # (n_criteria,): log P(each criterion queries the item)
    n_candidates: int  # candidates with a non-zero query probability
    is_new_class: bool
    entropy_before: float
    entropy_after: float

    @property
    def entropy_gain(self) -> float:
        """Eq. 17's second term: the rise in classification entropy, from 0 to 1."""
        return (exp(self.entropy_after) - exp(self.entropy_before) - (1 - e)) / (2 * e - 2)


def compute_log_gibbs(utility: Floats, beta: float) -> Floats:
    """Return the log probability of querying each item (Eq. 3, 5); infinite `beta` is argmax.

    `utility` is first scaled to [0, 1], so that the effect of `beta` does not depend on its units.
    """
    if beta == inf:
        return normalise_log_weights(np.where(utility == utility.max(), 0.0, -inf))
    return normalise_log_weights(beta * scale_min_max(utility))


def normalise_log_weights(log_weights: Floats) -> Floats:
    # SciPy's log_softmax took 73 µs against 13 µs, for 3 weights.
    shifted = log_weights - log_weights.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))


def sample_index(weights: Floats, rng: Generator) -> int:
    """Return a random index, with probability proportional to `weights`."""
    cumulative_weights = np.cumsum(weights)
    return int(
        np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1], side="right")
    )


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Sample a criterion by its weight, then an item from that criterion's Gibbs distribution.

    The weights stay equal unless a subclass learns them. `memory_length` is the number of latest
    outcomes that can affect them, or None for all.

    Parameters
    ----------
    beta
        Inverse temperature of the Gibbs distribution. Infinity selects the maximum utility.
    """

    beta: float = DEFAULT_BETA
    memory_length: ClassVar[int | None] = 0

    def select_query(
        self, context: QueryContext, weights: Floats, utilities: UtilityLookup, rng: Generator
    ) -> tuple[int, int]:
        """Return the index of a criterion, and the index of the candidate that it queries."""
        criterion_index = self.select_criterion(context, weights, rng)
        return criterion_index, sample_index(
            np.exp(self.compute_log_query_proba([utilities(criterion_index)])[0]), rng
        )

    def select_criterion(self, context: QueryContext, weights: Floats, rng: Generator) -> int:
        return sample_index(weights, rng)

    def compute_log_query_proba(self, utilities: list[Floats]) -> Floats:
        """Return log P(criterion queries candidate), shape (n_criteria, n_candidates)."""
        return np.array([compute_log_gibbs(utility, self.beta) for utility in utilities])

    def update_weights(self, weights: Floats, outcome: LabelOutcome) -> Floats:
        return weights


@dataclass(frozen=True, kw_only=True)
class InTurn(Rule):
    """Cycle through the criteria, one per label, and query the maximum utility of each.

    Parameters
    ----------
    beta
        Inverse temperature of the Gibbs distribution. The default selects the maximum utility.
    """

    beta: float = inf

    def select_criterion(self, context: QueryContext, weights: Floats, rng: Generator) -> int:
        return (len(context.labels) - 1) % len(weights)


@dataclass(frozen=True, kw_only=True)
class Switch(Rule):
    """Use the first criterion until a limit is reached, and the last criterion afterwards.

    Parameters
    ----------
    beta
        Inverse temperature of the Gibbs distribution.
    after
        The number of queries after which to switch.
    classes
        The number of known classes at which to switch, if that comes first.
    """

    after: int
    classes: float = inf

    def select_criterion(self, context: QueryContext, weights: Floats, rng: Generator) -> int:
        is_exploring = len(context.labels) <= self.after and len(context.counts) < self.classes
        return 0 if is_exploring else len(weights) - 1


@dataclass(frozen=True, kw_only=True)
class Adaptive(Rule):
    """Upweight the criteria that recently discovered classes or raised classification entropy.

    Each label shrinks the contribution of earlier outcomes to about 0.82 of its value, so only the
    latest outcomes are replayed when a project reopens. The defaults are the paper's.

    Parameters
    ----------
    beta
        Inverse temperature of the Gibbs distribution.
    discovery
        The paper's alpha: the weight of a new class in the reward, against the entropy gain.
    retention
        The paper's lambda: the share of its weight that a criterion keeps at each update.
    exploration
        The paper's epsilon: a constant added to every weight at each update.
    """

    discovery: float = 0.5
    retention: float = 0.6
    exploration: float = 0.02

    def __post_init__(self) -> None:
        settings = self.discovery, self.retention, self.exploration, self._learning_rate
        if not all(0 <= setting <= 1 for setting in settings) or not self.exploration:
            raise RarefindError(
                f"{self} is out of range: each setting is from 0 to 1, exploration is above 0, "
                "and retention and exploration add up to 1 at most."
            )

    @property
    def memory_length(self) -> int:  # type: ignore[override]
        """The number of outcomes after which earlier ones weigh 1/10,000, at a typical reward."""
        increment = self._learning_rate * (1 - self.discovery) / 2 + 2 * self.exploration
        return 1 + int(log(1e4) / log(1 + increment / max(self.retention, 1e-9)))

    def compute_reward(self, outcome: LabelOutcome) -> float:
        """Eq. 17."""
        return self.discovery * outcome.is_new_class + (1 - self.discovery) * outcome.entropy_gain

    def update_weights(self, weights: Floats, outcome: LabelOutcome) -> Floats:
        """Eq. 18, normalised."""
        shares = np.exp(normalise_log_weights(outcome.log_query_proba))
        credit = self._learning_rate * self.compute_reward(outcome) * shares
        weights = self.retention * weights + credit + self.exploration
        return np.asarray(weights / weights.sum())

    @property
    def _learning_rate(self) -> float:
        return 1 - self.retention - self.exploration


@dataclass(frozen=True, kw_only=True)
class Bandit(Rule):
    """The EXP4 bandit over criteria, after Baram, El-Yaniv and Luz (2004).

    Its reward is the gain in classification entropy alone.

    Parameters
    ----------
    beta
        Inverse temperature of the Gibbs distribution.
    budget
        The expected number of queries.
    threshold
        An item is a candidate if some criterion queries it with at least this probability.
    """

    budget: int = 150
    threshold: float = 0.01
    memory_length: ClassVar[int | None] = None

    def select_query(
        self, context: QueryContext, weights: Floats, utilities: UtilityLookup, rng: Generator
    ) -> tuple[int, int]:
        log_query_proba = self.compute_log_query_proba([utilities(k) for k in range(len(weights))])
        eligible_indices = np.flatnonzero(log_query_proba[0] > -inf)
        query_proba = np.exp(log_query_proba[:, eligible_indices])
        choice = sample_index(
            self._mix_query_proba(weights, query_proba, len(eligible_indices)), rng
        )
        return int(np.argmax(weights * query_proba[:, choice])), int(eligible_indices[choice])

    def compute_log_query_proba(self, utilities: list[Floats]) -> Floats:
        log_query_proba = super().compute_log_query_proba(utilities)
        max_log_proba = log_query_proba.max(axis=0)
        log_query_proba[
            :, max_log_proba < min(log(self.threshold), float(max_log_proba.max()))
        ] = -inf
        return np.array([normalise_log_weights(row) for row in log_query_proba])

    def update_weights(self, weights: Floats, outcome: LabelOutcome) -> Floats:
        query_proba, n_candidates = np.exp(outcome.log_query_proba), outcome.n_candidates
        if not query_proba.any():
            return weights
        reward = outcome.entropy_gain / self._mix_query_proba(weights, query_proba, n_candidates)
        weights = weights * np.exp(
            query_proba
            * reward
            * self._compute_exploration_rate(n_candidates, len(weights))
            / n_candidates
        )
        return np.asarray(weights / weights.sum())

    def _mix_query_proba(self, weights: Floats, query_proba: Floats, n_candidates: int) -> Floats:
        g = self._compute_exploration_rate(n_candidates, len(weights))
        return np.asarray((1 - g) * (weights @ query_proba) + g / n_candidates)

    def _compute_exploration_rate(self, n_candidates: int, n_criteria: int) -> float:
        return min(1.0, sqrt(n_candidates * log(n_criteria) / ((e - 1) * self.budget)))
