"""A model's own code, which may exit or hang where a library's would raise."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from superred import InputError
from superred.apart import timed

_KNOWN = {"sklearn", "xgboost", "lightgbm", "numpy", "scipy", "pandas", "superred_targets", "superred_claims"}
_EXITED = "the model's code tried to end the program, as sys.exit does"

_exits: list[str] = []


class Unavailable(Exception):
    """The model crashed, hung or could not be reached. Unlike a refusal of some rows, this always leaves a gap."""


@contextmanager
def own_code() -> Iterator[None]:
    """Around a call of a model's code. If it exits, the model is `Unavailable`. A command also limits its time."""
    try:
        with timed():
            yield
    except SystemExit:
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
