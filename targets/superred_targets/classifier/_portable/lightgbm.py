"""LightGBM's boosters and its scikit-learn wrappers."""

import re
from functools import partial
from typing import Any, Dict, List, Optional, Tuple

from .kinds import is_a
from .reading import Reading, Wants, clone, conventional, offset_note

_WITH_PROBABILITIES = ("binary", "cross_entropy", "xentropy", "multiclass", "multiclassova")
_WITHOUT_A_MEAN = ("custom", "lambdarank", "rank_xendcg")
_EARLY_STOPPING = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
_NO_PULL = 1e-6  # a value at the first root that rounding explains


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
        notes=() if objective in _WITHOUT_A_MEAN else _start_notes(booster, head),
    )


def _start_notes(booster: Any, head: Dict[str, Any]) -> Tuple[str, ...]:
    """LightGBM adds the labels' mean to the first tree, and marks it with a shrinkage of 1, unless it had a start."""
    for first in head["tree_info"][:1]:
        if first["shrinkage"] == 1 or abs(first["tree_structure"].get("internal_value", 0)) < _NO_PULL:
            return ()
        settings = dict(re.findall(r"^\[(\w+): (.*)\]$", booster.model_to_string(num_iteration=1), re.MULTILINE))
        if settings.get("boost_from_average") == "1" and settings.get("boosting") != "dart":
            return (offset_note("its first tree does not hold the labels' mean", "an init_score"),)
    return ()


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
