"""From a reference and a log to their periods. Of a long log, only a sample of the inputs is ever held."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import fold
from superred_claims._tables.long import LongTable, open_table
from superred_claims._tables.times import read_times
from superred_claims.sps._request.request import Request
from superred_claims.sps._subjects import tables
from superred_claims.sps._subjects.hashes import digest
from superred_claims.sps._subjects.log import log_columns
from superred_claims.sps._subjects.log.log_columns import UNKNOWN
from superred_claims.sps._subjects.model import needs_of
from superred_claims.sps._subjects.periods import columns, periods
from superred_claims.sps._subjects.periods.model import Accepted
from superred_claims.sps._subjects.periods.subject import REQUIREMENTS, Monitored, PeriodSetup, Rows
from superred_claims.sps._subjects.roles.identifiers import holds_dates, identifiers
from superred_claims.sps._subjects.roles.markers import Markers, unnamed_markers
from superred_claims.sps._subjects.roles.patients import id_candidates, patients_in, patients_in_log
from superred_claims.sps._subjects.table.reading import read_for
from superred_targets.classifier import Needs

_MOST_SAMPLED, _FEWEST_SAMPLED, _SAMPLED_CELLS = 20_000, 2000, 20_000_000
_ROLES = ("at", "risk", "label", "patient", "event_at")
_ROUNDINGS, _FEWEST_ROUNDED = (2, 3), 10


@frozen(eq=False, kw_only=True)
class _Reference:
    """The rows on which the model was accepted, with the columns that may be `watched`."""

    table: pd.DataFrame
    risk: Array
    watched: Sequence[Hashable]
    model: Accepted | None


def monitored(model: Any, request: Request) -> Monitored:
    """`model` is the request's, assembled; or `None`."""
    asked, notes = request.outcome, list[str]()
    reference = _reference(model, request, notes)
    table = _open_log(reference, request)
    in_log = _in_both(reference, table, request, notes)
    cut, whole, labels = _read_log(table, reference, request, notes)
    positions = np.split(np.argsort(cut.of_row, kind="stable"), np.cumsum(np.bincount(cut.of_row))[:-1])
    samples = _samples(positions, len(in_log), len(reference.table), notes)

    chosen = np.zeros(len(whole), bool)
    chosen[np.concatenate([rows[sample] for rows, sample in zip(positions, samples, strict=True)])] = True
    logged = _logged_inputs(table, chosen, in_log, reference, request)
    sample = _sample(len(reference.table), _MOST_SAMPLED)
    accepted_inputs, watched = _comparable(reference.table.iloc[sample], logged, request, notes)
    standard = Rows(
        name="reference",
        risk=reference.risk if asked.score else _rounded_like(reference.risk, whole.risk[chosen]),
        labels=labels,
        due=np.ones(len(labels), bool),
        patients=_reference_patients(reference.table, request, notes),
        sample=sample,
        inputs=accepted_inputs,
    )

    accepted = reference.model
    absent = [str(name) for name in reference.watched if name not in in_log]
    each_period, setups, period_of_taken = [], [], cut.of_row[chosen]
    for number, name in enumerate(cut.names):
        inside = period_of_taken == number
        each_period.append(_part(whole, name, positions[number], samples[number], watched[inside]))
        setup = PeriodSetup(
            reference=standard,
            periods=tuple(each_period),
            threshold=cast(float, asked.threshold),
            is_score=asked.score,
            absent=absent if accepted else [],
            model_risk=partial(accepted.risk, logged[inside]) if accepted else None,
        )
        setups.append(setup)
    has = {"model": accepted is not None, "table": bool(in_log), "probability": not asked.score}
    return Monitored(
        name=request.tables.log.name if isinstance(request.tables.log, Path) else "the log",
        setups=setups,
        lacking={name: reason for name, reason in REQUIREMENTS.items() if not has[name]},
        notes=list(dict.fromkeys(notes)),
        digest=_digest([standard, *each_period], reference.risk),
    )


def _reference(model: Any, request: Request, notes: list[str]) -> _Reference:
    asked = request.outcome
    table = _reference_table(Needs() if model is None else needs_of(model), request)
    features = tables.without(table, [*_named(request, "risk", "label"), *request.tables.drop], "", strict=False)
    if asked.label is not None:
        tables.pick(table, [asked.label], "reference", "named by --label")
    if model is not None:
        labels, own_risks = _column(table, asked.label), _column(table, asked.risk)
        accepted, risk = Accepted.of(model, features, labels, own_risks, request, notes)
        return _Reference(table=table, risk=risk, watched=accepted.watched, model=accepted)
    watched = _without_times_and_ids(features, request, notes)
    logged_risk = tables.pick(table, [asked.risk], "reference", "named by --risk, as no MODEL was given")
    risk = log_columns.scores(logged_risk[asked.risk], asked.score, asked.threshold)
    return _Reference(table=table, risk=risk, watched=watched, model=None)


