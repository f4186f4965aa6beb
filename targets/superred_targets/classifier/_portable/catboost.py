"""CatBoost's models. A model keeps only hashes of its levels, so it must be asked about them."""

import json
from functools import partial
from typing import Any, Dict, Iterator, List, Optional, Set, Tuple

import numpy as np

from .kinds import is_a, is_from
from .reading import OWN_FUNCTION, Doubt, Reading, Refused, Wants, start_doubt

BINARY = ("Logloss", "CrossEntropy", "Focal")
ON_A_LOG_SCALE = ("Poisson", "Tweedie")

_SEVERAL = ("MultiClass", "MultiClassOneVsAll")
_SEVERAL_OUTCOMES = ("MultiLogloss", "MultiCrossEntropy")
_NAME = "CatBoost model"
_EARLY_STOPPING = ("early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model")
_ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
_NOT_FOR_A_REFIT = ("random_seed", "silent", "verbose_eval", "logging_level", "save_snapshot", "output_borders")
_GAPS_AS_TEXT = ("nan", "None", "<NA>", "")  # what astype(str) and fillna("") leave
_UNSEEN = "a level that no model has seen"
_PROBES = 64
_LOSS_ROUNDING = 0.01
_FEW_LEVELS = 20  # more are likely to be ids, which are new in each table
_MATTERS = 2  # percent of the importance of all columns


def read(model: Any) -> Optional[Reading]:
    if not is_from(model, "catboost") or not hasattr(model, "is_fitted"):
        return None
    if not model.is_fitted():
        return Reading(name=_NAME, probabilities="the model (CatBoost) has not been fitted")
    if hasattr(model, "get_embedding_feature_indices") and model.get_embedding_feature_indices():
        return Reading(
            name=_NAME, probabilities=f"CatBoost's embedding features fit in no cell of a table; {OWN_FUNCTION}"
        )
    loss, ask = loss_of(model), partial(model.predict, thread_count=1)
    why_not = f"the model gives no probabilities: its loss is {loss}, not Logloss; see --score"
    own = Reading(name=_NAME, probabilities=why_not, needs=_needs(model), scores=ask)
    if loss == "RMSEWithUncertainty":
        note = "The model gives a prediction and its uncertainty. The prediction was audited."
        return own._replace(scores=partial(_first_column, ask), notes=(note,))
    if loss in ON_A_LOG_SCALE:
        is_regressor = is_a(model, "CatBoostRegressor", library="catboost")
        scale = "the count, as CatBoostRegressor" if is_regressor else "its logarithm, as the class CatBoost"
        return own._replace(notes=(f"The model's loss is {loss}, for a count. Its score is {scale} predicts it.",))
    if loss not in (*BINARY, *_SEVERAL, *_SEVERAL_OUTCOMES):
        return own
    probabilities = getattr(model, "predict_proba", None) or partial(ask, prediction_type="Probability")
    own = own._replace(probabilities=probabilities, scores=None)
    if loss in _SEVERAL_OUTCOMES:
        return own
    threshold = float(dict(model.get_metadata()).get("binclass_probability_threshold", 0.5))
    return own._replace(
        needs=own.needs._replace(classes=np.asarray(model.classes_).tolist() or None),
        predict=partial(_decisions, model),
        cut=partial(_cut, threshold),
        own_rule=threshold != 0.5,
        doubts=partial(_doubts, model),
        unfitted=partial(_unfitted, model) if hasattr(model, "predict_proba") else None,
    )


def _doubts(model: Any, table: Any) -> List[Doubt]:
    found = [Doubt(f"other levels of {name!r} than any in the table") for name in _of_new_levels(model, table)]
    if loss_of(model) in ("Logloss", "CrossEntropy") and _had_baseline(model):
        found.append(start_doubt("a baseline"))
    return found


