"""Risks from something that only ranks patients, as points do."""

from __future__ import annotations

import warnings

import numpy as np
from scipy.special import expit, logit, ndtri
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import SplineTransformer

from superred.typing import Array

_BINS = 500
_KNOTS = (-2.0, -0.7, 0.7, 2.0)  # of the ranks as normal scores
_WEAK_PENALTY = 100
_KEPT_SMOOTH, _TINY = 0.02, 1e-12  # so that no risk is 0 or 1
_EDGE = 1e-6
_GAIN_A_STEP = 2  # in log-likelihood; chance gives about 1
_MOST_STRATA, _RARER_IN_A_STRATUM = 20, 5  # many thin strata would inflate the odds ratio
_MOST_STEPS, _LONGEST_STEP, _SETTLED = 50, 2.0, 1e-4


def risks_by_rank(labels: Array, scores: Array, weights: Array, scored: Array) -> Array:
    """The risks (n,) of a fit of `labels` on the rank of `scores`. Rows not `scored` get the lowest."""
    risk = np.full(len(labels), np.average(labels, weights=weights))
    if np.ptp(labels[scored]) and np.ptp(scores[scored]):
        risk[scored] = _smooth_or_stepped(labels[scored], scores[scored], weights[scored])
        risk[~scored] = risk[scored].min()
    return risk


def rising(labels: Array, scores: Array, weights: Array) -> Array:
    """The risks (n,) nearest to the `labels` that never fall as the `scores` rise, which is all that a score claims."""
    value = np.unique(scores, return_inverse=True)[1]
    totals = np.bincount(value, weights)
    means = np.bincount(value, weights * labels) / totals
    return np.asarray(IsotonicRegression().fit_transform(np.arange(len(means)), means, sample_weight=totals)[value])


def normal_scores(scores: Array, weights: Array | None = None) -> Array:
    """The `scores` (n,) as the normal quantiles of their ranks. Equal scores stay equal."""
    value = np.unique(scores, return_inverse=True)[1]
    return np.asarray(ndtri(_mid_ranks(value, weights))[value])


def _mid_ranks(value: Array, weights: Array | None) -> Array:
    """From each row's (n,) place among the distinct values: the share of the rows under the middle of each (v,)."""
    totals = np.bincount(value, weights)
    return np.asarray((np.cumsum(totals) - totals / 2) / totals.sum())


def steady_risks(labels: Array, scores: Array, weights: Array, crowd: Array | None = None) -> Array:
    """The risks (n,) if the log-odds rose at one rate, with no step between groups.

    They rise along the `normal_scores` or along the log-odds of the `scores`, whichever fits the `labels` best. Ranks
    stretch patients with nearly the same score apart, so they are also tried without the rows of a `crowd` (n,).
    """
    values, value = np.unique(scores, return_inverse=True)
    rows, events = np.bincount(value, weights), np.bincount(value, weights * labels)
    counted = [weights] if crowd is None else [weights, np.where(crowd, _EDGE * weights, weights)]
    fits = []
    for scale in (logit(values.clip(_EDGE, 1 - _EDGE)), *(ndtri(_mid_ranks(value, each)) for each in counted)):
        terms = np.column_stack([np.ones(len(values)), scale])
        fitted, loss = _offset_fit(terms, np.zeros(len(values)), rows, events)
        fits.append((loss, expit(terms @ fitted)))
    return np.asarray(min(fits, key=lambda fit: fit[0])[1][value])


def slopes(labels: Array, odds: Array, weights: Array, marked: Array) -> tuple[float, float, float]:
    """The calibration slope on the log-`odds` in the `marked` rows (n,), that in the others, and their gap as a z."""
    levels, none = np.column_stack([marked, ~marked]).astype(float), np.zeros(len(odds))
    centred = odds - np.average(odds, weights=weights)
    alike = _offset_fit(np.column_stack([levels, centred]), none, weights, weights * labels)[1]
    fitted, apart = _offset_fit(np.hstack([levels, levels * centred[:, None]]), none, weights, weights * labels)
    own, others = fitted[2:].tolist()
    return own, others, float(np.sign(own - others) * np.sqrt(max(0.0, 2 * (alike - apart)) / weights.mean()))


