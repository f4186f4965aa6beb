"""Tasks in child processes, so that one that spins or crashes can be ended alone."""

from __future__ import annotations

import math
import os
import pickle
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from superred._engine.link import TaskLink, Workers
from superred._remote.child import GRACE_SECONDS, command, framed
from superred._remote.job import serve
from superred.result import TaskResult

_OVERRUN_SECONDS = 1
_GONE = (anyio.IncompleteRead, anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


class _Child:
    def __init__(self, process: Process) -> None:
        assert process.stdin is not None and process.stdout is not None  # noqa: PT018
        self._process, self._input, self._output = process, process.stdin, BufferedByteReceiveStream(process.stdout)

    async def send(self, message: bytes) -> None:
        await self._input.send(framed(message))

    async def run(self, index: int, link: TaskLink, seconds: float | None) -> TaskResult:
        await self.send(pickle.dumps((index, link.limited, link.stored)))
        with anyio.CancelScope() as overrun:
            while True:
                message = await self._output.receive_exactly(int.from_bytes(await self._output.receive_exactly(8)))
                if seconds is not None and overrun.deadline == math.inf:  # the clock starts once the child has loaded
                    overrun.deadline = anyio.current_time() + seconds + _OVERRUN_SECONDS
                result, reply = serve(link, message)
                if result is not None:
                    return result
                if reply is not None:
                    await self.send(reply)
        return link.so_far("timeout", f"not finished within {seconds:g} s; its process was killed")

    async def end(self, grace: float) -> int | None:
        """Ask the child to stop, then kill it and whatever it has started."""
        with anyio.CancelScope(shield=True):
            with anyio.move_on_after(grace), suppress(*_GONE):
                await self._input.aclose()
                await self._process.wait()
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL) if hasattr(os, "killpg") else self._process.kill()
            with anyio.move_on_after(GRACE_SECONDS), suppress(*_GONE):
                await self._process.aclose()
        return self._process.returncode


@asynccontextmanager
async def processes(payload: bytes, seconds: float | None, cores: int) -> AsyncIterator[Workers]:
    idle: list[_Child] = []

    async def run_task(index: int, link: TaskLink) -> TaskResult:
        fresh = not idle
        start = command("isolate_tasks")
        child = _Child(await anyio.open_process(start, stderr=None, start_new_session=True)) if fresh else idle.pop()
        try:
            if fresh:
                await child.send(payload)
            result = await child.run(index, link, seconds)
        except _GONE:
            return link.so_far("error", f"its process died with status {await child.end(GRACE_SECONDS)}")
        except BaseException:
            await child.end(GRACE_SECONDS)
            raise
        if result.error is None:
            idle.append(child)
        else:
            await child.end(0)  # it may have left a thread spinning
        return result

    try:
        yield run_task, cores
    finally:
        for child in idle:
            await child.end(GRACE_SECONDS)
