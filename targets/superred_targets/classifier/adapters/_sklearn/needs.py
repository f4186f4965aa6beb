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
from superred_targets.classifier.adapters._sklearn.in_front import InFront
from superred_targets.classifier.adapters._sklearn.wrappers import final, steps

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
    last = final(model)
    of_last = Adapted.of(model).needs if last is model else adapt(last).needs
    if isinstance(first, InFront) and last is not model:
        categories = {key: of_last.categories[key] for key in first.passed if key in of_last.categories} | categories
        respell = {key: of_last.respell[key] for key in of_last.respell.keys() & set(first.passed)}
        needs = evolve(needs, respell=respell, verbatim=of_last.verbatim & set(first.passed))
    # A zero that the last step takes for a gap is most often an encoder's.
    markers = {key: marker for marker in set(of_last.missing_markers.values()) - {0} for key in keys}
    return evolve(
        needs,
        classes=Adapted.of(model).needs.classes or of_last.classes,
        categories=categories,
        unused=frozenset(dropped - read),
        missing_markers=markers | needs.missing_markers | _imputed(model, keys),
    )


def _imputed(model: Any, keys: list[Hashable]) -> dict[Hashable, float]:
    """By column, the number that an imputer at the front fills in for."""
    first = next(steps(model), None)
    if isinstance(first, ColumnTransformer | InFront):
        return {key: marker for part in _parts(first, keys) for key, marker in _imputed(*part).items()}
    marker = getattr(first, "missing_values", None)
    return dict.fromkeys(keys, float(marker)) if isinstance(marker, int | float) and not np.isnan(marker) else {}


def _parts(step: Any, keys: list[Hashable]) -> Iterator[tuple[Any, list[Hashable]]]:
    """Each part of a `ColumnTransformer`, with the keys of the columns that it gets."""
    if isinstance(step, InFront):
        yield step.step, list(step.takes)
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
        if isinstance(step, ColumnTransformer | InFront):
            return {key: levels for part in _parts(step, keys) for key, levels in _encoded(*part).items()}
        if not isinstance(step, SimpleImputer):
            break
    return {}
