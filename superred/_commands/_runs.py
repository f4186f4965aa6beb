"""Naming runs on the command line: `STORE`, or `STORE:RUN` for one of its runs."""

from __future__ import annotations

import re
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any

from superred.errors import InputError, NoScoreError
from superred.result import Result
from superred.store import Store, StoredRun


def add_source(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="STORE[:RUN]", help="a store, or one of its runs by number")
    parser.add_argument("--arrays", action="store_true", help="include arrays and tables, which may be patients' rows")


def split(source: str) -> tuple[Store, int | None]:
    match = None if Path(source).exists() else re.fullmatch(r"(.+):(\d+)", source)
    return (Store(Path(match[1])), int(match[2])) if match else (Store(Path(source)), None)


def select(source: str) -> tuple[Store, list[StoredRun]]:
    """The run that is named, or else the latest run of each name."""
    store, number = split(source)
    return store, store.runs(latest=True) if number is None else [store.find(number)]


def verdict_of(result: Result[Any]) -> str | None:
    """The verdict of a run's own report, if it gives one. Its tasks then measure, and a count of them says nothing."""
    with suppress(InputError, NoScoreError):
        verdict = getattr(result.aggregate(), "verdict", None)
        if isinstance(verdict, str):
            return verdict
    return None
