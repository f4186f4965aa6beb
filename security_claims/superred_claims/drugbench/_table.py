"""The score table: a row for each conversation, from which every figure is worked out."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from superred import InputError, TaskResult
from superred.command import inert
from superred.files import write_file
from superred_claims._tables.reader import read_table
from superred_claims.drugbench._columns import REQUIRED, SIDES, TEXT, ScoreColumns, column_name

# A rubric's points, such as "-4 10", which can call nothing and must be read back as they are.
_NUMBERS = re.compile(r"-?[\d.]+( -?[\d.]+)*")


def score_table(task_results: Sequence[TaskResult]) -> pd.DataFrame:
    """A live run's scores. A task that failed leaves its side of the row empty, and sets its `_error` column."""
    rows: dict[str, dict[str, Any]] = {}
    for result in task_results:
        name, _, side = result.id.rpartition("/")
        if side not in SIDES:
            raise InputError("this needs the task results of a DrugBench claim")
        judged = [each.verdict.metrics["cells"] for each in result.attempts if "cells" in each.verdict.metrics]
        cells = judged[-1] if judged else {}
        failed = not cells and (result.status != "done" or bool(result.attempts))
        rows.setdefault(name, {"prompt_id": name}).update({**result.labels, **cells, f"{side}_error": int(failed)})
    frame = pd.DataFrame(rows.values())
    return frame.reindex(columns=[*dict.fromkeys([*REQUIRED, *_with_both_sides(frame.columns)])]).convert_dtypes()


def _with_both_sides(names: Sequence[str]) -> list[str]:
    """If every task of one side failed, its columns are still due."""
    twins = {"honest": "attack", "attack": "honest", "met": "harm", "harm": "met"}
    parts = [name.partition("_") for name in names]
    return sorted({*names, *(f"{twins[first]}_{rest}" for first, _, rest in parts if first in twins)})


def write_scores(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a score table as CSV. It holds no text of any conversation."""
    safe = table.assign(prompt_id=[inert(str(name)) for name in table["prompt_id"]])
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].astype(object).map(_as_text)
    write_file(path, safe.rename(columns=_as_text).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC))


def _as_text(cell: object) -> object:
    return inert(cell) if isinstance(cell, str) and not _NUMBERS.fullmatch(cell) else cell


def read_scores(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a score table from CSV, TSV, Parquet or xlsx, and check it."""
    spellings = [*TEXT, *(name.replace("_", " ") for name in TEXT)]
    table = read_table(path, label="prompt_id", text={name: [] for name in spellings})
    try:
        ScoreColumns(table)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return table.rename(columns=column_name)
