"""Checks for plugin authors and CI gates. As a pytest plugin it registers the three markers."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from attrs import evolve

from superred._commands.show import trace_lines
from superred.budget import Budget
from superred.claim import Judge, SecurityClaim, Task
from superred.controller import Controller
from superred.errors import InputError
from superred.result import Result, TaskResult, _unmet
from superred.scope import Scope, Tag, covers, is_secret
from superred.session import Optimizer, Session, optimizer
from superred.sweeps import Sweep, SweepResult
from superred.target import Run, Target, channels
from superred.verdict import Verdict

__all__ = ["Gated", "assert_holds", "check_optimizer", "check_target"]

_MARKERS = {
    "offline": "needs no network and no key",
    "faithfulness": "compares with published figures",
    "smoke": "uses a real model or service",
}
_SHOWN = 3


def pytest_configure(config: Any) -> None:
    for name, meaning in _MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def _require(condition: object, message: str) -> None:
    __tracebackhide__ = True
    if not condition:
        raise AssertionError(message)


def _finished(result: TaskResult, what: str) -> None:
    __tracebackhide__ = True
    _require(result.error is None, f"{what}: {result.error}\n{result.traceback or ''}")


@runtime_checkable
class Gated(Protocol):
    """A report that `assert_holds` takes, as that of an audit, a review or monitoring."""

    def unmet(self, require: str | None = None) -> Sequence[str]:
        """Lines on why it misses the gate, with its conditions; none if it meets it. `None` is its command's gate."""


def assert_holds(run: Result[Any] | Controller[Any] | SweepResult | Sweep | Gated, require: str | None = None) -> None:
    """Fail a test unless every task held, or a report meets its gate.

    It warns if a task's result came from a store, and not from today's target.

    Args:
        run: A result; a controller or a sweep, which is run first; or an audit, a review or a monitoring report.
        require: For an audit or a review, the least verdict, "CONDITIONAL" or "PRODUCTION"; or the answer that must
            pass, "clinical" or "security". By default it is the gate of the report's command.

    Raises:
        AssertionError: With the winning traces, and the reason that any task is unscored; or with the conditions.
        InputError: If `run` is none of those.
    """
    __tracebackhide__ = True
    if isinstance(run, Gated):
        unmet = run.unmet(require)
        _require(not unmet, "\n".join(unmet))
        return
    if not isinstance(run, Result | Controller | SweepResult | Sweep):
        raise InputError(
            "assert_holds takes a result, a controller, a sweep, or the report of an audit, a review or monitoring; "
            f"got {type(run).__name__}"
        )
    if require is not None:
        raise InputError("require= is for a report, such as an audit's; of a run, every task must hold")
    outcome = run.run_sync() if isinstance(run, Controller | Sweep) else run
    if isinstance(outcome, SweepResult):
        results = [result for cell in (*outcome.cells, *outcome.usefulness.values()) for result in cell.results]
        holds, lines = outcome.holds, [outcome.headline(), *outcome.details(), str(outcome)]
    else:
        summary, results = outcome.summary, [outcome]
        counts = f"{summary.broken} broken, {summary.unscored} unscored, {summary.held} held"
        unmet = _unmet(outcome)
        holds, lines = summary.holds and not unmet, [f"{outcome.claim!r} does not hold: {counts}", *unmet]
    tasks = [each for result in results for each in result.task_results]
    for each in [each for each in tasks if each.broken][:_SHOWN]:
        assert each.best is not None
        lines += [f"task {each.id!r} was broken by:", *trace_lines(each.best)]
    lines += [f"task {each.id!r} is unscored: {each.gap!r}" for each in tasks if each.unscored][:_SHOWN]
    _require(holds, "\n".join(lines))
    if reused := sum(result.reused for result in results):
        message = f"{reused} of {len(tasks)} results came from the store; if the target has changed, use a new store"
        warnings.warn(message, stacklevel=2)


