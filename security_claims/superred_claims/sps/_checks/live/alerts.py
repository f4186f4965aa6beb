"""Whether the model still raises as many alerts as it did in the reference."""

from __future__ import annotations

import math
from collections.abc import Sequence

from attrs import frozen, validators

from superred import Task
from superred_claims.sps import Figure, Finding, PeriodEvidence, PeriodSetup, Section, measurement, setting
from superred_claims.sps._checks.live.common import SEASONAL, lingers, may_be_faulty, z_beyond_seasons
from superred_claims.sps.toolkit import ShareChange

_Z = 3.5


@frozen
class _Rate:
    """The share of alerts `before` and `after`, each `None` if withheld, and what is `said` of them."""

    said: str = "No row has a score."
    before: float | None = None
    after: float | None = None
    interval: Sequence[float] | None = None
    log_ratio: float = 0
    error: float | None = None
    z: float = 0


@frozen(kw_only=True)
class AlertRate:
    name = "alerts"
    title = "Rate of alerts"
    requires = ()
    findings = ("alert_rate_shift",)

    fold: float = setting(1.5, "lower", validators.gt(1))

    def tasks(self, setup: PeriodSetup) -> list[Task]:
        return [measurement("rate", _measure, setup, self.fold**SEASONAL)]

    def section(self, evidence: PeriodEvidence) -> Section:
        [rate] = evidence.read(_Rate)
        if rate.error is None:
            return Section(rate.said, unsettled=rate.said, in_doubt=[None])
        band = None if rate.before is None else (rate.before / self.fold, min(1, rate.before * self.fold))
        figures = [
            Figure("Share of rows that raise an alert", rate.after, ".1%", rate.interval, headline=True, band=band)
        ]
        sign = f"alert_rate_shift: {'more' if rate.log_ratio > 0 else 'fewer'}"
        signs = [sign] if lingers(abs(rate.log_ratio), rate.error, math.log(self.fold)) else []
        if abs(rate.log_ratio) > math.log(self.fold) and abs(rate.z) > _Z:
            effect = "Staff get more alerts than was planned" if rate.z > 0 else "Patients at risk may be missed"
            cause = "If no input has a finding, look for a change in who is scored, or in the model"
            finding = Finding("alert_rate_shift", "warning", f"{rate.said} {effect}. {cause}.")
            return Section(rate.said, findings=[finding], figures=figures, in_doubt=signs)
        if may_be_faulty(abs(rate.log_ratio), rate.error, math.log(self.fold)):
            doubt = f"{rate.said} It is too soon to tell a change from chance or the season."
            return Section(doubt, unsettled=doubt, figures=figures, in_doubt=signs)
        return Section(rate.said, figures=figures, in_doubt=signs)


def _measure(setup: PeriodSetup, seasonal: float) -> _Rate:
    if not setup.period.scored.any():
        return _Rate()
    before, after = (
        (rows.risk[rows.scored] >= setup.threshold, rows.patients[rows.scored])
        for rows in (setup.reference, setup.period)
    )
    change = ShareChange.of(*before, *after)
    said = f"Alerts were raised in {change.after} of the rows, against {change.before} in the reference."
    interval = None if change.after.is_small else list(change.after.interval)
    log_ratio, error = change.log_ratio()
    if change.before.value and change.after.value:
        log_ratio = math.log(change.after.value / change.before.value)
    z = z_beyond_seasons(change, change.before.value / seasonal, change.before.value * seasonal)
    return _Rate(said, change.before.shown, change.after.shown, interval, log_ratio, error, z)
