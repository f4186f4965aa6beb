"""The way from a table to a risk: through pipelines and calibration, to an estimator of any library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import sklearn
from attrs import evolve
from packaging.version import Version
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV

from superred.tabular.internals import Member, Score, Stage
from superred.typing import Array
from superred_targets.classifier._platt import lone_voter
from superred_targets.classifier._portable.kinds import final
from superred_targets.classifier._scores import DOUBLE, SINGLE, for_class, in_single, sigmoid
from superred_targets.classifier.adapters import Features, Opaque, adapt, kind_of
from superred_targets.classifier.adapters._sklearn.estimators import read_estimator, read_regression
from superred_targets.classifier.adapters._sklearn.preprocessing import through
from superred_targets.classifier.adapters._sklearn.wrappers import is_pipeline, unwrap_exactly

# From 1.10, a calibrator gets its estimator's probability (as log-odds, unless it is isotonic) before its margin.
_RISK_FIRST = Version(sklearn.__version__).release >= (1, 10)
_PADDING = 1e-12  # what temperature scaling added to a probability before 1.10
_LARGEST_LOGIT = 37


def read_members(model: Any, features: Features, event: int) -> Sequence[Member]:
    inner = unwrap_exactly(model)
    if inner is not model:
        return _by_its_adapter(inner, features, event)
    if is_pipeline(model):
        for _, step in model.steps[:-1]:
            features = through(features, step)
        return _by_its_adapter(model.steps[-1][1], features, event)
    if kind_of(model) is CalibratedClassifierCV:
        return [for_class(_calibrated(pair, features), event) for pair in model.calibrated_classifiers_]
    return [read_estimator(model, features, event)]


def read_score(model: Any, features: Features) -> Score:
    """The prediction of a regression, or the margin of a classifier."""
    model = unwrap_exactly(model)
    if not is_pipeline(model):
        return read_regression(model, features)
    *before, (_, last) = model.steps
    for _, step in before:
        features = through(features, step)
    read = adapt(last).score_internals
    if read is None:
        raise Opaque.at(last)
    return read(features)


def _by_its_adapter(model: Any, features: Features, event: int) -> Sequence[Member]:
    read = adapt(model).internals
    if read is None:
        raise Opaque.at(model)
    return read(features, event)


def _single_member(model: Any, features: Features) -> Member:
    """The second class's risk by `model`. That of a mean of several members cannot be calibrated as one score."""
    members = _by_its_adapter(model, features, 1)
    if len(members) != 1 or isinstance(final(model), CalibratedClassifierCV):
        raise Opaque.at(final(model), " inside a calibration")
    return members[0]


def _calibrated(pair: Any, features: Features) -> Member:
    """One fold of a calibrated model: its estimator's answer, as the calibrator gets it, and then the calibrator."""
    estimator = pair.estimator
    gets_risk = hasattr(estimator, "predict_proba") and (_RISK_FIRST or not hasattr(estimator, "decision_function"))
    if (voter := lone_voter(estimator)) is not None:
        inner = _single_member(voter, features)
    elif gets_risk:
        inner = _single_member(estimator, features)
    else:
        inner = Member(_single_member(estimator, features).score, ())
    error = SINGLE if in_single(inner.score) or any(stage.error == SINGLE for stage in inner.link) else DOUBLE
    link = inner.link
    if gets_risk and _RISK_FIRST and pair.method != "isotonic":
        edge = float(np.finfo(estimator.predict_proba(features.table(features.base)).dtype).eps)
        link += (Stage(lambda risk: logit(np.clip(risk, edge, 1 - edge)), _LARGEST_LOGIT * error),)
    elif gets_risk and pair.method == "temperature":
        link += (Stage(_padded_logit, _LARGEST_LOGIT * error),)
    return evolve(inner, link=(*link, _calibrator(pair, gets_risk, error)))


def _padded_logit(risk: Array) -> Array:
    risk = np.clip(risk, 0, 1)
    return np.asarray(np.log(risk + _PADDING) - np.log(1 - risk + _PADDING))


def _calibrator(pair: Any, gets_risk: bool, error: float) -> Stage:
    (fitted,) = pair.calibrators
    if pair.method == "sigmoid":
        return sigmoid(-float(fitted.a_), -float(fitted.b_), error * (1 + abs(float(fitted.b_))))
    if pair.method == "isotonic":
        x, y = fitted.X_thresholds_.astype(float), fitted.y_thresholds_.astype(float)
        error = SINGLE if fitted.X_thresholds_.dtype == np.float32 else 0.0
        return Stage(lambda score: np.interp(score, x, y), error, rising=bool(fitted.increasing_))
    if pair.method == "temperature":
        # A margin m stands for the two logits -m and m.
        return sigmoid(float(fitted.beta_) * (1 if gets_risk else 2), 0, error)
    raise Opaque(f"superred cannot read a calibration by the method {pair.method!r}")
