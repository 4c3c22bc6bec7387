"""Data attached to a table's rows: embeddings, and images in columns of paths or bytes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.binary import array_files
from rarefind.sources.columns.column import cast_to_text
from rarefind.sources.directories import read_files_concurrently
from rarefind.sources.media.images import check_image, format_multipage_notes, is_image
from rarefind.sources.spec import IMAGE_SUFFIXES, NON_FEATURE_ROLES
from rarefind.sources.table import (
    DIGEST_COLUMN,
    Table,
    TableMetadata,
    cached_table,
    resolve_cell_path,
)
from rarefind.storage.caching import (
    build_entry,
    compute_cache_key,
    evict_stale_entries,
    is_valid_entry,
)
from rarefind.utils.progress import track_progress


def attach_embeddings(table: Table, file: Path) -> Table:
    if not file.is_file():
        raise RarefindError(f"There is no file of embeddings at {file}.")
    entry_directory = table.entry / f"embeddings-{compute_cache_key([file], table.spec.sheet)}"
    evict_stale_entries(table.entry, "embeddings", [entry_directory])
    if not is_valid_entry(entry_directory):
        with build_entry(entry_directory) as temporary_directory:
            array_files.copy_main_array(file, table.spec, temporary_directory / "array.npy")
    array = array_files.open_memory_map(entry_directory / "array.npy", file.name)
    array_files.check_embeddings(array, file.name)
    if len(array) != len(table.cells):
        skipped_note = "".join(
            f" {name} was left out: {reason}" for name, reason in table.left_out[:1]
        )
        raise RarefindError(
            f"{file.name} has {len(array):,} rows, but {table.display_name} has "
            f"{len(table.cells):,} "
            f"items. They must match one to one, in order.{skipped_note}"
        )
    if table.id:
        first_ids = ", ".join(
            table.cells.read_rows(range(min(len(array), 4)), [table.id]).to_series()
        )
        table.notes.append(
            f"The embeddings are paired with the files in this order: {first_ids}, ..."
        )
    return replace(table, embeddings=array)


def attach_images(table: Table, cache: Path) -> Table:
    """Add a digest column for each image column, and skip rows with an unreadable image."""
    if table.id or table.images is not None:
        return table
    explicit_roles = table.get_explicit_roles()
    binary_columns = [
        name
        for name in table.names
        if explicit_roles.get(name, "image") == "image" and _has_image_bytes(table, name)
    ]
    if not binary_columns and not _may_have_image_paths(table):
        return table
    schema = table.infer_schema({**explicit_roles, **dict.fromkeys(binary_columns, "image")})[0]
    roles = {name: column.role for name, column in schema.items()}
    image_columns = [name for name, role in roles.items() if role == "image"]
    if not image_columns:
        return table
    path_columns = [name for name in image_columns if name not in binary_columns]
    batches = table.cells.iter_batches(path_columns) if path_columns else ()
    paths = sorted(
        {path for batch in batches for cells in batch for path in cast_to_text(cells).drop_nulls()}
    )
    files = [resolve_cell_path(table.root, path) for path in paths]
    existing_files = list(filter(Path.is_file, files))
    is_image_required = set(roles.values()).difference(NON_FEATURE_ROLES) == {"image"}
    if path_columns and not existing_files:
        base_directory = table.root.resolve()
        if not binary_columns and (is_image_required or "image" in table.spec.roles.values()):
            raise RarefindError(
                f"No image in column {path_columns[0]!r} was found. Paths start from "
                f"{base_directory}."
            )
        table = replace(table, roles=table.roles | dict.fromkeys(path_columns, "identifier"))
        if not binary_columns:
            table.notes.append(
                f"The images in column {path_columns[0]!r} are not in {base_directory}."
            )
            return table
        image_columns, paths, files = binary_columns, [], []

    def read_batches(_: Path, facts: TableMetadata) -> Iterator[pl.DataFrame]:
        multipage_names: list[str] = []
        check_file = partial(check_image, multipage_names=multipage_names)
        outcomes = track_progress(
            read_files_concurrently(files, check_file), "Reading images", len(files)
        )
        outcome_by_path = dict(zip(paths, outcomes, strict=True))
        facts["left_out"] += [
            (path, str(outcome))
            for path, outcome in outcome_by_path.items()
            if not isinstance(outcome, str)
        ]
        for batch in track_progress(table.cells.iter_batches(table.names), "Reading images"):
            for name in image_columns:
                is_null = batch[name].is_null()
                if name in binary_columns:
                    row_outcomes: list[Any] = list(
                        read_files_concurrently(batch[name].fill_null(b"").to_list(), check_file)
                    )
                    errors = (
                        outcome
                        for outcome in compress(row_outcomes, ~is_null)
                        if not isinstance(outcome, str)
                    )
                    facts["left_out"] += [(name, str(error)) for error in errors]
                else:
                    row_outcomes = [outcome_by_path.get(path) for path in cast_to_text(batch[name])]
                digest = pl.Series(
                    [outcome if isinstance(outcome, str) else None for outcome in row_outcomes],
                    dtype=pl.String,
                )
                batch = batch.with_columns(digest.alias(DIGEST_COLUMN + name))
                batch = batch.filter(digest.is_not_null() | (is_null & (not is_image_required)))
                if is_image_required:
                    facts["left_out"] += [(name, "A row names no image.")] * int(is_null.sum())
            yield batch
        facts["notes"] += format_multipage_notes(multipage_names)

    key = compute_cache_key(existing_files, table.entry.name, image_columns, is_image_required)
    checked_table = cached_table(cache, table.spec, table.root, key, read_batches)
    return replace(
        table,
        entry=checked_table.entry,
        made_from=table.entry,
        left_out=checked_table.left_out,
        notes=table.notes + checked_table.notes,
        roles=table.roles | dict.fromkeys(image_columns, "image"),
    )


def _has_image_bytes(table: Table, name: str) -> bool:
    if table.cells.schema[name] != pl.Binary:
        return False
    head = table.cells.read_rows(range(min(len(table.cells), 20)), [name]).to_series()
    return any(map(is_image, head.drop_nulls()))


def _may_have_image_paths(table: Table) -> bool:
    """Check the first 1,000 rows for image suffixes, to avoid a full schema inference."""
    string_columns = [name for name in table.names if table.cells.schema[name] == pl.String]
    rows = range(min(len(table.cells), 1_000))
    head = pl.concat([pl.Series(dtype=pl.String), *table.cells.read_rows(rows, string_columns)])
    has_image_suffix = head.str.contains_any([*IMAGE_SUFFIXES], ascii_case_insensitive=True).any()
    return has_image_suffix or "image" in table.spec.roles.values()
