"""From a table of logged risks to a subject: by row, or by patient with lead time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import evolve, frozen
from scipy.special import expit

from superred import InputError
from superred.typing import Array
from superred_claims._tables.long import LongTable, open_table
from superred_claims._tables.times import Times, read_times
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.values import UNREVIEWED
from superred_claims.sps._subjects.blank_labels import check_meaning, review_weights
from superred_claims.sps._subjects.chosen import chosen_log
from superred_claims.sps._subjects.cohort import Cohort, Grouping
from superred_claims.sps._subjects.hashes import digest
from superred_claims.sps._subjects.labels import unknowns_blanked
from superred_claims.sps._subjects.log import log_columns
from superred_claims.sps._subjects.log.features import copies_in_log, features_in
from superred_claims.sps._subjects.log.stays import Stays
from superred_claims.sps._subjects.log.subject import Log, Timeline
from superred_claims.sps._subjects.model import as_list
from superred_claims.sps._subjects.outcomes import at_horizon, competing_events, endings
from superred_claims.sps._subjects.roles.event_times import check_no_late_scores, time_candidates
from superred_claims.sps._subjects.roles.groups import group_candidates, group_columns, groupings
from superred_claims.sps._subjects.roles.markers import check_events_are_timed, check_no_unnamed_markers
from superred_claims.sps._subjects.roles.names import names_the_start
from superred_claims.sps._subjects.roles.patients import id_candidates, patients_in_log, site_candidates
from superred_claims.sps._subjects.tables import pick


def log_subject(request: Request) -> Log:
    """The risks that a model logged, for an audit without the model."""
    log = _read_log(request)
    cohort = log.cohort
    for array in (cohort.labels, cohort.risk, cohort.predicted, cohort.patients, cohort.weights):
        array.flags.writeable = False  # or the controller would keep a copy
    pa.default_memory_pool().release_unused()  # what held the columns' text
    return log


def _read_log(request: Request) -> Log:
    source, asked, timing, notes = request.tables.test, request.outcome, request.timing, list[str]()
    threshold = cast(float, asked.threshold)
    table = chosen_log(_opened(request), request.tables.where, notes)
    ids, (other_times, maybe_dates) = id_candidates(request, table.names), time_candidates(request, table.names)
    table.keep_as_text([*ids, *other_times])
    if ids and request.people.patient is None:
        ids += site_candidates(table.names)
    named = log_columns.named(table, request, "risk", "label", "at", "time", "event_at")
    for_groups = group_candidates(request, table.names)
    lenient = set(for_groups) - set(named.values())
    columns = table.read([*named.values(), *ids, *other_times, *for_groups], lenient=lenient)
    cells = dict(zip(named, columns, strict=False))
    scores = log_columns.scores(cells.pop("risk"), asked.score, threshold, request.tables.missing)
    if asked.score:  # points such as 99, for "not scored", must not raise alerts; a low marker ranks as a blank does
        check_no_unnamed_markers({asked.risk: scores[scores >= 0]}, request.tables.not_missing)
    if asked.horizon is None:
        cells["label"] = unknowns_blanked(cells["label"], asked.blank_label, as_list(asked.positive))
    labels, event = log_columns.outcomes(cells["label"], asked.positive, may_be_lone=True)
    patients = patients_in_log(islice(columns, len(ids)), scores, labels, request, notes)
    if patients is None and timing.at is not None:
        raise InputError("--at needs --patient: the column that says whose score each row is")
    is_scored_event = (labels == 1) & ~np.isnan(scores)
    times = chain(islice(columns, len(other_times)), log_columns.dates_in(table, maybe_dates, is_scored_event))
    held = {each.name: each for each in times}
    check_no_late_scores(list(held.values()), cells.get("at"), is_scored_event, patients, request)
    held = {name: each for name, each in held.items() if names_the_start(name)}
    logged = _Logged(scores, labels, np.arange(len(scores)) if patients is None else patients, cells, request, notes)
    # The weights for censoring need the groups of the rows that they stand for, too.
    of_rows = {} if asked.horizon is None else _groups(table, columns, np.arange(len(scores)), request, notes)
    cases = logged.by_row(of_rows) if timing.at is None else logged.by_patient()
    cohort = evolve(cases.cohort, independent=request.tables.independent)
    if len(np.unique(cohort.labels)) < 2:
        raise InputError(f"{'all' if cohort.labels.any() else 'none'} have the event; the audit needs both outcomes")
    features = features_in(table, request, cases.deciding_rows, cohort.patients, len(scores))
    if patients is None and (copies := copies_in_log(table, request, scores, notes)) is not None:
        cohort = evolve(cohort, patients=copies[cases.deciding_rows])
    if asked.horizon is None:
        groups = _groups(table, columns, cases.first_rows, request, notes)
        starts = cases.dates or log_columns.starts(table, request, ~np.isnan(scores), held)
    else:
        groups = {name: evolve(each, test=each.test[cases.first_rows]) for name, each in of_rows.items()}
        starts = None  # censoring leaves only the events among the latest patients
    return Log(
        cohort=cohort,
        name=f"the risks in {source.name}" if isinstance(source, Path) else "the logged risks",
        label=str(asked.label),
        event=event if asked.horizon is None else f"{event} by {asked.time} {asked.horizon:g}",
        notes=tuple(notes),
        hashes={"test_values": digest(cohort.labels, cohort.patients), "predictions": digest(cohort.risk)},
        groups=groups,
        features=features,
        timeline=cases.timeline,
        days_left=log_columns.days_left(starts, logged.patients, cases.first_rows),
    )


@frozen(eq=False)
class _Cases:
    """For each of the `cohort`'s cases, the positions in the log of the rows that give its group and its score."""

    cohort: Cohort
    first_rows: Array
    deciding_rows: Array
    timeline: Timeline | None = None
    dates: Times | None = None


