"""Whether the model still scores patients at its usual rate."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import frozen, validators

from superred import Task
from superred.typing import Array
from superred_claims.sps import Finding, NotAssessed, PeriodEvidence, PeriodSetup, Rows, Section, measurement, setting
from superred_claims.sps._checks.live.common import during, spanned
from superred_claims.sps.toolkit import GroupShares

_FEWEST_EXPECTED = 30  # patients
_SMOOTHED_OVER = 3
_CAUSE = (
    "Unless a ward has closed or the export was cut, the model is not running, and raises no alert for most patients. "
    "Check its service and its log."
)
_CAUSE_IN_A_GROUP = (
    "Unless their ward has closed or they are now recorded otherwise, the model is not running for them. "
    "Check its service and its log."
)


@frozen
class _Volume:
    """The rows logged `when`, as a `share` of the `usual` number. It `is_sure` unless few were to be expected.

    The groups that are `gone` come with their columns. Those that are `thin` may be, or all patients are.
    """

    when: str
    share: float
    usual: int
    is_sure: bool
    gone: Mapping[str, str] = {}
    thin: Sequence[str] = ()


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
        return [measurement("volume", _measure, setup, self.least)]

    def section(self, evidence: PeriodEvidence) -> Section:
        [found] = evidence.read(_Volume)
        if found.share >= self.least:
            said = f"Under {self.least:.0%} of the usual patients have a score {found.when} among those with"
            findings = [
                Finding(
                    "scoring_stopped",
                    "severe",
                    f"{said} {group}. {_CAUSE_IN_A_GROUP}",
                    column=name,
                    about=[(group, name)],
                )
                for group, name in found.gone.items()
            ]
            summary = f"Rows arrive at over {self.least:.0%} of their usual rate."
            summary = f"{said} {'; '.join(found.gone)}." if findings else summary
            return Section(summary, findings=findings, in_doubt=found.thin)
        if not found.is_sure:
            doubt = "There are few rows, but it is too soon to tell whether scoring has stopped."
            return Section(doubt, unsettled=doubt)
        summary = f"The log has under {self.least:.0%} of the usual {found.usual:,} rows {found.when}."
        return Section(
            summary, findings=[Finding("scoring_stopped", "severe", f"{summary} {_CAUSE}")], in_doubt=found.thin
        )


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


def _usual(rates: Array) -> float:
    """The highest that has lasted, so that a long fault never becomes usual. The first period may be partial."""
    padded = np.pad(rates, (_SMOOTHED_OVER - 1, 0), constant_values=rates[:2].max())
    return float(np.median(np.lib.stride_tricks.sliding_window_view(padded, _SMOOTHED_OVER), axis=1).max())


def _measure(setup: PeriodSetup, least: float) -> _Volume:
    first, size = _first_of_the_latest(setup), _periods_in_a_week(setup)
    earlier, latest = setup.periods[first % size : first], setup.periods[first:]
    by_stretch = np.reshape([len(each) for each in earlier], (-1, size)).sum(axis=1)
    rates = by_stretch / np.reshape([each.duration for each in earlier], (-1, size)).sum(axis=1)
    duration = sum(each.duration for each in latest)
    usual = _usual(rates) * (duration or earlier[-1].duration)  # one number for a whole month shows no duration
    patients_a_row = sum(each.patient_count for each in earlier) / max(1, by_stretch.sum())
    is_sure = bool(duration and usual * patients_a_row >= _FEWEST_EXPECTED)
    share = sum(map(len, latest)) / max(usual, 1)
    gone, thin = _groups(setup.reference, earlier, latest, least)

    # Lulls are held to lulls, since a log that is written in batches always has them.
    lull, lulls = setup.period.lull, [each.lull for each in earlier if each.lull is not None]
    if share >= least and lull is not None and lulls:
        usual_lull = _usual(np.array(lulls))
        if lull < least * usual_lull and usual_lull * patients_a_row >= _FEWEST_EXPECTED:
            when = f"in a fortnight that ends {during(setup.period.name)}"
            return _Volume(when, lull / usual_lull, round(usual_lull), True, thin=thin)
    return _Volume(spanned(latest), share, round(usual), is_sure, gone, thin)


def _groups(
    reference: Rows, earlier: Sequence[Rows], latest: Sequence[Rows], least: float
) -> tuple[dict[str, str], list[str]]:
    """A group is gone if its number has fallen, and its share too: a roll-out does one, and a quiet month the other."""
    gone, thin = {}, []
    elapsed = np.cumsum([each.duration for each in earlier])[:, None]
    duration = sum(each.duration for each in latest) or earlier[-1].duration
    # Only a sample has groups, and one long stay in it must not count as many patients.
    fewest = _FEWEST_EXPECTED * max(1, sum(map(len, latest)) / max(1, sum(len(each.sample) for each in latest)))
    for column, cells in reference.groups.items():
        so_far = np.cumsum([each.once(_by_group, column)[0] for each in earlier], axis=0)
        scored, logged = np.sum([each.once(_by_group, column) for each in latest], axis=0)
        known = np.where(so_far >= _FEWEST_EXPECTED, so_far, 0)
        by_rate = (known / elapsed).max(axis=0) * duration
        by_share = (known / so_far.sum(axis=1, keepdims=True).clip(1)).max(axis=0) * scored.sum()
        # Rows with a blank score show who should have one, even if that has been so from the start.
        were_scored, were_logged = reference.once(_by_group, column)
        due = logged * were_scored / were_logged.clip(1)
        expected = np.maximum(np.minimum(by_rate, by_share), due)
        for group, level in enumerate(cells.cat.categories):
            # Those in no group grow fewer when recording gets better.
            if level != Rows.NOT_RECORDED and scored[group] < least * max(by_rate[group], due[group]):
                thin.append(f"{column} {level}")
                if scored[group] < least * expected[group] and expected[group] >= fewest:
                    gone[thin[-1]] = str(column)
    return gone, thin


def _by_group(rows: Rows, column: str) -> Array:
    """Each group's patients with a score, and all its patients (2, k)."""
    groups = rows.groups[column].cat
    shares = GroupShares.of(
        rows.scored[rows.sample], groups.codes.to_numpy(), len(groups.categories), rows.input_patients
    )
    return np.asarray(np.array([shares.sides[:, 0], shares.patients]) * len(rows) / max(1, len(rows.sample)))
