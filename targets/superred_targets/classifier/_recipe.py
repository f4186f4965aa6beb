"""How to fit further copies of a model, for attacks that compare it with its kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from attrs import evolve, frozen

from superred.errors import ConfidentialError, describe
from superred.typing import Array
from superred_targets.classifier._model import Classifier
from superred_targets.classifier._own_code import Unavailable, own_code
from superred_targets.classifier._portable.reading import seeded
from superred_targets.classifier._threads import one_thread


@frozen(eq=False)
class Recipe:
    """`recipe(rows, labels, seed)` fits a new copy, and returns its function from rows to risks."""

    _blank: Classifier
    _classes: tuple[Any, ...]

    def __call__(self, rows: Array, labels: Array, seed: int) -> Callable[[Array], Array]:
        return self.fit(rows, labels, seed).risk

    def fit(self, rows: Array, labels: Array, seed: int) -> Classifier:
        """The new copy itself."""
        blank = self._blank
        try:
            with one_thread(blank.model, "openmp"), blank.fitting():
                model = seeded(blank.model, seed)
                model.fit(blank.table(rows), np.asarray(self._classes)[labels if blank.event == 1 else 1 - labels])
        except Unavailable:
            raise
        except Exception as error:
            raise ConfidentialError("the model cannot be fitted to these rows", describe(error, 400)) from error
        return evolve(blank, model=model)

    def __deepcopy__(self, _: object) -> Recipe:
        return self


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
