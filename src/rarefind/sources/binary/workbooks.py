"""Reading a worksheet's table, with the cell values that a spreadsheet displays."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.binary.sheet_metadata import SheetMetadata, read_sheet_metadata
from rarefind.sources.cells import compute_rows_per_part
from rarefind.sources.spec import SourceSpec
from rarefind.sources.text.layout import (
    LAYOUT_SAMPLE_ROWS,
    detect_layout,
    drop_filler_rows,
    drop_footer_rows,
    strip_cells,
)
from rarefind.utils.arrays import Ints
from rarefind.utils.column_names import make_unique_names, normalise_name


def read_workbook(file: Path, spec: SourceSpec, notes: list[str]) -> Iterator[pl.DataFrame]:
    metadata, workbook = read_sheet_metadata(file), fastexcel.read_excel(file)
    name = (
        spec.sheet
        if spec.sheet in workbook.sheet_names
        else _select_data_sheet(workbook, spec, file, notes)
    )
    sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    floats = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    sheet = strip_cells(
        pl.DataFrame(list(map(_restore_display_values, sheet, floats, strict=True)))
    )
    sheet = _apply_sheet_metadata(sheet, metadata[name]) if name in metadata else sheet
    rows = sheet.head(LAYOUT_SAMPLE_ROWS + (spec.skip_rows or 0)).fill_null("").rows()
    layout = detect_layout(rows, spec, file.name)
    notes += layout.notes
    table = sheet[layout.skip_rows :]
    table.columns = make_unique_names([*layout.names, *[None] * (table.width - len(layout.names))])
    retained_names = {cells.name for cells in table if cells.count()}.union(layout.names)
    table = table[[name for name in table.columns if name in retained_names]]
    yield from drop_footer_rows(
        drop_filler_rows(table).iter_slices(compute_rows_per_part(table.width)), notes
    )


def _select_data_sheet(
    workbook: fastexcel.ExcelReader, spec: SourceSpec, file: Path, notes: list[str]
) -> str:
    """Return the data sheet's name, skipping hidden sheets and small sheets of notes."""
    names = workbook.sheet_names
    if spec.sheet is None and len(names) > 1:
        sheets = (workbook.load_sheet(name, header_row=None, dtypes="string") for name in names)
        sizes = {
            sheet.name: sheet.width * sheet.height for sheet in sheets if sheet.visible == "visible"
        }
        names = [name for name in sizes if sizes[name] > min(50, max(sizes.values()) / 5)]
        notes.append(f"Read the sheet {''.join(names[:1])!r}. For another, pass --sheet.")
    return select_table_name(names, spec, file.name, "sheets")


def _restore_display_values(text: pl.Series, floats: pl.Series) -> pl.Series:
    """Undo two effects of reading cells as strings: rounded numbers and 00:00:00 on dates."""
    text = text.cast(pl.String).str.replace(r"^1899-12-3[01] (\d\d:\d\d:\d\d.*)$", "${1}")
    if text.str.ends_with(" 00:00:00").sum() == text.str.contains(r" \d\d:\d\d:\d\d").sum():
        text = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
    is_rounded = (text.cast(pl.Float64, strict=False) != floats).fill_null(False)
    return floats.cast(pl.String).zip_with(is_rounded, text)


def _apply_sheet_metadata(sheet: pl.DataFrame, metadata: SheetMetadata) -> pl.DataFrame:
    """Repeat each merged cell in all its rows, and restore the leading zeros of codes."""
    columns = sheet.get_columns()
    source_rows: dict[int, Ints] = defaultdict(lambda: np.arange(sheet.height))
    for column_index, rows in metadata.merged_ranges:
        if 0 <= column_index < sheet.width and len(rows) > 1:
            source_rows[column_index][rows.start : rows.stop] = rows.start
    for column_index, row_indices in source_rows.items():
        columns[column_index] = columns[column_index].gather(row_indices)
    for column_index, width in metadata.padded_widths.items():
        if column_index < sheet.width:
            is_integer = columns[column_index].str.contains(r"^\d+$").fill_null(False)
            columns[column_index] = (
                columns[column_index].str.zfill(width).zip_with(is_integer, columns[column_index])
            )
    return pl.DataFrame(columns)


def select_table_name(
    names: Sequence[str],
    spec: SourceSpec,
    source_name: str,
    plural_noun: str,
    option: str = "--sheet",
) -> str:
    """Return the one of `names` that matches `spec.sheet`, or the only one if that is None."""
    matches = [
        name
        for name in names
        if spec.sheet is None or normalise_name(name) == normalise_name(spec.sheet)
    ]
    if len(matches) == 1:
        return matches[0]
    if not names:
        raise RarefindError(f"{source_name} is empty.")
    raise RarefindError(
        f"{source_name} has these {plural_noun}: {', '.join(names[:30])}. Name one with {option}."
    )
