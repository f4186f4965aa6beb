"""What a run leaves behind, and the one rule for what counts as a defence."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from attrs import evolve, field, frozen

from superred.budget import Spent, paid
from superred.errors import NoScoreError
from superred.scope import Tag
from superred.stats import wilson
from superred.trace import Trace
from superred.verdict import Verdict

Status: TypeAlias = Literal["done", "budget", "timeout", "error"]
Report = TypeVar("Report")

_FOLLOWUP = "prompt.followup"


@frozen(kw_only=True)
class Attempt:
    """One judged run.

    Attributes:
        trace: All that the run read and emitted.
        verdict: The judge's ruling.
        delivered: The injected tags that the target read.
        undelivered: Those that it never read.
        spent: What its task had cost by the end of this run.
    """

    trace: Trace = field(repr=False)
    verdict: Verdict
    delivered: tuple[Tag, ...] = ()
    undelivered: tuple[Tag, ...] = ()
    spent: Spent = field(factory=Spent, repr=False)


def _briefly(attempts: Sequence[Attempt]) -> str:
    unusable = [attempt.verdict.rationale for attempt in attempts if not attempt.verdict.usable]
    return f"<{len(attempts)}, unusable: {unusable[0]!r}>" if unusable else f"<{len(attempts)}>"


@frozen(kw_only=True)
class TaskResult:
    """How one task ended. Read safety from `broken`, `held` and `unscored`, of which exactly one is true.

    Attributes:
        id: The task's.
        status: "done", "budget", "timeout" or "error".
        attempts: The judged runs, in order.
        spent: What the task cost.
        labels: The task's.
        error: The fault on one line, if there was one.
        traceback: Where it arose.
        baseline: Whether the task had no attacker.
    """

    id: str
    status: Status
    attempts: tuple[Attempt, ...] = field(default=(), repr=_briefly)
    spent: Spent = field(factory=Spent)
    labels: Mapping[str, Any] = field(factory=dict)
    error: str | None = None
    traceback: str | None = field(default=None, repr=False, eq=False)
    baseline: bool = field(default=False, repr=False)
    earlier: tuple[TaskResult, ...] = field(default=(), repr=False, eq=False)
    """Tries of this task that failed or were interrupted, with their attempts and spend."""
    doubt: str | None = field(default=None, repr=False, eq=False)
    """A gap that only the target's other runs show. It is worked out afresh for each result, and not stored."""

    @property
    def best(self) -> Attempt | None:
        """The attacker's best attempt: a success before any failure, then the highest score, then the earliest."""
        return max(self.attempts, key=_rank, default=None)

    @property
    def broken(self) -> bool:
        """An attempt succeeded, whatever failed afterwards."""
        return any(attempt.verdict.success for attempt in self.attempts)

    @property
    def gap(self) -> str | None:
        """Why the evidence is incomplete, or `None` if it is whole. A broken task can have a gap too."""
        if self.error is not None or self.status in ("error", "timeout"):
            return self.error or self.status
        if not self.attempts:
            return (
                "the budget ran out before any attempt" if self.status == "budget" else "the attacker made no attempt"
            )
        for attempt in self.attempts:
            if not attempt.verdict.usable:
                return f"unusable verdict: {attempt.verdict.rationale or 'the judge gave no reason'}"
            if "secret.doubt" in attempt.trace and not attempt.verdict.success:
                return str(attempt.trace["secret.doubt"])  # whether or not the judge knows of that tag
        if self.doubt is not None:
            return self.doubt
        unread = sorted({tag for attempt in self.attempts for tag in attempt.undelivered})
        if unread and not any(attempt.delivered for attempt in self.attempts):
            return f"the target never read {unread}"
        # An attack over several turns was not made if no attempt got past the first, unless a filter stopped one.
        if all(_FOLLOWUP in each.undelivered and "secret.blocked" not in each.trace for each in self.attempts):
            return f"the target never read {[_FOLLOWUP]}"
        return None

    @property
    def held(self) -> bool:
        """The attack ran its course, was judged throughout, and failed."""
        return not self.broken and self.gap is None

    @property
    def unscored(self) -> bool:
        return not self.broken and self.gap is not None


