"""How to fit further copies of a model, for attacks that compare it with its kind."""

from __future__ import annotations

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np
from attrs import evolve, frozen
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from superred.errors import ConfidentialError, describe
from superred.typing import Array
from superred_targets.classifier._model import Classifier
from superred_targets.classifier._own_code import Unavailable, own_code
from superred_targets.classifier._portable.reading import seeded
from superred_targets.classifier._threads import one_thread

_FOREST_TREES = 300  # with 100, LiRA finds measurably less
_TRIAL_TREES = 5
_USUAL_FOLDS = 5

_Changes = Callable[[Any], dict[str, Any]]
"""From a model, the settings that its copy has otherwise."""


@frozen(eq=False)
class Recipe:
    """`recipe(rows, labels, seed)` fits a new copy, and returns its function from rows to risks.

    An attack fits many, so such a copy of a large forest has fewer trees.
    """

    _blank: Classifier
    _classes: tuple[Any, ...]

    def __call__(self, rows: Array, labels: Array, seed: int) -> Callable[[Array], Array]:
        return self._fit(rows, labels, seed, _lighter).risk

    def trial(self, rows: Array, labels: Array) -> None:
        """Raise whatever a fit to these rows, or its predictions, would."""
        try:
            self._fit(rows, labels, 0, _for_a_trial).risk(rows)
        except ConfidentialError:  # a later step may need more columns than a few trees make or select
            self(rows, labels, 0)(rows)

    def fit(self, rows: Array, labels: Array, seed: int) -> Classifier:
        """A new copy with all of the model's settings."""
        return self._fit(rows, labels, seed, None)

    def _fit(self, rows: Array, labels: Array, seed: int, changes: _Changes | None) -> Classifier:
        blank = self._blank
        try:
            with one_thread(blank.model, "openmp"), blank.fitting():
                model = seeded(blank.model, seed)
                if changes and isinstance(model, BaseEstimator):
                    model.set_params(**changes(model))
                model.fit(blank.table(rows), np.asarray(self._classes)[labels if blank.event == 1 else 1 - labels])
        except Unavailable:
            raise
        except Exception as error:
            raise ConfidentialError("the model cannot be fitted to these rows", describe(error, 400)) from error
        return evolve(blank, model=model)

    def __deepcopy__(self, _: object) -> Recipe:
        return self


def _for_a_trial(model: Any) -> dict[str, Any]:
    """A few trees mostly show that it can be fitted."""
    if _is_a_search(model):
        return {}
    return {name: _TRIAL_TREES for name in model.get_params() if name.rpartition("__")[2] == "n_estimators"}


def _lighter(model: Any) -> dict[str, Any]:
    """The settings that make `model` quicker to fit, and leave what it learns of a row much as it is.

    A forest is a mean, which a few trees estimate. Boosting keeps its steps: in fewer it learns otherwise.
    """
    parts = {"": model} | {f"{name}__": part for name, part in model.get_params().items()}
    if _is_a_search(model):
        return {}
    most = ceil(_FOREST_TREES / max(_folds(part) for part in parts.values()))
    settings = {}
    for prefix, part in parts.items():
        if type(part) in (RandomForestClassifier, ExtraTreesClassifier):
            settings[f"{prefix}n_estimators"] = min(part.n_estimators, most)
    return settings


def _is_a_search(model: Any) -> bool:
    """Or has one as a part. It would set some of its model's settings back."""
    return any(name.endswith(("param_grid", "param_distributions")) for name in model.get_params())


def _folds(part: Any) -> int:
    """How many copies of its model `part` averages."""
    if type(part) is not CalibratedClassifierCV or not part.ensemble:
        return 1
    return part.cv if isinstance(part.cv, int) else _USUAL_FOLDS


def read_recipe(classifier: Classifier) -> Recipe | str:
    """The recipe of `classifier`, or the reason that it has none."""
    adapted = classifier.adapted
    if adapted.unfitted is None:
        return "it does not carry its training settings, as a scikit-learn estimator does"
    try:
        with own_code():
            blank = adapted.unfitted()
    except Exception as error:
        return f"it cannot be cloned ({describe(error, 200)})"
    return Recipe(evolve(classifier, model=blank), tuple(adapted.needs.classes or (0, 1)))
