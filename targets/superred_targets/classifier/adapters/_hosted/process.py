"""A process that is sent requests, and is trusted neither to answer nor to end."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

from superred_targets.classifier._portable import wire
from superred_targets.classifier.adapters import Unavailable

Result = TypeVar("Result")

_POLL_SECONDS = 0.2
_LAST_WORDS = 400
_MOST_ANSWERED = 2**30


class Process:
    """It ends with `stop`, with this object, with this interpreter, or at its first fault."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None) -> None:
        started: Future[subprocess.Popen[bytes]] = Future()
        self._printed = bytearray()
        self._attendant = threading.Thread(target=_attend, args=(argv, env, started, self._printed), daemon=True)
        self._attendant.start()
        self._child, self._is_ready = started.result(), False
        self.stop = weakref.finalize(self, _stop, self._child, os.getpid())

    def request(self, header: dict[str, Any], payload: bytes, seconds: float) -> wire.Message:
        """The reply. A crash, a hang or a reply that is no message raises `Unavailable`."""
        reply, deadline = _in_thread(lambda: self._exchange(header, payload)), time.monotonic() + seconds
        try:
            # A child of the model's can keep the pipes open after a crash, so the process itself is watched.
            while wait([reply], _POLL_SECONDS).not_done and self._child.poll() is None:
                if time.monotonic() > deadline:
                    raise Unavailable(f"the model did not answer within {seconds:g} s (see --timeout)")
            try:
                return reply.result(timeout=0)
            except (ValueError, TypeError, RecursionError):
                raise Unavailable("the model's process sent something that is no answer") from None
            except (EOFError, OSError):
                raise Unavailable(f"the model's process {self._end()}") from None
        except BaseException:
            self.stop()
            raise

    def last_words(self) -> str:
        """The end of what it printed. Once it has been sent rows, that may hold some."""
        self._attendant.join(_POLL_SECONDS)
        return " ".join(self._printed.decode(errors="replace").split())

    def _exchange(self, header: dict[str, Any], payload: bytes) -> wire.Message:
        requests, replies = self._child.stdin, self._child.stdout
        assert requests is not None and replies is not None  # noqa: PT018
        while not self._is_ready:
            line = replies.readline(_LAST_WORDS)
            if not line:
                raise EOFError
            self._is_ready = line == wire.READY
        wire.write(requests, header, payload)
        return wire.read(replies, _MOST_ANSWERED)

    def _end(self) -> str:
        try:
            status = self._child.wait(10 * _POLL_SECONDS)
        except subprocess.TimeoutExpired:
            return "stopped listening"
        return f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"


def _in_thread(work: Callable[[], Result]) -> Future[Result]:
    """Not in a pool, whose threads the interpreter would wait for as it exits."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _attend(
    argv: Sequence[str], env: Mapping[str, str] | None, started: Future[subprocess.Popen[bytes]], printed: bytearray
) -> None:
    """Start the process and drain what it prints. This thread stays, since bubblewrap would die with it."""
    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True)
    except Exception as error:
        started.set_exception(error)
        return
    started.set_result(child)
    assert child.stderr is not None
    with child.stderr:
        while chunk := os.read(child.stderr.fileno(), 2**16):
            printed[:] = (printed + chunk)[-_LAST_WORDS:]
    child.wait()


def _stop(child: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() != owner:  # a fork's copy
        return
    with suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
    child.wait()
    for stream in (child.stdin, child.stdout):
        # Beneath the buffer, whose lock a thread may hold for as long as a stray process keeps the pipe open.
        stream.raw.close()  # type: ignore[union-attr]
