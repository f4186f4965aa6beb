"""`superred export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from superred._commands._runs import add_source, select
from superred._store.export import export
from superred._store.inspect_log import export_log
from superred.command import Command, check_outputs
from superred.errors import InputError
from superred.result import _rows


def _configure(parser: ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument(
        "out", type=Path, metavar="FILE", help="a name that ends in .csv, .jsonl or, for Inspect, .eval"
    )


def _run(args: Namespace) -> int:
    store, runs = select(args.source)
    check_outputs([args.out], [store.path])
    if args.out.suffix.lower() not in (".csv", ".jsonl", ".eval"):
        raise InputError(f"cannot export to {args.out}: the name must end in .csv or .jsonl, or in .eval for Inspect")
    if args.out.suffix.lower() == ".eval":
        export_log([(run, store.load(run.number)) for run in runs], args.out, arrays=args.arrays)
        return 0
    rows = (
        {"run": run.number, "name": run.name, **row}
        for run in runs
        for row in _rows(store.load(run.number).task_results)
    )
    export(rows, args.out, arrays=args.arrays)
    return 0


COMMAND = Command(
    help="Write stored attempts as CSV, JSON Lines or an Inspect log.",
    configure=_configure,
    run=_run,
    group="work with stored runs and reports",
)
