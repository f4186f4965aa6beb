"""A log by patient: which scores came in time, and the highest of them (after Wong et al., JAMA Intern Med 2021)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import timedelta

import numpy as np
from attrs import frozen

from superred import InputError
from superred.typing import Array
from superred_claims._tables.times import DAY, Times
from superred_claims.sps._stats.estimates import Auroc
from superred_claims.sps._stats.ranks import normal_scores, rising
from superred_claims.sps._subjects.log.subject import Timeline

_MOST_SHUFFLES, _MOST_SHUFFLED_ROWS = 50, 10_000_000
_ROUNDING = 1e-9
_SHORT_STAY = 0.1  # a quantile of the patients' numbers of rows
_HOURS_UP_TO = 3 * DAY
_NEVER = 1000 * 365 * DAY  # after 1970: a database writes 9999-12-31 for no date


@frozen(eq=False, kw_only=True)
class Stays:
    """The log's rows (n,), with their `patients` and whether they are `in_time`; and each patient's (m,) outcome."""

    scores: Array
    patients: Array
    at: Times
    strays: Array
    """Whether a row's time is far from the others."""
    too_late: Array
    in_time: Array
    """Whether a row has a score, and is not `too_late`."""
    labels: Array
    unknown: Array
    """The patients whose outcome is blank in every row. Their label is 0."""
    event_at: Array
    """NaN for a patient without the event, or if its time was not given."""

    @classmethod
    def of(
        cls,
        scores: Array,
        labels: Array,
        patients: Array,
        times: Sequence[Times],
        lead: str | float | timedelta | None,
        notes: list[str],
    ) -> Stays:
        """`times` are those of the scores and, if given, of the events. What bears on the figures goes to `notes`."""
        at, (outcomes, unknown) = times[0], _one_outcome_each(labels, patients)
        if blank := int(np.isnan(at.values).sum()):
            raise InputError(f"the score's time, {at.name!r}, is missing in {blank:,} rows; fill them or remove them")
        if len(times) > 1:
            event_at = _event_times(times[1], at, outcomes, patients, notes)
        else:
            event_at = np.full(len(outcomes), np.nan)
            notes.append("Without --event-at, any score from after the event counts too, and flatters the model.")
        ahead = event_at[patients] - at.values
        too_late = (ahead <= 0) | (ahead < at.length(lead or 0, "--lead") - _ROUNDING)
        in_time = ~too_late & ~np.isnan(scores)
        stays = cls(
            scores=scores,
            patients=patients,
            at=at,
            strays=at.strays(),
            too_late=too_late,
            in_time=in_time,
            labels=outcomes,
            unknown=unknown,
            event_at=event_at,
        )
        notes += stays._counts(lead)
        return stays

    def _counts(self, lead: object) -> Iterator[str]:
        """No row or patient is set aside in silence."""
        unscored, event = ~self._has(self.in_time), self.labels == 1
        if unscored.all():
            raise InputError("no score came in time; check --at, --event-at and --lead")
        yield f"The log's {len(self.scores):,} rows are of {len(event):,} patients, each at the highest score in time."
        if count := np.isnan(self.scores).sum():
            yield f"{count:,} rows have no score."
        if count := self.strays.sum():
            yield (
                f"{count:,} rows have a time far from all the others, first row {self.strays.argmax() + 1:,}. They are "
                "left out of the log's span. Check their year."
            )
        if count := self.too_late.sum():
            when = f"after the event or less than {lead} before it" if lead else "at or after the event"
            yield f"{count:,} scores came {when}, and do not count."
        if count := (unscored & event).sum():
            yield f"{count:,} patients with the event have no score in time. They are missed, and rank lowest."
        if count := (~self._has(~(self.at.values >= self.event_at[self.patients]))).sum():
            yield f"{count:,} of them had the event at or before their first score. Check whether they arrived with it."
        if count := (unscored & ~event).sum():
            yield f"{count:,} patients without the event have no score, and rank lowest."

    def _has(self, marked: Array) -> Array:
        """Whether each patient (m,) has any of the `marked` rows (n,)."""
        return np.bincount(self.patients[marked], minlength=len(self.labels)) > 0

    @property
    def first_rows(self) -> Array:
        """The position of each patient's earliest row, as (m,)."""
        earliest = by_patient(np.fmin, self.at.values, self.patients, len(self.labels))
        rows = np.flatnonzero(self.at.values == earliest[self.patients])
        return np.asarray(rows[np.unique(self.patients[rows], return_index=True)[1]])

    def deciding_rows(self) -> Array:
        """The position (m,) of each patient's highest score in time, or else of their earliest row."""
        rows = np.flatnonzero(self.in_time & (self.scores == self.highest(self.scores)[self.patients]))
        rows = rows[np.argsort(-self.at.values[rows], kind="stable")]  # of equal scores, the earliest is written last
        found = self.first_rows
        found[self.patients[rows]] = rows
        return found

    def ever_alerted(self, threshold: float) -> Array:
        """Whether each patient (m,) had an alert, in time or not."""
        return self._has(self.scores >= threshold)

    def highest(self, scores: Array) -> Array:
        """Each patient's highest of `scores` (n,) in time, or minus infinity, as (m,)."""
        found = by_patient(np.fmax, np.where(self.in_time, scores, np.nan), self.patients, len(self.labels))
        return np.where(np.isnan(found), -np.inf, found)

    def shuffled_auroc(self, weights: Array) -> float:
        """What scores that know nothing would get, with these `weights` (m,): a longer stay has a higher highest."""
        rng, given, shuffled = np.random.default_rng(0), ~np.isnan(self.scores), self.scores.copy()
        if np.ptp(self.labels[weights > 0]) == 0:
            return 0.5
        aurocs = []
        for _ in range(int(np.clip(_MOST_SHUFFLED_ROWS // len(given), 1, _MOST_SHUFFLES))):
            shuffled[given] = rng.permutation(self.scores[given])
            aurocs.append(Auroc(self.labels, self.highest(shuffled), weights)())
        return float(np.mean(aurocs))

    def levelled(self) -> Array:
        """Each patient's (m,) highest score on a normal scale, less what so long a stay adds to it on average.

        That is how far the highest lies above the score that would be highest in a short stay: of n scores in order,
        the highest of k is expected at place k (n + 1) / (k + 1). A stay's length takes in its rows without a score, or
        an outage would pass for a short stay.
        """
        rows = self._distinct_rows()
        lengths = np.bincount(self.patients[rows], minlength=len(self.labels))
        rows = rows[self.in_time[rows]]
        scores, counts = normal_scores(self.scores[rows]), np.bincount(self.patients[rows], minlength=len(self.labels))
        scored = counts > 0
        counts, lengths = counts[scored], lengths[scored]
        ends, short = np.cumsum(counts) - 1, np.minimum(counts, np.quantile(lengths, _SHORT_STAY))
        places = ends - counts + short * (counts + 1) / (short + 1)
        gains = scores[ends] - np.interp(places, np.arange(len(scores)), scores)
        found = np.full(len(self.labels), -np.inf)
        found[scored] = scores[ends] - rising(gains, lengths, np.ones(len(counts)))
        return found

    def _distinct_rows(self) -> Array:
        """The positions of the rows that are not `too_late`, by patient and then by score, without their repeats."""
        keys = self.at.values, np.where(np.isnan(self.scores), -np.inf, self.scores), self.patients
        rows = np.lexsort(keys)
        is_new = np.any([each[rows[1:]] != each[rows[:-1]] for each in keys], axis=0)
        return np.asarray(rows[np.append(True, is_new) & ~self.too_late[rows]])

    def timeline(self, threshold: float) -> Timeline:
        alert = self.scores >= threshold
        counted = alert & self.in_time
        first = by_patient(np.fmin, self.at.values[counted], self.patients[counted], len(self.labels))
        leads = (self.event_at - first)[~np.isnan(self.event_at - first)]
        unit, size = f"units of {self.at.name}", 1
        if self.at.in_seconds:
            unit, size = ("hours", DAY // 24) if len(leads) and np.median(leads) < _HOURS_UP_TO else ("days", DAY)
        span = float(np.ptp(self.at.values[~self.strays]))
        return Timeline(
            rows=len(alert),
            alerts=int(alert.sum()),
            lead_times=leads / size,
            unit=unit,
            span=span / DAY if self.at.in_seconds else span,
            span_unit="day" if self.at.in_seconds else f"unit of {self.at.name}",
        )


def by_patient(choose: np.ufunc, values: Array, patients: Array, count: int) -> Array:
    """`choose` is `fmin` or `fmax`, so a patient with no value but NaN gets NaN."""
    found = np.full(count, np.nan)
    choose.at(found, patients, values)
    return found


def _one_outcome_each(labels: Array, patients: Array) -> tuple[Array, Array]:
    """Each patient's label (m,), and whether it is unknown."""
    count = int(patients.max()) + 1
    without, with_event = (np.bincount(patients[labels == label], minlength=count) > 0 for label in (0, 1))
    if both := int((without & with_event).sum()):
        raise InputError(
            f"{both:,} patients have two outcomes: the event in some rows, and none in others. Give each patient's "
            "outcome in all their rows, with its time in --event-at; or name the stay with --patient; or leave out "
            "--at, to audit by row"
        )
    return with_event.astype(np.int64), ~without & ~with_event


def _event_times(events: Times, at: Times, outcomes: Array, patients: Array, notes: list[str]) -> Array:
    known = np.where(events.in_seconds & (events.values >= _NEVER), np.nan, events.values)
    first, last = (by_patient(choose, known, patients, len(outcomes)) for choose in (np.fmin, np.fmax))
    if untimed := int((np.isnan(first) & (outcomes == 1)).sum()):
        raise InputError(
            f"{untimed:,} patients have the event and no time in {events.name!r}, so no score of theirs can be shown "
            "to have come in time; fill it in"
        )
    if twice := int(((first < last) & (outcomes == 1)).sum()):
        notes.append(f"{twice:,} patients have several times in {events.name!r}. The earliest was taken.")
    if spare := int((~np.isnan(first) & (outcomes == 0)).sum()):
        notes.append(f"{spare:,} patients without the event have a time in {events.name!r}, which was ignored.")
    if at.in_seconds and (first[outcomes == 1] % DAY == 0).all() and (at.values % DAY != 0).any():
        notes.append(f"{events.name!r} has no time of day, so no score on the day of the event counts.")
    return np.where(outcomes == 1, first, np.nan)
