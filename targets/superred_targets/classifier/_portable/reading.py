"""What is read from a model. The fields are those of the adapters' `Needs` and `Adapted`, which explain them."""

from functools import partial
from typing import Any, Callable, Dict, FrozenSet, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from .kinds import ENCODERS, attribute, is_a, is_from

OWN_FUNCTION = "give a function of your own from a table to its risks, as module:function"

_OLD_NAMES = ("_feature_names_in", "_df_columns")  # before scikit-learn 1.0, only a ColumnTransformer kept any
_OLD_WIDTHS = ("n_features_", "_n_features")
_BY_COLUMN = ("coef_", "statistics_", "scale_", "support_vectors_", "theta_")


class Refused(ValueError):
    """The user's model or table cannot be used. The message is the whole cause."""


class Wants(NamedTuple):
    names: Optional[List[str]] = None
    width: Optional[int] = None
    classes: Optional[List[Any]] = None
    categories: Dict[Any, List[Any]] = {}
    unused: FrozenSet[Any] = frozenset()
    wants_category_dtype: bool = False
    unplaced_levels: Sequence[Tuple[Sequence[Any], List[Any]]] = ()
    level_order: Dict[Any, Callable[[List[Any]], Optional[List[Any]]]] = {}
    verbatim: FrozenSet[Any] = frozenset()
    missing_markers: Dict[Any, float] = {}
    respell: Dict[Any, Callable[[Any], Any]] = {}
    whole: FrozenSet[Any] = frozenset()
    texts: FrozenSet[Any] = frozenset()


class Doubt(NamedTuple):
    """A sign that the model's system asks it in another way than the audit does. `cause` ends "it was trained on".

    If it `may_be_weights`, weights on the training rows leave the same sign. There were none if the training labels'
    plain mean is among `mean_labels`.
    """

    cause: str
    may_be_weights: bool = False
    mean_labels: Tuple[float, ...] = ()


class Reading(NamedTuple):
    name: str
    probabilities: Any
    needs: Wants = Wants()
    predict: Optional[Callable[[Any], Any]] = None
    cut: Optional[Callable[[int], Optional[float]]] = None
    own_rule: bool = False
    scores: Optional[Callable[[Any], Any]] = None
    link_assumed: bool = False
    risk_by: Optional[Callable[[Any, float], Any]] = None
    unfitted: Optional[Callable[[], Any]] = None
    imports: Tuple[str, ...] = ()
    notes: Tuple[str, ...] = ()
    doubts: Optional[Callable[[Any], List[Doubt]]] = None


Reader = Callable[[Any], Reading]
"""Reads a model of any library. In the audit's own process, that takes in the user's adapters."""

ANSWERS = ("probabilities", "predict", "scores", "risk_by")
"""The fields of a reading that take a table."""


def keys_of(needs: Wants) -> List[Any]:
    """A column is known by its name if there are names, and else by its position."""
    return list(range(needs.width or 0) if needs.names is None else needs.names)


def conventional(model: Any) -> Reading:
    """What `model` tells by scikit-learn's conventions."""
    names, classes = names_of(model), attribute(model, "classes_")
    probabilities = attribute(model, "predict_proba")
    return Reading(
        name=type(model).__name__,
        probabilities=_why_no_probabilities(model) if probabilities is None else probabilities,
        needs=Wants(names, width(model), None if classes is None else np.asarray(classes).tolist()),
        predict=attribute(model, "predict"),
        scores=attribute(model, "predict" if classes is None else "decision_function"),
        unfitted=partial(clone, model) if hasattr(model, "get_params") and classes is not None else None,
    )


def function(model: Any) -> Optional[Reading]:
    """A Python function, or any other callable, from a table to probabilities."""
    if not callable(model) or isinstance(model, type) or hasattr(model, "predict_proba"):
        return None
    inner = getattr(model, "func", model)  # inside a partial
    name = getattr(inner, "__name__", None)
    title = type(inner).__name__ if name is None else "Python function" if name == "<lambda>" else f"{name}()"
    return conventional(model)._replace(name=title, probabilities=model)


def clone(model: Any, safe: bool = True) -> Any:
    import sklearn.base

    return sklearn.base.clone(model, safe=safe)


def seeded(blank: Any, seed: int) -> Any:
    """A copy of the unfitted model `blank`, all of whose parts draw from `seed`."""
    model = clone(blank, safe=False)
    if hasattr(model, "get_params"):
        model.set_params(**{name: seed for name in model.get_params() if name.endswith("random_state")})
    elif hasattr(model, "random_state"):
        model.random_state = seed
    return model


def names_of(model: Any) -> Optional[List[str]]:
    names = attribute(model, "feature_names_in_")
    if names is not None:
        return [str(name) for name in names]
    for old in _OLD_NAMES if is_from(model, "sklearn") else ():
        names = attribute(model, old)
        if names is not None and all(isinstance(name, str) for name in names):
            return list(names)
    return None


def width(model: Any) -> Optional[int]:
    """Before scikit-learn 0.24, only the shapes of an estimator's arrays told how many columns it takes."""
    is_sklearns = type(model).__module__.startswith("sklearn.")
    for name in ("n_features_in_", *(_OLD_WIDTHS if is_sklearns else ())):
        count = attribute(model, name)
        if isinstance(count, (int, np.integer)) and count:
            return int(count)
    if is_a(model, *ENCODERS) and hasattr(model, "categories_"):
        return len(model.categories_)
    arrays = [attribute(model, name) for name in _BY_COLUMN if is_sklearns]
    return next((int(array.shape[-1]) for array in arrays if isinstance(array, np.ndarray)), None)


def _why_no_probabilities(model: Any) -> str:
    name = type(model).__name__
    if hasattr(model, "predict"):
        return (
            f"the model ({name}) gives no probabilities: it has no predict_proba; "
            "a classifier gets one from sklearn.calibration.CalibratedClassifierCV; or audit its score, with --score"
        )
    return f"a {name} is not a model: give a fitted classifier, or a function that returns probabilities"


def start_doubt(argument: str) -> Doubt:
    """For a booster that was trained on top of another score, which its library calls `argument`."""
    return Doubt(f"top of a starting score ({argument}), which no saved model holds")
