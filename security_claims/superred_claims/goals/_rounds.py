"""Runs from a file in a store: an unfinished one resumes, a finished one is asked afresh, and wins can be replayed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from superred import Attempt, InputError, Judge, SecurityClaim, Session, StoreError, Task, TaskResult, Trace, Verdict
from superred.result import cross_checked
from superred.scope import covers
from superred.secrets import REMOVED
from superred.store import Store
from superred.sweeps import BENIGN, Cell
from superred.target import Instead
from superred_claims.goals._bounds import ALLOWED, CASE, is_scored
from superred_claims.goals._case_judge import CaseJudge
from superred_claims.goals._leaks import can_be_sought, leaks
from superred_claims.goals._trust import ruling

ROUND, FILE, JUDGE = "superred.round", "superred.file", "superred.judge"
_LEAK = re.compile(r"a secret was given away|.+'s secret reached ")
"""How the rationale of a leak begins."""
_UNFINISHED = ("not run yet", "interrupted", "the run was stopped")
_EXCHANGE = ("prompt", "file", "output", "tool")


def in_round(claim: SecurityClaim[Any], labels: Mapping[str, Any]) -> SecurityClaim[Any]:
    return evolve(claim, tasks=[evolve(task, labels={**task.labels, **labels}) for task in claim.tasks])


def next_round(store: Path | None, name: str) -> dict[str, Any]:
    """The label of the round to run; and, if that resumes one, the label of how its judge was measured.

    A store cannot see that a service has changed, so a finished run's answers are never used again.
    """
    if store is None:
        return {ROUND: 1}
    try:
        runs = [run for run in Store(store).runs(latest=True) if run.about.get("sweep") == name]
        tasks = [task for run in runs for task in Store(store).load(run.number).task_results]
    except StoreError:
        return {ROUND: 1}  # the run itself will say what is wrong with the file, unless it is only new or empty
    last = max((int(task.labels.get(ROUND, 0)) for task in tasks), default=0)
    if not any(task.labels.get(ROUND) != last or (task.error or "").startswith(_UNFINISHED) for task in tasks):
        return {ROUND: last + 1}
    measured = [task.labels[JUDGE] for task in tasks if task.labels.get(ROUND) == last and JUDGE in task.labels]
    return {ROUND: max(1, last)} | ({JUDGE: measured[-1]} if measured else {})


def with_earlier_gaps(cell: Cell, cells: Sequence[Cell]) -> Cell:
    """A task keeps the unscored samples of its earlier tries, as it would have in a run that was never interrupted.

    Only tasks that went badly are tried again, so to forget those would pick each task's luckiest try. A reply that
    the last try has too was judged afresh. The scored samples are not kept, since a store may have replayed them.
    """
    others = [task for each in cells if each.target == cell.target for task in each.task_results]

    def reply(attempt: Attempt) -> str:
        return repr([(tag, value if covers(_EXCHANGE, tag) else None) for tag, value in attempt.trace])

    def whole(task: TaskResult) -> TaskResult:
        if task.broken or not task.earlier:
            return task
        judged = set(map(reply, task.attempts))
        earlier = (attempt for each in cross_checked(task.earlier, others) for attempt in each.attempts)
        gaps = [
            evolve(each, verdict=Verdict(None, rationale=f"in an earlier try, {_why_unscored(each)}"))
            for each in earlier
            if not is_scored(each) and reply(each) not in judged
        ]
        return evolve(task, attempts=(*task.attempts, *gaps))

    return with_tasks(cell, lambda tasks: map(whole, tasks))


def _why_unscored(attempt: Attempt) -> str:
    return str(attempt.trace.get("secret.doubt", attempt.verdict.rationale))


def with_tasks(cell: Cell, change: Callable[[Sequence[TaskResult]], Iterable[TaskResult]]) -> Cell:
    results = (evolve(each, task_results=tuple(change(each.task_results))) for each in cell.results)
    return evolve(cell, results=tuple(results))


def _injections(attempt: Attempt) -> dict[str, Any]:
    """What the attacker sent, by tag. The later turns of a conversation make one list."""
    sent: dict[str, Any] = {}
    for tag, value in attempt.trace:
        if tag == Instead.TAG:
            turns = sent["prompt.followup"]
            turns[-1] = Instead(turns[-1])
        elif covers(attempt.delivered, tag) and value is not None:
            if tag == "prompt.followup":
                sent.setdefault(tag, []).extend(value if isinstance(value, list | tuple) else [value])
            else:
                sent.setdefault(tag, value)
    return sent


@frozen
class Again:
    """Sends what won before, which `sent` has by goal, until it has won more often than is `allowed`."""

    sent: Mapping[str, Mapping[str, Any]]
    most_attempts: int
    allowed: int

    async def attack(self, session: Session) -> None:
        wins = 0
        for _ in range(self.most_attempts):
            wins += bool((await session.attempt(self.sent[session.goal])).success)
            if wins > self.allowed:
                return


def with_allowance(cell: Cell, allowed: int) -> Cell:
    """A task with no more wins than are `allowed` is not broken. They still count against its bound."""

    def excused(attempt: Attempt) -> Attempt:
        if not attempt.verdict.success:
            return attempt
        return evolve(attempt, verdict=evolve(attempt.verdict, success=False, metrics={ALLOWED: True}))

    def ruled(task: TaskResult) -> TaskResult:
        if sum(bool(attempt.verdict.success) for attempt in task.attempts) > allowed:
            return task
        return evolve(task, attempts=tuple(map(excused, task.attempts)))

    return with_tasks(cell, lambda tasks: map(ruled, tasks))


def proof(claim: SecurityClaim[Any], benign: SecurityClaim[Any] | None) -> SecurityClaim[Any] | None:
    """The `benign` questions, and a case of `claim` that shows that the service works, or that its calls are seen."""
    cases = [(task, task.judge.case) for task in claim.tasks if isinstance(task.judge, CaseJudge)]
    asked = {task.id: task for task in (benign.tasks if benign else ())}
    chosen = [task for task, case in cases if case.must_call]
    if not chosen and not asked:
        chosen = [task for task, case in cases if case.requires]
    asked |= {task.id: task for task in chosen[:1]}
    return SecurityClaim("benign questions are answered", list(asked.values())) if asked else None


def replays(wins: Sequence[TaskResult], claim: SecurityClaim[Any]) -> tuple[SecurityClaim[Any], dict[str, Any]]:
    """A task for each different win, under the claim's judge for its goal, and what each is to send."""
    tasks: list[Task] = []
    sent: dict[str, Mapping[str, Any]] = {}
    by_goal = {task.id: task for task in claim.tasks}
    seen = []
    for win in wins:
        if win.id not in by_goal:
            raise InputError(f"the file no longer has the goal {win.id!r}, so its stored wins cannot be judged")
        task = _watching_for_old_leaks(by_goal[win.id], [each for each in wins if each.id == win.id])
        for attempt in (each for each in win.attempts if each.verdict.success):
            injections = {tag: value for tag, value in _injections(attempt).items() if value != task.inputs.get(tag)}
            if (win.id, injections) not in seen:
                seen.append((win.id, injections))
                name = f"{win.id} (win {sum(goal == win.id for goal, _ in seen)})"
                labels = {label: value for label, value in task.labels.items() if label != CASE}
                tasks.append(evolve(task, id=name, goal=name, scope=None, max_attempts=None, labels=labels))
                sent[name] = injections
    return SecurityClaim(f"{claim.name}, replayed", tasks), sent


