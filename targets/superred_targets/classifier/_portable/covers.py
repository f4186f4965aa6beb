"""What the covers of XGBoost's trees tell of their training, which no saved model records.

A node's cover is the sum of the Hessians of the training rows that reached it.
"""

import re
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

import numpy as np

from .kinds import doubles, is_sparse
from .reading import Doubt, start_doubt

_LEAF = re.compile(r"(\d+):leaf=([-+.\de]+),cover=([-+.\de]+)")
_COUNT_ROUNDING, _SUM_ROUNDING = 3e-6, 1e-5
_NO_PULL = 1e-3  # a weight at the first root that rounding explains
_SAMPLING_NOISE = 0.4  # in a root's gradient, over the square root of its cover, if 9 rows in 10 are drawn
_CHANCE = 1e-3
_TREES_WITHOUT_HESSIANS = 6  # so early, all rows still have much the same
_BEYOND_CHANCE = 25  # chi-squared
_FAR = 0.02  # a squared Hellinger distance
_BESIDE_1 = (0, 2)  # a column of ones and blanks is split just beyond one of these


class _Tree(NamedTuple):
    """The root's `cover` and its weight, `pull`, and each leaf's cover and value."""

    cover: float
    pull: float
    covers: Any
    values: Any


def _tree(saved: Dict[str, Any]) -> _Tree:
    left, right = saved["left_children"], saved["right_children"]
    nodes = [0]  # a pruned tree also lists nodes that no row reaches
    for node in nodes:  # the list grows as it is read
        if left[node] >= 0:
            nodes += [left[node], right[node]]
    leaves = [node for node in nodes if left[node] < 0]
    covers, values = (np.array(saved[key], float)[leaves] for key in ("sum_hessian", "split_conditions"))
    return _Tree(saved["sum_hessian"][0], saved["base_weights"][0], covers, values)


def _hessian(margin: Any) -> Any:
    """Of the logistic loss."""
    odds = np.exp(-np.abs(margin))
    return odds / (1 + odds) ** 2


def base_margin_doubt(learner: Dict[str, Any]) -> Optional[Doubt]:
    """Whether the rows started at scores of their own, by the `learner` of a logistic or Poisson model's JSON."""
    method, settings = learner["gradient_booster"], learner["learner_model_param"]
    saved = method.get("gbtree", method)["model"]
    if not saved["trees"] or int(settings.get("num_target", 1)) > 1 or not saved["trees"][0].get("sum_hessian"):
        return None
    trees = [_tree(each) for each in saved["trees"]]
    start = float(settings["base_score"].strip("[]"))
    starts_at_mean = settings.get("boost_from_average") == "1"
    if learner["objective"]["name"] == "count:poisson":
        step = float(learner["objective"]["poisson_regression_param"]["max_delta_step"])
        return _poisson_doubt(trees, start * np.exp(step), starts_at_mean)

    is_dart = any(weight != 1 for weight in method.get("weight_drop", saved.get("weight_drop", ())))
    is_forest = int(saved["gbtree_model_param"].get("num_parallel_tree", 1)) > 1
    if len(trees) > 1 and not is_dart and not is_forest:
        if follows_level_start(trees[0].covers, trees[0].values, trees[1].cover, np.log(start / (1 - start))):
            return None
        if _saw_every_row(trees):
            return start_doubt("a base_margin")
    event_weight = float(learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1))
    if _are_counts(trees[0].covers / (start * (1 - start)), event_weight):
        return None
    mean_labels = _mean_labels(start, event_weight) if starts_at_mean else ()
    return start_doubt("a base_margin")._replace(may_be_weights=True, mean_labels=mean_labels)


def _mean_labels(start: float, event_weight: float) -> Tuple[float, ...]:
    """Those that give this `start`: XGBoost takes the weighted mean itself, or one Newton step to it from a half."""
    shares = (start, 0.5 + float(np.log(start / (1 - start))) / 4)
    return tuple(share / (share + event_weight * (1 - share)) for share in shares if 0 < share < 1)


def _poisson_doubt(trees: List[_Tree], of_a_row: float, starts_at_mean: bool) -> Optional[Doubt]:
    first = trees[0]
    if _are_counts(first.covers / of_a_row, 1) or abs(first.pull) < _NO_PULL:
        return None
    next_cover = first.covers @ np.exp(first.values)
    saw_every_row = len(trees) > 1 and np.isclose(trees[1].cover, next_cover, _SUM_ROUNDING, 0)
    return start_doubt("a base_margin")._replace(may_be_weights=not (saw_every_row and starts_at_mean))


def follows_level_start(covers: Any, values: Any, next_cover: float, margin: float) -> bool:
    """If all rows started at `margin`, the first tree's leaves give the second root's cover, whatever the weights."""
    expected = covers @ _hessian(margin + values) / _hessian(margin)
    return bool(np.isclose(next_cover, expected, _SUM_ROUNDING, 0))


