"""CatBoost's models and its .cbm files. A model keeps only hashes of its levels, so it must be asked about them."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from superred import InputError
from superred.tabular.internals import Member, Trees
from superred.typing import Array
from superred_targets.classifier._portable.catboost import BINARY, ON_A_LOG_SCALE, blank_rows, loss_of, pool_of, read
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

_PLAIN_REGRESSIONS = ("RMSE", "MAE", "Quantile", "Huber")
_MOST_LEAVES = 1_000_000


def _load(file: ModelFile) -> object | None:
    if file.content.startswith(b"{") and b'"features_info"' in file.content and b'"model_info"' in file.content:
        raise InputError("this is CatBoost's JSON export; save the model in its own format, as save_model('m.cbm')")
    if not file.content.startswith(b"CBM1"):
        return None
    catboost = require("catboost", "a CatBoost model")
    model: object = catboost.CatBoost().load_model(blob=file.content)
    if loss_of(model) in ON_A_LOG_SCALE:
        # Only this class predicts the count itself, and from bytes it does not learn its loss.
        model = catboost.CatBoostRegressor(loss_function=loss_of(model)).load_model(blob=file.content)
    return model


def _wrap(model: Any) -> Adapted | None:
    reading = read(model)
    if reading is None or not model.is_fitted():
        return reading and as_adapted(reading)
    return as_adapted(
        reading,
        internals=None if reading.predict is None else partial(_internals, model),
        score_internals=partial(_score, model) if loss_of(model) in _PLAIN_REGRESSIONS else None,
    )


def _internals(model: Any, features: Features, event: int) -> list[Member]:
    if loss_of(model) not in BINARY:
        raise Opaque(f"superred cannot read the internals of CatBoost with the loss {loss_of(model)}")
    return [logistic(_score(model, features), event)]


def _score(model: Any, features: Features) -> Trees:
    if not kind_of(model).__module__.startswith("catboost."):
        raise Opaque.at(model)
    if model.get_text_feature_indices():
        raise Opaque("superred cannot read CatBoost's splits on text")
    if model.get_tree_leaf_counts().sum() > _MOST_LEAVES:
        raise Opaque("the model's trees are too large to solve")
    saved = _exported(model, features)
    if saved["features_info"].get("ctrs"):
        raise Opaque("superred cannot read CatBoost's target statistics, only its one-hot splits (one_hot_max_size)")
    hashes = {each["value"]: each["hash"] for each in saved["features_info"].get("cat_features_hash") or ()}
    features = evolve(features, steps=(*features.steps, partial(_hashed, model.get_cat_feature_indices(), hashes)))
    scale, (bias,) = saved["scale_and_bias"]
    read_split = partial(_split, saved["features_info"])
    trees = [_oblivious(tree, read_split, scale) for tree in saved.get("oblivious_trees", ())]
    trees += [_uneven(tree, read_split, scale) for tree in saved.get("trees", ())]
    return tree_score(trees, features, TreeRules(compares_in_single=True), bias=bias)


def _exported(model: Any, features: Features) -> dict[str, Any]:
    """The model as JSON, with the hash of each level in the table. CatBoost gives that only as a file."""
    coded = model.get_cat_feature_indices()
    levels = np.arange(max(1, features.counts.max()))[:, None]
    rows = blank_rows(model, len(levels))
    if coded:
        table = features.table(features.base + np.minimum(levels, np.maximum(features.counts - 1, 0)))
        rows[:, coded] = pd.DataFrame(table).iloc[:, coded].astype(str)
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool_of(model, rows))
        return dict(json.loads(path.read_bytes()))


def _hashed(coded: list[int], hashes: dict[str, int], table: Any) -> Any:
    """`table` with each level as its hash."""
    if not coded:
        return table
    table = pd.DataFrame(table).copy()
    for index in coded:
        table.isetitem(index, table.iloc[:, index].astype(str).map(hashes).astype(float))
    return table


_Split = tuple[int, float, bool, int | None]
"""A feature, the cut from which a number passes, whether a blank passes, and the hash of the one level that does."""


def _split(about: dict[str, Any], saved: dict[str, Any]) -> _Split:
    if saved["split_type"] == "OneHotFeature":
        feature = about["categorical_features"][saved["cat_feature_index"]]
        return feature["flat_feature_index"], 0.0, False, saved["value"] % 2**32
    if saved["split_type"] != "FloatFeature":
        raise Opaque("superred can read only CatBoost's splits on numbers, and its one-hot splits")
    feature = about["float_features"][saved["float_feature_index"]]
    cut = np.nextafter(float(np.float32(saved["border"])), np.inf)
    return feature["flat_feature_index"], cut, feature["nan_value_treatment"] == "AsTrue", None


def _oblivious(saved: dict[str, Any], read_split: Callable[[Any], _Split], scale: float) -> Tree:
    """All the nodes of one depth share a split. The last split gives the highest bit of a leaf's number."""
    splits = [read_split(split) for split in reversed(saved["splits"] or ())]
    nodes: list[_Split | float] = [split for depth, split in enumerate(splits) for _ in range(2**depth)]
    failed = 2 * np.arange(len(nodes) + len(saved["leaf_values"])) + 1
    return _tree([*nodes, *(scale * value for value in saved["leaf_values"])], failed)


def _uneven(root: dict[str, Any], read_split: Callable[[Any], _Split], scale: float) -> Tree:
    nodes, failed = [root], []
    for node in nodes:  # the list grows as it is read
        failed.append(len(nodes))
        nodes += [node[side] for side in ("left", "right") if side in node]
    return _tree([read_split(x["split"]) if "split" in x else scale * x["value"] for x in nodes], np.array(failed))


def _tree(nodes: list[_Split | float], failed: Array) -> Tree:
    """A row that fails a node's split goes to the node `failed`, and one that passes goes to the next."""
    is_split = np.array([isinstance(node, tuple) for node in nodes])
    feature, cut, gap_passes, level = zip(*(x if isinstance(x, tuple) else (0, 0, 0, None) for x in nodes), strict=True)
    on_level = np.array([each is not None for each in level])  # the level that passes is the one that goes left
    return Tree(
        feature=np.array(feature),
        cut=np.array(cut, float),
        missing_left=np.array(gap_passes, bool) == on_level,
        left=np.where(is_split, failed + on_level, -1),
        right=np.where(is_split, failed + ~on_level, -1),
        value=np.array([0.0 if isinstance(node, tuple) else node for node in nodes]),
        sets={number: np.array([each]) for number, each in enumerate(level) if each is not None},
    )


ADAPTER = ModelAdapter(load=_load, wrap=_wrap, formats="CatBoost's save_model()", priority=-1)
