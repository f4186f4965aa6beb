"""The columns of a log that were, or may have been, the model's inputs."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from superred import InputError
from superred.typing import Array
from superred_claims._tables.long import LongTable
from superred_claims.sps._request.request import Request
from superred_claims.sps._stats.clauses import Column
from superred_claims.sps._stats.patients import sample_of_patients
from superred_claims.sps._subjects.cohort import Features
from superred_claims.sps._subjects.labels import key
from superred_claims.sps._subjects.roles.identifiers import holds_dates, identifiers
from superred_claims.sps._subjects.roles.names import names_a_time, words
from superred_claims.sps._subjects.roles.patients import copies_in
from superred_claims.sps._subjects.tables import find, pick

_MOST_ROWS, _MOST_CELLS = 200_000, 10_000_000
_ROLES = ("risk", "label", "at", "event_at", "time")
_MOSTLY = 0.5
_NEGATIVE = re.compile(r"^\s*(?:\((.+)\)|(.+)-|−(.+))\s*$")  # as a ledger or a typesetter writes it
_OF_A_MEASUREMENT = re.compile(r"[1-9]\d*|(pro)?thrombin|thromboplastin|clotting|refill")
"""As in `gcs_day_1` and `prothrombin_time`, which only sound like times."""


def features_in(table: LongTable, request: Request, rows: Array, patients: Array, length: int) -> Features | None:
    """Each case (m,) is of one of the `patients`, and has its cells in one of the `rows` of a log of this `length`."""
    names = _candidates(table, request)
    if not names:
        return None
    cases = sample_of_patients(patients, min(_MOST_ROWS, _MOST_CELLS // len(names)))
    chosen = np.zeros(length, bool)
    chosen[rows[cases]] = True
    cells = _read(table, names, chosen).iloc[np.searchsorted(np.flatnonzero(chosen), rows[cases])]
    ids, are_stated = identifiers(cells, request), bool(request.tables.features)
    kept = [name for name in names if name not in ids and cells[name].notna().any() and not holds_dates(cells[name])]
    if not kept and are_stated and cells.isna().all().any():
        raise InputError("the inputs that --features names are blank in every row; check their feed, or the export")
    if not kept:
        return None
    columns = [_column(cells[name]) for name in kept]
    if not are_stated:
        return Features(cases=cases, columns=columns, inputs=[])
    inputs = [str(name) for name in names if name in kept or name in ids or cells[name].isna().all()]
    return Features(cases=cases, columns=columns, inputs=inputs, ids=[_column(cells[name]) for name in ids])


def copies_in_log(table: LongTable, request: Request, scores: Array, notes: list[str]) -> Array | None:
    """`copies_in`, for a log without ids. Its `scores` (n,) follow from its other columns, so they prove no copy."""
    risk = find(table.header, request.outcome.risk)
    names = [name for name in table.names if name != risk]
    if "patient" in request.declined or len(scores) * len(names) > _MOST_CELLS or pd.Series(scores).is_unique:
        return None
    return copies_in(_read(table, names, np.ones(len(scores), bool)), notes)


def _candidates(table: LongTable, request: Request) -> list[Hashable]:
    header, given = table.header, request.tables
    for names, flag in ((given.features, "--features"), (given.drop, "--drop")):
        pick(header, list(names), "log's", f"named by {flag}")
    taken = {find(header, request.given[role]) for role in _ROLES if role in request.given}
    stated = list(dict.fromkeys(find(header, name) for name in given.features))
    if find(header, request.outcome.label) in stated:
        raise InputError("--features names the outcome, which cannot be one of the model's inputs")
    for role in ("time", "event_at"):
        if role in request.given and (name := find(header, request.given[role])) in stated:
            raise InputError(
                f"--features names {name!r}, the outcome's time, which cannot be one of the model's inputs"
            )
    if stated or "features" in request.declined:
        return [name for name in stated if name not in taken]
    taken |= {find(header, name) for name in (*given.drop, request.people.patient) if name is not None}
    return [name for name in table.names if name not in taken and not _is_a_time(name)]


def _is_a_time(name: Hashable) -> bool:
    return names_a_time(name) and not any(map(_OF_A_MEASUREMENT.fullmatch, words(name)))


def _read(table: LongTable, names: Sequence[Hashable], chosen: Array) -> pd.DataFrame:
    """No model reads these cells, so a stray word among numbers must not stop the audit: it becomes a blank."""
    columns = table.read(names, chosen, lenient=names, mend=_numbers_if_mostly)
    return pd.DataFrame({each.name: each for each in columns})


def _numbers_if_mostly(text: pd.Series) -> pd.Series:
    signed = text.astype("string").str.replace(_NEGATIVE, r"-\1\2\3", regex=True)
    numbers = pd.to_numeric(signed.str.replace(",", "."), errors="coerce")
    return numbers.astype(float) if numbers.count() > _MOSTLY * text.count() else text


def _column(cells: pd.Series) -> Column:
    name = str(cells.name)
    numbers = pd.to_numeric(cells.astype(object), errors="coerce") if cells.dtype.kind not in "iufb" else cells
    if numbers.count() == cells.count():
        values = numbers.to_numpy(float, na_value=np.nan)
        return Column(name, np.where(np.isfinite(values), values, np.nan))
    text = cells.astype(object).map(str, na_action="ignore")
    keys = {level: key(level) for level in sorted(text.dropna().unique(), reverse=True)}
    spellings = {folded: level for level, folded in keys.items()}
    levels = sorted(spellings)
    codes = pd.Index(levels).get_indexer(text.map(keys))
    return Column(name, np.where(codes < 0, np.nan, codes), [spellings[level].strip() for level in levels])
