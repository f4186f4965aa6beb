"""The model that the user means, from its file or object and what stands in front of it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from superred import InputError
from superred.apart import is_apart
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.url import Url
from superred_targets.classifier import Needs, OneOutput, ServedModel, behind, load_hosted, needs, own_code
from superred_targets.classifier.adapters import load_model


def is_source(model: Any) -> bool:
    """Whether `model` says where a model is, and is not one."""
    return isinstance(model, str | os.PathLike)


def as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple | set) else [given]


def assemble(request: Request) -> Any:
    """The request's model, loaded where it is to run, behind its preprocessing."""
    source, hosting = request.source, request.hosting
    if isinstance(source.model, Url):
        options = request.given_of("service") | request.given_of("hosting")
        service = ServedModel(source.model.text, score=request.outcome.score, **options)
        model = _in_this_process(service, source.preprocess, source.trust_pickle)
    elif hosting.python is not None or hosting.sandbox:
        options = request.given_of("hosting")
        model = load_hosted(source.model, source.preprocess, trust_pickle=source.trust_pickle, **options)
    elif hosting.timeout is not None and not is_apart():
        raise InputError("--timeout needs --python, --sandbox, or a URL as the model, unless the command is run")
    else:
        model = _in_this_process(source.model, source.preprocess, source.trust_pickle)
    return model if source.model_output is None else OneOutput(model, source.model_output)


def _in_this_process(model: Any, preprocess: Sequence[Any], trust_pickle: bool) -> Any:
    parts = [load_model(part, trust_pickle=trust_pickle) if is_source(part) else part for part in (*preprocess, model)]
    for part in parts:
        needs_of(part)
    model = parts.pop()
    for step in reversed(parts):
        model = behind(step, model)
    return model


@own_code()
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
