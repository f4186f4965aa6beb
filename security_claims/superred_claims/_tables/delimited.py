"""The rows of a CSV file of any size. `csv` looks at its head, and pyarrow parses its body, a block at a time."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import islice
from statistics import mode
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from superred import InputError
from superred.files import NOT_TEXT, encoding_of
from superred.typing import Array
from superred_claims._tables.archives import parsing
from superred_claims._tables.cells import GAP, is_number
from superred_claims._tables.grid import HEAD, Grid, Piece, Row, among, check_rows, has_label, is_blank

# Gives a file's content from its start, each time that it is called.
Opener = Callable[[], AbstractContextManager[IO[bytes]]]

_BLOCK = 2**22
_LONGEST_ROW = 2**24
# Ctrl-Z, with which Windows' `copy` ends a file.
_END_OF_FILE = "\x1a"
_BYTE_ORDER_MARK = "\ufeff"
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_IS_GAP = re.compile(rf"\s*({GAP})?\s*", re.IGNORECASE).fullmatch


def csv_grid(opener: Opener, label: str | None) -> Grid:
    """`label` is a column's folded name, which helps to find the separator."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_ROW))  # there is no limit for one reader alone
    with opener() as stream:
        text = partial(_text, opener, encoding_of(stream))
    with text() as lines:
        separator = _separator(list(islice(filter(str.strip, lines), HEAD)), label)
    with text() as lines:
        head = list(islice(_rows(lines, separator), HEAD))
    return Grid(head, partial(_pieces, text, separator, set()), separator)


@contextmanager
def _text(opener: Opener, encoding: str) -> Iterator[IO[str]]:
    """With its line ends as they are, since a cell may hold some."""
    try:
        with opener() as stream:
            if stream.read(len(BOM_UTF8)) != BOM_UTF8:
                stream.seek(0)
            yield io.TextIOWrapper(stream, encoding, newline="")
    except UnicodeError:
        raise InputError(NOT_TEXT) from None


def _separator(lines: list[str], label: str | None) -> str:
    if "\0" in "".join(lines):
        raise InputError(NOT_TEXT)
    if lines and (declared := re.match(r'"?sep=([\t !#-~])"?\s*$', lines[0], re.IGNORECASE)):
        return declared[1]

    def fit(separator: str) -> tuple[bool, bool, int, int]:
        with parsing():
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        widths = [len(row) for row in rows] or [1]
        width = mode(widths)
        return any(len(row) > 1 and has_label(row, label) for row in rows), width > 1, widths.count(width), width

    # The comma loses a tie, since it may be a decimal mark.
    best = max("\t;|,", key=fit)
    is_only_column = has_label(lines[:1], label) and not fit(best)[0]
    return "," if is_only_column else best


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not blank, however many cells they have."""
    reader, line = csv.reader(map(_without_marks, lines), delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            if not is_blank(row):
                yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise _stray_quote(line) from None


def _without_marks(text: str) -> str:
    """Less the marks of a file's start and end, which stay when exports are joined."""
    return text.replace(_BYTE_ORDER_MARK, "").rstrip(_END_OF_FILE)


def _stray_quote(line: int) -> InputError:
    return InputError(f"line {line} has a stray or unclosed quote, or is too long; correct or remove it")


def _pieces(
    text: Callable[[], AbstractContextManager[IO[str]]],
    separator: str,
    plain: set[int],
    line: int,
    width: int,
    wanted: Array | None,
) -> Iterator[Piece]:
    """The rows from `line` on. pyarrow lets an open quote swallow the rows after it, so it gets only sound rows.

    `plain` gathers the first lines of the blocks that have a sound row on each line. Of those, a later pass parses
    only the `wanted` lines.
    """
    rest = b""
    with text() as stream:
        for _ in islice(stream, line - 1):
            pass
        while more := _without_marks(stream.read(_BLOCK) + stream.readline(_LONGEST_ROW)):
            if "\0" in more:
                raise InputError(NOT_TEXT)
            is_tidy = not rest
            block, rest = rest + more.encode() + (b"" if more.endswith(("\n", "\r")) else b"\n"), b""
            if line not in plain and not _has_tidy_quotes(block, separator):
                is_tidy = False
                block, rest = _sound_rows(block, separator)
            if block:
                ends = _line_ends(block)
                lines = np.arange(line, line + len(ends), dtype=np.int32)
                if wanted is not None and line in plain:
                    block, lines = _only(wanted, block, lines, ends)
                piece = _parsed(block, separator, width, lines)
                if is_tidy and len(piece.places) == len(ends):
                    plain.add(line)
                yield piece
                line += len(ends)
                check_rows(line)
            if len(rest) > _LONGEST_ROW:
                break
    if rest:
        raise _stray_quote(line)