def _of_new_levels(model: Any, table: Any) -> Iterator[str]:
    """The categories that matter to `model`, and whose few levels in `table` all act as one that it never saw."""
    import pandas as pd

    for column in model.get_cat_feature_indices():
        rows = pd.DataFrame(table).astype(object)
        name = rows.columns[column]
        if not 1 < rows[name].nunique() <= _FEW_LEVELS:
            continue
        leaves = model.calc_leaf_indexes(pool_of(model, rows.values), thread_count=1)
        rows[name] = _UNSEEN
        is_new = np.array_equal(leaves, model.calc_leaf_indexes(pool_of(model, rows.values), thread_count=1))
        if is_new and model.get_feature_importance(thread_count=1)[column] > _MATTERS:
            yield name


def _had_baseline(model: Any) -> bool:
    """The model keeps its training loss after the first tree. From a start of 0, that tree's leaves bound it."""
    saved = dict(model.get_metadata())
    metrics = json.loads(saved.get("training", "{}")).get("metrics", {})
    history = [each.get(loss_of(model)) for each in metrics.get("learn_metrics_history") or ()]
    if not history or history[0] is None:
        return False
    settings = model.get_all_params()
    was_continued = "initModel:params" in saved or model.tree_count_ > settings["iterations"]
    shrinkage = settings.get("model_shrink_rate", 0) * settings["learning_rate"] * model.tree_count_
    if was_continued or model.get_scale_and_bias() != (1, 0) or shrinkage > _LOSS_ROUNDING:
        return False
    count = model.get_tree_leaf_counts()[0]
    steps, weights = np.abs(model.get_leaf_values()[:count]), model.get_leaf_weights()[:count]
    least, most = np.average(np.logaddexp(0, -steps), weights=weights), np.log(2)  # all rows right; no step at all
    return not least - _LOSS_ROUNDING < history[0] < most + _LOSS_ROUNDING


def _first_column(ask: Any, table: Any) -> Any:
    return ask(table)[:, 0]


def _cut(threshold: float, event: int) -> float:
    return float(np.nextafter(threshold, 1)) if event == 1 else 1 - threshold


def _texts(model: Any) -> List[int]:
    return list(model.get_text_feature_indices()) if hasattr(model, "get_text_feature_indices") else []


def _needs(model: Any) -> Wants:
    """A column of free text counts as a category, so no attack makes up words."""
    names = list(model.feature_names_)
    made_up = names == [str(index) for index in range(len(names))]
    keys: List[Any] = list(range(len(names)) if made_up else names)
    respell: Dict[Any, Any] = {
        keys[index]: partial(_as_trained, model, index) for index in model.get_cat_feature_indices()
    }
    respell.update({keys[index]: _as_text for index in _texts(model)})
    return Wants(
        names=None if made_up else names,
        width=len(names),
        categories={key: [] for key in respell},
        verbatim=frozenset(respell),
        respell=respell,
    )


def _as_text(cells: Any) -> Any:
    """CatBoost takes no blank in a text, and a file cannot tell one from an empty text."""
    return cells.astype(object).where(cells.notna(), "").astype(str)


def blank_rows(model: Any, count: int) -> Any:
    rows = np.zeros((count, len(model.feature_names_)), object)
    rows[:, [*model.get_cat_feature_indices(), *_texts(model)]] = _UNSEEN
    return rows


def pool_of(model: Any, rows: Any) -> Any:
    from catboost import Pool

    kinds = {
        "cat_features": model.get_cat_feature_indices(),
        **({"text_features": _texts(model)} if _texts(model) else {}),
    }
    return Pool(rows, feature_names=model.feature_names_, thread_count=1, **kinds)


def loss_of(model: Any) -> str:
    return str(json.loads(model.get_metadata().get("params", "{}")).get("loss_function", {}).get("type", "unknown"))


