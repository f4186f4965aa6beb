"""Calibration beyond what sampling noise explains."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen
from scipy.optimize import brentq, minimize
from scipy.special import expit
from scipy.stats import norm

from superred import Task
from superred.command import span
from superred.typing import Array
from superred_claims.sps import Cohort, Component, Evidence, Figure, Finding, Plot, Section, Series, Setup, setting
from superred_claims.sps.toolkit import (
    BINS,
    HELPS_PATIENTS,
    POSITIVE,
    Outcomes,
    bin_of,
    design_effects,
    ece_component,
    is_small,
    log_loss,
    observed_over_expected,
    patient_count,
    share_interval,
    standard_error,
)
from superred_optimizers.tabular import log_odds

_EDGE = 1e-6
_LEVEL = 0.05
_ALL_OR_NOTHING = "every risk is 0 or 1"
_TO_RAISE_IT = "Recalibration on recent patients would bring the stated risks nearer to the observed ones."
_SOME_MORE, _EVENTS_STEP = 1.2, 10
_NARROW_BINS = 50_000
_SMOOTHING_BINS, _SMOOTHED_POINTS, _BANDWIDTH = 200, 30, 0.15


@frozen(kw_only=True)
class Calibration:
    name = "calibration"
    title = "Calibration"
    question = HELPS_PATIENTS
    component = "ece"
    requires = ("probability",)
    findings = ("miscalibrated",)

    widest_ratio: float = setting(1.25, "lower", POSITIVE)
    """Observed over expected events may lie between the inverse of this and this."""
    widest_slope: float = setting(2.0, "lower", POSITIVE)
    blocking_ratio: float = setting(1.3, "lower", POSITIVE)
    blocking_slope: float = setting(0.6, "higher", POSITIVE)
    """Beyond these two it is enough that the interval leaves out 1."""
    settled_ratio: float = setting(1.5, "lower", POSITIVE)
    settled_slope: float = setting(0.5, "higher")
    """A pass needs the whole interval within these two."""

    def tasks(self, setup: Setup) -> list[Task]:
        return []

    def section(self, evidence: Evidence) -> Section:
        evidence = evidence.where_scored()
        labels, risk, weights = evidence.test.labels, evidence.test.risk, evidence.test.weights
        patients = evidence.test.patients
        observed, expected = round(float(weights @ labels)), float(weights @ risk)
        found = figures(evidence.test, None if evidence.test.is_long else evidence.profile.seed)
        ratio, *ratio_bounds = observed_over_expected(
            labels, risk, patients, weights=weights, wilson_end=evidence.test.wilson_end
        )
        found["observed_over_expected"], found["observed_over_expected_interval"] = ratio, ratio_bounds
        errors = np.abs(evidence.bootstrap_shares(bin_of(risk), BINS, labels - risk)).sum(axis=1)
        # Resampling adds a second helping of noise to an ECE, so the draws are centred on the observed one.
        excesses = errors - np.median(errors) + found["ece"] - found["ece_noise"]
        draws = np.array([ece_component(max(0, excess)) for excess in excesses])
        undefined = {name: f"undefined: {reason}" for name, reason in found["undefined"].items()}
        findings = list(self._findings(found, observed, expected))
        found["smoothed"] = _smoothed(labels, risk, weights) if found["slope"] is not None else []
        unknown = "the unread charts" if evidence.test.partly_reviewed else "censoring"
        return Section(
            f"The model expects {expected:,.0f} events among the test rows, and there were {observed:,}"
            + (f", allowing for {unknown}." if evidence.test.censored else "."),
            findings=findings,
            unsettled=None if findings else self._unsettled(found, patient_count(patients[labels == 1])),
            figures=[
                Figure("Observed over expected events (ideal 1)", ratio, ".2f", ratio_bounds),
                Figure(
                    "Slope (ideal 1; lower is overconfident)",
                    undefined.get("slope", found["slope"]),
                    ".2f",
                    found["slope_interval"],
                ),
                Figure(
                    "Intercept (ideal 0; lower overstates risk)", undefined.get("intercept", found["intercept"]), ".2f"
                ),
                Figure("Expected calibration error (ECE), in 10 bins", found["ece"], ".4f"),
                Figure("The ECE that exact risks would get on this many rows", found["ece_noise"], ".4f"),
                Figure("The excess, which is scored", found["ece_excess"], ".4f"),
                Figure("Brier score", found["brier"], ".4f"),
            ],
            plots=[_reliability_plot(found)],
            details={"calibration": found},
            component=Component(ece_component(found["ece_excess"]), draws, _TO_RAISE_IT),
        )

    def _findings(self, found: Mapping[str, Any], observed: int, expected: float) -> Iterator[Finding]:
        faults = {}  # by its sentence, whether it is severe
        ratio, bounds = found["observed_over_expected"], found["observed_over_expected_interval"]
        is_sure = _outside(bounds, self.widest_ratio)
        if is_sure or (_outside([ratio, ratio], self.blocking_ratio) and _outside(bounds, 1)):
            said = (
                f"The model {'understates' if ratio > 1 else 'overstates'} risk: it expects {expected:,.1f} events "
                f"where there were {observed:,} (ratio {ratio:.2f}, 95% interval {span(bounds, '.2f')})."
            )
            faults[said] = is_sure
        slope, bounds = found["slope"], found["slope_interval"]
        is_sure = bool(bounds) and _outside(bounds, self.widest_slope)
        if is_sure or (bounds and _outside([slope, slope], 1 / self.blocking_slope) and _outside(bounds, 1)):
            said = (
                f"Its risks are too {'extreme' if slope < 1 else 'timid'}: the calibration slope is {slope:.2f} "
                f"(95% interval {span(bounds, '.2f')}), where 1 is right."
            )
            faults[said] = is_sure
        if found["undefined"].get("slope") == _ALL_OR_NOTHING:
            faults["Every risk is 0 or 1, which tells each patient that the outcome is certain."] = found["brier"] > 0
        if faults:
            advice = (
                "Patients and clinicians would be told wrong risks. Class weights, resampling and overfitting are the "
                "usual causes. Recalibrate it on recent patients, as `superred harden` does for a model of a table."
            )
            severity: Any = "severe" if any(faults.values()) else "warning"
            yield Finding("miscalibrated", severity, " ".join([*faults, advice]), blocks=True, rules_out=True)

    def _unsettled(self, found: Mapping[str, Any], events: int) -> str | None:
        doubts = {}  # by its clause, how many times the events would settle it
        bounds, limit = found["observed_over_expected_interval"], np.log(self.settled_ratio)
        if np.abs(np.log(bounds)).max() > limit:
            said = f"observed over expected events may be anywhere from {span(bounds, '.2f')}"
            doubts[said] = _times_the_events(np.ptp(np.log(bounds)) / 2, limit - abs(np.log(bounds).mean()), limit)
        bounds, limit = found["slope_interval"], self.settled_slope
        if bounds and bounds[0] < limit:
            said = f"the slope may be as low as {bounds[0]:.2f}"
            doubts[said] = _times_the_events(np.ptp(bounds) / 2, found["slope"] - limit, 1 - limit)
        if not doubts:
            return None
        needed = _EVENTS_STEP * math.ceil(events * max(doubts.values()) / _EVENTS_STEP)
        return (
            f"With {events:,} events, calibration is not shown to be sound: {' and '.join(doubts)}. "
            f"About {needed:,} test events would settle it."
        )


def _times_the_events(margin: float, room: float, room_if_ideal: float) -> float:
    """How many times the events would shrink an interval's `margin` to the `room` between its estimate and the limit.

    An estimate at or near the limit would need events without end, so it is taken to move a little toward the ideal.
    """
    return max(_SOME_MORE, (margin / max(room, room_if_ideal / 3, _EDGE)) ** 2)


def _outside(bounds: Sequence[float], widest: float) -> bool:
    return bounds[0] > widest or bounds[1] < 1 / widest


def fitted_slope(
    labels: Array, risk: Array, patients: Array, weights: Array, is_sample: bool = False
) -> tuple[float, list[float]]:
    """The calibration slope, and Wald's interval for it.

    That has the larger of the fit's own error and the sandwich's, which allows for misfit. Both are by patient.
    """
    odds = log_odds(risk)
    slope, fitted = _recalibration(labels, odds, weights)
    variances = weights * fitted * (1 - fitted)
    centred = odds - np.average(odds, weights=variances)
    information = variances @ centred**2
    influence = weights * (labels - fitted) * centred / information
    sandwich = standard_error(influence, patients, labels)
    growth = max(1, sandwich / np.linalg.norm(influence))  # from rows to patients
    own = 1 / np.sqrt(information)
    if is_sample:  # a chart that was read for many is one observation
        own = np.sqrt((weights * variances) @ centred**2) / information
    margin = norm.isf(_LEVEL / 2) * max(sandwich, growth * own)
    return slope, [float(slope - margin), float(slope + margin)]


def _reliability_plot(found: Mapping[str, Any]) -> Plot:
    dots = [(point["risk"], point["event_rate"], *point["interval"]) for point in found["curve"]]
    top = max(max(dot) for dot in dots)
    caption = (
        "Reliability: by tenths of the patients with 95% intervals, and smoothed. On the dotted line the risk is right."
    )
    return Plot(
        caption,
        [Series([(0, 0), (top, top)], "guide"), Series(dots, "dots"), Series(found["smoothed"], "curve")],
        "Stated risk",
        "Observed rate",
        percent=True,
    )


def _smoothed(labels: Array, risk: Array, weights: Array) -> list[list[float]]:
    """Points (stated risk, observed rate) of a local linear regression, as loess, over narrow bins of the risks."""
    bins = np.searchsorted(np.quantile(risk, np.arange(1, _SMOOTHING_BINS) / _SMOOTHING_BINS), risk)
    sizes, risks, events = (np.bincount(bins, weights * each) for each in (1, risk, labels))
    sizes, stated, rates = sizes[sizes > 0], risks[sizes > 0] / sizes[sizes > 0], events[sizes > 0] / sizes[sizes > 0]
    ranks, points = (np.cumsum(sizes) - sizes / 2) / sizes.sum(), []
    for place in np.unique(np.linspace(0, len(sizes) - 1, _SMOOTHED_POINTS).astype(int)):
        near = sizes * np.exp(-(((ranks - ranks[place]) / _BANDWIDTH) ** 2) / 2)
        design = np.column_stack([np.ones(len(near)), stated - stated[place]]) * np.sqrt(near)[:, None]
        rate = np.linalg.lstsq(design, rates * np.sqrt(near))[0][0]
        points.append([float(stated[place]), float(np.clip(rate, 0, 1))])
    return points


def _noise_ece(test: Cohort, seed: int | None) -> float:
    """The mean ECE that these risks would get if they were exactly right.

    Outcomes are drawn row by row; without a `seed`, each bin's gap is taken to be normal, as it is in a long table.
    The gap then grows by as much as a patient's rows are seen to err together.
    """
    risk, weights, bins = test.risk, test.weights, bin_of(test.risk)
    if seed is None:
        gaps = np.sqrt(2 / np.pi * np.bincount(bins, weights**2 * risk * (1 - risk)))
    else:
        rng, draws = np.random.default_rng(seed), int(np.clip(10_000_000 // len(risk), 100, 4000))
        drawn = [np.bincount(bins, ((rng.random(len(risk)) < risk) - risk) * weights) for _ in range(draws)]
        gaps = np.abs(drawn).mean(axis=0)
    growth = np.sqrt(design_effects(test.labels - risk, test.patients, bins))
    return float(gaps @ growth / weights.sum())


def figures(test: Cohort, seed: int | None) -> dict[str, Any]:
    """A figure that these risks do not define is `None`, with the reason under `undefined`."""
    labels, risk, weights, patients = test.labels, test.risk, test.weights, test.patients
    error = float(np.abs(np.bincount(bin_of(risk), (labels - risk) * weights)).sum() / weights.sum())
    noise, undefined = _noise_ece(test, seed), _undefined(labels, risk)
    slope = slope_bounds = None
    if "slope" not in undefined:
        unrounded = Outcomes(labels, risk, weights, patients).unrounded().risk if test.allows_for_rounding else risk
        slope, slope_bounds = fitted_slope(labels, unrounded, patients, weights, test.partly_reviewed)
    return {
        "ece": error,
        "ece_noise": noise,
        "ece_excess": max(0.0, error - noise),
        "brier": float(np.average((risk - labels) ** 2, weights=weights)),
        "slope": slope,
        "slope_interval": slope_bounds,
        "intercept": None if "intercept" in undefined else _intercept(*_pooled(labels, log_odds(risk), weights)),
        "undefined": undefined,
        "clipped_risks": int(((risk < _EDGE) | (risk > 1 - _EDGE)).sum()),
        "curve": _curve(labels, risk, weights, patients),
    }


def _undefined(labels: Array, risk: Array) -> dict[str, str]:
    """By each figure that has no value, the reason."""
    if np.isin(risk, (0, 1)).all():
        return dict.fromkeys(("slope", "intercept"), _ALL_OR_NOTHING)
    odds = log_odds(risk)
    if np.ptp(odds) < 1e-9:
        return {"slope": "every row has the same risk"}
    events, others = odds[labels == 1], odds[labels == 0]
    if events.min() >= others.max() or events.max() <= others.min():
        return {"slope": "the risks separate the classes, so the fit has no finite solution"}
    return {}


def _recalibration(labels: Array, odds: Array, weights: Array) -> tuple[float, Array]:
    """The coefficient of the log-odds in an unpenalised logistic fit, and that fit's risks (n,)."""
    middle, spread = odds.mean(), odds.std()
    labels, pooled_odds, weights = _pooled(labels, odds, weights)
    design = np.column_stack([np.ones(len(labels)), (pooled_odds - middle) / spread])

    def loss(coefficients: Array) -> tuple[float, Array]:
        fitted = design @ coefficients
        gradient = (weights * (expit(fitted) - labels)) @ design / weights.sum()
        return log_loss(labels, fitted, weights), gradient

    intercept, slope = minimize(loss, np.zeros(2), jac=True, tol=1e-10).x / [1, spread]
    return float(slope), expit(intercept + slope * (odds - middle))


