"""Copies of a model that give its answers, to the last bit, in less time. Searches call a model hundreds of times.

Only exact types are replaced, since a subclass may predict in its own way. Attempts are judged on the real model.
"""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from superred_targets.classifier._columns import Columns
from superred_targets.classifier._platt import lone_voter
from superred_targets.classifier._quick import _forests, _table, _xgboost

_FORESTS = (RandomForestClassifier, ExtraTreesClassifier)


def quick(model: Any) -> Any:
    """A model with the answers of the fitted `model`. It shares the fitted parts and changes none."""
    kind = type(model)
    if kind is Pipeline:
        return _with(model, steps=[(name, quick(step)) for name, step in model.steps])
    if kind is ColumnTransformer:
        return _with(model, transformers_=[(name, quick(part), keys) for name, part, keys in model.transformers_])
    if kind is FrozenEstimator:
        return _with(model, estimator=quick(model.estimator))
    if kind is VotingClassifier:
        return _with(model, estimators_=[quick(voter) for voter in model.estimators_])
    if kind is CalibratedClassifierCV and all(hasattr(fold, "estimator") for fold in model.calibrated_classifiers_):
        return _with(model, calibrated_classifiers_=[_quick_fold(fold) for fold in model.calibrated_classifiers_])
    if {"predict_proba", "transform"} & getattr(model, "__dict__", {}).keys():
        return model  # its owner has replaced the method
    if kind in (OneHotEncoder, OrdinalEncoder):
        return _with(model, transform=_Encoder(model).transform)
    if kind in _FORESTS and model.n_jobs in (None, 1):
        return _with(model, predict_proba=_forests.Forest(model).predict_proba)
    if _xgboost.is_plain(model):
        return _with(model, predict_proba=_xgboost.Booster(model).predict_proba)
    return model


def quick_on_rows(model: Any, columns: Columns) -> Any | None:
    """`quick(model)` for float rows in place of the DataFrame of their `columns`, or `None` if it needs that."""
    if columns.are_numbers and (wrapped := _xgboost.wrapped(model)) is not None:
        return quick(wrapped)
    if type(model) is not Pipeline or "predict_proba" in vars(model) or not _table.is_plain(model[0], columns):
        return None
    (name, first), *others = quick(model).steps
    return _with(model, steps=[(name, _with(first, transform=_table.FromRows(first, columns))), *others])


def _with(part: Any, **attributes: Any) -> Any:
    twin = copy(part)
    vars(twin).update(attributes)
    return twin


def _quick_fold(fold: Any) -> Any:
    voter = lone_voter(fold.estimator)
    if voter is None or fold.method != "sigmoid" or len(fold.calibrators) != 1:
        return _with(fold, estimator=quick(fold.estimator))
    return _with(fold, predict_proba=partial(_platt_fold, quick(voter), fold.calibrators[0]))


def _platt_fold(voter: Any, sigmoid: Any, table: Any) -> Any:
    """What a fold of `platt_scaled` predicts, without the layers of checks around its `voter`."""
    risk = sigmoid.predict(voter.predict_proba(table)[:, 1].astype(float))
    return np.column_stack([1 - risk, risk])


class _Encoder:
    """The encoders check text cell by cell in Python, and a search repeats the same few rows of categories.

    So `encoder` gets each distinct row once, and is not asked at all while it has last answered for all of them.
    """

    def __init__(self, encoder: Any) -> None:
        self._encoder, self._encoded = encoder, None
        self._positions: dict[str, int] = {}

    def transform(self, table: Any) -> Any:
        if not isinstance(table, pd.DataFrame):
            return self._encoder.transform(table)
        number = np.zeros(len(table), np.int64)
        for _, cells in table.items():
            codes, levels = pd.factorize(cells, use_na_sentinel=False)
            number, _ = pd.factorize(number * len(levels) + codes)
        distinct = table.take(np.unique(number, return_index=True)[1])
        keys = list(map(repr, distinct.to_numpy(object).tolist()))  # as text, since NaN does not equal itself
        if self._encoded is None or not self._positions.keys() >= set(keys):
            self._encoded = self._encoder.transform(distinct)
            self._positions = {key: position for position, key in enumerate(keys)}
        encoded: Any = self._encoded
        positions = np.array([self._positions[key] for key in keys])[number]
        if isinstance(encoded, pd.DataFrame):
            return encoded.take(positions).set_axis(table.index)
        return encoded[positions]
