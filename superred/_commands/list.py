"""`superred list`."""

from argparse import Namespace
from typing import get_args

from superred.command import Command, console, table
from superred.plugins import Kind, origins


def _run(_: Namespace) -> int:
    rows = [
        {"Kind": "remedy" if kind == "remedies" else kind.removesuffix("s"), "Name": name, "From": " and ".join(where)}
        for kind in get_args(Kind)
        for name, where in origins(kind).items()
    ]
    console().print(table(rows))
    return 0


COMMAND = Command(
    help="List the installed targets, attackers, checks and other parts.",
    configure=lambda _: None,
    run=_run,
)
