"""The model that the user means, from its file or object and what stands in front of it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from superred import InputError
from superred.files import AnyPath
from superred_claims.sps._request.url import SERVICE_ARGUMENTS, as_url, flag_of
from superred_targets.classifier import Needs, OneOutput, ServedModel, behind, load_hosted, needs
from superred_targets.classifier.adapters import Unavailable, load_model


def is_source(model: Any) -> bool:
    """Whether `model` says where a model is, and is not one."""
    return isinstance(model, str | os.PathLike)


def as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple | set) else [given]


def assemble(
    model: Any,
    preprocess: Any = None,
    *,
    trust_pickle: bool = False,
    python: AnyPath | None = None,
    sandbox: bool = False,
    sandbox_read: Any = None,
    sandbox_memory: float | None = None,
    timeout: float | None = None,
    model_output: str | int | None = None,
    score: bool = False,
    **service: Any,
) -> Any:
    """`model` behind each of the steps in `preprocess`. Any of them may be a file, and `model` a URL.

    `model_output` chooses one of its several outputs. `service` are `ServedModel`'s arguments.
    """
    if unknown := service.keys() - SERVICE_ARGUMENTS:
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    service = {name: value for name, value in service.items() if value is not None}
    if url := as_url(model):
        if python is not None or sandbox:
            raise InputError("--python and --sandbox load a model's file; a service needs neither")
        service |= {} if timeout is None else {"timeout": timeout}
        model, timeout = ServedModel(url.text, score=score, **service), None
    elif service:
        raise InputError(f"{flag_of(min(service))} needs a URL as the model")
    if sandbox_read and not sandbox:
        raise InputError("--sandbox-read needs --sandbox")
    if sandbox_memory is not None and not sandbox:
        raise InputError("--sandbox-memory needs --sandbox")
    if python is not None or sandbox:
        where: dict[str, Any] = {"python": python, "sandbox": sandbox, "sandbox_read": as_list(sandbox_read)}
        where |= {"timeout": timeout, "sandbox_memory": sandbox_memory}
        model = load_hosted(model, as_list(preprocess), trust_pickle=trust_pickle, **where)
    elif timeout is not None:
        raise InputError("--timeout needs --python, --sandbox, or a URL as the model")
    else:
        model = _in_this_process(model, preprocess, trust_pickle)
    return model if model_output is None else OneOutput(model, model_output)


def _in_this_process(model: Any, preprocess: Any, trust_pickle: bool) -> Any:
    parts = [
        load_model(part, trust_pickle=trust_pickle) if is_source(part) else part
        for part in (*as_list(preprocess), model)
    ]
    for part in parts:
        needs_of(part)
    model = parts.pop()
    for step in reversed(parts):
        model = behind(step, model)
    return model


@contextmanager
def reachable() -> Iterator[None]:
    """Before an audit there is no report to leave a gap in, so a model that does not answer is bad input."""
    try:
        yield
    except Unavailable as error:
        raise InputError(str(error)) from None


def needs_of(model: Any) -> Needs:
    last = model
    while isinstance(last, Pipeline):
        last = last.steps[-1][1]
    try:
        is_estimator = hasattr(last, "fit") and hasattr(last, "__sklearn_tags__") and not isinstance(last, type)
        if is_estimator and not hasattr(last, "classes_"):
            check_is_fitted(last)
        return needs(model)
    except NotFittedError:
        raise InputError(f"the model ({type(model).__name__}) has not been fitted") from None
