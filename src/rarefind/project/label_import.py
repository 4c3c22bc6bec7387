"""Reading a table of ids and classes, such as an export, and matching its rows to items."""

from math import isclose
from typing import Any, NamedTuple

import polars as pl

from rarefind.errors import RarefindError
from rarefind.project.backend import Backend
from rarefind.project.item_keys import normalise_keys
from rarefind.sources.columns.column import parse_labels
from rarefind.sources.label_table import LabelTable
from rarefind.sources.spec import TEXT_ROLES, SourceSpec
from rarefind.utils.column_names import find_column, normalise_name

_EXPORT_ID, _EXPORT_LABEL, _EXPORT_JUNK = "rarefind_id", "rarefind_label", "rarefind_junk"


class ImportedAnswers(NamedTuple):
    labels: dict[str, str]
    junk: list[str]


def read_answers(spec: SourceSpec, backend: Backend) -> ImportedAnswers:
    """Return the labels and junk marks in the table at `spec`, by item id."""
    table = LabelTable(spec, _list_id_columns(backend), [_EXPORT_LABEL])
    id_column, label_column = table.require_columns()
    names = parse_labels(table.cells[label_column])
    junk_marks = table.read_text(table.find_column(_EXPORT_JUNK)).str.to_lowercase()
    is_junk = junk_marks.is_in(["true", "1"]).fill_null(False)
    is_answered = (names.is_not_null() | is_junk) & table.cells[id_column].is_not_null()
    if not is_answered.any():
        raise RarefindError(f"Column {label_column!r} of the file has no labels.")
    answers: dict[str, str | None] = {}
    ids = _match_items(table.cells.filter(is_answered), id_column, backend)
    for item, name in zip(ids, names.filter(is_answered), strict=True):
        if normalise_name(answers.setdefault(item, name) or "") != normalise_name(name or ""):
            raise RarefindError(
                f"The file gives item {item} two classes: "
                f"{answers[item] or 'junk'} and {name or 'junk'}."
            )
    labels = {item: name for item, name in answers.items() if name}
    return ImportedAnswers(labels, [item for item in answers if item not in labels])


def _list_id_columns(backend: Backend) -> list[str | None]:
    """Return the names that the file's id column may have, in order of preference."""
    spec, key_column = backend.database.settings.spec, backend.database.source_metadata.key_column
    identifiers = [name for name, role in backend.get_roles().items() if role == "identifier"]
    return [key_column, _EXPORT_ID, spec.id, "id", "file", "line", *identifiers, "row"]


def _match_items(rows: pl.DataFrame, id_column: str, backend: Backend) -> list[str]:
    """Return the id of the one item that each of `rows` refers to in `id_column`."""
    keys = normalise_keys(rows[id_column]).to_list()
    matches = {
        column: backend.find_items(column, keys)
        for column in _list_candidate_columns(id_column, backend)
    }
    export_column = find_column([_EXPORT_ID], rows.columns)
    export_ids = normalise_keys(rows[export_column]) if export_column else [None] * len(rows)
    ids = []
    for key, export_id in zip(keys, export_ids, strict=True):
        candidates = {item: column for column in matches for item in matches[column].get(key, ())}
        if export_id in candidates:  # The export's id disambiguates rows that share a key.
            ids.append(export_id)
        elif len(candidates) == 1:
            ids.extend(candidates)
        else:
            raise RarefindError(_format_mismatch_error(key, id_column, candidates, list(matches)))
    if id_column == export_column and not backend.database.settings.spec.id:
        _check_content(rows, ids, backend)
    return ids


def _list_candidate_columns(id_column: str, backend: Backend) -> list[str | None]:
    """Return the source columns whose values `id_column` may hold. None stands for item ids."""
    name, item_id_column = (
        normalise_name(id_column),
        normalise_name(backend.database.settings.spec.id or ""),
    )
    if name in (_EXPORT_ID, item_id_column):
        return [None]
    if not (source_column := find_column([name], list(backend.get_roles()))):
        key_column = backend.database.source_metadata.key_column
        return [None, key_column] if key_column and name != "row" else [None]
    if backend.has_row_numbers:
        return [source_column]
    return [None] if name in ("file", "line") else [None, source_column]


def _format_mismatch_error(
    key: str, id_column: str, candidates: dict[str, str | None], columns: list[str | None]
) -> str:
    if not candidates:
        missing = f"no item {key!r}" if None in columns else f"no row whose {columns[0]} is {key!r}"
        return f"The source has {missing}. Nothing was imported."
    first, second, *_ = candidates
    source_column = next(filter(None, candidates.values()))
    remedy = (
        f"Rename the file's column to {source_column} or {_EXPORT_ID}, whichever it holds."
        if None in candidates.values()
        and normalise_name(source_column) != normalise_name(id_column)
        else f"Name the items in a column {_EXPORT_ID}, as an export does."
    )
    return (
        f"The {id_column} {key!r} could mean two rows, {first} and {second}, so nothing was "
        f"imported. {remedy}"
    )


def _check_content(rows: pl.DataFrame, ids: list[str], backend: Backend) -> None:
    """Reject an export whose ids belong to other content, such as that of another project."""
    roles, stored_items = backend.get_roles(), backend.build_stored_items(ids)
    compared_columns = [
        name for name in rows.columns if roles.get(name) in ("number", "category", *TEXT_ROLES)
    ]
    for name in compared_columns:
        for item, cell in zip(ids, rows[name], strict=True):
            if not _is_same_cell(cell, expected := stored_items[item].cells.get(name, cell)):
                raise RarefindError(
                    f"The file has {name} {str(cell)[:40]!r} for item {item}, but the source has "
                    f"{str(expected)[:40]!r}, so its ids are not this project's. "
                    "Nothing was imported."
                )


def _is_same_cell(first: Any, second: Any) -> bool:
    """Compare two cells, ignoring changes that a round trip through a spreadsheet can make."""
    left, right = (
        " ".join(str("" if cell is None else cell).lstrip("'").casefold().split())
        for cell in (first, second)
    )
    try:
        numbers = float(left.replace(",", ".")), float(right.replace(",", "."))
    except ValueError:
        return left == right
    return left == right or isclose(*numbers, rel_tol=1e-5)
