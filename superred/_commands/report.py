"""`superred report`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from superred._commands._runs import add_source, select
from superred.command import Command, check_outputs
from superred.files import write_file
from superred.sealed import check_replaceable, write_sealed


def _configure(parser: ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument(
        "--html", type=Path, metavar="F", help="the page to write (default: the store's name, with .html)"
    )
    parser.add_argument("--traces", type=int, default=500, metavar="N", help="the most tasks to show (default: 500)")


def _run(args: Namespace) -> int:
    from superred._commands._run_page import run_page

    store, runs = select(args.source)
    path = args.html or store.path.with_suffix(".html")
    check_outputs([path], [store.path])
    if not args.html:
        check_replaceable(path)
    html = run_page([(run, store.load(run.number)) for run in runs], most_tasks=max(0, args.traces), arrays=args.arrays)
    if args.html:
        write_file(path, html)
    else:
        write_sealed(path, html)
    print(f"Wrote {path}")
    return 0


COMMAND = Command(
    help="Write a store's rates and traces as one HTML page.",
    configure=_configure,
    run=_run,
    group="work with stored runs and reports",
)
