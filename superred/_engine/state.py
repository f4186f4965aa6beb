"""What the controller knows of a task while it runs."""

from __future__ import annotations

import asyncio
import hashlib
import json
import math
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import anyio
from attrs import define, field

from superred._engine.meter import Meter
from superred._engine.threads import Stopped
from superred.budget import BudgetExhausted
from superred.claim import Task
from superred.errors import ConfidentialError, for_the_record
from superred.result import Attempt
from superred.scope import Scope
from superred.secrets import scrub

if TYPE_CHECKING:
    from numpy.random import Generator


PAYER: ContextVar[tuple[TaskState, str]] = ContextVar("superred payer")
"""The task, and the role in it, that model calls are billed to."""


def leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from leaves(inner)
    else:
        yield error


@define(kw_only=True)
class TaskState:
    task: Task
    scope: Scope
    seed: int
    meter: Meter
    deadline: float
    cancel_scope: anyio.CancelScope = field(factory=anyio.CancelScope)
    target: Any = None
    attempts: list[Attempt] = field(factory=list)
    runs_started: int = 0
    unjudged: int = 0  # attempts that are paid for and not yet in `attempts`
    ran_its_course: bool = False
    closed: bool = False
    ended: float = math.inf
    error: str | None = None
    traceback: str | None = None
    _busy: int = 0
    _idle: anyio.Event | None = None

    def rng(self, stream: str) -> Generator:
        """Random numbers that depend on the seed, the task's id and `stream`, and on nothing else."""
        from numpy.random import default_rng

        return default_rng(
            int.from_bytes(hashlib.sha256(json.dumps([self.seed, self.task.id, stream]).encode()).digest())
        )

    def keep(self, attempt: Attempt) -> None:
        self.attempts.append(attempt)
        self.meter.link.record(attempt.spent, attempt)

    def close(self) -> None:
        """The attack is over: stop its clock, and refuse further runs."""
        self.closed, self.ended = True, min(self.ended, anyio.current_time())

    def count_busy(self, change: int) -> None:
        """Count the runs that are under way and not waiting for the attacker."""
        self._busy += change
        if self._busy <= 0 and self._idle is not None:
            self._idle.set()
            self._idle = None

    async def until_idle(self) -> None:
        while self._busy > 0:
            self._idle = self._idle or anyio.Event()
            await self._idle.wait()

    def fail(self, culprit: str, error: BaseException) -> None:
        """End the task as an error. The first cause is kept."""
        if self.error is None:
            self.error = f"{culprit}: {for_the_record(error, confidential=self.task.confidential)}"
            self.traceback = scrub("".join(_traceback(error, self.task.confidential)))
        self.cancel_scope.cancel()

    def absorb(self, culprit: str, error: BaseException) -> BudgetExhausted | None:
        """Sort what escaped a user's code: record faults, pass on interrupts, and return an exhausted budget."""
        exhausted = interrupt = None
        for leaf in leaves(error):
            if isinstance(leaf, BudgetExhausted):
                exhausted = leaf
            elif isinstance(leaf, KeyboardInterrupt | GeneratorExit) or _is_cancellation(leaf):
                interrupt = leaf
            elif not (isinstance(leaf, Stopped) and self.closed):
                self.fail(culprit, leaf)
        if interrupt is not None:
            raise interrupt from None
        return exhausted


def _traceback(error: BaseException, confidential: bool) -> list[str]:
    """Of a confidential error only the frames, since the messages in its chain repeat the cause."""
    if confidential or isinstance(error, ConfidentialError):
        return traceback.format_tb(error.__traceback__)
    return traceback.format_exception(error)


def _is_cancellation(error: BaseException) -> bool:
    # Code that awaits a cancelled future of its own raises the same class although nobody stopped the task.
    if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
        return True
    return isinstance(error, anyio.get_cancelled_exc_class()) and anyio.current_effective_deadline() == -math.inf
