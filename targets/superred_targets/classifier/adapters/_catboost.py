"""CatBoost's models and its .cbm files. A model keeps only hashes of its levels, so it must be asked about them."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from superred import InputError
from superred.tabular.goals import Array
from superred.tabular.internals import Member, Trees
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

_BINARY = ("Logloss", "CrossEntropy", "Focal")
_SEVERAL = ("MultiClass", "MultiClassOneVsAll")
_PLAIN_REGRESSIONS = ("RMSE", "MAE", "Quantile", "Huber")
_EARLY_STOPPING = ("early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model")
_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_NOT_FOR_A_REFIT = ("random_seed", "silent", "verbose_eval", "logging_level", "save_snapshot", "output_borders")
_GAPS_AS_TEXT = ("nan", "None", "<NA>", "")  # what astype(str) and fillna("") leave
_UNSEEN = "a level that no model has seen"
_PROBES = 64
_MOST_LEAVES = 1_000_000


def _load(file: ModelFile) -> object | None:
    if file.content.startswith(b"{") and b'"features_info"' in file.content and b'"model_info"' in file.content:
        raise InputError("this is CatBoost's JSON export; save the model in its own format, as save_model('m.cbm')")
    if not file.content.startswith(b"CBM1"):
        return None
    model: object = require("catboost", "a CatBoost model").CatBoost().load_model(blob=file.content)
    return model


def _wrap(model: Any) -> Adapted | None:
    if "catboost" not in libraries(model) or not hasattr(model, "is_fitted"):
        return None
    if not model.is_fitted():
        return Adapted(name="CatBoost model", probabilities="the model (CatBoost) has not been fitted")
    loss = _loss(model)
    own = Adapted(
        name="CatBoost model",
        probabilities=f"the model gives no probabilities: its loss is {loss}, not Logloss; see --score",
        needs=_needs(model),
        scores=partial(model.predict, thread_count=1),
        score_internals=partial(_score, model) if loss in _PLAIN_REGRESSIONS else None,
    )
    if loss not in (*_BINARY, *_SEVERAL):
        return own
    ask = partial(model.predict, thread_count=1)
    return evolve(
        own,
        probabilities=getattr(model, "predict_proba", None) or partial(ask, prediction_type="Probability"),
        needs=evolve(own.needs, classes=model.classes_.tolist() or None),
        predict=partial(_decisions, model),
        cut=partial(_cut, model),
        internals=partial(_internals, model),
        unfitted=partial(_unfitted, model) if hasattr(model, "predict_proba") else None,
        scores=None,
    )


def _loss(model: Any) -> str:
    return str(json.loads(model.get_metadata().get("params", "{}")).get("loss_function", {}).get("type", "unknown"))


def _decisions(model: Any, table: Any) -> Array:
    """The classes that `model` predicts. It may give them as text, whatever their type."""
    classes = {str(each): each for each in model.classes_.tolist()}
    answers = np.ravel(model.predict(table, prediction_type="Class", thread_count=1))
    return np.asarray(pd.Series(answers).replace(classes).infer_objects())


def _cut(model: Any, event: int) -> float:
    threshold = float(model.get_metadata().get("binclass_probability_threshold", 0.5))
    return float(np.nextafter(threshold, 1)) if event == 1 else 1 - threshold


def _needs(model: Any) -> Needs:
    names = list(model.feature_names_)
    made_up = names == [str(index) for index in range(len(names))]
    keys: list[Hashable] = list(range(len(names)) if made_up else names)
    coded = {keys[index]: index for index in model.get_cat_feature_indices()}
    return Needs(
        names=None if made_up else names,
        width=len(names),
        categories={key: [] for key in coded},
        verbatim=frozenset(coded),
        respell={key: partial(_as_trained, model, index) for key, index in coded.items()},
    )


def _as_trained(model: Any, column: int, cells: pd.Series) -> pd.Series:
    """`cells` in the spelling of which `model` knows most: a file's 03 or 3.0 may have been 3 in training."""
    levels = cells.dropna().unique().tolist()
    as_given = [_whole(level) if isinstance(level, float) else level for level in levels]
    spellings = [as_given, [_whole(level) for level in levels], [_decimal(level) for level in levels]]
    spellings = [each for each in spellings if len(set(each)) == len(levels)] or [as_given]
    known = _known(model, column, [*{str(level) for each in spellings for level in each}, *_GAPS_AS_TEXT])
    best = max(spellings, key=lambda each: len(known & set(map(str, each))))
    spelt = dict(zip(levels, best, strict=True))
    gap = next((text for text in _GAPS_AS_TEXT if text in known and text not in best), None)
    if gap is None and cells.isna().any():
        raise InputError(
            f"column {cells.name!r} has {cells.isna().sum():,} gaps, and CatBoost takes none in a category; "
            "write there what stood for a gap in training"
        )
    return pd.Series([spelt.get(cell, gap) for cell in cells], index=cells.index, name=cells.name)


