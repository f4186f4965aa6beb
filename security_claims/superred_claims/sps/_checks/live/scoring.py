"""Whether the model still scores patients at its usual rate."""

from __future__ import annotations

import math

import numpy as np
from attrs import frozen, validators

from superred import Task
from superred_claims.sps import Finding, NotAssessed, PeriodEvidence, PeriodSetup, Section, measurement, setting
from superred_claims.sps._checks.live.common import spanned

_FEWEST_EXPECTED = 30  # patients
_SMOOTHED_OVER = 3
_CAUSE = (
    "Unless a ward has closed or the export was cut, the model is not running, and raises no alert for most patients. "
    "Check its service and its log."
)


@frozen
class _Volume:
    """The rows logged `when`, as a `share` of the `usual` number. It `is_sure` unless few were to be expected."""

    when: str
    share: float
    usual: int
    is_sure: bool


@frozen(kw_only=True)
class Scoring:
    name = "scoring"
    title = "Patients still scored"
    requires = ()
    findings = ("scoring_stopped",)
    reads_empty_periods = True

    least: float = setting(0.1, "higher", [validators.gt(0), validators.lt(1)])

    def tasks(self, setup: PeriodSetup) -> list[Task] | NotAssessed:
        if _first_of_the_latest(setup) < _periods_in_a_week(setup):
            return NotAssessed("there is no earlier rate to hold it to")
        return [measurement("volume", _measure, setup)]

    def section(self, evidence: PeriodEvidence) -> Section:
        [found] = evidence.read(_Volume)
        if found.share >= self.least:
            return Section(f"Rows arrive at over {self.least:.0%} of their usual rate.")
        if not found.is_sure:
            doubt = "There are few rows, but it is too soon to tell whether scoring has stopped."
            return Section(doubt, unsettled=doubt)
        summary = f"The log has under {self.least:.0%} of the usual {found.usual:,} rows {found.when}."
        return Section(summary, findings=[Finding("scoring_stopped", "severe", f"{summary} {_CAUSE}")])


def _periods_in_a_week(setup: PeriodSetup) -> int:
    """Shorter stretches are not judged, since weekends are quiet."""
    return max(1, math.ceil(setup.week / (setup.periods[0].duration or math.inf)))


def _first_of_the_latest(setup: PeriodSetup) -> int:
    """The position of the period from which the log spans a week."""
    first, duration = len(setup.periods) - 1, setup.period.duration
    while duration < setup.week and first:
        first -= 1
        duration += setup.periods[first].duration
    return first


def _measure(setup: PeriodSetup) -> _Volume:
    """The usual rate is the highest that has lasted, so that a long fault never becomes usual."""
    first, size = _first_of_the_latest(setup), _periods_in_a_week(setup)
    earlier, latest = setup.periods[first % size : first], setup.periods[first:]
    by_stretch = np.reshape([len(each) for each in earlier], (-1, size)).sum(axis=1)
    rates = by_stretch / np.reshape([each.duration for each in earlier], (-1, size)).sum(axis=1)
    padded = np.pad(rates, (_SMOOTHED_OVER - 1, 0), mode="edge")
    rate = np.median(np.lib.stride_tricks.sliding_window_view(padded, _SMOOTHED_OVER), axis=1).max()

    duration = sum(each.duration for each in latest)
    usual = float(rate * (duration or earlier[-1].duration))  # one number for a whole month shows no duration
    patients_a_row = sum(each.patient_count for each in earlier) / max(1, by_stretch.sum())
    is_sure = bool(duration and usual * patients_a_row >= _FEWEST_EXPECTED)
    return _Volume(spanned(latest), sum(map(len, latest)) / max(usual, 1), round(usual), is_sure)