def _pooled(labels: Array, odds: Array, weights: Array) -> tuple[Array, Array, Array]:
    """A long table's rows in bins of the log-odds, so narrow that a fit moves only in about its eighth digit."""
    if len(odds) <= 2 * _NARROW_BINS:
        return labels, odds, weights
    bins = ((odds - odds.min()) * (_NARROW_BINS / max(np.ptp(odds), _EDGE))).astype(int)
    cells = 2 * bins + labels
    sizes, sums = np.bincount(cells, weights), np.bincount(cells, weights * odds)
    filled = np.flatnonzero(sizes)
    return filled % 2, sums[filled] / sizes[filled], sizes[filled]


def _intercept(labels: Array, odds: Array, weights: Array) -> float:
    """The shift of the log-odds at which the expected events equal the observed ones."""
    return float(brentq(lambda shift: (expit(odds + shift) - labels) @ weights, -60, 60))


def _tenths(risk: Array, patients: Array) -> list[Array]:
    """Marks (n,) on each tenth of the rows. One that a few long stays fill joins its neighbour."""
    bins = np.searchsorted(np.quantile(risk, np.arange(1, BINS) / BINS), risk)
    tenths = [bins == number for number in np.flatnonzero(np.bincount(bins))]
    if patient_count(patients) == len(patients):
        return tenths
    joined = tenths[:1]
    for inside in tenths[1:]:
        if is_small(patient_count(patients[joined[-1]]), patient_count(patients[inside])):
            joined[-1] = joined[-1] | inside
        else:
            joined.append(inside)
    return joined


def _curve(labels: Array, risk: Array, weights: Array, patients: Array) -> list[dict[str, Any]]:
    """In tenths: bins of equal width would put nearly all of a rare outcome's rows in the first."""
    points = []
    for inside in _tenths(risk, patients):
        rows = np.flatnonzero(inside)
        events, own_weights = labels[rows], weights[rows]
        points.append(
            {
                "risk": float(np.average(risk[rows], weights=own_weights)),
                "event_rate": float(np.average(events, weights=own_weights)),
                "interval": list(share_interval(events, own_weights, patients[rows])),
                "rows": len(rows),
            }
        )
    return points
