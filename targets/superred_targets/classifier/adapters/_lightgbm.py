"""LightGBM's boosters, its scikit-learn wrappers, and its text files."""

from __future__ import annotations

import re
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve
from sklearn.base import clone

from superred.tabular.internals import Member
from superred_targets.classifier.adapters import (
    Adapted,
    Features,
    ModelAdapter,
    ModelFile,
    Needs,
    Opaque,
    Tree,
    TreeRules,
    kind_of,
    libraries,
    logistic,
    require,
    tree_score,
)

_WITH_PROBABILITIES = ("binary", "cross_entropy", "multiclass", "multiclassova")
_EARLY_STOPPING = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
_ZERO = float(np.float32(1e-35))  # LightGBM reads any number this small as 0


def _load(file: ModelFile) -> object | None:
    if not re.match(rb"tree\r?\nversion=", file.content):
        return None
    lightgbm = require("lightgbm", "a LightGBM model")
    model: object = lightgbm.Booster(model_str=file.content.decode().replace("\r\n", "\n"))
    return model


def _wrap(model: Any) -> Adapted | None:
    if "lightgbm" not in libraries(model):
        return None
    import lightgbm

    if not isinstance(model, lightgbm.Booster | lightgbm.LGBMModel):
        return None
    booster = model if isinstance(model, lightgbm.Booster) else model.booster_
    head, own = booster.dump_model(num_iteration=1), Adapted.of(model)
    if booster is model:
        objective = head.get("objective", "custom").split()[0]
        why_not = f"the model gives no probabilities: its objective is {objective}, not binary; see --score"
        own = evolve(own, probabilities=model.predict if objective in _WITH_PROBABILITIES else why_not)
    elif own.unfitted is not None:
        own = evolve(own, unfitted=partial(_unfitted, model))
    return evolve(own, name="LightGBM model", needs=_needs(head, own.needs), internals=partial(_internals, model))


def _needs(head: dict[str, Any], declared: Needs) -> Needs:
    names = head["feature_names"]
    made_up = names == [f"Column_{index}" for index in range(len(names))]
    keys: list[Hashable] = list(range(len(names)) if made_up else names)
    ranges = {key: head["feature_infos"].get(name) for key, name in zip(keys, names, strict=True)}
    # The file lists the levels of each pandas category, and not its column. An ordered one is split as a number.
    unplaced = [
        ([key for key in keys if _may_number(ranges[key], levels)], levels)
        for levels in head["pandas_categorical"] or ()
    ]
    return evolve(
        declared,
        names=None if made_up else names,
        width=len(names),
        classes=declared.classes or (list(range(head["num_class"])) if head["num_class"] > 1 else None),
        categories={key: [] for key, seen in ranges.items() if seen and seen["values"]},
        unplaced_levels=unplaced,
    )


def _may_number(seen: dict[str, Any] | None, levels: list[Any]) -> bool:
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


def _internals(model: Any, features: Features, event: int) -> list[Member]:
    import lightgbm

    if kind_of(model) not in (lightgbm.Booster, lightgbm.LGBMClassifier):
        raise Opaque.at(model)
    saved = getattr(model, "booster_", model).dump_model()
    objective, *options = saved.get("objective", "custom").split()
    if objective not in ("binary", "cross_entropy"):
        raise Opaque(f"superred cannot read the internals of LightGBM with the objective {objective}")
    slope = float(dict(option.split(":") for option in options).get("sigmoid", 1))
    slope /= len(saved["tree_info"]) if saved["average_output"] else 1
    features = evolve(features, steps=(*features.steps, partial(_as_read, saved["pandas_categorical"])))
    trees = [_tree(tree["tree_structure"], slope) for tree in saved["tree_info"]]
    return [logistic(tree_score(trees, features, TreeRules()), event)]


def _as_read(known: list[list[Any]] | None, table: Any) -> Any:
    """`table` with each category as LightGBM numbers it."""
    if not isinstance(table, pd.DataFrame):
        return table
    table = table.copy()
    for name, levels in zip(table.select_dtypes("category"), known or (), strict=False):
        codes = table[name].cat.set_categories(levels).cat.codes
        table[name] = codes.where(codes >= 0)
    return table


def _tree(root: dict[str, Any], slope: float) -> Tree:
    nodes, left, sets = [root], [], {}
    cut, missing_left = [], []
    for number, node in enumerate(nodes):  # the list grows as it is read
        if "leaf_coeff" in node:
            raise Opaque("superred cannot read the internals of LightGBM's linear trees")
        if node.get("missing_type") == "Zero":
            raise Opaque("superred cannot read the internals of LightGBM with zero_as_missing")
        left.append(len(nodes) if "left_child" in node else -1)
        nodes += [node[side] for side in ("left_child", "right_child") if side in node]
        if node.get("decision_type") == "<=":
            # Just under the band that is read as 0, a row goes left only if it is outside the band.
            cut.append(-_ZERO if node["threshold"] == -_ZERO else np.nextafter(node["threshold"], np.inf))
            # A column that had no gaps in training has its gaps read as 0.
            missing_left.append(node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0)
            continue
        if "threshold" in node:
            sets[number] = np.array(str(node["threshold"]).split("||"), int)
        cut.append(0.0)
        missing_left.append(False)
    return Tree(
        feature=np.array([node.get("split_feature", 0) for node in nodes]),
        cut=np.array(cut),
        missing_left=np.array(missing_left),
        left=np.array(left),
        right=np.array(left) + 1,
        value=slope * np.array([node.get("leaf_value", 0.0) for node in nodes]),
        sets=sets,
    )


ADAPTER = ModelAdapter(load=_load, wrap=_wrap, formats="LightGBM's save_model()", priority=-1)
