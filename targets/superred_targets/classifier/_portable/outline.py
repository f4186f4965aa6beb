"""Where a model's trees split. That tells a scan where to look, and is not exact enough for a proof."""

import json
import os
from tempfile import TemporaryDirectory
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

import numpy as np

from .kinds import attribute, dense, is_a, is_from, steps

LEAF = -1
_MOST_NODES = 2_000_000
_FORESTS = ("RandomForestClassifier", "ExtraTreesClassifier", "GradientBoostingClassifier")


class _Node(NamedTuple):
    """A leaf has its value as `number`. A split has its cut, or NaN on a category, and children below and above it."""

    number: float
    feature: int = LEAF
    children: Tuple[Any, ...] = ()


_Tree = Tuple[Any, Callable[[Any], _Node]]
"""A root, as its library keeps it, and the way to read a node."""


def has_trees(model: Any) -> bool:
    path = _path(model)
    return bool(path) and _reader(path[-1]) is not None


def nodes(model: Any) -> Any:
    """For each node (m, 4): its feature, its number, its first child, which the second follows, and 1 for a root."""
    last = _path(model)[-1]
    found: List[Tuple[float, ...]] = []
    reader = _reader(last)
    assert reader is not None
    for root, read in reader(last):
        start, waiting = len(found), [root]
        for saved in waiting:  # the list grows as it is read
            node = read(saved)
            found.append((node.feature, node.number, start + len(waiting), len(found) == start))
            waiting += node.children
        if len(found) > _MOST_NODES:
            break
    return np.array(found, float).reshape(-1, 4)


def features(model: Any, table: Any) -> Any:
    """`table` as the trees get it (n, f), with 0 for whatever is no number."""
    for step in _path(model)[:-1]:
        table = step.transform(table)
    columns = [cells for _, cells in table.items()] if hasattr(table, "columns") else np.asarray(dense(table)).T
    return np.column_stack([_as_numbers(np.asarray(cells)) for cells in columns])


def _as_numbers(cells: Any) -> Any:
    try:
        return np.nan_to_num(cells.astype(float))
    except (TypeError, ValueError):
        return np.zeros(len(cells))


def _path(model: Any) -> List[Any]:
    """The steps up to the estimator, which may be the one voter that `platt_scaled` makes."""
    path = steps(model)
    for position, step in enumerate(path):
        if is_a(step, "VotingClassifier") and len(attribute(step, "estimators_") or ()) == 1:
            return [*path[:position], *_path(step.estimators_[0])]
    return path


def _reader(model: Any) -> Optional[Callable[[Any], Iterator[_Tree]]]:
    if is_a(model, "DecisionTreeClassifier", *_FORESTS):
        return _sklearn
    if is_a(model, "HistGradientBoostingClassifier"):
        return _histogram
    readers = {"xgboost": _xgboost, "lightgbm": _lightgbm, "catboost": _catboost}
    return next((reader for library, reader in readers.items() if is_from(model, library)), None)


def _sklearn(model: Any) -> Iterator[_Tree]:
    def of(tree: Any) -> _Tree:
        left, right, feature, cut = tree.children_left, tree.children_right, tree.feature, tree.threshold
        value = tree.value[:, 0, -1] / (tree.value[:, 0].sum(axis=1) if tree.value.shape[2] > 1 else 1)
        return 0, lambda at: _Node(value[at]) if left[at] < 0 else _Node(cut[at], feature[at], (left[at], right[at]))

    members = getattr(model, "estimators_", [model])
    return (of(each.tree_) for each in (members.flat if isinstance(members, np.ndarray) else members))


def _histogram(model: Any) -> Iterator[_Tree]:
    flags = attribute(model, "is_categorical_")
    is_reordered = flags is not None and attribute(model, "_preprocessor") is not None  # with the categories first
    order = np.argsort(~flags, kind="stable") if is_reordered else None

    def of(saved: Any) -> _Tree:
        def read(at: int) -> _Node:
            node = saved[at]
            if node["is_leaf"]:
                return _Node(node["value"])
            cut = node["num_threshold" if "num_threshold" in saved.dtype.names else "threshold"]
            feature = node["feature_idx"] if order is None else order[node["feature_idx"]]
            return _Node(cut, feature, (node["left"], node["right"]))

        return 0, read

    return (of(tree.nodes) for trees in model._predictors for tree in trees)


def _xgboost(model: Any) -> Iterator[_Tree]:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    positions = {name: position for position, name in enumerate(booster.feature_names or ())}

    def read(node: Dict[str, Any]) -> _Node:
        if "children" not in node:
            return _Node(np.ravel(node.get("leaf", 0))[-1])  # a linear booster has no leaves either
        name, cut = str(node["split"]), node.get("split_condition")
        children = tuple(sorted(node["children"], key=lambda child: child["nodeid"] != node["yes"]))
        feature = positions[name] if name in positions else int(name.lstrip("f"))
        return _Node(cut if isinstance(cut, (int, float)) else np.nan, feature, children)

    return ((json.loads(tree), read) for tree in booster.get_dump(dump_format="json"))


def _lightgbm(model: Any) -> Iterator[_Tree]:
    def read(node: Dict[str, Any]) -> _Node:
        if "left_child" not in node:
            return _Node(node["leaf_value"])
        cut = node["threshold"] if node["decision_type"] == "<=" else np.nan
        return _Node(cut, node["split_feature"], (node["left_child"], node["right_child"]))

    return ((tree["tree_structure"], read) for tree in getattr(model, "booster_", model).dump_model()["tree_info"])


def _catboost(model: Any) -> Iterator[_Tree]:
    if hasattr(model, "get_text_feature_indices") and model.get_text_feature_indices():
        return  # which it cannot export
    with TemporaryDirectory() as folder:
        model.save_model(os.path.join(folder, "model"), format="json")
        with open(os.path.join(folder, "model"), encoding="utf-8") as file:
            saved = json.load(file)

    def split(about: Dict[str, Any], *children: Any) -> _Node:
        if about["split_type"] != "FloatFeature":
            return _Node(np.nan, 0, children)
        column = saved["features_info"]["float_features"][about["float_feature_index"]]
        return _Node(about["border"], column["flat_feature_index"], children)

    def oblivious(at: Tuple[Dict[str, Any], int, int]) -> _Node:
        tree, depth, leaf = at
        if depth == len(tree["splits"] or ()):
            return _Node(tree["leaf_values"][leaf])
        return split(tree["splits"][-1 - depth], (tree, depth + 1, 2 * leaf), (tree, depth + 1, 2 * leaf + 1))

    def uneven(node: Dict[str, Any]) -> _Node:
        return (
            split(node["split"], node["left"], node["right"]) if "split" in node else _Node(np.ravel(node["value"])[0])
        )

    yield from (((tree, 0, 0), oblivious) for tree in saved.get("oblivious_trees", ()))
    yield from ((root, uneven) for root in saved.get("trees", ()))
