"""Readers for text formats that are loaded into memory: JSON documents and ARFF."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from rarefind.errors import RarefindError, import_optional
from rarefind.sources.binary.workbooks import select_table_name
from rarefind.sources.cells import compute_rows_per_part
from rarefind.sources.frames import flatten_structs, to_frame
from rarefind.sources.spec import SourceSpec
from rarefind.sources.text.decoding import open_text
from rarefind.sources.text.file_reader import iter_row_batches
from rarefind.sources.text.records import RecordSplitter, compute_nesting_depths, count_sparse_keys
from rarefind.utils import limits


def read_json(file: Path, spec: SourceSpec, notes: list[str]) -> Iterator[pl.DataFrame]:
    """Read JSON Lines, a list of records, or an object that wraps such a list."""
    with open_text(file, spec.encoding) as text:
        lines = [line for line in map(str.strip, text.read(4_000_000).split("\n", 50)) if line]
    is_json_lines = len(lines) > 1 and lines[0].startswith("{") and lines[0].endswith("}")
    with open_text(file, spec.encoding, notes) as text:
        if (
            is_json_lines
            or not lines
            or (".json" not in file.suffixes and len(lines[0]) > 1 and lines[0][0] != "[")
        ):
            yield from iter_row_batches(text, RecordSplitter(), file)
            return
        content = text.read()
    limits.NESTING_DEPTH.check_size(
        compute_nesting_depths(content_series := pl.Series([content]))[0], file.name
    )
    if not content.lstrip().startswith("["):
        content_series = pl.Series(
            [content := json.dumps(_extract_records(content, file, spec, notes))]
        )
    limits.SPARSE_KEYS.check_size(count_sparse_keys(content_series, content.count("{")), file.name)
    yield flatten_structs(pl.read_json(content.encode(), infer_schema_length=None))


def read_arff(file: Path, spec: SourceSpec, notes: list[str]) -> Iterator[pl.DataFrame]:
    arff = import_optional("arff", "arff")
    try:
        with open_text(file, spec.encoding, notes) as text:
            table = arff.load(text)
    except (arff.ArffException, ValueError) as error:
        raise RarefindError(f"{file.name} cannot be read as ARFF: {error}") from None
    names, columns = [name for name, _ in table["attributes"]], zip(*table["data"], strict=True)
    frame = to_frame(dict(zip(names, map(list, columns), strict=False)))
    yield from frame.iter_slices(compute_rows_per_part(frame.width))


def _extract_records(content: str, file: Path, spec: SourceSpec, notes: list[str]) -> list[Any]:
    try:
        document = json.loads(content)
    except ValueError as error:
        raise RarefindError(f"{file.name} cannot be read as JSON: {error}.") from None
    if not (tables := dict(_find_tables(document, ""))):
        return [document]
    max_row_count = max(map(len, tables.values()))
    names = [name for name, rows in tables.items() if spec.sheet or len(rows) > max_row_count / 5]
    if name := select_table_name(names, spec, file.name, "lists of records", "--table"):
        notes.append(f"Read the records under {name!r}.")
    return tables[name]


def _find_tables(value: Any, path: str) -> Iterator[tuple[str, list[Any]]]:
    """Yield the path and records of each list of records or pandas JSON table in `value`."""
    if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
        yield path, value
    if not isinstance(value, dict):
        return
    names, rows, parts = value.get("columns"), value.get("data"), list(value.values())
    if isinstance(names, list) and rows and isinstance(rows, list) and isinstance(rows[0], list):
        yield path, [dict(zip(map(str, names), row, strict=False)) for row in rows]
    elif nested_tables := [
        table for key in value for table in _find_tables(value[key], f"{path}.{key}".lstrip("."))
    ]:
        yield from nested_tables
    elif not path and len(parts) > 1 and {type(part) for part in parts} in ({list}, {dict}):
        columns = [dict(enumerate(part)) if isinstance(part, list) else part for part in parts]
        if not all(str(key).isdigit() for key in columns[0]):
            yield path, [{"key": key} | record for key, record in zip(value, columns, strict=True)]
        elif len(set(map(len, columns))) == 1:
            yield (
                path,
                [
                    {name: column.get(index) for name, column in zip(value, columns, strict=True)}
                    for index in columns[0]
                ],
            )
