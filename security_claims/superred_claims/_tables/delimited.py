"""The rows of a CSV file of any size. `csv` looks at its head, and pyarrow parses its body, a block at a time."""

import csv
import io
import re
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
from superred_claims._tables.archives import parsing
from superred_claims._tables.grid import HEAD, Grid, Piece, Row, check_rows, has_label, is_blank

# Gives a file's content from its start, each time that it is called.
Opener = Callable[[], AbstractContextManager[IO[bytes]]]

_BLOCK = 2**22
_LONGEST_ROW = 2**24
_QUOTED = r'"[^"]*(?:""[^"]*)*"'


def csv_grid(opener: Opener, label: str | None) -> Grid:
    """`label` is a column's folded name, which helps to find the separator."""
    with opener() as stream:
        # Text in ASCII shows no encoding, and the first accent may come late.
        blocks = iter(lambda: stream.read(_BLOCK) + stream.readline(_BLOCK), b"")
        encoding = encoding_of(next((block for block in blocks if not block.isascii() or b"\0" in block), b""))
    text = partial(_text, opener, encoding)
    with text() as lines:
        separator = _separator(list(islice(filter(str.strip, lines), HEAD)), label)
    with text() as lines:
        head = list(islice(_rows(lines, separator), HEAD))
    return Grid(head, partial(_pieces, text, separator, set()), separator)


@contextmanager
def _text(opener: Opener, encoding: str) -> Iterator[IO[str]]:
    """With `\\n` for every kind of line end."""
    try:
        with opener() as stream:
            yield io.TextIOWrapper(stream, encoding)
    except UnicodeError:
        raise InputError(NOT_TEXT) from None


def _separator(lines: list[str], label: str | None) -> str:
    if "\0" in "".join(lines):
        raise InputError(NOT_TEXT)
    if lines and (declared := re.match(r'"?sep=(.)"?\s*$', lines[0], re.IGNORECASE)):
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
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            if not is_blank(row):
                yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise _stray_quote(line) from None


def _stray_quote(line: int) -> InputError:
    return InputError(f"line {line} has a stray or unclosed quote, or is too long; correct or remove it")


def _pieces(
    text: Callable[[], AbstractContextManager[IO[str]]], separator: str, tidy: set[int], line: int, width: int
) -> Iterator[Piece]:
    """The rows from `line` on. pyarrow lets an open quote swallow the rows after it, so it gets only sound rows.

    `tidy` gathers the first lines of the blocks that it can take as they are, which a later pass need not check.
    """
    mark, rest = re.escape(separator), b""
    with text() as stream:
        for _ in islice(stream, line - 1):
            pass
        while more := stream.read(_BLOCK) + stream.readline(_LONGEST_ROW):
            if "\0" in more:
                raise InputError(NOT_TEXT)
            is_whole = not rest
            block, rest = rest + more.encode() + (b"" if more.endswith("\n") else b"\n"), b""
            if line not in tidy and b'"' in block and _replaced(block, rf"\A(?:{_sound_row(mark, '')})*", ""):
                rest = _replaced(block, rf"\A(?:{_sound_row(mark, ' *')})*", "")
                block = block[: len(block) - len(rest)]
                if b' "' in block:  # to pyarrow, a quote after a space is a letter
                    block = _replaced(block, rf"(?m)(^|{mark}) *({_QUOTED})", r"\1\2")
            elif is_whole:
                tidy.add(line)
            if block:
                lines = range(line, line + np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
                yield _parsed(block, separator, width, lines)
                line = lines.stop
                check_rows(line)
            if len(rest) > _LONGEST_ROW:
                break
    if rest:
        raise _stray_quote(line)


def _sound_row(mark: str, padding: str) -> str:
    """The pattern of a row whose cells are each quoted whole, after `padding`, or do not start with a quote."""
    cell = rf'(?:{padding}{_QUOTED}| *(?:[^" {mark}\n][^{mark}\n]*)?)'
    return rf"{cell}(?:{mark}{cell})*\n"


def _replaced(block: bytes, pattern: str, replacement: str) -> bytes:
    """By Arrow's regular expressions, which are many times quicker than Python's."""
    return bytes(pc.replace_substring_regex(pa.array([block], pa.binary()), pattern, replacement)[0].as_py())


def _parsed(block: bytes, separator: str, width: int, lines: range) -> Piece:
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
    places = np.arange(lines.start, lines.stop, dtype=np.int32)
    if len(cells) + len(ragged) < len(lines):  # a cell has a line break
        heights = np.array(
            [row.count(b"\n") for row in re.findall(_sound_row(re.escape(separator), "").encode(), block)]
        )
        places = places[np.cumsum(heights) - heights]
    others = [(int(places[at]), row) for at, text in ragged.items() for _, row in _rows([text], separator)]
    return Piece(np.delete(places, list(ragged)), cells, others)
