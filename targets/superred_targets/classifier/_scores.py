"""A linear score in terms of the table's columns, and the links from a score to a risk."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from attrs import evolve
from scipy.special import expit, ndtr

from superred.tabular.internals import Linear, Member, Score, Stage
from superred.typing import Array
from superred_targets.classifier._features import Features, Opaque

SINGLE, DOUBLE = 2.4e-7, 4.5e-16
"""How far a few operations can take a probability, in each precision."""


def linear_score(weights: Array, intercept: float, features: Features) -> Linear:
    """Describe a linear model for the exact attack.

    Args:
        weights: One for each feature (f,), in the dtype that the model keeps them in, which tells how it rounds.
        intercept: The score at zero.
        features: What the model gets for the table's columns, as `Adapted.internals` is given it.

    Returns:
        The same score, on the table's own columns.

    Raises:
        Opaque: If a step before the model is not a straight line.
    """
    if features.curved:
        raise Opaque("superred cannot read a linear model behind a transformation that is not a straight line")
    given, weights = weights.dtype, weights.astype(float)
    by_column = partial(np.bincount, features.source, minlength=len(features.counts))
    far = 2.0**40  # so far out that a scaler's offset costs the slope no digits
    at_zero, at_far = features(features.base + far * np.outer([0, 1], ~features.columns.categorical))
    levels = np.array([by_column(weights * (values - at_zero)) for values in features.of_levels()])
    single = any(dtype.kind == "f" and dtype.itemsize < 8 for dtype in [*features.dtypes, given])
    single |= getattr(features.table(features.base), "dtype", None) == np.float32
    return Linear(
        bias=intercept + float(weights @ at_zero),
        weights=by_column(weights * (at_far - at_zero)) / far,
        missing=by_column(weights * (features.of_gaps()[0] - at_zero)),
        levels={int(column): levels[:, column] for column in np.flatnonzero(features.counts)},
        precision=(len(weights) + 8) * (6e-8 if single else 1e-14),
        bulk=abs(intercept) + float(np.abs(weights * at_zero).sum()),
    )


def in_single(score: Score) -> bool:
    """Whether `score` is linear, and is computed in single precision."""
    return isinstance(score, Linear) and score.precision > 1e-9


def logistic(score: Score, event: int, *, single: bool = False) -> Member:
    """The risk of the class `event`, where `score` is the log-odds of class 1. `single` is for float32 results."""
    return for_class(Member(score, (sigmoid(1, 0, SINGLE if single or in_single(score) else DOUBLE),)), event)


def _cloglog(score: Array) -> Array:
    """The risk whose complementary log-log is `score`."""
    with np.errstate(over="ignore"):
        return np.asarray(-np.expm1(-np.exp(score)))


LINKS: dict[str, Callable[[Array], Array]] = {"logit": expit, "probit": ndtr, "cloglog": _cloglog}
"""From a generalised linear model's score to its risk, by the name of its link."""


def sigmoid(slope: float, offset: float, error: float) -> Stage:
    return Stage(lambda score: expit(slope * score + offset), error, rising=slope >= 0)


def for_class(member: Member, which: int) -> Member:
    """`member`, which gives the second class's probability, for the class `which`."""
    if which == 1:
        return member
    return evolve(member, link=(*member.link, Stage(lambda risk: 1 - risk, member.link[-1].error, rising=False)))