@frozen(eq=False)
class _Logged:
    """A log's rows (n,), with the `cells` of the other columns that the request names, by their roles."""

    scores: Array
    labels: Array
    patients: Array
    cells: dict[str, pd.Series]
    request: Request
    notes: list[str]

    @property
    def _threshold(self) -> float:
        return cast(float, self.request.outcome.threshold)

    def by_row(self, groups: dict[str, Grouping]) -> _Cases:
        asked, unknown = self.request.outcome, self.labels == log_columns.UNKNOWN
        labels, weights = self.labels.clip(0), self._weights(unknown, self.scores >= self._threshold, "rows")
        if asked.horizon is not None:
            competing = np.zeros(len(labels), bool)
            named = self.cells["label"][~unknown]
            competing[~unknown] = competing_events(named, labels[~unknown] == 1, asked.censored, self.notes)
            check_events_are_timed(asked.time, self.cells["time"][labels == 1], self.request.tables.not_missing)
            ended = endings(labels, competing)
            labels, weights = at_horizon(self.cells["time"], ended, asked.horizon, groups, self.notes)
        rows = np.flatnonzero(weights > 0).astype(np.int32)  # the others were censored, or not reviewed
        cohort = _by_row(labels[rows], self.scores[rows], self.patients[rows], weights[rows], self.request, self.notes)
        return _Cases(evolve(cohort, partly_reviewed=cohort.censored and asked.horizon is None), rows, rows)

    def by_patient(self) -> _Cases:
        timing, is_score = self.request.timing, self.request.outcome.score
        columns = (self.cells.pop(role) for role in ("at", "event_at") if role in self.cells)
        times = read_times(columns, timing.date_order)
        stays = Stays.of(self.scores, self.labels, self.patients, times, timing.lead, self.notes)
        if not times[0].in_seconds:
            check_events_are_timed(timing.event_at, stays.event_at, self.request.tables.not_missing)
        weights = self._weights(stays.unknown, stays.ever_alerted(self._threshold), "patients", stays.patients)
        known = weights > 0
        cohort = _cohort(stays.labels[known], stays.highest(self.scores)[known], self._threshold, is_score)
        cohort = evolve(
            cohort,
            weights=weights[known],
            partly_reviewed=not known.all(),
            shuffled_auroc=stays.shuffled_auroc(weights),
            levelled=expit(stays.levelled()[known]),
            no_probability=cohort.no_probability or "the highest of many scores is no probability",
        )
        timeline, dates = stays.timeline(self._threshold), stays.at if str(stays.at.kind).startswith("dates") else None
        return _Cases(cohort, stays.first_rows[known], stays.deciding_rows()[known], timeline, dates)

    def _weights(self, unknown: Array, alerted: Array, cases: str, case_of_row: Array | None = None) -> Array:
        asked = self.request.outcome
        check_meaning(unknown, asked.blank_label, asked.label, cases, self.notes)
        if asked.blank_label == UNREVIEWED and unknown.any():
            scores = self.scores if case_of_row is None else pd.Series(self.scores).groupby(case_of_row).max()
            return review_weights(unknown, alerted, np.asarray(scores), cases, self.notes)
        return np.ones(len(unknown))


def _opened(request: Request) -> LongTable:
    as_text = [str(request.given[role]) for role in ("patient", "at", "event_at") if role in request.given]
    label, sheet = str(request.outcome.label), request.tables.sheet("test")
    return open_table(request.tables.test, label=label, text=as_text, sheet=sheet)


def _by_row(
    labels: Array, scores: Array, patients: Array, weights: Array, request: Request, notes: list[str]
) -> Cohort:
    """A row without a score raises no alert, and has a risk of 0."""
    blank, asked = np.isnan(scores), request.outcome
    filled = np.where(blank, -math.inf, scores)
    cohort = _cohort(labels, filled, cast(float, asked.threshold), asked.score, patients=patients, weights=weights)
    if not blank.any():
        return cohort
    notes.append(
        f"{blank.sum():,} of {len(blank):,} rows have no score. They raise no alert, so their events are missed, and "
        "they rank lowest. Calibration is that of the other rows."
    )
    cohort = evolve(cohort, risk=cohort.risk.clip(0), unscored=blank)
    if len(np.unique(labels[~blank])) < 2:
        return evolve(cohort, no_probability="the rows that have a score all have the same outcome")
    return cohort


def _cohort(labels: Array, scores: Array, threshold: float, is_score: bool, **more: Any) -> Cohort:
    """A score of minus infinity, which stands for none, ranks below all others."""
    given, risk = scores > -math.inf, scores
    if is_score:
        risk = expit((scores - threshold) / (scores[given].std() or 1))
    return Cohort(
        labels=labels.astype(np.int64),
        risk=np.where(given, risk, -1),
        predicted=(scores >= threshold).astype(np.int64),
        cut=0.5 if is_score else threshold,
        threshold_stated=True,
        score_cutoff=threshold if is_score else None,
        **more,
    )


def _compact(cells: pd.Series) -> pd.Series:
    """Text as objects, with one for each level and not for each row."""
    if isinstance(cells.dtype, pd.StringDtype):
        return cells.astype("category").astype(object)
    return cells


def _groups(
    table: LongTable, columns: Iterator[pd.Series], rows: Array, request: Request, notes: list[str]
) -> dict[str, Grouping]:
    """Of the cases that these `rows` stand for."""
    cells = pd.DataFrame({each.name: _compact(each.iloc[rows]).reset_index(drop=True) for each in columns})
    for name in request.people.groups:
        if not group_columns(cells, name):
            pick(table.header, [name], "log's", "named as a group")
    return groupings(cells[:0], cells, request, notes)
