"""Whether any group of patients now gets other alerts, or has other outcomes, while the rest do not."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen, validators

from superred import Task
from superred.command import figure
from superred.typing import Array
from superred_claims.sps import Finding, PeriodEvidence, PeriodSetup, Rows, Section, Table, measurement, setting
from superred_claims.sps._checks.live.common import (
    COLUMN_Z,
    LINGERING,
    MENDED_Z,
    during,
    event_shares,
    group_shares,
    spanned,
)
from superred_claims.sps.toolkit import WITHHELD, GroupShares, is_small, withheld

_Z_ALONE, _Z_OF_DOUBT = 3, 3
_SEASONAL = 0.25
"""The share of its limit by which a group may differ from the rest in how it follows the seasons."""
_PERIODS, _POOLED_EVENTS = 3, 200
_FEWEST_NEW = 30  # patients
_ALERTS, _EVENTS, _MISSED = "alert_rate", "observed_over_expected", "missed_events"
_TITLES = {_ALERTS: "Rows that raise an alert", _EVENTS: "Events for each one expected", _MISSED: "Events missed"}
_ADVICE = (
    "The other patients have not changed so. Check who is in that group, and how their values and outcomes are "
    "recorded; then audit the model on recent rows."
)


@frozen(eq=False)
class _Change:
    """One `figure` in each group of a column, in the reference and `when`."""

    figure: str
    when: str
    before: GroupShares
    after: GroupShares

    @property
    def is_judged(self) -> Array:
        fewest = np.minimum(self.before.patients, self.after.patients)
        return np.array([count > 0 and not is_small(count) for count in fewest])

    def beyond(self, fold: float) -> tuple[Array, Array, Array]:
        """By group (k,): whether its odds have moved `fold`, alone and against the rest's; and the z of each."""
        own, rest = self.after.change(self.before), self.after.change(self.before, of_the_rest=True)
        sign = 1 if self.figure == _MISSED else np.sign(own)
        is_beyond = self.is_judged & (np.minimum(sign * own, sign * (own - rest)) > math.log(fold))
        against_the_rest = self.after.z_against_the_rest(self.before, sign * _SEASONAL * math.log(fold))
        return is_beyond, sign * self.after.z(self.before), sign * against_the_rest

    def lingers(self, fold: float) -> Array:
        """By group (k,): whether an earlier finding on this figure must stand, as `common.lingers` has it."""
        sign = np.sign(self.after.change(self.before))
        may_reach_it = sign * self.after.z(self.before, sign * math.log(fold)) > -MENDED_Z
        return np.asarray(~self.is_judged | (self.beyond(fold**LINGERING)[0] & may_reach_it))

    def values(self, shares: GroupShares) -> list[float | None]:
        """`None` where that would give away a count of 1 to 10."""
        hidden = withheld({str(group): sides for group, sides in enumerate(shares.sides.tolist()) if any(sides)})
        values = shares.marked / np.maximum(shares.expected if self.figure == _EVENTS else shares.rows, 1e-6)
        shown = self.is_judged & [str(group) not in hidden for group in range(len(values))]
        return [round(float(value), 2) if is_shown else None for value, is_shown in zip(values, shown, strict=True)]

    def sentence(self, group: int, name: str) -> str:
        old, new = (self.values(each)[group] for each in (self.before, self.after))
        more = "more" if self.after.change(self.before)[group] > 0 else "fewer"
        what = {_ALERTS: "alerts", _EVENTS: "events for their risks", _MISSED: "events without an alert"}[self.figure]
        said = f"Patients with {name} have far {more} {what} {self.when} than in the reference"
        if old is None or new is None:
            return f"{said}."
        return f"{said}: {_text(self.figure, new)}, against {_text(self.figure, old)}."


@frozen
class _Compared:
    """By group, its `figures` in the reference and now. Each of the `faults` has a `group`, `column` and `said`."""

    figures: Mapping[str, Mapping[str, Sequence[float | None]]]
    faults: Sequence[Mapping[str, Any]]
    may: Sequence[str]
    in_doubt: Sequence[str]
    new: Sequence[str] = ()
    """The large groups that the reference lacks."""


