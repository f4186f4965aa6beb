"""Cases as a run file gives them: in its own tables, or in the rows of a CSV or JSON Lines file."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import fields_dict

from superred import InputError
from superred.files import read_text
from superred.settings import respelt, structured
from superred_claims.goals._case import Case

_AS_JSON = ("vary", "before", "samples")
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
    if path.suffix.lower() not in (".csv", ".jsonl", ".ndjson"):
        raise InputError(f"{path}: a file of cases ends in .csv or .jsonl")
    text = read_text(path)
    if path.suffix.lower() == ".csv":
        yield from _csv_rows(text, path)
        return
    for line, content in enumerate(text.split("\n"), 1):
        if content.strip():
            row = _json(content, f"{path}, line {line}")
            if not isinstance(row, dict):
                raise InputError(f"{path}, line {line}: each line is one JSON object")
            yield line, row


def _csv_rows(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    reader = csv.reader(io.StringIO(text), strict=True)
    try:
        header = [name.strip() for name in next(reader, [])]
        if len(set(header)) < len(header):
            raise InputError(f'{path}: two columns share a name; put several values in one cell, as ["a", "b"]')
        for cells in filter(any, reader):
            where = f"{path}, line {reader.line_num}"
            if len(cells) != len(header):
                raise InputError(f"{where}: it has {len(cells)} cells, and the header {len(header)}")
            row = respelt(dict(zip(header, cells, strict=True)), _KEYS, path).items()
            yield reader.line_num, {key: _cell(key, cell, f"{where}: {key}") for key, cell in row if cell.strip()}
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: not valid CSV: {error}") from None


def _cell(key: str, cell: str, where: str) -> Any:
    is_list = key.startswith("must_") and cell.lstrip().removeprefix("[").lstrip().startswith('"') and "[" in cell
    return _json(cell, where) if is_list or key in _AS_JSON else cell


def _json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{where}: not JSON") from None
