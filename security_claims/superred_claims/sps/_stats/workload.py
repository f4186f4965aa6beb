"""Models compared at an equal number of alerts."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from superred.typing import Array
from superred_claims.sps._stats.estimates import bootstrap, interval
from superred_claims.sps._stats.patients import patient_count


@frozen(eq=False)
class Ranking:
    """One model's order of the rows: `ranks` (n,) count from 0 at the highest risk, and tied rows share one."""

    ranks: Array
    weights: Array

    @classmethod
    def of(cls, risk: Array, weights: Array) -> Ranking:
        return cls(np.unique(-risk, return_inverse=True)[1], weights)

    def caught(self, labels: Array, alert_rate: float, drawn: Array | float = 1.0) -> float:
        """The share of events among that share of rows at the top.

        Rows that tie at the cut share the alerts that are left, which is the mean over all ways to break the tie.
        """
        weights = self.weights * drawn
        rows, events = (np.append(0, np.bincount(self.ranks, each).cumsum()) for each in (weights, weights * labels))
        return float(np.interp(alert_rate, rows / rows[-1], events / events[-1]))


@frozen
class AtEqualAlerts:
    """At the `alert_rate` of one model, its `own` sensitivity, the `other` model's, and the `interval` of the gain."""

    alert_rate: float
    own: float
    other: float
    interval: list[float]


def at_equal_alerts(
    labels: Array, patients: Array, alert: Array, weights: Array, other: Ranking, resamples: int, seed: int
) -> AtEqualAlerts:
    """One model raises an `alert` (n,) on rows with these `weights` (n,), and the `other` is given as many."""

    def figures(drawn: Array | float) -> tuple[float, float, float]:
        own = weights * drawn
        rate = float(np.average(alert, weights=own))
        return rate, float(np.average(alert, weights=own * labels)), other.caught(labels, rate, drawn)

    rate, own, theirs = figures(1.0)
    _, own_draws, their_draws = bootstrap(figures, patients, resamples, [seed, 0], labels).T
    # One more patient whom only the first catches, and one whom only the second does. Without them, a lead of two
    # patients to none would be in every draw.
    won, lost = np.random.default_rng([seed, 1]).standard_exponential((2, len(own_draws)))
    gains = their_draws - own_draws + (won - lost) / patient_count(patients[labels == 1])
    return AtEqualAlerts(rate, own, theirs, interval(gains.clip(-1, 1), theirs - own))
