"""Read a classifier for exact attacks. Only listed kinds are read, and the reading must agree with the real model."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import sklearn
from attrs import evolve
from packaging.version import Version
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline

from superred import InputError
from superred.errors import describe
from superred.tabular.goals import Array
from superred.tabular.internals import Internals, Linear, Member, Score, Stage
from superred_targets.classifier._estimators import DOUBLE, SINGLE, for_class, read_estimator, sigmoid
from superred_targets.classifier._features import Features, Opaque, kind_of
from superred_targets.classifier._model import Classifier
from superred_targets.classifier._platt import lone_voter

_PROBES = 256
# From 1.10, a calibrator gets its estimator's probability (as log-odds, unless it is isotonic) before its margin.
_RISK_FIRST = Version(sklearn.__version__).release >= (1, 10)
_PADDING = 1e-12  # what temperature scaling added to a probability before 1.10
_LARGEST_LOGIT = 37


def read_internals(classifier: Classifier) -> Internals | str:
    """The internals of `classifier`, or a clause that says why it is a black box."""
    try:
        with np.errstate(all="ignore"):
            model, features = _unwrapped(classifier.model, Features.of(classifier))
            internals = Internals(_members(model, features, classifier.event), _cut(classifier))
            return _checked(internals, features)
    except Opaque as reason:
        return str(reason)
    except Exception as error:
        return f"superred could not read the model's internals ({describe(error, 200)})"


def _unwrapped(model: Any, features: Features) -> tuple[Any, Features]:
    """The estimator that gives `model` its probabilities, and the features that it gets."""
    while True:
        kind = kind_of(model)
        if kind is Pipeline:
            for _, step in model.steps[:-1]:
                features = features.then(step)
            model = model.steps[-1][1]
        elif kind in (FrozenEstimator, FixedThresholdClassifier, TunedThresholdClassifierCV):
            model = vars(model).get("estimator_", model.estimator)
        elif kind in (GridSearchCV, RandomizedSearchCV):
            model = model.best_estimator_
        else:
            return model, features


def _members(model: Any, features: Features, event: int) -> tuple[Member, ...]:
    if type(model) is not CalibratedClassifierCV:
        return (read_estimator(model, features, event, margin=False),)
    return tuple(for_class(_calibrated(pair, features), event) for pair in model.calibrated_classifiers_)


def _calibrated(pair: Any, features: Features) -> Member:
    """One fold of a calibrated model: its estimator's answer, as the calibrator gets it, and then the calibrator."""
    estimator = pair.estimator
    gets_risk = hasattr(estimator, "predict_proba") and (_RISK_FIRST or not hasattr(estimator, "decision_function"))
    if (voter := lone_voter(estimator)) is not None:
        inner = read_estimator(*_unwrapped(voter, features), 1, margin=False)
    else:
        inner = read_estimator(*_unwrapped(estimator, features), 1, margin=not gets_risk)
    single = inner.score.precision > 1e-9 if isinstance(inner.score, Linear) else False
    error = SINGLE if single or any(stage.error == SINGLE for stage in inner.link) else DOUBLE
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


def _cut(classifier: Classifier) -> float | None:
    if not classifier.own_rule:
        return classifier.cut
    model = classifier.model
    while type(model) is Pipeline:
        model = model.steps[-1][1]
    if type(model) not in (FixedThresholdClassifier, TunedThresholdClassifierCV):
        return None
    threshold = model.threshold if type(model) is FixedThresholdClassifier else model.best_threshold_
    positive = model._curve_scorer._get_pos_label() if hasattr(model, "_curve_scorer") else model.pos_label
    on_event = classifier.event == 1 if positive is None else positive == model.classes_[classifier.event]
    on_risk = model.response_method in ("auto", "predict_proba") and threshold != "auto"
    return float(threshold) if on_event and on_risk else None


def _checked(internals: Internals, features: Features) -> Internals:
    """`internals`, if they give the real model's answers at and beside the thresholds, and on rows with gaps."""
    rng = np.random.default_rng(0)
    scores = [member.score for member in internals.members]
    rows = np.vstack([_probes(score, features, rng)[:: len(scores)] for score in scores])
    whole = np.where([dtype.kind in "iu" for dtype in features.dtypes], np.rint(rows), rows)
    batches = [rows] if np.array_equal(rows, whole, equal_nan=True) else [rows, whole]
    answers = [features.classifier.predict(batch) for batch in batches]
    with suppress(InputError):  # many models take no gaps
        batches.append(np.where(features.of_gaps()[1] & (rng.random(rows.shape) < 0.2), np.nan, rows))
        answers.append(features.classifier.predict(batches[-1]))
    for batch, (labels, risk) in zip(batches, answers, strict=False):
        if not internals.explains(batch, risk):
            raise Opaque("the model does not predict what its internals say")
        if internals.cut is not None and ((risk >= internals.cut) != labels).any():
            internals = evolve(internals, cut=None)
    return internals


def _probes(score: Score, features: Features, rng: np.random.Generator) -> Array:
    rows = np.repeat(features.base, _PROBES, axis=0)
    for column, count in enumerate(features.counts):
        if features.classifier.columns.categorical[column]:
            rows[:, column] += rng.permutation(max(count, _PROBES))[:_PROBES] % max(count, 1)
        elif isinstance(score, Linear):
            # Near the boundary, where the link hides no error.
            if weight := score.weights[column]:
                rows[:, column] = (rng.normal(size=_PROBES) - score.bias) / np.count_nonzero(score.weights) / weight
        elif len(cuts := score.threshold[(score.column == column) & np.isfinite(score.threshold)]):
            cells = rng.choice(cuts, _PROBES)
            rows[:, column] = np.where(rng.random(_PROBES) < 0.5, cells, np.nextafter(cells, -np.inf))
    return rows
