"""Metadata of an .xlsx sheet that calamine omits: extent, merged cells and zero padding.

openpyxl gives the last two only after loading every cell, and does not verify the extent.
"""

import re
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import BadZipFile, ZipFile

from rarefind.utils import limits

_FILLED_CELL_PATTERN = rb'<(?:\w+:)?c (?:[^>]* )?r="([A-Z]+)(\d+)"[^>]*(?<!/)>'
_MERGED_RANGE_PATTERN = rb'mergeCell ref="([A-Z]+)(\d+):([A-Z]+)(\d+)"'
_STYLED_CELL_PATTERN = rb'c r="([A-Z]+)\d+"[^>]*? s="(\d+)"[^>]*(?<!/)>'


class SheetMetadata(NamedTuple):
    """Merged cells as (column index, row range), and zero-padded widths by column index.

    Column indices start at the first non-empty column.
    """

    merged_ranges: list[tuple[int, range]]
    padded_widths: dict[int, int]


def read_sheet_metadata(file: Path) -> dict[str, SheetMetadata]:
    """Return the metadata by sheet name. Raise if a sparse sheet exceeds the extent limit."""
    try:
        with ZipFile(file) as archive:
            limits.UNPACKED_BYTES.check_size(
                sum(part.file_size for part in archive.infolist()), file.name
            )
            links = {
                element.get("Id"): element.get("Target", "")
                for element in fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            }
            width_by_style, metadata = _read_padded_styles(archive), {}
            for sheet in fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
                link = links[next(value for key, value in sheet.items() if key.endswith("}id"))]
                content = archive.read(str(PurePosixPath("/xl", link))[1:])
                name = sheet.get("name", "")
                metadata[name] = _parse_sheet(
                    content, width_by_style, f"Sheet {name!r} of {file.name}"
                )
            return metadata
    except BadZipFile, KeyError, ParseError:
        return {}  # The file is not .xlsx, or calamine will report the error.


def _parse_sheet(content: bytes, width_by_style: dict[int, int], source_name: str) -> SheetMetadata:
    letters, n_cells, last_row = set(), 0, 0
    for start in range(0, len(content), step := 1 << 24):
        cells = re.findall(_FILLED_CELL_PATTERN, content[start : start + step + 200])
        letters |= {column for column, _ in cells}
        n_cells, last_row = n_cells + len(cells), int(cells[-1][1]) if cells else last_row
    first_column = min(columns := list(map(_parse_column_letters, letters)) or [0])
    if (extent := last_row * (max(columns) - first_column + 1)) > 10 * n_cells:
        limits.SHEET_CELLS.check_size(extent, source_name)
    merged_ranges = [
        (
            _parse_column_letters(left) - first_column,
            range(int(top) - 1, min(int(bottom), last_row)),
        )
        for left, top, _, bottom in re.findall(_MERGED_RANGE_PATTERN, content)
    ]
    styled_cells = re.findall(_STYLED_CELL_PATTERN, content[:1_000_000]) if width_by_style else []
    padded_widths = {
        _parse_column_letters(column) - first_column: width_by_style[int(style)]
        for column, style in styled_cells
        if int(style) in width_by_style
    }
    return SheetMetadata(merged_ranges, padded_widths)


def _read_padded_styles(archive: ZipFile) -> dict[int, int]:
    """Return the width of each style that pads with zeros (1234 as 01234), by style index."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = fromstring(archive.read("xl/styles.xml"))
    codes = {
        element.get("numFmtId"): element.get("formatCode", "")
        for element in styles.iterfind(".//{*}numFmt")
    }
    style_codes = (
        codes.get(element.get("numFmtId"), "") for element in styles.iterfind("{*}cellXfs/{*}xf")
    )
    return {index: len(code) for index, code in enumerate(style_codes) if re.fullmatch("00+", code)}


def _parse_column_letters(letters: bytes) -> int:
    return reduce(lambda total, letter: 26 * total + letter - 64, letters, 0)
