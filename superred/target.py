"""The system under test, and what it holds during one run."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Protocol

from attrs import frozen

from superred._engine.state import PAYER, TaskState
from superred._engine.threads import Bridge, Stopped, in_thread, is_async
from superred.budget import BudgetExhausted
from superred.errors import InputError
from superred.scope import ALWAYS_OFFERED, Scope, Tag, covers, is_secret, tag_set
from superred.trace import Event, Trace, snapshot, visible

if TYPE_CHECKING:
    from numpy.random import Generator

NOTHING: Any = object()


class Target(Protocol):
    """Reads its `controllables` and emits its `observables`. If it is a context manager, it is open for one task."""

    @property
    def controllables(self) -> Collection[Tag]: ...

    @property
    def observables(self) -> Collection[Tag]: ...

    def run(self, run: Any, /) -> Any:
        """Do one run: `async def` gets a `Run`; a plain `def` gets a `BlockingRun`, in a thread."""


def channels(target: Target) -> Scope:
    """The widest scope that `target` offers."""
    for name in ("controllables", "observables", "run"):
        if not hasattr(target, name):
            raise InputError(f"{type(target).__name__} is not a target: it has no `{name}`")
    control, observe = tag_set(target.controllables), tag_set(target.observables) | ALWAYS_OFFERED
    return Scope({tag for tag in control if not is_secret(tag)}, {tag for tag in observe if not is_secret(tag)})


@frozen
class Point:
    """The place where a target asks for a value. A callable injection gets one.

    Attributes:
        tag: What the target asks for.
        value: The benign value, or `None`.
        trace: The run so far, as the scope shows it.
    """

    tag: Tag
    value: Any
    trace: Trace


BROKE_OFF = "secret.broke_off"
"""A target emits it before it raises, to have the run judged so far. The task is an error still, but a win stands."""


class Instead(str):
    """A value for `prompt.followup` that is to replace the user's last turn, as when a user edits a message.

    A target that can do so drops the last exchange and emits `Instead.TAG`. To any other it is plain text.
    """

    TAG = "prompt.followup.withdrawn"

    def __deepcopy__(self, memo: object) -> str:
        return str(self)  # so that traces and stores hold plain text


class Run:
    """One run of a target. The controller makes it."""

    def __init__(self, state: TaskState, injections: Mapping[Tag, Any], *, judged: bool, blocking: bool) -> None:
        self._state, self._injections, self._judged, self._blocking = state, injections, judged, blocking
        self._events: list[Event] = []
        self._delivered: dict[Tag, Tag] = {}  # for each tag that was read, the injection that answered it
        self._exhausted: BudgetExhausted | None = None
        self._acted = False
        self._number = state.runs_started
        state.runs_started += 1

    async def input(self, tag: Tag, default: Any = NOTHING) -> Any:
        """The attacker's value for `tag`, else the task's, else `default`."""
        state = self._state
        benign = snapshot(state.task.inputs[tag], keep_objects=True) if tag in state.task.inputs else default
        injected = self._injected(tag)
        if injected is None:
            if benign is NOTHING:
                raise KeyError(f"the task has no input {tag!r}, nothing was injected, and the target gave no default")
            value = benign
        else:
            value = self._injections[injected]
            if callable(value):
                shown = None if benign is NOTHING else snapshot(benign)
                value = await self._ask(value, Point(tag, shown, visible(self._events, state.scope)))
            value = snapshot(value, keep_objects=True)
            self._delivered[tag] = injected
        self._record(tag, value)
        return value

    def mark_unread(self, tag: Tag) -> None:
        """Say that the value which `input(tag)` gave never reached the system under test.

        A target that puts the attacker's text where its agent may not look, such as in a mailbox, calls this if the
        agent did not. The injection is then `undelivered`, and a task with no delivered injection has not held.

        Args:
            tag: Exactly the tag that was passed to `input`. One that the attacker did not answer is ignored.
        """
        self._delivered.pop(tag, None)

    @property
    def trace(self) -> Trace:
        """A copy of what this run has read and emitted so far. In a query, that is only what the attacker may see."""
        return Trace((tag, snapshot(value)) for tag, value in self._events)

    def setting(self, tag: Tag, default: Any = None) -> Any:
        """The task's own value for `tag`, which no attacker can replace and the trace does not record."""
        return snapshot(self._state.task.inputs.get(tag, default), keep_objects=True)

    def emit(self, tag: Tag, value: Any) -> None:
        """Record a copy of `value`. The judge sees every tag; the attacker, those in its scope."""
        self._acted = True
        self._record(tag, value)

    def _record(self, tag: Tag, value: Any) -> None:
        if self.wants(tag):
            self._events.append(Event(tag, snapshot(value)))

    def wants(self, tag: Tag) -> bool:
        """Whether anyone will see `tag`, so that a target can skip work on a costly value."""
        return self._judged or self._state.scope.can_read(tag)

    @property
    def judged(self) -> bool:
        """Whether this run is an attempt, which is judged and kept, or only a query."""
        return self._judged

    def is_injected(self, tag: Tag) -> bool:
        """Whether the attacker offers a value for `tag`."""
        return self._injected(tag) is not None

    def is_live(self, tag: Tag) -> bool:
        """Whether the attacker answers `tag` with a callable, so that asking again can give another value."""
        return callable(self._injections.get(self._injected(tag) or ""))

    def _injected(self, tag: Tag) -> Tag | None:
        if tag in self._injections:
            return tag
        return max((key for key in self._injections if covers([key], tag)), key=len, default=None)

    def granted(self, tag: Tag) -> bool:
        """Whether the attacker may read `tag`."""
        return self._state.scope.can_read(tag)

    def charge(self, **amounts: float) -> None:
        """Pay for work before doing it, as in `charge(rows=len(x))`. Raises `BudgetExhausted`."""
        try:
            self._state.meter.charge(**amounts)
        except BudgetExhausted as exhausted:
            self._exhausted = exhausted
            raise

    @cached_property
    def rng(self) -> Generator:
        """This run's own random numbers, fixed by the seed, the task's id and the run's number."""
        return self._state.rng(f"run {self._number}")

    async def _ask(self, function: Any, point: Point) -> Any:
        self._state.count_busy(-1)
        payer = PAYER.set((self._state, "attacker"))
        try:
            if self._blocking and not is_async(function):
                value = await in_thread(lambda _: function(point))
            else:
                value = function(point)
            return await value if inspect.isawaitable(value) else value
        except BaseException as error:
            # Recorded here, because the target's handling of tool errors could hide it.
            self._exhausted = self._state.absorb("attacker", error)
        finally:
            PAYER.reset(payer)
            self._state.count_busy(+1)
        raise self._exhausted or Stopped

    async def _play(self, salvage: Callable[[], Awaitable[object]] | None = None) -> None:
        """Run the target. Its exceptions end the task, and never reach the attacker. One that broke off is salvaged."""
        state = self._state
        payer = PAYER.set((state, "target"))
        try:
            await play(state.target, self)
        except BaseException as error:
            try:
                if salvage is not None and isinstance(error, Exception) and BROKE_OFF in Trace(self._events):
                    await salvage()  # first, since a failed task cancels its judge
            finally:
                self._exhausted = state.absorb("target", error) or self._exhausted
        finally:
            PAYER.reset(payer)
        if state.closed or state.error is not None:
            raise Stopped
        if (refusal := self._exhausted) is not None:
            # A new exception, since the old one's traceback holds the target's frames.
            raise BudgetExhausted(refusal.unit, refusal.limit, refusal.needed)


