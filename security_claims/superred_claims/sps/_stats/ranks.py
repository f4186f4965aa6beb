"""Risks from something that only ranks patients, as points do."""

from __future__ import annotations

import warnings

import numpy as np
from scipy.special import ndtri
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import SplineTransformer

from superred.typing import Array

_BINS = 500
_KNOTS = (-2.0, -0.7, 0.7, 2.0)  # of the ranks as normal scores
_WEAK_PENALTY = 100


def risks_by_rank(labels: Array, scores: Array, weights: Array, scored: Array) -> Array:
    """The risks (n,) of a smooth logistic fit of `labels` on the rank of `scores`. Rows not `scored` get the lowest."""
    risk = np.full(len(labels), np.average(labels, weights=weights))
    if np.ptp(labels[scored]) and np.ptp(scores[scored]):
        risk[scored] = _fitted(labels[scored], scores[scored], weights[scored])
        risk[~scored] = risk[scored].min()
    return risk


def _fitted(labels: Array, scores: Array, weights: Array) -> Array:
    value = np.unique(scores, return_inverse=True)[1]
    totals = np.bincount(value, weights)
    ranks = (np.cumsum(totals) - totals / 2) / totals.sum()
    used, bins = np.unique((ranks * _BINS).astype(int), return_inverse=True)
    bins = bins[value]
    splines = SplineTransformer(knots=np.array(_KNOTS)[:, None], degree=2, extrapolation="linear")
    terms = splines.fit_transform(ndtri((used[:, None] + 0.5) / _BINS).repeat(2, axis=0))
    counts = np.bincount(2 * bins + labels, weights, 2 * len(used))
    with warnings.catch_warnings(action="ignore"):  # scores that part the classes have no finite fit
        model = LogisticRegression(C=_WEAK_PENALTY, max_iter=500).fit(terms, np.tile([0, 1], len(used)), counts)
    return np.asarray(model.predict_proba(terms[::2])[:, 1][bins])
