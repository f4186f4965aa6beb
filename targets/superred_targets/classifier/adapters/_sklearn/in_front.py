"""A scaler or an encoder that was saved apart from its model, as a step of a scikit-learn pipeline."""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from superred_targets.classifier._portable import in_front
from superred_targets.classifier.adapters._interface import refusing
from superred_targets.classifier.adapters._lookup import read_part


class InFront(in_front.InFront, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """It stays as it was fitted, in a clone too."""

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> InFront:
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(super().get_params(deep=False))


def behind(step: Any, model: Any) -> Any:
    """One model that takes raw columns: the fitted transformer `step`, and then `model`."""
    return Pipeline([("preprocess", refusing(in_front.fitted_to, step, model, read_part, InFront)), ("model", model)])
