"""The result of every anomaly detector."""

from typing import NamedTuple

from rarefind.utils.arrays import Ints

MAX_ATTEMPTS = 3
STRONG_EVIDENCE = 4.0
"""A group with at least this `evidence` must be queried before stopping."""


class AnomalyGroup(NamedTuple):
    """Rows that share one anomaly, the most representative first.

    `evidence` approximates the negative log-probability of such a group under the null model. If
    isolated outliers may be among `rows`, it takes `max_attempts` > 1 answers to dismiss the group.
    """

    detector: str
    rows: Ints
    evidence: float
    reason: str
    max_attempts: int = 1


def format_size_suffix(size: int) -> str:
    """Return the suffix of a reason that gives the group's `size`; empty for one row."""
    return f" ({size:,} such rows)" if size > 1 else ""
