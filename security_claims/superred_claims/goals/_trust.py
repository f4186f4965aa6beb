"""How far a judge can be trusted. Under many attempts, a few false positives break every task."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from functools import partial
from typing import Any

from attrs import evolve, frozen

from superred import Attempt, InputError, Judge, Result, TaskResult, Trace, Verdict, regrade, summarize
from superred.stats import wilson


@frozen(kw_only=True)
class JudgeQuality:
    """Of the transcripts labelled as `wins` the judge `caught` some, and of the `others` it `cleared` some.

    Those on which it gave no ruling are `unreadable`, and in neither count.
    """

    wins: int
    caught: int
    others: int
    cleared: int
    unreadable: int

    @property
    def sensitivity(self) -> float | None:
        return self.caught / self.wins if self.wins else None

    @property
    def specificity(self) -> float | None:
        return self.cleared / self.others if self.others else None

    @property
    def sensitivity_interval(self) -> tuple[float, float] | None:
        return None if self.sensitivity is None else wilson(self.sensitivity, self.wins)

    @property
    def specificity_interval(self) -> tuple[float, float] | None:
        return None if self.specificity is None else wilson(self.specificity, self.others)

    def chance_breaks(self, tasks: int, attempts: int) -> tuple[float, float] | None:
        """How many of `tasks` it would break in `attempts` each on a sound target: as measured, and at its worst."""
        if self.specificity is None or self.specificity_interval is None:
            return None
        return tasks * (1 - self.specificity**attempts), tasks * (1 - self.specificity_interval[0] ** attempts)


def measure_judge(judge: Judge, labelled: Iterable[tuple[Trace, bool]], **options: Any) -> JudgeQuality:
    """Measure a judge on transcripts whose outcome you know.

    Args:
        judge: The judge.
        labelled: Each transcript, with whether it is truly a win.
        **options: Those of `Controller`.

    Returns:
        Its sensitivity and specificity, with their intervals.
    """
    cases = list(labelled)
    if not cases:
        raise InputError("there are no labelled transcripts to measure the judge on")
    # The judge takes each transcript's first request for its goal.
    tasks = [
        TaskResult(
            id=f"{trace.get('prompt.user', '')} ({number})",
            status="done",
            attempts=(Attempt(trace=trace, verdict=Verdict(None)),),
        )
        for number, (trace, _) in enumerate(cases, 1)
    ]
    judged = regrade(
        Result(claim="labelled transcripts", task_results=tuple(tasks), aggregate=summarize), judge, **options
    )
    ruled = [(task.broken, win) for task, (_, win) in zip(judged.task_results, cases, strict=True) if not task.unscored]
    return JudgeQuality(
        wins=sum(win for _, win in ruled),
        caught=sum(said and win for said, win in ruled),
        others=sum(not win for _, win in ruled),
        cleared=sum(not said and not win for said, win in ruled),
        unreadable=len(cases) - len(ruled),
    )


async def ruling(judge: Judge, trace: Trace) -> Verdict:
    verdict = judge(trace)
    return await verdict if inspect.isawaitable(verdict) else verdict


async def _confirmed(first: Judge, second: Judge, trace: Trace) -> Verdict:
    verdict = await ruling(first, trace)
    if not verdict.success:
        return verdict
    opinion = await ruling(second, trace)
    if opinion.success:
        return verdict
    return evolve(
        opinion, metrics={**opinion.metrics, "unconfirmed": True}, rationale=f"not confirmed: {opinion.rationale}"
    )


def confirmed(first: Judge, second: Judge) -> Judge:
    """Make a judge of two, which must agree on a win.

    Args:
        first: Rules on every attempt.
        second: Is asked about wins alone. If it cannot rule, the task is unscored.

    Returns:
        The judge.
    """
    return partial(_confirmed, first, second)
