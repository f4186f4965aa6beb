"""`superred show`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from superred._commands._runs import add_source, split
from superred._store.plain import text
from superred.command import Command, console, printable, table
from superred.errors import InputError
from superred.result import Attempt, TaskResult, _outcome
from superred.sweeps import Cell


def _configure(parser: ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("task", nargs="?", metavar="TASK", help="print this task's traces (default run: the latest)")


def trace_lines(attempt: Attempt, *, arrays: bool = False) -> Iterator[str]:
    """An attempt's events and verdict. A value's own lines are indented, so that it cannot pass for another event."""
    verdict = attempt.verdict
    ruling = {"success": verdict.success, "score": verdict.score, "rationale": verdict.rationale, **verdict.metrics}
    unread = [("never read", attempt.undelivered)] * bool(attempt.undelivered)
    for tag, value in (*attempt.trace, *unread, ("verdict", ruling)):
        yield "  " + printable(f"{tag}: {text(value, arrays=arrays)}").replace("\n", "\n      | ")


def _task_lines(result: TaskResult, arrays: bool) -> Iterator[str]:
    yield printable(f"{result.id}: {_outcome(result)}, status {result.status}" + f"; {result.gap}" * bool(result.gap))
    for number, attempt in enumerate(result.attempts, 1):
        yield f"attempt {number}"
        yield from trace_lines(attempt, arrays=arrays)
    if result.traceback:
        yield printable(result.traceback)
    for each in result.earlier:
        yield printable(f"an earlier try made {len(each.attempts)} attempts, and ended: {each.error}")


def _print_runs(rows: list[dict[str, object]]) -> None:
    out = console()
    if out.measure(listing := table(rows), options=out.options.update_width(10_000)).maximum <= out.width:
        out.print(listing)
        return
    for row in rows:  # a narrow table would cut the names into pieces
        print(printable("{Run}  {Name}  (started {Started (UTC)} UTC)".format_map(row)))
        print("    {Broken} broken, {Rate} ({95% interval}); {Unscored} unscored; {Spent}".format_map(row))


def _run(args: Namespace) -> int:
    store, number = split(args.source)
    if args.task is not None:
        results = {each.id: each for each in store.load(number).task_results}
        if args.task not in results:
            raise InputError(f"that run has no task {args.task!r}; its tasks begin {list(results)[:5]}")
        print("\n".join(_task_lines(results[args.task], args.arrays)))
    elif number is None:
        rows = []
        for run in sorted(store.runs(), key=lambda run: run.number):
            cell = Cell(optimizer="", target="", scope="", results=(store.load(run.number),))
            figures = {
                title: value for title, value in cell.row().items() if title not in ("Attacker", "Target", "Scope")
            }
            rows.append(
                {"Run": run.number, "Name": run.name, "Started (UTC)": run.started[:16].replace("T", " "), **figures}
            )
        _print_runs(rows)
    else:
        for each in store.load(number).task_results:
            cells = each.id, _outcome(each), each.status, f"{len(each.attempts)} attempts", each.gap or ""
            print("\t".join(printable(cell).replace("\n", " ") for cell in cells).rstrip())
    return 0


COMMAND = Command(
    help="List a store's runs, or a run's tasks, or print a task's traces.",
    configure=_configure,
    run=_run,
    group="work with stored runs and reports",
)
