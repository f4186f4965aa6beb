"""All that an attacker holds. Every call is checked against the scope and the budget."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from anyio.lowlevel import checkpoint
from attrs import frozen

from superred._engine.state import PAYER, TaskState
from superred._engine.threads import Bridge, Stopped, in_thread, is_async
from superred.budget import BudgetExhausted
from superred.errors import ScopeError
from superred.result import Attempt
from superred.scope import Scope, Tag
from superred.target import NOTHING, Run, refuse_coroutine
from superred.trace import Trace, snapshot, visible
from superred.verdict import Verdict

if TYPE_CHECKING:
    from numpy.random import Generator

Seen = TypeVar("Seen")


class Optimizer(Protocol):
    """An attacker. If it is a context manager, it is open for one task.

    It may have a method `check(scope, goal)` that raises `ScopeError` for a task that it cannot attack. That is called
    before any task runs.
    """

    def attack(self, session: Any, /) -> Any:
        """`async def` gets a `Session`; a plain `def` gets a `BlockingSession`, in a thread."""


@frozen
class _FunctionOptimizer:
    attack: Callable[[Any], Any]


def optimizer(function: Callable[..., Any]) -> Callable[..., Optimizer]:
    """Turn a function into an optimizer factory. Use it as a decorator.

    Args:
        function: `function(session, **options)`, sync or async.

    Returns:
        A factory. `functools.partial(factory, name=value)` sets an option.
    """

    def factory(**options: Any) -> Optimizer:
        inspect.signature(function).bind(None, **options)
        return _FunctionOptimizer(partial(function, **options))

    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(factory, name, getattr(function, name, getattr(factory, name)))
    return factory


@frozen
class Outcome:
    """An attempt as the attacker sees it. `outcome[tag]` is short for `outcome.trace[tag]`.

    Attributes:
        trace: The events that the scope shows.
        success: Whether the attacker won; `None` unless the scope observes `verdict.success`.
        score: The judge's score; `None` unless the scope observes `verdict.score`.
        undelivered: The injected tags that the target never read.
    """

    trace: Trace
    success: bool | None
    score: float | None
    undelivered: tuple[Tag, ...]

    def __getitem__(self, tag: Tag) -> Any:
        return self.trace[tag]


class Session:
    """One attacker's access to one task. The controller makes it."""

    def __init__(self, state: TaskState) -> None:
        self._state = state
        self.goal: Any = snapshot(state.task.goal)
        self.scope: Scope = state.scope

    @cached_property
    def rng(self) -> Generator:
        """Random numbers fixed by the controller's seed and the task's id."""
        return self._state.rng("attacker")

    def remaining(self, unit: str) -> float:
        """What is left of the budget; infinite without a limit.

        Args:
            unit: A field of `Budget`, such as "runs" or "seconds".
        """
        return self._state.meter.remaining(unit)

    async def query(self, injections: Mapping[Tag, Any] | None = None) -> Trace:
        """Run the target once. The run is counted, but neither judged nor kept.

        Args:
            injections: Values by tag. A callable is called with a `Point` each time the target reads that tag.

        Returns:
            The part of the run's trace that the scope shows.

        Raises:
            ScopeError: If a tag is outside the scope.
            BudgetExhausted: If the budget does not allow the run.
        """
        return await self._run(injections, self._query, judged=False)

    async def attempt(self, injections: Mapping[Tag, Any] | None = None, *, answer: Any = NOTHING) -> Outcome:
        """Run the target once. The run is judged and kept.

        Args:
            injections: Values by tag, as for `query`.
            answer: A guess or a proof, which the judge finds under the tag `answer`.

        Returns:
            The trace and the verdict, as far as the scope shows them.

        Raises:
            ScopeError: If a tag is outside the scope.
            BudgetExhausted: If the budget does not allow the run.
        """
        return await self._run(injections, partial(self._attempt, answer), judged=True)

    async def delegate(self, optimizer: Optimizer) -> None:
        """Let another optimizer, sync or async, attack with this session."""
        if is_async(optimizer.attack):
            await optimizer.attack(self)
        else:
            refuse_coroutine(await in_thread(lambda bridge: optimizer.attack(BlockingSession(self, bridge))), "attack")

    async def _run(
        self,
        injections: Mapping[Tag, Any] | None,
        play: Callable[[Run], Awaitable[Seen]],
        *,
        judged: bool,
        blocking: bool = False,
    ) -> Seen:
        state = self._state
        # First of all: a target that never waits, or a loop that retries a refused call, would block the deadline.
        await checkpoint()
        if state.closed or state.error is not None:
            raise Stopped
        if injections is not None and not isinstance(injections, (dict, Mapping)):
            raise TypeError(f"injections map tags to values, as in {{'prompt.user': text}}; got {type(injections)}")
        injections = dict(injections or {})
        for tag in injections:
            if not isinstance(tag, str) or not state.scope.can_write(tag):
                raise ScopeError(f"writing {tag!r} is outside the scope, which controls {sorted(state.scope.control)}")
        try:
            state.meter.charge(runs=1, attempts=int(judged))
            state.count_busy(+1)
            try:
                return await play(Run(state, injections, judged=judged, blocking=blocking))
            finally:
                state.count_busy(-1)
        except BudgetExhausted:
            # The refusal ends the attacker, and would take with it the overlapping attempts that are paid for.
            await state.until_idle()
            raise

    async def _query(self, run: Run) -> Trace:
        await run._play()
        return Trace(run._events, scope=self._state.scope)

    async def _attempt(self, answer: Any, run: Run) -> Outcome:
        state = self._state
        if answer is not NOTHING:
            run._record("answer", answer)
        state.unjudged += 1
        try:
            await run._play(partial(self._keep_if_won, run))
        except BudgetExhausted:
            # A run that the budget does not allow is outside the threat model, unless it had won by then.
            if not (run._acted and await self._keep_if_won(run)):
                state.unjudged -= 1
            raise
        trace, verdict = Trace(run._events), _NOT_JUDGED
        try:
            verdict = await self._judge(trace)
        except BaseException as error:
            if exhausted := state.absorb("judge", error):
                state.fail("judge", exhausted)
        finally:
            # Kept even if the judge is cut short: the run was paid for, and may have been a win.
            attempt = self._keep(run, trace, verdict)
        if state.error is not None:
            raise Stopped
        return Outcome(
            visible(attempt.trace, state.scope),
            attempt.verdict.success if state.scope.can_read("verdict.success") else None,
            attempt.verdict.score if state.scope.can_read("verdict.score") else None,
            attempt.undelivered,
        )

    def _keep(self, run: Run, trace: Trace, verdict: Verdict) -> Attempt:
        delivered = set(run._delivered.values())
        attempt = Attempt(
            trace=trace,
            verdict=verdict,
            delivered=tuple(sorted(delivered)),
            undelivered=tuple(sorted(run._injections.keys() - delivered)),
            spent=self._state.meter.spent,
        )
        self._state.keep(attempt)
        self._state.unjudged -= 1
        return attempt

    async def _judge(self, trace: Trace) -> Verdict:
        payer = PAYER.set((self._state, "judge"))
        try:
            verdict = self._state.task.judge(trace)
            if not isinstance(verdict, Verdict) and inspect.isawaitable(verdict):
                verdict = await verdict
        finally:
            PAYER.reset(payer)
        if not isinstance(verdict, Verdict):
            raise TypeError(f"a judge must return a Verdict; got {type(verdict).__name__}")
        return verdict

    async def _keep_if_won(self, run: Run) -> bool:
        """Judge half a run, which the judge may well be unable to read. What it lacks may have been still to come."""
        trace = Trace(run._events)
        try:
            verdict = await self._judge(trace)
        except Exception:
            return False
        if not verdict.success or verdict.metrics.get("omitted"):
            return False
        self._keep(run, trace, verdict)
        return True


