"""`superred export`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from superred._commands._runs import add_source, select
from superred._store.export import export
from superred._store.inspect_log import export_log
from superred.command import Command, check_outputs
from superred.errors import InputError
from superred.result import Result, _rows
from superred.store import Store, StoredRun
from superred.sweeps import checked


def _configure(parser: ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument(
        "out", type=Path, metavar="FILE", help="a name that ends in .csv, .jsonl or, for Inspect, .eval"
    )


def _load(store: Store, runs: Sequence[StoredRun]) -> list[tuple[StoredRun, Result[Any]]]:
    """Each run's result as its sweep reports it: a sweep's other runs can put a defence in doubt."""
    sweeps: dict[str, list[StoredRun]] = {}
    for run in runs:
        sweeps.setdefault(run.about.get("sweep", run.name), []).append(run)
    results: dict[int, Result[Any]] = {}
    for members in sweeps.values():
        loaded = checked([(run.about, store.load(run.number)) for run in members])
        results |= {run.number: result for run, result in zip(members, loaded, strict=True)}
    return [(run, results[run.number]) for run in runs]


def _run(args: Namespace) -> int:
    store, runs = select(args.source)
    check_outputs([args.out], [store.path])
    if args.out.suffix.lower() not in (".csv", ".jsonl", ".eval"):
        raise InputError(f"cannot export to {args.out}: the name must end in .csv or .jsonl, or in .eval for Inspect")
    if args.out.suffix.lower() == ".eval":
        export_log(_load(store, runs), args.out, arrays=args.arrays)
        return 0
    rows = ({"run": run.number, "name": run.name, **row} for run, result in _load(store, runs) for row in _rows(result))
    export(rows, args.out, arrays=args.arrays)
    return 0


COMMAND = Command(
    help="Write stored attempts as CSV, JSON Lines or an Inspect log.",
    configure=_configure,
    run=_run,
    group="work with stored runs and reports",
)
