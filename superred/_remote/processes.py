"""Tasks in child processes, so that one that spins or crashes can be ended alone."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from superred._engine.link import TaskLink, Workers
from superred._remote.parent import Child
from superred.result import TaskResult


@asynccontextmanager
async def processes(payload: bytes, seconds: float | None, cores: int) -> AsyncIterator[Workers]:
    idle: list[Child] = []

    async def run_task(index: int, link: TaskLink) -> TaskResult:
        is_loaded = bool(idle)
        child = idle.pop() if is_loaded else Child("isolate_tasks")
        try:
            is_loaded = is_loaded or await child.load(payload)
            result = await child.run(index, link, seconds) if is_loaded else None
        except BaseException:
            await child.end()
            raise
        if result is None:
            await child.end()
            return link.so_far("error", f"its process died with status {child.exit_status}")
        if result.error is None:
            idle.append(child)
        else:
            child.kill()  # it may have left a thread spinning
        return result

    try:
        yield run_task, cores
    finally:
        for child in idle:
            await child.end()