def _reference_table(wants: Needs, request: Request) -> pd.DataFrame:
    given = request.tables
    role = "test" if given.data is None else "data"
    table = given.by_role[role]
    if isinstance(table, Path):
        table = read_for(wants, table, request, given.sheets.get("test") or given.sheet(role)).frame
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"give the reference as a DataFrame or the path of a table; got {type(table).__name__}")
    if table.columns.has_duplicates:
        raise InputError(f"the reference has two columns named {table.columns[table.columns.duplicated()][0]!r}")
    if given.split is not None:
        table = tables.two_parts(table, given.split, [])[1]
    if table.empty:
        raise InputError("the reference has no rows")
    return table.reset_index(drop=True)


def _named(request: Request, *roles: str) -> list[Hashable]:
    return [request.given[role] for role in roles if role in request.given]


def _column(table: pd.DataFrame, name: Hashable | None) -> pd.Series | None:
    found = None if name is None else tables.find(table, name)
    return None if found is None else table[found]


def _without_times_and_ids(features: pd.DataFrame, request: Request, notes: list[str]) -> list[Hashable]:
    features = tables.without(features, _named(request, *_ROLES), "", strict=False)
    ids = identifiers(features, request)
    if others := [name for name, cells in features.items() if name in ids or holds_dates(cells)]:
        notes.append(f"Not watched, as they seem to be times or ids: {', '.join(map(str, others))}.")
    return [name for name in features if name not in others]


def _open_log(reference: _Reference, request: Request) -> LongTable:
    """What is text in the reference stays text. So do the columns that are not used, whatever they hold."""
    table, watched = reference.table, reference.watched
    roles = set(map(fold, _named(request, "risk", "label")))
    unused = [*(name for name in table if name not in watched), *request.tables.drop, *_named(request, "patient", "at")]
    text: dict[str, list[str]] = {str(name): [] for name in unused if fold(name) not in roles}
    text |= {str(name): words for name in watched if (words := columns.words_of(table[name]))}
    return open_table(request.tables.log, label=str(request.outcome.risk), text=text, sheet=request.tables.sheet("log"))


def _in_both(reference: _Reference, log: LongTable, request: Request, notes: list[str]) -> dict[Hashable, Hashable]:
    """By each watched column that the log has too, its name there."""
    header = pd.DataFrame(columns=log.names)
    for name in request.tables.drop:
        if tables.find(header, name) is None and tables.find(reference.table, name) is None:
            raise InputError(f"neither table has the column {name!r}, which is named to be dropped")
    found = {name: tables.find(header, name) for name in reference.watched}
    if absent := [str(name) for name in found if found[name] is None]:
        notes.append(f"Not watched, as the log lacks them: {', '.join(absent)}.")
    return {name: in_log for name, in_log in found.items() if in_log is not None}


def _read_log(
    table: LongTable, reference: _Reference, request: Request, notes: list[str]
) -> tuple[periods.Periods, Rows, Array]:
    """The log's periods, all its rows without their inputs, and the reference's labels."""
    asked, timing = request.outcome, request.timing
    has_label = _column(pd.DataFrame(columns=table.names), asked.label) is not None
    named = log_columns.named(table, request, "at", "risk", *(["label"] if has_label else []))
    ids = id_candidates(request, table.names)
    table.keep_as_text(ids)
    cells = table.read([*named.values(), *ids])
    [times] = read_times(iter([next(cells)]), timing.date_order)
    count = len(times.values)
    if not count:
        raise InputError("the log has no rows")
    cut, due = periods.cut(times, timing.every, notes), np.ones(count, bool)
    if timing.outcome_after is not None:
        due = times.values <= times.values.max() - times.length(timing.outcome_after, "--outcome-after")
        notes.append(f"Rows within {timing.outcome_after} of the log's end were not judged on their outcomes.")
    risk = log_columns.scores(next(cells), asked.score, asked.threshold)
    standard, labels = np.full(len(reference.table), UNKNOWN, np.int8), np.full(count, UNKNOWN, np.int8)
    if asked.label is not None:
        logged = next(cells) if has_label else pd.Series(np.full(count, np.nan, np.float32))
        standard, labels = columns.outcomes(_column(reference.table, asked.label), logged, asked.positive, notes)
        labels[~due] = UNKNOWN
        if not has_label:
            notes.append(f"The log has no column {asked.label!r}, so no outcome is known yet.")
    patients = patients_in_log(cells, risk, labels, request, notes)
    if patients is None:
        patients = np.arange(count, dtype=np.int32)
        notes.append(
            "The log shows no column of patients' ids, so each row counts as a patient. If not, give --patient."
        )
    if np.isnan(risk).any():
        notes.append("Rows without a score count for the inputs' checks, and for no other.")
    whole = Rows(name="", risk=risk, labels=labels, due=due, patients=patients, sample=risk[:0], inputs=pd.DataFrame())
    return cut, whole, standard