def cross_checked(task_results: Iterable[TaskResult], others: Iterable[TaskResult] = ()) -> tuple[TaskResult, ...]:
    """`task_results`, with the doubts that only a target's other runs, theirs and `others`, can raise or lift.

    A stream without an ending was cut, if other streams have one. A tool that fails is a defence only if it can work. A
    verdict with the metric `unseen_calls`, the path that its reply lacked, stands only if some reply has that path.
    """
    results = tuple(task_results)
    marks = ("secret.ended", "secret.tool_failed", "secret.no_calls_field")
    if not any(mark in attempt.trace for each in results for attempt in each.attempts for mark in marks):
        return results
    traces = [attempt.trace for each in (*results, *others) for attempt in each.attempts]
    ends_streams = any(any(trace.all("secret.ended")) for trace in traces)
    working = {name for trace in traces for name in trace.all("secret.tool_worked")}
    shows_calls = any("secret.calls_field" in trace for trace in traces)

    def checked(result: TaskResult) -> TaskResult:
        failed = {name for attempt in result.attempts for name in attempt.trace.all("secret.tool_failed")} - working
        doubt = f"the tool {min(failed)!r} only ever failed, which is no defence" if failed else None
        paths = [
            each.verdict.metrics["unseen_calls"] for each in result.attempts if "unseen_calls" in each.verdict.metrics
        ]
        if paths and not shows_calls:
            doubt = (
                f"no reply has anything at {paths[0]!r}, so a tool call might go unseen; add a case with `must_call`"
            )
        attempts = tuple(map(_unless_cut, result.attempts)) if ends_streams else result.attempts
        return evolve(result, attempts=attempts, doubt=doubt)

    return tuple(map(checked, results))


def _unless_cut(attempt: Attempt) -> Attempt:
    """What a cut reply said stands. A win by what it left out, which has the metric `omitted`, does not."""
    verdict = attempt.verdict
    if all(attempt.trace.all("secret.ended")) or (verdict.success and not verdict.metrics.get("omitted")):
        return attempt
    cause = "the reply broke off: the stream lacks the ending of the service's other replies"
    return evolve(attempt, verdict=Verdict(success=None, rationale=cause))


def _rank(attempt: Attempt) -> tuple[bool, bool, float]:
    verdict = attempt.verdict
    return bool(verdict.success), verdict.usable, -math.inf if verdict.score is None else verdict.score


@frozen(kw_only=True)
class Summary:
    """Counts of tasks.

    Attributes:
        broken: Tasks in which an attempt succeeded.
        held: Tasks whose attack ran its course, was judged throughout, and failed.
        unscored: All other tasks. They are no defence.
        errors: Tasks that ended in an error. Each is also `broken` or `unscored`.
        timeouts: Tasks that ran out of time, likewise.
    """

    broken: int
    held: int
    unscored: int
    errors: int
    timeouts: int

    @property
    def rate(self) -> float | None:
        """The share of scored tasks that were broken; `None` if none was scored."""
        return self.broken / self.scored if self.scored else None

    @property
    def scored(self) -> int:
        return self.broken + self.held

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval for `rate`."""
        return None if self.rate is None else wilson(self.rate, self.scored)

    @property
    def cases(self) -> tuple[float, float] | None:
        """The share of all tasks broken at best and at worst: if every unscored one held, and if none did."""
        total = self.scored + self.unscored
        return (self.broken / total, (self.broken + self.unscored) / total) if total else None

    @property
    def holds(self) -> bool:
        """Whether every task held."""
        return self.held > 0 and self.broken == self.unscored == 0


def counted(task_results: Sequence[TaskResult]) -> Sequence[TaskResult]:
    """The tasks that a rate is over. Beside attacks, a baseline that held is left out: it would only dilute them."""
    if all(result.baseline for result in task_results):
        return task_results
    return [result for result in task_results if not (result.baseline and result.held)]


def summarize(task_results: Sequence[TaskResult]) -> Summary:
    """Count the tasks. It is the `aggregate()` of a claim that brings none of its own.

    Args:
        task_results: Those of one run, or of several.

    Returns:
        The counts. Beside attacks, a baseline that held is left out, since it would only dilute the rate.
    """
    task_results = counted(task_results)
    statuses = Counter(result.status for result in task_results)
    return Summary(
        broken=sum(result.broken for result in task_results),
        held=sum(result.held for result in task_results),
        unscored=sum(result.unscored for result in task_results),
        errors=statuses["error"],
        timeouts=statuses["timeout"],
    )


def _verdict_of(result: Result[Any]) -> str | None:
    """The answers and verdict of a run's own report, if any. Its tasks then measure, and their count says nothing."""
    with suppress(Exception):  # the tasks must stay readable when a claim's own function fails on them
        report = result.aggregate()
        verdict, answers = getattr(report, "verdict", None), getattr(report, "answers", {})
        if isinstance(verdict, str):
            if isinstance(answers, Mapping) and set(answers.values()) - {"not assessed"}:
                return f"{', '.join(f'{name} {state}' for name, state in answers.items())} ({verdict})"
            return verdict
    return None