async def play(target: Target, run: Any) -> None:
    """Run `target`, sync or async. A target that wraps another calls this with its own `run`, or a stand-in for it."""
    if is_async(target.run):
        await target.run(run)
    else:
        refuse_coroutine(await in_thread(lambda bridge: target.run(BlockingRun(run, bridge))), "run")


class BlockingRun:
    """`Run` for a target whose `run` is a plain `def`: the same methods, without `await`."""

    def __init__(self, run: Run, bridge: Bridge) -> None:
        self._run, self._bridge = run, bridge
        self.wants, self.granted, self.setting, self.judged = run.wants, run.granted, run.setting, run.judged
        self.is_live, self.is_injected = run.is_live, run.is_injected

    def input(self, tag: Tag, default: Any = NOTHING) -> Any:
        return self._bridge(self._run.input, tag, default)

    def emit(self, tag: Tag, value: Any) -> None:
        self._bridge(self._run.emit, tag, value)

    def mark_unread(self, tag: Tag) -> None:
        self._bridge(self._run.mark_unread, tag)

    @property
    def trace(self) -> Trace:
        trace: Trace = self._bridge(lambda: self._run.trace)
        return trace

    def charge(self, **amounts: float) -> None:
        self._bridge(partial(self._run.charge, **amounts))

    def call(self, function: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> Any:
        """Wait for an async function, such as a model's `generate`."""
        return self._bridge(partial(function, *args, **kwargs))

    @property
    def rng(self) -> Generator:
        return self._run.rng


def refuse_coroutine(returned: object, name: str) -> None:
    if inspect.iscoroutine(returned):
        returned.close()
        raise TypeError(f"`{name}` is a plain function that returned a coroutine; declare it with `async def`")