def _whole(level: Any) -> Any:
    number = pd.to_numeric(level, errors="coerce")
    return int(number) if np.isfinite(number) and number % 1 == 0 else str(level)


def _decimal(level: Any) -> str:
    whole = _whole(level)
    return f"{whole}.0" if isinstance(whole, int) else whole


def _known(model: Any, column: int, levels: list[str]) -> set[str]:
    """Those of `levels` that send some row to another leaf than a level which is new to `model` does."""
    rng, rows = np.random.default_rng(0), _blank_rows(model, _PROBES)
    for index, borders in model.get_borders().items():
        rows[:, index] = rng.choice([-np.inf, *borders, np.inf], _PROBES)

    def leaves(level: str) -> Any:
        rows[:, column] = level
        return model.calc_leaf_indexes(_pool(model, rows), thread_count=1)

    unseen = leaves(_UNSEEN)
    return {level for level in levels if not np.array_equal(leaves(level), unseen)}


def _blank_rows(model: Any, count: int) -> Array:
    rows = np.zeros((count, len(model.feature_names_)), object)
    rows[:, model.get_cat_feature_indices()] = _UNSEEN
    return rows


def _pool(model: Any, rows: Array) -> Any:
    pool = require("catboost", "a CatBoost model").Pool
    return pool(rows, cat_features=model.get_cat_feature_indices(), feature_names=model.feature_names_, thread_count=1)


def _unfitted(model: Any) -> Any:
    # A refit has no validation rows to stop by. It prints nothing and writes no files.
    left_out = (*_EARLY_STOPPING, *_ROUNDS, *_NOT_FOR_A_REFIT)
    settings = {name: value for name, value in model.get_params().items() if name not in left_out}
    trained = model.get_all_params()
    settings |= {"iterations": model.tree_count_, "cat_features": model.get_cat_feature_indices() or None}
    settings |= {"random_state": trained["random_seed"], "verbose": False, "allow_writing_files": False}
    settings.setdefault("learning_rate", trained["learning_rate"])  # which would else follow the number of rounds
    return type(model)(**{name: _kept(value) for name, value in settings.items()})


class _KeptList(list[Any]):
    def __deepcopy__(self, _: object) -> Any:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class _KeptDict(dict[Any, Any]):
    def __deepcopy__(self, _: object) -> Any:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _kept(setting: Any) -> Any:
    """CatBoost hands out copies of its settings, which scikit-learn's `clone` refuses. These are their own copies."""
    if isinstance(setting, dict):
        return _KeptDict(setting)
    return _KeptList(np.asarray(setting, object).tolist()) if isinstance(setting, list | np.ndarray) else setting


def _internals(model: Any, features: Features, event: int) -> list[Member]:
    if _loss(model) not in _BINARY:
        raise Opaque(f"superred cannot read the internals of CatBoost with the loss {_loss(model)}")
    return [logistic(_score(model, features), event)]


def _score(model: Any, features: Features) -> Trees:
    if not kind_of(model).__module__.startswith("catboost."):
        raise Opaque.at(model)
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
    rows = _blank_rows(model, len(levels))
    if coded:
        table = features.table(features.base + np.minimum(levels, np.maximum(features.counts - 1, 0)))
        rows[:, coded] = pd.DataFrame(table).iloc[:, coded].astype(str)
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=_pool(model, rows))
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
"""A feature, the cut from which a number passes, whether a gap passes, and the hash of the one level that does."""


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
