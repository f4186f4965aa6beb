"""Whether some set of patients now gets risks that are wrong, in a way that the reference did not show."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen, validators
from scipy.special import expit

from superred import Task
from superred.typing import Array
from superred_claims.sps import Finding, NotAssessed, PeriodEvidence, PeriodSetup, Rows, Section, measurement, setting
from superred_claims.sps._checks.live.common import LINGERING, during, numbers
from superred_claims.sps.toolkit import Column, Hit, Outcomes, distinct_hits, is_small, patient_count, search

_NEW_EVENTS, _POOLED_EVENTS = 100, 300
_MOST_OF_A_CLASS = 1500
_MOST_NAMED = 3
_NEW_IF_EXPECTED = 30  # patients
_Z, _Z_OF_DOUBT, _LEVEL_OF_DOUBT = 3.5, 2.3, 0.05
_ADVICE = "Check how those values and outcomes are recorded, and audit the model on recent rows."


@frozen
class _Searched:
    """Each of the `hits` has the `columns` that name its patients, and what is `said` of them."""

    when: str
    hits: Sequence[Mapping[str, Any]]
    in_doubt: Sequence[str]


@frozen(eq=False)
class _Table:
    """Some rows' `outcomes` and `columns`. Their risks were all moved by `shift` log-odds, to be right on average."""

    outcomes: Outcomes
    columns: Sequence[Column]
    shift: float

    @classmethod
    def of(cls, rows: Rows, most: int | None = None) -> _Table:
        """With at `most` so many rows of each outcome."""
        classes = [np.random.default_rng(0).permutation(np.flatnonzero(rows.labels == each)) for each in (0, 1)]
        kept = np.sort(np.concatenate([each[:most] for each in classes]))
        thinning = np.array([len(each) / max(1, len(each[:most])) for each in classes])
        labels = rows.labels[kept].astype(int)
        outcomes = Outcomes(labels, rows.as_risks[kept], rows.weights[kept] * thinning[labels], rows.patients[kept])
        columns = [_column(cells, kept) for table in (rows.groups, rows.inputs) for cells in _by_name(table)]
        shift = outcomes.shift(np.ones(len(kept), bool))
        return cls(_moved(outcomes, shift), [*columns, Column("the score", rows.risk[kept])], shift)

    def rows_of(self, hit: Hit, found_in: _Table) -> Array:
        clauses = (evolve(each, column=self.columns[found_in.columns.index(each.column)]) for each in hit.clauses)
        return np.asarray(np.all([each.holds() for each in clauses], axis=0))


