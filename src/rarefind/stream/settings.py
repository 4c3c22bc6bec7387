"""The hyperparameters of a stream. This module imports only the standard library."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StreamSettings:
    """Hyperparameters of a stream's memory, queries, novelty alarms and drift correction."""

    # The memory.
    max_labels: int = 1000
    sample_size: int = 1024
    max_sampling_interval: int = 100
    """The limit on the mean sampling interval, which gives the sample a 100,000-item horizon."""
    max_rescale_interval: int = 1 << 16
    """The scaler is refitted each time the stream doubles in length, and at least this often."""

    # Query selection by the default method.
    n_query_trees: int = 24
    max_pending: int = 64
    """This many recent queries are reference points, so near-duplicates are not queried."""
    novelty_fraction: float = 0.3
    """The fraction of queries that is selected by distance alone, regardless of the class."""
    max_balance: float = 30
    """The limit on the difference between the expected and the actual query count."""

    # Novelty alarms.
    false_alarm_rate: float = 1e-3
    """The upper bound on the fraction of a stationary stream flagged, beyond the initial budget."""
    initial_alarm_budget: int = 3
    rate_window: int = 20_000
    """The number of items over which the false alarm rate is enforced."""
    min_sample_size: int = 100
    """No item is flagged until this many have been sampled."""
    max_burst_interval: int = 20
    """Similar novel items at most this many items apart belong to one burst."""
    novelty_duration: int = 500
    """A novel item joins the reference set after this many further items."""
    min_distance_threshold: float = 0.7
    """On the asinh scale, this distance in a column's tail doubles the maximum deviation."""
    template_threshold: float = 0.6
    """Two log templates at this distance differ in about a fifth of their words."""

    # Drift correction.
    drift_check_interval: int = 256
    min_shifts: tuple[tuple[int, float], ...] = ((64, 1.0), (512, 0.55))
    """Pairs of a window size, in items, and the minimum shift to detect, in standard deviations."""


DEFAULT_STREAM_SETTINGS = StreamSettings()
