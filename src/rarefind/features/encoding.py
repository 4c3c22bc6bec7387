"""The fitted encoding of a table: one encoder per column, serialised without pickle."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, Self, cast

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from rarefind.errors import RarefindError
from rarefind.features.encoder_selection import select_encoders
from rarefind.features.encoders.categories import CategoryEncoder
from rarefind.features.encoders.dates import DateEncoder
from rarefind.features.encoders.embeddings import EmbeddingEncoder
from rarefind.features.encoders.encoder import ColumnEncoder, build_blocks
from rarefind.features.encoders.log_templates import LogTemplateEncoder
from rarefind.features.encoders.numbers import NumberEncoder
from rarefind.features.encoders.photographs import PhotographEncoder
from rarefind.features.encoders.projected import ProjectedEmbeddingEncoder
from rarefind.features.encoders.sentences import SentenceEncoder
from rarefind.features.encoders.tfidf import TfidfEncoder
from rarefind.features.vectors import Block
from rarefind.sources.columns.column import Column
from rarefind.sources.spec import ENCODERS, resolve_encoder_names
from rarefind.sources.value_reader import ColumnValues
from rarefind.storage.archive import ArchivePart
from rarefind.utils.arrays import Floats, sample_rows
from rarefind.utils.limits import ROWS
from rarefind.utils.prefetch import map_with_prefetch

_ENCODER_CLASSES = {
    kind.__name__: kind
    for kind in (
        NumberEncoder,
        CategoryEncoder,
        DateEncoder,
        EmbeddingEncoder,
        TfidfEncoder,
        SentenceEncoder,
        ProjectedEmbeddingEncoder,
        PhotographEncoder,
        LogTemplateEncoder,
    )
}
_SAMPLE_SIZES = {"text": 20_000, "message": 100_000, "image": 10_000, "embedding": 2_000}
_SINGLE_COLUMN_WIDTHS = {"text": 128, "image": 64}
_MIN_EMBEDDING_WIDTH = 24
_MAX_INDICATOR_CELLS = 100_000_000


ColumnFitter = Callable[[list[str], int, bool], dict[str, ColumnEncoder]]
"""Fits encoders on all rows, given column names, `max_columns` per category and `as_embedding`."""


class SampleableRows(Protocol):
    """A table with random access to its rows."""

    columns: dict[str, Column]

    def __len__(self) -> int: ...

    def take(self, rows: ArrayLike, names: Sequence[str]) -> ColumnValues: ...


class ScannableRows(SampleableRows, Protocol):
    """A table that can also yield whole columns: a source's reader, or a frame."""

    def iter_columns(self, names: Sequence[str]) -> Iterator[pl.Series]: ...


