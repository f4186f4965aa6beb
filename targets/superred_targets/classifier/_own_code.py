"""A model's own code, which may exit or hang where a library's would raise."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import FunctionType
from typing import Any

from superred import InputError
from superred.apart import is_apart, timed

_KNOWN = {"sklearn", "xgboost", "lightgbm", "numpy", "scipy", "pandas", "superred_targets", "superred_claims"}
_EXITED = "the model's code tried to end the program, as sys.exit does"

_exits: list[str] = []


class Unavailable(Exception):
    """The model crashed, hung or could not be reached. Unlike a refusal of some rows, this always leaves a gap."""


class _ModelsFolder:
    """A model's code may change the working folder, to find its own files. That holds only while it runs.

    Otherwise the user's paths would lead to other tables, and reports would replace files that nobody named.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0
        self._users = ""
        self._models: str | None = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._users = os.getcwd()
                if self._models is not None:
                    os.chdir(self._models)
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls and os.getcwd() != self._users:
                self._models = os.getcwd()
                os.chdir(self._users)


_models_folder = _ModelsFolder()


@contextmanager
def own_code() -> Iterator[None]:
    """Around a call of a model's code. If it exits, the model is `Unavailable`. A command also limits its time."""
    process = os.getpid()
    # Only a process apart holds a single model, whose folder can be remembered.
    folder = _models_folder if is_apart() else nullcontext()
    try:
        with timed(), folder:
            yield
    except SystemExit as ending:
        if os.getpid() != process:  # the model's fork has done its work, and must not go on with the audit
            os._exit(ending.code if isinstance(ending.code, int) else int(ending.code is not None))
        _exits.append(_EXITED)
        raise Unavailable(_EXITED) from None


@contextmanager
def reachable() -> Iterator[None]:
    """Around a job. A model that is `Unavailable` where no report can hold the gap is bad input.

    So is one that exited, even in a step that may fail without harm, as a trial fit or an advisory check may.
    """
    earlier = len(_exits)
    try:
        yield
    except Unavailable as error:
        raise InputError(str(error)) from None
    if len(_exits) > earlier:
        raise InputError(_EXITED)


class _OfLibraries(pickle.Pickler):
    """It refuses a class or function that is no library's."""

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, type | FunctionType):
            package = part.__module__.partition(".")[0]
            if package not in _KNOWN and package not in sys.stdlib_module_names:
                raise pickle.PicklingError(package)
        return NotImplemented


def has_own_code(model: Any) -> bool:
    """Whether any part of it, such as a step in a pipeline, is a class or function of the user's."""
    try:
        with open(os.devnull, "wb") as nowhere:
            _OfLibraries(nowhere, pickle.HIGHEST_PROTOCOL).dump(model)
    except Exception:
        return True
    return False
