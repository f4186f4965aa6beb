"""What a model says about itself, in plain values.

Classes are known by their names and attributes, since each scikit-learn keeps them in other modules.
"""

from typing import Any, Dict, Iterator, List, Optional, Tuple

import numpy as np

# Before 1.0, only a ColumnTransformer kept its columns' names. The last is CatBoost's.
_NAMES = ("feature_names_in_", "_feature_names_in", "_df_columns", "feature_names_")
_BY_COLUMN = ("coef_", "statistics_", "scale_", "support_vectors_", "theta_")
_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


def is_a(part: Any, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(part).__mro__)


def is_from(part: Any, library: str) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(part).__mro__)


def attribute(part: Any, name: str) -> Any:
    """`None` if it cannot be read: old estimators' properties raise all sorts of errors."""
    try:
        return getattr(part, name, None)
    except Exception:
        return None


def unwrap(model: Any) -> Any:
    """`model` without the wrappers that leave its probabilities as they are."""
    if is_a(model, "FrozenEstimator", *_THRESHOLDS):
        return unwrap(vars(model).get("estimator_", model.estimator))
    return unwrap(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def steps(model: Any) -> List[Any]:
    """The fitted steps that a row passes through; of an ensemble that keeps whole models, its first member's."""
    model = unwrap(model)
    if is_a(model, "Pipeline"):
        return [step for _, part in model.steps for step in steps(part)]
    if is_a(model, "CalibratedClassifierCV"):
        fold = vars(model.calibrated_classifiers_[0])
        return steps(fold.get("estimator", fold.get("base_estimator")))
    passes_through = model is None or isinstance(model, str) or hasattr(model, "fit_resample")
    return [] if passes_through else [model]


def booster(part: Any, library: str) -> Any:
    if not is_from(part, library):
        return None
    return part.get_booster() if hasattr(part, "get_booster") else getattr(part, "booster_", part)


def names(model: Any) -> Optional[List[str]]:
    """The columns that the first step was fitted with, if it kept them."""
    for first in steps(model)[:1]:
        if is_from(first, "xgboost"):
            found = booster(first, "xgboost").feature_names
        elif is_from(first, "lightgbm"):
            found = booster(first, "lightgbm").feature_name()
        else:
            found = next((each for each in (attribute(first, name) for name in _NAMES) if each is not None), None)
        if found is not None and all(isinstance(name, str) for name in found):
            made_up = [[prefix + str(index) for index in range(len(found))] for prefix in ("f", "Column_", "")]
            if list(found) not in made_up or (is_from(first, "sklearn") and "feature_names_in_" in vars(first)):
                return [str(name) for name in found]
    return None


def width(part: Any) -> Optional[int]:
    for name in ("n_features_in_", "n_features_", "_n_features"):
        if isinstance(attribute(part, name), (int, np.integer)) and getattr(part, name):
            return int(getattr(part, name))
    if not type(part).__module__.startswith("sklearn."):
        return None
    if is_a(part, *_ENCODERS):
        return len(part.categories_)
    arrays = (attribute(part, name) for name in _BY_COLUMN)
    return next((int(array.shape[-1]) for array in arrays if isinstance(array, np.ndarray)), None)


def parts(step: Any, keys: List[Any]) -> Iterator[Tuple[Any, List[Any]]]:
    """Each part of a step that gives its columns to several, with the keys of those that it gets."""
    if is_a(step, "InFront"):
        yield step.step, step.takes or keys
        yield step.model, step.passed
    for _, part, selector in step.transformers_ if is_a(step, "ColumnTransformer") else ():
        if isinstance(selector, slice) and isinstance(selector.start or selector.stop, str):
            stop = None if selector.stop is None else keys.index(selector.stop) + 1
            selector = slice(None if selector.start is None else keys.index(selector.start), stop)
        wanted = selector if isinstance(selector, slice) else np.atleast_1d(np.asarray(selector, dtype=object)).tolist()
        if isinstance(wanted, list) and all(isinstance(key, str) for key in wanted):
            yield part, wanted
        else:
            yield part, np.array(keys, dtype=object)[wanted].tolist()


def coding(model: Any, keys: List[Any]) -> Tuple[Dict[Any, List[Any]], Dict[Any, float]]:
    """Among the columns `keys`: the categories with their levels, and the numbers that mark a gap."""
    levels: Dict[Any, List[Any]] = {}
    markers: Dict[Any, float] = {}
    for step in steps(model):
        own = names(step)
        # A step that names its columns may take more than are followed here.
        its_keys = own if own is not None and set(keys) <= set(own) else keys
        if width(step) not in (None, len(its_keys)):
            break
        if is_a(step, *_ENCODERS):
            levels.update(zip(its_keys, (list(each) for each in step.categories_)))
        levels.update((its_keys[index], []) for index in _native_categories(step))
        for part, chosen in parts(step, its_keys):
            inner_levels, inner_markers = coding(part, chosen) if chosen else ({}, {})
            levels.update(inner_levels)
            markers.update(inner_markers)
        marker = attribute(step, "missing_values")
        if isinstance(marker, (int, float)) and not np.isnan(marker):
            markers.update(dict.fromkeys(its_keys, float(marker)))
        if not is_a(step, "SimpleImputer"):
            break
    return {key: levels[key] for key in keys if key in levels}, {key: markers[key] for key in keys if key in markers}


def _native_categories(step: Any) -> List[int]:
    if is_from(step, "catboost"):
        return list(step.get_cat_feature_indices())
    if is_from(step, "xgboost"):
        return [index for index, kind in enumerate(booster(step, "xgboost").feature_types or ()) if kind == "c"]
    flags = attribute(step, "is_categorical_")
    return [] if flags is None else [int(index) for index in np.flatnonzero(flags)]


def last_step(model: Any) -> Any:
    last = (steps(model) or [model])[-1]
    return last_step(last.model) if is_a(last, "InFront") else last


def describe(model: Any) -> Dict[str, Any]:
    first, last = (steps(model) or [model])[0], last_step(model)
    known, count = names(model), width(first)
    keys: List[Any] = list(range(count or 0) if known is None else known)
    levels, markers = coding(model, keys) if keys else ({}, {})
    marker = attribute(last, "missing") if is_from(last, "xgboost") else None
    if marker is not None and not np.isnan(marker) and (marker or last is first):  # a zero is most often an encoder's
        markers = {**dict.fromkeys(keys, float(marker)), **markers}
    read = {key for part, chosen in parts(first, keys) if not _is_dropped(part) for key in chosen} if keys else set()
    classes = attribute(model, "classes_")
    return {
        "name": getattr(last, "__name__", None) or type(last).__name__,
        "names": known,
        "width": count if known is None else len(known),
        "classes": None if classes is None else np.asarray(classes).tolist(),
        "categories": list(levels.items()),
        "markers": list(markers.items()),
        "unused": [key for key in keys if key not in read] if is_a(first, "ColumnTransformer") else [],
        "category_dtype": is_from(first, "xgboost"),
        "lightgbm": _lightgbm_head(first) if is_from(first, "lightgbm") else None,
    }


def _is_dropped(part: Any) -> bool:
    return isinstance(part, str) and part == "drop"


def _lightgbm_head(model: Any) -> Dict[str, Any]:
    head = booster(model, "lightgbm").dump_model(num_iteration=1)
    return {name: head.get(name, {}) for name in ("feature_names", "feature_infos", "pandas_categorical", "num_class")}