@dataclass
class TableEncoding:
    """Column encoders in output order: the number columns first, then the others in table order."""

    columns: dict[str, Column]
    encoders: list[ColumnEncoder]

    @classmethod
    def from_number_encoder(cls, encoder: NumberEncoder) -> Self:
        return cls(dict.fromkeys(encoder.names, Column("number")), [encoder])

    @classmethod
    def fit(
        cls,
        rows: ScannableRows,
        encoder: str | None = None,
        as_embedding: bool = False,
        cache_path: Path | None = None,
    ) -> Self:
        """Fit numbers, dates and categories on all `rows`, and the other roles on a sample."""
        encoder = resolve_encoders(rows, encoder)
        return cls.fit_with_column_fitter(
            partial(_fit_on_all_rows, rows), rows, encoder, as_embedding, cache_path
        )

    @classmethod
    def fit_with_column_fitter(
        cls,
        fit_columns: ColumnFitter,
        rows: SampleableRows,
        encoder: str | None,
        as_embedding: bool,
        cache_path: Path | None = None,
    ) -> Self:
        """Fit as `fit` does, but delegate numbers, dates and categories to `fit_columns`."""
        roles = {name: column.role for name, column in rows.columns.items()}
        if not roles:
            raise RarefindError(
                "No column is left to learn from: each is an identifier, empty or ignored. "
                "Give one a role, as in --role NAME=number or --role NAME=text."
            )
        models = resolve_encoder_names(encoder, roles)
        n_categories = max(list(roles.values()).count("category"), 1)
        max_columns = int(
            np.clip(min(_MAX_INDICATOR_CELLS / len(rows), 2_000) / n_categories, 16, 80)
        )
        full_scan_names = [name for name, role in roles.items() if role not in _SAMPLE_SIZES]
        encoders = fit_columns(full_scan_names, max_columns, as_embedding)
        number_encoders = [
            cast(NumberEncoder, encoders.pop(name))
            for name in full_scan_names
            if roles[name] == "number"
        ]
        n_constant_columns = sum(
            isinstance(e, CategoryEncoder) and len(e.frequent_digests) == 1
            for e in encoders.values()
        )
        for name, role in roles.items():
            if role not in _SAMPLE_SIZES:
                continue
            sample = _sample_non_null(rows, name, _SAMPLE_SIZES[role])
            if role == "embedding":
                encoders[name] = EmbeddingEncoder.fit(sample)
                continue
            if role == "message":
                encoders[name] = LogTemplateEncoder.fit(sample)
                continue
            width = max(
                _SINGLE_COLUMN_WIDTHS[role] // (len(roles) - n_constant_columns),
                _MIN_EMBEDDING_WIDTH,
            )
            if models[role] == "tfidf":
                encoders[name] = TfidfEncoder.fit(sample, width)
            elif models[role] in ENCODERS["text"]:
                encoders[name] = SentenceEncoder.fit_with_model(
                    sample, models[role], width, cache_path
                )
            else:
                encoder_class = (
                    PhotographEncoder if models[role] == "dinov2" else ProjectedEmbeddingEncoder
                )
                encoders[name] = encoder_class.fit(name, sample, models[role], width, cache_path)
        leading_encoders: list[ColumnEncoder] = (
            [NumberEncoder.concatenate_encoders(number_encoders)] if number_encoders else []
        )
        return cls(
            rows.columns, leading_encoders + [encoders[name] for name in roles if name in encoders]
        )

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        return build_blocks([spec for encoder in self.encoders for spec in encoder.block_specs])

    def encode(self, batch: ColumnValues) -> Floats:
        """Return float32 values of shape (n_rows, n_features)."""
        parts = [encoder.encode(batch) for encoder in self.encoders]
        encoded = np.empty((len(parts[0]), self.blocks[-1].stop), np.float32)
        return np.concatenate(parts, axis=1, out=encoded)

    def encode_batches(self, batches: Iterable[ColumnValues]) -> Iterator[Floats]:
        """Encode `batches` concurrently, unless an encoder is multithreaded or stateful."""
        is_sequential = any(
            isinstance(e, ProjectedEmbeddingEncoder | SentenceEncoder | LogTemplateEncoder)
            for e in self.encoders
        )
        return (
            map(self.encode, batches) if is_sequential else map_with_prefetch(self.encode, batches)
        )

    def to_archive(self) -> dict[str, ArchivePart]:
        """Return the archive members that `from_archive` reads."""
        class_names = [type(encoder).__name__ for encoder in self.encoders]
        columns = {name: asdict(column) for name, column in self.columns.items()}
        parts: dict[str, ArchivePart] = {"encoding": {"columns": columns, "encoders": class_names}}
        for index, encoder in enumerate(self.encoders):
            names = [f.name for f in fields(encoder) if f.metadata.get("saved", True)]  # type: ignore[arg-type]
            parts[f"encoder {index}"] = {name: getattr(encoder, name) for name in names}
        return parts

    @classmethod
    def from_archive(cls, parts: Mapping[str, ArchivePart], cache_path: Path | None = None) -> Self:
        columns, class_names = (
            parts["encoding"]["columns"],
            enumerate(parts["encoding"]["encoders"]),
        )
        encoders: list[ColumnEncoder] = [
            _ENCODER_CLASSES[class_name](**parts[f"encoder {index}"])
            for index, class_name in class_names
        ]
        for encoder in encoders:
            if isinstance(encoder, ProjectedEmbeddingEncoder | SentenceEncoder):
                encoder.cache_path = cache_path
        return cls({name: Column(**column) for name, column in columns.items()}, encoders)


def resolve_encoders(rows: SampleableRows, encoder: str | None) -> str | None:
    """Return `encoder`, completed with defaults for the text and image columns of `rows`."""
    roles = {name: column.role for name, column in rows.columns.items()}
    return select_encoders(encoder, roles, partial(_sample_non_null, rows))


def _sample_non_null(rows: SampleableRows, name: str, size: int) -> Any:
    """Return up to `size` non-null cells of column `name`. Sample more rows if most are null."""
    n_sampled = size
    while True:
        cells = rows.take(sample_rows(len(rows), n_sampled), [name])[name]
        non_null = cells.drop_nulls() if isinstance(cells, pl.Series) else list(filter(None, cells))
        if len(non_null) >= size / 10 or n_sampled >= min(len(rows), ROWS.maximum):
            return non_null[:size]
        n_sampled *= 10


def _fit_on_all_rows(
    rows: ScannableRows, names: list[str], max_columns: int, as_embedding: bool
) -> dict[str, ColumnEncoder]:
    def fit_column(values: pl.Series) -> ColumnEncoder:
        role = rows.columns[values.name].role
        if role == "number":
            return NumberEncoder.fit([values.name], values.to_numpy()[:, None], as_embedding)
        return (
            DateEncoder.fit(values) if role == "date" else CategoryEncoder.fit(values, max_columns)
        )

    return dict(zip(names, map_with_prefetch(fit_column, rows.iter_columns(names)), strict=True))
