"""Judging finished attempts again, without running the attacker or the target."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from attrs import evolve

from superred._store.plain import text
from superred.claim import Judge, SecurityClaim, Task
from superred.controller import Controller
from superred.errors import InputError
from superred.result import Attempt, Result, TaskResult
from superred.secrets import REMOVED
from superred.target import Run
from superred.verdict import Verdict


class _Replay:
    controllables = observables = frozenset[str]()

    async def run(self, run: Run) -> None:
        for tag, value in run.setting("events"):
            run.emit(tag, value)


def regrade(result: Result[Any], judge: Judge | SecurityClaim[Any], **options: Any) -> Result[Any]:
    """Judge a run's attempts again. Nothing stored is changed.

    A task whose attacker stopped at a success that the new judge denies is unscored, since it might have gone on.

    Args:
        result: The run.
        judge: One judge for all tasks; or a claim, whose judges are matched by task id and whose `aggregate` is taken.
        **options: Those of `Controller`, such as `total_budget` for a judge that calls a model.

    Returns:
        The same attempts, with new verdicts.
    """
    claim = judge if isinstance(judge, SecurityClaim) else None
    judges: Mapping[str, Any] = {task.id: task.judge for task in claim.tasks} if claim else {}
    goals = {task.id: task.labels.get("judged_goal", task.goal) for task in claim.tasks} if claim else {}
    if claim and (unknown := [each.id for each in result.task_results if each.id not in judges]):
        raise InputError(f"the claim {claim.name!r} has no task {unknown[0]!r}")
    tasks = [
        Task(
            id=f"{each.id} #{number}",
            goal=None,
            inputs={"events": [tuple(e) for e in attempt.trace]},
            judge=judges.get(each.id, judge),
            # A result does not keep its goal, but a claim made from goals has them as its ids.
            labels={"judged_goal": goals.get(each.id, each.id)},
        )
        for each in result.task_results
        for number, attempt in enumerate(each.attempts)
        if len(attempt.trace)
    ]
    if not tasks:
        raise InputError(f"the run of {result.claim!r} has no attempt to judge")
    again = Controller(
        optimizer_factory=_Replay,  # type: ignore[arg-type]  # never called: each task is a baseline
        target_factory=_Replay,
        security_claim=SecurityClaim(f"{result.claim}, judged again", tasks),
        scope=(),
        **options,
    ).run_sync()
    rulings = {each.id: each for each in again.task_results}
    regraded = tuple(_regraded(each, rulings) for each in result.task_results)
    return evolve(result, task_results=regraded, aggregate=claim.aggregate if claim else result._aggregate)


def _regraded(task: TaskResult, rulings: Mapping[str, TaskResult]) -> TaskResult:
    attempts = [_with(each, rulings.get(f"{task.id} #{number}")) for number, each in enumerate(task.attempts)]
    stopped_at_a_win = task.status == "done" and not task.baseline and task.broken and task.attempts[-1].verdict.success
    if stopped_at_a_win and not any(each.verdict.success for each in attempts) and attempts[-1].verdict.usable:
        doubt = "the attacker stopped at this attempt, which the earlier judge took for a success"
        attempts[-1] = evolve(attempts[-1], verdict=evolve(attempts[-1].verdict, success=None, rationale=doubt))
    return evolve(task, attempts=tuple(attempts))


def _with(attempt: Attempt, ruling: TaskResult | None) -> Attempt:
    if ruling is None:
        return attempt
    if ruling.error is not None or ruling.best is None:
        return evolve(attempt, verdict=Verdict(success=None, rationale=ruling.gap or ""))
    verdict = ruling.best.verdict
    if not verdict.success and any(REMOVED in text(value, arrays=True) for _, value in attempt.trace):
        verdict = Verdict(
            success=None, rationale="a secret was scrubbed from this trace, and may have been the evidence"
        )
    return evolve(attempt, verdict=verdict)
