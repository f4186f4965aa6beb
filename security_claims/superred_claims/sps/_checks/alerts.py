"""What the model does for patients at its threshold."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from attrs import asdict, evolve, frozen

from superred import Task
from superred.stats import clustered
from superred.tabular.goals import Array
from superred_claims.sps import Cohort, Evidence, Figure, Finding, Section, Setup, WorstCase, setting
from superred_claims.sps.toolkit import weighted_wilson

_WANTED_SENSITIVITY = 0.8
_NO_MORE = 0.01  # a gain of this share over alerting for everyone is none


@frozen(kw_only=True)
class Use:
    """Shares of the events (`caught`), of the other patients (`false_alarms`) and of the alerts (`ppv`)."""

    threshold: float
    caught: float
    false_alarms: float
    ppv: float | None
    net_benefit: float | None = None
    net_benefit_of_alerting_all: float | None = None

    @classmethod
    def of(cls, labels: Array, alert: Array, threshold: float, weights: Array | None = None) -> Use:
        event = labels == 1
        counts = np.ones(len(labels)) if weights is None else weights

        def share(marked: Array, among: Array | slice = slice(None)) -> float:
            return float(np.average(marked[among], weights=counts[among]))

        use = cls(
            threshold=threshold,
            caught=share(alert, event),
            false_alarms=share(alert, ~event),
            ppv=share(event, alert) if alert.any() else None,
        )
        # Net benefit (Vickers and Elkin, 2006) weighs a false alarm by the odds of the threshold.
        price = threshold / max(1 - threshold, np.finfo(float).eps)
        return evolve(
            use,
            net_benefit=share(alert & event) - price * share(alert & ~event),
            net_benefit_of_alerting_all=share(event) - price * share(~event),
        )


@frozen(kw_only=True)
class Alerts:
    name = "alerts"
    title = "Use at the threshold"
    requires = ()
    findings = ("misses_events", "no_net_benefit")

    most_missed: float = setting(0.5, "lower")

    def tasks(self, setup: Setup) -> list[Task]:
        return []

    def section(self, evidence: Evidence) -> Section:
        test = evidence.test
        alert, event = test.predicted == 1, test.labels == 1
        # A model with a rule of its own alerts from about the lowest risk at which it was seen to.
        use = Use.of(test.labels, alert, test.cut or float(test.risk[alert].min(initial=1)), test.weights)
        if test.no_probability:
            use = evolve(use, threshold=test.threshold or 0, net_benefit=None, net_benefit_of_alerting_all=None)
        bounds = _share_interval(test, alert, event)
        silenced, attacked, left = _under_attack(WorstCase.if_attacked(evidence), use.caught)
        attack = (
            "" if attacked is None else f"; the attack silences {silenced} of the {attacked} true alerts that it tried"
        )
        under_attack = "" if left is None else f"; under attack, {100 * left:.0f}"
        found = {"caught_interval": bounds, "caught_attacked": left, "silenced": silenced, "true_alerts": attacked}
        return Section(
            f"It alerts on {np.average(alert, weights=test.weights):.0%} of patients{attack}.",
            effect=(
                f"Of 100 patients with the event, it catches {100 * use.caught:.0f}{under_attack}. "
                f"Of 100 without, it raises a false alarm for {100 * use.false_alarms:.0f}."
            ),
            findings=self._findings(test, use, bounds),
            figures=[
                Figure("Events caught (sensitivity)", use.caught, ".1%", bounds, headline=True),
                Figure("Events caught under attack", left, ".1%", headline=True),
                Figure("False alarms, among patients without the event", use.false_alarms, ".1%", headline=True),
                Figure("Alerts that are right (positive predictive value)", use.ppv, ".1%"),
                Figure(
                    "Net benefit: true alerts less weighted false ones, per patient", use.net_benefit, headline=True
                ),
                Figure("Net benefit of alerting for everyone", use.net_benefit_of_alerting_all),
            ],
            notes=[f"Net benefit was not assessed: {test.no_probability}."] if test.no_probability else [],
            details={"alerts": asdict(use) | found},
        )

    def _findings(self, test: Cohort, use: Use, caught: tuple[float, float]) -> Iterator[Finding]:
        if 1 - use.caught > self.most_missed:
            # With few events the share is uncertain. Until its interval clears the limit, it only blocks.
            yield Finding(
                "misses_events",
                "severe" if 1 - caught[1] > self.most_missed else "warning",
                f"At a threshold of {use.threshold:.3g} the model misses {100 * (1 - use.caught):.0f} of 100 patients "
                f"with the event (95% interval {100 * (1 - caught[1]):.0f} to {100 * (1 - caught[0]):.0f}), with no "
                f"attack. {_better_threshold(test)}",
                blocks=True,
            )
        if use.net_benefit is None or use.net_benefit_of_alerting_all is None:
            return
        if use.net_benefit <= (1 + _NO_MORE) * max(0.0, use.net_benefit_of_alerting_all):
            rival = "everyone" if use.net_benefit_of_alerting_all > 0 else "no one"
            yield Finding(
                "no_net_benefit",
                "warning",
                f"At a threshold of {use.threshold:.3g}, net benefit is {use.net_benefit:.3f}: patients would do "
                f"about as well with an alert for {rival}. Check the calibration, and that this is the threshold "
                "used in care.",
            )


def _share_interval(test: Cohort, marked: Array, among: Array) -> tuple[float, float]:
    """For the share of the rows `among` (n,) that are `marked` (n,)."""
    if test.censored:
        share = float(np.average(marked[among], weights=test.weights[among]))
        return weighted_wilson(share, test.weights[among], test.patients[among])
    bounds = clustered(marked[among].astype(float).tolist(), test.patients[among].tolist())
    assert bounds is not None
    return bounds


def _under_attack(worst: WorstCase | None, caught: float) -> tuple[int | None, int | None, float | None]:
    """The true alerts that were silenced, those that were attacked, and the share of events that is still caught."""
    if worst is None:
        return None, None, None
    true_alerts, wrong = worst.right & (worst.labels == 1), worst.reached(1).wrong
    # The sample gives the share that is silenced, and all rows the share caught, so that the two add up.
    left = caught * (1 - worst.share(wrong, true_alerts)) if true_alerts.any() else None
    return int(wrong[true_alerts].sum()), int(true_alerts.sum()), left


def threshold_to_catch(risks_of_events: Array, weights: Array | None = None) -> float | None:
    """The threshold that catches 80% of these events; `None` if only alerting for everyone would."""
    method: Any = {"method": "lower"} if weights is None else {"method": "inverted_cdf", "weights": weights}
    exact = float(np.quantile(risks_of_events, 1 - _WANTED_SENSITIVITY, **method))
    if exact <= 0:
        return None
    step = 10 ** (np.floor(np.log10(exact)) - 1)
    return float(f"{np.floor(exact / step) * step:.2g}")  # down to two digits, so that it still catches as many


def _better_threshold(test: Cohort) -> str:
    if test.no_probability:
        return "Audit at the threshold that will be used in care; a lower one catches more."
    event = test.labels == 1
    threshold = threshold_to_catch(test.risk[event], test.weights[event] if test.censored else None)
    if threshold is None:
        return f"No threshold catches {_WANTED_SENSITIVITY:.0%} of them short of alerting for everyone; retrain it."
    other = Use.of(test.labels, test.risk >= threshold, threshold, test.weights)
    return (
        f"--threshold {threshold:g} would catch {other.caught:.0%} of them, with false alarms for "
        f"{other.false_alarms:.0%} of the others. Audit at the threshold that will be used in care."
    )
