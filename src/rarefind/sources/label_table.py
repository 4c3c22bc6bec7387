"""The reader of label tables, which assign classes to item ids or to spans of time."""

from collections.abc import Iterable

import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.columns.column import Column, cast_to_text
from rarefind.sources.open import open_source
from rarefind.sources.signals.time_series import parse_seconds
from rarefind.sources.spec import SourceSpec
from rarefind.utils.column_names import find_column, normalise_name

ID_COLUMNS = ("rarefind_id", "id", "file", "filename", "path")
LABEL_COLUMNS = ("label", "class", "truth", "rarefind_label")


class LabelTable:
    """A label table in memory. `id_column` and `label_column` are None if no header matches.

    Parameters
    ----------
    spec : SourceSpec
        The path and reading options.
    id_names, label_names : iterable of str
        Headers that take precedence over `ID_COLUMNS` and `LABEL_COLUMNS`, in order.
    """

    def __init__(
        self, spec: SourceSpec, id_names: Iterable[str | None] = (), label_names: Iterable[str] = ()
    ) -> None:
        self.source = open_source(spec)
        self.cells = pl.concat(self.source.iter_batches())
        self.columns = self.cells.columns
        self.id_column = self.find_column(*id_names, *ID_COLUMNS)
        self.label_column = self.find_column(*label_names, *LABEL_COLUMNS)

    def __len__(self) -> int:
        return len(self.cells)

    def find_column(self, *names: str | None) -> str | None:
        """Return the column of the first of `names` that the table has, in any letter case."""
        return find_column((normalise_name(name) for name in names if name), self.columns)

    def require_columns(self) -> tuple[str, str]:
        """Return `id_column` and `label_column`. Raise if either is missing."""
        if not (self.id_column and self.label_column):
            raise RarefindError(
                f"{self.source.spec.display_name} needs a column named id or file, and one named "
                f"label. It has: {', '.join(self.columns[:12])}."
            )
        return self.id_column, self.label_column

    def read_text(self, column: str | None) -> pl.Series:
        """Return the cells of `column` as strings, or all nulls if `column` is None."""
        if column is None:
            return pl.repeat(None, len(self), dtype=pl.String, eager=True)
        return cast_to_text(self.source.column(column))

    def read_times(self, column: str, is_dated: bool = False) -> pl.Series:
        """Parse `column` as numbers. With `is_dated`, dates become seconds since the epoch."""
        cells = self.source.column(column)
        schema = self.source.columns[cells.name]
        return parse_seconds(schema if is_dated else Column("number", schema.decimal), cells)
