"""scikit-learn's forests without their cost for each tree, which on a small table is most of a prediction."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from superred.typing import Array
from superred_targets.classifier._quick._small_trees import MOST_LEAVES, SmallTrees, Tree


class Forest:
    """Predicts as the fitted `forest` does."""

    def __init__(self, forest: Any) -> None:
        self._forest = forest

    def predict_proba(self, table: Any) -> Array:
        """Calibrators go by this method's name."""
        forest = self._forest
        if getattr(forest, "is_categorical_", None) is not None:
            return np.asarray(forest.predict_proba(table))
        rows = validate_data(forest, table, reset=False, dtype=np.float32, accept_sparse="csr", ensure_all_finite=False)
        is_dense = isinstance(rows, np.ndarray)
        cells = rows if is_dense else rows.data
        if not np.isfinite(cells).all() and (np.isinf(cells).any() or not (is_dense and self._takes_gaps)):
            return np.asarray(forest.predict_proba(table))  # which says what is wrong
        if not is_dense or self._small_trees is None:
            return _mean_vote(forest, rows)
        return self._small_trees.add_to(np.zeros((len(rows), forest.n_classes_)), rows) / len(forest.estimators_)

    @cached_property
    def _takes_gaps(self) -> bool:
        try:
            self._forest.estimators_[0].predict(np.full((1, self._forest.n_features_in_), np.nan))
        except ValueError:
            return False
        return True

    @cached_property
    def _small_trees(self) -> SmallTrees | None:
        trees = [each.tree_ for each in self._forest.estimators_]
        if max(tree.n_leaves for tree in trees) > MOST_LEAVES:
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
