"""What the model does for patients at its threshold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import asdict, evolve, frozen

from superred import Task
from superred.command import span
from superred_claims.sps import Cohort, Evidence, Figure, Finding, Section, Setup, WorstCase, setting
from superred_claims.sps._checks.cohort.alerts import curves
from superred_claims.sps._checks.cohort.alerts.roc import roc_curve, roc_plots
from superred_claims.sps._checks.cohort.alerts.shares import alerted, cases_of, share_of
from superred_claims.sps._checks.cohort.subgroups.tables import who_table
from superred_claims.sps.toolkit import (
    HELPS_PATIENTS,
    Use,
    interval,
    net_benefit,
    patient_count,
    threshold_to_catch,
)

_NO_MORE = 0.01  # a gain of this share over alerting for everyone is none
_NEARLY_ALL = 0.8
_BENEFIT = "Net benefit: true alerts less weighted false ones, per patient"
_BENEFIT_OF_ALL = "Net benefit of alerting for everyone"
_STATE_IT = "No threshold was given, so this one is the model's default. Audit with --threshold, as it is used in care."


@frozen(kw_only=True)
class Alerts:
    name = "alerts"
    title = "Use at the threshold"
    question = HELPS_PATIENTS
    requires = ()
    findings = ("misses_events", "no_net_benefit")

    most_missed: float = setting(0.5, "lower")

    def tasks(self, setup: Setup) -> list[Task]:
        return []

    def section(self, evidence: Evidence) -> Section:
        test = evidence.test
        cases = cases_of(test)
        alert, event = test.predicted == 1, test.labels == 1
        # A model with a rule of its own alerts from about the lowest risk at which it was seen to.
        use = Use.of(test.labels, alert, test.cut or float(test.risk[alert].min(initial=1)), test.weights)
        thresholds = curves.thresholds_shown(test, use.threshold)
        if test.no_probability:
            use = evolve(use, threshold=test.threshold or 0, net_benefit=None, net_benefit_of_alerting_all=None)
        caught, cleared = (
            alerted("Events caught (sensitivity)", test, event),
            share_of("", test, ~event, ~alert),
        )
        right = share_of("Alerts that are right (positive predictive value)", test, event, alert)
        load = alerted("", test, np.ones(len(alert), bool))
        roc = roc_curve(test, thresholds)
        assert caught.interval is not None
        silenced, attacked, left = _under_attack(WorstCase.if_attacked(evidence), use.caught)
        attack = f"; the attack silences {silenced} of the {attacked} true alerts that it tried" if attacked else ""
        found = {
            **asdict(use),
            "caught_interval": caught.interval,
            "caught_attacked": left,
            "silenced": silenced,
            "true_alerts": attacked,
            "ppv_interval": right.interval,
            "npv": cleared.value,
            "npv_interval": cleared.interval,
            "counted": cases,
            "alert_rate": load.value,
            "alert_rate_interval": load.interval,
            "roc": roc,
        }
        section = Section(
            f"It alerts on {load.value:.0%} of {cases}{attack}.",
            effect=_effect(test, cases, use, left),
            findings=self._misses(test, cases, use, caught.interval),
            unsettled=self._too_few_reviewed(test, use, caught.interval),
            figures=[
                evolve(caught, headline=True),
                Figure("Events caught under attack", left, ".1%", headline=True),
                evolve(alerted("False alarms, among patients without the event", test, ~event), headline=True),
                right,
                evolve(cleared, title="No alert, and no event (negative predictive value)"),
            ],
            plots=roc_plots(roc, (use.false_alarms, use.caught)),
            tables=[who_table(test, {})] if "groups" in test.lacking else [],
            details={"alerts": found},
        )
        if test.no_probability:
            unknown = [Figure(title, None) for title in (_BENEFIT, _BENEFIT_OF_ALL)]
            return evolve(
                section,
                findings=[*section.findings, *_sets_few_aside(test)],
                figures=[*section.figures, *unknown],
                notes=[f"Net benefit was not assessed: {test.no_probability}."],
            )
        return _with_net_benefit(section, evidence, use, thresholds)

    def _too_few_reviewed(self, test: Cohort, use: Use, caught: tuple[float, float]) -> str | None:
        if not (test.partly_reviewed and 1 - use.caught <= self.most_missed < 1 - caught[0]):
            return None
        return (
            f"So few charts without an alert were reviewed that the model may catch as few as {caught[0]:.0%} of the "
            "events. Review more of them, chosen at random."
        )

    def _misses(self, test: Cohort, cases: str, use: Use, caught: tuple[float, float]) -> Iterator[Finding]:
        if 1 - use.caught > self.most_missed:
            # With few events the share is uncertain. Until its interval clears the limit, it only blocks.
            yield Finding(
                "misses_events",
                "severe" if 1 - caught[1] > self.most_missed else "warning",
                f"At a threshold of {use.threshold:.3g} the model misses {100 * (1 - use.caught):.0f} of 100 "
                f"{cases} with the event (95% interval {100 * (1 - caught[1]):.0f} to "
                f"{100 * (1 - caught[0]):.0f}), with no attack. {_better_threshold(test)}{_ask_for_threshold(test)}",
                blocks=True,
                rules_out=test.threshold_stated,
            )


def _effect(test: Cohort, cases: str, use: Use, under_attack: float | None) -> str:
    attacked = "" if under_attack is None else f"; under attack, {100 * under_attack:.0f}"
    effect = (
        f"Of 100 {cases} with the event, it catches {100 * use.caught:.0f}{attacked}. "
        f"Of 100 without, it raises a false alarm for {100 * use.false_alarms:.0f}."
    )
    if use.ppv is not None:
        effect += f" Of 100 alerts, {100 * use.ppv:.0f} are right."
    if cases == "rows" and not test.partly_reviewed:
        with_event, caught = (
            patient_count(test.patients[marks == 1]) for marks in (test.labels, test.labels & test.predicted)
        )
        share = caught / with_event
        effect += f" Counting patients, {share:.0%} of those with the event get an alert in such a row."
    return effect


def _under_attack(worst: WorstCase | None, caught: float) -> tuple[int | None, int | None, float | None]:
    """The true alerts that were silenced, those that were attacked, and the share of events that is still caught."""
    if worst is None:
        return None, None, None
    true_alerts, wrong = worst.right & (worst.labels == 1), worst.reached(1).wrong
    # The sample gives the share that is silenced, and all rows the share caught, so that the two add up.
    left = caught * (1 - worst.share(wrong, true_alerts)) if true_alerts.any() else None
    return int(wrong[true_alerts].sum()), int(true_alerts.sum()), left


def _with_net_benefit(section: Section, evidence: Evidence, use: Use, thresholds: Sequence[float]) -> Section:
    test, cells = evidence.test, 2 * evidence.test.predicted + evidence.test.labels
    own, of_all = use.net_benefit or 0, use.net_benefit_of_alerting_all or 0
    spared, missed, false, true = evidence.bootstrap_shares(cells, 4).T
    draws = net_benefit(true, false, use.threshold)
    rival_draws = net_benefit(true + missed, false + spared, use.threshold) if of_all > 0 else 0
    bounds, lead = interval(draws, own), interval(draws - rival_draws, own - max(0, of_all))
    curve = curves.decision_curve(evidence, thresholds)
    if len(curve) > 1:
        plots = [curves.decision_plot(curve, use.threshold), curves.risks_plot(test, thresholds, use.threshold)]
        tables = [curves.thresholds_table(curve, use.threshold)]
        section = evolve(section, plots=[*section.plots, *plots], tables=[*section.tables, *tables])
    return evolve(
        section,
        findings=[*section.findings, *_no_benefit(test, use.threshold, own, of_all, lead)],
        figures=[
            *section.figures,
            Figure(_BENEFIT, own, interval=bounds, headline=True),
            Figure(_BENEFIT_OF_ALL, of_all),
        ],
        details={"alerts": {**section.details["alerts"], "net_benefit_interval": bounds, "decision_curve": curve}},
        draws={"net benefit": draws},
    )


def _no_benefit(test: Cohort, threshold: float, own: float, of_all: float, lead: Sequence[float]) -> Iterator[Finding]:
    """`lead` is the interval of the model's net benefit less that of the better of an alert for all and for none."""
    if own <= (1 + _NO_MORE) * max(0.0, of_all):
        is_worse, rival = lead[1] < 0, "everyone" if of_all > 0 else "no one"
        yield Finding(
            "no_net_benefit",
            "severe" if is_worse else "warning",
            f"At a threshold of {threshold:.3g}, net benefit is {own:.3f}: patients would do "
            f"{'better' if is_worse else 'about as well'} with an alert for {rival} (the model's lead has the 95% "
            f"interval {span(lead, '.3f')}). Check the calibration.{_ask_for_threshold(test)}",
            blocks=True,
            rules_out=test.threshold_stated,
        )


