"""Running users' blocking code beside the event loop."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeAlias, TypeVar

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal
from anyio.lowlevel import checkpoint_if_cancelled

Bridge: TypeAlias = Callable[..., Any]
Value = TypeVar("Value")


class Stopped(BaseException):
    """The task is over. It carries no reason, and `except Exception` cannot swallow it."""


def is_async(function: Any) -> bool:
    if inspect.iscoroutinefunction(function):
        return True
    while isinstance(function, partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


async def in_thread(function: Callable[[Bridge], Any]) -> Any:
    """Run `function(bridge)` in a thread of its own; `bridge(f, *args)` runs `f` back in the event loop.

    Cancellation abandons the thread, whose next bridge call raises `Stopped`. anyio's pool does not serve here:
    attackers that wait in it starve the targets that they wait for, and a hung one keeps the process from exiting.
    """
    outcome: Future[Any] = Future()
    finished = anyio.Event()
    loop_thread = threading.get_ident()

    def bridge(function: Callable[..., Any], *args: Any) -> Any:
        if threading.get_ident() == loop_thread:
            raise RuntimeError("a blocking session or run was used in an `async def`; use a plain `def` there")
        return _call(portal, function, *args)

    def work() -> None:
        try:
            outcome.set_result(function(bridge))
        except BaseException as error:
            outcome.set_exception(error)
        with suppress(Stopped):
            _call(portal, finished.set)

    async with BlockingPortal() as portal:
        threading.Thread(target=copy_context().run, args=(work,), daemon=True, name="superred").start()
        await finished.wait()
        await portal.stop(cancel_remaining=True)
    await checkpoint_if_cancelled()
    return outcome.result()


def _call(portal: BlockingPortal, function: Callable[..., Any], *args: Any) -> Any:
    async def guarded() -> tuple[Any, BaseException | None]:
        # The portal would tear down its task group on a BaseException, such as an exhausted budget.
        try:
            value = function(*args)
            return (await value if inspect.isawaitable(value) else value), None
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:
            return None, error

    try:
        value, error = portal.call(guarded)
    except (CancelledError, RuntimeError):
        raise Stopped from None
    if error is not None:
        raise error
    return value


def run_blocking(function: Callable[[], Awaitable[Value]]) -> Value:
    """Run an async function to its end, in a loop of its own, even if this thread is running one."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_beside(function, asyncio.current_task())
    return anyio.run(function)


def _run_beside(function: Callable[[], Awaitable[Value]], caller: asyncio.Task[Any] | None) -> Value:
    requests = caller.cancelling() if caller else 0
    with start_blocking_portal() as portal:
        future = portal.start_task_soon(function)
        while not wait([future], timeout=0.1).done:
            # Under asyncio.run, Ctrl-C raises nothing: it only marks the caller's task, which is blocked here.
            if caller and caller.cancelling() > requests:
                raise asyncio.CancelledError
        return future.result()
