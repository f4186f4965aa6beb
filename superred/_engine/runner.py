"""One task from start to end: set-up, the attack under its deadline, and clean-up."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, suppress
from functools import partial
from typing import Any

import anyio
from anyio.lowlevel import checkpoint_if_cancelled
from attrs import evolve, frozen

from superred._engine.link import Link
from superred._engine.meter import Meter
from superred._engine.state import PAYER, TaskState
from superred.budget import Budget
from superred.claim import Task
from superred.result import Attempt, Status, TaskResult
from superred.scope import Scope
from superred.session import Optimizer, Session
from superred.target import Target
from superred.trace import Trace
from superred.verdict import Verdict

CLEAN_UP_SECONDS = 30
_CUT_SHORT = Attempt(trace=Trace(), verdict=Verdict(success=None, rationale="the attacker abandoned an attempt"))


@frozen(kw_only=True)
class Runner:
    optimizer_factory: Callable[[], Optimizer]
    target_factory: Callable[[], Target]
    budget: Budget
    seed: int

    async def run(self, task: Task, scope: Scope, link: Link) -> TaskResult:
        """Run `task` under its final `scope`. Only cancellation and Ctrl-C escape; a fault becomes the result."""
        budget = self.budget
        if task.max_attempts is not None and (budget.attempts is None or task.max_attempts < budget.attempts):
            budget = evolve(budget, attempts=task.max_attempts)
        deadline = math.inf if budget.seconds is None else anyio.current_time() + budget.seconds
        state = TaskState(task=task, scope=scope, seed=self.seed, meter=Meter(budget, link), deadline=deadline)

        async def attack(target: Target) -> None:
            state.target = target
            PAYER.set((state, "attacker"))
            if task.goal is None:
                await _attack(state, None)
            else:
                await _using(state, "attacker", self.optimizer_factory, partial(_attack, state))

        # A user's code can raise a cancellation or swallow one. Only the caller's own stops the whole run.
        payer = PAYER.set((state, "target"))
        try:
            with suppress(anyio.get_cancelled_exc_class()):
                await _using(state, "target", self.target_factory, attack)
        finally:
            PAYER.reset(payer)
        state.close()
        await checkpoint_if_cancelled()

        status: Status = "budget" if state.meter.refused else "done"
        if state.meter.starved is not None:
            # The run's budget is no part of the threat model, so a task that it cuts short has not held.
            status, state.error = "budget", f"the whole run's limit was reached: {state.meter.starved}"
        elif state.error is not None:
            status = "error"
        elif state.ended >= deadline:
            status, state.error = "timeout", f"not finished within {budget.seconds:g} s"
        elif not state.ran_its_course:
            status, state.error = "error", "the target or the attacker cancelled the task"
        else:
            for _ in range(state.unjudged):
                state.keep(evolve(_CUT_SHORT, spent=state.meter.spent))
        return TaskResult(
            id=task.id,
            status=status,
            baseline=task.goal is None,
            attempts=tuple(state.attempts),
            spent=state.meter.spent,
            labels=dict(task.labels),
            error=state.error,
            traceback=state.traceback,
        )


async def _using(
    state: TaskState, name: str, factory: Callable[[], Any], use: Callable[[Any], Awaitable[None]]
) -> None:
    """Make a target or an attacker, open it within the deadline, `use` it, and close it whatever happens."""
    culprit = f"{name} set-up"
    # The part may hold cancel scopes of its own open, so this one has to span its set-up and its clean-up.
    lifetime = anyio.CancelScope(deadline=state.deadline)
    try:
        with lifetime:
            async with AsyncExitStack() as stack:
                part = factory()
                if isinstance(part, AbstractAsyncContextManager):
                    await stack.enter_async_context(part)
                elif isinstance(part, AbstractContextManager):
                    stack.enter_context(part)
                lifetime.deadline, culprit = math.inf, name
                try:
                    await use(part)
                    culprit = f"{name} clean-up"
                finally:
                    state.close()
                    lifetime.shield, lifetime.deadline = True, anyio.current_time() + CLEAN_UP_SECONDS
    except BaseException as error:
        state.absorb(culprit, error)
    if lifetime.shield and anyio.current_time() >= lifetime.deadline:
        state.fail(f"{name} clean-up", TimeoutError(f"not closed within {CLEAN_UP_SECONDS} s"))


async def _attack(state: TaskState, attacker: Optimizer | None) -> None:
    state.cancel_scope.deadline = state.deadline
    with state.cancel_scope:
        try:
            session = Session(state)
            await (session.attempt() if attacker is None else session.delegate(attacker))
        except BaseException as error:
            if state.absorb("attacker", error):
                state.meter.refused = True
        state.ran_its_course = True
