"""What a model is made of. Classes are known by their names, since each version keeps them in other modules."""

from typing import Any, Iterator, List, Tuple

import numpy as np

ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


class Chain:
    """A `step` and then a `model`: a pipeline that needs no scikit-learn, whose old versions refuse a bare booster."""

    def __init__(self, step: Any, model: Any) -> None:
        self.steps = [("preprocess", step), ("model", model)]


def _library(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def is_a(part: Any, *names: str, library: str = "sklearn") -> bool:
    return any(kind.__name__ in names and _library(kind) == library for kind in type(part).__mro__)


def is_from(part: Any, library: str) -> bool:
    return any(_library(kind) == library for kind in type(part).__mro__)


def is_chain(part: Any) -> bool:
    return isinstance(part, Chain) or is_a(part, "Pipeline")


def attribute(part: Any, name: str) -> Any:
    """`None` if it cannot be read: old estimators' properties raise all sorts of errors."""
    try:
        return getattr(part, name, None)
    except Exception:
        return None


def wrapped(model: Any) -> Any:
    """The model inside a wrapper that leaves its probabilities as they are; `None` if `model` is no such wrapper."""
    if is_a(model, "FrozenEstimator", *THRESHOLDS):
        return vars(model).get("estimator_", model.estimator)
    return attribute(model, "best_estimator_")


def unwrap(model: Any) -> Any:
    inner = wrapped(model)
    return model if inner is None else unwrap(inner)


def layers(model: Any) -> List[Any]:
    """`model`, then each wrapper and pipeline on the way in, and last the estimator that makes the prediction."""
    inner = model.steps[-1][1] if is_chain(model) else wrapped(model)
    return [model] if inner is None else [model, *layers(inner)]


def final(model: Any) -> Any:
    return layers(model)[-1]


def passes_through(step: Any) -> bool:
    """imbalanced-learn's samplers act only in training."""
    return step is None or (isinstance(step, str) and step == "passthrough") or hasattr(step, "fit_resample")


def calibrated(model: Any) -> Any:
    """The first member of a fitted `CalibratedClassifierCV`; `None` for any other model."""
    if not is_a(model, "CalibratedClassifierCV") or not hasattr(model, "calibrated_classifiers_"):
        return None
    fold = vars(model.calibrated_classifiers_[0])
    return fold.get("estimator", fold.get("base_estimator"))


def steps(model: Any) -> List[Any]:
    """The fitted steps that a row passes through, in order; of a calibrated ensemble, its first member's."""
    model = unwrap(model)
    if is_chain(model):
        return [step for _, part in model.steps for step in steps(part)]
    if calibrated(model) is not None:
        return steps(calibrated(model))
    return [] if passes_through(model) else [model]


def column_parts(transformer: Any, keys: List[Any]) -> Iterator[Tuple[Any, List[Any]]]:
    """Each part of a fitted `ColumnTransformer` of the columns `keys`, with the keys of those that it gets."""
    for _, part, selector in transformer.transformers_:
        if isinstance(selector, slice) and isinstance(selector.start or selector.stop, str):
            stop = None if selector.stop is None else keys.index(selector.stop) + 1
            selector = slice(None if selector.start is None else keys.index(selector.start), stop)
        wanted = selector if isinstance(selector, slice) else np.atleast_1d(np.asarray(selector, dtype=object)).tolist()
        if isinstance(wanted, list) and all(isinstance(key, str) for key in wanted):
            yield part, wanted
        else:
            yield part, np.array(keys, dtype=object)[wanted].tolist()


def is_sparse(table: Any) -> bool:
    return is_from(table, "scipy") and hasattr(table, "toarray")


def dense(table: Any) -> Any:
    return table.toarray() if is_sparse(table) else table


def doubles(table: Any) -> Any:
    """A DataFrame, an array or a sparse matrix as floats (n, d), with NaN for a blank."""
    return np.asarray(dense(table).astype(float))
