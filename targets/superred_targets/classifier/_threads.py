"""One thread for the numerical libraries. More would contend with an audit's helpers, and can alter a last digit."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_LIBRARIES = ("sklearn", "xgboost", "lightgbm")


def is_from_library(model: Any) -> bool:
    return type(model).__module__.partition(".")[0] in _LIBRARIES


def one_thread(model: Any, kind: str | None = None) -> AbstractContextManager[Any]:
    """Limit the pools of this `kind`, or all. "openmp" holds for the calling thread, "blas" for the whole process.

    A user's own model is left its threads, as it is audited in one process.
    """
    if not is_from_library(model):
        return nullcontext()
    limit: AbstractContextManager[Any] = _pools(kind, frozenset(filter(sys.modules.get, _LIBRARIES))).limit(limits=1)
    return limit


@cache
def _pools(kind: str | None, loaded: frozenset[str]) -> Any:
    """The search for pools is slow, so it is repeated only when another library has been `loaded`."""
    pools = ThreadpoolController()
    return pools if kind is None else pools.select(user_api=kind)
