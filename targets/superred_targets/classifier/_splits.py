"""Trees that split on features, rewritten to split on the columns of the table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, field, frozen
from scipy import sparse

from superred.tabular.goals import Array
from superred.tabular.internals import Trees
from superred_targets.classifier._features import Features, Opaque

_MOST_NODES = 2_000_000
_MOST_DEPTH = 400
_MOST_THRESHOLDS = 65_000  # the solver numbers a column's thresholds in 16 bits


@frozen(eq=False, kw_only=True)
class Tree:
    """Nodes (m,) from the root on; `left` is -1 at a leaf. A feature goes left below `cut`, or if among its `sets`."""

    feature: Array
    cut: Array
    missing_left: Array
    left: Array
    right: Array
    value: Array
    sets: Mapping[int, Array] = field(factory=dict)


def as_single(cut: Array) -> Array:
    """The least doubles that are at least `cut` once they are rounded to single precision."""
    above = cut.astype(np.float32)
    above = np.where(above < cut, np.nextafter(above, np.float32(np.inf)), above)
    middle = (above.astype(float) + np.nextafter(above, np.float32(-np.inf))) / 2
    return np.asarray(np.where(middle.astype(np.float32) >= above, middle, np.nextafter(middle, np.inf)))


def on_columns(
    trees: Sequence[Tree], features: Features, *, bias: float = 0.0, single: bool = True, missing: float | None = None
) -> Trees:
    """`trees` as one score. They compare in `single` precision or double.

    `missing` is for XGBoost, which takes that value for a gap, and also what a sparse matrix leaves out, and which
    adds its leaves in single precision.
    """
    starts = np.cumsum([0, *(len(tree.left) for tree in trees)])
    if starts[-1] > _MOST_NODES:
        raise Opaque(f"the model's trees have over {_MOST_NODES:,} nodes, too many to solve")
    feature, cut, default, left, right, value = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("feature", "cut", "missing_left", "left", "right", "value")
    )
    inner, shift = left >= 0, np.repeat(starts[:-1], np.diff(starts))
    feature, default, value = np.where(inner, feature, 0), default.astype(bool), np.where(inner, 0.0, value)
    cut = as_single(cut) if single else cut
    numeric, named = np.flatnonzero(inner & features.numeric[feature]), inner & ~features.numeric[feature]
    sets = {
        start + node: members for start, tree in zip(starts, trees, strict=False) for node, members in tree.sets.items()
    }
    if not named[list(sets)].all():
        raise Opaque("the model's trees take a column of numbers for a category")
    hole, absent = _hole(features, missing), 0.0 if missing is None else np.nan

    def sides(nodes: Array, values: Array) -> Array:
        """Whether `nodes` (k,) send the features `values` (n, f) left, as (n, k)."""
        cells = values[:, feature[nodes]]
        below = cells < cut[nodes]
        for position in np.flatnonzero(np.isin(nodes, list(sets))):
            below[:, position] = np.isin(cells[:, position], sets[nodes[position]])
        return np.where(np.isnan(cells) | ((cells >= hole[0]) & (cells < hole[1])), default[nodes], below)

    levels, subset = features.of_levels(absent), np.full(len(cut), -1)
    if len(levels) * named.sum() > 10 * _MOST_NODES:
        raise Opaque("the model's categories have too many levels to solve")
    subsets, subset[named] = np.unique(sides(np.flatnonzero(named), levels).T, axis=0, return_inverse=True)
    threshold = np.zeros(len(cut))
    threshold[numeric] = features.reaching(feature[numeric], cut[numeric])
    score = Trees(
        bias=bias,
        error=_rounding(value, starts[:-1], bias, 2.0**-52 if missing is None else 2.0**-23),
        roots=starts[:-1],
        column=np.where(inner, features.source[feature], -1),
        threshold=threshold,
        missing_left=sides(np.arange(len(cut)), features.of_gaps(absent)[0][None])[0],
        subset=subset,
        subsets=np.vstack([subsets, np.zeros(len(levels), bool)]),
        left=left + shift,
        right=right + shift,
        value=value,
    )
    if hole[0] < hole[1]:
        start, end = features.reaching(np.tile(feature[numeric], 2), np.repeat(hole, len(numeric))).reshape(2, -1)
        score = _with_holes(score, numeric, start, end, default[numeric])
    _check_size(score)
    return score


def _hole(features: Features, missing: float | None) -> Array:
    """The features from the first of these two up to the second count as gaps."""
    if missing is None:
        return np.zeros(2)
    zeros = sparse.issparse(features.table(features.base))
    if np.isnan(missing):
        return np.array([0.0, np.nextafter(0, 1) * zeros])
    if zeros and missing != 0:
        raise Opaque("the model takes both a sparse matrix and a value that stands for a gap")
    mark = np.float32(missing)
    return as_single(np.array([mark, np.nextafter(mark, np.float32(np.inf))], float))


def _with_holes(trees: Trees, nodes: Array, start: Array, end: Array, to_left: Array) -> Trees:
    """`trees` in which, at `nodes` (k,), numbers from `start` up to `end` go left if `to_left`, and right if not."""
    astray = (start < end) & np.where(to_left, end > trees.threshold[nodes], start < trees.threshold[nodes])
    nodes, start, end, to_left = nodes[astray], start[astray], end[astray], to_left[astray]
    # Each node now asks about `start`. One new node asks about `end`, and another asks the old question.
    second = len(trees.column) + np.arange(len(nodes))
    old = second + len(nodes)
    grown: dict[str, Any] = {
        name: np.concatenate([values := getattr(trees, name), values[nodes], values[nodes]])
        for name in ("column", "threshold", "missing_left", "subset", "left", "right", "value")
    }
    threshold, left, right = grown["threshold"], grown["left"], grown["right"]
    threshold[second], left[second], right[second] = end, np.where(to_left, left[old], right[old]), old
    threshold[nodes], left[nodes], right[nodes] = start, old, second
    grown["missing_left"][nodes] = True
    return evolve(trees, **grown)


def _rounding(value: Array, roots: Array, bias: float, eps: float) -> float:
    """The most that adding a leaf of each tree in turn can be off by."""
    partial_sums = abs(bias) + np.cumsum(np.maximum.reduceat(np.abs(value), roots))
    # Whole votes add exactly, which lets a proof tell a tie from a flip.
    if eps < 1e-10 and bias == 0 and (value * 2**20 % 1 == 0).all():
        return 0.0
    return float(max(eps / 2, 1e-14) * (partial_sums.sum() + 4 * partial_sums[-1] + 4))


def _check_size(trees: Trees) -> None:
    nodes, seen = trees.roots, 0
    for _ in range(_MOST_DEPTH):
        if (seen := seen + len(nodes)) > _MOST_NODES or not len(nodes := nodes[trees.column[nodes] >= 0]):
            break
        nodes = np.concatenate([trees.left[nodes], trees.right[nodes]])
    columns = np.flatnonzero(np.bincount(trees.column + 1)[1:] > _MOST_THRESHOLDS)
    if len(nodes) or any(len(np.unique(trees.threshold[trees.column == c])) > _MOST_THRESHOLDS for c in columns):
        raise Opaque("the model's trees are too large to solve")
