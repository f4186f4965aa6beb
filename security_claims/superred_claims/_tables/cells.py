"""Turn columns of text cells into numbers, booleans and categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from attrs import define

from superred import InputError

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
# Missing only among numbers or booleans: in a text column, "-" or "?" can be a category.
GAP = r"n\.?a\.?|n/a|nan|null|missing|\\n|[?.–—]|-+"

PLAIN = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)"
SPACERS = " '\u2019\u00a0\u202f"
# A number, by its decimal mark. The other mark, a space or an apostrophe may group the thousands.
NUMBER = {
    ".": rf"{PLAIN}|[+-]?[1-9]\d{{0,2}}([,{SPACERS}]\d{{3}})+(\.\d+)?",
    ",": rf"[+-]?((\d+(,\d+)?|,\d+)(e[+-]?\d+)?|inf(inity)?|[1-9]\d{{0,2}}([.{SPACERS}]\d{{3}})+(,\d+)?)",
}
ANY_NUMBER = "|".join(NUMBER.values())


def fold(name: object) -> str:
    """The form in which names and labels are compared: without case, padding or Unicode look-alikes."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def plain_name(name: object) -> str:
    """The folded name as an ONNX converter keeps it: with an underscore for each space or sign."""
    return re.sub(r"\W", "_", fold(name)).lstrip("_")


def is_renamed(column: object, name: object) -> bool:
    """Whether `name` is `column` with underscores for some of its signs, or before its first digit."""
    pattern = "".join(letter if letter.isalnum() else f"[_{re.escape(letter)}]" for letter in fold(column))
    return re.fullmatch(f"_?{pattern}", fold(name)) is not None


