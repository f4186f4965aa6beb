"""Whether the model still ranks patients, and still expects as many events as come, once outcomes are known."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from attrs import frozen, validators

from superred import Task
from superred_claims.sps import Figure, Finding, PeriodEvidence, PeriodSetup, Rows, Section, measurement, setting
from superred_claims.sps._checks.live.common import Z_95, may_be_faulty, spanned
from superred_claims.sps.toolkit import Auroc, is_small, standard_error

_Z = 3.5
"""Two figures are tested in each of twelve periods, so at 3 chance alone would fail about one year in 25."""
_WANTED_EVENTS, _FEWEST_EVENTS = 100, 30
_LEAST_EXPECTED = 1e-6


@frozen
class _Skill:
    """The figures of the reference (`before`) and of the latest periods (`after`), or the `doubt` that left none."""

    doubt: str | None = None
    when: str = ""
    is_current: bool = False
    """Whether this period's own outcomes are among them."""
    before: Mapping[str, float] = {}
    after: Mapping[str, float] = {}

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

    def tasks(self, setup: PeriodSetup) -> list[Task]:
        return [measurement("skill", _measure, setup)]

    def section(self, evidence: PeriodEvidence) -> Section:
        [skill] = evidence.read(_Skill)
        if skill.doubt:
            return Section(skill.doubt, unsettled=skill.doubt)
        rise, error = skill.change("auroc")
        summary = (
            f"AUROC is {skill.after['auroc']:.2f} {skill.when}, against {skill.before['auroc']:.2f} in the reference."
        )
        causes, in_doubt = [], may_be_faulty(-rise, error, self.auroc)
        if -rise > max(self.auroc, _Z * error):
            causes.append(
                "The model ranks patients worse: an input may be another patient's, care may have changed, "
                "or the reference may have held a column recorded after the outcome."
            )
        if "log_ratio" in skill.after:
            rise, error = skill.change("log_ratio")
            old, new = (math.exp(each["log_ratio"]) for each in (skill.before, skill.after))
            summary += f" There are {new:.2f} events for each one expected, against {old:.2f}."
            in_doubt |= may_be_faulty(abs(rise), error, math.log(self.fold))
            if abs(rise) > max(math.log(self.fold), _Z * error):
                causes.append(
                    f"Its risks now run {'lower' if rise > 0 else 'higher'} against the outcomes: the event rate, "
                    "how outcomes are recorded, or the model may have changed."
                )
        figures = self._figures(skill) if skill.is_current else []
        if causes:
            message = " ".join([summary, *causes, "Audit it on recent rows before relying on it."])
            return Section(summary, findings=[Finding("performance_drop", "severe", message)], figures=figures)
        if not skill.is_current:
            summary = f"This period's outcomes are not yet known well enough to judge. {summary}"
        elif in_doubt:
            summary += " There are too few events to rule out a fall."
        return Section(summary, figures=figures, unsettled=summary if in_doubt or not skill.is_current else None)

    def _figures(self, skill: _Skill) -> list[Figure]:
        low, high = skill.interval("auroc")
        band = skill.before["auroc"] - self.auroc, 1.0
        figures = [Figure("AUROC", skill.after["auroc"], ".2f", (max(low, 0), min(high, 1)), headline=True, band=band)]
        if "log_ratio" in skill.after:
            old, new = (math.exp(each["log_ratio"]) for each in (skill.before, skill.after))
            low, high = map(math.exp, skill.interval("log_ratio"))
            band = old / self.fold, old * self.fold
            figures.append(Figure("Events for each one expected", new, ".2f", (low, high), headline=True, band=band))
        return figures


def _measure(setup: PeriodSetup) -> _Skill:
    reference = [setup.reference]
    if not setup.reference.judged.any():
        return _Skill(
            "Performance cannot be told without outcomes: give --label, known for nine in ten reference rows."
        )
    if any(count == 0 or is_small(count) for count in (_patients(reference, 0), _patients(reference, 1))):
        return _Skill("The reference has too few patients with each outcome to hold the model's performance to it.")
    recent: list[Rows] = []
    with_event: set[int] = set()
    for period in reversed(setup.periods):
        if period.judged.any():
            recent.insert(0, period)
            with_event.update(pd.unique(period.patients[period.judged & (period.labels == 1)]).tolist())
            if len(with_event) >= _WANTED_EVENTS:
                break
    if not recent:
        return _Skill("Performance cannot be told yet: the outcomes are not due, or over a tenth of them are unknown.")
    if min(_patients(recent, 0), _patients(recent, 1)) < _FEWEST_EVENTS:
        return _Skill(f"Performance cannot be told yet: it needs {_FEWEST_EVENTS} patients with each outcome.")
    before, after = (_figures_of(parts, setup.is_score) for parts in (reference, recent))
    return _Skill(None, spanned(recent), recent[-1] is setup.period, before, after)


def _patients(parts: Sequence[Rows], label: int) -> int:
    return len(pd.unique(np.concatenate([rows.patients[rows.judged & (rows.labels == label)] for rows in parts])))


def _figures_of(parts: Sequence[Rows], is_score: bool) -> dict[str, float]:
    labels, risk, patients = (
        np.concatenate([getattr(rows, name)[rows.judged] for rows in parts]) for name in ("labels", "risk", "patients")
    )
    auroc = Auroc(labels, risk)
    figures = {
        "events": _patients(parts, 1),
        "auroc": auroc(),
        "auroc_error": auroc.error(patients),
    }
    if is_score:
        return figures
    events = int(labels.sum())
    ratio = events / max(float(risk.sum()), _LEAST_EXPECTED)
    error = standard_error((labels - ratio * risk) / events, patients, labels == 1)
    return figures | {"log_ratio": math.log(ratio), "log_ratio_error": error}
