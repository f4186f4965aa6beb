"""XGBoost's predictions from `SmallTrees`, which adds the same singles in the same order."""

from __future__ import annotations

import json
import sys
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from superred.typing import Array
from superred_targets.classifier._quick._small_trees import MOST_LEAVES, SmallTrees, Tree

_FEWEST_ROWS = 512  # XGBoost answers a smaller batch sooner
_LOWEST_MARGIN = np.float32(-88.7)  # XGBoost's own guard against overflow


def is_plain(model: Any) -> bool:
    """Whether `model` is an `XGBClassifier` whose risk is the sigmoid of a sum of trees, and whose blanks are NaN."""
    return (
        "xgboost" in sys.modules
        and type(model) is sys.modules["xgboost"].XGBClassifier
        and model.objective == "binary:logistic"
        and (model.missing is None or bool(np.isnan(model.missing)))
    )


def wrapped(model: Any) -> Any | None:
    """A bare booster as an `XGBClassifier` of unnamed columns, if it gives risks from all its rounds."""
    xgboost = sys.modules.get("xgboost")
    if xgboost is None or type(model) is not xgboost.Booster or model.attr("best_iteration") is not None:
        return None
    if json.loads(model.save_config())["learner"]["objective"]["name"] != "binary:logistic":
        return None
    unnamed = model.copy()
    unnamed.feature_names = unnamed.feature_types = None
    unnamed.set_attr(scikit_learn=None)
    wrapper = xgboost.XGBClassifier(n_jobs=1)
    wrapper.load_model(unnamed.save_raw())
    return wrapper


class Booster:
    """Predicts as `model` does. XGBoost answers some of the first large batch too, and everything if they differ."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._agrees: bool | None = None

    def predict_proba(self, table: Any) -> Array:
        if self._agrees is False or not _is_numbers(table) or len(table) < _FEWEST_ROWS or self._later_rounds is None:
            return np.asarray(self._model.predict_proba(table))
        # XGBoost checks the table, and gives the intercept with the first round.
        start = self._model.predict(table, output_margin=True, iteration_range=(0, 1))
        margin = self._later_rounds.add_to(start[:, None], np.asarray(table, np.float32))
        risk = expit(np.maximum(margin, _LOWEST_MARGIN))
        answer = np.hstack([1 - risk, risk])
        if self._agrees is None:
            some = slice(None, None, len(table) // _FEWEST_ROWS)
            self._agrees = np.array_equal(answer[some], self._model.predict_proba(table[some]))
        return answer if self._agrees else np.asarray(self._model.predict_proba(table))

    @cached_property
    def _later_rounds(self) -> SmallTrees | None:
        """The trees in use after the first round, if they are small and split on numbers only."""
        booster = self._model.get_booster()
        saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
        if saved["name"] != "gbtree" or "weight_drop" in saved or "weight_drop" in saved["model"]:
            return None
        starts, best = saved["model"]["iteration_indptr"], booster.attr("best_iteration")
        trees = saved["model"]["trees"][starts[1] : starts[-1 if best is None else int(best) + 1]]
        if not trees or any(any(t["split_type"]) or t["left_children"].count(-1) > MOST_LEAVES for t in trees):
            return None
        return SmallTrees([_read(tree) for tree in trees])


def _is_numbers(table: Any) -> bool:
    """Whether `table` is dense and has NumPy's plain types. In a sparse one, XGBoost reads a zero as a blank."""
    dtypes = [table.dtype] if isinstance(table, np.ndarray) else getattr(table, "dtypes", [None])
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)


def _read(tree: dict[str, Any]) -> Tree:
    numbers = np.array(tree["split_conditions"], np.float32)  # a split's threshold, or a leaf's value
    return Tree(
        column=np.array(tree["split_indices"]),
        threshold=numbers,
        missing_left=np.array(tree["default_left"]),
        left=np.array(tree["left_children"]),
        right=np.array(tree["right_children"]),
        value=numbers[:, None],
    )
