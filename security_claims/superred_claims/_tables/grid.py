"""Find the table among the rows of a CSV file or a sheet: its header, its margins and its footer."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from attrs import frozen

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import ANY_NUMBER, all_match, fold, is_number, matches, without_gaps

# A line or row number, counted from 1, and the cells there.
Row = tuple[int, list[str]]

HEAD = 100
"""How many rows are searched for the separator and the header, and at the end for a footer."""
MOST_ROWS = 100_000_000
# Spaces, dashes and Ctrl-Z; or a rule with a cross between columns, as psql draws it.
_BLANK = "[ \t\n\r\f\v\x1a\u00a0\u2000-\u200a\u202f\u3000=–—-]*|[+]?--+([+]--+)+[+]? *"
_TOTAL = r"((grand|sub) ?)?(totals?|sum|mean|average|count)\b ?(:|\(.*\))?"
_NOTE = re.compile(
    r"```|#|\(?\d+ (rows?|records?)\b|(sources?|notes?|exported|generated|printed|end of|completion time)\b"
)


@frozen(eq=False)
class Piece:
    """Rows of one width: their `places` (n,) in the file, and their `cells` as text. `ragged` rows lie among them."""

    places: Array
    cells: pa.Table
    ragged: Sequence[Row] = ()

    def only(self, kept: Array) -> "Piece":
        return self if kept.all() else Piece(self.places[kept], self.cells.filter(kept), self.ragged)


@frozen(eq=False)
class Grid:
    """The `head` is the first rows that are not blank.

    `pieces(place, width, wanted)` gives the rows from that place on. If some places are `wanted`, it may skip others.
    """

    head: Sequence[Row]
    pieces: Callable[[int, int, Array | None], Iterator[Piece]]
    separator: str | None = None

    @property
    def unit(self) -> str:
        return "line" if self.separator else "row"


class TextTable:
    """The table in a `grid`, with its columns' `names`. `label` is a folded name, which helps to find the header.

    In a table of `prose`, the label may be the only column, and a cell's words never make it a note or a row's name.
    """

    def __init__(self, grid: Grid, label: str | None, *, prose: bool = False) -> None:
        if not grid.head:
            raise InputError("the file is empty; export the table again")
        start = header_of(grid.head, label, prose=prose)
        (place, header), self._first_rows = grid.head[start], grid.head[start + 1 :]
        self.grid, self._header = grid, [name.strip() for name in header]
        if len(header) < 2 and not prose:
            raise InputError("only one column was found; separate the columns with commas, semicolons, tabs or pipes")
        if _holds_numbers(self._header) and not has_label(header, label):
            raise InputError(f"{grid.unit} {place} holds numbers, not column names; add a header row")
        self._is_prose = prose
        self._prose_at = [i for i, name in enumerate(header) if prose and fold(name) == label]
        widths = Counter(len(row) for _, row in self._first_rows if len(row) > 1)
        self._width = max([len(header), *widths], key=lambda each: widths[each])
        if not self._first_rows or not any(len(piece.places) for piece in self._body()):
            raise InputError("the table has a header but no rows; export it again")
        columns = self._columns_in_doubt()
        self._offset = int(_has_row_names(self._header, columns, prose))
        self._kept = _kept(self._header, columns[self._offset :])
        if prose:
            _check_named(self._header, self._kept)
        self.names = distinct([self._header[i] or f"Unnamed: {i}" for i in self._kept])

    def pieces(self) -> Iterator[Piece]:
        """The table's rows, under its `names`."""
        return map(self._with_names, self._body())

    def pieces_at(self, places: Array) -> Iterator[Piece]:
        """The rows at some of the `places` that `pieces` gave, which is quicker than to read them all again."""
        for piece in self.grid.pieces(self._first_rows[0][0], self._width, places):
            yield self._with_names(self._without_margins(piece.only(among(piece.places, places))))
            if np.max(piece.places, initial=0) >= places.max(initial=0):
                return

    def _with_names(self, piece: Piece) -> Piece:
        columns = piece.cells.columns[self._offset :]
        _check_width(self._header, columns)
        return Piece(piece.places, pa.table([columns[i] for i in self._kept], self.names))

    def _columns_in_doubt(self) -> list[pa.ChunkedArray]:
        """Every column. Those that may be row names or have no name are whole; the rest are left empty, for memory."""
        header = self._header
        cells: list[list[pa.Array]] = [[] for _ in range(self._width)]
        if not all(header) or self._width != len(header):
            # Row names would move each name one column to the right.
            surely_named = {i for i in range(1, len(header)) if header[i - 1] and header[i]}
            for piece in self._body():
                for i in set(range(self._width)) - surely_named:
                    cells[i] += piece.cells[i].chunks
        return [pa.chunked_array(chunks, pa.string()) for chunks in cells]

    def _filled_pieces(self) -> Iterator[Piece]:
        for piece in self.grid.pieces(self._first_rows[0][0], self._width, None):
            yield _without_blanks(self._without_margins(piece))

    def _body(self) -> Iterator[Piece]:
        held: list[Piece] = []  # enough for the last rows, which may be a footer
        for piece in self._filled_pieces():
            held.append(piece)
            while sum(len(each.places) + len(each.ragged) for each in held[1:]) >= HEAD:
                yield _even(held.pop(0))
        ragged = [row for piece in held for row in piece.ragged]
        yield _even(self._without_footer(Piece(*joined(held), ragged)))

    def _without_margins(self, piece: Piece) -> Piece:
        """Less the notes that people type beside a table: in a column that has no name and is mostly empty."""
        cells, whole = piece.cells, [row for _, row in self._first_rows if len(row) == len(self._header)]
        for i, name in enumerate(self._header):
            if name or cells.num_columns != len(self._header) or _filled([row[i] for row in whole]) >= len(whole) / 2:
                continue
            marks_totals = pc.and_(matches(cells[i], rf"\s*{_TOTAL}\s*"), not any(self._header[:i]))
            stays = marks_totals
            if self._is_prose and i:  # next to a filled cell, it may be the rest of a list that was typed with commas
                stays = pc.invert(matches(cells[i - 1], r"\s*"))
            cells = cells.set_column(i, cells.field(i), pc.if_else(stays, cells[i], ""))
        return Piece(piece.places, cells, piece.ragged)

    def _without_footer(self, piece: Piece) -> Piece:
        last_rows = map(list, zip(*piece.cells[-HEAD:].to_pydict().values(), strict=True))
        rows = sorted([*zip(piece.places[-HEAD:].tolist(), last_rows, strict=True), *piece.ragged])[-HEAD:]
        while len(rows) > 1 and self._is_footer(*rows[-1]):
            rows.pop()
        end = rows[-1][0] if rows else 0
        ragged = [(place, row) for place, row in piece.ragged if place <= end]
        return Piece(piece.places, piece.cells, ragged).only(piece.places <= end)

    def _is_footer(self, place: int, row: list[str]) -> bool:
        if len(row) == len(self._header) and any(row[i].strip() for i in self._prose_at):
            return False
        (at, first), *others = ((i, fold(cell)) for i, cell in enumerate(row) if cell.strip())
        if not re.fullmatch(_TOTAL, first) or at >= self._width:
            return not others and _NOTE.match(first) is not None
        words = self._words_above(place, at)
        if first not in words and not all(re.fullmatch(_TOTAL, word) for word in words):
            raise InputError(
                f"{self.grid.unit} {place} starts with {first!r} and looks like a totals row; "
                "delete it or, if it is a record, move it up"
            )
        return first not in words

    def _words_above(self, place: int, column: int) -> set[str]:
        words: set[str] = set()
        for piece in self._filled_pieces():
            above = without_gaps(piece.cells[column].filter(piece.places < place)).drop_null()
            words.update(map(fold, above.filter(pc.invert(matches(above, ANY_NUMBER))).unique().to_pylist()))
        return words


