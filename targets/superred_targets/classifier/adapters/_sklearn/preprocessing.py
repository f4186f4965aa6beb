"""The transformers that a proof can see through."""

from __future__ import annotations

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve
from sklearn import feature_selection as selection
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer

from superred.typing import Array
from superred_targets.classifier._portable.kinds import passes_through
from superred_targets.classifier._quick._table import FromRows, is_plain
from superred_targets.classifier.adapters import Features, Opaque, kind_of
from superred_targets.classifier.adapters._sklearn.in_front import InFront
from superred_targets.classifier.adapters._sklearn.wrappers import is_pipeline

_ENCODERS = (pre.OneHotEncoder, pre.OrdinalEncoder, pre.TargetEncoder)
_SCALERS = (pre.StandardScaler, pre.MinMaxScaler, pre.MaxAbsScaler, pre.RobustScaler)
_CURVES = (pre.QuantileTransformer, pre.PowerTransformer, pre.Binarizer)
# Functions that never fall, each with the least number at which a proof reads it.
_RISING = {np.log1p: -1 + 1e-6, np.log: 1e-30, np.log2: 1e-30, np.log10: 1e-30, np.sqrt: 0.0}
_RISING |= dict.fromkeys((np.cbrt, np.arcsinh, np.tanh), -np.inf)
_SELECTORS = (
    selection.VarianceThreshold,
    selection.SelectKBest,
    selection.SelectPercentile,
    selection.SelectFromModel,
    selection.RFE,
    selection.RFECV,
)


def through(features: Features, step: Any) -> Features:
    """What the fitted transformer `step` makes of `features`."""
    if passes_through(step):
        return features
    traced = _traced(features, step)
    if _rising_parts(step):
        real, step = step, deepcopy(step)
        for part in _rising_parts(step):
            part.func = partial(_within_domain, part.func)
        lowest = np.where(np.isnan(features.columns.lowest), features.base, features.columns.lowest)
        found = [evolve(traced, steps=(*features.steps, each.transform))(lowest) for each in (real, step)]
        if not np.array_equal(found[0], found[1], equal_nan=True):
            raise Opaque("the table has values at which the model's logarithm or root is undefined")
    is_first = len(features.steps) == 1 and not isinstance(features.steps[0], FromRows)
    if is_first and is_plain(step, features.columns):
        return evolve(traced, steps=(FromRows(step, features.columns),))
    return evolve(traced, steps=(*features.steps, step.transform))


def _is_rising(step: Any) -> bool:
    return type(step) is pre.FunctionTransformer and step.func in list(_RISING) and not step.kw_args


def _rising_parts(step: Any) -> list[Any]:
    if isinstance(step, InFront):
        return _rising_parts(step.step)
    parts = getattr(step, "transformers_", None) or getattr(step, "steps", ())
    return [step] if _is_rising(step) else [found for _, part, *_ in parts for found in _rising_parts(part)]


def _within_domain(function: Any, cells: Any) -> Any:
    """The search for a threshold tries every number, and the function is defined for only some."""
    return function(np.maximum(cells, _RISING[function]))


def _traced(features: Features, step: Any) -> Features:
    """`features` with the columns that each comes from after `step`, and with what the step does to numbers."""
    if passes_through(step):
        return features
    kind, source = kind_of(step), features.source
    if kind is FrozenEstimator:
        return _traced(features, step.estimator)
    if kind is InFront:
        names = list(step.feature_names_in_)
        made = _traced(evolve(features, source=source[[names.index(name) for name in step.takes]]), step.step)
        origin = dict(zip(names, source, strict=True)) | dict(zip(step.gives, made.source, strict=True))
        return evolve(made, source=np.array([origin[name] for name in step.wanted]))
    if is_pipeline(step):
        for _, part in step.steps:
            features = _traced(features, part)
        return features
    if kind is ColumnTransformer and not step.transformer_weights:
        return _traced_side_by_side(features, step)
    return _traced_singly(features, step)


def _traced_side_by_side(features: Features, transformer: ColumnTransformer) -> Features:
    parts = []
    for name, part, _ in transformer.transformers_:
        chosen = [] if part == "drop" else transformer._transformer_to_input_indices[name]
        if len(chosen):
            parts.append(_traced(evolve(features, source=features.source[chosen]), part))
    scaled, curved = any(part.scaled for part in parts), any(part.curved for part in parts)
    return evolve(features, source=np.concatenate([part.source for part in parts]), scaled=scaled, curved=curved)


def _traced_singly(features: Features, step: Any) -> Features:
    """For a step that holds no others."""
    kind, source, numbers = kind_of(step), features.source, bool(features.numeric.any())
    if kind is pre.FunctionTransformer and step.func is None:
        return features
    is_curve = _is_rising(step) or kind in _CURVES
    if is_curve or kind in _SCALERS:
        curved = numbers and (is_curve or getattr(step, "clip", False))
        return evolve(features, scaled=features.scaled or numbers, curved=features.curved or curved)
    if kind in _SELECTORS:
        return evolve(features, source=source[step.get_support()])
    if kind in (SimpleImputer, MissingIndicator) and (pd.isna(step.missing_values) or not numbers):
        return evolve(features, source=_after_imputing(source, step))
    if kind in _ENCODERS and not numbers:
        return evolve(features, source=np.repeat(source, step._n_features_outs if kind is pre.OneHotEncoder else 1))
    raise Opaque.at(step)


def _after_imputing(source: Array, step: Any) -> Array:
    """The column that each feature comes from: those that are kept, and then the marks for blanks."""
    if kind_of(step) is MissingIndicator:
        return np.asarray(source[step.features_])
    kept = source if step.keep_empty_features else source[[fill == fill for fill in step.statistics_]]
    return np.append(kept, source[step.indicator_.features_ if step.add_indicator else []])
