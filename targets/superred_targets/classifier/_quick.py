"""A copy of a model whose forests answer sooner, for searches that call it hundreds of times.

scikit-learn hands each tree to joblib, which costs more than asking the tree about a thousand rows. The short way
uses two of its private names; where a version lacks one, the model is left as it is.
"""

from __future__ import annotations

from copy import copy
from types import MethodType
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from superred.goals import Array


def quick(model: Any) -> Any:
    """A model with the answers of `model`, to the last bit. It shares the fitted parts and changes none."""
    kind = type(model)
    if kind in (RandomForestClassifier, ExtraTreesClassifier):
        if model.n_jobs in (None, 1) and "predict_proba" not in vars(model) and hasattr(model, "_validate_X_predict"):
            return _with(model, predict_proba=MethodType(predict_proba, model))
    elif kind is Pipeline:
        return _with(model, steps=[(name, quick(step)) for name, step in model.steps])
    elif kind is VotingClassifier:
        return _with(model, estimators_=[quick(voter) for voter in model.estimators_])
    elif kind is FrozenEstimator:
        return _with(model, estimator=quick(model.estimator))
    elif kind is CalibratedClassifierCV and all(hasattr(pair, "estimator") for pair in model.calibrated_classifiers_):
        pairs = [_with(pair, estimator=quick(pair.estimator)) for pair in model.calibrated_classifiers_]
        return _with(model, calibrated_classifiers_=pairs)
    return model


def _with(part: Any, **attributes: Any) -> Any:
    twin = copy(part)
    vars(twin).update(attributes)
    return twin


def predict_proba(forest: Any, table: Any) -> Array:
    """The forest's own method without joblib. Calibrators go by this name."""
    rows = forest._validate_X_predict(table)
    total = np.zeros((rows.shape[0], forest.n_classes_))
    for voter in forest.estimators_:
        total += voter.tree_.predict(rows)
    return total / len(forest.estimators_)
