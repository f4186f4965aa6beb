"""From a reference and a log to their periods. Of a long log, only a sample of the inputs is ever held."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import ANY_LEVEL, fold
from superred_claims._tables.long import LongTable, open_table
from superred_claims._tables.times import DAY, read_times, without_zone
from superred_claims.sps._request.request import Request
from superred_claims.sps._stats.disclosure import FEWEST_SHOWN
from superred_claims.sps._stats.ranks import risks_by_rank
from superred_claims.sps._subjects import tables
from superred_claims.sps._subjects.hashes import digest
from superred_claims.sps._subjects.log import log_columns
from superred_claims.sps._subjects.log.log_columns import UNKNOWN
from superred_claims.sps._subjects.periods import columns, inputs, outcomes, periods
from superred_claims.sps._subjects.periods.backlog import Backlog
from superred_claims.sps._subjects.periods.reference import Reference, column, named
from superred_claims.sps._subjects.periods.rows import Rows, between, taken
from superred_claims.sps._subjects.periods.subject import REQUIREMENTS, Monitored, PeriodSetup
from superred_claims.sps._subjects.roles.names import names_a_site
from superred_claims.sps._subjects.roles.patients import id_candidates, patients_in_log, site_candidates

_MOST_SAMPLED, _FEWEST_SAMPLED, _SAMPLED_CELLS = 20_000, 2000, 20_000_000
_ROUNDINGS, _ROUNDED_ALIKE = (1, 2, 3), 3
"""The decimals that are looked for, and the number of latest periods in which."""
_OVERDUE_PERIODS, _OVERDUE_WEEKS = 3, 13
"""Without --outcome-after, a period's outcomes are overdue once the log has gone on for both this long."""


@frozen(eq=False, kw_only=True)
class _Log:
    """Its `rows` in the order of their periods, and each one's position in the file. With the reference's labels."""

    rows: Rows
    order: Array
    cut: periods.Periods
    week: float
    accepted_labels: Array

    @property
    def edges(self) -> Array:
        return np.cumsum([0, *np.bincount(self.cut.of_row)])


def monitored(model: Any, request: Request) -> Monitored:
    """`model` is the request's, assembled; or `None`."""
    notes: list[str] = []
    reference = Reference.of(model, request, notes)
    table = _open_log(reference, request)
    inferred: list[str] = []
    label = outcomes.unnamed_outcome(_may_be_outcomes(table, reference, request), reference.risk, request, inferred)
    if label is not None:
        told = evolve(request, given={**request.given, "label": label}, outcome=evolve(request.outcome, label=label))
        subject = monitored(model, told)
        return evolve(subject, notes=[*inferred, *subject.notes])
    if request.outcome.label is None and request.timing.outcome_after is not None:
        raise InputError("--outcome-after needs --label: the column of outcomes")
    watched = inputs.watched_in(table, reference, request, notes)
    for_groups = inputs.groups_in(table, reference, request, notes)
    log = _read_log(table, reference, request, notes)

    sample = _sampled(log.edges, len(watched), len(reference.table), notes)
    chosen = np.zeros(len(log.rows), bool)
    chosen[log.order[sample]] = True
    logged = inputs.read_sample(table, chosen, watched | for_groups, reference, request)
    logged = logged.iloc[np.searchsorted(np.flatnonzero(chosen), log.order[sample])].reset_index(drop=True)
    accepted_sample = _sample(len(reference.table), _MOST_SAMPLED)
    accepted = reference.table.iloc[accepted_sample]
    absent = [str(name) for name in reference.watched if name not in watched]
    if not reference.names_its_inputs:
        watched = {name: in_log for name, in_log in watched.items() if name not in reference.only_passed}
        watched = inputs.without_bookkeeping(watched, accepted, logged, notes)
    measured = (inputs.with_lengths(each[list(watched)], reference.texts) for each in (accepted, logged))
    accepted_inputs, logged_inputs = inputs.comparable(next(measured), next(measured), request, notes)
    accepted_groups, logged_groups = inputs.grouped(accepted, logged[list(for_groups)], watched, request, notes)
    standard = Rows(
        name="reference",
        risk=reference.risk,
        labels=log.accepted_labels,
        due=np.ones(len(reference.table), bool),
        patients=reference.patients(request, notes),
        sample=accepted_sample,
        inputs=accepted_inputs,
        groups=accepted_groups,
    )
    points = _risks_of_points(standard) if request.outcome.score and standard.judged.any() else None
    standard = evolve(standard, points=points)
    log = evolve(log, rows=evolve(log.rows, sample=sample, inputs=logged_inputs, groups=logged_groups, points=points))

    setups = list(_setups(log, standard, request))
    if reference.model is not None:
        parts = (logged.iloc[start:stop] for start, stop in pairwise(np.searchsorted(sample, log.edges)))
        asks = [partial(reference.model.risk, part) for part in parts]
        setups = [evolve(each, absent=absent, model_risk=ask) for each, ask in zip(setups, asks, strict=True)]
    has = {
        "model": reference.model is not None,
        "table": bool(watched),
        "groups": not accepted_groups.columns.empty,
        "probability": not request.outcome.score,
    }
    return Monitored(
        name=request.tables.log.name if isinstance(request.tables.log, Path) else "the log",
        setups=setups,
        just_begun=log.cut.last_share < 1 / 2,
        lacking={name: reason for name, reason in REQUIREMENTS.items() if not has[name]},
        notes=list(dict.fromkeys(notes)),
        digest=_digest([standard, log.rows], log.edges, log.cut.durations),
    )


