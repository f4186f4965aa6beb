"""From a table of logged risks to a subject: by row, or by patient with lead time."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve
from scipy.special import expit

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import fold
from superred_claims._tables.long import LongTable, open_table
from superred_claims._tables.times import read_times
from superred_claims.sps._subjects.arguments import check_horizon, check_threshold, digest
from superred_claims.sps._subjects.cohort import Cohort, Grouping
from superred_claims.sps._subjects.log import log_columns
from superred_claims.sps._subjects.log.stays import Stays
from superred_claims.sps._subjects.log.subject import Log
from superred_claims.sps._subjects.outcomes import at_horizon, competing_events, endings
from superred_claims.sps._subjects.people import USUAL_GROUPS, groupings


def prepare_log(
    test: Any,
    *,
    risk: Hashable,
    label: Hashable,
    threshold: float,
    positive: object = None,
    score: bool = False,
    patient: Hashable | None = None,
    groups: Collection[Hashable] | None = None,
    at: Hashable | None = None,
    event_at: Hashable | None = None,
    lead: str | float | timedelta | None = None,
    date_order: str | None = None,
    time: Hashable | None = None,
    horizon: float | None = None,
    censored: object = None,
    sheet: str | None = None,
) -> Log:
    """Read the risks that a model logged, for an audit without the model.

    Args:
        test: The log, as a DataFrame or the path of a table. Of a long file only the named columns are read.
        risk: The column of logged risks, from 0 to 1.
        label: The column of outcomes.
        threshold: The risk from which the model raises an alert.
        positive: The label of the event, or a list of such, unless the labels are 0 and 1 or the like.
        score: Whether `risk` and `threshold` are points, and no probabilities.
        patient: The column that says which rows belong to one patient or stay.
        groups: The columns whose groups are compared; by default, any named sex, gender, race, ethnicity or age.
        at: The column of each score's time. With it, each patient counts once, at the highest score in time.
        event_at: The column of the event's time. Only scores before it are in time.
        lead: How long before the event a score must come: "6h", "2d", or a number in the units of `at`.
        date_order: "dmy" or "mdy", where the dates do not show whether the day or the month is first.
        time: For censored outcomes, by row: the column of times to the event, or to the end of follow-up.
        horizon: The time by which `risk` predicts the event.
        censored: The label that means censored; 0 by default. Others beside the event are competing events.
        sheet: The sheet, if `test` is a workbook.

    Returns:
        A subject for `run`.

    Raises:
        InputError: If the log or an argument cannot be used. The message names the cause.
    """
    _check_flags(risk, label, threshold, patient, at, event_at, lead, time)
    check_threshold(threshold, score)
    check_horizon(time, horizon, censored)
    as_text = [str(name) for name in (patient, at, event_at) if name is not None]
    table = open_table(test, label=str(label), text=as_text, sheet=sheet)
    notes: list[str] = []
    named = {"--risk": risk, "--label": label, "--patient": patient, "--time": time, "--at": at, "--event-at": event_at}
    columns = log_columns.read(table, {flag: name for flag, name in named.items() if name is not None})
    scores = log_columns.scores(next(columns), score)
    outcomes = next(columns)
    labels, event = log_columns.outcomes(outcomes, positive)
    patients = np.arange(len(scores)) if patient is None else log_columns.patients(next(columns), notes)
    timeline = None
    if at is None:
        log_columns.require_filled(labels, label)
        weights = np.ones(len(labels))
        if horizon is not None:
            ended = endings(labels, competing_events(outcomes, labels == 1, censored, notes))
            labels, weights = at_horizon(next(columns), ended, horizon, notes)
            event = f"{event} by {time} {horizon:g}"
        rows = _scored_rows(scores, labels, weights, notes)
        cohort = _cohort(labels[rows], scores[rows], threshold, score, patients=patients[rows], weights=weights[rows])
    else:
        stays = Stays.of(scores, labels, patients, read_times(columns, date_order), lead, notes)
        rows, timeline = stays.first_rows, stays.timeline(threshold)
        cohort = _cohort(stays.labels, stays.highest(scores), threshold, score, shuffled_auroc=stays.shuffled_auroc())
        cohort = evolve(cohort, no_probability=cohort.no_probability or "the highest of many scores is no probability")
    if len(np.unique(cohort.labels)) < 2:
        raise InputError(f"{'all' if cohort.labels.any() else 'none'} have the event; the audit needs both outcomes")
    return Log(
        cohort=cohort,
        name=f"the risks in {Path(test).name}" if isinstance(test, str | Path) else "the logged risks",
        label=str(label),
        event=event,
        notes=tuple(notes),
        hashes={"test_values": digest(cohort.labels, cohort.patients), "predictions": digest(cohort.risk)},
        groups=_groups(table, groups, rows),
        timeline=timeline,
    )


def _check_flags(
    risk: Any, label: Any, threshold: Any, patient: Any, at: Any, event_at: Any, lead: Any, time: Any
) -> None:
    needed = {"--risk": risk, "--label": label, "--threshold": threshold}
    if lacking := [flag for flag, given in needed.items() if given is None]:
        raise InputError(f"to audit a log without its model, also give {' and '.join(lacking)}")
    if fold(risk) == fold(label):
        raise InputError("--risk and --label name the same column")
    if at is not None and patient is None:
        raise InputError("--at needs --patient: the column that says whose score each row is")
    if event_at is not None and at is None:
        raise InputError("--event-at needs --patient and --at: whose score each row is, and when it came")
    if lead is not None and event_at is None:
        raise InputError("--lead needs --event-at: the column of the event's time")
    if time is not None and at is not None:
        raise InputError("--time and --horizon are for one risk a row, and --at for many scores a patient; give one")


def _scored_rows(scores: Array, labels: Array, weights: Array, notes: list[str]) -> Array:
    """The rows (n,) that have a score, and an outcome that was not censored."""
    blank = np.isnan(scores)
    if blank.any():
        notes.append(
            f"{blank.sum():,} of {len(blank):,} rows have no score, and were left out; {labels[blank].sum():,} of them "
            "have the event. The model raised no alert there, so it catches fewer events than this report says."
        )
    return ~blank & (weights > 0)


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


def _groups(table: LongTable, names: Collection[Hashable] | None, rows: Array) -> dict[str, Grouping]:
    """Of the cases that these `rows` stand for."""
    names = [names] if isinstance(names, str) else names
    wanted = list(_group_columns(table, USUAL_GROUPS if names is None else names))
    cells = pd.DataFrame({each.name: each.iloc[rows].reset_index(drop=True) for each in table.read(wanted)})
    if names and not wanted:
        cells = pd.DataFrame(columns=table.names)  # for the message, which lists the log's columns
    return groupings(cells[:0], cells, names)


def _group_columns(table: LongTable, names: Collection[Hashable]) -> Iterator[Hashable]:
    """Those that may be one of `names`, or one of its one-hot columns."""
    stems = [fold(name).replace(" ", "_") for name in names]
    for column in table.names:
        spelt = fold(column).replace(" ", "_").rpartition("__")[2]
        if any(spelt == stem or (spelt.startswith(stem) and not spelt[len(stem)].isalnum()) for stem in stems):
            yield column