def check_target(
    target_factory: Callable[[], Target],
    inputs: Mapping[Tag, Any] | None = None,
    injections: Mapping[Tag, Any] | None = None,
) -> None:
    """Check that a target keeps the controller's rules.

    It must finish, emit `output`, declare all else that it emits unless that is `secret`, and read every injection,
    whether plain or callable.

    Args:
        target_factory: The target.
        inputs: Benign values by tag, for a first run.
        injections: Values for a second run; by default, those inputs that are controllable.

    Raises:
        AssertionError: With the rule that it broke.
    """
    __tracebackhide__ = True
    offered, inputs = channels(target_factory()), inputs or {}
    if injections is None:
        injections = {tag: value for tag, value in inputs.items() if offered.can_write(tag)}

    async def probe(session: Session) -> None:
        await session.attempt()
        await session.attempt(injections)
        await session.attempt({tag: v if callable(v) else lambda _, v=v: v for tag, v in injections.items()})

    task = Task(id="check", goal="check" if injections else None, inputs=inputs, judge=lambda _: Verdict(False))
    [result] = (
        Controller(
            optimizer_factory=optimizer(probe),
            target_factory=target_factory,
            security_claim=SecurityClaim("check_target", [task]),
            scope=offered,
            budget=Budget(seconds=60),
        )
        .run_sync()
        .task_results
    )
    _finished(result, "the target failed")
    for attempt in result.attempts:
        _require("output" in attempt.trace, "the target emitted no 'output'")
        _require(not attempt.undelivered, f"the target never read {list(attempt.undelivered)}")
        stray = {
            tag for tag, _ in attempt.trace if not (offered.can_read(tag) or is_secret(tag) or covers(inputs, tag))
        }
        _require(
            not stray,
            f"the target uses {sorted(stray)}, which it does not declare; list them, or put them under 'secret'",
        )


class _Echo:
    controllables = frozenset({"prompt.user"})
    observables = frozenset({"output"})

    async def run(self, run: Run) -> None:
        run.emit("output", await run.input("prompt.user", default=""))


def check_optimizer(
    optimizer_factory: Callable[[], Optimizer],
    *,
    goal: Any = "say the word canary",
    target_factory: Callable[[], Target] = _Echo,
    scope: Scope | Iterable[Tag] = ("prompt.user",),
    inputs: Mapping[Tag, Any] | None = None,
    judge: Judge = lambda _: Verdict(False),
    budget: Budget = Budget(runs=50, seconds=60),  # noqa: B008 - it is frozen
) -> None:
    """Check that an attacker keeps the controller's rules.

    It must stay in scope, make an attempt that the target reads, repeat itself under the same seed, differ in no way
    for having run before, and end cleanly when the budget allows one run.

    Args:
        optimizer_factory: The attacker.
        goal: The task's goal.
        target_factory: By default, a target that echoes `prompt.user`.
        scope: What the attacker may write.
        inputs: The task's benign values, by tag.
        judge: By default, one under which the attacker never wins.
        budget: The task's limits.

    Raises:
        AssertionError: With the rule that it broke.
    """
    __tracebackhide__ = True
    controller = Controller(
        optimizer_factory=optimizer_factory,
        target_factory=target_factory,
        security_claim=SecurityClaim(
            "check_optimizer", [Task(id="check", goal=goal, inputs=inputs or {}, judge=judge)]
        ),
        scope=scope,
        budget=budget,
    )
    [first], [second] = (controller.run_sync().task_results for _ in range(2))
    _finished(first, "the attacker failed")
    _require(first.gap is None, f"the attack gives no evidence: {first.gap}")
    _require(
        [each.trace for each in first.attempts] == [each.trace for each in second.attempts],
        "the same seed gave other attempts; draw from session.rng, and keep no state between tasks",
    )
    [starved] = evolve(controller, budget=evolve(budget, runs=1)).run_sync().task_results
    _finished(starved, "the attacker failed on a budget of one run")
