"""The score and the link of each of scikit-learn's estimators that superred can read."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import evolve
from scipy import sparse
from sklearn import ensemble, linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from superred.tabular.internals import Member, Score, Stage, Trees
from superred.typing import Array
from superred_targets.classifier._scores import DOUBLE, SINGLE, for_class, in_single, sigmoid
from superred_targets.classifier.adapters import (
    Features,
    Opaque,
    Tree,
    TreeRules,
    kind_of,
    linear_score,
    logistic,
    tree_score,
)

_RULES = TreeRules(compares_in_single=True)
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
_REGRESSIONS = (linear_model.LinearRegression, linear_model.Ridge, linear_model.Lasso, linear_model.ElasticNet)
_VOTERS = (DecisionTreeClassifier, ExtraTreeClassifier, ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)


def read_estimator(model: Any, features: Features, event: int) -> Member:
    """The probability of the class `event`. The score is the model's decision function, where it has one."""
    kind = kind_of(model)
    if kind is ensemble.HistGradientBoostingClassifier:
        return logistic(_histogram(model, features), event)
    if getattr(model, "is_categorical_", None) is not None:
        raise Opaque.at(model, " with categorical_features")
    if kind in _VOTERS:
        voters = getattr(model, "estimators_", [model])
        trees = [_tree(voter.tree_, voter.tree_.value[:, 0, event]) for voter in voters]
        return Member(tree_score(trees, features, _RULES), (Stage(lambda total: total / len(voters)),))
    if kind in _LINEAR:
        return _linear(model, features, event)
    if kind is ensemble.GradientBoostingClassifier and model.init in (None, "zero"):
        trees = [_tree(each.tree_, model.learning_rate * each.tree_.value[:, 0, 0]) for each in model.estimators_[:, 0]]
        bias = model._raw_predict_init(np.zeros((1, model.n_features_in_))).item()
        link = sigmoid(2 if model.loss == "exponential" else 1, 0, DOUBLE)
        return for_class(Member(tree_score(trees, features, _RULES, bias=bias), (link,)), event)
    raise Opaque.at(model)


def read_regression(model: Any, features: Features) -> Score:
    """The prediction of a linear regression, or the margin of a linear classifier."""
    if kind_of(model) not in (*_REGRESSIONS, *_LINEAR):
        raise Opaque.at(model)
    return _linear(model, features, 1).score


def _linear(model: Any, features: Features, event: int) -> Member:
    if features.curved:
        raise Opaque.at(model, " behind a transformation that is not a straight line")
    weights = np.ravel(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)
    score = linear_score(weights, float(np.ravel(model.intercept_)[0]), features)
    if getattr(model, "loss", None) != "modified_huber":
        return logistic(score, event)
    link = Stage(lambda total: (np.clip(total, -1, 1) + 1) / 2, SINGLE if in_single(score) else DOUBLE)
    return for_class(Member(score, (link,)), event)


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
    return tree_score(trees, features, TreeRules(), bias=model._baseline_prediction.item())
