"""The hyperparameters of log templates."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LogTemplateSettings:
    """Hyperparameters of the log tokeniser and of `LogTemplateEncoder`.

    Saved classifiers do not store these values, so changing one can change their predictions.
    """

    # The weights of words in a template, where an ordinary word has 1.
    assigned_value_weight: float = 0.5
    """The weight of a word after an equals sign."""
    dotted_name_weight: float = 0.5
    """The weight of a word that contains a full stop."""
    path_weight: float = 0.3
    """The weight of a path or an address."""
    bracketed_weight: float = 0.4
    """The maximum weight of a word in square brackets."""
    status_code_weight: float = 1.5
    """The weight of a status code."""
    anomalous_number_weight: float = 1.5
    """The weight of a number that is an outlier in its slot."""
    min_template_weight: float = 0.5
    """A word with a lower weight is omitted from the template's hash."""

    # Variable slots.
    min_distinct_words: int = 10
    """A variable slot has at least this many distinct words."""
    min_rare_words: int = 6
    """A variable slot has at least this many rare words."""
    max_rare_word_count: int = 2
    """A word is rare if it occurs at most this many times in its slot."""

    # Numeric slots. Their statistics are of log(1 + value).
    min_slot_count: int = 20
    """A numeric slot has at least this many values, and a categorical slot twice as many."""
    low_quantile: float = 0.05
    """The quantile at which a slot's central range starts."""
    high_quantile: float = 0.95
    """The quantile at which a slot's central range ends."""
    range_to_spread_ratio: float = 3
    """The central range divided by the spread that scales z-scores."""
    min_spread: float = 0.1
    """The minimum spread."""
    outlier_ratio: float = 30
    """A value is an outlier if it lies this factor beyond the central range."""
    lower_margin_ranges: float = 3
    """The lower bound is reduced by a further this many central ranges."""
    max_z_score: float = 8
    """The magnitude at which z-scores are clipped."""
    z_score_divisor: float = 200
    """The divisor of the z-score feature, which keeps it from splitting a template."""

    # Categorical slots.
    max_status_codes: int = 10
    """A slot of status codes is categorical if it has at most this many distinct values."""
    status_code_span: int = 32
    """The last two digits of a status code are below this."""
    max_categorical_values: int = 3
    """Any other categorical slot has at most this many distinct values."""
    min_mode_fraction: float = 0.98
    """The mode of such a slot exceeds this fraction of its values."""
    min_frequent_fraction: float = 0.5
    """A value of such a slot is anomalous unless it exceeds this fraction of them."""


SETTINGS = LogTemplateSettings()
"""The values in use. Numba caches globals, so compiled functions take them as arguments."""
