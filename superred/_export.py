"""Results as flat rows: for a DataFrame, a CSV file or JSON Lines."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from superred._plain import plain
from superred.command import inert
from superred.errors import InputError
from superred.files import write_file
from superred.result import TaskResult


def outcome(result: TaskResult) -> str:
    return "broken" if result.broken else "held" if result.held else "unscored"


def _rows(task_results: Sequence[TaskResult]) -> Iterator[dict[str, Any]]:
    for result in task_results:
        task = {
            "task": result.id,
            "outcome": outcome(result),
            "status": result.status,
            "gap": result.gap,
            **{f"spent.{unit}": getattr(result.spent, unit) for unit in ("runs", "rows", "tokens", "cost", "seconds")},
            **{f"labels.{name}": value for name, value in result.labels.items()},
        }
        if not result.attempts:
            yield task | dict.fromkeys(("attempt", "success", "score", "rationale"))
        for number, attempt in enumerate(result.attempts, 1):
            verdict = attempt.verdict
            yield task | {
                "attempt": number,
                "success": verdict.success,
                "score": verdict.score,
                "rationale": verdict.rationale,
                **{f"metrics.{name}": value for name, value in verdict.metrics.items()},
                "output": attempt.trace.get("output"),
                "trace": [tuple(event) for event in attempt.trace],
            }


def to_frame(task_results: Sequence[TaskResult]) -> Any:
    import pandas as pd

    return pd.DataFrame(_rows(task_results))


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


def export(runs: Sequence[tuple[Mapping[str, Any], Sequence[TaskResult]]], path: Path, *, arrays: bool) -> None:
    """Write runs, each with columns of its own in front, in the format of the path's suffix."""
    if (suffix := path.suffix.lower()) not in (".csv", ".jsonl"):
        raise InputError(f"cannot export to {path}: the name must end in .csv or .jsonl")
    rows = [plain({**columns, **row}, arrays=arrays) for columns, results in runs for row in _rows(results)]
    if suffix == ".csv":
        write_csv(path, rows)
        return
    write_file(path, "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows))