@frozen(kw_only=True)
class Misjudged:
    name = "misjudged"
    title = "Misjudged patients"
    requires = ()
    findings = ("misjudged_patients",)

    widest_ratio: float = setting(1.5, "lower", validators.gt(1))
    level: float = setting(0.001, "higher")

    def tasks(self, setup: PeriodSetup) -> list[Task] | NotAssessed:
        if not setup.reference.once(_events):
            return NotAssessed("the reference shows no outcomes")
        events = sum(each.once(_events) for each in setup.periods)
        if events // _NEW_EVENTS == (events - setup.period.once(_events)) // _NEW_EVENTS:
            return NotAssessed(f"the search is run each time that {_NEW_EVENTS} more patients have had the event")
        return [measurement("search", self._measure, setup)]

    def section(self, evidence: PeriodEvidence) -> Section:
        [found] = evidence.read(_Searched)
        if not found.hits:
            summary = f"A search found no patients whose risks have clearly gone wrong {found.when}."
            return Section(summary, in_doubt=found.in_doubt)
        findings = [
            Finding("misjudged_patients", "warning", f"{each['said']} {_ADVICE}", about=[each["columns"]])
            for each in found.hits
        ]
        return Section(found.hits[0]["said"], findings=findings, in_doubt=found.in_doubt)

    def _measure(self, setup: PeriodSetup) -> _Searched:
        reference, rows = setup.pooled(_POOLED_EVENTS, with_inputs=True)
        assert rows is not None
        before, pool = reference.once(_Table.of), _Table.of(rows, _MOST_OF_A_CLASS)
        # What the reference already showed is put right first, or it would hide whatever is new.
        searched, (thinned, known) = pool.outcomes, reference.once(self._known)
        for hit in known:
            searched = _moved(searched, math.log(hit.odds_ratio) * pool.rows_of(hit, thinned))
        blank = reference.once(_never_recorded)
        recorded = [each for each in pool.columns if each.name not in blank]
        hits = search(searched, recorded, self.widest_ratio, 0, 1)
        sure, in_doubt, limit = [], [], math.log(self.widest_ratio)
        for hit in hits:
            change, z = _change(hit, before, pool)
            may_differ = hit.differs < _LEVEL_OF_DOUBT or z > _Z_OF_DOUBT
            if may_differ and abs(change) > LINGERING * limit and change * math.log(hit.odds_ratio) > 0:
                in_doubt += [clause.column.name for clause in hit.clauses]
                if abs(change) > limit and hit.beyond < self.level and z > _Z:
                    sure.append(hit)
        named = {str(_columns(hit)): _shown(hit, rows.name) for hit in reversed(distinct_hits(sure)[:_MOST_NAMED])}
        return _Searched(during(rows.name), list(named.values())[::-1], sorted(set(in_doubt)))

    def _known(self, reference: Rows) -> tuple[_Table, list[Hit]]:
        table = _Table.of(reference, _MOST_OF_A_CLASS)
        hits = search(table.outcomes, table.columns, self.widest_ratio, 0, 1)
        return table, distinct_hits([each for each in hits if each.beyond < self.level])


def _events(rows: Rows) -> int:
    return patient_count(rows.input_patients[(rows.judged & (rows.labels == 1))[rows.sample]])


def _never_recorded(reference: Rows) -> set[str]:
    """By these columns, the reference cannot show that anyone is new or has changed."""
    columns = (*_by_name(reference.groups), *_by_name(reference.inputs))
    return {str(cells.name) for cells in columns if (cells.isna() | cells.isin([Rows.NOT_RECORDED])).all()}


def _by_name(table: pd.DataFrame) -> list[pd.Series]:
    return [table[name] for name in sorted(table)]


def _column(cells: pd.Series, kept: Array) -> Column:
    values = numbers(cells)[kept]
    levels = list(map(str, cells.cat.categories)) if isinstance(cells.dtype, pd.CategoricalDtype) else None
    return Column(str(cells.name), np.where(np.isfinite(values), values, np.nan), levels)


def _moved(outcomes: Outcomes, shift: Array | float) -> Outcomes:
    return evolve(outcomes, risk=expit(outcomes.odds + shift))


def _change(hit: Hit, before: _Table, pool: _Table) -> tuple[float, float]:
    """How far those patients' log-odds have moved, alone or against all patients', whichever is less; and its z."""
    rows = before.rows_of(hit, pool)
    new, count = pool.outcomes.shift(hit.rows), patient_count(before.outcomes.patients[rows])
    if not count or is_small(count):  # the reference shows nothing of them, and they are new unless it is small
        as_common = np.average(hit.rows, weights=pool.outcomes.weights) * patient_count(before.outcomes.patients)
        return new, math.inf if as_common > _NEW_IF_EXPECTED else 0
    old = before.outcomes.shift(rows)
    change = float(np.median([0, new - old, new - old + pool.shift - before.shift]))
    # Half of the pool chose these patients for being far out, so it counts as the other half alone.
    of_pool, of_reference = pool.outcomes.z(hit.rows, old) / math.sqrt(2), before.outcomes.z(rows, new)
    return change, abs(of_pool * of_reference) / (math.hypot(of_pool, of_reference) or 1)


def _columns(hit: Hit) -> list[str]:
    return sorted({clause.column.name for clause in hit.clauses})


def _shown(hit: Hit, name: str) -> dict[str, Any]:
    direction = "understates" if hit.odds_ratio > 1 else "overstates"
    said = f"It {direction} the risk where {hit} {during(name)}, far more than the reference showed."
    return {"columns": _columns(hit), "said": said}
