"""Preprocessing in which each feature depends on one column, and never falls as a number rises."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen
from scipy import sparse
from sklearn import feature_selection as selection
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import Pipeline

from superred.tabular.goals import Array
from superred.tabular.internals import least
from superred_targets.classifier._model import Classifier
from superred_targets.classifier._needs import ENCODERS

_MOST_CELLS = 20_000_000
_SCALERS = (pre.StandardScaler, pre.MinMaxScaler, pre.MaxAbsScaler, pre.RobustScaler)
_CURVES = (pre.QuantileTransformer, pre.PowerTransformer, pre.Binarizer)
_SELECTORS = (
    selection.VarianceThreshold,
    selection.SelectKBest,
    selection.SelectPercentile,
    selection.SelectFromModel,
    selection.RFE,
    selection.RFECV,
)


class Opaque(Exception):
    """The model is a black box, for the reason given."""

    @classmethod
    def at(cls, part: object, detail: str = "") -> Opaque:
        name = type(part).__name__
        return cls(f"superred cannot read the internals of {'an' if name[0] in 'AEIOU' else 'a'} {name}{detail}")


def kind_of(part: Any) -> type:
    """The exact class of `part`, since a subclass or a replaced method can do anything."""
    if {"predict_proba", "decision_function", "inplace_predict", "transform"} & set(getattr(part, "__dict__", ())):
        raise Opaque.at(part, " whose methods were replaced")
    return type(part)


@frozen(eq=False)
class Features:
    """What `steps` make of the classifier's table: features (f,) that come from the columns `source` (f,).

    `scaled` says that some number is computed with, and `curved` that this is not by a straight line.
    """

    classifier: Classifier
    source: Array
    steps: tuple[Callable[[Any], Any], ...] = ()
    scaled: bool = False
    curved: bool = False

    @classmethod
    def of(cls, classifier: Classifier) -> Features:
        return cls(classifier, np.arange(len(classifier.columns.names)))

    def then(self, step: Any) -> Features:
        if step is None or (isinstance(step, str) and step == "passthrough"):
            return self
        return evolve(self._through(step), steps=(*self.steps, step.transform))

    def _through(self, step: Any) -> Features:
        if step is None or (isinstance(step, str) and step == "passthrough"):
            return self
        kind, source, numbers = kind_of(step), self.source, bool(self.numeric.any())
        if kind is pre.FunctionTransformer and step.func is None:
            return self
        if kind is FrozenEstimator:
            return self._through(step.estimator)
        if kind is Pipeline:
            features = self
            for _, part in step.steps:
                features = features._through(part)
            return features
        if kind is ColumnTransformer and not step.transformer_weights:
            parts = [
                evolve(self, source=source[chosen])._through(part)
                for name, part, _ in step.transformers_
                if part != "drop" and len(chosen := step._transformer_to_input_indices[name])
            ]
            scaled, curved = any(part.scaled for part in parts), any(part.curved for part in parts)
            return evolve(self, source=np.concatenate([part.source for part in parts]), scaled=scaled, curved=curved)
        if kind in _SCALERS or kind in _CURVES:
            curved = numbers and (kind in _CURVES or getattr(step, "clip", False))
            return evolve(self, scaled=self.scaled or numbers, curved=self.curved or curved)
        if kind in _SELECTORS:
            return evolve(self, source=source[step.get_support()])
        if kind in (SimpleImputer, MissingIndicator) and (pd.isna(step.missing_values) or not numbers):
            if kind is MissingIndicator:
                return evolve(self, source=source[step.features_])
            kept = source if step.keep_empty_features else source[[fill == fill for fill in step.statistics_]]
            return evolve(self, source=np.append(kept, source[step.indicator_.features_ if step.add_indicator else []]))
        if kind in ENCODERS and not numbers:
            return evolve(self, source=np.repeat(source, step._n_features_outs if kind is pre.OneHotEncoder else 1))
        raise Opaque.at(step)

    @property
    def numeric(self) -> Array:
        """Which features come from a number, as (f,)."""
        return np.asarray(~self.classifier.columns.categorical[self.source])

    @cached_property
    def counts(self) -> Array:
        """How many levels each column has, as (d,); 0 for a number."""
        columns = self.classifier.columns
        pairs = zip(columns.names, columns.categorical, strict=True)
        return np.array([len(columns.levels(name)) if category else 0 for name, category in pairs])

    @cached_property
    def base(self) -> Array:
        """A row (1, d) of zeros and first levels."""
        return np.where(self.classifier.columns.categorical & (self.counts == 0), np.nan, 0.0)[None]

    @cached_property
    def dtypes(self) -> Sequence[Any]:
        return list(self.classifier.columns.decode(self.base).dtypes)

    def table(self, rows: Array) -> Any:
        """`rows` (n, d) as the last step hands them on."""
        if len(rows) * len(self.source) > _MOST_CELLS:
            raise Opaque("the model has too many features to read")
        table = self.classifier.table(rows)
        for step in self.steps:
            table = step(table)
        if table.shape[1] != len(self.source):
            raise Opaque("superred cannot tell which column each of the model's features comes from")
        return table

    def __call__(self, rows: Array, absent: float = 0.0) -> Array:
        """The features (n, f) of `rows` (n, d), with `absent` in the cells that a sparse matrix leaves out."""
        table = self.table(rows)
        if sparse.issparse(table):
            cells, dense = table.tocoo(), np.full(table.shape, absent)
            dense[cells.row, cells.col] = cells.data
            return dense
        if isinstance(table, pd.DataFrame):
            return np.asarray(table.to_numpy(dtype=float, na_value=np.nan))
        return np.asarray(table, dtype=float)

    def of_levels(self, absent: float = 0.0) -> Array:
        """The features (levels, f) when each category is at its first level, its second, and so on to its last."""
        levels = np.arange(max(1, self.counts.max()))[:, None]
        return self(self.base + np.minimum(levels, np.maximum(self.counts - 1, 0)), absent)

    def of_gaps(self, absent: float = 0.0) -> tuple[Array, Array]:
        """The features (f,) of missing cells, and the columns (d,) in which the steps accept one."""
        width = len(self.counts)
        values, accepted = np.full(len(self.source), np.nan), np.zeros(width, bool)
        for gaps in (np.ones(width, bool), *(np.arange(width) == column for column in range(width))):
            # A gap that a step refuses never gets a prediction, so what stands for it does not matter.
            with suppress(ValueError, TypeError):
                values = np.where(gaps[self.source], self(np.where(gaps, np.nan, self.base), absent)[0], values)
                accepted |= gaps
            if accepted.all():
                break
        return values, accepted

    def reaching(self, features: Array, values: Array) -> Array:
        """The least cell (k,) at which each of the numeric `features` (k,) is at least its entry of `values` (k,)."""
        if not len(features):
            return np.empty(0)
        pairs, inverse = np.unique(np.column_stack([features, values]).view(complex).ravel(), return_inverse=True)
        order = np.argsort(self.source[pairs.real.astype(int)], kind="stable")
        feature, value = pairs.real.astype(int)[order], pairs.imag[order]
        column = self.source[feature]
        # Features do not mix columns, so a row can carry one question for each column.
        slot = np.arange(len(column)) - np.searchsorted(column, column)
        rows = np.repeat(self.base, slot.max() + 1, axis=0)

        def reached(cells: Array) -> Array:
            rows[slot, column] = cells
            if np.isnan(found := self(rows)[slot, feature]).any():
                raise Opaque("the model's preprocessing turns some numbers into gaps")
            return np.asarray(found >= value)

        return np.asarray(least(reached, len(column))[np.argsort(order)][inverse])
