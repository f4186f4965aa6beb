"""Find the table in a CSV, Parquet, Excel, SPSS, Stata or SAS file, as people save them."""

import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import field, frozen

from superred import InputError
from superred.files import AnyPath, check_size, expand, read_bytes
from superred.typing import Array
from superred_claims._tables.archives import ZIP, parsing, unpacked
from superred_claims._tables.cells import (
    AS_LEVELS,
    Cells,
    Levels,
    as_levels,
    categories,
    fold,
    is_number,
    levels_of,
    read_alone,
    without_empty_text,
)
from superred_claims._tables.delimited import csv_grid
from superred_claims._tables.grid import (
    HEAD,
    Grid,
    Piece,
    Row,
    TextTable,
    distinct,
    has_label,
    header_of,
    is_blank,
    joined,
)
from superred_claims._tables.statistical import Format, ValueLabels, format_of
from superred_claims._tables.workbooks import CELL_BYTES, sheets

# From a column's name and value labels to whether it is wanted as its codes, if that is known.
TakesCodes = Callable[[str, ValueLabels], bool | None]

START_BYTES = 128
"""Enough to tell a file's format."""
WORKBOOK = (ZIP, b"\xd0\xcf\x11\xe0")
# By how a file starts, the formats that are not read, and the way that works.
UNREAD = {
    rb"(RD[XA][23]\n)?(X\n\0\0\0[\2\3]|A\n[23]\n)": "an R data file (.rds or .RData); save the table with write.csv",
    rb"ARROW1\0|FEA1\0": "a Feather file; save the table as Parquet",
    rb"\*\*COMPRESSED\*\*": "a SAS CPORT file; in SAS, restore it with PROC CIMPORT and give the .sas7bdat file",
    rb"\x80[\2-\5]": "a pickle, which can run any code; save the table as Parquet",
}


@frozen(eq=False)
class Table:
    """A file's `frame` and, by column, `remarks` on a reading that a model may not share."""

    frame: pd.DataFrame
    remarks: Mapping[str, str] = field(factory=dict)


def read_table(
    path: AnyPath, *, label: str | None = None, text: Mapping[str, Sequence[object]] = {}, sheet: str | None = None
) -> pd.DataFrame:
    """Read a table as the command does. Its format is told from its content.

    A clean CSV file gives what `pandas.read_csv` gives, except that `None` or `NA` among words may be a level. A column
    whose codes all have value labels, as in SPSS and Stata, gives the labels.

    Args:
        path: The file.
        label: A column's name, which helps to find the header and the sheet. It need not be there.
        text: By each column that holds a category in words, its known levels, if any. Those cells stay strings, spelt
            as the level that they match.
        sheet: The sheet's name, if the file is a workbook.

    Returns:
        The table.

    Raises:
        InputError: If the file is damaged, too large, or could be read in two ways.
    """
    return read_file(path, label=label, text=text, sheet=sheet, takes_codes=lambda *_: None).frame


def read_file(
    path: AnyPath,
    *,
    label: str | None,
    text: Mapping[str, Sequence[object]],
    sheet: str | None,
    takes_codes: TakesCodes,
) -> Table:
    """`read_table`, with its remarks."""
    levels, label = as_levels(text), label and fold(label)
    with naming(path):
        data = _content(path)
        if is_parquet(data):
            return _parquet(data, levels)
        if statistical := format_of(data):
            return _statistical(statistical, data, label, levels, takes_codes)
        table = TextTable(_grid(data, label, sheet), label)
        return _from_text(*joined(list(table.pieces())), cells_of(table, label, levels))


def read_prose(path: AnyPath, label: str) -> list[tuple[int, dict[str, str]]]:
    """The line and the cells of each row of a table in which the column `label` holds free text.

    The cells are as written, but with `\\n` for every kind of line end.
    """
    with naming(path):
        places, cells = joined(list(TextTable(_grid(_content(path), label, None), label, prose=True).pieces()))
    rows = [{name: re.sub(r"\r\n?", "\n", cell) for name, cell in row.items()} for row in cells.to_pylist()]
    return list(zip(places.tolist(), rows, strict=True))


@contextmanager
def naming(path: AnyPath) -> Iterator[None]:
    """Around the reading of a file, so that each error names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    finally:
        # Arrow would keep the memory of the cells, which numpy cannot reuse during the audit.
        pa.default_memory_pool().release_unused()


def is_parquet(start: bytes) -> bool:
    return start.startswith(b"PAR1") and b"\0" in start


def is_text(start: bytes) -> bool:
    is_unread = any(re.match(mark, start) for mark in UNREAD)
    return not (is_parquet(start) or start.startswith(WORKBOOK) or format_of(start) or is_unread)


def cells_of(table: TextTable, label: str | None, levels: Levels) -> Cells:
    return Cells(lambda: (piece.cells for piece in table.pieces()), levels, label, table.grid.separator)


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """With a column for each level of the index that has a name of its own."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _content(path: AnyPath) -> bytes:
    with unpacked(read_bytes(path)) as stream:
        return expand(stream)


def _grid(data: bytes, label: str | None, sheet: str | None) -> Grid:
    for start, advice in UNREAD.items():
        if re.match(start, data):
            raise InputError(f"this is {advice}")
    return _sheet(data, label, sheet) if data.startswith(WORKBOOK) else csv_grid(partial(io.BytesIO, data), label)