def _open_log(reference: Reference, request: Request) -> LongTable:
    """What is text in the reference stays text. So do the columns that are not used, whatever they hold."""
    table, watched = reference.table, reference.watched
    roles = set(map(fold, named(request, "risk", "label")))
    unused = [*(name for name in table if name not in watched), *request.tables.drop, *named(request, "patient", "at")]
    text: dict[str, list[str]] = {str(name): [] for name in unused if fold(name) not in roles}
    text |= {str(name): words for name in watched if (words := columns.words_of(table[name]))}
    text |= {str(name): [ANY_LEVEL] for name in reference.texts}
    return open_table(request.tables.log, label=str(request.outcome.risk), text=text, sheet=request.tables.sheet("log"))


def _may_be_outcomes(log: LongTable, reference: Reference, request: Request) -> pd.DataFrame:
    """The reference's columns that the log has too, but for those that are dropped or are the model's inputs."""
    known = [*request.tables.drop, request.outcome.risk, *(reference.watched if reference.names_its_inputs else ())]
    others = tables.without(reference.table, known, "", strict=False)
    return others[[name for name in others if tables.find(log.header, name) is not None]]


def _read_log(table: LongTable, reference: Reference, request: Request, notes: list[str]) -> _Log:
    """All its rows, without their inputs."""
    asked, timing = request.outcome, request.timing
    has_label = column(table.header, asked.label) is not None
    roles = log_columns.named(table, request, "at", "risk", *(["label"] if has_label else []))
    ids = id_candidates(request, table.names)
    event_times = outcomes.event_time_candidates(request, table.names) if has_label else []
    table.keep_as_text([*ids, *event_times])
    if ids and request.people.patient is None:
        ids += site_candidates(table.names)
    cells = table.read([*roles.values(), *event_times, *ids])
    [times] = read_times(iter([without_zone(next(cells))]), timing.date_order)
    count = len(times.values)
    if not count:
        raise InputError("the log has no rows")
    cut = periods.cut(times, timing.every, notes)
    risk = log_columns.scores(next(cells), asked.score, asked.threshold, request.tables.missing)
    standard, labels = np.full(len(reference.table), UNKNOWN, np.int8), np.full(count, UNKNOWN, np.int8)
    if asked.label is not None:
        logged = next(cells) if has_label else pd.Series(np.full(count, np.nan, np.float32))
        standard, labels = columns.outcomes(column(reference.table, asked.label), logged, asked.positive, notes)
        if not has_label:
            notes.append(f"The log has no column {asked.label!r}, so no outcome is known yet.")
    due = outcomes.due_rows(times, labels == 1, [next(cells) for _ in event_times], request, notes)
    labels[~due] = UNKNOWN
    patients = patients_in_log(cells, risk, labels, request, notes)
    if patients is None:
        patients = np.arange(count, dtype=np.int32)
        notes.append(
            "The log shows no column of patients' ids, so each row counts as a patient. If not, give --patient."
        )
    if np.isnan(risk).any():
        notes.append("Rows without a score count for the inputs' checks, and for no other.")
    order = np.argsort(cut.of_row, kind="stable")
    rows = taken(Rows(name="log", risk=risk, labels=labels, due=due, patients=patients), order)
    return _Log(rows=rows, order=order, cut=cut, week=7 * DAY if times.in_seconds else 0, accepted_labels=standard)


