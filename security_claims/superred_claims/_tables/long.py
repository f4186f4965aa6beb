"""A table that may have tens of millions of rows, as a log does. Only the columns that are asked for are held."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from attrs import frozen

from superred import InputError
from superred.errors import describe
from superred.typing import Array
from superred_claims._tables.cells import Cells, fold
from superred_claims._tables.reader import layout, read_table

MOST_ROWS = 100_000_000
_LONG_TEXT_BYTES = 20_000_000
"""A CSV file from this size is read in pieces. It must be UTF-8, with no totals or notes under the table."""
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_GZIP_RATIO = 4
_GAPS = ["", "NA", "NULL"]
_HEAD_BYTES, _PIECE_BYTES = 2**18, 2**24


@frozen(eq=False)
class LongTable:
    """The `names` of all its columns. `read(names)` gives those columns, one at a time.

    `take(names, chosen)` gives them together, for the rows that `chosen` (n,) marks, and never holds the others.
    """

    names: Sequence[Any]
    read: Callable[[Sequence[Any]], Iterator[pd.Series]]
    take: Callable[[Sequence[Any], Array], pd.DataFrame]


def open_table(source: Any, *, label: str | None, text: Collection[str] = (), sheet: str | None = None) -> LongTable:
    """`source` is a DataFrame or a path. `label` helps to find the header. The columns in `text` stay as written.

    `text` may map them to their known levels, so that a level such as None is not taken for a gap.
    """
    if isinstance(source, pd.DataFrame):
        if source.columns.has_duplicates:
            raise InputError(f"the table has two columns named {source.columns[source.columns.duplicated()][0]!r}")
        return LongTable(
            list(source.columns),
            lambda names: (source[name].reset_index(drop=True) for name in names),
            lambda names, chosen: source.loc[chosen, list(names)].reset_index(drop=True),
        )
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"give the log as a DataFrame or the path of a table; got {type(source).__name__}")
    path = Path(source).expanduser()
    if path.is_file() and _is_parquet(path):
        with _reading(path):
            about = pq.read_metadata(path)
            _check_rows(about.num_rows)
            names = about.schema.to_arrow_schema().names
            return LongTable(names, partial(_parquet_columns, path), partial(_parquet_rows, path))
    if path.is_file() and _is_long_text(path):
        with _reading(path), pa.input_stream(path) as stream:
            separator, header_line, names = layout(stream.read(_HEAD_BYTES).rpartition(b"\n")[0], label)
        verbatim = [name for name in names if fold(name) in map(fold, text)]
        long_text = _LongText(path, separator, header_line, names, verbatim)
        return LongTable(names, long_text.columns, long_text.rows)
    levels = text if isinstance(text, Mapping) else {name: [] for name in text}
    return open_table(read_table(path, label=label, text=levels, sheet=sheet), label=label)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        advice = "a long table must be Parquet, or CSV in UTF-8 with the same columns in every line"
        raise InputError(f"{path}: cannot be read ({describe(error, 200)}); {advice}") from error


def _check_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise InputError(f"it has over {MOST_ROWS:,} rows, which is the limit; give a shorter period")


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(64)
    return start.startswith(b"PAR1") and b"\0" in start


def _is_long_text(path: Path) -> bool:
    name, size = path.name.lower(), path.stat().st_size
    unpacked_size = size * _GZIP_RATIO if name.endswith(".gz") else size
    return name.removesuffix(".gz").endswith(_TEXT_SUFFIXES) and unpacked_size >= _LONG_TEXT_BYTES


def _parquet_columns(path: Path, names: Sequence[str]) -> Iterator[pd.Series]:
    for name in names:
        with _reading(path):
            yield _series(pq.ParquetFile(path).read([name], use_threads=False, use_pandas_metadata=False)[0], name)
        pa.default_memory_pool().release_unused()


def _parquet_rows(path: Path, names: Sequence[str], chosen: Array) -> pd.DataFrame:
    positions = np.flatnonzero(chosen)
    return pd.DataFrame(
        {cells.name: cells.iloc[positions].reset_index(drop=True) for cells in _parquet_columns(path, names)}
    )


def _series(cells: pa.ChunkedArray, name: str) -> pd.Series:
    """Text stays in Arrow's memory, where it takes a third of the room."""
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.float64())
    as_text = dict.fromkeys((pa.string(), pa.large_string()), pd.StringDtype("pyarrow"))
    return cells.to_pandas(types_mapper=as_text.get, date_as_object=False).rename(name)


@frozen
class _LongText:
    path: Path
    separator: str
    header_line: int
    names: Sequence[str]
    verbatim: Collection[str]

    def columns(self, wanted: Sequence[str]) -> Iterator[pd.Series]:
        parts: dict[str, list[pd.Series]] = {name: [] for name in wanted}
        with _reading(self.path):
            for first_row, piece in self._pieces(list(parts)):
                numbers = {name: piece[name] for name in parts if name not in self.verbatim}
                cells = Cells(numbers, range(first_row, first_row + len(piece)), "row", self.separator)
                for name, part in parts.items():
                    part.append(cells.read(name) if name in numbers else _series(pa.chunked_array([piece[name]]), name))
        for position, name in enumerate(wanted):
            yield pd.concat(parts[name], ignore_index=True).rename(name)
            if name not in wanted[position + 1 :]:
                del parts[name]
            pa.default_memory_pool().release_unused()

    def rows(self, wanted: Sequence[str], chosen: Array) -> pd.DataFrame:
        with _reading(self.path):
            kept, count = [], 0
            for _, piece in self._pieces(wanted):
                kept.append(piece.take(np.flatnonzero(chosen[count : count + len(piece)])))
                count += len(piece)
            if count != len(chosen):
                raise InputError(f"{abs(count - len(chosen)):,} rows have no time and no score; remove them")
            table = pa.Table.from_batches(kept)
            numbers = {name: table[name].combine_chunks() for name in wanted if name not in self.verbatim}
            cells = Cells(numbers, (np.flatnonzero(chosen) + 1).tolist(), "row", self.separator)
            return pd.DataFrame(
                {name: cells.read(name) if name in numbers else _series(table[name], name) for name in wanted}
            )

    def _pieces(self, wanted: Sequence[str]) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each with the number of its first row, from 1. Rows with nothing but separators are left out."""
        as_text = dict.fromkeys(wanted, pa.string())
        reader = pyarrow.csv.open_csv(
            self.path,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=_PIECE_BYTES, skip_rows=self.header_line, column_names=self.names
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted, column_types=as_text, null_values=_GAPS, strings_can_be_null=True
            ),
        )
        count = 0
        for piece in reader:
            if all(column.null_count for column in piece.columns):
                piece = piece.filter(reduce(pc.or_, map(pc.is_valid, piece.columns)))
            yield count + 1, piece
            count += len(piece)
            _check_rows(count)
