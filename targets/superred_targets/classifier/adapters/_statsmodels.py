"""The results of statsmodels' `fit()`: Logit, Probit and binomial GLMs give risks, and other regressions a score."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from attrs import evolve

from superred.tabular.internals import Linear, Member, Stage
from superred_targets.classifier._portable.statsmodels import formula_of, intercept_of, matrix_of, read, terms_of
from superred_targets.classifier._scores import DOUBLE, LINKS, for_class
from superred_targets.classifier.adapters import (
    Adapted,
    Features,
    ModelAdapter,
    Opaque,
    linear_score,
)
from superred_targets.classifier.adapters._interface import as_adapted

_LEAST_SQUARES = ("OLS", "WLS", "GLS")


def _wrap(model: Any) -> Adapted | None:
    reading = read(model)
    if reading is None:
        return None
    is_least_squares = reading.scores is not None and type(model.model).__name__ in _LEAST_SQUARES
    return as_adapted(
        reading,
        internals=partial(_internals, model) if callable(reading.probabilities) else None,
        score_internals=partial(_score, model) if is_least_squares else None,
    )


def _internals(results: Any, features: Features, event: int) -> list[Member]:
    model = results.model
    link = type(model.family.link if hasattr(model, "family") else model).__name__.lower()
    if link not in LINKS:
        raise Opaque(f"superred cannot read the internals of statsmodels with the link {link}")
    return [for_class(Member(_score(results, features), (Stage(LINKS[link], DOUBLE),)), event)]


def _score(results: Any, features: Features) -> Linear:
    if "statsmodels" not in type(results.model).__module__ or "predict" in vars(results):
        raise Opaque.at(results.model)
    weights = np.asarray(results.params, float)
    source = np.zeros(len(weights), int)  # the intercept, which never moves, may count as any column's
    if formula_of(results) is None:
        source[np.arange(len(weights)) != intercept_of(results)] = features.source
    else:
        for factors, span in terms_of(results):
            if len(factors) > 1 or not all(factor.plain for factor in factors):
                raise Opaque(f"the formula's term {':'.join(x.code for x in factors)} is not linear in one column")
            if factors:
                [position] = features.positions(factors[0].columns)
                if factors[0].levels is not None and features.numeric[position]:
                    raise Opaque(f"the formula's term {factors[0].code} takes a column of numbers for a category")
                source[span] = features.source[position]
    features = evolve(features, source=source, steps=(*features.steps, partial(matrix_of, results)))
    return linear_score(weights, 0.0, features)


ADAPTER = ModelAdapter(wrap=_wrap, priority=-1)
