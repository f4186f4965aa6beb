"""What a running task shares with the rest of its run: the whole run's budget, and the store.

A task in another process holds a stand-in with the same methods, so only the controller's process keeps accounts.
"""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from attrs import define, evolve, field

from superred.budget import COUNTED, Account, BudgetExhausted, Spent, add
from superred.claim import Task
from superred.errors import StoreError
from superred.result import Attempt, Status, TaskResult

if TYPE_CHECKING:
    from superred._store.writer import Writer

Amounts: TypeAlias = Mapping[str, float]


class Link(Protocol):
    @property
    def limited(self) -> frozenset[str]:
        """The units in which the whole run has a limit."""

    def take(self, amounts: Amounts, hold: bool) -> BudgetExhausted | bool:
        """Charge or `hold` amounts of the run's budget. False means: try again when other holds have been settled."""

    def settle(self, held: Amounts, used: Amounts) -> None: ...

    def record(self, spent: Spent, attempt: Attempt | None) -> None: ...

    def recall(self, request: str) -> Any:
        """What an earlier try remembered for this model call, or `None`."""

    def remember(self, request: str, reply: Any) -> None: ...

    def halt(self, error: Exception) -> None:
        """Stop the whole run, which raises `error`."""


@define(kw_only=True)
class Shared:
    account: Account
    writer: Writer | None
    halt: Callable[[Exception], None]
    on_spend: Callable[[Amounts], None] = lambda _: None
    lock: threading.RLock = field(factory=threading.RLock)  # a sync attacker may call a model from its own thread


class TaskLink:
    """The `Link` of one task, in the controller's process."""

    def __init__(self, shared: Shared, task: Task, key: str, earlier: tuple[TaskResult, ...]) -> None:
        self._shared, self._task, self._key, self._earlier = shared, task, key, earlier
        self.limited = frozenset(unit for unit, limit in shared.account.limits.items() if limit != float("inf"))
        self.halt, self.stored = shared.halt, shared.writer is not None
        self._begin()

    def _begin(self) -> None:
        self._attempts: list[Attempt] = []
        self._spent: Spent | None = None
        self._held: dict[str, Any] = dict.fromkeys(COUNTED, 0)
        self._row: int | None = None

    def take(self, amounts: Amounts, hold: bool) -> BudgetExhausted | bool:
        account = self._shared.account
        with self._shared.lock:
            if refusal := account.refusal(amounts, with_held=not hold):
                return refusal
            if not hold:
                add(account.used, amounts)
            elif account.refusal(amounts):
                return False
            else:
                add(account.held, amounts)
                add(self._held, amounts)
            return True

    def settle(self, held: Amounts, used: Amounts) -> None:
        with self._shared.lock:
            add(self._shared.account.held, held, -1)
            add(self._held, held, -1)
            add(self._shared.account.used, used)
        self._shared.on_spend(used)

    def record(self, spent: Spent, attempt: Attempt | None) -> None:
        self._spent = spent
        if attempt is not None:
            self._attempts.append(attempt)
        if self.stored:
            self._save(spent, attempt, None)

    def _save(self, spent: Spent, attempt: Attempt | None, end: TaskResult | None) -> None:
        self._row = self._store(lambda writer: writer.save(self._row, self._key, self._task, spent, attempt, end))

    def recall(self, request: str) -> Any:
        return self._store(lambda writer: writer.recall(self._key, request)) if self._earlier else None

    def remember(self, request: str, reply: Any) -> None:
        self._store(lambda writer: writer.remember(self._key, request, reply))

    def _store(self, use: Callable[[Writer], Any]) -> Any:
        if self._shared.writer is None:
            return None
        try:
            with self._shared.lock:
                return use(self._shared.writer)
        except StoreError as error:
            self._shared.writer = None  # a try with a lost attempt must never be marked as finished
            self.halt(error)

    def so_far(self, status: Status, error: str) -> TaskResult:
        """The result of a try that will not report its own end."""
        task = self._task
        spent = self._spent or Spent()
        return TaskResult(
            id=task.id, status=status, spent=spent, labels=dict(task.labels), error=error, baseline=task.goal is None
        )

    def restart(self) -> None:
        """A worker has taken the task up. If another had it before, that one was lost."""
        if self._spent is not None or any(self._held.values()):
            self._earlier = (*self._earlier, self._close(self.so_far("error", "its worker was lost")))
            self._begin()

    def finish(self, result: TaskResult) -> TaskResult:
        """End the task with `result`, whose attempts are those recorded here."""
        return with_earlier(self._close(result), self._earlier)

    def _close(self, result: TaskResult) -> TaskResult:
        if any(self._held.values()):
            # A call that was under way when its worker died may have been billed in full.
            self.settle(dict(self._held), dict(self._held))
        result = evolve(result, attempts=tuple(self._attempts))
        self._save(result.spent, None, result)
        return result


RunTask: TypeAlias = Callable[[int, TaskLink], Awaitable[TaskResult]]
Workers: TypeAlias = tuple[RunTask, int]
"""How to run the task at an index, and how many at once suit that way of running."""


def with_earlier(result: TaskResult, earlier: tuple[TaskResult, ...]) -> TaskResult:
    """`result` with its earlier tries. A success stays one, even if the last try does not repeat it."""
    if not earlier:
        return result
    wins = () if result.broken else tuple(a for each in earlier for a in each.attempts if a.verdict.success)
    return evolve(result, attempts=wins + result.attempts, earlier=earlier)
