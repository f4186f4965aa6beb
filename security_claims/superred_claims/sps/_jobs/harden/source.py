"""An unfitted estimator as the lines of Python that make it."""

from __future__ import annotations

import inspect
import keyword
import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

_WIDTH = 100
_INDENT = "    "


def rebuilding_code(model: Any, labels: str = "its labels") -> str:
    """It expects the training table `X`, its `labels` as `y`, and `original` if the audited model is kept inside.

    Users' text stands only in string literals. Not even a comment is safe: it can declare the file's encoding.
    """
    imports: set[str] = set()
    expression = _source(model, imports, 0)
    comments = ["# X is the training table, as the audited model took it. Y_IS says what y holds."]
    if any(line.endswith(f"import {FrozenEstimator.__name__}") for line in imports):
        comments.append("# `original` is the audited model, as a scikit-learn estimator.")
    lines = [*comments, *sorted(imports), "", f"Y_IS = {str(labels)!r}", f"model = {expression}", "model.fit(X, y)", ""]
    return "\n".join(lines)


def _source(value: Any, imports: set[str], depth: int) -> str:
    if isinstance(value, FrozenEstimator):
        return f"{_imported(type(value), imports)}(original)"
    if isinstance(value, BaseEstimator):
        return _call(type(value), _changed(value), imports, depth)
    if isinstance(value, np.ndarray | np.generic | pd.Index | pd.Series):
        return _source(value.tolist(), imports, depth)
    if isinstance(value, list | tuple):
        items = [_source(each, imports, depth + 1) for each in value]
        if isinstance(value, list):
            return _joined("[", items, "]", depth)
        return _joined("(", items, ",)" if len(items) == 1 else ")", depth)
    if isinstance(value, dict):
        pairs = [f"{_source(key, imports, 0)}: {_source(each, imports, depth + 1)}" for key, each in value.items()]
        return _joined("{", pairs, "}", depth)
    if isinstance(value, set | frozenset):
        return f"set({_source(sorted(value, key=repr), imports, depth)})"
    if isinstance(value, slice | range):
        return f"{type(value).__name__}{_source((value.start, value.stop, value.step), imports, depth)}"
    return _single(value, imports, depth)


def _single(value: Any, imports: set[str], depth: int) -> str:
    """The source of what is neither an estimator nor a collection."""
    if isinstance(value, np.dtype):
        return repr(value.str)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if callable(value) and hasattr(value, "__name__"):
        return _imported(value, imports)
    if type(value).__module__.startswith("sklearn") and hasattr(value, "__dict__"):  # a splitter or a column selector
        given = [name for name in inspect.signature(type(value)).parameters if name in vars(value)]
        return _call(type(value), {name: vars(value)[name] for name in given}, imports, depth)
    for kind in (bool, int, float, str, bytes):
        if isinstance(value, kind):
            return repr(value) if type(value) is kind else kind.__repr__(value)
    # Any other object's repr may hold a column's name without quotes.
    return "None" if value is None else _to_fill_in(type(value).__name__, imports)


def _call(kind: type, settings: Mapping[str, Any], imports: set[str], depth: int) -> str:
    """XGBoost and LightGBM take settings of any name."""
    odd = {name: value for name, value in settings.items() if not _is_name(name)}
    arguments = [f"{name}={_source(value, imports, depth + 1)}" for name, value in settings.items() if name not in odd]
    if odd:
        arguments.append(f"**{_source(odd, imports, depth + 1)}")
    return _joined(f"{_imported(kind, imports)}(", arguments, ")", depth)


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _to_fill_in(name: str, imports: set[str]) -> str:
    """What cannot be written out stops the script with a `NameError`, until its user supplies it."""
    imports.add("# Replace each FILL_IN with the object of that name or type in the audited model.")
    return f"FILL_IN({name!r})"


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
    if not all(map(_is_name, [name, *parts])):  # as a lambda's is not
        return _to_fill_in(name, imports)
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