def _sets_few_aside(test: Cohort) -> Iterator[Finding]:
    """For points, a false alarm is weighed by the event rate at the threshold."""
    alert = test.predicted == 1
    if not alert.any():
        return
    lowest = np.flatnonzero(alert)[test.risk[alert].argmin()]
    use = Use.of(test.labels, alert, float(test.as_risks[lowest]), test.weights)
    share = float(np.average(alert, weights=test.weights))
    if share > _NEARLY_ALL and (use.net_benefit or 0) <= (1 + _NO_MORE) * (use.net_benefit_of_alerting_all or 0):
        message = (
            f"It alerts on {share:.0%} of {cases_of(test)}, who would do about as well with an alert for everyone. "
            "Raise the threshold."
        )
        yield Finding("no_net_benefit", "warning", message, blocks=True)


def _ask_for_threshold(test: Cohort) -> str:
    return "" if test.threshold_stated else f" {_STATE_IT}"


def _better_threshold(test: Cohort) -> str:
    if test.no_probability:
        return "A lower threshold catches more."
    event = test.labels == 1
    threshold = threshold_to_catch(test.risk[event], test.weights[event] if test.censored else None)
    if threshold is None:
        return "No threshold catches 80% of them short of alerting for everyone; retrain it."
    other = Use.of(test.labels, test.risk >= threshold, threshold, test.weights)
    return (
        f"--threshold {threshold:g} would catch {other.caught:.0%} of them, with false alarms for "
        f"{other.false_alarms:.0%} of the others."
    )