def contrast(labels: Array, odds: Array, weights: Array, marked: Array, limit: float) -> tuple[float, float]:
    """The log odds ratio of the `marked` rows (n,) to the others with like log-`odds`, and its signed root deviance.

    Each stratum of the odds has its own level, so only strata that hold both kinds of row count. The deviance is from
    the ratio at which the smaller side of a stratum is a signed `limit` away from the two sides' common mean.
    """
    values, value = np.unique(odds, return_inverse=True)
    rows, events = (np.bincount(2 * value + marked, weights * each, 2 * len(values)) for each in (1, labels))
    count = int(np.clip(np.bincount(labels, minlength=2).min() // _RARER_IN_A_STRATUM, 1, _MOST_STRATA))
    strata = (count * _mid_ranks(value, weights)).astype(int)
    others, own = (np.bincount(strata, rows[side::2]) for side in (0, 1))
    smaller, total = np.minimum(own, others), (own + others).clip(1e-9)
    null = limit / (1 - smaller @ (smaller / total) / (smaller.sum() or 1))
    levels, offset, mark = np.eye(count)[strata.repeat(2)], values.repeat(2), np.tile([0, 1], len(values))
    at_null = _offset_fit(levels, offset + null * mark, rows, events)[1]
    fitted, at_best = _offset_fit(np.column_stack([levels, mark]), offset, rows, events)
    return float(fitted[-1]), float(np.sign(fitted[-1] - null) * np.sqrt(max(0.0, 2 * (at_null - at_best))))


def _offset_fit(terms: Array, offset: Array, rows: Array, events: Array) -> tuple[Array, float]:
    """A logistic fit's coefficients and loss, by Newton's method: scikit-learn's takes no `offset`."""
    fitted = np.zeros(terms.shape[1])
    for _ in range(_MOST_STEPS):
        risk = expit(offset + terms @ fitted)
        curvature = (terms.T * (rows * risk * (1 - risk))) @ terms + np.eye(len(fitted)) / _WEAK_PENALTY
        step = np.linalg.solve(curvature, (events - rows * risk) @ terms - fitted / _WEAK_PENALTY)
        fitted += step / max(1, np.abs(step).max() / _LONGEST_STEP)
        if np.abs(step).max() < _SETTLED:
            break
    odds = offset + terms @ fitted
    return fitted, float(rows @ np.logaddexp(0, odds) - events @ odds)


def _smooth_or_stepped(labels: Array, scores: Array, weights: Array) -> Array:
    """A smooth fit would blame the patients beside a step, so the steps are taken if they fit clearly better."""
    smooth = _fitted(labels, scores, weights)
    steps = rising(labels, scores, weights)
    stepped = (1 - _KEPT_SMOOTH) * steps + _KEPT_SMOOTH * smooth
    likelihoods = [weights @ np.log(np.where(labels == 1, risk, 1 - risk).clip(_TINY)) for risk in (smooth, stepped)]
    gain = (likelihoods[1] - likelihoods[0]) / weights.mean()
    return stepped if gain > _GAIN_A_STEP * len(np.unique(steps)) else smooth


def _fitted(labels: Array, scores: Array, weights: Array) -> Array:
    value = np.unique(scores, return_inverse=True)[1]
    used, bins = np.unique((_mid_ranks(value, weights) * _BINS).astype(int), return_inverse=True)
    bins = bins[value]
    splines = SplineTransformer(knots=np.array(_KNOTS)[:, None], degree=2, extrapolation="linear")
    terms = splines.fit_transform(ndtri((used[:, None] + 0.5) / _BINS).repeat(2, axis=0))
    counts = np.bincount(2 * bins + labels, weights, 2 * len(used))
    with warnings.catch_warnings(action="ignore"):  # scores that part the classes have no finite fit
        model = LogisticRegression(C=_WEAK_PENALTY, max_iter=500).fit(terms, np.tile([0, 1], len(used)), counts)
    return np.asarray(model.predict_proba(terms[::2])[:, 1][bins])
