"""A model that brings code of its own is audited in another process, so that it cannot choose the exit status."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable
from functools import partial

from superred import InputError
from superred.apart import Answer, apart
from superred.cli import collect_less
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.url import Url

_SECONDS_A_CALL = 300.0


def needs_watching(request: Request) -> bool:
    """Whether the user's code would run in this process: a `module:function`, or a pickle. Or a call has a limit."""
    source, hosting = request.source, request.hosting
    if request.arrays.load is not None:
        return True
    if hosting.python is not None or hosting.sandbox:
        return False
    if hosting.timeout is not None and not isinstance(source.model, Url):
        return True
    paths = [each for each in (source.model, *source.preprocess) if isinstance(each, str | os.PathLike)]
    return source.trust_pickle or any(":" in os.path.basename(path) for path in paths)


def watched(request: Request, job: Callable[[], Answer]) -> Answer:
    """`job()` in a process of its own. If the model exits, crashes or hangs there, it raises `InputError`."""
    seconds = _SECONDS_A_CALL if request.hosting.timeout is None else request.hosting.timeout
    if not seconds > 0:
        raise InputError(f"--timeout must be above 0; got {seconds:g}")
    # A service limits each of its requests, and one call may wait for many.
    return apart(partial(_in_its_process, job), math.inf if isinstance(request.source.model, Url) else seconds)


def _in_its_process(job: Callable[[], Answer]) -> Answer:
    collect_less()
    return job()


def command_status(request: Request, command: Callable[[Request], int]) -> int:
    """`command(request)`, watched if need be. Only this process can print to a caller that has replaced the streams."""
    if needs_watching(request) and sys.stdout is sys.__stdout__:
        return watched(request, partial(command, request))
    return command(request)
