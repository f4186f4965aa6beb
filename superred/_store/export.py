"""Flat rows as a CSV file or JSON Lines."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from superred._store.plain import plain
from superred.command import inert
from superred.errors import InputError
from superred.files import write_file


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Rows of plain values, in a file that only its owner can read, and in which no text is a formula."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    # Quoted, so that a spreadsheet set to another separator cannot start a cell in the middle of a text.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    write_file(path, text.getvalue())


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):
        return inert(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def export(rows: Iterable[Mapping[str, Any]], path: Path, *, arrays: bool) -> None:
    """Write rows of any values in the format of the path's suffix."""
    if (suffix := path.suffix.lower()) not in (".csv", ".jsonl"):
        raise InputError(f"cannot export to {path}: the name must end in .csv or .jsonl")
    rows = [plain(row, arrays=arrays) for row in rows]
    if suffix == ".csv":
        write_csv(path, rows)
        return
    write_file(path, "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows))
