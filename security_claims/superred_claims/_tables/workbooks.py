"""The cells of a workbook's sheets, at a cost that follows their number and not their place."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from typing import IO, Any

from superred.files import check_size, open_archive

# Rows of equal length, each with its number, counted from 1.
Grid = Iterator[tuple[int, Sequence[object]]]

CELL_BYTES = 8
CELL_ADDRESS = re.compile(rb""" r=["']([A-Z]{1,3})(\d+)["']""")
ADDRESS_BYTES = len(b' r="XFD1048576"')
CHUNK_BYTES = 2**20
# A sheet is sparse if the rectangle around its cells is larger than this, and has this many places for each cell.
SMALL_AREA, PLACES_PER_CELL = 100_000, 5


def sheets(data: bytes) -> dict[str, Grid]:
    """Each sheet by its name. An empty cell and an error are "".

    calamine is many times quicker than openpyxl, but fills the whole rectangle around a sheet's cells: gigabytes, for
    one stray space in the last row. Such workbooks go to openpyxl.
    """
    if data.startswith(b"PK"):
        with open_archive(data) as archive:
            if any(_is_sparse(archive.open(name)) for name in archive.namelist() if "worksheets/" in name):
                return _sparse_sheets(data)
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    return {
        name: enumerate(book.get_sheet_by_name(name).to_python(skip_empty_area=False), 1) for name in book.sheet_names
    }


def _is_sparse(xml: IO[bytes]) -> bool:
    cells, height, columns, tail = 0, 0, set[bytes](), b""
    while chunk := xml.read(CHUNK_BYTES):
        if addresses := CELL_ADDRESS.findall(tail + chunk):
            cells += len(addresses)
            columns.update(letters for letters, _ in addresses)
            height = max(height, int(addresses[-1][1]))
        tail = chunk[-ADDRESS_BYTES:]
    width = max(map(_column_number, columns), default=0)
    return height * width > max(SMALL_AREA, PLACES_PER_CELL * cells)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _sparse_sheets(data: bytes) -> dict[str, Grid]:
    import openpyxl

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and features that it would not save
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        return {sheet.title: _filled_rows(sheet) for sheet in book.worksheets}


def _filled_rows(sheet: Any) -> Grid:
    sheet.reset_dimensions()  # or every row is padded to the farthest cell
    rows, width = {}, 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if not cells:
            continue
        values = [_value(cell) for cell in cells]
        if used := max((place for place, value in enumerate(values, 1) if str(value).strip()), default=0):
            rows[number], width = values[:used], max(width, used)
            check_size(len(rows) * width * CELL_BYTES)
    return ((number, values + [""] * (width - len(values))) for number, values in rows.items())


def _value(cell: Any) -> object:
    """The cell as calamine gives it."""
    if cell.value is None or cell.data_type == "e":
        return ""
    if isinstance(cell.value, datetime) and cell.value.time() == time.min:
        return cell.value.date()
    return cell.value
