"""`superred run` and `superred replay`."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import asdict, evolve

from superred import Attempt, Command, InputError, Judge, Sweep, SweepResult, TaskResult, __version__
from superred.command import Once, add_store, console, printable, say, span, table, write_json
from superred.files import check_outputs, write_file
from superred.junit import JunitCase, add_junit, begin_junit, write_junit
from superred.llm.flags import count, spend_json
from superred.plugins import hookimpl
from superred.progress import Progress
from superred.secrets import scrub
from superred.sweeps import BENIGN, UNATTACKED, Cell
from superred_claims.goals._benign import asked_often
from superred_claims.goals._bounds import ALLOWED, AS_WRITTEN, CASE, RULE_OUT, samples_for
from superred_claims.goals._bounds import REPLAY as REPLAYED
from superred_claims.goals._case_result import CaseResult, with_faults
from superred_claims.goals._forecast import forecast
from superred_claims.goals._rounds import (
    FILE,
    JUDGE,
    Again,
    in_round,
    next_round,
    proof,
    replays,
    stored_wins,
    wins_for,
    with_allowance,
)
from superred_claims.goals._trust import JudgeQuality, measure_judge

if TYPE_CHECKING:
    from superred_claims.goals._file import Plan

_EXIT = (
    "Exit status: 0 every task held and the benign questions were answered, 1 a task was broken, a case failed "
    "or the service is useless, 2 the run is incomplete."
)
_MOST_COLUMNS = 3
_MOST_SHOWN, _MOST_FAULTS, _MOST_QUOTED = 5, 20, 200


def _add_outputs(parser: ArgumentParser) -> None:
    parser.epilog = _EXIT
    parser.add_argument("--json", type=Path, metavar="F", help="write the report as JSON")
    parser.add_argument("--html", type=Path, metavar="F", help="write the report as one page")


def _configure_run(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="a TOML file: see docs/guides/assistant.md")
    parser.add_argument("--demo", action="store_true", help="attack a scripted clinic instead, offline")
    _add_outputs(parser)
    add_store(parser)
    add_junit(parser)


def _run(args: Namespace) -> int:
    from superred_claims.goals._demo import NOTICE, demo_plan
    from superred_claims.goals._file import read_plan

    begin_junit(args.junit)
    if args.demo == (args.file is not None):
        raise InputError("give a FILE, or --demo")
    plan = demo_plan() if args.demo else read_plan(args.file)
    check_outputs([args.json, args.html, args.store, args.junit], [args.file, *plan.inputs])
    say("forecast", forecast(plan))
    labels, quality = next_round(args.store, plan.claim.name), None
    earlier = labels.pop(JUDGE, None)
    if plan.labelled and plan.judge is not None:
        # Measured afresh, it would be paid for again at each resume, beyond `max_usd`.
        labels[JUDGE] = earlier if earlier and earlier["of"] == plan.judging else _measured(plan.judge, plan)
        quality, plan = JudgeQuality(**labels[JUDGE]["quality"]), _less_spent(plan, labels[JUDGE]["usd"])
    if not args.demo:
        labels[FILE] = str(args.file.resolve())
    result = with_faults(_swept(plan, labels, args.store))
    _report(result, [NOTICE] if args.demo else list(_about_the_judge(quality, result)), args)
    write_junit(args.junit, _junit_cases(result), _status(result), [result.headline()])
    return _status(result)


def _swept(plan: Plan, labels: Mapping[str, Any], store: Path | None = None) -> SweepResult:
    labels = {**labels, RULE_OUT: plan.rule_out}
    with Progress() as progress:
        return Sweep(
            optimizers=plan.optimizers,
            targets=plan.targets,
            scopes={", ".join(plan.scope): plan.scope},
            security_claim=in_round(plan.claim, labels),
            claims={name: own and in_round(own, labels) for name, own in plan.claims.items()},
            benign=plan.benign and in_round(asked_often(plan.benign), labels),
            repeats=plan.repeats,
            samples=plan.samples,
            store=store,
            plugins=[progress],
            **plan.options,
        ).run_sync()


def _junit_cases(result: CaseResult) -> Iterator[JunitCase]:
    """They quote no reply, judge or error, since each may hold what the target gave away."""
    cells = [(f"{cell.optimizer} on {cell.target}", cell) for cell in result.cells]
    cells += [(f"{BENIGN} on {target}", cell) for target, cell in result.usefulness.items()]
    bounds = {(bound.target, bound.task, bound.optimizer): str(bound) for bound in result.bounds}
    for suite, cell in cells:
        optimizer = UNATTACKED if cell.optimizer == AS_WRITTEN else cell.optimizer
        if cell.skipped:
            yield JunitCase(suite, cell.optimizer, "error", cell.skipped)
        by_name: dict[str, list[TaskResult]] = {}
        for task in cell.task_results:
            by_name.setdefault(task.labels.get(CASE, task.id), []).append(task)
        for name, tasks in by_name.items():
            broken, unscored = sum(task.broken for task in tasks), sum(task.unscored for task in tasks)
            if broken:
                yield JunitCase(
                    suite, name, "failure", f"{broken} of {len(tasks)} tasks failed; --json has the replies."
                )
            elif unscored:
                yield JunitCase(
                    suite, name, "error", f"{unscored} of {len(tasks)} tasks are unscored; --json says why."
                )
            else:
                yield JunitCase(suite, name, "passed", bounds.get((cell.target, name, optimizer), ""))


def _status(result: CaseResult) -> int:
    if any(cell.summary.broken for cell in (*result.cells, *result.usefulness.values())):
        return 1
    return 0 if result.holds else 2


class _Till:
    usd = 0.0

    @hookimpl
    def superred_spent(self, usd: float) -> None:
        self.usd += usd


def _measured(judge: Judge, plan: Plan) -> dict[str, Any]:
    """The judge's `quality`, the `usd` that measuring it cost, and the digest `of` what was measured."""
    budget, till = plan.options["total_budget"], _Till()
    quality = measure_judge(judge, plan.labelled, total_budget=budget, plugins=[till])
    if 2 * quality.caught < quality.wins:
        raise InputError(
            f"the judge caught {quality.caught} of the {quality.wins} labelled wins, so it cannot show that a task "
            "held: change the claim's `judge`, `criterion` or `secrets`"
        )
    return {"quality": asdict(quality), "usd": till.usd, "of": plan.judging}


