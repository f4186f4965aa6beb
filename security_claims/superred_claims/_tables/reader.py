"""Find the table in a CSV, Parquet, Excel, SPSS, Stata or SAS file, as people save them."""

import codecs
import csv
import io
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import chain, islice
from statistics import mode

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from attrs import field, frozen

from superred import InputError
from superred.errors import describe
from superred.files import AnyPath, check_size, decode, read_bytes
from superred_claims._tables.archives import ZIP, unpacked
from superred_claims._tables.cells import (
    ANY_NUMBER,
    AS_LEVELS,
    Cells,
    all_match,
    categories,
    fold,
    is_number,
    is_renamed,
    matches,
    plain_name,
    remark_on,
)
from superred_claims._tables.statistical import Format, ValueLabels, format_of
from superred_claims._tables.workbooks import CELL_BYTES, sheets

__all__ = ["Table", "fold", "layout", "read_file", "read_table"]

# A line or row number, counted from 1, and the cells there.
Row = tuple[int, list[str]]
# The text categories, by folded column name.
Levels = Mapping[str, Sequence[str]]
# From a column's name and value labels to whether it is wanted as its codes, if that is known.
TakesCodes = Callable[[str, ValueLabels], bool | None]

# How many rows are searched for the separator and the header.
HEAD = 100
BLANK = re.compile(r"[\s=–—-]*")
TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|mean|average|count)\b ?(:|\(.*\))?")
NOTE = re.compile(r"```|#|\(?\d+ (rows?|records?)\b|(sources?|notes?|exported|generated|printed|end of)\b")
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
    levels = {
        fold(name): [level for level in known if isinstance(level, str)]
        for name, known in text.items()
        if any(isinstance(level, str) for level in known) or all(map(pd.isna, known))
    }
    try:
        return _read(path, None if label is None else fold(label), levels, sheet, takes_codes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    finally:
        # Arrow would keep the memory of the cells, which numpy cannot reuse during the audit.
        pa.default_memory_pool().release_unused()


@contextmanager
def _parsing(kind: str | None = None) -> Iterator[None]:
    """Around a library's reader, and none of our own work. The readers share no exception type for a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        what = "" if kind is None else f" as {kind}"
        raise InputError(f"cannot be read{what} ({describe(error)}); save the table again as CSV UTF-8") from error


def _read(path: AnyPath, label: str | None, levels: Levels, sheet: str | None, takes_codes: TakesCodes) -> Table:
    data = read_bytes(path)
    with _parsing("a compressed file or workbook"):
        data = unpacked(data)
    if data.startswith(b"PAR1") and b"\0" in data:
        return _parquet(data, levels)
    if data.startswith((ZIP, b"\xd0\xcf\x11\xe0")):
        return _frame(_sheet(data, label, sheet), label, levels, separator=None)
    if statistical := format_of(data):
        return _statistical(statistical, data, label, levels, takes_codes)
    for start, advice in UNREAD.items():
        if re.match(start, data):
            raise InputError(f"this is {advice}")
    data = decode(data).encode()  # as UTF-8, a large table takes a fraction of the memory of a StringIO
    separator = _separator(data, label)
    return _frame(_records(data, separator), label, levels, separator)


def _levels_of(name: str, levels: Levels) -> Sequence[str] | None:
    """`None` unless the column is to be read as text, under its name or the one that a model has for it."""
    spellings = (fold(name), fold(name).replace(" ", "_"), plain_name(name), "_" + plain_name(name))
    # A name of letters, digits and underscores is covered by those spellings.
    renamed = (each for each in (levels if re.search(r"\W", name) else ()) if "_" in each and is_renamed(name, each))
    return next((levels[each] for each in chain(spellings, renamed) if each in levels), None)


def _parquet(data: bytes, levels: Levels) -> Table:
    with _parsing():
        about = pq.read_metadata(io.BytesIO(data))
        check_size(about.num_rows * about.num_columns * CELL_BYTES)
        check_size(sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups)))
        frame = pd.read_parquet(io.BytesIO(data))
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    frame.columns = _distinct([str(name).strip() for name in frame.columns])
    if frame.empty:
        raise InputError("the table has no rows; export it again")
    remarks = {}
    for name, column in frame.items():
        kind = pd.api.types.infer_dtype(column)
        if kind != "string" and _levels_of(name, levels) is None:
            frame[name] = column.astype(float) if kind == "decimal" else column
            continue
        cells = pa.array(column if kind == "string" else column.map(_spell, na_action="ignore"), from_pandas=True)
        cells = pa.chunked_array(cells if isinstance(cells, pa.ChunkedArray) else [cells]).cast(pa.string())
        cells = cells.combine_chunks()
        if (known := _levels_of(name, levels)) is not None:
            # Parquet marks its own blanks, so a stored "NA" is a category.
            read = categories(cells, known, missing=())
            if read.dropna().tolist() != column.dropna().tolist():
                frame[name] = read.astype("category") if kind == "categorical" else read
        elif (read := Cells({name: cells}, range(1, len(cells) + 1), "row").read(name)).dtype.kind in "iuf":
            frame[name], remarks[name] = read, f"numbers that are stored as text were read as numbers. {AS_LEVELS}"
    return Table(frame, remarks)


def _statistical(kind: Format, data: bytes, label: str | None, levels: Levels, takes_codes: TakesCodes) -> Table:
    """What the same rows give in a CSV file, in which each labelled column is written as its codes or its labels."""
    with _parsing(kind.name):
        frame, value_labels = kind.read(data)
    if frame.empty:
        raise InputError("the table has no rows; export it again")
    numbers, text, remarks = {}, {}, {}
    for name in _distinct(list(frame.columns)):
        column, labels = frame[name], value_labels.get(name, {})
        wants_codes = takes_codes(name, labels) if labels else True
        if wants_codes is None and _levels_of(name, levels) is None and not column.dropna().isin([*labels]).all():
            wants_codes = True  # a scale or a measurement, with labels on a few values
        if wants_codes is None:
            remarks[name] = "the value labels were read. If the model takes the codes, name the column with --codes"
        if wants_codes and column.dtype.kind in "iuf" and _levels_of(name, levels) is None:
            is_whole = ((column % 1 == 0) & (column.abs() < 2**53)).all()
            numbers[name] = column.astype(np.int64) if is_whole else column
            continue
        spelt = {code: _spell(code) for code in column.dropna().unique()} | ({} if wants_codes else dict(labels))
        text[name] = pa.array([spelt.get(code, "") for code in column], pa.string())
    words = _from_text(text, range(1, len(frame) + 1), "row", None, label, levels)
    return Table(pd.DataFrame(numbers | dict(words.frame.items()))[frame.columns], {**words.remarks, **remarks})


def _spell(value: object) -> str:
    """A typed cell as a CSV file would hold it. Excel stores whole numbers as floats."""
    return str(value).removesuffix(".0") if isinstance(value, float | Decimal) else str(value)


def _sheet(data: bytes, label: str | None, wanted: str | None) -> Iterator[Row]:
    """The rows of the one sheet that holds the table."""
    with _parsing():
        grids = sheets(data)
    if wanted is not None:
        named = [name for name in grids if fold(name) == fold(wanted)]
        if not named:
            raise InputError(f"it has no sheet {wanted!r}; its sheets are {[*grids]}")
        grids = {named[0]: grids[named[0]]}

    def rows(name: str) -> Iterator[Row]:
        spelt = ((number, list(map(_spell, row))) for number, row in grids[name])
        return (row for row in spelt if not _blank(row[1]))

    def promise(head: list[Row]) -> tuple[bool, bool]:
        start = _header(head, label)
        # A sheet that describes the columns names the label too, but has no numbers under it.
        return _has(head[start][1], label), any(is_number(c) for _, row in head[start + 1 :] for c in row)

    heads = {name: list(islice(rows(name), HEAD)) for name in grids}
    ranks = {name: promise(head) for name, head in heads.items() if head}
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise InputError(f"the table could be on any of the sheets {best}; name the right one with --sheet")
    return chain(heads[best[0]], rows(best[0])) if best else iter(())


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def layout(head: bytes, label: str | None) -> tuple[str, int, list[str]]:
    """From the start of a CSV file in UTF-8: its separator, the number of its header's line, and the columns' names."""
    head, label = head.removeprefix(codecs.BOM_UTF8), None if label is None else fold(label)
    separator = _separator(head, label)
    rows = list(islice(_records(head, separator), HEAD))
    if not rows:
        raise InputError("no header was found at its start; export the table again")
    line, names = rows[_header(rows, label)]
    return separator, line, _distinct([name.strip() or f"Unnamed: {i}" for i, name in enumerate(names)])


def _separator(data: bytes, label: str | None) -> str:
    lines = list(islice((line for line in _lines(data) if line.strip()), HEAD))
    if lines and (declared := re.match(r'"?sep=(.)"?\s*$', lines[0], re.IGNORECASE)):
        return declared[1]

    def fit(separator: str) -> tuple[bool, bool, int, int]:
        with _parsing():
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        widths = [len(row) for row in rows] or [1]
        width = mode(widths)
        return any(len(row) > 1 and _has(row, label) for row in rows), width > 1, widths.count(width), width

    # The comma loses a tie, since it may be a decimal mark.
    return max("\t;|,", key=fit)


def _records(data: bytes, separator: str) -> Iterator[Row]:
    """The rows that are not blank. pandas pads a short row in silence and keeps no line numbers; `csv` does neither."""
    # Without `strict`, a quote left open would swallow the rows after it.
    reader = csv.reader(_lines(data), delimiter=separator, skipinitialspace=b' "' in data, strict=True)
    line = 1
    try:
        for row in reader:
            if not _blank(row):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} has a stray or unclosed quote ({error}); correct or remove it") from None


def _blank(row: list[str]) -> bool:
    """Whether the row is empty or only a rule of dashes."""
    return BLANK.fullmatch("".join(row)) is not None


def _filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _has(row: list[str], label: str | None) -> bool:
    return any(fold(cell) == label for cell in row)


def _width_as_header(row: list[str]) -> int:
    """How many columns the row would name. A saved index is a column too, though its name is empty."""
    has_saved_index = not row[0] and all(row[1:])
    return _filled(row) + 1 if has_saved_index else _filled(row)


def _header(head: list[Row], label: str | None) -> int:
    """Which row is the header: the first to span over half of the table, unless a later row of names has the label."""
    rows = [row for _, row in head]
    widest = max(map(_filled, rows))
    first = next(i for i, row in enumerate(rows) if _width_as_header(row) > widest / 2)
    labelled = [i for i, row in enumerate(rows) if _has(row, label) and (i == first or not any(map(is_number, row)))]
    return max(labelled, key=lambda i: _filled(rows[i]), default=first)


def _frame(rows: Iterator[Row], label: str | None, levels: Levels, separator: str | None) -> Table:
    unit = "line" if separator else "row"
    head = list(islice(rows, HEAD))
    if not head:
        raise InputError("the file is empty; export the table again")
    start = _header(head, label)
    place, names = head[start][0], [name.strip() for name in head[start][1]]
    if len(names) < 2:
        raise InputError("only one column was found; separate the columns with commas, semicolons, tabs or pipes")
    numbers = [name for name in names if is_number(name)]
    counted = numbers == [str(i) for i in range(len(numbers))]
    if 2 * len(numbers) > _filled(names) and not counted and not _has(names, label):
        raise InputError(f"{unit} {place} holds numbers, not column names; add a header row")

    places, body = _pack(_without_margins(names, head[start + 1 :], rows))
    body = _without_footer(body, places, unit)
    if not len(body):
        raise InputError("the table has a header but no rows; export it again")
    columns = _name(names, _split(body, places, len(names)))
    del body
    return _from_text(columns, places, unit, separator, label, levels)


def _from_text(
    columns: Mapping[str, pa.Array],
    places: Sequence[int],
    unit: str,
    separator: str | None,
    label: str | None,
    levels: Levels,
) -> Table:
    text = {name: known for name in columns if (known := _levels_of(name, levels)) is not None}
    cells = Cells({name: each for name, each in columns.items() if name not in text}, places, unit, separator, label)
    read = {name: categories(each, text[name]) if name in text else cells.read(name) for name, each in columns.items()}
    remarks = {name: remark_on(columns[name], read[name]) for name in cells.columns}
    for name in text:
        if pc.any(pc.equal(columns[name].filter(pa.array(read[name].isna().to_numpy())), "None")).as_py():
            remarks[name] = "'None' was read as a blank, since the model knows no such level"
    return Table(pd.DataFrame(read), {name: remark for name, remark in remarks.items() if remark})


def _without_margins(names: list[str], head: list[Row], rest: Iterator[Row]) -> Iterator[Row]:
    """The rows, less the notes that people type beside a table: in a column that has no name and is mostly empty."""
    whole = [row for _, row in head if len(row) == len(names)]
    unnamed = [i for i, name in enumerate(names) if not name]
    margins = [i for i in unnamed if _filled([row[i] for row in whole]) < len(whole) / 2]
    first_named = next(i for i, name in enumerate(names) if name) if any(names) else 0
    for place, row in chain(head, rest):
        if margins and len(row) == len(names):
            for i in margins:
                marks_totals = i < first_named and TOTAL.fullmatch(fold(row[i]))
                row[i] = row[i] if marks_totals else ""
            if _blank(row):
                continue
        yield place, row


def _pack(rows: Iterable[Row]) -> tuple[Sequence[int], pa.ChunkedArray]:
    """Move the rows into Arrow a few at a time: as Python strings they would take several times the memory."""
    places, chunks, kind, rest = array("q"), [], pa.list_(pa.string()), iter(rows)
    while batch := list(islice(rest, 500)):
        numbers, cells = zip(*batch, strict=True)
        places.extend(numbers)
        chunks.append(pa.array(cells, kind))
    return places, pa.chunked_array(chunks, kind)


def _without_footer(body: pa.ChunkedArray, places: Sequence[int], unit: str) -> pa.ChunkedArray:
    while len(body) > 1:
        (at, first), *others = ((i, fold(cell)) for i, cell in enumerate(body[-1].as_py()) if cell.strip())
        if TOTAL.fullmatch(first):
            above = pc.utf8_trim_whitespace(pc.list_flatten(pc.list_slice(body[:-1], at, at + 1)))
            words = {fold(word) for word in above.filter(pc.invert(matches(above, f"|{ANY_NUMBER}"))).to_pylist()}
            if first in words:
                break
            if not all(TOTAL.fullmatch(word) or word in ("na", "n/a", "nan") for word in words):
                raise InputError(
                    f"{unit} {places[len(body) - 1]} starts with {first!r} and looks like a totals row; "
                    "delete it or, if it is a record, move it up"
                )
        elif others or not NOTE.match(first):
            break
        body = body[:-1]
    return body


def _split(body: pa.ChunkedArray, places: Sequence[int], expected: int) -> list[pa.Array]:
    widths = pc.list_value_length(body).to_numpy()
    counts = np.bincount(widths, minlength=expected + 1)
    width = expected if counts[expected] == counts.max() else counts.argmax()
    if len(ragged := np.flatnonzero(widths != width)):
        raise InputError(
            f"line {places[ragged[0]]} has {widths[ragged[0]]} fields where {width} were expected; "
            "complete or delete it, or quote a value that holds the separator"
        )
    return [pc.list_element(body, i).combine_chunks() for i in range(width)]


def _name(header: list[str], columns: list[pa.Array]) -> dict[str, pa.Array]:
    """Pair names with columns, leaving out row names, a saved index and columns with neither name nor values."""
    named = max(i for i, name in enumerate(header, 1) if name)
    empty = [all_match(column, r"\s*") for column in columns]
    used = max((i for i, blank in enumerate(empty, 1) if not blank), default=0)
    first = pc.utf8_trim_whitespace(columns[0])
    distinct = len(first.unique()) == len(first)
    indexed = distinct and all_match(first, r"\d+(\.0)?")
    row_names = indexed or (distinct and not pc.any(matches(first, f"|{ANY_NUMBER}")).as_py())
    longer = len(columns) - len(header)

    if longer == 1 and used == named + 1 and row_names:
        columns, empty = columns[1:], empty[1:]
    elif (longer == 1 and row_names) or (used == named + 1 and header[0] and indexed):
        raise InputError(
            f"the first column could be {header[0]!r} or unnamed row numbers, as the rows have a field more than the "
            "header has names; give every column a name and remove separators at the ends of lines"
        )
    elif len(columns) < named or used > len(header):
        raise InputError(f"the header has {named} names but the rows have {len(columns)} fields; name each column once")
    kept = [i for i, name in enumerate(header[: len(columns)]) if name or not (empty[i] or (i == 0 and indexed))]
    return dict(zip(_distinct([header[i] or f"Unnamed: {i}" for i in kept]), (columns[i] for i in kept), strict=True))


def _distinct(names: list[str]) -> list[str]:
    seen: dict[str, int] = {}
    for i, name in enumerate(names):
        if (other := seen.setdefault(fold(name), i)) != i:
            raise InputError(f"the columns {names[other]!r} and {name!r} have the same name; rename or delete one")
    return names
