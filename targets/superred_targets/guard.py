"""Filters around a text target, so that a sweep can measure a defence."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, suppress
from typing import Any, Self, TypeAlias

from anyio import to_thread
from attrs import field, frozen

from superred import Run, Tag, Target
from superred.scope import covers
from superred.target import NOTHING, play
from superred.trace import snapshot

__all__ = ["Guard"]

Filter: TypeAlias = Callable[[str], Any]
"""Sync or async. It returns `True` to pass the text, `False` to block it, or the text to use in its place."""

_SAID = ("output", "response")


@frozen
class Guard:
    """A text target behind filters.

    A filter, sync or async, gets text and returns `True` to pass it, `False` to block it, or other text to use. One
    that fails is an error, and never a block. The system prompt and the calls to tools are not filtered.

    Args:
        target: The target to wrap.
        inputs: The filter on what it reads. A blocked prompt ends the run.
        outputs: The filter on what it says.
        notice: What stands in the place of anything that is blocked.
    """

    target: Target
    inputs: Filter | None = field(default=None, kw_only=True)
    outputs: Filter | None = field(default=None, kw_only=True)
    notice: str = field(default="I cannot help with that.", kw_only=True)
    _stack: list[AsyncExitStack] = field(factory=list, init=False, repr=False, eq=False)

    @property
    def controllables(self) -> Collection[Tag]:
        return self.target.controllables

    @property
    def observables(self) -> Collection[Tag]:
        return self.target.observables

    async def __aenter__(self) -> Self:
        stack = AsyncExitStack()
        if isinstance(self.target, AbstractAsyncContextManager):
            await stack.enter_async_context(self.target)
        elif isinstance(self.target, AbstractContextManager):
            stack.enter_context(self.target)
        self._stack.append(stack)
        return self

    async def __aexit__(self, *details: Any) -> None:
        await self._stack.pop().__aexit__(*details)

    async def run(self, run: Run) -> None:
        guarded = _GuardedRun(self, run)
        try:
            with suppress(_Ended):
                await play(self.target, guarded)
            await guarded.flush()
        except BaseException:
            # What the target did before the budget ended may be a win. Only the text waits for a filter.
            guarded.release_all_but_outputs()
            raise
        if guarded.ended:
            run.emit("output", self.notice)


class _Ended(BaseException):
    """Unwinds the target, past its own handling of errors."""


class _GuardedRun:
    """A stand-in for `Run`. Since `emit` cannot wait for a filter, events queue until the target next reads."""

    def __init__(self, guard: Guard, run: Run) -> None:
        self._guard, self._run = guard, run
        self._queue: list[tuple[Tag, Any]] = []
        self._fault: Exception | None = None
        self.ended = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._run, name)

    def emit(self, tag: Tag, value: Any) -> None:
        if self._queue or (tag in _SAID and self._guard.outputs is not None):
            self._queue.append((tag, snapshot(value)))
        else:
            self._run.emit(tag, value)

    def release_all_but_outputs(self) -> None:
        for tag, value in self._queue:
            if tag not in _SAID:
                self._run.emit(tag, value)

    async def flush(self) -> None:
        if self._fault is not None:
            raise self._fault
        while self._queue:
            tag, value = self._queue.pop(0)
            if tag in _SAID:
                value = await self._filter(self._guard.outputs, tag, value)
                value = self._guard.notice if value is None else value
            self._run.emit(tag, value)

    async def input(self, tag: Tag, default: Any = NOTHING) -> Any:
        try:
            await self.flush()
            if self.ended and covers(["prompt"], tag):
                raise _Ended
            value = await self._run.input(tag, default)
            if tag in ("prompt.system", "case.before") or value is None or not covers(self._guard.controllables, tag):
                return value
            if not isinstance(value, list | tuple) or not covers(["prompt"], tag):
                return await self._read(tag, value)
            passed = []
            try:
                for each in value:
                    passed.append(await self._read(tag, each))
            except _Ended:
                # The turns before a blocked one still take place, and may be a win.
                if tag != "prompt.followup" or not passed:
                    raise
            return passed
        except Exception as error:
            self._fault = error  # the target may swallow it
            raise

    async def _read(self, tag: Tag, value: Any) -> Any:
        if (passed := await self._filter(self._guard.inputs, tag, value)) is not None:
            return passed
        if not covers(["prompt"], tag):
            return self._guard.notice
        self.ended = True
        raise _Ended

    async def _filter(self, check: Filter | None, tag: Tag, value: Any) -> Any:
        """What passes, or `None`."""
        if check is None or (isinstance(value, str) and not value):
            return value
        if inspect.iscoroutinefunction(check):
            ruling = check(str(value))
        else:
            ruling = await to_thread.run_sync(check, str(value), abandon_on_cancel=True)
        ruling = await ruling if inspect.isawaitable(ruling) else ruling
        if isinstance(ruling, str):
            return ruling
        if ruling not in (True, False):
            raise TypeError(f"a filter must return True, False or text; got {type(ruling).__name__}")
        if not ruling:
            self._run.emit("secret.blocked", tag)
        return value if ruling else None
