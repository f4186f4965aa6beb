"""Tasks on the workers of a Dask cluster. Messages pass through queues on the scheduler."""

from __future__ import annotations

import importlib
import math
import threading
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache, partial
from typing import Any

import anyio
from anyio import to_thread

from superred._engine.link import TaskLink, Workers
from superred._remote.job import RemoteLink, serve, unpack, work
from superred.errors import InputError, describe
from superred.result import TaskResult

try:
    distributed: Any = importlib.import_module("distributed")
except ImportError:
    raise InputError("a cluster needs the dask extra: pip install '.[dask]' in superred's folder") from None

_PATIENCE_SECONDS = 120
_LOADING = threading.Lock()


class _Payload(distributed.WorkerPlugin):  # type: ignore[misc]
    """The scheduler sends a plugin to each worker once, those that join or restart later included."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._run: Any = None

    def run(self) -> Any:
        with _LOADING:
            if self._run is None:
                self._run, self._content = unpack(self._content), b""
            return self._run


def _work(name: str, index: int, limited: frozenset[str], stored: bool) -> None:
    worker, client = distributed.get_worker(), distributed.get_client()
    outbox = distributed.Queue(name, client)
    # A task whose worker died is run again elsewhere, and must not read the replies meant for the first.
    address = f"{name}-{uuid.uuid4().hex}"
    inbox = cache(lambda: distributed.Queue(address, client))
    link = RemoteLink(
        lambda message: outbox.put((index, address, message)), lambda: inbox().get(_PATIENCE_SECONDS), limited, stored
    )
    try:
        work(worker.plugins[name].run(), index, link, lambda: name not in worker.plugins)
    finally:
        if inbox.cache_info().currsize:
            inbox().close()


async def _call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return await to_thread.run_sync(partial(function, *args, **kwargs), abandon_on_cancel=True)


def _collect(queue: Any) -> list[Any]:
    # Without a timeout, since the scheduler logs each one that expires as an error.
    first = queue.get()
    return [first] if first is None else [first, *queue.get(batch=True)]


class _Cluster:
    def __init__(self, client: Any, name: str, halt: Callable[[Exception], None]) -> None:
        self._client, self._name, self._halt = client, name, halt
        self._mail: dict[int, Any] = {}

    async def listen(self, queue: Any) -> None:
        """Hand each message to the task that it is about, until a `None` comes."""
        try:
            while True:
                for letter in await _call(_collect, queue):
                    if letter is None:
                        return
                    index, address, message = letter
                    if index in self._mail:
                        self._mail[index].send_nowait((address, message))
        except Exception as error:
            self._halt(InputError(f"the cluster was lost ({describe(error)})"))

    async def run_task(self, index: int, link: TaskLink) -> TaskResult:
        self._mail[index], messages = anyio.create_memory_object_stream[tuple[str, bytes]](math.inf)
        future = self._client.submit(_work, self._name, index, link.limited, link.stored, key=f"{self._name}-{index}")
        replies: dict[str, Any] = {}
        try:
            while True:
                failed = future.status in ("error", "cancelled", "lost") and future.done()
                with anyio.move_on_after(1) as quiet:
                    address, message = await messages.receive()
                if quiet.cancelled_caught:
                    if failed:  # and its last messages have had time to arrive
                        cause = await _call(future.exception) if future.status == "error" else None
                        return link.so_far("error", f"its worker failed: {describe(cause) if cause else 'cancelled'}")
                    continue
                result, reply = serve(link, message)
                if result is not None:
                    return result
                if reply is not None:
                    if address not in replies:
                        replies[address] = await _call(distributed.Queue, address, self._client)
                    await _call(replies[address].put, reply)
        except Exception as error:
            self._halt(InputError(f"the cluster was lost ({describe(error)})"))
            return link.so_far("error", "the cluster was lost")
        finally:
            self._mail.pop(index).close()
            messages.close()
            future.release()
            for queue in replies.values():
                with suppress(Exception):
                    queue.close()


async def _quietly(function: Callable[..., Any], *args: Any) -> None:
    with anyio.move_on_after(10, shield=True), suppress(Exception):
        await _call(function, *args)


@asynccontextmanager
async def cluster(client: Any, payload: bytes, halt: Callable[[Exception], None]) -> AsyncIterator[Workers]:
    name = f"superred-{uuid.uuid4().hex}"
    async with AsyncExitStack() as stack:
        try:
            if isinstance(client, str):
                client = await _call(distributed.Client, client, set_as_default=False)
                stack.push_async_callback(_quietly, client.close)
            if not isinstance(client, distributed.Client) or client.asynchronous:
                raise InputError(
                    "cluster must be a scheduler's address, or a distributed.Client that is not asynchronous"
                )
            await _call(client.register_plugin, _Payload(payload), name=name)
            stack.push_async_callback(_quietly, client.unregister_worker_plugin, name)
            queue = await _call(distributed.Queue, name, client)
            stack.push_async_callback(_quietly, queue.close)
            threads = sum((await _call(client.nthreads)).values())
        except OSError as error:
            raise InputError(f"the cluster cannot be reached ({describe(error)})") from error
        workers = _Cluster(client, name, halt)
        async with anyio.create_task_group() as group:
            group.start_soon(workers.listen, queue)
            try:
                yield workers.run_task, max(8, 2 * threads)
            finally:
                await _quietly(queue.put, None)
                group.cancel_scope.deadline = anyio.current_time() + 1
