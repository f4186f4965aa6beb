"""scikit-learn's forests without their cost for each tree, which on a small table is most of a fit or a prediction."""

from __future__ import annotations

from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from superred.tabular.goals import Array
from superred_targets.classifier._quick._small_trees import MOST_LEAVES, SmallTrees, Tree

_CHECKED_TREES = 2
# The settings that `_grow` heeds or that change no tree. Any other must have its default.
_HEEDED = {"n_estimators", "criterion", "max_depth", "max_features", "min_samples_leaf", "random_state", "n_jobs"}


class Forest:
    """Predicts as the fitted `forest` does."""

    def __init__(self, forest: Any) -> None:
        self._forest = forest

    def predict_proba(self, table: Any) -> Array:
        """Calibrators go by this method's name."""
        forest = self._forest
        rows = forest._validate_X_predict(table)
        votes = np.zeros((rows.shape[0], forest.n_classes_))
        if isinstance(rows, np.ndarray) and self._small_trees is not None:
            return self._small_trees.add_to(votes, rows) / len(forest.estimators_)
        return _mean_vote(forest, rows)

    @cached_property
    def _small_trees(self) -> SmallTrees | None:
        trees = [each.tree_ for each in self._forest.estimators_]
        by_level = getattr(self._forest, "is_categorical_", None) is not None
        if by_level or max(tree.n_leaves for tree in trees) > MOST_LEAVES:
            return None
        return SmallTrees([_read(tree) for tree in trees])


def _mean_vote(forest: Any, rows: Any) -> Array:
    votes = np.zeros((rows.shape[0], forest.n_classes_))
    for each in forest.estimators_:
        votes += each.tree_.predict(rows)
    return votes / len(forest.estimators_)


def _read(tree: Any) -> Tree:
    # scikit-learn asks whether a single is at most a double. That is: whether it is below the next single up.
    nearest = tree.threshold.astype(np.float32)
    return Tree(
        column=tree.feature,
        threshold=np.where(nearest > tree.threshold, nearest, np.nextafter(nearest, np.float32(np.inf))),
        missing_left=tree.missing_go_to_left,
        left=tree.children_left,
        right=tree.children_right,
        value=tree.value[:, 0],
    )


class QuickForest(RandomForestClassifier):  # type: ignore[misc]
    """Grows the trees of a `RandomForestClassifier` by calling scikit-learn's tree builder itself.

    That builder is private. So scikit-learn grows the first trees too, and all of them if those come out otherwise.
    """

    n_estimators: int
    estimators_: list[Any]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        count, settings = self.n_estimators, self.get_params(deep=False)
        usual = all(settings[name] == value for name, value in _defaults().items() if name not in _HEEDED)
        if usual and sample_weight is None and isinstance(self.random_state, int) and count > _CHECKED_TREES:
            self.n_estimators = _CHECKED_TREES
            super().fit(X, y)
            self.n_estimators = count
            with suppress(Exception):
                trees = self._grow(self._validate_X_predict(X), np.searchsorted(self.classes_, y))
                if all(map(_same_tree, self.estimators_, trees)):
                    self.estimators_ = trees
                    return self
        super().fit(X, y, sample_weight)
        return self

    def predict_proba(self, X: Any) -> Array:
        return _mean_vote(self, self._validate_X_predict(X))

    def _grow(self, rows: Array, classes: Array) -> list[Any]:
        """The fitted trees for `rows` (n, d), in single precision, and the numbers of their `classes` (n,)."""
        from sklearn.tree._classes import CRITERIA_CLF, DENSE_SPLITTERS
        from sklearn.tree._tree import DepthFirstTreeBuilder
        from sklearn.tree._tree import Tree as Nodes

        first, count = self.estimators_[0], len(rows)
        targets, class_counts = classes.astype(float).reshape(count, 1), np.array([self.n_classes_], np.intp)
        gaps = first._compute_missing_values_in_feature_mask(rows)
        leaf = self.min_samples_leaf
        leaf = leaf if isinstance(leaf, int) else int(np.ceil(leaf * count))
        largest = np.iinfo(np.int32).max
        # Its width, classes and outputs and, from scikit-learn 1.10, each column's count of categories.
        _, shape, _ = first.tree_.__reduce__()
        draws = np.random.RandomState(self.random_state)
        trees = []
        for seed in draws.randint(largest, size=self.n_estimators).tolist():
            draws.seed(seed)
            times_drawn = np.bincount(draws.randint(0, count, count), minlength=count).astype(float)
            draws.seed(seed)
            criterion = CRITERIA_CLF[self.criterion](1, class_counts)
            splitter = DENSE_SPLITTERS["best"](criterion, first.max_features_, leaf, 0.0, draws, None)
            builder = DepthFirstTreeBuilder(splitter, 2 * leaf, leaf, 0.0, self.max_depth or largest, 0.0)
            tree = copy(first)
            tree.random_state, tree.tree_ = seed, Nodes(*shape)
            builder.build(tree.tree_, rows, targets, times_drawn, gaps)
            trees.append(tree)
        return trees


def _defaults() -> dict[str, Any]:
    return dict(RandomForestClassifier().get_params(deep=False))


def _same_tree(one: Any, other: Any) -> bool:
    parts = ("feature", "threshold", "missing_go_to_left", "value")
    return all(np.array_equal(getattr(one.tree_, part), getattr(other.tree_, part)) for part in parts)