@frozen(kw_only=True)
class Groups:
    name = "subgroups"
    title = "Groups of patients"
    requires = ("groups",)
    findings = ("subgroup_gap",)

    alerts_fold: float = setting(2.0, "lower", validators.gt(1))
    events_fold: float = setting(1.5, "lower", validators.gt(1))
    missed_fold: float = setting(2.0, "lower", validators.gt(1))

    def tasks(self, setup: PeriodSetup) -> list[Task]:
        return [measurement("groups", self._measure, setup)]

    def section(self, evidence: PeriodEvidence) -> Section:
        [found] = evidence.read(_Compared)
        if not found.figures:
            reason = "no group has over ten patients in both the reference and this period"
            return Section(f"Not assessed: {reason}.", not_assessed=reason)
        findings = [
            Finding(
                "subgroup_gap",
                "severe" if each["of_outcomes"] else "warning",
                f"{each['said']} {_ADVICE}",
                column=each["column"],
                about=[(each["group"], each["column"])],
            )
            for each in found.faults
        ]
        by_outcome = any(_EVENTS in each for each in found.figures.values())
        what = "alerts and outcomes" if by_outcome else "alerts; their outcomes are not yet known"
        summary, doubt = f"None of {len(found.figures)} groups has clearly changed in its {what}.", None
        if findings:
            summary = f"Changed, while the rest have not: {'; '.join(each['group'] for each in found.faults)}."
        elif found.may:
            summary = doubt = f"Too few patients to tell whether these have changed: {'; '.join(found.may)}."
        elif found.new:
            summary = doubt = f"{summary} The reference has no patients to hold these to: {'; '.join(found.new)}."
        rows = [_row(name, figures) for name, figures in found.figures.items()]
        return Section(
            summary,
            findings=findings,
            unsettled=doubt,
            in_doubt=found.in_doubt,
            tables=[Table("Each group now, with the reference in brackets. Outcomes are pooled over periods.", rows)],
            details={"subgroups": found.figures},
        )

    def _measure(self, setup: PeriodSetup) -> _Compared:
        figures: dict[str, dict[str, Sequence[float | None]]] = {}
        faults, may, in_doubt, new = [], [], [], []
        outcomes = setup.pooled(_POOLED_EVENTS, with_inputs=True)
        folds = {_ALERTS: self.alerts_fold, _EVENTS: self.events_fold, _MISSED: self.missed_fold}
        for column, cells in setup.period.groups.items():
            names = np.array([f"{column} {level}" for level in cells.cat.categories], object)
            changes = [*_of_alerts(setup, column), *_of_outcomes(*outcomes, column, setup.threshold)]
            said: dict[int, dict[str, str]] = {}
            is_beyond_now = changes[0].beyond(self.alerts_fold)[0] | ~changes[0].is_judged
            in_doubt += names[~changes[0].is_judged].tolist()
            is_new = (changes[0].before.patients == 0) & (changes[0].after.patients >= _FEWEST_NEW)
            new += names[is_new].tolist()
            for change in changes:
                is_beyond, z, against_the_rest = change.beyond(folds[change.figure])
                if change.figure == _ALERTS:  # what has been mended must not live on in the earlier periods
                    is_beyond &= is_beyond_now
                is_sure = is_beyond & (z > _Z_ALONE) & (against_the_rest > COLUMN_Z)
                for group in np.flatnonzero(is_sure).tolist():
                    said.setdefault(group, {}).setdefault(change.figure, change.sentence(group, names[group]))
                may += names[is_beyond & (np.minimum(z, against_the_rest) > _Z_OF_DOUBT)].tolist()
                if change.figure != _ALERTS or change is changes[0]:
                    in_doubt += [f"{name}: {change.figure}" for name in names[change.lingers(folds[change.figure])]]
                values = zip(change.values(change.before), change.values(change.after), strict=True)
                for name, pair, is_judged in zip(names, values, change.is_judged, strict=True):
                    if is_judged:
                        figures.setdefault(name, {}).setdefault(change.figure, list(pair))
            faults += [_fault(names[group], column, sentences) for group, sentences in sorted(said.items())]
        return _Compared(figures, faults, list(dict.fromkeys(may)), list(dict.fromkeys(in_doubt)), new)


def _fault(group: str, column: str, sentences: Mapping[str, str]) -> dict[str, Any]:
    of_outcomes = bool(sentences.keys() - {_ALERTS})
    return {"group": group, "column": column, "said": " ".join(sentences.values()), "of_outcomes": of_outcomes}


def _of_alerts(setup: PeriodSetup, column: str) -> Iterator[_Change]:
    """In this period alone; then in the latest few, for the sake of small groups."""
    before = setup.reference.once(_reference_alerts, column, setup.threshold)
    for periods in dict.fromkeys([(setup.period,), tuple(setup.periods[-_PERIODS:])]):
        yield _Change(_ALERTS, spanned(periods), before, _alerts(periods, column, setup.threshold))


def _reference_alerts(reference: Rows, column: str, threshold: float) -> GroupShares:
    return _alerts([reference], column, threshold)


def _alerts(parts: Sequence[Rows], column: str, threshold: float) -> GroupShares:
    risk = np.concatenate([each.risk[each.sample] for each in parts])
    groups = np.concatenate([each.groups[column].cat.codes for each in parts])
    patients, scored = np.concatenate([each.input_patients for each in parts]), ~np.isnan(risk)
    count = len(parts[0].groups[column].cat.categories)
    return GroupShares.of(risk[scored] >= threshold, groups[scored], count, patients[scored])


def _of_outcomes(reference: Rows, pool: Rows | None, column: str, threshold: float) -> Iterator[_Change]:
    if pool is None or not len(reference):
        return
    when = during(pool.name)
    yield _Change(_EVENTS, when, reference.once(event_shares, column), event_shares(pool, column))
    yield _Change(_MISSED, when, reference.once(_missed, column, threshold), _missed(pool, column, threshold))


def _missed(rows: Rows, column: str, threshold: float) -> GroupShares:
    return group_shares(rows, column, rows.labels == 1, rows.risk < threshold)


def _text(name: str, value: float | None) -> str:
    return WITHHELD if value is None else figure(value, ".2f" if name == _EVENTS else ".0%")


def _row(group: str, figures: Mapping[str, Sequence[float | None]]) -> dict[str, str]:
    row = {"Group": group}
    for name, title in _TITLES.items():
        row[title] = "too few to tell"
        if name in figures:
            row[title] = f"{_text(name, figures[name][1])} ({_text(name, figures[name][0])})"
    return row