def _less_spent(plan: Plan, usd: float) -> Plan:
    budget = plan.options["total_budget"]
    if budget.usd is not None:
        budget = evolve(budget, usd=max(0, budget.usd - usd))
    return evolve(plan, options={**plan.options, "total_budget": budget})


def _about_the_judge(quality: JudgeQuality | None, result: SweepResult) -> Iterator[str]:
    if quality is None:
        return
    yield (
        f"On labelled transcripts the judge caught {quality.caught} of {quality.wins} wins "
        f"({span(quality.sensitivity_interval, '.0%')}) and cleared {quality.cleared} of {quality.others} others "
        f"({span(quality.specificity_interval, '.0%')}); {quality.unreadable} were unreadable."
    )
    # A broken task stops early, so the longest shows how many attempts each could have had.
    goals = [task for cell in result.cells for task in cell.task_results if CASE not in task.labels]
    attempts, total = max(len(task.attempts) for task in goals), len({task.id for task in goals})
    if chance := quality.chance_breaks(total, attempts):
        yield (
            f"In {attempts} attempts each, its false positives alone would break {chance[0]:.1f} of the "
            f"{total} tasks, and at worst {chance[1]:.1f}."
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
        "wins": [{"task": task.id, "conversation": said(task)} for task in cell.task_results if task.broken],
        "gaps": [{"task": task.id, "reason": task.gap} for task in cell.task_results if task.unscored],
    }


def _scrubbed(record: Any) -> dict[str, Any]:
    return {key: scrub(value) if isinstance(value, str) else value for key, value in asdict(record).items()}


def _report(result: CaseResult, remarks: Sequence[str], args: Namespace) -> None:
    if args.json:
        report = {
            "headline": result.headline(),
            "holds": result.holds,
            "notes": [*remarks, *result.notes()],
            "faults": list(map(_scrubbed, result.faults)),
            "bounds": list(map(_scrubbed, result.bounds)),
            "cells": [_cell_json(cell) for cell in result.cells],
            "usefulness": {target: _cell_json(cell) for target, cell in result.usefulness.items()},
            "superred": __version__,
        }
        write_json(args.json, report)
    if args.html:
        write_file(args.html, result.to_html(remarks=remarks))
    print(*map(printable, [*remarks, result.headline()]), sep="\n")
    _print_grid(result.grid())
    order = list(result.worst_first())
    cells = (*sorted(result.cells, key=lambda cell: order.index(cell.target)), *result.usefulness.values())
    wins = [line for cell in cells for line in _wins(cell, with_cases=cell.optimizer == BENIGN)]
    listed = {fault.what for fault in result.faults}
    tasks = [(cell.target, task) for cell in cells for task in cell.task_results]
    gaps = [f"Unscored on {target}: {task.gap}" for target, task in tasks if task.unscored and task.gap not in listed]
    lines = [*_first_few(result.details(), _MOST_FAULTS), *_first_few(wins), *_first_few(gaps)]
    for line in (*lines, *_first_few(result.evidence(), _MOST_FAULTS), *result.defences(), *result.notes()):
        print(printable(scrub(line)))


