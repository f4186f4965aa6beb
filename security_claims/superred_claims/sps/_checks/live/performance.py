"""Whether the model still ranks patients, and still expects as many events as come, once outcomes are known."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen, validators

from superred import Task
from superred_claims.sps import Figure, Finding, PeriodEvidence, PeriodSetup, Rows, Section, measurement, setting
from superred_claims.sps._checks.live.common import (
    SEASONAL,
    SEASONAL_Z,
    Z_95,
    can_clear,
    during,
    lingers,
    may_be_faulty,
)
from superred_claims.sps.toolkit import (
    Auroc,
    Share,
    ShareChange,
    is_small,
    patients_by_class,
    share_interval,
    standard_error,
)

_Z = 3.5
"""Three figures are tested in each of twelve periods, so at 3 chance alone would fail about one year in 25."""
_WANTED_EVENTS, _FEWEST_EVENTS = 100, 30
_LEAST_EXPECTED = 1e-6
_SHARE_LOST = 1 / 3
"""Of a low sensitivity, which cannot fall by the usual limit."""
_SEASONAL_SENSITIVITY = 0.5


@frozen
class _Skill:
    """The figures of the reference (`before`) and of the latest periods (`after`), or the `doubt` that left none."""

    doubt: str | None = None
    when: str = ""
    is_current: bool = False
    """Whether this period's own outcomes are among them."""
    can_clear: bool = True
    before: Mapping[str, float] = {}
    after: Mapping[str, float] = {}
    caught: Mapping[str, Any] = {}
    """Sensitivity `before` and `after`, with the `error` of that change, and what is `said` and `shown`."""
    right: Sequence[float] = ()
    """The share of alerts that are right, and the ends of its interval; or nothing, if that is withheld."""
    seasonal: float = 0

    def change(self, figure: str) -> tuple[float, float]:
        """The figure's change, and the standard error of that.

        A small reference that looks good by chance also looks precise. So its error is at least what the log's would
        be with as few events.
        """
        old, new = self.before[f"{figure}_error"], self.after[f"{figure}_error"]
        old = max(old, new * math.sqrt(self.after["events"] / self.before["events"]))
        return self.after[figure] - self.before[figure], math.hypot(old, new)

    def interval(self, figure: str) -> tuple[float, float]:
        margin = Z_95 * self.after[f"{figure}_error"]
        return self.after[figure] - margin, self.after[figure] + margin


@frozen(kw_only=True)
class Performance:
    name = "performance"
    title = "Performance"
    requires = ()
    findings = ("performance_drop",)

    auroc: float = setting(0.05, "lower")
    fold: float = setting(1.3, "lower", validators.gt(1))
    sensitivity: float = setting(0.15, "lower")

    def tasks(self, setup: PeriodSetup) -> list[Task]:
        return [measurement("skill", _measure, setup)]

    def section(self, evidence: PeriodEvidence) -> Section:
        [skill] = evidence.read(_Skill)
        if skill.doubt:
            return Section(skill.doubt, unsettled=skill.doubt, in_doubt=[None])
        rise, error = skill.change("auroc")
        summary = (
            f"AUROC is {skill.after['auroc']:.2f} {skill.when}, against {skill.before['auroc']:.2f} in the reference."
        )
        causes, changes = [], {"AUROC": (-rise, error, self.auroc)}
        if -rise > max(self.auroc, _Z * error):
            causes.append(
                "The model ranks patients worse: an input may be another patient's, care may have changed, "
                "or the reference may have held a column recorded after the outcome."
            )
        if "log_ratio" in skill.after:
            rise, error = skill.change("log_ratio")
            old, new = (math.exp(each["log_ratio"]) for each in (skill.before, skill.after))
            summary += f" There are {new:.2f} events for each one expected, against {old:.2f}."
            changes["more events" if rise > 0 else "fewer events"] = abs(rise), error, math.log(self.fold)
            if abs(rise) > max(math.log(self.fold), skill.seasonal * math.log(self.fold) + SEASONAL_Z * error):
                causes.append(
                    f"Its risks now run {'lower' if rise > 0 else 'higher'} against the outcomes: the event rate, "
                    "how outcomes are recorded, or the model may have changed."
                )
                if rise < 0:
                    causes.append("If events are still on their way, say how long they take with --outcome-after.")
        if skill.caught:
            fall, limit = skill.caught["before"] - skill.caught["after"], self._most_lost(skill)
            summary += f" {skill.caught['said']}"
            changes["sensitivity"] = fall, skill.caught["error"], limit
            if fall > max(limit, _SEASONAL_SENSITIVITY * limit + SEASONAL_Z * skill.caught["error"]):
                causes.append(
                    "More events now get no alert: the scores, the threshold or the patients may have changed."
                )
        figures = self._figures(skill) if skill.is_current else []
        in_doubt = any(may_be_faulty(*each) for each in changes.values())
        signs: list[str | None] = [f"performance_drop: {name}" for name, each in changes.items() if lingers(*each)]
        section = partial(
            Section, figures=figures, in_doubt=signs if skill.is_current and skill.can_clear else [None, *signs]
        )
        if causes:
            message = " ".join([summary, *causes, "Audit it on recent rows before relying on it."])
            return section(summary, findings=[Finding("performance_drop", "severe", message)])
        if not skill.is_current:
            summary = f"This period's outcomes are not yet known well enough to judge. {summary}"
        elif in_doubt:
            summary += " It is too soon to rule out a fall."
        return section(summary, unsettled=summary if in_doubt or not skill.is_current else None)

    def _most_lost(self, skill: _Skill) -> float:
        return float(min(self.sensitivity, _SHARE_LOST * skill.caught["before"]))

    def _figures(self, skill: _Skill) -> list[Figure]:
        low, high = skill.interval("auroc")
        band = skill.before["auroc"] - self.auroc, 1.0
        figures = [Figure("AUROC", skill.after["auroc"], ".2f", (max(low, 0), min(high, 1)), headline=True, band=band)]
        if "log_ratio" in skill.after:
            old, new = (math.exp(each["log_ratio"]) for each in (skill.before, skill.after))
            low, high = map(math.exp, skill.interval("log_ratio"))
            band = old / self.fold, old * self.fold
            figures.append(Figure("Events for each one expected", new, ".2f", (low, high), headline=True, band=band))
        if skill.caught.get("shown"):
            band = skill.caught["before"] - self._most_lost(skill), 1.0
            value, *ends = skill.caught["shown"]
            figures.append(Figure("Events caught (sensitivity)", value, ".0%", ends, headline=True, band=band))
        if skill.right:
            value, *ends = skill.right
            figures.append(Figure("Alerts that are right", value, ".0%", ends, headline=True))
        return figures


