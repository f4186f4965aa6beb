"""Turn columns of text cells into numbers, booleans and categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from attrs import define

from superred import InputError
from superred.typing import Array

# The text categories, by folded column name.
Levels = Mapping[str, Sequence[str]]
TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
"""Text stays in Arrow's memory, where it takes a third of the room."""

# What pandas reads as missing in any column.
MISSING = (
    *("", "NA", "N/A", "n/a", "<NA>", "NULL", "null", "None", "NaN", "nan", "-NaN", "-nan"),
    *("#N/A", "#N/A N/A", "#NA", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
# Those of them that people also write as a level: no oxygen, North America, not applicable.
GAP_WORDS = ("None", "NA", "N/A", "n/a", "NULL", "null")
AS_LEVELS = "If the model takes the cells as they are written, list them with --levels"
ANY_LEVEL = "\0"
"""Among a column's levels, says that every cell which is not empty is a level as it stands."""
# Missing only among numbers, booleans or times: in a text column, "-" or "?" can be a category.
GAP = r"n\.?a\.?|n/a|nan|nat|null|missing|\\n|[?.–—]|-+"

PLAIN = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)"
SPACERS = " '\u2019\u00a0\u202f"
# A number, by its decimal mark. The other mark, a space or an apostrophe may group the thousands.
NUMBER = {
    ".": rf"{PLAIN}|[+-]?[1-9]\d{{0,2}}([,{SPACERS}]\d{{3}})+(\.\d+)?",
    ",": rf"[+-]?((\d+(,\d+)?|,\d+)(e[+-]?\d+)?|inf(inity)?|[1-9]\d{{0,2}}([.{SPACERS}]\d{{3}})+(,\d+)?)",
}
ANY_NUMBER = "|".join(NUMBER.values())
# A database pads an empty CHAR(n) to its width.
_ONLY_SPACES = tuple(" " * width for width in range(256))
_MOST_CODES = 20
_LONGEST_NAME = 60  # in characters; what is longer may be a note
_WORD_OR_ID = re.compile(r"[a-z]{2}|[^\W\d_a-z]|(?<![\d.,])(\d{6}|\d{3}(\) ?|[-. ])\d{2,3}[-. ]\d{4})", re.IGNORECASE)
_PROSE = r"\pL\S*\s+\S+\s+\S|[\pL\pM]{16}"
_ABBREVIATION = re.compile("[A-Z]{2,5}")


def fold(name: object) -> str:
    """The form in which names and labels are compared: without case, padding or Unicode look-alikes."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def quoted(value: object, longest: int = _LONGEST_NAME) -> str:
    """A cell or a column's name as a message shows it. No message may hold a patient's note."""
    is_long = isinstance(value, str) and len(value) > longest
    return f"a text of {len(str(value)):,} characters" if is_long else repr(value)


def quoted_stray(cell: object) -> str:
    """A `cell` that should have been a number or a time. A word may be a whole note, and a long number an id."""
    return quoted(str(cell), 0 if _WORD_OR_ID.search(str(cell)) else _LONGEST_NAME)


def plain_name(name: object) -> str:
    """The folded name as an ONNX converter keeps it: with an underscore for each space or sign."""
    return re.sub(r"\W", "_", fold(name)).lstrip("_")


def is_renamed(column: object, name: object) -> bool:
    """Whether `name` is `column` with underscores for some of its signs, or before its first digit."""
    pattern = "".join(letter if letter.isalnum() else f"[_{re.escape(letter)}]" for letter in fold(column))
    return re.fullmatch(f"_?{pattern}", fold(name)) is not None


def as_levels(text: Mapping[str, Sequence[object]]) -> Levels:
    """Of the columns in `text`, those whose known levels are words, or that have none."""
    return {
        fold(name): [level for level in known if isinstance(level, str)]
        for name, known in text.items()
        if any(isinstance(level, str) for level in known) or all(map(pd.isna, known))
    }


def levels_of(name: str, levels: Levels) -> Sequence[str] | None:
    """`None` unless the column is to be read as text, under its name or the one that a model has for it."""
    spellings = (fold(name), fold(name).replace(" ", "_"), plain_name(name), "_" + plain_name(name))
    # A name of letters, digits and underscores is covered by those spellings.
    renamed = (each for each in (levels if re.search(r"\W", name) else ()) if "_" in each and is_renamed(name, each))
    return next((levels[each] for each in chain(spellings, renamed) if each in levels), None)


def is_number(cell: str) -> bool:
    return re.fullmatch(ANY_NUMBER, cell.strip(), re.IGNORECASE) is not None


def matches(cells: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    """Whether each cell is `pattern` from end to end, in any case; null where the cell is null."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)


def all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    # The first cells settle most columns, which spares a scan of the rest.
    return all(pc.all(matches(part, pattern), min_count=0).as_py() for part in (cells[:100], cells))


def without_empty_text(column: pd.Series, levels: Sequence[str] | None) -> pd.Series:
    """A typed column, with a blank for each empty text, unless that is one of its `levels`."""
    if not _may_hold_text(column) or "" in (levels or ()):
        return column
    is_empty = column.isin([text for text in _ONLY_SPACES if text not in (levels or ())])
    return column.mask(is_empty) if is_empty.any() else column


def without_gap_words(column: pd.Series, levels: Sequence[str] | None) -> pd.Series:
    """A log's typed column, with a blank for each word such as NULL, unless that is one of its `levels`."""
    if not _may_hold_text(column):
        return column
    known = {"none", *map(fold, levels or ())}
    is_gap = column.isin([word for word in GAP_WORDS if fold(word) not in known])
    if is_gap.any() and levels is None and _are_abbreviations(column[~is_gap].dropna().unique()):
        is_gap &= ~column.isin(["NA"])
    return column.mask(is_gap) if is_gap.any() else column


def _may_hold_text(column: pd.Series) -> bool:
    return bool(pd.api.types.is_string_dtype(column.dtype) or column.dtype == "category")


def _are_abbreviations(levels: Iterable[object]) -> bool:
    """Whether NA may be one more of these levels, as it is beside EU and APAC."""
    written = set(levels) - {"", " "}
    return bool(written) and all(_ABBREVIATION.fullmatch(str(level)) for level in written)


def categories(cells: pa.ChunkedArray, levels: Sequence[str], missing: Sequence[str] = MISSING) -> pd.Series:
    """The cells as strings, spelt as in `levels` where exactly one level fits. A level is never missing."""
    if not levels:  # as for ids and times, of which there may be millions
        return pd.Series(pd.array(_present(cells, missing), TEXT))
    written = cells.unique().drop_null()
    exact = set(written.to_pylist()) - {""} if ANY_LEVEL in levels else set(levels)
    counts = Counter(map(fold, exact))
    spelling = {fold(level): level for level in exact if counts[fold(level)] == 1}

    def read(cell: str) -> str | None:
        bare = cell.strip()
        if cell in exact or bare in exact:
            return cell if cell in exact else bare
        return spelling.get(fold(cell), None if bare in missing else bare)

    spelt = pa.array(map(read, written.to_pylist()), pa.string())
    return pd.Series(pd.array(pc.take(spelt, pc.index_in(cells, written)), TEXT))


def read_alone(column: pd.Series) -> pd.Series:
    """A typed table's column of text, as a CSV file with no other column would give it."""
    cells = pa.table({str(column.name): pa.array(column.astype(TEXT))})
    return Cells(lambda: [cells], {}).read(str(column.name), cells[0], range(1, len(column) + 1))


class _CellError(Exception):
    """Its arguments are whether each cell is wrong, and the problem."""


@define
class Cells:
    """How one table's text is read. One column can show how another writes its numbers and blanks."""

    # Gives all the table's text, which is looked at only when a column leaves a doubt.
    pieces: Callable[[], Iterable[pa.Table]]
    levels: Levels
    # The outcome's folded name. A missing outcome must not pass for one more class.
    label: str | None = None
    separator: str | None = None
    # No model reads a log, so none can have learned NULL as a level.
    is_log: bool = False

    def read(self, name: str, cells: pa.ChunkedArray, places: Array | range) -> pd.Series:
        """One column as its levels, else as numbers, booleans or text. `places` say where its rows are in the file."""
        if (known := levels_of(name, self.levels)) is not None:
            return categories(cells, known)
        try:
            return self._read(name, cells)
        except _CellError as error:
            wrong, problem = error.args
            row = pc.index(wrong, True).as_py()
            place = f"{'line' if self.separator else 'row'} {places[row]}"
            cell = cells[row].as_py().strip()
            shown = repr(cell) if cell == name else quoted_stray(cell)  # a header may be repeated
            raise InputError(f"{place}, column {name!r}: {shown} {problem}") from None

    def _read(self, name: str, written: pa.ChunkedArray) -> pd.Series:
        cells = _present(written)
        points_may_group = all_match(cells, NUMBER[","]) and pc.any(pc.match_substring(cells, ".")).as_py()
        if not points_may_group:
            with suppress(pa.ArrowInvalid):
                return _numbers(cells)
        cells = without_gaps(cells)
        if cells.null_count < len(cells):
            if all_match(cells, "true|false"):
                flags = pd.Series(matches(cells, "true").to_numpy())
                return flags.where(flags.notna(), np.nan)
            if mark := self._decimal_mark(cells):
                bare = pc.replace_substring_regex(cells, f"[{SPACERS}{'.,'.replace(mark, '')}]", "")
                return _numbers(pc.replace_substring(bare, ",", "."))
            has_numbers = pc.any(matches(cells.unique(), ANY_NUMBER)).as_py()
            if has_numbers and (fold(name) == self.label or not (_are_codes(name, cells) or _are_notes(cells))):
                _refuse_strays(cells)
        # A word is a level, unless the file writes its blanks so, as R does with NA. `None` always is one.
        words = _found_in(written, GAP_WORDS) - {"None"}
        if words and self.is_log:
            words &= {"NA"} if _are_abbreviations(cells.unique().drop_null().to_pylist()) else set()
        if words:
            words = set() if fold(name) == self.label else words - self._blanks_among_numbers
        return categories(written, (), [each for each in MISSING if each not in {*words, "None"}])

    @cached_property
    def _marks_shown(self) -> set[str]:
        """The decimal marks that some column uses beyond doubt."""
        marks: dict[str, set[str]] = {}
        for piece in self.pieces():
            for name in piece.column_names:
                if levels_of(name, self.levels) is None and marks.setdefault(name, set(NUMBER)):
                    marks[name] &= set(_marks(without_gaps(pa.chunked_array([piece[name].unique()]))))
        return {min(each) for each in marks.values() if len(each) == 1}

    @cached_property
    def _blanks_among_numbers(self) -> set[str]:
        """The words with which the table's columns of numbers mark a blank."""
        words: dict[str, set[str]] = {}
        filled, not_numbers = set(), set()
        for piece in self.pieces():
            for name in piece.column_names:
                if name in not_numbers or levels_of(name, self.levels) is not None:
                    continue
                cells = _if_numbers(piece[name])
                if cells is None:
                    not_numbers.add(name)
                    continue
                if cells.null_count:
                    words.setdefault(name, set()).update(_found_in(piece[name], GAP_WORDS))
                if cells.null_count < len(cells):
                    filled.add(name)
        return {word for name in filled - not_numbers for word in words.get(name, ())}

    def _decimal_mark(self, cells: pa.ChunkedArray) -> str | None:
        """The mark under which every cell is a number, if there is one."""
        marks = _marks(cells)
        doubtful = pc.match_substring_regex(cells, "[.,]")
        if len(marks) < 2 or not pc.any(doubtful).as_py():
            return marks[0] if marks else None
        # Every mark has three digits after it, as in 1.234, so this column cannot tell.
        shown = self._marks_shown
        if all_match(cells, PLAIN) and "," not in shown and (self.separator != ";" or shown):
            return "."
        # A workbook's typed numbers arrive with a point, whatever mark its text cells use.
        if len(shown) == 1 and (self.separator or "," in shown):
            return min(shown)
        raise _CellError(
            doubtful,
            "could have decimals or thousands; save numbers without thousands separators, "
            "with a decimal point, in a comma-separated file",
        )

    def remark_on(self, name: str, cells: pa.ChunkedArray, read: pd.Series) -> str | None:
        """How these cells were `read`, where whoever trained the model may have read them otherwise."""
        lost = set(pc.utf8_trim_whitespace(cells.filter(read.isna().to_numpy())).drop_null().unique().to_pylist())
        if levels_of(name, self.levels) is not None:
            return "'None' was read as a blank, since the model knows no such level" if "None" in lost else None
        is_text = pd.api.types.infer_dtype(read) == "string"
        if not is_text and not lost:
            has_zeros = read.dtype.kind in "iu" and pc.any(matches(cells, r"\s*0\d+\s*")).as_py()
            return f"codes such as 01 were read as numbers. {AS_LEVELS}" if has_zeros else None
        if kept := sorted(_found_in(cells, GAP_WORDS) - lost):
            flags = " ".join(f"--missing {word}" for word in kept)
            return (
                f"{_either(kept)} was read as a level. If it was a blank in training, as pandas makes it, give {flags}"
            )
        # Among numbers, the usual markers can mean nothing else.
        if doubted := sorted(
            word for word in lost if word not in MISSING or word in (GAP_WORDS if is_text else ["None"])
        ):
            return (
                f"{_either(doubted)} was read as a blank{'' if is_text else ', and the rest as numbers'}. {AS_LEVELS}"
            )
        if is_text and _are_codes(name, without_gaps(cells)):
            return (
                "numbers and words were read as the levels of a category. If the words mark blanks, empty those cells"
            )
        return None


def _are_codes(name: str, cells: pa.ChunkedArray) -> bool:
    """Whether a few whole numbers and words recur, as wards 1, 2, 3 and ICU do. A lone word may be a slip."""
    numeric = matches(cells, ANY_NUMBER)
    numbers, words = cells.filter(numeric), cells.filter(pc.invert(numeric))
    if not 0 < len(numbers.unique()) <= _MOST_CODES or len(words) == len(words.unique()):
        return False
    repeats_header = fold(name) in map(fold, words.unique().to_pylist())
    return all_match(numbers, r"\d+") and all_match(words, r"\d*\pL.*|\d+(\+|[ -]\pL.*)") and not repeats_header


def _are_notes(cells: pa.ChunkedArray) -> bool:
    """Whether many different cells are prose, though the others may be 0 or a reading. A few are comments."""
    return bool(pc.sum(pc.match_substring_regex(cells.unique(), _PROSE)).as_py() > _MOST_CODES)


def _refuse_strays(cells: pa.ChunkedArray) -> None:
    numeric = matches(cells, ANY_NUMBER)
    if pc.all(numeric).as_py():
        odd = min((pc.invert(matches(cells, form)) for form in NUMBER.values()), key=lambda m: pc.sum(m).as_py())
        raise _CellError(odd, "has another decimal mark than the rest; use one mark throughout")
    # A laboratory column can lie mostly under its detection limit, and a ledger writes -1 as 1- or (1).
    marked = all_match(cells, rf"([<>≤≥]=? *)?({ANY_NUMBER})|({ANY_NUMBER})-|\(({ANY_NUMBER})\)")
    if marked or pc.mean(numeric).as_py() >= 0.5:
        advice = "replace it with a number or an empty cell, or list a category's levels with --levels"
        raise _CellError(pc.invert(numeric), f"is text among numbers; {advice}")


def _either(words: Sequence[str]) -> str:
    return " or ".join(map(repr, words))


def _found_in(cells: pa.ChunkedArray, words: Sequence[str]) -> set[str]:
    cells = pc.utf8_trim_whitespace(cells)
    return set(cells.filter(pc.is_in(cells, pa.array(words))).unique().to_pylist())


def _present(cells: pa.ChunkedArray, missing: Sequence[str] = MISSING) -> pa.ChunkedArray:
    """Trimmed, with a null for each of `missing`. To spare memory, only the chunks that change are copied."""
    blanks, chunks = pa.array(missing, cells.type), []
    for chunk in cells.chunks:
        trimmed = pc.utf8_trim_whitespace(chunk)
        is_blank = pc.is_in(trimmed, blanks)
        if is_blank.true_count:
            trimmed = pc.if_else(is_blank, None, trimmed)
        chunks.append(chunk if trimmed.equals(chunk) else trimmed)
    return pa.chunked_array(chunks, cells.type)


def without_gaps(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells that should be numbers, booleans or times, with a null for every way to write a blank."""
    cells = _present(cells)
    return pc.if_else(matches(cells, GAP), None, pc.replace_substring(cells, "−", "-"))


def _if_numbers(written: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The cells with a null for each blank, if all the others are numbers."""
    if not _marks(without_gaps(written[:100])):
        return None
    with suppress(pa.ArrowInvalid):  # many times quicker than the patterns
        return _present(written).cast(pa.float64())
    cells = without_gaps(written)
    return cells if _marks(cells) else None


def _marks(cells: pa.ChunkedArray) -> list[str]:
    return [mark for mark, form in NUMBER.items() if all_match(cells, form)]


def _numbers(cells: pa.ChunkedArray) -> pd.Series:
    """Plainly written numbers, rounded correctly; `ArrowInvalid` if any cell is something else."""
    if not cells.null_count and all_match(cells, r"[+-]?\d+"):
        for kind in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return pc.utf8_ltrim(cells, "+").cast(kind).to_pandas()
    return cells.cast(pa.float64()).to_pandas()
