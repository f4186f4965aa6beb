"""XGBoost's boosters, its scikit-learn wrappers, and its JSON and UBJ files."""

from __future__ import annotations

import json
import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from superred import InputError
from superred.tabular.internals import Member
from superred_targets.classifier._portable.xgboost import LOGISTIC, levels_of, read, rounds_in_use, saved_levels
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
    tree_score,
)
from superred_targets.classifier.adapters._interface import as_adapted
from superred_targets.classifier.adapters._versions import UBJ_VERSION

_PRIOR_ROUNDING = 2.4e-7


def _load(file: ModelFile) -> object | None:
    data = file.content
    if data.startswith(b"binf"):
        raise InputError("this is XGBoost's old binary format; save it as .json with the version that trained it")
    if data.startswith(b"{L\0"):
        # XGBoost reads past the end of a truncated UBJ file. The version is its last entry.
        if not UBJ_VERSION.search(data[-64:]):
            raise InputError("this UBJ file is cut short or is not an XGBoost model; copy or save the model again")
    elif re.match(rb"\s*[{[]", data):
        document = json.loads(data)
        learner = document.get("learner") if isinstance(document, dict) else None
        # The output of save_config() has a learner too, but no attributes and no trees.
        if not isinstance(learner, dict) or "attributes" not in learner:
            raise InputError("this JSON is not an XGBoost model; write it with save_model(), not as a dump or config")
    else:
        return None
    import xgboost

    return xgboost.Booster(model_file=bytearray(data.lstrip()))


def _wrap(model: Any) -> Adapted | None:
    reading = read(model)
    return reading and as_adapted(reading, internals=partial(_internals, model))


def _internals(model: Any, features: Features, event: int) -> list[Member]:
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
    if method != "gbtree" or objective not in LOGISTIC:
        raise Opaque(f"superred cannot read the internals of XGBoost's {method} with the objective {objective}")
    saved = learner["gradient_booster"]["model"]
    trees = saved["trees"][: saved["iteration_indptr"][rounds] if rounds else None]
    prior = float(np.float32(learner["learner_model_param"]["base_score"].strip("[]")))
    if "c" in learner.get("feature_types", ()):
        features = evolve(features, steps=(*features.steps, partial(_codes, saved_levels(learner))))
    bias = float(np.log(prior / (1 - prior)))
    rules = TreeRules(compares_in_single=True, adds_in_single=True, missing_marker=missing, sparse_is_missing=True)
    score = tree_score([_tree(tree) for tree in trees], features, rules, bias=bias)
    # XGBoost takes the prior's logit in single precision, which loses digits near 1.
    score = evolve(score, error=score.error + _PRIOR_ROUNDING / (1 - prior))
    return [logistic(score, event, single=True)]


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
            if known and (levels := levels_of(known[index])):
                cells = cells.cat.set_categories(levels)
            table[name] = cells.cat.codes.where(cells.notna())
    return table


ADAPTER = ModelAdapter(load=_load, wrap=_wrap, formats="XGBoost's save_model()", priority=-1)