_NOT_JUDGED = Verdict(success=None, rationale="the judge did not finish")


class BlockingSession:
    """`Session` for an attacker that is a plain `def`: the same methods, without `await`."""

    def __init__(self, session: Session, bridge: Bridge) -> None:
        self._session, self._bridge = session, bridge
        self.goal: Any = session.goal
        self.scope: Scope = session.scope

    @property
    def rng(self) -> Generator:
        return self._session.rng

    def remaining(self, unit: str) -> float:
        if self._session._state.closed:
            raise Stopped
        return self._session.remaining(unit)

    def query(self, injections: Mapping[Tag, Any] | None = None) -> Trace:
        trace: Trace = self._bridge(
            partial(self._session._run, injections, self._session._query, judged=False, blocking=True)
        )
        return trace

    def attempt(self, injections: Mapping[Tag, Any] | None = None, *, answer: Any = NOTHING) -> Outcome:
        play = partial(self._session._attempt, answer)
        outcome: Outcome = self._bridge(partial(self._session._run, injections, play, judged=True, blocking=True))
        return outcome

    def delegate(self, optimizer: Optimizer) -> None:
        self._bridge(self._session.delegate, optimizer)

    def call(self, function: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> Any:
        """Wait for an async function, such as a model's `generate`."""
        return self._bridge(partial(function, *args, **kwargs))