def _sampled(edges: Array, width: int, reference_rows: int, notes: list[str]) -> Array:
    """The positions of the rows whose inputs and groups are judged."""
    sizes = np.diff(edges)
    most = int(np.clip(_SAMPLED_CELLS // (len(sizes) * max(1, width)), _FEWEST_SAMPLED, _MOST_SAMPLED))
    if width and (sizes.max() > most or reference_rows > _MOST_SAMPLED):
        notes.append(
            f"Inputs and groups were judged on at most {most:,} random rows of each period, and {_MOST_SAMPLED:,} of "
            "the reference. Risks and outcomes were judged on all."
        )
    return np.concatenate([start + _sample(size, most) for start, size in zip(edges, sizes, strict=False)])


def _sample(count: int, size: int) -> Array:
    if count <= size:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


def _risks_of_points(reference: Rows) -> tuple[Array, Array]:
    labels, points = reference.labels[reference.judged].astype(int), reference.risk[reference.judged]
    distinct, first = np.unique(points, return_index=True)
    return distinct, risks_by_rank(labels, points, np.ones(len(labels)), np.ones(len(labels), bool))[first]


def _setups(log: _Log, standard: Rows, request: Request) -> Iterator[PeriodSetup]:
    """Rounding moves some risks over the threshold and onto one another, so what is compared is rounded alike."""
    asked = request.outcome

    @cache
    def rounded(decimals: int | None) -> tuple[Rows, list[Rows], dict[bool, Backlog]]:
        reference, rows = (
            each if decimals is None else evolve(each, risk=each.risk.round(decimals)) for each in (standard, log.rows)
        )
        parts = _periods(evolve(log, rows=rows), request)
        return reference, parts, {each: Backlog.of(rows, parts, with_inputs=each) for each in (False, True)}

    of_reference = _decimals(standard.risk)
    of_periods = [_decimals(log.rows.risk[start:stop]) for start, stop in pairwise(log.edges)]
    for count in range(1, len(of_periods) + 1):
        found = [of_reference, *of_periods[max(0, count - _ROUNDED_ALIKE) : count]]
        reference, parts, backlogs = rounded(None if asked.score else min(filter(None, found), default=None))
        yield PeriodSetup(
            reference=reference,
            periods=parts[:count],
            threshold=cast(float, asked.threshold),
            is_score=asked.score,
            week=log.week,
            sites=[str(name) for name in standard.groups if names_a_site(name)],
            absent=[],
            model_risk=None,
            backlogs=backlogs,
        )


def _periods(log: _Log, request: Request) -> list[Rows]:
    durations, parts, has_had_outcomes = log.cut.durations, [], False
    for number, (start, stop) in enumerate(pairwise(log.edges)):
        later = durations[number + 1 :]
        is_old = len(later) > _OVERDUE_PERIODS and later.sum() >= _OVERDUE_WEEKS * log.week
        about = {"name": log.cut.names[number], "duration": float(durations[number]), "lull": log.cut.lulls[number]}
        # Events may come long before the rest. But once most rows are known to have had none, the wait is over.
        has_had_outcomes = has_had_outcomes or 2 * (log.rows.labels[start:stop] == 0).sum() > stop - start
        is_overdue = bool(is_old and has_had_outcomes) or "outcome_after" in request.given
        parts.append(between(log.rows, start, stop, is_overdue=is_overdue, **about))
        has_had_outcomes = has_had_outcomes or bool(parts[-1].judged.any())
    return parts


def _decimals(risk: Array) -> int | None:
    """To how many these risks were rounded, if they show it."""
    values = risk[~np.isnan(risk)][:_MOST_SAMPLED]
    if len(values) < FEWEST_SHOWN or not np.ptp(values):
        return None
    return next((each for each in _ROUNDINGS if np.allclose(values, values.round(each), 0, 1e-9)), None)


def _digest(parts: Sequence[Rows], *arrays: Array) -> str:
    hashed = hashlib.sha256(digest(*arrays).encode())
    for part in parts:
        frames = (each for each in (part.inputs, part.groups) if each.size)
        cells = [pd.util.hash_pandas_object(each, index=False).to_numpy() for each in frames]
        hashed.update(digest(part.risk, part.labels, part.due, part.patients, *cells).encode())
    return hashed.hexdigest()
