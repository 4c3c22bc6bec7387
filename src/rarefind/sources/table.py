"""An opened file, directory or glob pattern: its cached cells and their metadata."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rarefind.sources.binary.array_files import Array
from rarefind.sources.cells import CellStore, write_cells
from rarefind.sources.columns.column import Column
from rarefind.sources.columns.roles import infer_log_roles, infer_schema, iter_identifier_notes
from rarefind.sources.columns.unreadable import PARSED_ROLES, UnreadableCells, find_unreadable
from rarefind.sources.media.images import LazyImage
from rarefind.sources.spec import IMAGE_SUFFIXES, Role, Roles, SourceSpec
from rarefind.sources.text.layout import is_numeric_cell
from rarefind.storage.caching import (
    build_entry,
    compute_cache_key,
    is_valid_entry,
    read_json,
    write_json,
)
from rarefind.utils.arrays import Ints
from rarefind.utils.column_names import match_columns, normalise_name
from rarefind.utils.prefetch import map_with_prefetch
from rarefind.utils.progress import track_progress

TableMetadata = dict[str, Any]

DIGEST_COLUMN = "\x1edigest"
"""The hidden column of image or embedding digests. An image column's name is appended to it."""


@dataclass
class Table:
    """Cached cells and the metadata that their format supplies.

    `entry` is the cache directory of the cells, and `made_from` is the entry that it was derived
    from. Paths in cells are relative to `root`. `doubtful_marks` lists the characters that could be
    a decimal or a thousands mark. `left_out` has the name of each skipped item and the reason.
    `levels` is the intensity range of `images`.
    """

    entry: Path
    spec: SourceSpec
    root: Path
    format: str = ""
    roles: dict[str, Role] = field(default_factory=dict)
    id: str | None = None
    doubtful_marks: str = ""
    delimited: bool = False
    notes: list[str] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)
    images: Array | None = None
    levels: tuple[float, float] | None = None
    embeddings: Array | None = None
    made_from: Path | None = None

    def __post_init__(self) -> None:
        self.cells = CellStore(self.entry)
        self.names = [name for name in self.cells.names if not name.startswith(DIGEST_COLUMN)]

    @property
    def display_name(self) -> str:
        return self.spec.display_name

    def resolve_name(self, name: str) -> str:
        return match_columns([name], self.names, self.display_name)[name]

    def get_explicit_roles(self) -> Roles:
        """Return the roles that the format and the user's options set."""
        spec, folded_names = self.spec, set(map(normalise_name, self.names))
        # An ignored column may have been removed from the file.
        user_roles = {
            name: role
            for name, role in spec.roles.items()
            if role != "ignored" or normalise_name(name) in folded_names
        }
        user_roles |= dict.fromkeys(filter(None, (*spec.ignore, spec.labels)), "ignored")
        names = match_columns(filter(None, (*user_roles, spec.id)), self.names, self.display_name)
        string_columns = [name for name in self.names if self.cells.schema[name] == pl.String]
        roles = infer_log_roles(self.names, string_columns, self.format == "logs")
        roles |= {name: "ignored" for name in self.names if name.startswith("rarefind_")}
        if spec.id and not self._has_image_suffix(names[spec.id]):
            roles[names[spec.id]] = "identifier"
        return roles | self.roles | {names[name]: role for name, role in user_roles.items()}

    def infer_schema(
        self, roles: Roles, reference_schema: Mapping[str, Column] | None = None
    ) -> tuple[dict[str, Column], list[str]]:
        """Return each column's role and format, and notes on unreadable cells and identifiers."""
        options = (self.spec.decimal, self.spec.date_format, self.doubtful_marks, reference_schema)
        cache_file = self.entry / f"columns-{compute_cache_key([], roles, options)}.json"
        if (cached := read_json(cache_file)) is None:
            names = [name for name in self.names if roles.get(name) in (None, "number", "date")]
            full_columns = track_progress(
                self.cells.iter_columns(names), "Looking at columns", len(names)
            )
            inferred = infer_schema(full_columns, roles, *options)
            columns = {name: inferred.get(name) or Column(roles[name]) for name in self.names}
            column_fields = {name: asdict(column) for name, column in columns.items()}
            write_json(
                cache_file,
                cached := [
                    column_fields,
                    [
                        *self._iter_unreadable_notes(columns),
                        *iter_identifier_notes(
                            inferred, roles, self._find_numeric_identifiers(inferred)
                        ),
                    ],
                ],
            )
        column_fields, notes = cached
        return {name: Column(**column) for name, column in column_fields.items()}, notes

    def get_images(self, cells: pl.DataFrame, name: str) -> list[LazyImage | None]:
        """Return the images in column `name` of `cells`, which includes the digest column."""
        digests = (
            cells[DIGEST_COLUMN + name] if DIGEST_COLUMN + name in cells.columns else cells[name]
        )
        return [
            None
            if cell is None
            else LazyImage(digest, self._resolve_image_content(cell), self.levels)
            for cell, digest in zip(cells[name], digests, strict=True)
        ]

    def select_rows(self, rows: Ints, directory: Path) -> Table:
        """Return a table with only `rows`, written to the new `directory`."""
        directory.mkdir()
        write_cells(directory, [self.cells.read_rows(rows, self.cells.names)], self.display_name)
        return replace(self, entry=directory)

    def _has_image_suffix(self, name: str) -> bool:
        return str(self.cells.read_rows([0], [name]).item()).lower().endswith(IMAGE_SUFFIXES)

    def _resolve_image_content(self, cell: Any) -> Path | bytes | Array:
        if isinstance(cell, bytes):
            return cell
        return (
            resolve_cell_path(self.root, cell)
            if self.images is None
            else np.asarray(self.images[cell])
        )

    def _find_numeric_identifiers(self, columns: Mapping[str, Column]) -> list[str]:
        first_row = self.cells.read_rows(
            [0], [name for name in columns if columns[name].role == "identifier"]
        )
        return [cells.name for cells in first_row if is_numeric_cell(str(cells[0]))]

    def _iter_unreadable_notes(self, columns: Mapping[str, Column]) -> Iterator[str]:
        def check_column(cells: pl.Series) -> UnreadableCells:
            return find_unreadable(column := columns[cells.name], cells, column.parse_cells(cells))

        parsed_names = [name for name in columns if columns[name].role in PARSED_ROLES]
        string_names = [name for name in parsed_names if self.cells.schema[name] == pl.String]
        for unreadable in filter(
            None, map_with_prefetch(check_column, self.cells.iter_columns(string_names))
        ):
            yield f"{unreadable.count_by_column().format_note()} They count as missing."


