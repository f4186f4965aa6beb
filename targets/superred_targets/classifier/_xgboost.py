"""The trees of an XGBoost model."""

from __future__ import annotations

import json
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from superred.tabular.internals import Trees
from superred_targets.classifier._features import Features, Opaque, kind_of
from superred_targets.classifier._model import rounds_in_use
from superred_targets.classifier._splits import Tree, on_columns


def read_xgboost(model: Any, features: Features) -> Trees:
    """The log-odds of the second class."""
    import xgboost

    if kind_of(model) is xgboost.Booster:
        booster, rounds, missing = model, rounds_in_use(model), np.nan
    elif type(model) in (xgboost.XGBClassifier, xgboost.XGBRFClassifier):
        booster, rounds = model.get_booster(), getattr(model, "best_iteration", -1) + 1
        missing = np.nan if model.missing is None else float(model.missing)
    else:
        raise Opaque.at(model)
    learner = json.loads(booster.save_raw("json"))["learner"]
    method, objective = learner["gradient_booster"]["name"], learner["objective"]["name"]
    if any(weight != 1 for weight in learner["gradient_booster"].get("model", {}).get("weight_drop", ())):
        method = "dart"  # which newer versions save as a gbtree
    if method != "gbtree" or objective not in ("binary:logistic", "reg:logistic"):
        raise Opaque(f"superred cannot read the internals of XGBoost's {method} with the objective {objective}")
    saved = learner["gradient_booster"]["model"]
    trees = saved["trees"][: saved["iteration_indptr"][rounds] if rounds else None]
    prior = float(np.float32(learner["learner_model_param"]["base_score"].strip("[]")))
    if "c" in learner.get("feature_types", ()):
        features = evolve(features, steps=(*features.steps, partial(_codes, saved.get("cats", {}).get("enc"))))
    bias = float(np.log(prior / (1 - prior)))
    score = on_columns([_tree(tree) for tree in trees], features, bias=bias, missing=missing)
    # XGBoost takes the prior's logit in single precision, which loses digits near 1.
    return evolve(score, error=score.error + 2.4e-7 / (1 - prior))


def _tree(saved: dict[str, Any]) -> Tree:
    numbers = np.array(saved["split_conditions"], np.float32).astype(float)
    left, right = np.array(saved["left_children"]), np.array(saved["right_children"])
    spans = zip(saved["categories_nodes"], saved["categories_segments"], saved["categories_sizes"], strict=True)
    sets = {node: np.array(saved["categories"][start : start + size]) for node, start, size in spans if left[node] >= 0}
    swapped = np.zeros(len(left), bool)
    swapped[list(sets)] = True  # XGBoost sends the listed categories right
    return Tree(
        feature=np.array(saved["split_indices"]),
        cut=numbers,
        missing_left=np.array(saved["default_left"], bool) ^ swapped,
        left=np.where(swapped, right, left),
        right=np.where(swapped, left, right),
        value=numbers,
        sets=sets,
    )


def _codes(known: list[dict[str, Any]] | None, table: Any) -> Any:
    """`table` with each category as XGBoost numbers it: by the levels `known` from training, if it kept them."""
    if not isinstance(table, pd.DataFrame):
        return table
    table = table.copy()
    for index, (name, cells) in enumerate(list(table.items())):
        if isinstance(cells.dtype, pd.CategoricalDtype):
            if known:
                # From XGBoost 3.5, text levels have a key of their own.
                levels = known[index]["utf8_bytes" if "utf8_bytes" in known[index] else "values"]
                if "offsets" in known[index]:
                    text = bytes(byte % 256 for byte in levels)
                    levels = [text[start:end].decode() for start, end in pairwise(known[index]["offsets"])]
                cells = cells.cat.set_categories(levels)
            table[name] = cells.cat.codes.where(cells.notna())
    return table
