"""A table that may have tens of millions of rows, as a log does. Only the columns that are asked for are held."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from attrs import define, evolve, field, frozen

from superred import InputError
from superred.typing import Array
from superred_claims._tables.archives import parsing, unpacked
from superred_claims._tables.cells import (
    TEXT,
    Cells,
    Levels,
    as_levels,
    fold,
    levels_of,
    without_empty_text,
    without_gap_words,
)
from superred_claims._tables.delimited import csv_grid
from superred_claims._tables.grid import Piece, TextTable, check_rows, distinct, joined
from superred_claims._tables.reader import (
    START_BYTES,
    cells_of,
    is_parquet,
    is_text,
    naming,
    read_table,
    with_index_as_columns,
)

_LONGEST_IN_A_FLOAT = 2**53


@frozen(eq=False)
class LongTable:
    """The `names` of all its columns, and a way to read some of them."""

    names: Sequence[Any]
    _read: Callable[[Sequence[Any], Array | None], Iterator[pd.Series]]
    _levels: dict[str, Sequence[str]] = field(factory=dict)

    @property
    def header(self) -> pd.DataFrame:
        """The table without its rows, in which to look a name up."""
        return pd.DataFrame(columns=self.names)

    def read(
        self,
        names: Sequence[Any],
        chosen: Array | None = None,
        *,
        lenient: Collection[Any] = (),
        mend: Callable[[pd.Series], pd.Series | None] = lambda text: text,
    ) -> Iterator[pd.Series]:
        """These columns, one at a time, with only the rows that are `chosen` (n,).

        Text among numbers, such as an age of "> 89", is refused. A `lenient` column then comes as written instead, or
        as `mend` makes it of that text. If `mend` gives `None`, the refusal stands.
        """
        done = 0
        try:
            for cells in self._read(names, chosen):
                done += 1
                yield cells
        except InputError:
            name = names[done]
            if name not in lenient or fold(name) in self._levels:
                raise
            self.keep_as_text([name])
            rest = self.read(names[done:], chosen, lenient=lenient, mend=mend)
            mended = mend(next(rest))
            del self._levels[fold(name)]  # a later reading may be strict
            if mended is None:
                raise
            yield mended
            yield from rest

    def keep_as_text(self, names: Collection[Hashable]) -> None:
        """These columns of a CSV file are to stay as written, like those in `text`."""
        self._levels.update({fold(name): [] for name in names if fold(name) not in self._levels})


def open_table(source: Any, *, label: str | None, text: Collection[str] = (), sheet: str | None = None) -> LongTable:
    """`source` is a DataFrame or a path. `label` helps to find the header. The columns in `text` stay as written.

    `text` may map them to their known levels, so that a level such as None is not taken for a gap.
    """
    known = text if isinstance(text, Mapping) else {name: [] for name in text}
    levels, label = dict(as_levels(known)), label and fold(label)
    if isinstance(source, pd.DataFrame):
        if source.columns.has_duplicates:
            raise InputError(f"the table has two columns named {source.columns[source.columns.duplicated()][0]!r}")
        frame = with_index_as_columns(source)
        return LongTable(list(frame.columns), partial(_typed_columns, partial(_frame_column, frame, levels), levels))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"give the log as a DataFrame or the path of a table; got {type(source).__name__}")
    path = Path(source).expanduser()
    if path.is_file():  # a pipe can be read only once
        with naming(path):
            with unpacked(path) as stream:
                start = stream.read(START_BYTES)
            if is_text(start):
                table = TextTable(csv_grid(partial(unpacked, path), label), label)
                cells = evolve(cells_of(table, label, levels), is_log=True)
                return LongTable(table.names, _TextColumns(path, table, cells).read, levels)
            with parsing(), path.open("rb") as file:
                if is_parquet(file.read(START_BYTES)):
                    return _parquet_table(path, levels)
    return open_table(read_table(path, label=label, text=known, sheet=sheet), label=label, text=known)


def _parquet_table(path: Path, levels: Levels) -> LongTable:
    import pyarrow.parquet as pq

    about = pq.read_metadata(path)
    check_rows(about.num_rows)
    schema = about.schema.to_arrow_schema()
    stored: dict[str, str | range] = {name: name for name in distinct(schema.names)}
    # Of an index that counts up, pandas saves only the ends.
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and isinstance(index["name"], str):
            counted = range(index["start"], index["stop"], index["step"])
            if len(counted) == about.num_rows:
                stored.setdefault(index["name"], counted)
    names = dict(zip(distinct([name.strip() for name in stored]), stored.values(), strict=True))
    return LongTable(list(names), partial(_typed_columns, partial(_parquet_column, path, names, levels), levels))


def _parquet_column(path: Path, stored_as: Mapping[str, str | range], levels: Levels, name: str) -> pd.Series:
    import pyarrow.parquet as pq

    stored = stored_as[name]
    if isinstance(stored, range):
        return pd.Series(stored, name=name)
    pa.default_memory_pool().release_unused()
    with naming(path), parsing():
        cells = pq.ParquetFile(path).read([stored], use_threads=False, use_pandas_metadata=False)[0]
    return _from_arrow(cells, name, levels)


def _frame_column(frame: pd.DataFrame, levels: Levels, name: Any) -> pd.Series:
    column = frame[name]
    if isinstance(column.dtype, pd.ArrowDtype):
        return _from_arrow(pa.chunked_array(pa.array(column)), name, levels)
    return column


def _from_arrow(cells: pa.ChunkedArray, name: Any, levels: Levels) -> pd.Series:
    if _would_merge(cells):
        cells = cells.cast(pa.string())
    elif pa.types.is_decimal(cells.type):  # a direct cast does not give the nearest float
        is_code = cells.type.scale == 0 and levels_of(str(name), levels) is not None
        cells = cells.cast(pa.string()) if is_code else cells.cast(pa.string()).cast(pa.float64())
    as_text = dict.fromkeys((pa.string(), pa.large_string()), TEXT)
    return cells.to_pandas(types_mapper=as_text.get, date_as_object=False).rename(name)


def _would_merge(cells: pa.ChunkedArray) -> bool:
    """Whether these are whole numbers that would become floats, and are too long for that, as ids can be."""
    is_decimal = pa.types.is_decimal(cells.type) and cells.type.scale == 0
    if not is_decimal and not (pa.types.is_integer(cells.type) and cells.null_count):
        return False
    return any(abs(end or 0) > _LONGEST_IN_A_FLOAT for end in pc.min_max(cells).as_py().values())


def _typed_columns(
    column: Callable[[Any], pd.Series], levels: Levels, names: Sequence[Any], chosen: Array | None
) -> Iterator[pd.Series]:
    rows = slice(None) if chosen is None else np.flatnonzero(chosen)
    for name in names:
        known = levels_of(str(name), levels)
        yield without_gap_words(without_empty_text(column(name).iloc[rows].reset_index(drop=True), known), known)


@define
class _TextColumns:
    path: Path
    table: TextTable
    cells: Cells
    # The line of each row, which is known after one pass.
    _places: Array | None = None

    def read(self, names: Sequence[str], chosen: Array | None) -> Iterator[pd.Series]:
        if not names:
            return
        with naming(self.path):
            places, text = self._text(list(dict.fromkeys(names)), chosen)
            for position, name in enumerate(names):
                column = self.cells.read(name, text[name], places).rename(name)
                if name not in names[position + 1 :]:
                    text = text.drop_columns(name)
                pa.default_memory_pool().release_unused()
                yield column

    def _text(self, names: list[str], chosen: Array | None) -> tuple[Array, pa.Table]:
        if chosen is None:
            pieces = self.table.pieces()
        else:
            places = self._text([], None)[0] if self._places is None else self._places
            pieces = self.table.pieces_at(places[chosen])
        places, text = joined([Piece(piece.places, piece.cells.select(names)) for piece in pieces])
        if chosen is None:
            self._places = places
        return places, text
