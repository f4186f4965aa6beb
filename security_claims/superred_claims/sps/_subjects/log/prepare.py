"""From a table of logged risks to a subject: by row, or by patient with lead time."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from attrs import evolve
from scipy.special import expit

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import fold
from superred_claims._tables.long import LongTable, open_table
from superred_claims._tables.times import read_times
from superred_claims.sps._request.request import OPTIONS, Request
from superred_claims.sps._subjects.cohort import Cohort, Grouping
from superred_claims.sps._subjects.hashes import digest
from superred_claims.sps._subjects.log import log_columns
from superred_claims.sps._subjects.log.stays import Stays
from superred_claims.sps._subjects.log.subject import Log
from superred_claims.sps._subjects.outcomes import at_horizon, competing_events, endings
from superred_claims.sps._subjects.people import USUAL_GROUPS, groupings


def log_subject(request: Request) -> Log:
    """The risks that a model logged, for an audit without the model."""
    source, asked, timing, notes = request.tables.test, request.outcome, request.timing, list[str]()
    roles = [role for role in ("risk", "label", "patient", "time", "at", "event_at") if role in request.given]
    as_text = [str(request.given[role]) for role in roles if role in ("patient", "at", "event_at")]
    table = open_table(source, label=str(asked.label), text=as_text, sheet=request.tables.sheet("test"))
    groups = request.people.groups
    group_columns = list(_group_columns(table, USUAL_GROUPS if groups is None else groups))
    columns = log_columns.read(table, {OPTIONS[role].flag: request.given[role] for role in roles}, group_columns)
    threshold = cast(float, asked.threshold)
    scores = log_columns.scores(next(columns), asked.score, threshold)
    outcomes = next(columns)
    labels, event = log_columns.outcomes(outcomes, asked.positive)
    patients = log_columns.patients(next(columns), notes) if "patient" in roles else np.arange(len(scores))
    timeline = None
    if timing.at is None:
        log_columns.require_filled(labels, asked.label)
        weights = np.ones(len(labels))
        if asked.horizon is not None:
            ended = endings(labels, competing_events(outcomes, labels == 1, asked.censored, notes))
            labels, weights = at_horizon(next(columns), ended, asked.horizon, notes)
            event = f"{event} by {asked.time} {asked.horizon:g}"
        rows = _scored_rows(scores, labels, weights, notes)
        cohort = _cohort(
            labels[rows], scores[rows], threshold, asked.score, patients=patients[rows], weights=weights[rows]
        )
    else:
        times = read_times(islice(columns, 1 if timing.event_at is None else 2), timing.date_order)
        stays = Stays.of(scores, labels, patients, times, timing.lead, notes)
        rows, timeline = stays.first_rows, stays.timeline(threshold)
        highest = stays.highest(scores)
        cohort = _cohort(stays.labels, highest, threshold, asked.score, shuffled_auroc=stays.shuffled_auroc())
        cohort = evolve(cohort, no_probability=cohort.no_probability or "the highest of many scores is no probability")
    if len(np.unique(cohort.labels)) < 2:
        raise InputError(f"{'all' if cohort.labels.any() else 'none'} have the event; the audit needs both outcomes")
    return Log(
        cohort=cohort,
        name=f"the risks in {source.name}" if isinstance(source, Path) else "the logged risks",
        label=str(asked.label),
        event=event,
        notes=tuple(notes),
        hashes={"test_values": digest(cohort.labels, cohort.patients), "predictions": digest(cohort.risk)},
        groups=_groups(table, columns, groups, rows),
        timeline=timeline,
    )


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


def _groups(
    table: LongTable, columns: Iterator[pd.Series], names: Collection[Hashable] | None, rows: Array
) -> dict[str, Grouping]:
    """Of the cases that these `rows` stand for."""
    cells = pd.DataFrame({each.name: each.iloc[rows].reset_index(drop=True) for each in columns})
    if names and cells.columns.empty:
        cells = pd.DataFrame(columns=table.names)  # for the message, which lists the log's columns
    return groupings(cells[:0], cells, names)


def _group_columns(table: LongTable, names: Collection[Hashable]) -> Iterator[Hashable]:
    """Those that may be one of `names`, or one of its one-hot columns."""
    stems = [fold(name).replace(" ", "_") for name in names]
    for column in table.names:
        spelt = fold(column).replace(" ", "_").rpartition("__")[2]
        if any(spelt == stem or (spelt.startswith(stem) and not spelt[len(stem)].isalnum()) for stem in stems):
            yield column
