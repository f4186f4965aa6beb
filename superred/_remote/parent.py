"""The controller's end of a child process, for `isolate` and for `cores`."""

from __future__ import annotations

import math
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress

import anyio

from superred._engine.link import TaskLink
from superred._engine.threads import in_thread
from superred._remote import child
from superred._remote.child import GRACE_SECONDS, LOADED, framed, read_message
from superred._remote.job import serve
from superred.result import TaskResult

_OVERRUN_SECONDS = 1


class Child:
    """A process that runs tasks. Its pipes are plain files, not an event loop's, so that it can outlive a run.

    It starts at the function `entry` of `child.py`, with these further environment `variables`.
    """

    def __init__(self, entry: str, *, variables: Mapping[str, str] | None = None, quiet: bool = False) -> None:
        self._turn = threading.Lock()  # an earlier run may have ended without waiting for its reply
        self._latest = object()
        self._owner = os.getpid()
        # Not by multiprocessing, which would run the user's script again.
        start = f"import sys; sys.path[:] = sys.argv[1:]; from {child.__name__} import {entry}; {entry}()"
        self._process = subprocess.Popen(
            [sys.executable, "-c", start, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if quiet else None,
            env={**os.environ, **(variables or {})},
            start_new_session=True,
        )
        assert self._process.stdin is not None and self._process.stdout is not None  # noqa: PT018
        self._input, self._output = self._process.stdin, self._process.stdout

    @property
    def exit_status(self) -> int | None:
        """`None` while the process runs."""
        return self._process.poll()

    async def load(self, payload: bytes) -> bool:
        """Give the child a packed run, and say whether it is ready for that run's tasks."""
        return await self._exchange(pickle.dumps(payload)) == LOADED

    async def run(self, index: int, link: TaskLink, seconds: float | None = None) -> TaskResult | None:
        """The task's result, or `None` if the process has gone. After a timeout the caller must kill it."""
        outgoing: bytes | None = pickle.dumps((index, link.limited, link.stored))
        with anyio.move_on_after(math.inf if seconds is None else seconds + _OVERRUN_SECONDS):
            while message := await self._exchange(outgoing):
                result, outgoing = serve(link, message)
                if result is not None:
                    return result
            return None
        return link.so_far("timeout", f"not finished within {seconds:g} s; its process was killed")

    async def _exchange(self, message: bytes | None) -> bytes:
        """Send `message`, if there is one, and wait for the child's next. That is empty if it has gone."""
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

    async def end(self) -> None:
        """Ask the child to stop, and give its task time to clean up before it is killed."""

        def wait(_: object) -> None:
            with suppress(OSError):
                self._input.close()
            self._process.wait()

        try:
            with anyio.move_on_after(GRACE_SECONDS, shield=True):
                await in_thread(wait)
        finally:
            self.kill()

    def kill(self) -> None:
        """Kill the child and whatever it has started."""
        if os.getpid() != self._owner:
            return  # this is a fork, whose original may still use the child
        with suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
            else:
                self._process.kill()
        self._process.wait()
        # A pipe cannot be closed while a thread reads it, and a process that left the group may keep that waiting.
        if self._turn.acquire(timeout=GRACE_SECONDS):
            for pipe in (self._input, self._output):
                with suppress(OSError):
                    pipe.close()
            self._turn.release()