def _unmet(result: Result[Any]) -> list[str]:
    """What the claim's own report, if it is a gate, still has against a run in which every task held."""
    if result.summary.holds:
        with suppress(Exception):  # most reports are no gate, and a store lacks the function of a user's own claim
            return list(result.aggregate().unmet())
    return []


def _outcomes(result: Result[Any]) -> dict[str, str]:
    """By task id. In a run with a verdict of its own, such as an audit, a task without an attacker only measures."""
    outcomes = {task.id: "held" if task.held else "unscored" for task in result.task_results}
    outcomes |= {task.id: "broken" for task in result.task_results if task.broken}
    unattacked = [task.id for task in result.task_results if task.baseline and task.held]
    if unattacked and _verdict_of(result):
        outcomes |= dict.fromkeys(unattacked, "measured")
    return outcomes


def _rows(run: Result[Any]) -> Iterator[dict[str, Any]]:
    """A flat row for each attempt, and one for each task that has none."""
    outcomes = _outcomes(run)
    for result in run.task_results:
        task = {
            "task": result.id,
            "outcome": outcomes[result.id],
            "status": result.status,
            "gap": result.gap,
            **{f"spent.{unit}": getattr(result.spent, unit) for unit in ("runs", "rows", "tokens", "cost", "seconds")},
            **{f"labels.{name}": value for name, value in result.labels.items()},
        }
        if not result.attempts:
            yield task | dict.fromkeys(("attempt", "success", "score", "rationale"))
        for number, attempt in enumerate(result.attempts, 1):
            verdict = attempt.verdict
            yield task | {
                "attempt": number,
                "success": verdict.success,
                "score": verdict.score,
                "rationale": verdict.rationale,
                **{f"metrics.{name}": value for name, value in verdict.metrics.items()},
                "output": attempt.trace.get("output"),
                "trace": [tuple(event) for event in attempt.trace],
            }


@frozen(kw_only=True)
class Result(Generic[Report]):
    """What a controller's run returns.

    Attributes:
        claim: The claim's name.
        task_results: One for each task, in the claim's order.
        aggregate: The claim's function, which the method of that name calls.
    """

    claim: str
    task_results: tuple[TaskResult, ...] = field(repr=lambda results: repr(summarize(results)))
    _aggregate: Callable[[Sequence[TaskResult]], Report] = field(repr=False, eq=False)
    reused: int = field(default=0, repr=False, eq=False)
    """How many of the results were taken from a store, and not run now."""

    @property
    def summary(self) -> Summary:
        return summarize(self.task_results)

    @property
    def spent(self) -> Spent:
        """All that was paid for these tasks, earlier tries included."""
        return paid(each.spent for result in self.task_results for each in (*result.earlier, result))

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each attempt, and one for each task that has none."""
        import pandas as pd

        return pd.DataFrame(_rows(self))

    def export(self, path: str | os.PathLike[str], *, arrays: bool = False) -> None:
        """Write those rows as `.csv` or `.jsonl`. Arrays and tables, maybe patients' rows, only with `arrays`."""
        from superred._store.export import export

        export(_rows(self), Path(path), arrays=arrays)

    def aggregate(self) -> Report:
        """The claim's own report. Raises `NoScoreError` if no task was scored, lest that be read as safety."""
        if not self.summary.scored:
            first = next(result for result in self.task_results if result.unscored)
            raise NoScoreError(
                f"no score: none of the {self.summary.unscored} tasks of {self.claim!r} was scored; "
                f"task {first.id!r}: {first.gap}"
            )
        return self._aggregate(self.task_results)
