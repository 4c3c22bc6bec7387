"""Indicator encoding of categories, fitted on value counts."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from typing import Self

import numpy as np
import polars as pl

from rarefind.features.encoders.encoder import BlockSpec
from rarefind.features.encoders.memoization import BatchMemoizer
from rarefind.sources.value_reader import ColumnValues
from rarefind.utils.arrays import Floats
from rarefind.utils.column_names import normalise_name

_N_HASH_BUCKETS = 8
_MAX_COUNTED_VALUES = 50_000


@dataclass
class CategoryEncoder:
    """One-hot encodes the most frequent values, and hashes the others.

    If there are more values than columns, each infrequent value is hashed to one of a few buckets
    and to a magnitude in that bucket, and the last column holds the log of its count. A
    one-in-a-million value is therefore an outlier, and distinct from other rare values, in bounded
    memory. If `is_closed_set`, at least 99% of the rows have a repeated value, and a flag marks an
    unseen value.

    `frequent_digests` and the keys of `counts` are digests. `display_values` is the text of
    `frequent_digests`, which only the reasons for questions use, and which a saved classifier does
    not store.
    """

    name: str
    frequent_digests: list[str]
    display_values: list[str]
    counts: dict[str, int]
    keep_case: bool
    is_closed_set: bool = False

    @classmethod
    def fit(cls, values: pl.Series, max_columns: int) -> Self:
        return cls.from_value_counts(
            values.name, cls.count_values(values), len(values), max_columns
        )

    @staticmethod
    def count_values(values: pl.Series) -> pl.DataFrame:
        return values.fill_null("").alias("value").value_counts(name="count")

    @classmethod
    def from_value_counts(
        cls, name: str, value_counts: pl.DataFrame, n_rows: int, max_columns: int
    ) -> Self:
        value_counts = value_counts.top_k(_MAX_COUNTED_VALUES, by=["count", "value"])
        cased_counts, folded_counts = Counter[str](), Counter[str]()
        for value, count in value_counts.iter_rows():
            cased_counts[normalise_category(value, True) if len(value) <= 4 else value] += count
            folded_counts[normalise_category(value, False)] += count
        # Short codes that frequently differ only in case are distinct values: aa, Aa, AA.
        n_case_variants = sum(
            n
            for v, n in cased_counts.items()
            if len(v) <= 2 and n < folded_counts[v.casefold()] * 0.8
        )
        keep_case = n_case_variants > 0.25 * n_rows
        counts = cased_counts if keep_case else folded_counts
        ranked = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
        if len(ranked) <= max_columns:
            return cls(name, list(map(hash_category, ranked)), ranked, {}, keep_case)
        min_count = max(0.005 * n_rows, 2)
        frequent_values = [
            value
            for value in ranked[: max_columns - _N_HASH_BUCKETS - 1]
            if counts[value] >= min_count
        ]
        is_closed_set = sum(count for count in counts.values() if count > 1) >= 0.99 * n_rows
        digest_counts = {hash_category(value): counts[value] for value in ranked}
        return cls(
            name,
            list(map(hash_category, frequent_values)),
            frequent_values,
            digest_counts,
            keep_case,
            is_closed_set,
        )

    def redact(self) -> Self:
        return replace(self, display_values=["a known value"] * len(self.frequent_digests))

    @property
    def block_specs(self) -> list[BlockSpec]:
        feature_names = [
            f"{self.name} is {value[:40] or 'missing'}" for value in self.display_values
        ]
        feature_names += [f"{self.name} has an uncommon value"] * (
            _N_HASH_BUCKETS if self.counts else 0
        )
        flag = BlockSpec(self.name, "flag", 1, (f"{self.name} has a new value",))
        count = BlockSpec(self.name, "number", 1, (f"the frequency of its {self.name}",))
        extras = [flag] * self.is_closed_set + [count] * bool(self.counts)
        return [BlockSpec(self.name, "category", len(feature_names), tuple(feature_names)), *extras]

    def encode(self, batch: ColumnValues) -> Floats:
        cells = batch[self.name]
        if isinstance(cells, pl.Series) and len(cells) > 100:
            lookups = self._memoized_look_up(cells.fill_null(""))
        else:
            lookups = self._look_up_values(cells)
        encoded = np.zeros((len(lookups), sum(spec.width for spec in self.block_specs)), np.float32)
        encoded[np.arange(len(lookups)), lookups[:, 0].astype(np.intp)] = lookups[:, 1]
        if self.counts:
            encoded[:, -1] = np.log(lookups[:, 2].clip(min=1))
        if self.is_closed_set:
            encoded[:, -2] = lookups[:, 2] == 0
        return encoded

    @cached_property
    def _memoized_look_up(self) -> BatchMemoizer:
        return BatchMemoizer(self._look_up_values)

    def _look_up_values(self, cells: Iterable[str | None]) -> Floats:
        return np.array([self._look_up_value(value or "") for value in cells]).reshape(-1, 3)

    def _look_up_value(self, value: str) -> tuple[int, float, int]:
        """Return the column index of `value`, its magnitude in that column, and its count."""
        digest = hash_category(value)
        if digest not in self._column_indices and not (self.keep_case and digest in self.counts):
            value = normalise_category(value, self.keep_case)
            digest = hash_category(value)
        count = self.counts.get(digest, 0)
        if digest in self._column_indices:
            return self._column_indices[digest], 1, count
        if not self.counts:
            return 0, 0, count
        quotient, bucket = divmod(zlib.crc32(value.encode()), _N_HASH_BUCKETS)
        return len(self.frequent_digests) + bucket, 0.5 + quotient % 4096 / 4096, count

    @cached_property
    def _column_indices(self) -> dict[str, int]:
        return {digest: index for index, digest in enumerate(self.frequent_digests)}


def hash_category(value: str) -> str:
    return blake2b(value.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def normalise_category(value: str, keep_case: bool) -> str:
    """Normalise case (unless `keep_case`), whitespace, a trailing full stop, and "3.0" to "3"."""
    value = value[:256].strip()
    value = value if keep_case else value.lower() if value.isascii() else normalise_name(value)
    if "." in value:
        value = re.sub(r"^(-?\d+)\.0+$|(?<=\w)\.$", r"\1", value)
    return " ".join(value.split())