def _measure(setup: PeriodSetup) -> _Skill:
    reference, recent = setup.pooled(_WANTED_EVENTS)
    if not len(reference):
        return _Skill(
            "Performance cannot be told without outcomes: give --label, known for nine in ten reference rows."
        )
    if any(count == 0 or is_small(count) for count in reference.once(_patients)):
        return _Skill("The reference has too few patients with each outcome to hold the model's performance to it.")
    if recent is None:
        return _Skill("Performance cannot be told yet: the outcomes are not due, or over a tenth of them are unknown.")
    if min(recent.once(_patients)) < _FEWEST_EVENTS:
        return _Skill(f"Performance cannot be told yet: it needs {_FEWEST_EVENTS} patients with each outcome.")
    return _Skill(
        when=during(recent.name),
        is_current=bool(setup.period.judged.any()),
        can_clear=can_clear(setup.period),
        before=reference.once(_figures_of),
        after=_figures_of(recent),
        caught=_caught(reference, recent, setup.threshold),
        right=_right(recent, setup.threshold),
        seasonal=SEASONAL,
    )


def _patients(rows: Rows) -> list[int]:
    return patients_by_class(rows.labels, rows.patients)


def _figures_of(rows: Rows) -> dict[str, float]:
    auroc = Auroc(rows.labels, rows.risk)
    figures = {"events": rows.once(_patients)[1], "auroc": auroc(), "auroc_error": auroc.error(rows.patients)}
    observed, expected = rows.weights * rows.labels, rows.weights * rows.as_risks
    ratio = observed.sum() / max(float(expected.sum()), _LEAST_EXPECTED)
    error = standard_error((observed - ratio * expected) / observed.sum(), rows.patients, rows.labels == 1)
    return figures | {"log_ratio": math.log(ratio), "log_ratio_error": error}


def _caught(reference: Rows, recent: Rows, threshold: float) -> dict[str, Any]:
    old, new = (
        (rows.risk[rows.labels == 1] >= threshold, rows.patients[rows.labels == 1]) for rows in (reference, recent)
    )
    change = ShareChange.of(*old, *new)
    before, after = change.before, change.after
    return {
        "before": before.value,
        "after": after.value,
        "error": math.sqrt(sum((np.ptp(each.interval) / (2 * Z_95)) ** 2 for each in (before, after))),
        "said": f"It catches {_said(after)} of the events, against {_said(before)}.",
        "shown": [] if before.is_small or after.is_small else _rounded(after.value, *after.interval),
    }


def _right(rows: Rows, threshold: float) -> list[float]:
    alerts = rows.risk >= threshold
    is_right, weights, patients = rows.labels[alerts] == 1, rows.weights[alerts], rows.patients[alerts]
    if not alerts.any() or is_small(*patients_by_class(is_right, patients)):
        return []
    return _rounded(np.average(is_right, weights=weights), *share_interval(is_right, weights, patients))


def _rounded(*shares: float) -> list[float]:
    """To whole percents. Exact shares of two pools would give the few events of the period that lies between them."""
    return [round(float(each), 2) for each in shares]


def _said(share: Share) -> str:
    return str(share) if share.is_small else f"{share.value:.0%}"
