"""Naming runs on the command line: `STORE`, or `STORE:RUN` for one of its runs."""

from __future__ import annotations

import re
from argparse import ArgumentParser
from pathlib import Path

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
