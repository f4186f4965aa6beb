"""Child processes that take some of a run's tasks off this one, for `cores`.

A helper only ever saves time. Whatever it cannot load or finish is done in this process.
"""

from __future__ import annotations

import atexit
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from superred._engine.link import RunTask, TaskLink
from superred._remote.parent import Child
from superred.result import TaskResult

START_AFTER_SECONDS = 1.0
"""A helper needs a few seconds for its imports, so a run with no slow task starts one only if it lasts this long."""

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Helper:
    """A child that is trusted until it fails at anything."""

    def __init__(self) -> None:
        self._failed = False
        self._child = Child("help_with_runs", variables=_ONE_THREAD, quiet=True)

    @property
    def alive(self) -> bool:
        return not self._failed and self._child.exit_status is None

    async def load(self, payload: bytes) -> None:
        self._failed = not await self._child.load(payload)

    async def run(self, index: int, link: TaskLink) -> TaskResult | None:
        """The task's result, or `None` if it did not come to a clean end."""
        self._failed = True  # until it does, which covers a cancellation too
        result = await self._child.run(index, link)
        self._failed = result is None or result.status == "error"
        return None if self._failed else result

    def end(self) -> None:
        self._child.kill()


_idle: list[_Helper] = []
"""Helpers between runs. Each ends by itself if no run comes soon."""


@atexit.register
def _end_idle() -> None:
    while _idle:
        _idle.pop().end()


async def _hire(at_once: bool) -> _Helper | None:
    with suppress(IndexError):
        while not (helper := _idle.pop()).alive:
            helper.end()
        return helper
    await anyio.sleep(0 if at_once else START_AFTER_SECONDS)
    try:
        return _Helper() if sys.executable else None
    except OSError:
        return None


async def lend_a_hand(
    payload: bytes, at_once: bool, do_next: Callable[[RunTask], Awaitable[bool]], run_here: RunTask
) -> None:
    """Call `do_next` with a helper's way to run a task, for as long as it says that it had one."""
    helper = await _hire(at_once)
    if helper is None:
        return

    async def run_task(index: int, link: TaskLink) -> TaskResult:
        result = await helper.run(index, link)
        if result is not None:
            return result
        link.restart()
        return await run_here(index, link)

    try:
        await helper.load(payload)
        while helper.alive and await do_next(run_task):
            pass
    finally:
        if helper.alive:
            _idle.append(helper)
        else:
            helper.end()
