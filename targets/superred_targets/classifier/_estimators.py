"""The score and the link of each kind of estimator that superred can read."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from attrs import evolve
from scipy import sparse
from scipy.special import expit
from sklearn import ensemble, linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from superred.tabular.goals import Array
from superred.tabular.internals import Linear, Member, Stage, Trees
from superred_targets.classifier._features import Features, Opaque, kind_of
from superred_targets.classifier._needs import library
from superred_targets.classifier._splits import Tree, on_columns
from superred_targets.classifier._xgboost import read_xgboost

SINGLE, DOUBLE = 2.4e-7, 4.5e-16
"""How far a few operations can take a probability, in each precision."""

_LINEAR = (
    linear_model.LogisticRegression,
    linear_model.LogisticRegressionCV,
    linear_model.SGDClassifier,
    linear_model.RidgeClassifier,
    linear_model.RidgeClassifierCV,
    linear_model.Perceptron,
    LinearDiscriminantAnalysis,
    LinearSVC,
)
_VOTERS = (DecisionTreeClassifier, ExtraTreeClassifier, ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)


def sigmoid(slope: float, offset: float, error: float) -> Stage:
    return Stage(lambda score: expit(slope * score + offset), error, rising=slope >= 0)


def for_class(member: Member, which: int) -> Member:
    """`member`, which gives the second class's probability, for the class `which`."""
    if which == 1:
        return member
    return evolve(member, link=(*member.link, Stage(lambda risk: 1 - risk, member.link[-1].error, rising=False)))


def read_estimator(model: Any, features: Features, which: int, *, margin: bool) -> Member:
    """The probability of the class `which`; with `margin`, the decision function instead, if there is one."""
    kind = kind_of(model)
    if kind in _VOTERS:
        voters = getattr(model, "estimators_", [model])
        votes = _trees([_tree(voter.tree_, voter.tree_.value[:, 0, which]) for voter in voters], features)
        return Member(votes, (Stage(lambda total: total / len(voters)),))
    score: Linear | Trees
    link = sigmoid(1, 0, DOUBLE)
    if kind in _LINEAR:
        score = _linear(model, features)
        error = SINGLE if score.precision > 1e-9 else DOUBLE
        huber = getattr(model, "loss", None) == "modified_huber"
        link = Stage(lambda total: (np.clip(total, -1, 1) + 1) / 2, error) if huber else sigmoid(1, 0, error)
    elif kind is ensemble.GradientBoostingClassifier and model.init in (None, "zero"):
        trees = [_tree(each.tree_, model.learning_rate * each.tree_.value[:, 0, 0]) for each in model.estimators_[:, 0]]
        score = _trees(trees, features, bias=model._raw_predict_init(np.zeros((1, model.n_features_in_))).item())
        link = sigmoid(2 if model.loss == "exponential" else 1, 0, DOUBLE)
    elif kind is ensemble.HistGradientBoostingClassifier:
        score = _histogram(model, features)
    elif "xgboost" in library(model):
        return for_class(Member(read_xgboost(model, _steady(features)), (sigmoid(1, 0, SINGLE),)), which)
    else:
        raise Opaque.at(model)
    return Member(score, ()) if margin else for_class(Member(score, (link,)), which)


def _linear(model: Any, features: Features) -> Linear:
    if features.curved:
        raise Opaque.at(model, " behind a transformation that is not a straight line")
    weights = np.ravel(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_).astype(float)
    by_column = partial(np.bincount, features.source, minlength=len(features.counts))
    far = 2.0**40  # so far out that a scaler's offset costs the slope no digits
    at_zero, at_far = features(features.base + far * np.outer([0, 1], ~features.classifier.columns.categorical))
    levels = np.array([by_column(weights * (values - at_zero)) for values in features.of_levels()])
    single = any(dtype.kind == "f" and dtype.itemsize < 8 for dtype in [*features.dtypes, model.coef_.dtype])
    single |= getattr(features.table(features.base), "dtype", None) == np.float32
    intercept = float(np.ravel(model.intercept_)[0])
    return Linear(
        bias=intercept + float(weights @ at_zero),
        weights=by_column(weights * (at_far - at_zero)) / far,
        missing=by_column(weights * (features.of_gaps()[0] - at_zero)),
        levels={int(column): levels[:, column] for column in np.flatnonzero(features.counts)},
        precision=(len(weights) + 8) * (6e-8 if single else 1e-14),
        bulk=abs(intercept) + float(np.abs(weights * at_zero).sum()),
    )


def _steady(features: Features) -> Features:
    """`features`, unless the side of a threshold that a row falls on could depend on the other rows of its batch."""
    single = any(dtype.kind == "f" and dtype.itemsize < 8 for dtype in features.dtypes)
    short = any(dtype.kind in "iu" and dtype.itemsize < 4 for dtype in features.dtypes)
    if features.scaled and single and short:
        raise Opaque("the model scales float32 columns beside short integers, so its rounding varies; use float64")
    return features


def _trees(trees: list[Tree], features: Features, bias: float = 0.0) -> Trees:
    return on_columns(trees, _steady(features), bias=bias)


def _tree(tree: Any, value: Array) -> Tree:
    return Tree(
        feature=tree.feature,
        cut=np.nextafter(tree.threshold, np.inf),
        missing_left=tree.missing_go_to_left,
        left=tree.children_left,
        right=tree.children_right,
        value=value,
    )


def _histogram(model: Any, features: Features) -> Trees:
    if model._preprocessor is not None:
        source = features.source[np.argsort(~model.is_categorical_, kind="stable")]
        features = evolve(features, source=source, steps=(*features.steps, model._preprocessor.transform))
    trees = []
    for (predictor,) in model._predictors:
        nodes = predictor.nodes
        bits = (predictor.raw_left_cat_bitsets[:, :, None] >> np.arange(32)) & 1
        named = np.flatnonzero(nodes["is_categorical"] & (nodes["is_leaf"] == 0))
        tree = Tree(
            feature=nodes["feature_idx"],
            cut=np.nextafter(nodes["num_threshold"], np.inf),
            missing_left=nodes["missing_go_to_left"],
            left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)),
            right=nodes["right"].astype(int),
            value=nodes["value"],
            sets={int(node): np.flatnonzero(bits[nodes["bitset_idx"][node]]) for node in named},
        )
        trees.append(tree)
    return on_columns(trees, _steady(features), bias=model._baseline_prediction.item(), single=False)
