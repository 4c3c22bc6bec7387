"""Saving a frame or a database query's result as a Parquet file, for use as a source."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from hashlib import file_digest
from os import PathLike
from pathlib import Path
from shutil import copy
from tempfile import TemporaryDirectory
from typing import Any

from rarefind.errors import RarefindError
from rarefind.sources.spec import SourceSpec, to_source_spec
from rarefind.storage.atomic import replace_atomically
from rarefind.storage.permissions import make_private

type SourceData = Any
"""A path, a `SourceSpec`, a pandas or Polars frame, records, or a two-dimensional array."""


@contextmanager
def materialise_source(data: SourceData, project_path: Path | None) -> Iterator[SourceSpec]:
    """Yield a spec for `data`, saving a frame or a query's result as a Parquet file.

    The file persists next to `project_path`, unless that is None or the block raises.
    """
    spec = to_source_spec(data) if isinstance(data, str | PathLike | SourceSpec) else None
    if spec and not spec.is_database_url:
        yield spec
        return
    with TemporaryDirectory(prefix="rarefind-") as directory:
        file = Path(directory, "data.parquet")
        if spec:
            _save_query_result(spec, file)
            make_private(file)  # The query required credentials.
        else:
            _save_frame(data, file)
        with (
            copy_next_to_project(project_path, file, ".parquet")
            if project_path
            else nullcontext(file) as saved_path
        ):
            yield replace(spec or SourceSpec(""), path=str(saved_path), sheet=None, query=None)


@contextmanager
def copy_next_to_project(project_path: Path, file: Path, suffix: str) -> Iterator[Path]:
    """Yield a content-addressed copy of `file`. A new copy is deleted if the block raises."""
    with file.open("rb") as content:
        digest = file_digest(content, "sha256").hexdigest()[:8]
    with ExitStack() as cleanup:
        if not (
            copy_path := project_path.with_name(f"{project_path.name}-data-{digest}{suffix}")
        ).exists():
            with replace_atomically(copy_path, [project_path]) as temporary_path:
                copy(file, temporary_path)
            cleanup.callback(copy_path.unlink)
        yield copy_path
        cleanup.pop_all()


def get_server_selection(data: SourceData) -> dict[str, str | None]:
    """Return the options that select the rows, if `data` is on a database server."""
    if isinstance(data, SourceSpec) and data.is_database_url:
        return {"query": data.query, "sheet": data.sheet}
    return {}


def _save_frame(data: SourceData, file: Path) -> None:
    from rarefind.sources.frames import has_column_names, to_frame

    if not has_column_names(data) and getattr(data, "ndim", 0) != 2:
        raise RarefindError(f"The data is a {type(data).__name__}. Pass a path or a frame.")
    to_frame(data).write_parquet(file)


def _save_query_result(spec: SourceSpec, file: Path) -> None:
    import polars as pl

    from rarefind.sources.binary.databases import read_postgres
    from rarefind.sources.cells import CellStore, write_cells

    write_cells(file.parent, read_postgres(spec), "The database's result")
    parts = [file.with_name(f"{part}.parquet") for part in range(CellStore(file.parent).n_parts)]
    pl.scan_parquet(parts, glob=False).sink_parquet(file)
