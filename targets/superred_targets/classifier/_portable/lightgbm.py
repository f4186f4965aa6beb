"""LightGBM's boosters and its scikit-learn wrappers."""

import re
from functools import partial
from typing import Any, Dict, List, Optional

import numpy as np

from .covers import follows_level_start
from .kinds import is_a
from .reading import Doubt, Reading, Wants, clone, conventional, start_doubt

_WITH_PROBABILITIES = ("binary", "cross_entropy", "xentropy", "multiclass", "multiclassova")
_WITHOUT_A_MEAN = ("custom", "lambdarank", "rank_xendcg")
_EARLY_STOPPING = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
_NO_PULL = 1e-6  # a value at the first root that rounding explains
_LOGISTIC = ("binary", "cross_entropy", "xentropy")
_ROUNDING, _NEAR = 1e-4, 0.9


def read(model: Any) -> Optional[Reading]:
    if not is_a(model, "Booster", "LGBMModel", library="lightgbm"):
        return None
    booster = model if is_a(model, "Booster", library="lightgbm") else model.booster_
    head, own = booster.dump_model(num_iteration=1), conventional(model)
    objective = head.get("objective", "custom").split()[0]
    if objective not in _WITH_PROBABILITIES:
        why_not = f"the model gives no probabilities: its objective is {objective}, not binary; see --score"
        # A classifier's predict_proba then hands on the booster's numbers, whatever they are.
        own = own._replace(probabilities=why_not, scores=booster.predict)
    elif not hasattr(model, "predict_proba"):
        own = own._replace(probabilities=model.predict)
    return own._replace(
        name="LightGBM model",
        predict=own.predict if hasattr(model, "predict_proba") else None,  # else it gives numbers, and no classes
        needs=_needs(head, own.needs),
        unfitted=None if own.unfitted is None else partial(_unfitted, model),
        doubts=None if objective in _WITHOUT_A_MEAN else partial(_doubts, booster, objective),
    )


def _doubts(booster: Any, objective: str, table: Any) -> List[Doubt]:
    """LightGBM adds the labels' mean to the first tree, and marks it with a shrinkage of 1, unless it had a start.

    It also adds none if it is told not to, or if the classes are even; and dart scales the mark away.
    """
    trees = booster.dump_model(num_iteration=2)["tree_info"]
    if not trees or trees[0]["shrinkage"] == 1:
        return []
    root, doubt = trees[0]["tree_structure"], start_doubt("an init_score")
    settings = dict(re.findall(r"^\[(\w+): (.*)\]$", booster.model_to_string(num_iteration=1), re.MULTILINE))
    is_dart = settings.get("boosting") == "dart"
    if is_dart and trees[0]["shrinkage"] > float(settings["learning_rate"]) * (1 + _ROUNDING):
        return []  # dart only lowers a shrinkage, so this one began as the mark
    lacks_mean = settings.get("boost_from_average") == "1" and not is_dart
    if objective not in _LOGISTIC or "leaf_weight" not in _leaves(root)[0] or "internal_count" not in root:
        return [doubt] if lacks_mean and abs(root.get("internal_value", 0)) > _NO_PULL else []

    covers, counts, values = np.array([[x["leaf_weight"], x["leaf_count"], x["leaf_value"]] for x in _leaves(root)]).T
    slope, of_a_row = float(settings.get("sigmoid", 1)), covers / counts
    is_level = np.allclose(of_a_row, of_a_row[0], _ROUNDING, 0)
    if is_level and (is_dart or np.isclose(of_a_row[0], slope**2 / 4, _ROUNDING, 0)):
        return []
    next_cover = sum(leaf.get("leaf_weight", 0) for leaf in _leaves(trees[-1]["tree_structure"]))
    if follows_level_start(covers, slope * values, next_cover, 0):
        return []
    is_bagged = settings.get("bagging_freq", "0") != "0" or "goss" in settings.values()
    if len(trees) > 1 and not is_dart and not is_bagged and settings.get("linear_tree", "0") == "0":
        return [doubt]
    # Weights that make the classes even leave a mean of 0. An average row then has the Hessian of that start.
    may_be_even = covers.sum() / counts.sum() > _NEAR * slope**2 / 4
    return [doubt._replace(may_be_weights=may_be_even or not lacks_mean)]


def _leaves(root: Dict[str, Any]) -> List[Dict[str, Any]]:
    nodes = [root]
    for node in nodes:  # the list grows as it is read
        nodes += [node[side] for side in ("left_child", "right_child") if side in node]
    return [node for node in nodes if "left_child" not in node]


def _needs(head: Dict[str, Any], declared: Wants) -> Wants:
    names = head["feature_names"]
    made_up = names == [f"Column_{index}" for index in range(len(names))]
    keys: List[Any] = list(range(len(names)) if made_up else names)
    ranges = {key: head.get("feature_infos", {}).get(name) for key, name in zip(keys, names)}
    # The file lists the levels of each pandas category, and not its column. An ordered one is split as a number.
    unplaced = [
        ([key for key in keys if _may_number(ranges[key], levels)], levels)
        for levels in head.get("pandas_categorical") or ()
    ]
    return declared._replace(
        names=None if made_up else names,
        width=len(names),
        classes=declared.classes or (list(range(head["num_class"])) if head["num_class"] > 1 else None),
        categories={key: [] for key, seen in ranges.items() if seen and seen["values"]},
        unplaced_levels=unplaced,
    )


def _may_number(seen: Optional[Dict[str, Any]], levels: List[Any]) -> bool:
    """Whether the range `seen` in training could be of these levels' codes. A constant column has no range."""
    if seen is None:
        return True
    low, high = seen["min_value"], seen["max_value"]
    return bool((seen["values"] or low >= 0) and high < len(levels) and low % 1 == high % 1 == 0)


def _unfitted(model: Any) -> Any:
    blank = clone(model)
    if model.best_iteration_:  # a refit has no validation rows to stop by
        stops = {name: None for name in _EARLY_STOPPING if name in blank.get_params()}
        blank.set_params(n_estimators=model.best_iteration_, **stops)
    return blank
