"""The one place where scikit-learn's wrappers are taken off an estimator."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline

from superred_targets.classifier.adapters import Opaque, kind_of

THRESHOLDS = (FixedThresholdClassifier, TunedThresholdClassifierCV)
_KNOWN = (FrozenEstimator, GridSearchCV, RandomizedSearchCV, *THRESHOLDS)


def unwrap(model: Any, *, exact: bool = False) -> Any:
    """`model` without the wrappers that leave its probabilities as they are.

    A proof must be `exact`: it raises `Opaque` at a subclass, or at another library's search, which may change them.
    """
    if isinstance(model, FrozenEstimator):
        inner = model.estimator
    elif isinstance(model, THRESHOLDS):
        inner = getattr(model, "estimator_", model.estimator)
    elif hasattr(model, "best_estimator_"):
        inner = model.best_estimator_
    else:
        return model
    if exact and kind_of(model) not in _KNOWN:
        raise Opaque.at(model)
    return unwrap(inner, exact=exact)


def final(model: Any) -> Any:
    """The last step of `model`, out of its wrappers and pipelines."""
    model = unwrap(model)
    return final(model.steps[-1][1]) if isinstance(model, Pipeline) else model


def passes_through(step: Any) -> bool:
    """imbalanced-learn's samplers act only in training."""
    return step is None or (isinstance(step, str) and step == "passthrough") or hasattr(step, "fit_resample")


def is_pipeline(model: Any) -> bool:
    """Whether `model` is exactly scikit-learn's pipeline, or imbalanced-learn's."""
    return kind_of(model) in (Pipeline, getattr(sys.modules.get("imblearn.pipeline"), "Pipeline", None))


def steps(model: Any) -> Iterator[Any]:
    """The fitted steps that a row passes through, in order; of a calibrated ensemble, its first member's."""
    model = unwrap(model)
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            yield from steps(step)
    elif isinstance(model, CalibratedClassifierCV) and hasattr(model, "calibrated_classifiers_"):
        yield from steps(model.calibrated_classifiers_[0].estimator)
    elif not passes_through(model):
        yield model
