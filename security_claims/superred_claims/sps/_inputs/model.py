"""The model that the user means, from its file or object and what stands in front of it."""

from __future__ import annotations

import os
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from superred import InputError
from superred_targets.classifier import Needs, behind, needs
from superred_targets.classifier.adapters import load_model


def is_source(model: Any) -> bool:
    """Whether `model` says where a model is, and is not one."""
    return isinstance(model, str | os.PathLike)


def as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple | set) else [given]


def assemble(model: Any, preprocess: Any = None, *, trust_pickle: bool = False) -> Any:
    """`model` behind each of the steps in `preprocess`. Any of them may be a file."""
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
