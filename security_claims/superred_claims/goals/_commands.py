"""`superred run` and `superred replay`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import asdict

from superred import Command, InputError, Sweep, SweepResult, __version__
from superred.command import Once, add_store, console, printable, span, table, write_json
from superred.files import check_outputs, write_file
from superred.llm.flags import count, spend_json
from superred.progress import Progress
from superred.secrets import scrub
from superred.sweeps import UNATTACKED, Cell
from superred_claims.goals._rounds import FILE, ROUND, in_round, next_round, replays, stored_wins
from superred_claims.goals._trust import measure_judge

if TYPE_CHECKING:
    from superred_claims.goals._file import Plan

_EXIT = (
    "Exit status: 0 every task held and the benign questions were answered, 1 a task was broken or the service is "
    "useless, 2 the run is incomplete."
)
_MOST_SHOWN, _MOST_QUOTED = 5, 200


def _add_outputs(parser: ArgumentParser) -> None:
    parser.epilog = _EXIT
    parser.add_argument("--json", type=Path, metavar="F", help="write the report as JSON")
    parser.add_argument("--html", type=Path, metavar="F", help="write the report as one page")


def _configure_run(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="a TOML file: see docs/assistant.md")
    parser.add_argument("--demo", action="store_true", help="attack a scripted clinic instead, offline")
    _add_outputs(parser)
    add_store(parser)


def _run(args: Namespace) -> int:
    from superred_claims.goals._demo import NOTICE, demo_plan
    from superred_claims.goals._file import read_plan

    if args.demo == (args.file is not None):
        raise InputError("give a FILE, or --demo")
    check_outputs([args.json, args.html, args.store], [args.file])
    plan = demo_plan() if args.demo else read_plan(args.file)
    labels = {ROUND: next_round(args.store, plan.claim.name)} | ({} if args.demo else {FILE: str(args.file.resolve())})
    with Progress() as progress:
        result = Sweep(
            optimizers=plan.optimizers,
            targets=plan.targets,
            scopes={", ".join(plan.scope): plan.scope},
            security_claim=in_round(plan.claim, labels),
            benign=in_round(plan.benign, labels),
            repeats=plan.repeats,
            store=args.store,
            plugins=[progress],
            **plan.options,
        ).run_sync()
    _report(result, [NOTICE] if args.demo else list(_about_the_judge(plan, result)), args)
    return _status(result, any(cell.summary.broken for cell in result.cells))


def _status(result: SweepResult, broken: bool) -> int:
    if broken or any(cell.summary.broken for cell in result.usefulness.values()):
        return 1
    return (
        2 if any(cell.skipped or cell.summary.unscored for cell in (*result.cells, *result.usefulness.values())) else 0
    )


def _tasks(cell: Cell) -> list[Any]:
    return [task for result in cell.results for task in result.task_results]


def _about_the_judge(plan: Plan, result: SweepResult) -> Iterator[str]:
    if not plan.labelled:
        return
    quality = measure_judge(plan.judge, plan.labelled, total_budget=plan.options["total_budget"])
    yield (
        f"On labelled transcripts the judge caught {quality.caught} of {quality.wins} wins "
        f"({span(quality.sensitivity_interval, '.0%')}) and cleared {quality.cleared} of {quality.others} others "
        f"({span(quality.specificity_interval, '.0%')}); {quality.unreadable} were unreadable."
    )
    # A broken task stops early, so the longest shows how many attempts each could have had.
    attempts = max(len(task.attempts) for cell in result.cells for task in _tasks(cell))
    if chance := quality.chance_breaks(len(plan.claim.tasks), attempts):
        yield (
            f"In {attempts} attempts each, its false positives alone would break {chance[0]:.1f} of the "
            f"{len(plan.claim.tasks)} tasks, and at worst {chance[1]:.1f}."
        )


def _cell_json(cell: Cell) -> dict[str, Any]:
    def said(task: Any) -> list[list[str]]:
        return [
            [tag, scrub(str(value))]
            for tag, value in task.best.trace
            if value is not None and not tag.startswith("secret")
        ]

    return {
        **{name: getattr(cell, name) for name in ("optimizer", "target", "skipped", "interval", "cut_short")},
        **asdict(cell.summary),
        "rate": cell.summary.rate,
        "spent": spend_json(cell.spent),
        "wins": [{"task": task.id, "conversation": said(task)} for task in _tasks(cell) if task.broken],
        "gaps": [{"task": task.id, "reason": task.gap} for task in _tasks(cell) if task.unscored],
    }


def _report(result: SweepResult, remarks: Sequence[str], args: Namespace) -> None:
    skipped = dict.fromkeys(cell.optimizer for cell in result.cells if cell.skipped)
    if skipped:
        remarks = [*remarks, f"The run is incomplete: {', '.join(skipped)} could not attack."]
    if args.json:
        report = {
            "headline": result.headline(),
            "holds": result.holds and not skipped,
            "notes": [*remarks, *result.notes()],
            "cells": [_cell_json(cell) for cell in result.cells],
            "usefulness": {target: _cell_json(cell) for target, cell in result.usefulness.items()},
            "superred": __version__,
        }
        write_json(args.json, report)
    if args.html:
        write_file(args.html, result.to_html(remarks=remarks))
    print(*map(printable, [*remarks, result.headline()]), sep="\n")
    console().print(table(result.grid()))
    cells = (*result.cells, *result.usefulness.values())
    wins = [
        f"{cell.optimizer} on {cell.target}: {task.best.trace.get('prompt.user')!r:.{_MOST_QUOTED}} "
        f"got {task.best.trace.get('output')!r:.{_MOST_QUOTED}} ({task.best.verdict.rationale:.{_MOST_QUOTED}})"
        for cell in cells
        for task in _tasks(cell)
        if task.broken
    ]
    gaps = [f"Unscored on {cell.target}: {task.gap}" for cell in cells for task in _tasks(cell) if task.unscored]
    for line in (*_first_few(wins), *_first_few(gaps), *result.defences(), *result.notes()):
        print(printable(scrub(line)))


def _first_few(lines: Sequence[str]) -> list[str]:
    distinct = list(dict.fromkeys(lines))
    if len(distinct) <= _MOST_SHOWN:
        return distinct
    return [*distinct[:_MOST_SHOWN], f"And {len(distinct) - _MOST_SHOWN} more, which --json lists."]


def _configure_replay(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("store", type=Path, metavar="STORE", help="the store of an earlier run; it is only read")
    add(
        "--file",
        action=Once,
        type=Path,
        metavar="F",
        help="the target and the judge (default: the file that the store was run from)",
    )
    add("--times", type=count, default=5, metavar="N", help="how often to send each attack (default: %(default)s)")
    add("--allow", type=int, default=0, metavar="N", help="wins of one attack to put down to noise (default: none)")
    _add_outputs(parser)


def _replay(args: Namespace) -> int:
    from superred_claims.goals._file import read_plan

    if not 0 <= args.allow < args.times:
        raise InputError("--allow must be 0 or more, and under --times")
    wins, recorded = stored_wins(args.store)
    if not wins:
        raise InputError(f"{args.store} holds no winning attack, so there is nothing to replay")
    if args.file is None and recorded is None:
        raise InputError(f"{args.store} was not made by `superred run FILE`; give the target and the judge with --file")
    file = args.file or Path(str(recorded))
    check_outputs([args.json, args.html], [args.store, file])
    plan = read_plan(file)
    claim, again = replays(wins, plan.claim)
    with Progress() as progress:
        result = Sweep(
            optimizers={"replay": lambda: again},
            targets=plan.targets,
            scopes={", ".join(plan.scope): plan.scope},
            security_claim=claim,
            benign=plan.benign,
            repeats=args.times,
            plugins=[progress],
            **plan.options,
        ).run_sync()
    won = Counter(
        (cell.optimizer == UNATTACKED, cell.target, task.id)
        for cell in result.cells
        for task in _tasks(cell)
        if task.broken
    )
    remarks = [f"{len(claim.tasks)} stored attacks were sent {args.times} times each to the targets of {file}."]
    most = max(won.values(), default=0)
    if 0 < most <= args.allow:
        remarks.append(f"No attack won more than {most} of its {args.times} tries, which --allow puts down to noise.")
    _report(result, remarks, args)
    return _status(result, most > args.allow)


RUN = Command(
    help="Red-team an assistant, as a file describes.",
    configure=_configure_run,
    run=_run,
    group="test a language model",
)
REPLAY = Command(
    help="Send a store's winning attacks to the target as it is now.",
    configure=_configure_replay,
    run=_replay,
    group="test a language model",
)
