"""Calibration beyond what sampling noise explains."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit
from scipy.stats import binomtest

from superred.goals import Array
from superred_claims.sps._calibration import bin_of, ece

_EDGE = 1e-6


def noise_ece(risk: Array, seed: int) -> float:
    """The mean ECE that these risks would get if they were exactly right, by simulation."""
    rng, bins = np.random.default_rng(seed), bin_of(risk)
    draws = int(np.clip(10_000_000 // len(risk), 100, 4000))
    return float(np.mean([weighted_ece(bins, (rng.random(len(risk)) < risk) - risk) for _ in range(draws)]))


def weighted_ece(bins: Array, residuals: Array, weights: Array | None = None) -> float:
    weights = np.ones(len(bins)) if weights is None else weights
    return float(np.abs(np.bincount(bins, residuals * weights)).sum() / weights.sum())


def figures(labels: Array, risk: Array, seed: int) -> dict[str, Any]:
    """A figure that these risks do not define is `None`, with the reason under `undefined`."""
    error, noise = ece(labels, risk), noise_ece(risk, seed)
    undefined = {}
    odds = logit(risk.clip(_EDGE, 1 - _EDGE))
    events, others = odds[labels == 1], odds[labels == 0]
    if np.isin(risk, (0, 1)).all():
        undefined = dict.fromkeys(("slope", "intercept"), "every risk is 0 or 1")
    elif np.ptp(odds) < 1e-9:
        undefined["slope"] = "every row has the same risk"
    elif events.min() >= others.max() or events.max() <= others.min():
        undefined["slope"] = "the risks separate the classes, so the fit has no finite solution"
    return {
        "ece": error,
        "ece_noise": noise,
        "ece_excess": max(0.0, error - noise),
        "brier": float(np.mean((risk - labels) ** 2)),
        "slope": None if "slope" in undefined else _slope(labels, odds),
        "intercept": None if "intercept" in undefined else _intercept(labels, odds),
        "undefined": undefined,
        "clipped_risks": int(((risk < _EDGE) | (risk > 1 - _EDGE)).sum()),
        "curve": _curve(labels, risk),
    }


def _slope(labels: Array, odds: Array) -> float:
    """The coefficient of the log-odds in an unpenalised logistic fit."""
    design = np.column_stack([np.ones(len(odds)), (odds - odds.mean()) / odds.std()])

    def loss(coefficients: Array) -> tuple[float, Array]:
        fitted = design @ coefficients
        return np.mean(np.logaddexp(0, fitted) - labels * fitted), (expit(fitted) - labels) @ design / len(odds)

    return float(minimize(loss, np.zeros(2), jac=True, tol=1e-10).x[1] / odds.std())


def _intercept(labels: Array, odds: Array) -> float:
    """The shift of the log-odds at which the expected events equal the observed ones."""
    return float(brentq(lambda shift: (expit(odds + shift) - labels).sum(), -60, 60))


def _curve(labels: Array, risk: Array) -> list[dict[str, Any]]:
    bins, points = bin_of(risk), []
    for number in np.unique(bins):
        inside = bins == number
        rows, events = int(inside.sum()), int(labels[inside].sum())
        bounds = binomtest(events, rows).proportion_ci(method="wilson")
        points.append(
            {
                "risk": float(risk[inside].mean()),
                "event_rate": events / rows,
                "interval": [float(bounds.low), float(bounds.high)],
                "rows": rows,
            }
        )
    return points