def cached_table(
    cache: Path,
    spec: SourceSpec,
    root: Path,
    key: str,
    read: Callable[[Path, TableMetadata], Iterator[pl.DataFrame]],
) -> Table:
    """Return the table cached under `key`, building it with `read` on a cache miss.

    Parameters
    ----------
    cache : Path
        The cache directory.
    spec : SourceSpec
        The path and reading options.
    root : Path
        The directory that paths in cells are relative to.
    key : str
        The result of `cache_key`.
    read : callable
        `read(entry, facts)` yields the cells as Polars frames. `entry` is the directory being
        built. It may set any JSON-serialisable field of `Table` in the dictionary `facts`.

    Returns
    -------
    Table
        The cached cells, with the fields from `facts`.
    """
    entry_directory = cache / f"cells-{key}"
    if not is_valid_entry(entry_directory):
        with build_entry(entry_directory) as temporary_directory:
            facts: TableMetadata = {"notes": [], "left_out": []}
            write_cells(
                temporary_directory,
                read(temporary_directory, facts),
                spec.display_name,
                spec.row_limit,
            )
            write_json(temporary_directory / "facts.json", facts)
    facts = read_json(entry_directory / "facts.json")
    facts["left_out"] = list(map(tuple, facts["left_out"]))
    return Table(entry_directory, spec, root, **facts)


def resolve_cell_path(root: Path, cell: object) -> Path:
    """Return the path in `cell` relative to `root`, accepting Windows separators."""
    file = root / str(cell)
    return root / str(cell).replace("\\", "/") if "\\" in str(cell) and not file.exists() else file