def joined(pieces: Sequence[Piece]) -> tuple[Array, pa.Table]:
    """The places and the cells of them all."""
    return np.concatenate([piece.places for piece in pieces]), pa.concat_tables(piece.cells for piece in pieces)


def among(places: Array, wanted: Array) -> Array:
    """Whether each of the `places` is `wanted`. Those are in order, which spares `np.isin` its sorting."""
    return np.asarray(np.searchsorted(wanted, places, "right") > np.searchsorted(wanted, places))


def check_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise InputError(f"it has over {MOST_ROWS:,} rows, which is the limit; give a shorter period")


def is_blank(row: list[str]) -> bool:
    """Whether the row is empty or only a rule of dashes."""
    return re.fullmatch(_BLANK, "".join(row)) is not None


def has_label(row: list[str], label: str | None) -> bool:
    return any(fold(cell) == label for cell in row)


def header_of(head: Sequence[Row], label: str | None, *, prose: bool = False) -> int:
    """Which row is the header: the first to span over half of the table, unless a later row of names has the label."""
    rows = [row for _, row in head]
    widest = max(map(_filled, rows))
    first = next(i for i, row in enumerate(rows) if _width_as_header(row) > widest / 2)
    labelled = [
        i for i, row in enumerate(rows) if has_label(row, label) and (i == first or not any(map(is_number, row)))
    ]
    if prose and labelled:  # a later row of words may hold the label too
        return labelled[0]
    return max(labelled, key=lambda i: _filled(rows[i]), default=first)


