"""The wrappers and pipelines that a proof can see through."""

from __future__ import annotations

import sys
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline

from superred_targets.classifier._portable.kinds import wrapped
from superred_targets.classifier.adapters import Opaque, kind_of

_KNOWN = (FrozenEstimator, GridSearchCV, RandomizedSearchCV, FixedThresholdClassifier, TunedThresholdClassifierCV)


def unwrap_exactly(model: Any) -> Any:
    """`model` without the wrappers that leave its probabilities as they are.

    Raises `Opaque` at a subclass, or at another library's search, which may change them.
    """
    inner = wrapped(model)
    if inner is None:
        return model
    if kind_of(model) not in _KNOWN:
        raise Opaque.at(model)
    return unwrap_exactly(inner)


def is_pipeline(model: Any) -> bool:
    """Whether `model` is exactly scikit-learn's pipeline, or imbalanced-learn's."""
    return kind_of(model) in (Pipeline, getattr(sys.modules.get("imblearn.pipeline"), "Pipeline", None))
