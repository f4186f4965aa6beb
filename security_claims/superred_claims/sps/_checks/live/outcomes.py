"""Whether outcomes are still being recorded."""

from __future__ import annotations

import math

import numpy as np
from attrs import frozen, validators

from superred import Task
from superred_claims.sps import Finding, NotAssessed, PeriodEvidence, PeriodSetup, Rows, Section, measurement, setting
from superred_claims.sps._checks.live.common import COLUMN_Z, can_clear, during, event_shares
from superred_claims.sps.toolkit import GroupShares, patient_count

_POOLED_EVENTS = 30
_MOST_OVERDUE, _FEWEST_OVERDUE = 0.1, 50
"""A share of the patients, past which no outcome of the period is used; and a number of them."""
_Z_OF_DOUBT = 2
_ADVICE = (
    "The model's performance cannot be watched like this. Check the outcome's feed; or, if outcomes take longer to be "
    "known, say how long with --outcome-after."
)


@frozen
class _Recorded:
    """What is `said` to be wrong, if anything, and whether that `is_sure`."""

    said: str = ""
    is_sure: bool = False
    can_clear: bool = True


@frozen(kw_only=True)
class Outcomes:
    name = "outcomes"
    title = "Outcomes still arriving"
    requires = ()
    findings = ("outcomes_stopped",)

    fold: float = setting(4.0, "lower", validators.gt(1))

    def tasks(self, setup: PeriodSetup) -> list[Task] | NotAssessed:
        if len(setup.reference.once(_known_labels)) < 2:
            return NotAssessed("the reference shows no outcomes")
        if setup.period.judged.any():
            return [measurement("events", self._of_events, setup)]
        if _are_overdue(setup):
            said = f"Over {_MOST_OVERDUE:.0%} of the outcomes that are due in {setup.period.name} are still unknown."
            return [measurement("blanks", _Recorded, said, True)]
        return NotAssessed("this period's outcomes are not yet known")

    def section(self, evidence: PeriodEvidence) -> Section:
        [found] = evidence.read(_Recorded)
        if found.is_sure:
            return Section(found.said, findings=[Finding("outcomes_stopped", "severe", f"{found.said} {_ADVICE}")])
        if found.said:
            doubt = f"{found.said} That may yet be chance."
            return Section(doubt, unsettled=doubt)
        summary = "Patients with and without the event are still being recorded."
        return Section(summary, in_doubt=[] if found.can_clear else [None])

    def _of_events(self, setup: PeriodSetup) -> _Recorded:
        found, before = _Recorded(can_clear=can_clear(setup.period)), setup.reference.once(event_shares, None)
        # A pool that waited for events which have stopped would keep the sound periods before them for good.
        _, pool = setup.pooled(_POOLED_EVENTS, rows=_POOLED_EVENTS * before.rows[0] / before.sides[0, 0])
        for rows in {each.name: each for each in (pool, setup.period) if each is not None}.values():
            after = event_shares(rows, None)
            [change], [z] = after.change(before), after.z(before)
            if change > 0 and after.marked[0] < after.rows[0] / 2:
                continue  # that is a matter of calibration, and no stuck feed
            if abs(change) > math.log(self.fold) and z * np.sign(change) > _Z_OF_DOUBT and not found.is_sure:
                found = _Recorded(_said(after, change < 0, rows.name), bool(abs(z) > COLUMN_Z))
        return found


def _known_labels(rows: Rows) -> set[int]:
    return set(np.unique(rows.labels[rows.judged]).tolist())


def _are_overdue(setup: PeriodSetup) -> bool:
    period = setup.period
    due, unknown = (patient_count(period.patients[rows]) for rows in (period.due, period.due & (period.labels < 0)))
    by_chance = COLUMN_Z * math.sqrt(_MOST_OVERDUE * (1 - _MOST_OVERDUE) * due)
    return period.is_overdue and unknown >= max(_FEWEST_OVERDUE, _MOST_OVERDUE * due + by_chance)


def _said(events: GroupShares, are_too_few: bool, name: str) -> str:
    if not are_too_few:
        return f"Far more patients have the event {during(name)} than their risks allow."
    how_many = "Far fewer events than expected" if events.marked[0] else "No events"
    return f"{how_many} were recorded {during(name)}."
