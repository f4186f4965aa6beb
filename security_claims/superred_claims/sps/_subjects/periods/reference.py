"""The rows on which the model was accepted, and which of their columns are watched."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from superred import InputError
from superred.typing import Array
from superred_claims.sps._request.request import Request
from superred_claims.sps._request.values import UNREVIEWED
from superred_claims.sps._subjects import tables
from superred_claims.sps._subjects.labels import unknowns_blanked
from superred_claims.sps._subjects.log import log_columns
from superred_claims.sps._subjects.model import as_list, needs_of
from superred_claims.sps._subjects.periods.model import Accepted
from superred_claims.sps._subjects.periods.outcomes import event_time_candidates
from superred_claims.sps._subjects.roles.identifiers import holds_dates, identifiers
from superred_claims.sps._subjects.roles.patients import patients_in
from superred_claims.sps._subjects.table.free_text import text_columns
from superred_claims.sps._subjects.table.reading import read_for
from superred_targets.classifier import Needs


@frozen(eq=False, kw_only=True)
class Reference:
    """Its `table` and `risk`, with the columns that may be `watched`. Some are `only_passed` on to the `model`.

    The `texts` are watched by their length.
    """

    table: pd.DataFrame
    risk: Array
    watched: Sequence[Hashable]
    model: Accepted | None
    texts: Collection[Hashable]
    only_passed: Collection[Hashable] = ()

    @classmethod
    def of(cls, model: Any, request: Request, notes: list[str]) -> Reference:
        asked = request.outcome
        table = _table(Needs() if model is None else needs_of(model), request)
        features = tables.without(table, [*named(request, "risk", "label"), *request.tables.drop], "", strict=False)
        if asked.label is not None:
            outcomes = tables.pick(table, [asked.label], "reference", "named by --label")[asked.label]
            table[tables.find(table, asked.label)] = unknowns_blanked(outcomes, UNREVIEWED, as_list(asked.positive))
        if model is not None:
            labels, own_risks = column(table, asked.label), column(table, asked.risk)
            accepted, risk = Accepted.of(model, features, labels, own_risks, request, notes)
            reference = cls(table=table, risk=risk, watched=accepted.watched, model=accepted, texts=accepted.texts)
            if reference.names_its_inputs:
                return reference
            measured = _without_times_and_ids(accepted.features, accepted.texts, request, notes)
            return evolve(reference, only_passed=set(accepted.watched).difference(measured))
        texts = text_columns(features, Needs(), request)
        watched = _without_times_and_ids(features, texts, request, notes)
        logged_risk = tables.pick(table, [asked.risk], "reference", "named by --risk, as no MODEL was given")
        risk = log_columns.scores(logged_risk[asked.risk], asked.score, asked.threshold, request.tables.missing)
        return cls(table=table, risk=risk, watched=watched, model=None, texts=texts)

    @property
    def names_its_inputs(self) -> bool:
        """Whether there is a model that does. A function is given every column, whichever it uses."""
        return self.model is not None and self.model.matching.wants.names is not None

    def patients(self, request: Request, notes: list[str]) -> Array:
        patient = request.people.patient
        if patient is not None and tables.find(self.table, patient) is None:
            notes.append(f"The reference has no column {patient!r}, so each of its rows counts as a patient.")
            return np.arange(len(self.table))
        found = patients_in([self.table], request, notes)
        return np.arange(len(self.table)) if found is None else found.numbers[0]


def named(request: Request, *roles: str) -> list[Hashable]:
    return [request.given[role] for role in roles if role in request.given]


def column(table: pd.DataFrame, name: Hashable | None) -> pd.Series | None:
    found = None if name is None else tables.find(table, name)
    return None if found is None else table[found]


def _table(wants: Needs, request: Request) -> pd.DataFrame:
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


def _without_times_and_ids(
    features: pd.DataFrame, texts: Collection[Hashable], request: Request, notes: list[str]
) -> list[Hashable]:
    features = tables.without(features, named(request, "at", "patient", "event_at"), "", strict=False)
    ids = [*identifiers(features, request), *event_time_candidates(request, features.columns)]
    if others := [
        name for name, cells in features.items() if name not in texts and (name in ids or holds_dates(cells))
    ]:
        notes.append(f"Not watched, as they seem to be times or ids: {', '.join(map(str, others))}.")
    return [name for name in features if name not in others]
