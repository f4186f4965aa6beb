"""A scaler or an encoder that was saved apart from its model."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from superred import InputError
from superred_targets.classifier.adapters import adapt


class InFront(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Applies `step` to the columns that it `takes`, names what it `gives`, and hands on the columns `wanted`."""

    def __init__(self, step: Any, takes: list[str], gives: list[str], wanted: list[str]) -> None:
        self.step, self.takes, self.gives, self.wanted = step, takes, gives, wanted

    @property
    def passed(self) -> list[str]:
        """The columns that go round the step."""
        return [name for name in self.wanted if name not in self.gives]

    @property
    def feature_names_in_(self) -> Any:
        return np.array(list(dict.fromkeys([*self.takes, *self.passed])), dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> InFront:
        # A step that was fitted again could give other columns than the model names.
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(super().get_params(deep=False))

    def fit(self, table: Any, labels: Any = None) -> InFront:
        return self

    def transform(self, table: Any) -> pd.DataFrame:
        table = pd.DataFrame(table, columns=list(self.feature_names_in_))
        taken = table[self.takes]
        made = self.step.transform(taken if hasattr(self.step, "feature_names_in_") else taken.to_numpy())
        made = pd.DataFrame(made.toarray() if sparse.issparse(made) else made).infer_objects()
        return pd.concat([made.set_axis(self.gives, axis=1).set_axis(table.index), table[self.passed]], axis=1)[
            self.wanted
        ]


def behind(step: Any, model: Any) -> Any:
    """One model that takes raw columns: the fitted transformer `step`, and then `model`."""
    if not hasattr(step, "transform"):
        raise InputError(f"--preprocess needs a fitted scaler or encoder; a {type(step).__name__} has no transform")
    wanted, takes = adapt(model).needs.names, adapt(step).needs.names
    if wanted is not None:
        step = InFront(step, takes or wanted, _gives(step, wanted) if takes else wanted, wanted)
    return Pipeline([("preprocess", step), ("model", model)])


def _gives(step: Any, wanted: list[str]) -> list[str]:
    """The model's names for the step's outputs: the step's own if the model has them, and else by position."""
    own = [str(name) for name in step.get_feature_names_out()] if hasattr(step, "get_feature_names_out") else wanted
    for names in (own, [name.replace(" ", "_") for name in own]):  # the second as LightGBM keeps them
        if set(names) <= set(wanted) or set(wanted) <= set(names):
            return names
    if len(own) != len(wanted):
        stray = next(name for name in own if name not in wanted)
        raise InputError(f"--preprocess gives the column {stray!r}, which the model does not take; is it this model's?")
    return wanted
