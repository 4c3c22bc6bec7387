"""Encoding of a log message by its template: the words that remain without its parameters."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from rarefind.features.encoders.encoder import BlockSpec
from rarefind.features.encoders.projection import normalise_rows
from rarefind.features.log_settings import SETTINGS
from rarefind.features.log_tokens import NUMBER, VARIABLE, WORD, LogTokens, tokenize_messages
from rarefind.features.vectors import Block
from rarefind.sources.value_reader import ColumnValues
from rarefind.utils.arrays import Floats, Hashes, Ints, Mask, jit_compile, mix_bits
from rarefind.utils.parallel import map_chunks

TEMPLATE_WIDTH = 64
ANOMALOUS_NUMBER = 3
"""Token kind of a number that is an outlier in its slot. It is embedded as a word."""
_OUT_OF_RANGE_SALT = np.uint64(0x9E3779B97F4A7C15)
_BATCH_SIZE = 10_000


@dataclass
class LogTemplateEncoder:
    """Embeds a template as the sum of one fixed pseudo-random vector per word.

    A word's slot is the hash of its template without it. In `variable_slots`, the word is a
    parameter, such as a name. A number has two slots: one keyed by its template, and one by the
    preceding word. For each of `number_slots`, `ranges` has the median, spread, lower bound and
    upper bound of the log value. Each of `categorical_slots` has few distinct values, and
    `frequent_values` hashes the common ones. The last column holds a number's z-score in its slot,
    scaled down so that it does not split a template.
    """

    name: str
    variable_slots: Hashes
    number_slots: Hashes
    ranges: Floats
    categorical_slots: Hashes
    frequent_values: Hashes

    @classmethod
    def fit(cls, sample: pl.Series) -> Self:
        empty = np.zeros(0, np.uint64)
        encoder = cls(sample.name, empty, empty, np.zeros((0, 4), np.float32), empty, empty)
        batches = [
            tokenize_messages(sample[start : start + _BATCH_SIZE])
            for start in range(0, len(sample) + 1, _BATCH_SIZE)
        ]
        word_counts = pl.concat(
            pl.DataFrame({"slot": _hash_word_slots(tokens), "word": tokens.hash})
            .filter(pl.Series(tokens.kind == WORD))
            .group_by("slot", "word")
            .len()
            for tokens in batches
        )
        slot_counts = word_counts.group_by("slot", "word").agg(pl.sum("len"))
        slot_counts = slot_counts.group_by("slot").agg(
            n=pl.len(), n_rare=(pl.col("len") <= SETTINGS.max_rare_word_count).sum()
        )
        encoder.variable_slots = _get_sorted_slots(
            slot_counts.filter(
                pl.col("n") >= SETTINGS.min_distinct_words,
                pl.col("n_rare") >= SETTINGS.min_rare_words,
            )
        )
        encoder._fit_numbers(
            pl.concat(_tabulate_numbers(encoder._mark_variables(tokens))[1] for tokens in batches)
        )
        return encoder

    @property
    def block_specs(self) -> list[BlockSpec]:
        return [BlockSpec(self.name, "embedding", TEMPLATE_WIDTH + 1, is_log_template=True)]

    def encode(self, batch: ColumnValues) -> Floats:
        texts = pl.Series(batch[self.name], dtype=pl.String)
        encoded = np.zeros((len(texts), TEMPLATE_WIDTH + 1), np.float32)

        def encode_chunk(chunk: slice) -> None:
            (tokens, z_scores), rows = self.parse_messages(texts[chunk]), encoded[chunk]
            words = tokens.filter_tokens((tokens.kind == WORD) | (tokens.kind == ANOMALOUS_NUMBER))
            rows[:, :TEMPLATE_WIDTH], order = (
                embed_templates(words, len(rows), TEMPLATE_WIDTH),
                np.argsort(abs(z_scores), kind="stable"),
            )
            rows[tokens.entry[tokens.kind == NUMBER][order], TEMPLATE_WIDTH] = (
                z_scores[order] / SETTINGS.z_score_divisor
            )

        map_chunks(encode_chunk, len(texts), _BATCH_SIZE)
        return encoded

    def parse_messages(self, texts: pl.Series) -> tuple[LogTokens, Floats]:
        """Return the tokens with variables and outliers marked, and each `NUMBER`'s z-score."""
        tokens = self._mark_variables(tokenize_messages(texts))
        indices, numbers = _tabulate_numbers(tokens)
        slots, value = numbers["slot"].to_numpy(), numbers["value"].to_numpy()
        is_known = _is_in_sorted(slots, self.number_slots)
        ranges = np.vstack([self.ranges, [0, np.inf, -np.inf, np.inf]])
        median, spread, lower, upper = ranges[
            np.where(is_known, self.number_slots.searchsorted(slots), -1)
        ].T
        log_value, token_hashes = np.log1p(value), tokens.hash[np.tile(indices, 2)]
        is_out_of_range = ((log_value < lower) | (log_value > upper)).reshape(2, -1)
        is_rare = (
            _is_in_sorted(slots, self.categorical_slots)
            & ~_is_in_sorted(slots ^ token_hashes, self.frequent_values)
        ).reshape(2, -1)
        # Prefer the template's slot. For a rare template, use the slot of the preceding word.
        use_word_slot = ~is_known[: len(indices)]
        is_out_of_range, is_rare = (
            np.where(use_word_slot, mask[1], mask[0]) for mask in (is_out_of_range, is_rare)
        )
        anomalous_indices = indices[is_out_of_range | is_rare]
        tokens.hash[indices[is_out_of_range]] = mix_bits(
            slots[: len(indices)][is_out_of_range] + _OUT_OF_RANGE_SALT
        )
        tokens.kind[anomalous_indices], tokens.weight[anomalous_indices] = (
            ANOMALOUS_NUMBER,
            SETTINGS.anomalous_number_weight,
        )
        z_scores = np.round(
            ((log_value - median) / spread)[: len(indices)].clip(
                -SETTINGS.max_z_score, SETTINGS.max_z_score
            )
        )
        return tokens, z_scores[~(is_out_of_range | is_rare)]

    def _mark_variables(self, tokens: LogTokens) -> LogTokens:
        is_candidate = (tokens.kind == WORD) & (tokens.weight <= 1)
        tokens.kind[is_candidate & _is_in_sorted(_hash_word_slots(tokens), self.variable_slots)] = (
            VARIABLE
        )
        return tokens

    def _fit_numbers(self, numbers: pl.DataFrame) -> None:
        value, log_value, count = pl.col("value"), pl.col("value").log1p(), pl.col("len")
        low, high = (
            log_value.quantile(SETTINGS.low_quantile),
            log_value.quantile(SETTINGS.high_quantile),
        )
        log_margin = np.log(SETTINGS.outlier_ratio)
        ranges = (
            numbers.group_by("slot")
            .agg(
                median=log_value.median(),
                spread=((high - low) / SETTINGS.range_to_spread_ratio).clip(SETTINGS.min_spread),
                lower=low - log_margin - SETTINGS.lower_margin_ranges * (high - low),
                upper=high.clip(1) + log_margin,
                n=pl.len(),
            )
            .filter(pl.col("n") >= SETTINGS.min_slot_count)
            .sort("slot")
        )
        self.number_slots = _get_sorted_slots(ranges)
        self.ranges = ranges.drop("slot", "n").to_numpy().astype(np.float32)
        value_counts = numbers.group_by("slot", "hash").agg(value.first(), pl.len())
        mode, fraction = (
            value.sort_by(count, value).last().over("slot"),
            count / count.sum().over("slot"),
        )
        # Status codes are grouped by hundreds: 500 is anomalous among 200s, at any frequency.
        is_status_code = (
            ((value >= 100) & (value < 600) & (value % 100 < SETTINGS.status_code_span))
            .all()
            .over("slot")
        )
        value_counts = value_counts.filter(
            pl.len().over("slot") <= SETTINGS.max_status_codes,
            count.sum().over("slot") >= 2 * SETTINGS.min_slot_count,
            (value == value.round()).all().over("slot"),
            is_status_code
            | (
                (pl.len().over("slot") <= SETTINGS.max_categorical_values)
                & (fraction.max().over("slot") > SETTINGS.min_mode_fraction)
            ),
        )
        self.categorical_slots = _get_sorted_slots(value_counts.unique("slot"))
        frequent = value_counts.filter(
            pl.when(is_status_code)
            .then(value // 100 == mode // 100)
            .otherwise(fraction > SETTINGS.min_frequent_fraction)
        )
        self.frequent_values = np.sort(frequent["slot"].to_numpy() ^ frequent["hash"].to_numpy())


def assign_template_ids(values: Floats, block: Block) -> Ints:
    """Return an integer per row of `values`, equal for rows with the same template."""
    leading_columns = np.ascontiguousarray(values[:, block.start : block.start + 16]).view(
        np.uint64
    )
    keys = np.zeros(len(values), np.uint64)
    for column in leading_columns.T:
        keys = mix_bits(keys ^ column)
    return np.unique(keys, return_inverse=True)[1]


def embed_templates(words: LogTokens, n_entries: int, width: int) -> Floats:
    """Return the normalised sum of the vectors of each entry's distinct `words`."""
    sums = _sum_hash_vectors(words.entry, mix_bits(words.hash), words.weight, n_entries, width)
    return normalise_rows(sums.astype(np.float32))


@jit_compile
def _sum_hash_vectors(
    entry: Ints, hashes: Hashes, weights: Floats, n_entries: int, width: int
) -> Ints:
    """Sum word vectors whose signs are hash bits. Integer sums do not depend on word order."""
    sums, entry_start = np.zeros((n_entries, width), np.int32), 0
    for i in range(len(entry)):
        entry_start = i if entry[i] != entry[entry_start] else entry_start
        is_repeated = False
        for j in range(entry_start, i):
            is_repeated |= hashes[j] == hashes[i]
        weight, row = 0 if is_repeated else round(10 * weights[i]), sums[entry[i]]
        for k in range(width):
            row[k] += weight if (hashes[i] >> np.uint64(k)) & np.uint64(1) else -weight
    return sums


def _hash_templates(tokens: LogTokens) -> tuple[Hashes, Hashes]:
    """Return each token's term in its template hash, and that hash. Low-weight words add 0."""
    token_hashes = mix_bits(tokens.hash) * (
        (tokens.kind == WORD) & (tokens.weight >= SETTINGS.min_template_weight)
    )
    template_hashes = np.zeros(tokens.entry.max(initial=0) + 1, np.uint64)
    np.add.at(template_hashes, tokens.entry, token_hashes)
    return token_hashes, template_hashes[tokens.entry]


def _hash_word_slots(tokens: LogTokens) -> Hashes:
    """Return each word's slot: the template hash without it. Low-weight words share one slot."""
    token_hashes, template_hashes = _hash_templates(tokens)
    slots: Hashes = template_hashes - token_hashes + (token_hashes == 0)
    return slots


def _tabulate_numbers(tokens: LogTokens) -> tuple[Ints, pl.DataFrame]:
    """Return the indices of the numbers, and a table of their template slots, then word slots."""
    indices, order = np.flatnonzero(tokens.kind == NUMBER), np.arange(len(tokens.kind))
    is_word, is_entry_start = tokens.kind == WORD, np.diff(tokens.entry, prepend=-1) != 0
    previous_word = np.maximum.accumulate(order * (is_word | is_entry_start))[indices]
    word_slots = mix_bits(
        tokens.hash[previous_word] * is_word[previous_word]
        + (indices - previous_word).astype(np.uint64)
    )
    slots = np.r_[mix_bits(_hash_templates(tokens)[1][indices] + word_slots), word_slots]
    tiled_indices = np.tile(indices, 2)
    return indices, pl.DataFrame(
        {"slot": slots, "hash": tokens.hash[tiled_indices], "value": tokens.value[tiled_indices]}
    )


def _get_sorted_slots(table: pl.DataFrame) -> Hashes:
    return np.sort(table["slot"].to_numpy())


def _is_in_sorted(hashes: Hashes, sorted_hashes: Hashes) -> Mask:
    if not len(sorted_hashes):
        return np.zeros(len(hashes), bool)
    is_member: Mask = sorted_hashes[sorted_hashes[:-1].searchsorted(hashes)] == hashes
    return is_member
