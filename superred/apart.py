"""A job in a process of its own, for a command that runs other people's code.

That code can exit, crash or never return. In the command's own process it would choose the exit status.
"""

from __future__ import annotations

import io
import math
import multiprocessing
import os
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psutil

from superred.errors import InputError, describe

# The ends of a `multiprocessing.Pipe` are handles on Windows, and descriptors elsewhere.
if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as Connection
    from os import set_handle_inheritable as set_inheritable
else:
    from multiprocessing.connection import Connection
    from os import set_inheritable

__all__ = ["apart", "is_apart", "timed"]

Answer = TypeVar("Answer")

_START = "import sys; sys.path[:] = sys.argv[2:]; from superred.apart import _serve; _serve(int(sys.argv.pop(1)))"
_POLL_SECONDS, _SECONDS_TO_END = 0.2, 5

_parent: Connection | None = None
_sending = threading.Lock()


def apart(job: Callable[[], Answer], seconds: float = math.inf) -> Answer:
    """Run a job in a new process, which shares this one's folder, terminal and open files.

    Args:
        job: It and its answer must be picklable. Its warnings and errors are raised here.
        seconds: How long each of its `timed` calls may take.

    Returns:
        What it returned.

    Raises:
        InputError: If the process ended without an answer, or a call took too long.
    """
    ours, theirs = multiprocessing.Pipe()
    with ours:
        with theirs:
            set_inheritable(theirs.fileno(), True)
            # Not by multiprocessing, which would run the user's script again.
            start = [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)]
            child = subprocess.Popen(start, close_fds=False)
        try:
            with suppress(ConnectionError):  # it has ended already, and `_answer` says how
                ours.send(job)
            answer: Answer = _answer(child, ours, seconds)
            return answer
        finally:
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                child.wait(_SECONDS_TO_END)
            _kill(child)


def _answer(child: subprocess.Popen[bytes], connection: Connection, seconds: float) -> Any:
    deadlines: dict[int, float] = {}
    for message in _messages(child, connection):
        match message:
            case "began", call:
                deadlines[call] = time.monotonic() + seconds
            case "ended", call:
                del deadlines[call]
            case "warning", text:
                warnings.warn(text, stacklevel=1)
            case "error", error:
                raise error
            case "answer", answer:
                return answer
        if time.monotonic() > min(deadlines.values(), default=math.inf):
            _kill(child)
            raise InputError(f"the model did not answer within {seconds:g} s (see --timeout)")
    with suppress(subprocess.TimeoutExpired):
        child.wait(_SECONDS_TO_END)
    _kill(child)
    if child.returncode < 0:
        raise InputError(f"the process that ran the model was ended by signal {-child.returncode}")
    raise InputError(f"the process that ran the model ended early, with status {child.returncode}")


def _messages(child: subprocess.Popen[bytes], connection: Connection) -> Iterator[tuple[str, Any] | None]:
    """With `None` for each silence. The child itself is watched too, as a library's fork may keep its end open."""
    with suppress(EOFError, OSError):
        while child.poll() is None or connection.poll():
            yield connection.recv() if connection.poll(_POLL_SECONDS) else None


def _kill(child: subprocess.Popen[bytes]) -> None:
    """And what it has started, which would keep the command's output open, so that its reader never ends."""
    if child.poll() is None:
        started = []
        with suppress(psutil.Error):
            started = psutil.Process(child.pid).children(recursive=True)
        child.kill()
        for each in started:
            with suppress(psutil.Error):
                each.kill()
    child.wait()


def is_apart() -> bool:
    """Whether this is the process of a job that runs `apart`, in which a `timed` call cannot hang."""
    return _parent is not None


@contextmanager
def timed() -> Iterator[None]:
    """Around a call that may never return. It has a limit only in a job that runs `apart`."""
    call = object()
    _tell("began", id(call))
    try:
        yield
    finally:
        _tell("ended", id(call))


def _tell(kind: str, value: object) -> None:
    if _parent is not None:
        with _sending:
            _parent.send((kind, value))


def _serve(handle: int) -> None:
    global _parent
    set_inheritable(handle, False)
    _parent = Connection(handle)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_disown)
    del sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: _tell("warning", str(message))
    try:
        job = _parent.recv()
        threading.Thread(target=_end_with, args=(_parent,), daemon=True).start()
        answer = job()
        with suppress(BrokenPipeError):
            sys.stdout.flush()
        _tell("answer", answer)
    except BaseException as error:
        _tell("error", _sendable(error))


def _disown() -> None:
    """A process that the job forks must not answer for it."""
    global _parent
    if _parent is not None:
        _parent.close()
    _parent = None


def _end_with(parent: Connection) -> None:
    """The parent sends nothing more, so the wait ends only if it was killed."""
    with suppress(OSError):
        parent.poll(None)
    os._exit(2)


def _sendable(error: BaseException) -> BaseException:
    """The parent must not exit by it, nor import the job's code in order to read it."""
    is_known = type(error).__module__ in ("builtins", InputError.__module__)
    if is_known and isinstance(error, InputError | OSError | KeyboardInterrupt):
        # Dask has errors pickled with their tracebacks and causes, which may be too deep for it.
        error.__cause__ = error.__context__ = None
        return error.with_traceback(None)
    if isinstance(error, InputError):
        return InputError(str(error))
    plain = RuntimeError(describe(error))
    plain.add_note("".join(traceback.format_exception(error)))
    return plain