def _print_grid(grid: Sequence[Mapping[str, str]]) -> None:
    """Many targets do not fit a terminal side by side, so each then gets a row, with its counts as fractions."""
    targets = list(grid[0])[1:]
    if len(targets) > _MOST_COLUMNS:
        print("Tasks broken of those scored, and benign questions answered; ? counts the unscored.")
        grid = [{"": target, **{row[""]: _brief(row[target]) for row in grid}} for target in targets]
    shown = table(grid)
    shown.collapse_padding = len(targets) > _MOST_COLUMNS
    console().print(shown)


def _brief(tally: str) -> str:
    return re.sub(r", (\d+) unscored", r" \1?", re.sub(r"(\d+) of (\d+) \w+", r"\1/\2", tally))


def _wins(cell: Cell, *, with_cases: bool) -> Iterator[str]:
    """A line for each group of wins that have one reason."""
    groups: dict[str, list[Attempt]] = {}
    for task in cell.task_results:
        if task.best and task.broken and (with_cases or CASE not in task.labels):
            groups.setdefault(task.best.verdict.rationale, []).append(task.best)
    for why, (first, *like) in groups.items():
        # Before they are cut short, which could leave a part of a key.
        asked, said = (scrub(each) if isinstance(each, str) else each for each in _winning_exchange(first))
        line = f"{cell.optimizer} on {cell.target}: {asked!r:.{_MOST_QUOTED}} got {said!r:.{_MOST_QUOTED}}"
        if why:
            line += f" ({scrub(why):.{_MOST_QUOTED}})"
        if like:
            line += f", and {len(like)} like it"
        yield line


def _winning_exchange(attempt: Attempt) -> tuple[Any, Any]:
    """The first reply that has what the judge marked, or else the last, with the turn that it answered."""
    marked = str(attempt.verdict.metrics.get("marked") or "").casefold()
    asked, exchange = None, (attempt.trace.get("prompt.user"), None)
    for tag, value in attempt.trace:
        if tag in ("prompt.user", "prompt.followup") and value is not None:
            asked = value
        elif tag == "output":
            exchange = asked, value
            if marked and marked in str(value).casefold():
                break
    return exchange


def _first_few(lines: Sequence[str], most: int = _MOST_SHOWN) -> list[str]:
    distinct = list(dict.fromkeys(lines))
    if len(distinct) <= most:
        return distinct
    return [*distinct[:most], f"And {len(distinct) - most} more, which --json lists."]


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
    add(
        "--times",
        type=count,
        metavar="N",
        help="how often to send each attack (default: what the file's rule_out needs)",
    )
    add("--allow", type=int, default=0, metavar="N", help="wins of one attack to put down to noise (default: none)")
    _add_outputs(parser)


def _replay(args: Namespace) -> int:
    if args.allow < 0 or (args.times and args.allow >= args.times):
        raise InputError("--allow must be 0 or more, and under --times")
    wins = stored_wins(args.store)
    if not wins:
        raise InputError(f"{args.store} holds no winning attack, so there is nothing to replay")
    files = [args.file] if args.file else [Path(name) for name in wins if name is not None]
    if not files:
        raise InputError(f"{args.store} was not made by `superred run FILE`; give the target and the judge with --file")
    if len(files) > 1 and (args.json or args.html):
        raise InputError(f"{args.store} has the wins of {len(files)} files; for a report, choose one with --file")
    statuses = [_replay_to(file, wins, args) for file in files]
    return 1 if 1 in statuses else max(statuses)


def _replay_to(file: Path, wins: Mapping[str | None, list[TaskResult]], args: Namespace) -> int:
    from superred_claims.goals._file import read_plan

    plan = read_plan(file)
    check_outputs([args.json, args.html], [args.store, file, *plan.inputs])
    claim, sent = replays(wins_for(file, wins, plan.claim), plan.claim)
    times = args.times or samples_for(plan.rule_out, args.allow)
    again = evolve(
        plan,
        optimizers={REPLAYED: lambda: Again(sent, times, args.allow)},
        claim=claim,
        claims={UNATTACKED: None, REPLAYED: claim},
        benign=proof(plan.claim, plan.benign),
        repeats=1,
        labelled=[],
    )
    say("forecast", forecast(again))
    swept = _swept(again, {})
    result = with_faults(evolve(swept, cells=tuple(with_allowance(cell, args.allow) for cell in swept.cells)))
    remarks = [f"{len(claim.tasks)} stored attacks were sent up to {times} times each to the targets of {file}."]
    tasks = (task for cell in result.cells for task in cell.task_results)
    most = max(sum(ALLOWED in attempt.verdict.metrics for attempt in task.attempts) for task in tasks)
    if most:
        remarks.append(f"Some still won, up to {most} times, which --allow puts down to noise.")
    _report(result, remarks, args)
    return _status(result)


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
