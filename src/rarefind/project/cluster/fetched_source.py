"""Rows fetched from the workers, as an ordinary source."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from rarefind.project.cluster.dataset import ID_COLUMN, POSITION_COLUMN, parse_columns
from rarefind.sources.columns.column import Column
from rarefind.sources.fingerprints import hash_rows
from rarefind.sources.source import Source
from rarefind.sources.spec import SourceSpec
from rarefind.sources.table import cached_table
from rarefind.storage.caching import ScratchDirectory

FINGERPRINT_COLUMN = "\x1eprint"
"""The column of fingerprints, which match labelled rows in rewritten files."""


class FetchedSource(Source):
    """Without `columns`, roles are inferred. `uniform_rows` indexes the uniform sample."""

    def __init__(
        self,
        spec: SourceSpec,
        rows: pl.DataFrame,
        columns: dict[str, Column] | None = None,
        uniform_rows: list[int] | None = None,
    ) -> None:
        scratch, self._uniform_rows = ScratchDirectory(), uniform_rows
        table = cached_table(
            scratch.path, spec, Path(), "rows", lambda *_: iter([drop_internal_columns(rows)])
        )
        super().__init__(spec, [table], scratch)
        if columns:
            self.columns = columns

    def sample_values(self, max_rows: int) -> pl.DataFrame:
        """Sample from `uniform_rows` if given, which excludes rows fetched as anomalies."""
        if self._uniform_rows is None:
            return super().sample_values(max_rows)
        return self.read_values(self._uniform_rows[:: -(-len(self._uniform_rows) // max_rows)])


def drop_internal_columns(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop(POSITION_COLUMN, ID_COLUMN, FINGERPRINT_COLUMN, strict=False)


def add_fingerprints(columns: Mapping[str, Column], rows: pl.DataFrame) -> pl.DataFrame:
    used_columns = {name: column for name, column in columns.items() if column.role != "ignored"}
    fingerprints = hash_rows(pl.DataFrame(parse_columns(used_columns, rows))) if len(rows) else None
    return rows.with_columns(pl.Series(FINGERPRINT_COLUMN, fingerprints, pl.UInt64))