def _saw_every_row(trees: List[_Tree]) -> bool:
    """Whether the roots' gradients follow from each other more closely than subsampling would allow.

    From any start, a tree adds its covers times its values to the gradient, but for a term of the second order.
    """
    chance = 1.0
    for tree, following in zip(trees, trees[1:]):
        if len(tree.covers) == 1 or len(following.covers) == 1:
            break  # a root that is a leaf has its weight on another scale
        change = tree.pull * (tree.cover + 1) - following.pull * (following.cover + 1)
        second_order = tree.covers @ (tree.values**2 * np.exp(np.abs(tree.values))) / 2
        allowed = second_order + _SUM_ROUNDING * tree.cover
        if abs(change - tree.covers @ tree.values) > allowed:
            return False
        chance *= min(1, allowed / (_SAMPLING_NOISE * np.sqrt(tree.cover)))
    return chance < _CHANCE


def _are_counts(sizes: Any, event_weight: float) -> bool:
    """Whether each size could be of whole rows, among which an event counts for `event_weight`."""
    for size in sizes:
        most_events = 0 if event_weight == 1 else int(min(size / event_weight + _CHANCE, 1 / _COUNT_ROUNDING))
        others = size - event_weight * np.arange(most_events + 1)
        if np.abs(others - np.rint(others)).min() > _COUNT_ROUNDING * size:
            return False
    return True


def zeros_doubt(
    booster: Any, saved_trees: List[Dict[str, Any]], table: Any, marker: float, is_logistic: bool
) -> Optional[Doubt]:
    """Whether the model learned zeros in another way than `table` gives them.

    To XGBoost, a cell that a sparse matrix leaves out is missing.
    """
    cells = doubles(table)
    if marker == 0 or not (cells == 0).any():
        return None
    cells = np.where(cells == marker, np.nan, cells)
    saw_zeros, without_zeros = _splits_saw_zeros(saved_trees, cells), np.where(cells, cells, np.nan)
    if is_sparse(table):
        if saw_zeros is False or not _fills_leaves_better(booster, cells, without_zeros, is_logistic):
            return None
        return Doubt("a dense table, and the step before it gives a sparse matrix, whose zeros it takes for missing")
    if saw_zeros or (saw_zeros is None and not _fills_leaves_better(booster, without_zeros, cells, is_logistic)):
        return None
    return Doubt("a sparse matrix, or with missing=0, so that it took each zero for a missing value")


def _splits_saw_zeros(saved_trees: List[Dict[str, Any]], cells: Any) -> Optional[bool]:
    """True if a split parts 0 from 1; False if a full column of zeros and ones is only split from its blanks.

    Unlike the covers, that does not depend on how common the zeros are in these `cells` (n, d).
    """
    is_whole = (np.nan_to_num(cells) % 1 == 0).all(axis=0) & (cells == 0).any(axis=0) & (cells == 1).any(axis=0)
    is_binary = is_whole & np.isin(cells, (0, 1)).all(axis=0)
    saw_gaps = False
    for tree in saved_trees:
        is_split = np.array(tree["left_children"]) >= 0
        columns, cuts = (np.array(tree[key])[is_split] for key in ("split_indices", "split_conditions"))
        if (is_whole[columns] & (cuts > 0) & (cuts <= 1)).any():
            return True
        saw_gaps |= bool((is_binary[columns] & np.isin(cuts.round(4), _BESIDE_1) & (cuts % 1 != 0)).any())
    return False if saw_gaps else None


def _fills_leaves_better(booster: Any, cells: Any, than: Any, is_logistic: bool) -> bool:
    """Whether the rows fill the leaves much more as the training rows did in the first form (n, d) than the second."""
    trees = [np.array(_LEAF.findall(text), float) for text in booster.get_dump(with_stats=True)]
    if not trees or not all(len(tree) and tree[:, 2].sum() for tree in trees):
        return False
    misfits, before = (_misfits(booster, trees, each, is_logistic) for each in (cells, than))
    gain = before - misfits
    # Eight times the rows times the distance is near to chi-squared.
    if 8 * len(cells) * gain.max() < _BEYOND_CHANCE or gain.sum() <= 0:
        return False
    return bool(misfits.sum() <= before.sum() / 2 or np.mean(gain > _FAR) > 2 * np.mean(gain < -_FAR / 10))


def _misfits(booster: Any, trees: List[Any], cells: Any, is_logistic: bool) -> Any:
    """For each tree, the squared Hellinger distance between its leaves' shares of the cover and of these rows."""
    import xgboost

    matrix = xgboost.DMatrix(cells, missing=np.nan)
    reached = booster.predict(matrix, pred_leaf=True, validate_features=False).reshape(len(cells), -1).astype(int)
    margin = booster.predict(matrix, output_margin=True, validate_features=False).astype(float)
    has_hessians = is_logistic and margin.ndim == 1
    distances = []
    for tree, leaves in reversed(list(zip(trees, reached.T))[: None if has_hessians else _TREES_WITHOUT_HESSIANS]):
        nodes, values, covers = tree[np.argsort(tree[:, 0])].T
        places, hessians = np.searchsorted(nodes, leaves), np.ones(len(cells))
        if has_hessians:
            margin = margin - values[places]
            hessians = _hessian(margin)
        shares = np.bincount(places, hessians, len(nodes)) / hessians.sum()
        distances.append(1 - np.sqrt(shares * covers / covers.sum()).sum())
    return np.array(distances)
