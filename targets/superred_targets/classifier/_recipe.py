"""How to fit further copies of a model, for attacks that compare it with its kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from attrs import evolve, frozen
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from superred.errors import describe
from superred.tabular.goals import Array
from superred_targets.classifier._model import Classifier
from superred_targets.classifier._needs import library, unwrap
from superred_targets.classifier._quick import quick_to_fit


@frozen(eq=False)
class Recipe:
    """`recipe(rows, labels, seed)` fits a new copy, and returns its function from rows to risks."""

    _blank: Classifier
    _classes: tuple[Any, ...]

    def __call__(self, rows: Array, labels: Array, seed: int) -> Callable[[Array], Array]:
        blank = self._blank
        model = clone(blank.model)
        model.set_params(**{name: seed for name in model.get_params() if name.endswith("random_state")})
        model = quick_to_fit(model)
        model.fit(blank.table(rows), np.asarray(self._classes)[labels if blank.event == 1 else 1 - labels])
        return evolve(blank, model=model).risk

    def __deepcopy__(self, _: object) -> Recipe:
        return self


def read_recipe(classifier: Classifier) -> Recipe | str:
    """The recipe of `classifier`, or the reason that it has none."""
    model = unwrap(classifier.model)
    if not hasattr(model, "get_params") or not hasattr(model, "classes_"):
        return "it does not carry its training settings, as a scikit-learn estimator does"
    try:
        blank = _unfitted(model)
    except Exception as error:
        return f"it cannot be cloned ({describe(error, 200)})"
    for part in blank.get_params().values():
        # Half of the rows may lack a rare level.
        if isinstance(part, OneHotEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="ignore")
        elif isinstance(part, OrdinalEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="use_encoded_value", unknown_value=-1)
    return Recipe(evolve(classifier, model=blank), tuple(model.classes_))


def _unfitted(model: Any) -> Any:
    """A clone that learns afresh throughout: `clone` alone keeps a frozen part as it was fitted."""
    model = unwrap(model)
    blank = clone(model)
    if isinstance(model, Pipeline):
        blank.set_params(memory=None, **{model.steps[-1][0]: _unfitted(model.steps[-1][1])})
    elif isinstance(model, CalibratedClassifierCV) and (
        isinstance(model.estimator, FrozenEstimator) or model.cv == "prefit"
    ):
        blank.set_params(estimator=_unfitted(model.estimator), cv=3, ensemble=False)
    elif "xgboost" in library(model) and model.early_stopping_rounds:
        blank.set_params(early_stopping_rounds=None, n_estimators=model.best_iteration + 1)
    return blank
