"""A model's trees, translated for Veritas, whose only test is `feature < value` and which knows no missing cell.

A row of d columns becomes 2 d + q features:

- Feature c is column c, with a blank very low. Nodes that send a blank left test it.
- Feature d + c is column c, with a blank very high. Nodes that send a blank right test it.
- Feature 2 d + i is 0 if the row goes left at the i-th distinct test of a category, and 1 if it goes right.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import veritas

from superred.tabular.goals import Region
from superred.tabular.internals import LARGEST, Trees
from superred.typing import Array

CATEGORY_THRESHOLD = 1.0
"""The value against which a category's 0/1 feature is tested."""

_BEYOND = 2 * LARGEST  # a threshold that no number passes
_GAP = 4 * LARGEST  # and a value that does

_TRANSLATED: WeakKeyDictionary[Trees, dict[tuple[bytes, ...], Any]] = WeakKeyDictionary()
"""An audit solves the same trees for several tasks, and none changes them."""


class VeritasTrees:
    """`trees` as the `veritas.AddTree` in `ensemble`, valid for the rows of `region` and all that they may become."""

    whole: Array
    """The columns (d,) that are solved for whole numbers. One in which a row starts between two is solved for all
    numbers, which is still sound."""
    split_columns: Array
    """With `split_thresholds`, the distinct tests of a number (s,), by column and then by threshold."""
    score_range: float
    """More than the scores of any two rows can differ by."""

    def __init__(self, trees: Trees, region: Region) -> None:
        self._trees = trees
        self.width = region.rows.shape[1]
        self.whole = region.whole & (np.nan_to_num(region.rows) % 1 == 0).all(axis=0)
        self._has_gaps = np.isnan(region.rows).any(axis=0)

        category_nodes, test_number, self._category_tests = _category_tests(trees, region)
        self.feature_count = 2 * self.width + len(self._category_tests)
        feature = trees.column.copy()
        threshold = np.where(self.whole[feature], np.ceil(trees.threshold), trees.threshold).clip(-_BEYOND, _BEYOND)
        feature[category_nodes] = 2 * self.width + test_number
        threshold[category_nodes] = CATEGORY_THRESHOLD

        numeric_nodes = (feature >= 0) & (feature < self.width)
        splits = np.unique(np.column_stack([feature, threshold])[numeric_nodes], axis=0)
        self.split_columns, self.split_thresholds = splits[:, 0].astype(int), splits[:, 1]

        # Veritas lifts a tree with a negative leaf until its lowest is 0, and branches on the tree with the highest.
        # With every leaf shifted below 0, that is the tree with the most at stake in the box.
        self._shift = float(np.ceil(np.abs(trees.value).max()))
        self.score_range = 2 * len(trees.roots) * self._shift + 1
        known = _TRANSLATED.setdefault(trees, {})
        key = feature.tobytes(), threshold.tobytes(), self._has_gaps.tobytes()
        if key not in known:
            known[key] = self._translate(feature, threshold)
        self.ensemble = known[key]
        self._one_feature_a_column = veritas.FeatMap([str(index) for index in range(self.feature_count)])
        for column in np.flatnonzero(self._has_gaps).tolist():
            self._one_feature_a_column.use_same_id_for(column, self.width + column)

    def features(self, rows: Array) -> Array:
        """`rows` (..., d) as (..., 2 d + q)."""
        gap = np.isnan(rows)
        parts = [np.where(gap, -_GAP, rows), np.where(gap, _GAP, rows), self.category_features(rows)]
        return np.concatenate(parts, axis=-1)

    def category_features(self, rows: Array) -> Array:
        """The 0/1 features (..., q) of `rows` (..., d)."""
        nodes = self._category_tests
        if not len(nodes):
            return rows[..., :0]
        return 1.0 - self._trees.goes_left(nodes, rows[..., self._trees.column[nodes]])

    def pruned(self, low: Array, high: Array) -> Any:
        """The ensemble without the branches that leave the box from `low` to `high` (2 d + q,), both included.

        A blank cannot move, so its tests are gone. A column's two features then become one, and so move together.
        """
        box = list(map(veritas.Interval, low.tolist(), np.nextafter(high, np.inf).tolist()))
        ensemble = self.ensemble.prune(box)
        if self._has_gaps.any():
            ensemble = self._one_feature_a_column.transform(ensemble, 0)
            ensemble.set_base_score(0, self.ensemble.get_base_score(0))  # the transform drops it
        return ensemble

    def _translate(self, features: Array, thresholds: Array) -> Any:
        """Copy the trees, without the branches that no row can reach, on which Veritas would stall."""
        trees = self._trees
        # Memory views, which give plain numbers several times as fast as arrays do.
        feature_at, threshold_at, left_of, right_of, value_at, missing_left_at = (
            np.ascontiguousarray(part).data
            for part in (features, thresholds, trees.left, trees.right, trees.value, trees.missing_left)
        )
        has_gaps = np.pad(self._has_gaps, (0, self.feature_count - self.width)).tolist()
        # By feature, what can reach the current node: numbers in [low, high), and perhaps a blank.
        reachable: list[tuple[float, float, Any]] = [(-_BEYOND, _BEYOND, gap) for gap in has_gaps]

        def copy_subtree(node: int, copy: Any, at: int) -> None:
            while (feature := feature_at[node]) >= 0:
                low, high, gap = before = reachable[feature]
                threshold, missing_left = threshold_at[node], missing_left_at[node]
                gap_left, gap_right = gap and missing_left, gap and not missing_left
                left_is_reached = low < min(high, threshold) or gap_left
                right_is_reached = max(low, threshold) < high or gap_right
                if not (left_is_reached and right_is_reached):
                    node = left_of[node] if left_is_reached else right_of[node]
                    continue
                tested = feature + self.width if has_gaps[feature] and not missing_left else feature
                # Where all numbers go one way, the test only parts them from the blanks.
                if threshold <= low:
                    copy.split(at, tested, -_BEYOND)
                else:
                    copy.split(at, tested, _BEYOND if threshold >= high else threshold)
                reachable[feature] = low, min(high, threshold), gap_left
                copy_subtree(left_of[node], copy, copy.left(at))
                reachable[feature] = max(low, threshold), high, gap_right
                copy_subtree(right_of[node], copy, copy.right(at))
                reachable[feature] = before
                return
            copy.set_leaf_value(at, 0, value_at[node] - self._shift)

        ensemble = veritas.AddTree(1, veritas.AddTreeType.REGR)
        ensemble.set_base_score(0, trees.bias + self._shift * len(trees.roots))
        for root in trees.roots.tolist():
            copy_subtree(root, ensemble.add_tree(), 0)
        return ensemble


def _category_tests(trees: Trees, region: Region) -> tuple[Array, Array, Array]:
    """The nodes (c,) that test a category, the number (c,) of each one's test, and one node (q,) for each test."""
    choice_columns = [column for choice in region.choices for column in choice.columns]
    nodes = np.flatnonzero((trees.subset >= 0) | np.isin(trees.column, choice_columns))
    tests = np.column_stack([part[nodes] for part in (trees.column, trees.threshold, trees.missing_left, trees.subset)])
    _, first, number = np.unique(tests, axis=0, return_index=True, return_inverse=True)
    return nodes, number, nodes[first]
