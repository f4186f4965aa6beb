"""Both ends of the conversation between the controller and a task in another process.

A message is `(method, arguments, wants a reply)`, pickled. It travels only between the processes of one run.
"""

from __future__ import annotations

import hashlib
import json
import pickle
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import anyio
import cloudpickle
from attrs import evolve

from superred._engine.link import Amounts, TaskLink
from superred._engine.runner import Runner
from superred._store.fingerprint import is_installed
from superred._store.values import Encoder, Unstored, decode, type_name
from superred.budget import BudgetExhausted, Spent
from superred.claim import Task
from superred.errors import InputError, describe
from superred.result import Attempt, TaskResult
from superred.scope import Scope
from superred.secrets import holds_protected, protect_environment
from superred.trace import Trace

Jobs: TypeAlias = Mapping[int, tuple[Task, Scope]]

_first_seen: dict[str, str] = {}


def _sources() -> dict[str, str]:
    """By name, a digest of the file of each loaded module that is not installed, and so may be edited."""
    sources = {}
    for name, module in list(sys.modules.items()):
        # Not `getattr`, which would make a lazy module load.
        with suppress(AttributeError, KeyError, OSError):
            file = object.__getattribute__(module, "__dict__")["__file__"]
            if name not in ("__main__", "__mp_main__") and file.endswith(".py") and not is_installed(file):
                sources[name] = hashlib.sha256(Path(file).read_bytes()).hexdigest()
    return sources


def pack(runner: Runner, jobs: Jobs) -> bytes:
    """All of a run in one pickle, in which a model that the tasks share stands once."""
    try:
        return bytes(cloudpickle.dumps((runner, jobs, _sources())))
    except Exception as error:
        raise InputError(
            f"the claim, target or attacker cannot be sent to another process ({describe(error)}); "
            "make locks, clients and open files inside the factory"
        ) from error


def unpack(payload: bytes) -> tuple[Runner, Jobs] | InputError:
    protect_environment()
    try:
        runner, jobs, sources = pickle.loads(payload)
    except Exception as error:
        return InputError(f"a worker cannot load the run ({describe(error)}); it needs the same packages and modules")
    # A module travels as its name, and a worker that outlives a run keeps the code that it imported then.
    for name, digest in _sources().items():
        if _first_seen.setdefault(name, digest) != sources.get(name, _first_seen[name]):
            return InputError(f"a worker has another version of {name}; give it the same file, and restart the workers")
    return runner, jobs


class RemoteLink:
    """A task's `Link` in a worker. `send` passes a message on, and `receive` waits for the reply to the last."""

    def __init__(
        self, send: Callable[[bytes], None], receive: Callable[[], bytes], limited: frozenset[str], stored: bool
    ) -> None:
        self._send, self._receive, self.limited, self._stored = send, receive, limited, stored
        self._lock = threading.Lock()

    def tell(self, method: str, *arguments: Any, ask: bool = False) -> Any:
        message = cloudpickle.dumps((method, arguments, ask))
        with self._lock:
            self._send(message)
            return pickle.loads(self._receive()) if ask else None

    def take(self, amounts: Amounts, hold: bool) -> BudgetExhausted | bool:
        answer: BudgetExhausted | bool = self.tell("take", amounts, hold, ask=True)
        return answer

    def settle(self, held: Amounts, used: Amounts) -> None:
        self.tell("settle", held, used)

    def record(self, spent: Spent, attempt: Attempt | None) -> None:
        if attempt is not None:
            metrics = {name: _sendable(value) for name, value in attempt.verdict.metrics.items()}
            trace = Trace((tag, _sendable(value)) for tag, value in attempt.trace)
            verdict = evolve(attempt.verdict, metrics=metrics, rationale=_sendable(attempt.verdict.rationale))
            attempt = evolve(attempt, trace=trace, verdict=verdict)
        self.tell("record", spent, attempt)

    def recall(self, request: str) -> Any:
        return self.tell("recall", request, ask=True) if self._stored else None

    def remember(self, request: str, reply: Any) -> None:
        if self._stored:
            self.tell("remember", request, _sendable(reply))

    def halt(self, error: Exception) -> None:
        self.tell("halt", error)


def _sendable(value: Any) -> Any:
    try:
        pickled = cloudpickle.dumps(value)
    except Exception as error:
        return Unstored(type_name(type(value)), f"it cannot leave its process ({describe(error)})")
    return _scrubbed(value) if holds_protected(pickled) else value


def _scrubbed(value: Any) -> Any:
    """`value` as a store would give it back. The controller may not know this worker's keys, so cannot scrub them."""
    blobs: list[bytes] = []

    def put(content: bytes) -> str:
        blobs.append(content)
        return str(len(blobs) - 1)

    return json.loads(json.dumps(Encoder(put).whole(value)), object_hook=partial(decode, lambda key: blobs[int(key)]))


def work(run: tuple[Runner, Jobs] | InputError, index: int, link: RemoteLink, stopped: Callable[[], bool]) -> None:
    """Run one task in a worker, until it ends or `stopped()` says that the controller has gone."""
    if isinstance(run, InputError):
        link.halt(run)
        return
    runner, jobs = run

    async def main() -> None:
        async with anyio.create_task_group() as group:

            async def watch() -> None:
                await anyio.sleep(0.25)
                while not stopped():
                    await anyio.sleep(0.25)
                group.cancel_scope.cancel()

            group.start_soon(watch)
            link.tell("restart")
            link.tell("finish", evolve(await runner.run(*jobs[index], link), attempts=()))
            group.cancel_scope.cancel()

    anyio.run(main)


def serve(link: TaskLink, message: bytes) -> tuple[TaskResult | None, bytes | None]:
    """Act on a worker's message. Returns the task's result if this is its last, and the reply if it wants one."""
    try:
        method, arguments, ask = pickle.loads(message)
    except Exception as error:
        return link.so_far("error", f"a value from the worker cannot be read: {describe(error)}"), None
    if method == "finish":
        return arguments[0], None
    answer = getattr(link, method)(*arguments)
    return None, cloudpickle.dumps(answer) if ask else None