def distinct(names: list[str]) -> list[str]:
    seen: dict[str, int] = {}
    for i, name in enumerate(names):
        if (other := seen.setdefault(fold(name), i)) != i:
            # The name is not quoted: without a header, this row is a patient's.
            raise InputError(f"the columns {other + 1} and {i + 1} have the same name; rename or delete one")
    return names


def _filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _width_as_header(row: list[str]) -> int:
    """How many columns the row would name. A saved index is a column too, though its name is empty."""
    has_saved_index = not row[0] and all(row[1:])
    return _filled(row) + 1 if has_saved_index else _filled(row)


def _holds_numbers(header: list[str]) -> bool:
    """Columns that are counted from 0, as pandas does, have names all the same."""
    numbers = [name for name in header if is_number(name)]
    return 2 * len(numbers) > _filled(header) and numbers != [str(i) for i in range(len(numbers))]


def _without_blanks(piece: Piece) -> Piece:
    blank = np.ones(len(piece.places), bool)
    for column in piece.cells.columns:
        if not blank.any():
            break
        blank &= matches(column, _BLANK).to_numpy()
    return piece.only(~blank)


def _even(piece: Piece) -> Piece:
    if piece.ragged:
        line, row = piece.ragged[0]
        raise InputError(
            f"line {line} has {len(row)} fields where {piece.cells.num_columns} were expected; "
            "complete or delete it, or quote a value that holds the separator"
        )
    return piece


def _is_empty(column: pa.ChunkedArray) -> bool:
    return all_match(column, r"\s*")


def _is_index(column: pa.ChunkedArray) -> bool:
    with suppress(pa.ArrowInvalid):  # many times quicker than the pattern
        return bool(pd.Index(column.cast(pa.uint64()).to_numpy()).is_unique)
    return all_match(column, r"\s*\d+(\.0)?\s*") and len(column.unique()) == len(column)


def _named(header: list[str]) -> int:
    return max(i for i, name in enumerate(header, 1) if name)


def _has_row_names(header: list[str], columns: list[pa.ChunkedArray], prose: bool) -> bool:
    """Whether each row starts with a field that the header leaves out, as in R's files."""
    named, first = _named(header), columns[0]
    has_spare = len(columns) > named and not _is_empty(columns[named]) and all(map(_is_empty, columns[named + 1 :]))
    is_longer = len(columns) == len(header) + 1
    if not is_longer and not (has_spare and header[0]):
        return False
    are_words = len(first.unique()) == len(first) and not pc.any(matches(first, rf"\s*(|{ANY_NUMBER})\s*")).as_py()
    if not _is_index(first) and not (is_longer and are_words and not prose):
        return False
    if not (is_longer and has_spare):
        raise InputError(
            f"the first column could be {header[0]!r} or unnamed row numbers, as the rows have a field more than the "
            "header has names; give every column a name and remove separators at the ends of lines"
        )
    return True


def _check_width(header: list[str], columns: list[pa.ChunkedArray]) -> None:
    if len(columns) < _named(header) or not all(map(_is_empty, columns[len(header) :])):
        raise InputError(
            f"the header has {_named(header)} names but the rows have {len(columns)} fields; "
            "name each column once, or quote a value that holds the separator"
        )


def _check_named(header: list[str], kept: list[int]) -> None:
    for i in kept:
        if not header[i]:
            raise InputError(
                f"column {i + 1} has cells but no name; name or delete it, or quote a value that holds the separator"
            )


def _kept(header: list[str], columns: list[pa.ChunkedArray]) -> list[int]:
    """The positions of all columns but a saved index, and those with neither name nor values."""
    _check_width(header, columns)
    named = enumerate(header[: len(columns)])
    return [i for i, name in named if name or not (_is_empty(columns[i]) or (i == 0 and _is_index(columns[0])))]