def _parquet(data: bytes, levels: Levels) -> Table:
    import pyarrow.parquet as pq

    with parsing():
        about = pq.read_metadata(io.BytesIO(data))
        check_size(about.num_rows * about.num_columns * CELL_BYTES)
        check_size(sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups)))
        frame = pd.read_parquet(io.BytesIO(data))
    frame = with_index_as_columns(frame).reset_index(drop=True)
    frame.columns = distinct([str(name).strip() for name in frame.columns])
    if frame.empty:
        raise InputError("the table has no rows; export it again")
    remarks = {}
    for name, column in frame.items():
        kind, known = pd.api.types.infer_dtype(column), levels_of(name, levels)
        frame[name] = column = without_empty_text(column, known)
        if known is not None:
            # Parquet marks its own blanks, so a stored "NA" is a category.
            spelt = column.astype(object).map(_spell, na_action="ignore").to_numpy(object)
            read = _as_pandas_reads(
                categories(pa.chunked_array([pa.array(spelt, pa.string(), from_pandas=True)]), known, ())
            )
            if read.dropna().tolist() != column.dropna().tolist():
                frame[name] = read.astype("category") if kind == "categorical" else read
        elif kind == "decimal":
            frame[name] = read_alone(column)  # whole numbers keep all their digits
        elif kind == "string" and (read := read_alone(column)).dtype.kind in "iuf":
            frame[name], remarks[name] = read, f"numbers that are stored as text were read as numbers. {AS_LEVELS}"
    return Table(frame, remarks)


def _statistical(kind: Format, data: bytes, label: str | None, levels: Levels, takes_codes: TakesCodes) -> Table:
    """What the same rows give in a CSV file, in which each labelled column is written as its codes or its labels."""
    with parsing(kind.name):
        frame, value_labels = kind.read(data)
    if frame.empty:
        raise InputError("the table has no rows; export it again")
    numbers, text, remarks = {}, {}, {}
    for name in distinct(list(frame.columns)):
        column, labels = frame[name], value_labels.get(name, {})
        wants_codes = takes_codes(name, labels) if labels else True
        if wants_codes is None and levels_of(name, levels) is None and not column.dropna().isin([*labels]).all():
            wants_codes = True  # a scale or a measurement, with labels on a few values
        if wants_codes is None:
            remarks[name] = "the value labels were read. If the model takes the codes, name the column with --codes"
        if wants_codes and column.dtype.kind in "iuf" and levels_of(name, levels) is None:
            is_whole = ((column % 1 == 0) & (column.abs() < 2**53)).all()
            numbers[name] = column.astype(np.int64) if is_whole else column
            continue
        spelt = {code: _spell(code) for code in column.dropna().unique()} | ({} if wants_codes else dict(labels))
        text[name] = pa.array([spelt.get(code, "") for code in column], pa.string())
    cells = pa.table(text)
    words = _from_text(np.arange(1, len(frame) + 1), cells, Cells(lambda: [cells], levels, label))
    return Table(pd.DataFrame(numbers | dict(words.frame.items()))[frame.columns], {**words.remarks, **remarks})


def _spell(value: object) -> str:
    """A typed cell as a CSV file would hold it. Excel stores whole numbers as floats."""
    return str(value).removesuffix(".0") if isinstance(value, float | Decimal) else str(value)


def _sheet(data: bytes, label: str | None, wanted: str | None) -> Grid:
    """The rows of the one sheet that holds the table."""
    with parsing():
        grids = sheets(data)
    if wanted is not None:
        named = [name for name in grids if fold(name) == fold(wanted)]
        if not named:
            raise InputError(f"it has no sheet {wanted!r}; its sheets are {[*grids]}")
        grids = {named[0]: grids[named[0]]}

    def rows(name: str) -> Iterator[Row]:
        spelt = ((number, list(map(_spell, row))) for number, row in grids[name])
        return (row for row in spelt if not is_blank(row[1]))

    def promise(head: list[Row]) -> tuple[bool, bool]:
        start = header_of(head, label)
        # A sheet that describes the columns names the label too, but has no numbers under it.
        return has_label(head[start][1], label), any(is_number(c) for _, row in head[start + 1 :] for c in row)

    heads = {name: list(islice(rows(name), HEAD)) for name in grids}
    ranks = {name: promise(head) for name, head in heads.items() if head}
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise InputError(f"the table could be on any of the sheets {best}; name the right one with --sheet")
    found = [*heads[best[0]], *rows(best[0])] if best else []

    def pieces(first: int, width: int, _: Array | None) -> Iterator[Piece]:
        places, body = zip(*(row for row in found if row[0] >= first), strict=True)
        columns = [pa.array(column, pa.string()) for column in zip(*body, strict=True)]
        yield Piece(np.array(places), pa.table(columns, list(map(str, range(width)))))

    return Grid(found[:HEAD], pieces)


def _from_text(places: Array, text: pa.Table, cells: Cells) -> Table:
    read = {name: _as_pandas_reads(cells.read(name, text[name], places)) for name in text.column_names}
    remarks = {name: cells.remark_on(name, text[name], column) for name, column in read.items()}
    return Table(pd.DataFrame(read), {name: remark for name, remark in remarks.items() if remark})


def _as_pandas_reads(column: pd.Series) -> pd.Series:
    """Text gets the type that this version of pandas gives it, which is what a model has met."""
    return pd.Series(column.to_numpy(object)) if isinstance(column.dtype, pd.StringDtype) else column
