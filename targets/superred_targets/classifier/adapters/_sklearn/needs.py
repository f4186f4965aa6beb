"""What a fitted model says about the table that it expects."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from attrs import evolve
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from superred_targets.classifier.adapters import Adapted, Needs, adapt
from superred_targets.classifier.adapters._sklearn.wrappers import steps

ENCODERS = (OneHotEncoder, OrdinalEncoder, TargetEncoder)


def read_needs(model: Any) -> Needs:
    """The columns are those of the first step, which may be another library's model."""
    first = next(steps(model), model)
    needs = Adapted.of(model).needs if first is model else adapt(first).needs
    keys: list[Hashable] = list(range(needs.width or 0) if needs.names is None else needs.names)
    categories = dict(needs.categories)
    if getattr(first, "is_categorical_", None) is not None:
        categories |= {key: [] for key, flag in zip(keys, first.is_categorical_, strict=False) if flag}
    categories |= _encoded(model, keys)
    dropped = {key for part, chosen in _parts(first, keys) if part == "drop" for key in chosen}
    read = {key for part, chosen in _parts(first, keys) if part != "drop" for key in chosen}
    return evolve(
        needs, classes=Adapted.of(model).needs.classes, categories=categories, unused=frozenset(dropped - read)
    )


def _parts(step: Any, keys: list[Hashable]) -> Iterator[tuple[Any, list[Hashable]]]:
    """Each part of a `ColumnTransformer`, with the keys of the columns that it gets."""
    if not isinstance(step, ColumnTransformer):
        return
    for _, part, selector in step.transformers_:
        wanted = [] if isinstance(selector, slice) else np.atleast_1d(np.asarray(selector, dtype=object)).tolist()
        if wanted and isinstance(wanted[0], str):
            yield part, wanted
        elif isinstance(selector, slice) and isinstance(selector.start or selector.stop, str):
            stop = None if selector.stop is None else keys.index(selector.stop) + 1
            yield part, keys[None if selector.start is None else keys.index(selector.start) : stop]
        else:
            yield part, np.array(keys, dtype=object)[selector if isinstance(selector, slice) else wanted].tolist()


def _encoded(model: Any, keys: list[Hashable]) -> dict[Hashable, list[Any]]:
    """The columns among `keys` that reach a category encoder with their values unchanged."""
    for step in steps(model):
        if getattr(step, "n_features_in_", None) != len(keys):
            break
        if isinstance(step, ENCODERS):
            return {key: levels.tolist() for key, levels in zip(keys, step.categories_, strict=True)}
        if isinstance(step, ColumnTransformer):
            return {key: levels for part in _parts(step, keys) for key, levels in _encoded(*part).items()}
        if not isinstance(step, SimpleImputer):
            break
    return {}