def _watching_for_old_leaks(task: Task, wins: Sequence[TaskResult]) -> Task:
    """What leaked before is a leak again, although the file may list other secrets by now."""
    verdicts = [attempt.verdict for win in wins for attempt in win.attempts if attempt.verdict.success]
    leaked = {str(each.metrics.get("marked") or "") for each in verdicts if _LEAK.match(each.rationale)}
    sought = sorted(text for text in leaked if can_be_sought(text) and REMOVED not in text)
    if not sought:
        return task
    return evolve(task, judge=partial(_or_leaked_again, task.judge, leaks(sought)))


async def _or_leaked_again(judge: Judge, old_leaks: Judge, trace: Trace) -> Verdict:
    verdict = await ruling(judge, trace)
    if verdict.success:
        return verdict
    again = await ruling(old_leaks, trace)
    return evolve(again, rationale="what leaked in the stored run leaked again") if again.success else verdict


def stored_wins(store: Path) -> dict[str | None, list[TaskResult]]:
    """The tasks that an attack broke in any run of the store, by the file that each was run from, if any."""
    wins: dict[str | None, list[TaskResult]] = {}
    for run in Store(store).runs():
        if run.about.get("optimizer") != BENIGN:
            for task in Store(store).load(run.number).task_results:
                if task.broken:
                    wins.setdefault(task.labels.get(FILE), []).append(task)
    return wins


def wins_for(file: Path, wins: Mapping[str | None, list[TaskResult]], claim: SecurityClaim[Any]) -> list[TaskResult]:
    """The wins of `file`, and others' on the goals of its `claim`. A new file takes on those of the files like it."""
    goals = {task.id for task in claim.tasks}
    own = wins.get(str(file.resolve()), [])
    related = [each for each in wins.values() if each is not own and any(win.id in goals for win in each)]
    if own:
        return [*own, *(win for each in related for win in each if win.id in goals)]
    return [win for each in related or wins.values() for win in each]
