"""From a reference and a log to their periods. Of a long log, only a sample of the inputs is ever held."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from superred import InputError
from superred.typing import Array
from superred_claims._tables.cells import fold
from superred_claims._tables.long import LongTable, open_table
from superred_claims._tables.times import read_times
from superred_claims.sps._subjects import tables
from superred_claims.sps._subjects.arguments import check_threshold, digest
from superred_claims.sps._subjects.log import log_columns
from superred_claims.sps._subjects.log.log_columns import UNKNOWN
from superred_claims.sps._subjects.model import is_source, needs_of
from superred_claims.sps._subjects.periods import columns, periods
from superred_claims.sps._subjects.periods.model import Accepted
from superred_claims.sps._subjects.periods.subject import REQUIREMENTS, Monitored, PeriodSetup, Rows
from superred_claims.sps._subjects.table.reading import read_for
from superred_targets.classifier import Needs

Inputs = Mapping[str, Any]
"""The arguments of `monitor`, by name."""

_MOST_SAMPLED, _FEWEST_SAMPLED, _SAMPLED_CELLS = 20_000, 2000, 20_000_000
_ROLES = ("at", "risk", "label", "patient", "event_at")
_ROUNDINGS, _FEWEST_ROUNDED = (2, 3), 10


def prepare(model: Any, test: Any, log: Any, inputs: Inputs) -> Monitored:
    """`model` is assembled, or `None`."""
    _check(inputs)
    notes: list[str] = []
    reference = _reference(test, Needs() if model is None else needs_of(model), inputs)
    own = {role: _column(reference, inputs[role]) for role in ("risk", "label", "patient")}
    features = tables.without(reference, [each.name for each in (own["risk"], own["label"]) if each is not None], "")
    features = tables.without(features, inputs["drop"], "", strict=False)
    if inputs["label"] is not None:
        tables.pick(reference, [inputs["label"]], "reference", "named by --label")
    if model is None:
        accepted, candidates = None, _without_times_and_ids(features, inputs, notes)
        logged_risk = tables.pick(reference, [inputs["risk"]], "reference", "named by --risk, as no MODEL was given")
        risk = log_columns.scores(logged_risk[inputs["risk"]], inputs["score"])
    else:
        accepted, risk = Accepted.of(model, features, own["label"], own["risk"], inputs, notes)
        candidates = accepted.watched

    table = _open_log(log, reference, candidates, inputs)
    header = pd.DataFrame(columns=table.names)
    if unknown := [name for name in inputs["drop"] if all(tables.find(t, name) is None for t in (header, reference))]:
        raise InputError(f"neither table has the column {unknown[0]!r}, which is named to be dropped")
    in_log = {name: found for name in candidates if (found := tables.find(header, name)) is not None}
    if absent := [str(name) for name in candidates if name not in in_log]:
        notes.append(f"Not watched, as the log lacks them: {', '.join(absent)}.")
    cut, whole, labels = _read_log(table, own["label"], len(reference), inputs, notes)
    positions = np.split(np.argsort(cut.of_row, kind="stable"), np.cumsum(np.bincount(cut.of_row))[:-1])
    size = int(np.clip(_SAMPLED_CELLS // (len(positions) * max(1, len(in_log))), _FEWEST_SAMPLED, _MOST_SAMPLED))
    samples = [_sample(len(each), size) for each in positions]
    if in_log and (any(len(each) > size for each in positions) or len(reference) > _MOST_SAMPLED):
        notes.append(
            f"Inputs were judged on at most {size:,} random rows of each period, and {_MOST_SAMPLED:,} of the "
            "reference. Risks and outcomes were judged on all."
        )

    chosen = np.zeros(len(whole), bool)
    chosen[np.concatenate([rows[sample] for rows, sample in zip(positions, samples, strict=True)])] = True
    taken = table.take(list(dict.fromkeys([tables.find(header, inputs["at"]), *in_log.values()])), chosen)
    logged = pd.DataFrame({name: columns.respelt(taken[in_log[name]], reference[name]) for name in in_log}, taken.index)
    sample = _sample(len(reference), _MOST_SAMPLED)
    both = {str(n): columns.comparable(reference[n].iloc[sample], logged[n], inputs["missing"]) for n in in_log}
    standard = Rows(
        name="reference",
        risk=risk if inputs["score"] else _rounded_like(risk, whole.risk[chosen]),
        labels=labels,
        due=np.ones(len(reference), bool),
        patients=_reference_patients(own["patient"], len(reference), inputs, notes),
        sample=sample,
        inputs=pd.DataFrame({name: pair[0] for name, pair in both.items()}, range(len(sample))),
    )
    watched = pd.DataFrame({name: pair[1] for name, pair in both.items()}, taken.index)

    each_period, setups, period_of_taken = [], [], cut.of_row[chosen]
    for number, name in enumerate(cut.names):
        inside = period_of_taken == number
        each_period.append(_part(whole, name, positions[number], samples[number], watched[inside]))
        setup = PeriodSetup(
            reference=standard,
            periods=tuple(each_period),
            threshold=inputs["threshold"],
            is_score=inputs["score"],
            absent=absent if accepted else [],
            model_risk=partial(accepted.risk, logged[inside]) if accepted else None,
        )
        setups.append(setup)
    has = {"model": accepted is not None, "table": bool(in_log), "probability": not inputs["score"]}
    return Monitored(
        name=Path(log).name if is_source(log) else "the log",
        setups=setups,
        lacking={name: reason for name, reason in REQUIREMENTS.items() if not has[name]},
        notes=notes,
        digest=_digest([standard, *each_period], risk),
    )


def _check(inputs: Inputs) -> None:
    if lacking := [f"--{name}" for name in ("at", "risk", "threshold") if inputs[name] is None]:
        raise InputError(f"to monitor a log, also give {' and '.join(lacking)}")
    check_threshold(inputs["threshold"], inputs["score"])
    named: dict[str, str] = {}
    for role in ("at", "risk", "label"):
        if named.setdefault(fold(inputs[role]), role) != role:
            raise InputError(f"--{named[fold(inputs[role])]} and --{role} name the same column")
    if inputs["outcome_after"] is not None and inputs["label"] is None:
        raise InputError("--outcome-after needs --label: the column of outcomes")


def _reference(test: Any, wants: Needs, inputs: Inputs) -> pd.DataFrame:
    if is_source(test):
        as_audit = {**inputs, "time": None}
        test = read_for(wants, Path(test), as_audit, inputs["sheets"].get("test"), inputs["codes"]).frame
    if not isinstance(test, pd.DataFrame):
        raise InputError(f"give the reference as a DataFrame or the path of a table; got {type(test).__name__}")
    if test.columns.has_duplicates:
        raise InputError(f"the reference has two columns named {test.columns[test.columns.duplicated()][0]!r}")
    if inputs["split"] is not None:
        test = tables.two_parts(test, inputs["split"], [])[1]
    if test.empty:
        raise InputError("the reference has no rows")
    return test.reset_index(drop=True)


def _column(table: pd.DataFrame, name: Hashable | None) -> pd.Series | None:
    found = None if name is None else tables.find(table, name)
    return None if found is None else table[found]


def _without_times_and_ids(features: pd.DataFrame, inputs: Inputs, notes: list[str]) -> list[Hashable]:
    features = tables.without(features, [inputs[role] for role in _ROLES if inputs[role] is not None], "", strict=False)
    if others := [name for name, cells in features.items() if columns.is_time_or_id(cells)]:
        notes.append(f"Not watched, as they seem to be times or ids: {', '.join(map(str, others))}.")
    return [name for name in features if name not in others]


def _open_log(log: Any, reference: pd.DataFrame, watched: Sequence[Hashable], inputs: Inputs) -> LongTable:
    """What is text in the reference stays text. So do the columns that are not used, whatever they hold."""
    roles = {fold(inputs[role]) for role in ("risk", "label")}
    unused = [*(name for name in reference if name not in watched), *inputs["drop"], inputs["patient"], inputs["at"]]
    text: dict[str, list[str]] = {str(name): [] for name in unused if name is not None and fold(name) not in roles}
    text |= {str(name): words for name in watched if (words := columns.words_of(reference[name]))}
    return open_table(log, label=str(inputs["risk"]), text=text, sheet=inputs["sheets"].get("log"))


def _read_log(
    table: LongTable, reference_labels: pd.Series | None, reference_rows: int, inputs: Inputs, notes: list[str]
) -> tuple[periods.Periods, Rows, Array]:
    """The log's periods, all its rows without their inputs, and the reference's labels."""
    has_label = reference_labels is not None and _column(pd.DataFrame(columns=table.names), inputs["label"]) is not None
    roles = [role for role in ("at", "risk", "patient", *["label"] * has_label) if inputs[role] is not None]
    cells = log_columns.read(table, {f"--{role}": inputs[role] for role in roles})
    [times] = read_times(iter([next(cells)]), inputs["date_order"])
    if not (count := len(times.values)):
        raise InputError("the log has no rows")
    cut, due = periods.cut(times, inputs["every"], notes), np.ones(count, bool)
    if inputs["outcome_after"] is not None:
        due = times.values <= times.values.max() - times.length(inputs["outcome_after"], "--outcome-after")
        notes.append(f"Rows within {inputs['outcome_after']} of the log's end were not judged on their outcomes.")
    risk = log_columns.scores(next(cells), inputs["score"])
    patients = np.arange(count, dtype=np.int32) if "patient" not in roles else log_columns.patients(next(cells), notes)
    standard, labels = np.full(reference_rows, UNKNOWN, np.int8), np.full(count, UNKNOWN, np.int8)
    if reference_labels is not None:
        logged = next(cells) if has_label else pd.Series(np.full(count, np.nan, np.float32))
        standard, labels = columns.outcomes(reference_labels, logged, inputs["positive"], notes)
        labels[~due] = UNKNOWN
        if not has_label:
            notes.append(f"The log has no column {inputs['label']!r}, so no outcome is known yet.")
    if np.isnan(risk).any():
        notes.append("Rows without a score count for the inputs' checks, and for no other.")
    whole = Rows(name="", risk=risk, labels=labels, due=due, patients=patients, sample=risk[:0], inputs=pd.DataFrame())
    return cut, whole, standard


def _reference_patients(ids: pd.Series | None, count: int, inputs: Inputs, notes: list[str]) -> Array:
    if ids is not None:
        return log_columns.patients(ids, notes)
    if inputs["patient"] is None:
        notes.append(
            "Each row counts as a different patient. If one has several, give --patient, or expect false alarms."
        )
    else:
        notes.append(f"The reference has no column {inputs['patient']!r}, so each of its rows counts as a patient.")
    return np.arange(count)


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
