"""XGBoost's boosters and its scikit-learn wrappers."""

import json
import re
from functools import partial
from typing import Any, Dict, List, NamedTuple, Optional, Set, Tuple

import numpy as np

from .covers import base_margin_doubt, zeros_doubt
from .kinds import attribute, is_a
from .reading import Doubt, Reading, Wants, clone, conventional

LOGISTIC = ("binary:logistic", "reg:logistic")

# How XGBoost's JSON numbers the types of arrays.
_LEVEL_TYPES = dict(enumerate(("f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), 7))
_OLD_HEAD = re.compile(rb"((?:binary|reg|multi|count|survival|rank):[a-z_-]+).{8}(gbtree|gblinear|dart)", re.DOTALL)
_SPLIT = re.compile(r"\[([^\]]+)<([^\]<]+)\]")
_BETWEEN_0_AND_1 = ({0.5}, {1.0})  # where the exact method, and the others, split a column of zeros and ones
_BESIDE_1 = ({2.00001}, {-0.000001})  # and one of ones and blanks


class _Head(NamedTuple):
    objective: str
    method: str
    width: Optional[int]
    classes: int


def read(model: Any) -> Optional[Reading]:
    booster = _booster(model)
    if booster is None:
        return None
    head = _head(booster)
    gives_risks = head.objective in (*LOGISTIC, "multi:softprob")
    why_not = f"the model gives no probabilities: its objective is {head.objective}, not binary:logistic; see --score"
    if booster is model:
        ask = partial(_predict, booster, head.method != "gblinear" and _is_recent(booster))
        own = Reading(
            name="", probabilities=ask if gives_risks else why_not, scores=ask, notes=_stopping_notes(booster)
        )
    elif not hasattr(model, "predict_proba"):
        own = conventional(model)._replace(probabilities=model.predict if gives_risks else why_not, predict=None)
    elif gives_risks or head.objective == "multi:softmax":  # whose margins the wrapper makes probabilities of
        own = conventional(model)._replace(unfitted=partial(_unfitted, model))
    else:  # its predict_proba hands on margins or decisions
        own = conventional(model)._replace(probabilities=why_not, scores=partial(_last_column, model.predict_proba))
    needs = _needs(booster, head, own.needs, attribute(model, "missing"))
    return own._replace(
        name="XGBoost model", needs=needs, doubts=partial(_doubts, booster, head, attribute(model, "missing"))
    )


def _booster(model: Any) -> Any:
    if is_a(model, "XGBModel", library="xgboost"):
        return model.get_booster()
    return model if is_a(model, "Booster", library="xgboost") else None


def _is_recent(booster: Any) -> bool:
    """Whether it is of XGBoost 1.4 or later."""
    return hasattr(booster, "num_features")


def _head(booster: Any) -> _Head:
    if not hasattr(booster, "save_config"):  # before 1.0, only the model's bytes tell
        found = _OLD_HEAD.search(bytes(booster.save_raw()))
        return _Head(found[1].decode(), found[2].decode(), None, 0) if found else _Head("unknown", "unknown", None, 0)
    learner = json.loads(booster.save_config())["learner"]
    sizes = learner["learner_model_param"]
    objective, method = learner["objective"]["name"], learner["gradient_booster"]["name"]
    return _Head(objective, method, int(sizes["num_feature"]), int(sizes["num_class"]))


def _predict(booster: Any, in_place: bool, table: Any) -> Any:
    import xgboost

    if in_place:
        return booster.inplace_predict(table, iteration_range=(0, rounds_in_use(booster)))
    return booster.predict(xgboost.DMatrix(table), validate_features=hasattr(table, "columns"))


def _last_column(ask: Any, table: Any) -> Any:
    return ask(table)[:, -1]


def _stopping_notes(booster: Any) -> Tuple[str, ...]:
    best = booster.attr("best_iteration")
    if best is None or rounds_in_use(booster):
        return ()
    rounds = booster.num_boosted_rounds() if _is_recent(booster) else len(booster.get_dump())
    if int(best) + 1 >= rounds:
        return ()
    return (
        f"Early stopping chose {int(best) + 1} rounds, but all {rounds} were audited, as Booster.predict uses them. "
        f"If your system stops at the best, as XGBClassifier does, save booster[:{int(best) + 1}].",
    )


def _doubts(booster: Any, head: _Head, marker: Optional[float], table: Any) -> List[Doubt]:
    if head.method == "gblinear":
        return []
    found, trees = [], []
    if _saves_json():
        learner = json.loads(booster.save_raw("json"))["learner"]
        trees = _trees(learner)["model"]["trees"]
        if head.objective in (*LOGISTIC, "count:poisson"):
            found.append(base_margin_doubt(learner))
    if "c" not in (booster.feature_types or ()):
        blank = np.nan if marker is None else marker
        found.append(zeros_doubt(booster, trees, table, blank, head.objective in LOGISTIC))
    return [doubt for doubt in found if doubt is not None]


def _saves_json() -> bool:
    """Whether it is of XGBoost 1.6 or later."""
    import xgboost

    return tuple(map(int, re.findall(r"\d+", xgboost.__version__)[:2])) >= (1, 6)


def _cuts(booster: Any) -> List[Set[float]]:
    """For each column, the numbers at which the trees split it."""
    cuts: Dict[str, Set[float]] = {}
    for column, cut in _SPLIT.findall("".join(booster.get_dump())):
        cuts.setdefault(column, set()).add(round(float(cut), 6))
    return list(cuts.values())


def was_trained_sparse(model: Any) -> bool:
    """Whether `model` is XGBoost's, and its trees took the zeros of a one-hot column for blanks.

    The splits tell. Where they show neither or both, types for the columns mean a DataFrame, which has no absent cells.
    """
    booster = _booster(model)
    if booster is None or _head(booster).method == "gblinear":
        return False
    cuts = _cuts(booster)
    saw_gaps, saw_zeros = (any(each in signs for each in cuts) for signs in (_BESIDE_1, _BETWEEN_0_AND_1))
    return saw_gaps if saw_gaps != saw_zeros else not booster.feature_types


def _categories(booster: Any, keys: List[Any]) -> Tuple[Dict[Any, Any], Dict[Any, Any]]:
    """By column, each category's levels; and the way to order them, where the file holds them cut short."""
    coded = [index for index, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    known = saved_levels(json.loads(booster.save_raw("json"))["learner"]) if coded and _saves_json() else None
    categories = {keys[index]: levels_of(known[index]) if known else [] for index in coded}
    cut_short: Dict[Any, Any] = {
        keys[index]: partial(_in_order, known[index]) for index in coded if known and not categories[keys[index]]
    }
    return categories, cut_short


def _needs(booster: Any, head: _Head, declared: Wants, marker: Optional[float]) -> Wants:
    names = None if booster.feature_names is None else [str(name) for name in booster.feature_names]
    width = head.width if names is None else len(names)
    if not _is_recent(booster) and names == [f"f{index}" for index in range(width or 0)]:
        names = None  # which it made up
    keys: List[Any] = list(range(width or 0) if names is None else names)
    categories, cut_short = _categories(booster, keys)
    return declared._replace(
        names=names,
        width=width,
        classes=declared.classes or (list(range(head.classes)) if head.classes else None),
        categories=categories,
        wants_category_dtype=True,
        level_order=cut_short,
        verbatim=frozenset(cut_short),
        missing_markers={} if marker is None or np.isnan(marker) else dict.fromkeys(keys, float(marker)),
    )


def _trees(learner: Dict[str, Any]) -> Any:
    method = learner["gradient_booster"]
    return method.get("gbtree", method)


def rounds_in_use(booster: Any) -> int:
    """How many rounds a bare booster predicts with; 0 for all. Only the wrapper heeds early stopping."""
    best = booster.attr("best_iteration")
    return int(best) + 1 if best is not None and booster.attr("scikit_learn") is not None else 0


def saved_levels(learner: Dict[str, Any]) -> Any:
    """An entry for each column, from XGBoost 3.1 on."""
    return _trees(learner).get("model", {}).get("cats", {}).get("enc")


def levels_of(saved: Dict[str, Any]) -> List[Any]:
    """One column's levels in order; none if they were saved in part."""
    if "offsets" not in saved:
        return list(np.array(saved["values"], _LEVEL_TYPES.get(saved.get("type", 0))))
    # From XGBoost 3.5, text levels have a key of their own.
    text = bytes(byte % 256 for byte in saved["utf8_bytes" if "utf8_bytes" in saved else "values"])
    if "utf8_bytes" not in saved and max(text, default=0) > 127:
        return []  # earlier versions count letters for bytes, and so cut the text short
    return [text[start:end].decode() for start, end in zip(saved["offsets"], saved["offsets"][1:])]


def _in_order(saved: Dict[str, Any], levels: List[Any]) -> Optional[List[Any]]:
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
    if attribute(model, "early_stopping_rounds"):  # a refit has no validation rows to stop by
        blank.set_params(early_stopping_rounds=None, n_estimators=model.best_iteration + 1)
    return blank
