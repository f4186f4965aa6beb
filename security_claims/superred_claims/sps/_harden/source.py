"""An unfitted estimator as the lines of Python that make it."""

from __future__ import annotations

import inspect
import math
import sys
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

_WIDTH = 100
_INDENT = "    "


def rebuilding_code(model: Any, labels: str = "its labels") -> str:
    """It expects the training table `X`, its `labels` as `y`, and `original` if the audited model is kept inside."""
    imports: set[str] = set()
    expression = _source(model, imports, 0)
    expects = f"X is the training table, as the audited model took it.\n# y is {' '.join(labels.split())}."
    if "FrozenEstimator(original)" in expression:
        expects += "\n# `original` is the audited model, as a scikit-learn estimator."
    return "\n".join([f"# {expects}", *sorted(imports), "", f"model = {expression}", "model.fit(X, y)", ""])


def _source(value: Any, imports: set[str], depth: int) -> str:
    if isinstance(value, FrozenEstimator):
        return f"{_imported(type(value), imports)}(original)"
    if isinstance(value, BaseEstimator):
        changed = [f"{name}={_source(each, imports, depth + 1)}" for name, each in _changed(value).items()]
        return _joined(f"{_imported(type(value), imports)}(", changed, ")", depth)
    if isinstance(value, np.ndarray | np.generic):
        return _source(value.tolist(), imports, depth)
    if isinstance(value, list | tuple):
        items = [_source(each, imports, depth + 1) for each in value]
        return (
            _joined("[", items, "]", depth)
            if isinstance(value, list)
            else _joined("(", items, ",)" if len(items) == 1 else ")", depth)
        )
    if isinstance(value, dict):
        return _joined(
            "{", [f"{key!r}: {_source(each, imports, depth + 1)}" for key, each in value.items()], "}", depth
        )
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if callable(value) and hasattr(value, "__name__"):
        return _imported(value, imports)
    if type(value).__module__.startswith("sklearn") and hasattr(value, "__dict__"):  # a splitter or a column selector
        given = [name for name in inspect.signature(type(value)).parameters if name in vars(value)]
        settings = [f"{name}={_source(vars(value)[name], imports, depth + 1)}" for name in given]
        return _joined(f"{_imported(type(value), imports)}(", settings, ")", depth)
    return repr(value)


def _changed(estimator: Any) -> dict[str, Any]:
    """The settings that are not at their default. XGBoost's and LightGBM's are declared by their base classes."""
    defaults: dict[str, Any] = {}
    for kind in reversed(type(estimator).__mro__):
        defaults |= {name: each.default for name, each in inspect.signature(kind.__init__).parameters.items()}  # type: ignore[misc]
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if repr(value) != repr(defaults.get(name))
    }


def _imported(thing: Any, imports: set[str]) -> str:
    """Its name, imported from the shortest path that has it."""
    name, parts = str(thing.__name__), getattr(thing, "__module__", "numpy").split(".")
    homes = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    home = next((each for each in homes if getattr(sys.modules.get(each), name, None) is thing), ".".join(parts))
    if home != "builtins":
        imports.add(f"from {home} import {name}")
    return name


def _joined(opening: str, items: list[str], closing: str, depth: int) -> str:
    line = f"{opening}{', '.join(items)}{closing}"
    if len(line) + len(_INDENT) * depth <= _WIDTH and "\n" not in line:
        return line
    if all(len(item) < _WIDTH / 5 for item in items) and opening in "[(":
        return line  # a long list of names or signs stays on its line
    inner = "".join(f"{_INDENT * (depth + 1)}{item},\n" for item in items)
    return f"{opening}\n{inner}{_INDENT * depth}{closing.lstrip(',')}"
