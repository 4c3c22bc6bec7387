"""Read-only access to a table or a query in SQLite, DuckDB or PostgreSQL."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl

from rarefind.errors import RarefindError, import_optional
from rarefind.sources.binary.workbooks import select_table_name
from rarefind.sources.cells import compute_rows_per_part
from rarefind.sources.frames import flatten_structs, to_series
from rarefind.sources.spec import SourceSpec
from rarefind.utils import limits
from rarefind.utils.column_names import make_unique_names
from rarefind.utils.redaction import redact_secrets

_LIST_TABLES_QUERY = (
    "SELECT table_schema, table_name FROM information_schema.tables "
    "WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2"
)
_LIST_SQLITE_TABLES_QUERY = (
    "SELECT 'main', name FROM sqlite_master "
    "WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite_%' ORDER BY 2"
)


def read_sqlite(file: Path, spec: SourceSpec, notes: list[str]) -> Iterator[pl.DataFrame]:
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            query = _build_query(database, _LIST_SQLITE_TABLES_QUERY, spec, file.name)
            yield from _fetch_batches(database.execute(query), file.name)
    except sqlite3.Error as error:
        raise _make_read_error(file.name, error) from None


def read_duckdb(file: Path, spec: SourceSpec, notes: list[str]) -> Iterator[pl.DataFrame]:
    duckdb, config = import_optional("duckdb", "databases"), {"enable_external_access": False}
    try:
        with duckdb.connect(str(file), read_only=True, config=config) as database:
            query = _build_query(database, _LIST_TABLES_QUERY, spec, file.name)
            yield from _fetch_batches(database.execute(query), file.name)
    except duckdb.Error as error:
        raise _make_read_error(file.name, error) from None


def read_postgres(spec: SourceSpec) -> Iterator[pl.DataFrame]:
    """Yield the result in batches from a server-side cursor."""
    psycopg, url = (
        import_optional("psycopg", "databases"),
        re.sub(r"^(\w+)\+\w+:", r"\1:", spec.path),
    )
    try:
        with psycopg.connect(url, connect_timeout=10) as database:
            database.read_only = True
            with database.cursor("rarefind") as cursor:
                cursor.execute(_build_query(database, _LIST_TABLES_QUERY, spec, "The database"))
                yield from _fetch_batches(cursor, "The result")
    except psycopg.Error as error:
        raise _make_read_error("The database", redact_secrets(str(error), url)) from None


def _build_query(database: Any, list_tables_query: str, spec: SourceSpec, source_name: str) -> str:
    if spec.query:
        return spec.query
    table_rows = database.execute(list_tables_query).fetchall()
    tables = {
        name if schema in ("main", "public") else f"{schema}.{name}": (schema, name)
        for schema, name in table_rows
    }
    parts = tables[select_table_name(list(tables), spec, source_name, "tables", "--table")]
    return "SELECT * FROM " + ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def _fetch_batches(cursor: Any, source_name: str) -> Iterator[pl.DataFrame]:
    names, n_rows = make_unique_names(column[0] for column in cursor.description or ()), 0
    while names and (rows := cursor.fetchmany(compute_rows_per_part(2 * len(names)))):
        limits.ROWS.check_size(
            n_rows := n_rows + len(rows), f"{source_name}, as far as it was read,"
        )
        columns = map(to_series, zip(*rows, strict=True))
        yield flatten_structs(pl.DataFrame(dict(zip(names, columns, strict=True))))


def _make_read_error(source_name: str, error: Exception | str) -> RarefindError:
    return RarefindError(f"{source_name} cannot be read: {str(error).strip().splitlines()[0]}")
