"""XGBoost's boosters, its scikit-learn wrappers, and its JSON and UBJ files."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Hashable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve
from sklearn.base import clone

from superred import InputError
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
    tree_score,
)
from superred_targets.classifier.adapters._versions import UBJ_VERSION

_LOGISTIC = ("binary:logistic", "reg:logistic")
_PRIOR_ROUNDING = 2.4e-7
# How XGBoost's JSON numbers the types of arrays.
_LEVEL_TYPES = dict(enumerate(("f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), 7))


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
    if "xgboost" not in libraries(model):
        return None
    import xgboost

    if isinstance(model, xgboost.Booster):
        booster = model
        own = Adapted(name="", probabilities=_probabilities(model), scores=_predictor(model), notes=_notes(model))
    elif isinstance(model, xgboost.XGBModel):
        booster, own = model.get_booster(), evolve(Adapted.of(model), unfitted=partial(_unfitted, model))
    else:
        return None
    needs = _needs(booster, own.needs, getattr(model, "missing", None))
    return evolve(own, name="XGBoost model", needs=needs, internals=partial(_internals, model))


def _rounds_in_use(booster: Any) -> int:
    """How many rounds a bare booster predicts with; 0 for all. Only the wrapper heeds early stopping."""
    best = booster.attr("best_iteration")
    return int(best) + 1 if best is not None and booster.attr("scikit_learn") is not None else 0


def _probabilities(booster: Any) -> Callable[[Any], Any] | str:
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    if objective not in (*_LOGISTIC, "multi:softprob"):
        return f"the model gives no probabilities: its objective is {objective}, not binary:logistic; see --score"
    return _predictor(booster)


def _predictor(booster: Any) -> Callable[[Any], Any]:
    if json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] == "gblinear":
        return partial(_predict_linear, booster)
    return partial(booster.inplace_predict, iteration_range=(0, _rounds_in_use(booster)))


def _predict_linear(booster: Any, table: Any) -> Any:
    import xgboost

    return booster.predict(xgboost.DMatrix(table), validate_features=isinstance(table, pd.DataFrame))


def _notes(booster: Any) -> tuple[str, ...]:
    best, rounds = booster.attr("best_iteration"), booster.num_boosted_rounds()
    if best is None or _rounds_in_use(booster) or int(best) + 1 >= rounds:
        return ()
    return (
        f"Early stopping chose {int(best) + 1} rounds, but all {rounds} were audited, as Booster.predict uses them. "
        f"If your system stops at the best, as XGBClassifier does, save booster[:{int(best) + 1}].",
    )


def _needs(booster: Any, declared: Needs, marker: float | None) -> Needs:
    width = booster.num_features()
    names = None if booster.feature_names is None else [str(name) for name in booster.feature_names]
    keys: list[Hashable] = list(range(width) if names is None else names)
    coded = [index for index, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    known = _saved_levels(json.loads(booster.save_raw("json"))["learner"]) if coded else None
    categories = {keys[index]: _levels(known[index]) if known else [] for index in coded}
    cut_short: dict[Hashable, Any] = {
        keys[index]: partial(_in_order, known[index]) for index in coded if known and not categories[keys[index]]
    }
    count = int(json.loads(booster.save_config())["learner"]["learner_model_param"]["num_class"])
    return evolve(
        declared,
        names=names,
        width=width,
        classes=declared.classes or (list(range(count)) if count else None),
        categories=categories,
        wants_category_dtype=True,
        level_order=cut_short,
        verbatim=frozenset(cut_short),
        missing_markers={} if marker is None or np.isnan(marker) else dict.fromkeys(keys, float(marker)),
    )


def _saved_levels(learner: dict[str, Any]) -> Any:
    """An entry for each column, from XGBoost 3.1 on."""
    trees = learner["gradient_booster"]
    return trees.get("gbtree", trees).get("model", {}).get("cats", {}).get("enc")


def _levels(saved: dict[str, Any]) -> list[Any]:
    """One column's levels in order; none if they were saved in part."""
    if "offsets" not in saved:
        return list(np.array(saved["values"], _LEVEL_TYPES.get(saved.get("type", 0))))
    # From XGBoost 3.5, text levels have a key of their own.
    text = bytes(byte % 256 for byte in saved["utf8_bytes" if "utf8_bytes" in saved else "values"])
    if "utf8_bytes" not in saved and not text.isascii():
        return []  # earlier versions count letters for bytes, and so cut the text short
    return [text[start:end].decode() for start, end in pairwise(saved["offsets"])]


def _in_order(saved: dict[str, Any], levels: list[Any]) -> list[Any] | None:
    """`levels` in the order that their lengths and the text that was cut short allow, if there is one such."""
    text, lengths = bytes(byte % 256 for byte in saved["values"]), np.diff(saved.get("offsets", [])).tolist()
    left = sorted(map(str, levels))
    if list(map(len, left)) == lengths and "".join(left).encode().startswith(text):
        return left  # as pandas orders them unless told
    ordered = []
    for length in lengths:
        fitting = [each for each in left if len(each) == length and text.startswith(each.encode()[: len(text)])]
        if len(fitting) != 1:
            return None
        ordered.append(left.pop(left.index(fitting[0])))
        text = text[len(fitting[0].encode()) :]
    return ordered + left


def _unfitted(model: Any) -> Any:
    blank = clone(model)
    if model.early_stopping_rounds:  # a refit has no validation rows to stop by
        blank.set_params(early_stopping_rounds=None, n_estimators=model.best_iteration + 1)
    return blank


def _internals(model: Any, features: Features, event: int) -> list[Member]:
    import xgboost

    if kind_of(model) is xgboost.Booster:
        booster, rounds, missing = model, _rounds_in_use(model), np.nan
    elif type(model) in (xgboost.XGBClassifier, xgboost.XGBRFClassifier):
        booster, rounds = model.get_booster(), getattr(model, "best_iteration", -1) + 1
        missing = np.nan if model.missing is None else float(model.missing)
    else:
        raise Opaque.at(model)
    learner = json.loads(booster.save_raw("json"))["learner"]
    method, objective = learner["gradient_booster"]["name"], learner["objective"]["name"]
    if any(weight != 1 for weight in learner["gradient_booster"].get("model", {}).get("weight_drop", ())):
        method = "dart"  # which newer versions save as a gbtree
    if method != "gbtree" or objective not in _LOGISTIC:
        raise Opaque(f"superred cannot read the internals of XGBoost's {method} with the objective {objective}")
    saved = learner["gradient_booster"]["model"]
    trees = saved["trees"][: saved["iteration_indptr"][rounds] if rounds else None]
    prior = float(np.float32(learner["learner_model_param"]["base_score"].strip("[]")))
    if "c" in learner.get("feature_types", ()):
        features = evolve(features, steps=(*features.steps, partial(_codes, _saved_levels(learner))))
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
            if known and (levels := _levels(known[index])):
                cells = cells.cat.set_categories(levels)
            table[name] = cells.cat.codes.where(cells.notna())
    return table


ADAPTER = ModelAdapter(load=_load, wrap=_wrap, formats="XGBoost's save_model()", priority=-1)
