"""A Python function, or any other callable, from a table to probabilities."""

from __future__ import annotations

from typing import Any

from attrs import evolve

from superred_targets.classifier.adapters import Adapted, ModelAdapter


def _wrap(model: Any) -> Adapted | None:
    if not callable(model) or isinstance(model, type) or hasattr(model, "predict_proba"):
        return None
    return evolve(Adapted.of(model), name=_name(model), probabilities=model)


def _name(model: Any) -> str:
    function = getattr(model, "func", model)  # inside a partial
    name = getattr(function, "__name__", None)
    if name is None:
        return type(function).__name__
    return "Python function" if name == "<lambda>" else f"{name}()"


ADAPTER = ModelAdapter(wrap=_wrap, priority=-2)