def is_number(cell: str) -> bool:
    return re.fullmatch(ANY_NUMBER, cell.strip(), re.IGNORECASE) is not None


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    """Whether each cell is `pattern` from end to end, in any case; null where the cell is null."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)


def all_match(cells: pa.Array, pattern: str) -> bool:
    # The first cells settle most columns, which spares a scan of the rest.
    return all(pc.all(matches(part, pattern), min_count=0).as_py() for part in (cells[:100], cells))


def categories(cells: pa.Array, levels: Sequence[str], missing: Sequence[str] = MISSING) -> pd.Series:
    """The cells as strings, spelt as in `levels` where exactly one level fits. A level is never missing."""
    exact = set(levels)
    if ANY_LEVEL in exact:
        exact = set(pc.drop_null(cells).unique().to_pylist()) - {""}
    counts = Counter(map(fold, exact))
    spelling = {fold(level): level for level in exact if counts[fold(level)] == 1}

    def read(cell: str) -> str | float:
        bare = cell.strip()
        if cell in exact or bare in exact:
            return cell if cell in exact else bare
        return spelling.get(fold(cell), np.nan if bare in missing else bare)

    coded = pc.dictionary_encode(cells)
    values = np.array([*map(read, coded.dictionary.to_pylist()), np.nan], dtype=object)
    return pd.Series(values[coded.indices.fill_null(-1).to_numpy()])


@define
class Cells:
    """The columns of a table as text. They are read together, since one column can show how another writes numbers."""

    columns: Mapping[str, pa.Array]
    # Where each row is in the file, and the word for such a place.
    places: Sequence[int]
    unit: str
    separator: str | None = None
    # The outcome's folded name. A missing outcome must not pass for one more class.
    label: str | None = None

    def read(self, name: str) -> pd.Series:
        """One column as numbers, else as booleans, else as text."""
        cells = _present(self.columns[name])
        points_may_group = all_match(cells, NUMBER[","]) and pc.any(pc.match_substring(cells, ".")).as_py()
        if not points_may_group:
            with suppress(pa.ArrowInvalid):
                return _numbers(cells)
        cells = _without_gaps(cells)
        if cells.null_count < len(cells):
            if all_match(cells, "true|false"):
                flags = pd.Series(matches(cells, "true").to_numpy(zero_copy_only=False))
                return flags.where(flags.notna(), np.nan)
            if mark := self._decimal_mark(name, cells):
                bare = pc.replace_substring_regex(cells, f"[{SPACERS}{'.,'.replace(mark, '')}]", "")
                return _numbers(pc.replace_substring(bare, ",", "."))
            self._refuse_strays(name, cells)
        if not len(_present(self.columns[name]).drop_null()):
            return _numbers(cells)
        written = set(self.columns[name].unique().to_pylist())
        is_in_doubt = any(cell.strip() in GAP_WORDS for cell in written if cell)
        return categories(self.columns[name], (), self._missing_among_words(name) if is_in_doubt else MISSING)

    def _missing_among_words(self, name: str) -> Sequence[str]:
        """A word is a level, unless the file writes its blanks so, as R does with NA. `None` always is one."""
        gaps = GAP_WORDS if fold(name) == self.label else self._gaps_among_numbers
        return [each for each in MISSING if each not in GAP_WORDS or (each in gaps and each != "None")]

    @cached_property
    def _gaps_among_numbers(self) -> set[str]:
        found: set[str] = set()
        for cells in self.columns.values():
            words = _found_in(cells, GAP_WORDS) - found
            if words and len(rest := _without_gaps(_present(cells)).drop_null()) and all_match(rest, ANY_NUMBER):
                found |= words
        return found

    def _decimal_mark(self, name: str, cells: pa.Array) -> str | None:
        """The mark under which every cell is a number, if there is one."""
        marks = _marks(cells)
        doubtful = pc.match_substring_regex(cells, "[.,]")
        if len(marks) < 2 or not pc.any(doubtful).as_py():
            return marks[0] if marks else None
        # Every mark has three digits after it, as in 1.234, so this column cannot tell.
        if all_match(cells, PLAIN) and "," not in self._shown and (self.separator != ";" or self._shown):
            return "."
        # A workbook's typed numbers arrive with a point, whatever mark its text cells use.
        if len(self._shown) == 1 and (self.separator or "," in self._shown):
            return next(iter(self._shown))
        raise self._error(
            name,
            cells,
            doubtful,
            "could have decimals or thousands; save numbers without thousands separators, "
            "with a decimal point, in a comma-separated file",
        )

    @cached_property
    def _shown(self) -> set[str]:
        """The decimal marks that some column uses beyond doubt."""
        fits = (_marks(_without_gaps(_present(cells))) for cells in self.columns.values())
        return {marks[0] for marks in fits if len(marks) == 1}

    def _refuse_strays(self, name: str, cells: pa.Array) -> None:
        numeric = matches(cells, ANY_NUMBER)
        if pc.all(numeric).as_py():
            odd = min((pc.invert(matches(cells, form)) for form in NUMBER.values()), key=lambda m: pc.sum(m).as_py())
            raise self._error(name, cells, odd, "has another decimal mark than the rest; use one mark throughout")
        # A laboratory column can lie mostly under its detection limit.
        censored = pc.any(numeric).as_py() and all_match(cells, rf"([<>≤≥]=? *)?({ANY_NUMBER})")
        if censored or pc.mean(numeric).as_py() >= 0.5:
            raise self._error(
                name, cells, pc.invert(numeric), "is text among numbers; replace it with a number or an empty cell"
            )

    def _error(self, name: str, cells: pa.Array, wrong: pa.Array, problem: str) -> InputError:
        row = pc.index(wrong, True).as_py()
        return InputError(f"{self.unit} {self.places[row]}, column {name!r}: {cells[row].as_py()[:60]!r} {problem}")


def remark_on(cells: pa.Array, read: pd.Series) -> str | None:
    """How these cells were `read`, where whoever trained the model may have read them otherwise."""
    is_text = pd.api.types.infer_dtype(read) == "string"
    if not is_text and not read.hasnans:
        has_zeros = read.dtype.kind in "iu" and pc.any(matches(cells, r"\s*0\d+\s*")).as_py()
        return f"codes such as 01 were read as numbers. {AS_LEVELS}" if has_zeros else None
    gaps = cells.filter(pa.array(read.isna().to_numpy()))
    lost = set(pc.utf8_trim_whitespace(gaps).drop_null().unique().to_pylist())
    if kept := sorted(_found_in(cells, GAP_WORDS) - lost):
        flags = " ".join(f"--missing {word}" for word in kept)
        return f"{_either(kept)} was read as a level. If it was a blank in training, as pandas makes it, give {flags}"
    # Among numbers, the usual markers can mean nothing else.
    if doubted := sorted(word for word in lost if word not in MISSING or word in (GAP_WORDS if is_text else ["None"])):
        return f"{_either(doubted)} was read as a blank{'' if is_text else ', and the rest as numbers'}. {AS_LEVELS}"
    return None


def _either(words: Sequence[str]) -> str:
    return " or ".join(map(repr, words))


def _found_in(cells: pa.Array, words: Sequence[str]) -> set[str]:
    cells = pc.utf8_trim_whitespace(cells)
    return set(cells.filter(pc.is_in(cells, pa.array(words))).unique().to_pylist())


def _present(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)


def _without_gaps(cells: pa.Array) -> pa.Array:
    return pc.if_else(matches(cells, GAP), None, pc.replace_substring(cells, "−", "-"))


def _marks(cells: pa.Array) -> list[str]:
    return [mark for mark, form in NUMBER.items() if all_match(cells, form)]


def _numbers(cells: pa.Array) -> pd.Series:
    """Plainly written numbers, rounded correctly; `ArrowInvalid` if any cell is something else."""
    if not cells.null_count and all_match(cells, r"[+-]?\d+"):
        for kind in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return pc.utf8_ltrim(cells, "+").cast(kind).to_pandas()
    return cells.cast(pa.float64()).to_pandas()
