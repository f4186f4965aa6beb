"""Child processes that take some of a run's tasks off this one, for `cores`.

A helper only ever saves time. Whatever it cannot load or finish is done in this process.
"""

from __future__ import annotations

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from superred._engine.link import RunTask, TaskLink
from superred._engine.threads import in_thread
from superred._remote.child import LOADED, command, framed, read_message
from superred._remote.job import serve
from superred.result import TaskResult

START_AFTER_SECONDS = 1.0
"""A helper needs a few seconds for its imports, so a run with no slow task starts one only if it lasts this long."""

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Helper:
    """Its pipes are plain files, not an event loop's, so that it can serve the next run too."""

    def __init__(self) -> None:
        self.failed = False
        self._turn = threading.Lock()  # an earlier run may have ended without waiting for its reply
        self._latest = object()
        self._process = subprocess.Popen(
            command("help_with_runs"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,
        )
        assert self._process.stdin is not None and self._process.stdout is not None  # noqa: PT018
        self._input, self._output = self._process.stdin, self._process.stdout

    @property
    def alive(self) -> bool:
        return not self.failed and self._process.poll() is None

    async def _exchange(self, message: bytes | None) -> bytes:
        """Send `message`, if there is one, and wait for the helper's next."""

        self._latest = ticket = object()

        def wait(_: object) -> bytes:
            with self._turn, suppress(OSError, ValueError):
                if self._latest is not ticket:
                    return b""  # its run is over, and must not be loaded in place of a later one
                if message is not None:
                    self._input.write(framed(message))
                    self._input.flush()
                return read_message(self._output)
            return b""

        reply: bytes = await in_thread(wait)
        return reply

    async def load(self, payload: bytes) -> None:
        self.failed = await self._exchange(pickle.dumps(payload)) != LOADED

    async def run(self, index: int, link: TaskLink) -> TaskResult | None:
        """The task's result, or `None` if it did not come to a clean end."""
        self.failed = True  # until it does, which covers a cancellation too
        result: TaskResult | None = None
        outgoing: bytes | None = pickle.dumps((index, link.limited, link.stored))
        while result is None and (message := await self._exchange(outgoing)):
            result, outgoing = serve(link, message)
        self.failed = result is None or result.status == "error"
        return None if self.failed else result

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._input, self._output):
            with suppress(OSError):
                pipe.close()


_idle: list[_Helper] = []
"""Helpers between runs. Each ends by itself if no run comes soon."""


@atexit.register
def _end_idle() -> None:
    while _idle:
        if (helper := _idle.pop()).alive:
            helper.end()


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