def _decisions(model: Any, table: Any) -> Any:
    """The classes that `model` predicts. It may give them as text, whatever their type."""
    import pandas as pd

    classes = {str(each): each for each in model.classes_.tolist()}
    answers = np.ravel(model.predict(table, prediction_type="Class", thread_count=1))
    return np.asarray(pd.Series(answers).replace(classes).infer_objects())


def _as_trained(model: Any, column: int, cells: Any) -> Any:
    """`cells` in the spelling of which `model` knows most: a file's 03 or 3.0 may have been 3 in training."""
    import pandas as pd

    levels = cells.dropna().unique().tolist()
    as_given = [_whole(level) if isinstance(level, float) else level for level in levels]
    spellings = [as_given, [_whole(level) for level in levels], [_decimal(level) for level in levels]]
    spellings = [each for each in spellings if len(set(each)) == len(levels)] or [as_given]
    known = _known(model, column, [*{str(level) for each in spellings for level in each}, *_GAPS_AS_TEXT])
    best = max(spellings, key=lambda each: len(known & set(map(str, each))))
    spelt = dict(zip(levels, best))
    gap = next((text for text in _GAPS_AS_TEXT if text in known and text not in best), None)
    if gap is None and cells.isna().any():
        raise Refused(
            f"column {cells.name!r} has {cells.isna().sum():,} blanks, and CatBoost takes none in a category; "
            "write there what stood for a blank in training"
        )
    return pd.Series([spelt.get(cell, gap) for cell in cells], index=cells.index, name=cells.name)


def _whole(level: Any) -> Any:
    import pandas as pd

    number = pd.to_numeric(level, errors="coerce")
    return int(number) if np.isfinite(number) and number % 1 == 0 else str(level)


def _decimal(level: Any) -> str:
    whole = _whole(level)
    return f"{whole}.0" if isinstance(whole, int) else whole


def _known(model: Any, column: int, levels: List[str]) -> Set[str]:
    """Those of `levels` that send some row to another leaf than a level which is new to `model` does."""
    rng, rows = np.random.default_rng(0), blank_rows(model, _PROBES)
    for index, borders in model.get_borders().items():
        rows[:, index] = rng.choice([-np.inf, *borders, np.inf], _PROBES)

    def leaves(level: str) -> Any:
        rows[:, column] = level
        return model.calc_leaf_indexes(pool_of(model, rows), thread_count=1)

    unseen = leaves(_UNSEEN)
    return {level for level in levels if not np.array_equal(leaves(level), unseen)}


def _unfitted(model: Any) -> Any:
    # A refit has no validation rows to stop by. It prints nothing and writes no files.
    left_out = (*_EARLY_STOPPING, *_ROUNDS, *_NOT_FOR_A_REFIT)
    settings = {name: value for name, value in model.get_params().items() if name not in left_out}
    trained = model.get_all_params()
    settings.update(iterations=model.tree_count_, cat_features=model.get_cat_feature_indices() or None)
    settings.update({"text_features": _texts(model)} if _texts(model) else {})
    settings.update(random_state=trained["random_seed"], verbose=False, allow_writing_files=False)
    settings.setdefault("learning_rate", trained["learning_rate"])  # which would else follow the number of rounds
    return type(model)(**{name: _kept(value) for name, value in settings.items()})


class _KeptList(List[Any]):
    def __deepcopy__(self, _: object) -> Any:
        return self

    def __reduce__(self) -> Tuple[Any, ...]:
        return list, (list(self),)


class _KeptDict(Dict[Any, Any]):
    def __deepcopy__(self, _: object) -> Any:
        return self

    def __reduce__(self) -> Tuple[Any, ...]:
        return dict, (dict(self),)


def _kept(setting: Any) -> Any:
    """CatBoost hands out copies of its settings, which scikit-learn's `clone` refuses. These are their own copies."""
    if isinstance(setting, dict):
        return _KeptDict(setting)
    return _KeptList(np.asarray(setting, object).tolist()) if isinstance(setting, (list, np.ndarray)) else setting
