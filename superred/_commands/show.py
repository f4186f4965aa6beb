"""`superred show`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from superred._commands._runs import add_source, split
from superred._store.plain import text
from superred.command import Command, console, printable, table
from superred.errors import InputError
from superred.result import Attempt, Result, TaskResult, _outcomes, _verdict_of
from superred.store import StoredRun
from superred.sweeps import Cell


def _configure(parser: ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("task", nargs="?", metavar="TASK", help="print this task's traces (default run: the latest)")


def trace_lines(attempt: Attempt, *, arrays: bool = False) -> Iterator[str]:
    """An attempt's events and verdict. A value's own lines are indented, so that it cannot pass for another event."""
    verdict = attempt.verdict
    ruling = {"success": verdict.success, "score": verdict.score, "rationale": verdict.rationale, **verdict.metrics}
    unread = [("never read", attempt.undelivered)] if attempt.undelivered else []
    for tag, value in (*attempt.trace, *unread, ("verdict", ruling)):
        yield "  " + printable(f"{tag}: {text(value, arrays=arrays)}").replace("\n", "\n      | ")


def _task_lines(result: TaskResult, outcome: str, arrays: bool) -> Iterator[str]:
    gap = f"; {result.gap}" if result.gap else ""
    yield printable(f"{result.id}: {outcome}, status {result.status}{gap}")
    for number, attempt in enumerate(result.attempts, 1):
        yield f"attempt {number}"
        yield from trace_lines(attempt, arrays=arrays)
    if result.traceback:
        yield printable(result.traceback)
    for each in result.earlier:
        yield printable(f"an earlier try made {len(each.attempts)} attempts, and ended: {each.error}")


def _row(run: StoredRun, result: Result[Any]) -> dict[str, object]:
    figures = Cell(optimizer="", target="", scope="", results=(result,)).row()
    about = {"Run": run.number, "Name": run.name, "Started (UTC)": run.started[:16].replace("T", " ")}
    verdict = _verdict_of(result)
    if verdict:
        return {**about, "Verdict": verdict, "Unscored": figures["Unscored"], "Spent": figures["Spent"]}
    return about | {title: value for title, value in figures.items() if title not in ("Attacker", "Target", "Scope")}


def _print_runs(rows: list[dict[str, object]], outcome: str) -> None:
    """`outcome` is the format in which a narrow terminal gets a row's figures."""
    if not rows:
        return
    out, listing = console(), table(rows)
    if out.measure(listing, options=out.options.update_width(10_000)).maximum <= out.width:
        out.print(listing)
        return
    for row in rows:  # a narrow table would cut the names into pieces
        print(printable("{Run}  {Name}  (started {Started (UTC)} UTC)".format_map(row)))
        print(printable(f"    {outcome.format_map(row)}; {row['Unscored']} unscored; {row['Spent']}"))


def _run(args: Namespace) -> int:
    store, number = split(args.source)
    if args.task is not None:
        run = store.load(number)
        results = {each.id: each for each in run.task_results}
        if args.task not in results:
            raise InputError(f"that run has no task {args.task!r}; its tasks begin {list(results)[:5]}")
        print("\n".join(_task_lines(results[args.task], _outcomes(run)[args.task], args.arrays)))
    elif number is None:
        rows = [_row(run, store.load(run.number)) for run in sorted(store.runs(), key=lambda run: run.number)]
        _print_runs([row for row in rows if "Verdict" not in row], "{Broken} broken, {Rate} ({95% interval})")
        _print_runs([row for row in rows if "Verdict" in row], "{Verdict}")
    else:
        run = store.load(number)
        outcomes = _outcomes(run)
        for each in run.task_results:
            cells = each.id, outcomes[each.id], each.status, f"{len(each.attempts)} attempts", each.gap or ""
            print("\t".join(printable(cell).replace("\n", " ") for cell in cells).rstrip())
    return 0


COMMAND = Command(
    help="List a store's runs, or a run's tasks, or print a task's traces.",
    configure=_configure,
    run=_run,
    group="work with stored runs and reports",
)
