"""Platt scaling of a classifier's probability, the same under every scikit-learn.

From 1.10, `CalibratedClassifierCV` fits its sigmoid to the log-odds instead, which gives another model. It still takes
a margin as it comes, so the probability is passed off as one. Only scikit-learn's own classes are used for that, so
that the model can be unpickled where superred is not installed.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Perceptron
from sklearn.pipeline import Pipeline

_SECOND_COLUMN = np.array([[0.0, 1.0]])


def platt_scaled(classifier: Any, *, folds: int) -> Any:
    """An unfitted model that maps the probability of `classifier`, for the labels 0 and 1, through a sigmoid."""
    margin = Perceptron().fit(np.eye(2), [0, 1])
    margin.coef_, margin.intercept_ = _SECOND_COLUMN.copy(), np.zeros(1)
    # A soft vote of one is a transformer that gives the two probabilities.
    steps = [("risk", VotingClassifier([("only", classifier)], voting="soft")), ("margin", FrozenEstimator(margin))]
    return CalibratedClassifierCV(Pipeline(steps), method="sigmoid", cv=folds)


def lone_voter(model: Any) -> Any | None:
    """The fitted classifier whose probability is the margin of `model`, if that is a fold of `platt_scaled`."""
    if type(model) is not Pipeline or [type(step) for _, step in model.steps] != [VotingClassifier, FrozenEstimator]:
        return None
    vote, margin = model[0], model[1].estimator
    picks_risk = type(margin) is Perceptron and np.array_equal(margin.coef_, _SECOND_COLUMN) and not margin.intercept_
    return vote.estimators_[0] if picks_risk and vote.voting == "soft" and len(vote.estimators_) == 1 else None
