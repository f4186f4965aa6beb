"""Loading a model, asking it, and fitting copies of it."""

import importlib.util
import io
from functools import reduce
from typing import Any, Callable, Dict, List, Optional

import numpy as np

from .reading import attribute, is_a, is_from, names, unwrap, width

_OLD_JOBLIB = "sklearn.externals.joblib"  # scikit-learn had its own copy until 0.23


def unpickle(content: bytes) -> Any:
    """Either joblib reads plain pickles too."""
    loader = "joblib" if importlib.util.find_spec("joblib") else "pickle"
    return importlib.import_module(_OLD_JOBLIB if _OLD_JOBLIB.encode() in content else loader).load(io.BytesIO(content))


def imported(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return reduce(getattr, name.split("."), importlib.import_module(module))


class InFront:
    """A fitted scaler or encoder, and then `model`. Columns that `model` names and the step does not give go round."""

    def __init__(self, step: Any, model: Any, like: Any = None) -> None:
        if not hasattr(step, "transform"):
            raise TypeError(f"--preprocess needs a fitted scaler or encoder; a {type(step).__name__} has no transform")
        self.step, self.model = step, model
        self.wanted = names(model if like is None else like)
        self.takes = names(step) or self.wanted
        self.gives = _gives(step, self.wanted) if self.wanted and names(step) else self.wanted
        self.passed = [name for name in self.wanted or () if name not in (self.gives or ())]
        self.feature_names_in_ = list(dict.fromkeys(self.takes + self.passed)) if self.takes else None
        self.n_features_in_ = len(self.feature_names_in_ or ()) or width(step)

    @property
    def classes_(self) -> Any:
        return self.model.classes_

    def prepared(self, table: Any) -> Any:
        if self.wanted is None:
            return self.step.transform(table)
        import pandas as pd

        taken = table[self.takes]
        made = self.step.transform(taken if names(self.step) else np.asarray(taken))
        made = pd.DataFrame(made.toarray() if hasattr(made, "toarray") else made).infer_objects()
        made.columns, made.index = self.gives, table.index
        return pd.concat([made, table[self.passed]], axis=1)[self.wanted]

    def fit(self, table: Any, labels: Any) -> None:
        self.model.fit(self.prepared(table), labels)


def _gives(step: Any, wanted: List[str]) -> List[str]:
    """The model's names for the step's outputs: the step's own if the model has them, and else by position."""
    try:
        own = [str(name) for name in step.get_feature_names_out()]
    except AttributeError:  # before scikit-learn 1.1, few steps name their outputs
        takes = names(step) or wanted
        return takes if set(takes) <= set(wanted) else wanted
    for spelt in (own, [name.replace(" ", "_") for name in own]):  # the second as LightGBM keeps them
        if set(spelt) <= set(wanted) or set(wanted) <= set(spelt):
            return spelt
    if len(own) != len(wanted):
        raise ValueError("--preprocess gives other columns than the model takes; is it this model's?")
    return wanted


def methods(model: Any) -> Dict[str, Callable[[Any], Any]]:
    """Those of `probabilities`, `predict` and `scores` that the model has. Each takes a table."""
    if isinstance(model, InFront):
        return {name: _after(model.prepared, method) for name, method in methods(model.model).items()}
    if is_a(model, "Booster") and is_from(model, "xgboost"):
        return {"probabilities": _after(importlib.import_module("xgboost").DMatrix, model.predict)}
    if is_a(model, "Booster") and is_from(model, "lightgbm"):
        return {"probabilities": model.predict}
    has_classes = attribute(model, "classes_") is not None
    found = {
        "probabilities": attribute(model, "predict_proba") or (model if callable(model) else None),
        "predict": attribute(model, "predict") if has_classes else None,
        "scores": attribute(model, "decision_function" if has_classes else "predict"),
    }
    return {name: method for name, method in found.items() if method is not None}


def _after(first: Callable[[Any], Any], then: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda table: then(first(table))


def unfitted(model: Any, seed: int) -> Optional[Any]:
    """A model with the same settings that learns afresh, or `None` if there is none. A step in front stays fitted."""
    if isinstance(model, InFront):
        inner = unfitted(model.model, seed)
        return None if inner is None else InFront(model.step, inner, like=model.model)
    model = unwrap(model)
    if not hasattr(model, "get_params") or attribute(model, "classes_") is None:
        return None
    from sklearn.base import clone

    blank = clone(model)
    settings = blank.get_params()
    for part in [blank, *settings.values()]:
        if is_a(part, "FrozenEstimator") or (is_a(part, "CalibratedClassifierCV") and str(part.cv) == "prefit"):
            return None
        if is_a(part, "OneHotEncoder") and attribute(part, "drop") is None:  # half of the rows may lack a rare level
            part.set_params(handle_unknown="ignore")
        elif is_a(part, "OrdinalEncoder") and attribute(part, "handle_unknown") == "error":
            part.set_params(handle_unknown="use_encoded_value", unknown_value=-1)
        elif is_a(part, "Pipeline"):
            part.memory = None
    blank.set_params(**{name: seed for name in settings if name.endswith("random_state")})
    return blank
