"""The child process of `isolate` and of `cores`. It runs tasks one at a time, and ends when its input does."""

from __future__ import annotations

import os
import pickle
import queue
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any

from superred._remote.job import RemoteLink, unpack, work
from superred.errors import InputError

GRACE_SECONDS = 2
LOADED = b"loaded"

_IDLE_SECONDS = 10  # a helper waits this long for more work, and so holds a run's data no longer
_SIZE_BYTES = 8


def framed(message: bytes) -> bytes:
    return len(message).to_bytes(_SIZE_BYTES) + message


def read_message(stream: IO[bytes]) -> bytes:
    """The next framed message, which is empty once the other end has gone."""
    size = int.from_bytes(stream.read(_SIZE_BYTES))
    message = stream.read(size)
    return message if len(message) == size else b""


class _Controller:
    """The child's end of the pipes."""

    def __init__(self) -> None:
        # The pipes are moved aside, so that a task that prints or reads cannot disturb them.
        self._source, self._sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._gone = threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        while message := read_message(self._source):
            self.inbox.put(message)
        self._gone.set()
        self.inbox.put(b"")
        time.sleep(GRACE_SECONDS)  # for the task's clean-up
        os._exit(1)

    def send(self, message: bytes) -> None:
        try:
            self._sink.write(framed(message))
            self._sink.flush()
        except BrokenPipeError:
            self._gone.set()

    def do(self, run: Any, index: int, limited: frozenset[str], stored: bool) -> None:
        work(run, index, RemoteLink(self.send, self.inbox.get, limited, stored), self._gone.is_set)
        sys.stdout.flush()


def isolate_tasks() -> None:
    """The first message is the packed run, which is answered with `LOADED`. Each later one orders a task."""
    controller, run = _Controller(), None
    if message := controller.inbox.get():
        run = unpack(pickle.loads(message))
        controller.send(LOADED)  # a run that cannot be loaded is reported by its first task
    while order := controller.inbox.get():
        controller.do(run, *pickle.loads(order))
    os._exit(0)  # without waiting for threads that a task has left behind


def help_with_runs() -> None:
    """A message is either a packed run, which is answered with `LOADED`, or an order for a task of the last run."""
    controller, run = _Controller(), None
    with suppress(queue.Empty):
        while message := controller.inbox.get(timeout=_IDLE_SECONDS):
            order = pickle.loads(message)
            if isinstance(order, tuple):
                controller.do(run, *order)
                continue
            run = unpack(order)
            if isinstance(run, InputError):
                break
            controller.send(LOADED)
    os._exit(0)
