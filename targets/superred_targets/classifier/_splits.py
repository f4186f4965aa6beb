"""Trees that split on features, rewritten to split on the columns of the table.

A model's trees see features, which preprocessing makes from the table's columns; an attacker moves the columns.
Each feature comes from one column and never falls as it rises (see `Features`), so each split has a twin on that
column which sends every row the same way:

- On a number, "feature < cut" becomes "cell < threshold", for the least cell whose feature reaches the cut.
- On a category, each level is put through the preprocessing, and those that go left are listed.
- A missing cell is put through it too, which settles its side.

For example, behind a scaler that makes (age - 60) / 10, the split "feature < 0.5" becomes "age < 65".
Shapes: m nodes in all the trees together, k chosen nodes, f features, n rows.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from attrs import evolve, field, frozen
from scipy import sparse

from superred.tabular.internals import Trees
from superred.typing import Array
from superred_targets.classifier._features import Features, Opaque

_NONE = -1  # a leaf's column, and the subset of a node that splits on no category
_MOST_NODES = 2_000_000
_MOST_LEVEL_SIDES = 20_000_000  # levels times splits on categories
_MOST_DEPTH = 400
_MOST_THRESHOLDS = 65_000  # the solver numbers a column's thresholds in 16 bits
_SINGLE_ROUNDING = 2.0**-24  # the relative error of one addition in single precision
_DOUBLE_ROUNDING = 1e-14  # the same in double, with room for adding in another order
_LAST_STEPS = 4  # roundings allowed for after the last addition
_EXACT_UNIT = 2.0**-20  # multiples of this add up without rounding in double precision


@frozen(eq=False, kw_only=True)
class Tree:
    """One tree as its library holds it: arrays over its nodes, of which the first is the root.

    A node sends a row to its child `left` if the row's `feature` is below `cut`, and else to `right`. A missing
    feature goes left if `missing_left`. A node that is a key of `sets` sends left the codes listed there instead.
    At a leaf, `left` is -1 and `value` is what the tree adds to the score.
    """

    feature: Array
    cut: Array
    missing_left: Array
    left: Array
    right: Array
    value: Array
    sets: Mapping[int, Array] = field(factory=dict)


@frozen(kw_only=True)
class TreeRules:
    """How a library evaluates its trees. By default: in double precision, and only NaN is missing."""

    compares_in_single: bool = False
    adds_in_single: bool = False
    missing_marker: float = np.nan
    """A number that also stands for a missing feature, such as -999."""
    sparse_is_missing: bool = False
    """Whether a cell that a sparse matrix leaves out is missing, and not 0."""


def tree_score(trees: Sequence[Tree], features: Features, rules: TreeRules, *, bias: float = 0.0) -> Trees:
    """Describe a sum of trees for the exact attack.

    Args:
        trees: The trees, which split on `features`.
        features: What the model gets for the table's columns, as `Adapted.internals` is given it.
        rules: How the library rounds, and what it takes for a missing value.
        bias: Added to the sum.

    Returns:
        The same score, on the table's own columns.
    """
    _check_steady(features)
    nodes, roots = _joined(trees)
    if rules.compares_in_single:
        nodes = evolve(nodes, cut=_least_double_rounding_to(nodes.cut))
    is_split = nodes.left >= 0
    on_number = np.flatnonzero(is_split & features.numeric[nodes.feature])
    on_category = np.flatnonzero(is_split & ~features.numeric[nodes.feature])
    if not np.isin(list(nodes.sets), on_category).all():
        raise Opaque("the model's trees take a column of numbers for a category")
    marker = _marker(features, rules)
    left_out = np.nan if rules.sparse_is_missing else 0.0

    # Splits on numbers.
    threshold = np.zeros(len(is_split))
    threshold[on_number] = features.reaching(nodes.feature[on_number], nodes.cut[on_number])

    # Splits on categories. Nodes that send the same levels left share a row of `subsets`.
    levels = features.of_levels(left_out)  # (levels, f)
    if len(levels) * len(on_category) > _MOST_LEVEL_SIDES:
        raise Opaque("the model's categories have too many levels to solve")
    levels_left = _goes_left(nodes, on_category, levels, marker).T  # (k, levels)
    subset = np.full(len(is_split), _NONE)
    subsets, subset[on_category] = np.unique(levels_left, axis=0, return_inverse=True)
    subsets = np.vstack([subsets, np.zeros(len(levels), bool)])  # a last row, for the index -1 to find

    # Missing cells.
    of_missing_cells, _ = features.of_gaps(left_out)  # (f,)
    [missing_left] = _goes_left(nodes, np.arange(len(is_split)), of_missing_cells[None], marker)

    score = Trees(
        bias=bias,
        error=_rounding_error(nodes.value, roots, bias, rules),
        roots=roots,
        column=np.where(is_split, features.source[nodes.feature], _NONE),
        threshold=threshold,
        missing_left=missing_left,
        subset=subset,
        subsets=subsets,
        left=nodes.left,
        right=nodes.right,
        value=nodes.value,
    )
    if marker is not None:
        split_features = np.tile(nodes.feature[on_number], 2)
        start, end = features.reaching(split_features, np.repeat(marker, len(on_number))).reshape(2, -1)
        score = _with_marker(score, on_number, start, end, nodes.missing_left[on_number])
    _check_size(score)
    return score


def _joined(trees: Sequence[Tree]) -> tuple[Tree, Array]:
    """The nodes (m,) of all `trees`, numbered in one sequence, and the number of each root."""
    sizes = [len(tree.left) for tree in trees]
    if sum(sizes) > _MOST_NODES:
        raise Opaque(f"the model's trees have over {_MOST_NODES:,} nodes, too many to solve")
    roots = np.cumsum([0, *sizes[:-1]])
    root_of_node = np.repeat(roots, sizes)

    def every(name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in trees])

    is_split = every("left") >= 0
    nodes = Tree(
        feature=np.where(is_split, every("feature"), 0),
        cut=every("cut"),
        missing_left=every("missing_left").astype(bool),
        left=np.where(is_split, every("left") + root_of_node, _NONE),
        right=np.where(is_split, every("right") + root_of_node, _NONE),
        value=np.where(is_split, 0.0, every("value")),
        sets={root + node: codes for root, tree in zip(roots, trees, strict=True) for node, codes in tree.sets.items()},
    )
    return nodes, roots


def _goes_left(nodes: Tree, chosen: Array, rows: Array, marker: Array | None) -> Array:
    """Whether the `chosen` (k,) nodes send `rows` (n, f) of features left, as (n, k)."""
    values = rows[:, nodes.feature[chosen]]
    left = values < nodes.cut[chosen]
    for position in np.flatnonzero(np.isin(chosen, list(nodes.sets))):
        left[:, position] = np.isin(values[:, position], nodes.sets[chosen[position]])
    missing = np.isnan(values)
    if marker is not None:
        missing |= (marker[0] <= values) & (values < marker[1])
    return np.where(missing, nodes.missing_left[chosen], left)


def _least_double_rounding_to(cut: Array) -> Array:
    """The least doubles that are at least `cut` once they are rounded to single precision."""
    above = cut.astype(np.float32)
    above = np.where(above < cut, np.nextafter(above, np.float32(np.inf)), above)
    below = np.nextafter(above, np.float32(-np.inf))
    # Doubles round to the nearer of these two neighbours, and the one halfway may go to either.
    halfway = (above.astype(float) + below) / 2
    return np.asarray(np.where(halfway.astype(np.float32) >= above, halfway, np.nextafter(halfway, np.inf)))


def _marker(features: Features, rules: TreeRules) -> Array | None:
    """The numbers that count as missing, if any do: those from the first of two up to, but without, the second."""
    zero_is_missing = rules.sparse_is_missing and sparse.issparse(features.table(features.base))
    if np.isnan(rules.missing_marker):
        return np.array([0.0, np.nextafter(0, 1)]) if zero_is_missing else None
    if zero_is_missing and rules.missing_marker != 0:
        raise Opaque("the model takes both a sparse matrix and a value that stands for a blank")
    if not rules.compares_in_single:
        return np.array([rules.missing_marker, np.nextafter(rules.missing_marker, np.inf)])
    marker = np.float32(rules.missing_marker)
    return _least_double_rounding_to(np.array([marker, np.nextafter(marker, np.float32(np.inf))], float))


def _with_marker(trees: Trees, nodes: Array, start: Array, end: Array, to_left: Array) -> Trees:
    """`trees` in which, at `nodes` (k,), cells from `start` up to `end` (k,) go left if `to_left` (k,), else right.

    Where the node's threshold would send them the other way, the node becomes three:

        node:      cell < start?   yes: original        no: upper
        upper:     cell < end?     yes: missing side    no: original
        original:  the node's own split
    """
    threshold = trees.threshold[nodes]
    misled = (start < end) & np.where(to_left, end > threshold, start < threshold)
    nodes, start, end, to_left = nodes[misled], start[misled], end[misled], to_left[misled]
    upper = len(trees.column) + np.arange(len(nodes))
    original = upper + len(nodes)

    def with_copies(values: Array) -> Array:
        return np.concatenate([values, values[nodes], values[nodes]])

    grown = evolve(
        trees,
        column=with_copies(trees.column),
        threshold=with_copies(trees.threshold),
        missing_left=with_copies(trees.missing_left),
        subset=with_copies(trees.subset),
        left=with_copies(trees.left),
        right=with_copies(trees.right),
        value=with_copies(trees.value),
    )
    missing_side = np.where(to_left, trees.left[nodes], trees.right[nodes])
    grown.threshold[nodes], grown.left[nodes], grown.right[nodes] = start, original, upper
    grown.threshold[upper], grown.left[upper], grown.right[upper] = end, missing_side, original
    grown.missing_left[nodes] = True  # on to the original, which knows the side of a NaN
    return grown


def _rounding_error(value: Array, roots: Array, bias: float, rules: TreeRules) -> float:
    """The most that adding a leaf of each tree in turn can be off by.

    Each addition errs by at most the unit roundoff times its result (Higham, Accuracy and Stability of Numerical
    Algorithms, 2002, section 4.2), and no result is larger than the sum of the largest leaves so far.
    """
    if not rules.adds_in_single and bias == 0 and (value % _EXACT_UNIT == 0).all():
        return 0.0  # as for whole votes, which lets a proof tell a tie from a flip
    largest_leaves = np.maximum.reduceat(np.abs(value), roots)
    largest_sums = abs(bias) + np.cumsum(largest_leaves)
    roundoff = _SINGLE_ROUNDING if rules.adds_in_single else _DOUBLE_ROUNDING
    return float(roundoff * (largest_sums.sum() + _LAST_STEPS * largest_sums[-1] + _LAST_STEPS))


def _check_steady(features: Features) -> None:
    """Refuse a table in which the side of a cut that a row falls on could depend on the other rows of its batch."""
    has_float32 = any(dtype.kind == "f" and dtype.itemsize < 8 for dtype in features.dtypes)
    has_short_integers = any(dtype.kind in "iu" and dtype.itemsize < 4 for dtype in features.dtypes)
    if features.scaled and has_float32 and has_short_integers:
        raise Opaque("the model scales float32 columns beside short integers, so its rounding varies; use float64")


def _check_size(trees: Trees) -> None:
    if not _ends_in_time(trees) or _has_too_many_thresholds(trees):
        raise Opaque("the model's trees are too large to solve")


def _ends_in_time(trees: Trees) -> bool:
    """Whether the trees are within the limits on depth and nodes. A node counts once for each path to it."""
    layer, seen = trees.roots, 0
    for _ in range(_MOST_DEPTH):
        seen += len(layer)
        if seen > _MOST_NODES:
            return False
        splits = layer[trees.column[layer] != _NONE]
        if not len(splits):
            return True
        layer = np.concatenate([trees.left[splits], trees.right[splits]])
    return False


def _has_too_many_thresholds(trees: Trees) -> bool:
    splits_per_column = np.bincount(trees.column[trees.column != _NONE])
    busy = np.flatnonzero(splits_per_column > _MOST_THRESHOLDS)
    return any(len(np.unique(trees.threshold[trees.column == column])) > _MOST_THRESHOLDS for column in busy)
