"""What the model does for patients at its threshold."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import asdict, frozen

from superred import Task
from superred.stats import clustered
from superred.tabular.goals import Array
from superred_claims.sps._check import Evidence, Predictions, Setup
from superred_claims.sps._checks.attacks.worst_case import WorstCase
from superred_claims.sps._profile import setting
from superred_claims.sps._section import Figure, Finding, Section

_WANTED_SENSITIVITY = 0.8
_NO_MORE = 0.01  # a gain of this share over alerting for everyone is none


@frozen(kw_only=True)
class Use:
    """Shares of the events (`caught`), of the other patients (`false_alarms`) and of the alerts (`ppv`)."""

    threshold: float
    caught: float
    false_alarms: float
    ppv: float | None
    net_benefit: float
    net_benefit_of_alerting_all: float

    @classmethod
    def of(cls, labels: Array, alert: Array, threshold: float) -> Use:
        # Net benefit (Vickers and Elkin, 2006) weighs a false alarm by the odds of the threshold.
        event, price = labels == 1, threshold / max(1 - threshold, np.finfo(float).eps)
        return cls(
            threshold=threshold,
            caught=float(alert[event].mean()),
            false_alarms=float(alert[~event].mean()),
            ppv=float(event[alert].mean()) if alert.any() else None,
            net_benefit=float(np.mean(alert & event) - price * np.mean(alert & ~event)),
            net_benefit_of_alerting_all=float(event.mean() - price * np.mean(~event)),
        )


@frozen(kw_only=True)
class Alerts:
    name = "alerts"
    title = "Use at the threshold"
    findings = ("misses_events", "no_net_benefit")
    needs = ("evasion", "distance")

    most_missed: float = setting(0.5, "lower")

    def tasks(self, setup: Setup) -> list[Task]:
        return []

    def section(self, evidence: Evidence) -> Section:
        test, worst = evidence.test, WorstCase.of(evidence)
        alert, event = test.predicted == 1, test.labels == 1
        # A model with a rule of its own alerts from about the lowest risk at which it was seen to.
        use = Use.of(test.labels, alert, test.cut or float(test.risk[alert].min(initial=1)))
        bounds = clustered(alert[event].astype(float).tolist(), test.patients[event].tolist())
        assert bounds is not None
        true_alerts = worst.right & (worst.labels == 1)
        silenced, attacked = int(worst.reached(1).wrong[true_alerts].sum()), int(true_alerts.sum())
        # The sample gives the share that is silenced, and all rows the share caught, so that the two add up.
        left = use.caught * (1 - silenced / attacked) if attacked else None
        under_attack = "" if left is None else f"; under attack, {100 * left:.0f}"
        found = {"caught_interval": bounds, "caught_attacked": left, "silenced": silenced, "true_alerts": attacked}
        return Section(
            f"It alerts on {alert.mean():.0%} of patients; the attack silences {silenced} of {attacked} true alerts.",
            effect=(
                f"Of 100 patients with the event, it catches {100 * use.caught:.0f}{under_attack}. "
                f"Of 100 without, it raises a false alarm for {100 * use.false_alarms:.0f}."
            ),
            findings=self._findings(test, use, bounds),
            figures=[
                Figure("Events caught (sensitivity)", use.caught, ".1%", bounds),
                Figure("Events caught under attack", left, ".1%"),
                Figure("False alarms, among patients without the event", use.false_alarms, ".1%"),
                Figure("Alerts that are right (positive predictive value)", use.ppv, ".1%"),
                Figure("Net benefit: true alerts less weighted false ones, per patient", use.net_benefit),
                Figure("Net benefit of alerting for everyone", use.net_benefit_of_alerting_all),
            ],
            details={"alerts": asdict(use) | found},
        )

    def _findings(self, test: Predictions, use: Use, caught: tuple[float, float]) -> Iterator[Finding]:
        if 1 - caught[1] > self.most_missed:
            yield Finding(
                "misses_events",
                "severe",
                f"At a threshold of {use.threshold:.3g} the model misses {100 * (1 - use.caught):.0f} of 100 patients "
                f"with the event (95% interval {100 * (1 - caught[1]):.0f} to {100 * (1 - caught[0]):.0f}), with no "
                f"attack. {_better_threshold(test)}",
            )
        if use.net_benefit <= (1 + _NO_MORE) * max(0.0, use.net_benefit_of_alerting_all):
            rival = "everyone" if use.net_benefit_of_alerting_all > 0 else "no one"
            yield Finding(
                "no_net_benefit",
                "warning",
                f"At a threshold of {use.threshold:.3g}, net benefit is {use.net_benefit:.3f}: patients would do "
                f"about as well with an alert for {rival}. Check the calibration, and that this is the threshold "
                "used in care.",
            )


def threshold_to_catch(risks_of_events: Array) -> float | None:
    """The threshold that catches 80% of these events; `None` if only alerting for everyone would."""
    exact = float(np.quantile(risks_of_events, 1 - _WANTED_SENSITIVITY, method="lower"))
    if exact <= 0:
        return None
    step = 10 ** (np.floor(np.log10(exact)) - 1)
    return float(f"{np.floor(exact / step) * step:.2g}")  # down to two digits, so that it still catches as many


def _better_threshold(test: Predictions) -> str:
    threshold = threshold_to_catch(test.risk[test.labels == 1])
    if threshold is None:
        return f"No threshold catches {_WANTED_SENSITIVITY:.0%} of them short of alerting for everyone; retrain it."
    other = Use.of(test.labels, test.risk >= threshold, threshold)
    return (
        f"--threshold {threshold:g} would catch {other.caught:.0%} of them, with false alarms for "
        f"{other.false_alarms:.0%} of the others. Audit at the threshold that will be used in care."
    )