def _has_tidy_quotes(block: bytes, separator: str) -> bool:
    """Whether each quote opens a cell, closes one or is doubled, as programs write them. It is a quick check."""
    if b'"' not in block:
        return True
    letters = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(letters == ord('"'))
    # A quote that starts the block gets the block's last letter, which is a line end.
    outside = np.concatenate([letters[quotes[::2] - 1], letters[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and not outside.tobytes().translate(None, f'{separator}"\r\n'.encode())


def _sound_rows(block: bytes, separator: str) -> tuple[bytes, bytes]:
    """The rows before the first stray or unclosed quote, as pyarrow must have them; and the rest."""
    mark = re.escape(separator)
    rest = _replaced(block, rf"\A(?:{_sound_row(mark, ' *')})*", "")
    block = block[: len(block) - len(rest)]
    if b' "' in block:  # to pyarrow, a quote after a space is a letter
        block = _replaced(block, rf"(^|[{mark}\r\n]) *({_QUOTED})", r"\1\2")
    return block, rest


def _line_ends(block: bytes) -> Array:
    """Where each line stops, after its LF, CR or both."""
    letters = np.frombuffer(block, np.uint8)
    is_end = letters == ord("\n")
    if b"\r" in block:
        is_end |= (letters == ord("\r")) & ~np.append(is_end[1:], False)
    return np.flatnonzero(is_end) + 1


def _only(wanted: Array, block: bytes, lines: Array, ends: Array) -> tuple[bytes, Array]:
    """The `wanted` lines and their numbers. The first line stays too, since pyarrow refuses an empty file."""
    kept = among(lines, wanted)
    kept[0] = True
    starts = np.append(0, ends[:-1])
    parts = (block[start:end] for start, end in zip(starts[kept].tolist(), ends[kept].tolist(), strict=True))
    return b"".join(parts), lines[kept]


def _sound_row(mark: str, padding: str) -> str:
    """The pattern of a row whose cells are each quoted whole, after `padding`, or do not start with a quote."""
    cell = rf'(?:{padding}{_QUOTED}| *(?:[^" {mark}\r\n][^{mark}\r\n]*)?)'
    return rf"{cell}(?:{mark}{cell})*(?:\r\n?|\n)"


def _replaced(block: bytes, pattern: str, replacement: str) -> bytes:
    """By Arrow's regular expressions, which are many times quicker than Python's."""
    return bytes(pc.replace_substring_regex(pa.array([block], pa.binary()), pattern, replacement)[0].as_py())


def _joins_rows(row: bytes, separator: str, width: int) -> bool:
    """Whether two stray quotes, such as ditto marks, have made one cell of the rows between them.

    Its first and last lines are then each as wide as the table, and have their numbers in the same columns.
    """
    first, *_, last = (line.decode().replace('"', "").split(separator) for line in row.splitlines())
    if not len(first) == len(last) == width > 2:
        return False
    filled = [pair for pair in zip(first, last, strict=True) if not any(map(_IS_GAP, pair))]
    numbers = {sum(map(is_number, pair)) for pair in filled}
    return 2 in numbers and 1 not in numbers


def _parsed(block: bytes, separator: str, width: int, lines: Array) -> Piece:
    names, ragged = [str(position) for position in range(width)], {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    cells = pyarrow.csv.read_csv(
        pa.BufferReader(block),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    places = lines
    if len(cells) + len(ragged) < len(lines):  # a cell has a line break
        rows = re.findall(_sound_row(re.escape(separator), "").encode(), block)
        heights = np.array([len(row.splitlines()) for row in rows])
        places = places[np.cumsum(heights) - heights]
        for at in np.flatnonzero(heights > 1).tolist():
            if _joins_rows(rows[at], separator, width):
                raise _stray_quote(int(places[at]))
    others = [(int(places[at]), row) for at, text in ragged.items() for _, row in _rows([text], separator)]
    return Piece(np.delete(places, list(ragged)), cells, others)
