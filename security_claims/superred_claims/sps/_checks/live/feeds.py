"""Whether each input, and the score itself, still arrives as it did in the reference."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from superred import Task
from superred.typing import Array
from superred_claims.sps import Figure, Finding, PeriodEvidence, PeriodSetup, Section, measurement, setting
from superred_claims.sps._checks.live.common import COLUMN_Z, LINGERING, Z_95, lingers, numbers
from superred_claims.sps.toolkit import FEED_LIMITS, ShareChange, feed_signs, is_small, new_to_the_others

_FEWEST_PATIENTS = {"blank": 3, "stuck": 11, "out_of_range": 3}
"""Who must show a sign. Among a handful of patients some value is always common, however rare it was before."""
_SITE_Z, _SITE_Z_OF_DOUBT = 5, 3
"""Each column is tested at each site, so chance has thousands of tries a year."""
_SAID = {
    "blank": "is blank in {after} of the rows, against {before} in the reference",
    "stuck": "has one and the same value in {after} of its filled rows, against {before} in the reference",
    "out_of_range": "is outside the reference's range in {after} of its filled rows",
    "absent": "is one of the model's inputs, and the log has no such column",
}
_CAUSES = {
    "blank": "Its feed has probably stopped, or it is only filled in after the model has run, as a column that follows "
    "the outcome is. Check when and how it arrives",
    "stuck": "A default probably stands in for it, or it is only updated after the model has run, as a column that "
    "follows the outcome is. Check when and how it arrives",
    "out_of_range": "Its unit or its codes have probably changed. Check them at the source",
    "absent": "Its feed may have stopped, and the model cannot be asked without it. Check that it arrives, and log it",
}


@frozen
class _Broken:
    """An entry for each broken `column`, with its `sign`, `where` that is, and its shares `before` and `after`."""

    entries: Sequence[Mapping[str, Any]]
    watched: int
    absent: Sequence[str]
    may: Sequence[str | None] = ()
    """The columns that are past a limit, though that could be chance."""
    in_doubt: Sequence[str | None] = ()
    """Those, any with one value throughout, and any that may still be near a limit."""


@frozen(eq=False)
class _Sign:
    """The rows that show the sign of this `name`, in the reference and in the period, and whose all the rows are."""

    name: str
    was: Array
    was_patients: Array
    now: Array
    now_patients: Array
    where: str = ""
    """The site to which the rows are kept, in words."""


@frozen(kw_only=True)
class Feeds:
    name = "feeds"
    title = "Inputs still arriving"
    requires = ()
    findings = ("feed_broken",)

    blank: float = setting(FEED_LIMITS["blank"], "lower")
    stuck: float = setting(FEED_LIMITS["stuck"], "lower")
    out_of_range: float = setting(FEED_LIMITS["out_of_range"], "lower")

    def tasks(self, setup: PeriodSetup) -> list[Task]:
        return [measurement("signs", self._measure, setup)]

    def section(self, evidence: PeriodEvidence) -> Section:
        [found] = evidence.read(_Broken)
        figures = [Figure("Columns whose feed seems broken", len(found.entries), "d")]
        if found.entries:
            names = ", ".join(_name(each["column"]) for each in found.entries)
            return Section(
                f"Not arriving as before: {names}.",
                findings=map(_finding, found.entries),
                figures=figures,
                in_doubt=found.in_doubt,
            )
        if found.absent:
            doubt = f"The log lacks inputs of the model, so their feeds cannot be seen: {', '.join(found.absent)}."
            return Section(doubt, unsettled=doubt)
        if found.may:
            doubt = f"Too few patients to tell whether these still arrive: {', '.join(map(_name, found.may))}."
            return Section(doubt, unsettled=doubt, figures=figures, in_doubt=found.in_doubt)
        if not found.watched:
            return Section("The score still arrives. No input column is in both tables.", judged=False)
        return Section("No input is newly blank, stuck or out of range.", figures=figures, in_doubt=found.in_doubt)

    def _measure(self, setup: PeriodSetup) -> _Broken:
        reference, period = setup.reference, setup.period
        signs: dict[str | None, Iterable[_Sign]] = {name: self._signs(setup, name) for name in period.inputs}
        signs[None] = [_Sign("blank", ~reference.scored, reference.patients, ~period.scored, period.patients)]
        entries, may, in_doubt = [], [], []
        for name, of_column in signs.items():
            for sign in sorted(of_column, key=lambda each: bool(each.where)):
                rise, limit = sign.now.mean() - sign.was.mean(), getattr(self, sign.name)
                # A column that is mostly 0 or mostly blank cannot rise by the limit, so reaching every row counts too.
                is_over, is_everywhere = rise > limit, sign.now.all() and not sign.was.all()
                if rise <= LINGERING * limit and not is_everywhere:
                    continue
                change = ShareChange.of(sign.was, sign.was_patients, sign.now, sign.now_patients)
                if sign.where and (change.z < _SITE_Z_OF_DOUBT or is_small(len(pd.unique(sign.now_patients)))):
                    continue
                if not is_over and not is_everywhere:
                    if lingers(rise, np.ptp(change.after.interval) / (2 * Z_95), limit):
                        in_doubt.append(name)
                    continue
                is_sure = change.z > (_SITE_Z if sign.where else COLUMN_Z)
                if is_sure and len(pd.unique(sign.now_patients[sign.now])) >= _FEWEST_PATIENTS[sign.name]:
                    shares = {"before": str(change.before), "after": str(change.after)}
                    entries.append({"column": name, "sign": sign.name, "where": sign.where, **shares})
                    break
                in_doubt.append(name)
                if is_over and name not in may:
                    may.append(name)
        if not period.inputs.columns.empty:  # a log of scores alone has lost nothing
            entries += [{"column": name, "sign": "absent"} for name in setup.absent]
        return _Broken(entries, period.inputs.shape[1], list(setup.absent), may, in_doubt)

    def _signs(self, setup: PeriodSetup, name: str) -> Iterator[_Sign]:
        reference, period = setup.reference, setup.period
        before, after = numbers(reference.inputs[name]), numbers(period.inputs[name])
        is_category = isinstance(period.inputs[name].dtype, pd.CategoricalDtype)
        for sign, (was, now) in feed_signs(before, after, is_category).items():
            if now.any():
                # Values are judged among the filled cells, or a column that is mostly blank could never break.
                old, new = (slice(None) if sign == "blank" else ~np.isnan(cells) for cells in (before, after))
                was, patients = was[old], reference.input_patients[old]
                sites = list(_sites_with_a_rise(setup, was, old, now[new], new, LINGERING * getattr(self, sign)))
                if sign == "out_of_range" and (sites or now[new].mean() > self.out_of_range):
                    was = was | new_to_the_others(before[old], patients, is_category)
                whole = _Sign(sign, was, patients, now[new], period.input_patients[new])
                yield whole
                for where, then, there in sites:
                    yield _Sign(sign, was[then], patients[then], whole.now[there], whole.now_patients[there], where)


def _sites_with_a_rise(
    setup: PeriodSetup, was: Array, old: Array | slice, now: Array, new: Array | slice, least: float
) -> Iterator[tuple[str, Array, Array]]:
    """Each site where the marks rose by `least`, with its rows among the reference's `old` and the period's `new`.

    A feed stops at one site, and among five that is too few of all the rows to pass a limit.
    """
    for column in setup.sites:
        levels = setup.period.groups[column].cat.categories
        then, there = (
            rows.groups[column].cat.codes.to_numpy()[kept]
            for rows, kept in ((setup.reference, old), (setup.period, new))
        )
        with np.errstate(invalid="ignore"):  # a site that either lacks has no rise
            before, after = (
                np.bincount(sites[marks], minlength=len(levels)) / np.bincount(sites, minlength=len(levels))
                for sites, marks in ((then, was), (there, now))
            )
        for site in np.flatnonzero(after - before > least):
            yield f"At {column} {levels[site]}, ", then == site, there == site


def _name(column: str | None) -> str:
    return "The score" if column is None else repr(column)


def _finding(entry: Mapping[str, Any]) -> Finding:
    cause = _CAUSES[entry["sign"]]
    if entry["column"] is None:
        cause = "The model is probably failing to run, and raises no alert for those patients. Check its service"
    message = f"{entry.get('where', '')}{_name(entry['column'])} {_SAID[entry['sign']].format(**entry)}. {cause}."
    return Finding("feed_broken", "severe", message, column=entry["column"])
