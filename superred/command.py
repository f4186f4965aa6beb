"""What a plugin needs to add a subcommand and to print to a terminal."""

from __future__ import annotations

import csv
import json
import os
import sys
from argparse import Action
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import frozen

from superred.errors import InputError
from superred.files import AnyPath, write_file
from superred.files import check_outputs as check_outputs
from superred.secrets import protect_environment, scrub

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

    from rich.console import Console
    from rich.table import Table

_FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001 - spreadsheets act on the full-width forms too


@frozen(kw_only=True)
class Command:
    """A subcommand of `superred`.

    Args:
        help: What it does, in a sentence.
        configure: Adds its arguments to a parser.
        run: Does the work, and returns the exit status: 0 for done, 1 for a gate missed, 2 for work left incomplete.
        group: The heading under which `superred --help` lists it.
    """

    help: str
    configure: Callable[[ArgumentParser], None]
    run: Callable[[Namespace], int]
    group: str = ""


def printable(text: object) -> str:
    """`text` with control characters spelt out, so that it cannot drive a terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in str(text))


def inert(text: str) -> str:
    """`text` as a cell that a spreadsheet does not take for a formula."""
    return "'" + text if text.lstrip().startswith(_FORMULA) or text.startswith(("\t", "\r")) else text


def private(path: str, flags: int) -> int:
    """An `opener` for `open`: it opens `path` with `flags`, so that only its owner can read a new file."""
    return os.open(path, flags, 0o600)


def say(kind: str, message: object) -> None:
    """Print `message` as one line on standard error, without keys, after its `kind`, such as warning."""
    protect_environment()
    with suppress(BrokenPipeError):  # an unread warning must not end the work
        print(f"superred: {kind}: {printable(' '.join(scrub(str(message)).split()))}", file=sys.stderr)


def console(*, stderr: bool = False) -> Console:
    """A rich console that reads no markup and no emoji codes. With `stderr`, it prints to standard error."""
    from rich.console import Console

    class Piped(Console):
        def on_broken_pipe(self) -> None:
            # rich would exit with 1, which means that a gate was missed.
            self.quiet = True
            if not stderr:
                raise BrokenPipeError

    to_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Piped(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if to_terminal else 160)


def table(rows: Sequence[Mapping[str, object]]) -> Table:
    """A table of `rows` for `console()`, headed by the first one's keys. Every cell stays text."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    made = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in rows[0]:
        made.add_column(Text(printable(title)), overflow="fold")
    for row in rows:
        made.add_row(*(Text(printable(cell)) for cell in row.values()))
    return made


def figure(value: float | None, spec: str = ".3f") -> str:
    """`value` in the format `spec`, or a dash for `None`."""
    return "–" if value is None else format(value, spec)


def span(bounds: Sequence[float] | None, spec: str = ".3f") -> str:
    """The interval `bounds` in the format `spec`, or a dash for `None`."""
    return "–" if bounds is None else f"{bounds[0]:{spec}} to {bounds[1]:{spec}}"


def names(text: str) -> list[str]:
    """An argparse type for `text` of names with commas between. A name that has a comma stands in double quotes."""
    listed = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))
    return [name.strip() for name in listed if name.strip()]


class Once(Action):
    """An argparse action for a flag that names one input and has no default. argparse would keep only the last."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: object, flag: str | None = None) -> None:
        if getattr(namespace, self.dest) not in (None, values):
            raise InputError(f"{flag} was given twice, and takes one input; run the command once for each")
        setattr(namespace, self.dest, values)


def add_store(parser: ArgumentParser) -> None:
    """Add `--store` to `parser`, as every command that runs a claim does."""
    parser.add_argument(
        "--store", action=Once, type=Path, metavar="F", help="record the run in this file, and resume it from there"
    )


def write_json(path: AnyPath, content: object) -> None:
    """Write `content` to `path` as strict JSON, in which NaN is an error, as `write_file` does."""
    write_file(path, json.dumps(content, indent=2, allow_nan=False) + "\n")