def _samples(positions: Sequence[Array], width: int, reference_rows: int, notes: list[str]) -> list[Array]:
    """For each period, which of its rows have their inputs judged."""
    size = int(np.clip(_SAMPLED_CELLS // (len(positions) * max(1, width)), _FEWEST_SAMPLED, _MOST_SAMPLED))
    if width and (max(map(len, positions)) > size or reference_rows > _MOST_SAMPLED):
        notes.append(
            f"Inputs were judged on at most {size:,} random rows of each period, and {_MOST_SAMPLED:,} of the "
            "reference. Risks and outcomes were judged on all."
        )
    return [_sample(len(each), size) for each in positions]


def _logged_inputs(
    log: LongTable, chosen: Array, in_log: Mapping[Hashable, Hashable], reference: _Reference, request: Request
) -> pd.DataFrame:
    """The watched columns of the `chosen` rows, named and spelt as in the reference."""
    at = tables.find(pd.DataFrame(columns=log.names), request.timing.at)
    taken = log.take(list(dict.fromkeys([at, *in_log.values()])), chosen)
    respelt = {name: columns.respelt(taken[in_log[name]], reference.table[name]) for name in in_log}
    return pd.DataFrame(respelt, taken.index)


def _comparable(
    accepted: pd.DataFrame, logged: pd.DataFrame, request: Request, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A marker that the reference shows is a blank here, named or not: these cells go to no model."""
    missing = Markers.of(request.tables.missing, accepted)
    numeric = [name for name in logged if columns.is_numeric(accepted[name])]
    measured = {name: accepted[name].to_numpy(float, na_value=np.nan) for name in numeric}
    shown = unnamed_markers(measured, request.tables.not_missing)
    pairs = {}
    for name in logged:
        named = missing.in_column(name)
        unnamed = [marker for marker in shown.get(name, ()) if marker not in named]
        if unnamed:
            notes.append(f"In {name!r}, {' or '.join(f'{each:.10g}' for each in unnamed)} was watched as a blank.")
        pairs[str(name)] = columns.comparable(accepted[name], logged[name], [*named, *unnamed])
    return (
        pd.DataFrame({name: pair[0] for name, pair in pairs.items()}, range(len(accepted))),
        pd.DataFrame({name: pair[1] for name, pair in pairs.items()}, logged.index),
    )


def _reference_patients(reference: pd.DataFrame, request: Request, notes: list[str]) -> Array:
    patient = request.people.patient
    if patient is not None and tables.find(reference, patient) is None:
        notes.append(f"The reference has no column {patient!r}, so each of its rows counts as a patient.")
        return np.arange(len(reference))
    found = patients_in([reference], request, notes)
    return np.arange(len(reference)) if found is None else found.numbers[0]


def _sample(count: int, size: int) -> Array:
    if count <= size:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


def _rounded_like(risk: Array, logged: Array) -> Array:
    """A log that rounds its risks moves some over the threshold, so the reference's are rounded too."""
    values = np.unique(logged[~np.isnan(logged)])
    for decimals in _ROUNDINGS:
        if len(values) > _FEWEST_ROUNDED and np.allclose(values, values.round(decimals), 0, 1e-9):
            return np.asarray(risk.round(decimals))
    return risk


def _part(whole: Rows, name: str, rows: Array, sample: Array, inputs: pd.DataFrame) -> Rows:
    arrays = {field: getattr(whole, field)[rows] for field in ("risk", "labels", "due", "patients")}
    return evolve(whole, name=name, sample=sample, inputs=inputs.reset_index(drop=True), **arrays)


def _digest(parts: Sequence[Rows], model_risk: Array) -> str:
    hashed = hashlib.sha256(digest(model_risk).encode())
    for part in parts:
        cells = [pd.util.hash_pandas_object(part.inputs, index=False).to_numpy()] if part.inputs.size else []
        hashed.update(digest(part.risk, part.labels, part.due, part.patients, *cells).encode())
    return hashed.hexdigest()
