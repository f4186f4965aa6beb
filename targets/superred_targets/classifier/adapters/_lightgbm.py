"""LightGBM's boosters, its scikit-learn wrappers, and its text files."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from superred.tabular.internals import Member
from superred_targets.classifier._portable.lightgbm import read
from superred_targets.classifier.adapters import (
    Adapted,
    Features,
    ModelAdapter,
    ModelFile,
    Opaque,
    Tree,
    TreeRules,
    kind_of,
    logistic,
    require,
    tree_score,
)
from superred_targets.classifier.adapters._interface import as_adapted

_ZERO = float(np.float32(1e-35))  # LightGBM reads any number this small as 0


def _load(file: ModelFile) -> object | None:
    if not re.match(rb"tree\r?\nversion=", file.content):
        return None
    lightgbm = require("lightgbm", "a LightGBM model")
    model: object = lightgbm.Booster(model_str=file.content.decode().replace("\r\n", "\n"))
    return model


def _wrap(model: Any) -> Adapted | None:
    reading = read(model)
    return reading and as_adapted(reading, internals=partial(_internals, model))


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
            # A column that had no blanks in training has its blanks read as 0.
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
