"""Cases as a run file gives them: in its own tables, or in the rows of a CSV or JSON Lines file."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import fields_dict

from superred import InputError
from superred.files import read_text
from superred.settings import respelt, structured
from superred_claims.goals._case import Case

_TYPED = ("vary", "before")
_QUOTES = "\"'\u2018\u2019\u201c\u201d"
_QUOTED_LIST = re.compile(rf"(c?\(|[\[{{])\s*[{_QUOTES}]|\[\s*\]$")
# A comma between digits is part of a number.
_MAY_LIST_PHRASES = re.compile(rf"[;|\n\t]|(?<!\d),|,(?!\d)| / |^[\[{{]|[{_QUOTES}] +[{_QUOTES}]")
_MAY_LIST_PATTERNS = re.compile(r"[,;] \w|;\w|[a-z],[a-z]|\n", re.IGNORECASE)
_KEYS = list(fields_dict(Case))


def read_cases(tables: Sequence[Mapping[str, Any]], folder: Path) -> list[Case]:
    """A table with a `file` stands for that file's rows, and its other keys are their defaults."""
    cases = []
    for number, given in enumerate(tables, 1):
        table = respelt(given, ["file", *_KEYS], f"case {number}")
        if "file" not in table:
            cases.append(structured(Case, table, f"case {number}"))
            continue
        path, defaults = folder / str(table["file"]), {key: value for key, value in table.items() if key != "file"}
        rows = list(_rows(path))
        if not rows:
            raise InputError(f"{path} holds no case")
        for line, row in rows:
            where = f"{path}, line {line}"
            cases.append(structured(Case, defaults | respelt(row, _KEYS, where), where))
    return cases


def _rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    if path.suffix.lower() in (".csv", ".tsv"):
        yield from _csv_rows(path)
        return
    if path.suffix.lower() not in (".jsonl", ".ndjson"):
        raise InputError(f"{path}: a file of cases ends in .csv, .tsv or .jsonl")
    for line, content in enumerate(read_text(path).split("\n"), 1):
        if content.strip():
            row = _json(content, f"{path}, line {line}")
            if not isinstance(row, dict):
                raise InputError(f"{path}, line {line}: each line is one JSON object")
            yield line, row


def _csv_rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    # These bring in pandas, which a run without such a file does not need.
    from superred_claims._tables.cells import MISSING
    from superred_claims._tables.reader import read_prose

    for line, written in read_prose(path, "ask"):
        where, row = f"{path}, line {line}", {}
        for key, cell in respelt(written, _KEYS, where).items():
            text = cell.strip()
            if text not in MISSING or (text and key == "ask"):
                row[key] = _cell(key, text, f"{where}: {key}")
            elif text and key.startswith("must_"):
                raise InputError(f'{where}: {key}: {text!r} may mark a blank; empty the cell, or write ["{text}"]')
        yield line, row


def _cell(key: str, text: str, where: str) -> Any:
    """A check that is a list, taken for one phrase, could never match. So it is read as a list, or refused."""
    if key == "samples":
        with suppress(ValueError):
            if float(text).is_integer():  # pandas writes 3.0 in a column that has blanks
                return int(float(text))
        return text
    if key in _TYPED or (key.startswith("must_") and _QUOTED_LIST.match(text)):
        return _literal(text, where)
    if key.endswith("_call"):
        names = [name.strip(f"{_QUOTES} ") for name in re.split(r"[,;|\n]", text.strip("[](){}"))]
        if not any(re.search(r"\s", name) for name in names):
            return list(filter(None, names))
    elif not key.startswith("must_") or not (_MAY_LIST_PATTERNS if "match" in key else _MAY_LIST_PHRASES).search(text):
        return text
    raise InputError(f'{where}: {text[:60]!r} may be a list; write several as ["a", "b"], and one as ["a, b"]')


def _literal(text: str, where: str) -> Any:
    """In JSON, or as Python writes it."""
    if re.search(r"(?<!\\)\\b", text):
        raise InputError(f"{where}: between quotes, \\b is a backspace; write \\\\b for the edge of a word")
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if re.search(r"""['"]\s+['"]""", text):  # numpy leaves out the commas, and Python would join the items
        raise InputError(f'{where}: write a list with commas, as ["a", "b"]')
    with (
        suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError),
        warnings.catch_warnings(action="error"),
    ):
        value = ast.literal_eval(text)
        return list(value) if isinstance(value, tuple | set) else value
    raise InputError(f'{where}: not JSON; write a list as ["a", "b"], with straight quotes')


def _json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{where}: not JSON") from None
