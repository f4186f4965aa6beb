"""Whether a plain regression on the same rows does clearly better."""

from __future__ import annotations

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from superred import Task
from superred.command import span
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, NotAssessed, Section, Setup, measurement, setting
from superred_claims.sps.toolkit import HELPS_PATIENTS, Auroc, Regression, normal_interval, patients_by_class

_FOLDS, _FEWEST_TO_FIT = 5, 30
_IF_THE_SAME = "That is a fault only if the model was given those columns. Name its inputs with --features."


@frozen(eq=False)
class _Rival:
    """The regression's `risk` (m,) for the test rows at the positions `cases`, or for all.

    It `is_fair` unless it had columns that the model may not have been given.
    """

    risk: Array
    cases: Array | None = None
    is_fair: bool = True


@frozen
class _Columns:
    """What the check of the test data measured."""

    column_auroc: dict[str, float]


@frozen(kw_only=True)
class Reference:
    name = "reference"
    title = "Beside a regression"
    question = HELPS_PATIENTS
    requires = ("features",)
    findings = ("beaten_by_reference",)

    auroc_gap: float = setting(0.03, "lower")

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        cohort, features = setup.audited.cohort, setup.audited.features
        assert features is not None
        fewest = min(patients_by_class(cohort.labels[features.cases], cohort.patients[features.cases]))
        if "train" in setup.audited.lacking and (fewest < _FEWEST_TO_FIT or not features.columns):
            return NotAssessed("the training rows were not given, and the test rows are too few to fit one")
        return [measurement("strict.reference", _measure, setup)]

    def section(self, evidence: Evidence) -> Section:
        test, [rival] = evidence.test, evidence.read(_Rival)
        cases = slice(None) if rival.cases is None else rival.cases
        labels, weights, patients = test.labels[cases], test.weights[cases], test.patients[cases]
        own, other = (Auroc(labels, risk, weights) for risk in (test.risk[cases], rival.risk))
        gap = other() - own()
        bounds = normal_interval(gap, other.influence() - own.influence(), patients, labels)
        summary = f"A plain regression on the same columns has AUROC {other():.2f}, and the model {own():.2f}."
        message = (
            f"{summary} The regression is better by {gap:.3f} (paired 95% interval {span(bounds, '.3f')}). Check the "
            "model's coefficients, signs and units; if they are right, it does not suit these patients."
        )
        figures = [
            Figure("AUROC of the model", own(), interval=own.interval(patients)),
            Figure("AUROC of a scaled logistic regression", other(), interval=other.interval(patients)),
            Figure("The regression's lead, paired", gap, "+.3f", bounds),
        ]
        for columns in filter(lambda each: each.column_auroc, evidence.read(_Columns, "data")):
            best = max(columns.column_auroc, key=columns.column_auroc.__getitem__)
            figures += [Figure("The best single column", best), Figure("Its AUROC", columns.column_auroc[best])]
        is_beaten = gap > self.auroc_gap and bounds[0] > 0
        return Section(
            summary,
            findings=[Finding("beaten_by_reference", "warning", message, blocks=True)]
            if is_beaten and rival.is_fair
            else [],
            unsettled=f"{summary} {_IF_THE_SAME}" if is_beaten and not rival.is_fair else None,
            notes=[] if rival.cases is None else ["The regression was cross-validated on the test rows."],
            figures=figures,
            details={"reference": {"auroc": other(), "lead": gap, "lead_interval": list(bounds)}},
        )


def _measure(setup: Setup) -> _Rival:
    cohort, features = setup.audited.cohort, setup.audited.features
    assert features is not None
    if "train" not in setup.audited.lacking:
        return _Rival(np.asarray(setup.regression.risk(setup.subject.test.rows)))
    is_fair = bool(features.inputs)
    columns = [each for each in features.columns if each.name in features.inputs or not is_fair]
    table, cases = evolve(features, columns=columns).table(cohort.labels), features.cases
    risk, fold = np.zeros(len(cases)), _folds(table.labels, cohort.risk[cases], cohort.patients[cases])
    for held_out in (fold == number for number in range(_FOLDS)):
        fitted = Regression.of(table[~held_out], cohort.weights[cases][~held_out], setup.profile.seed)
        risk[held_out] = fitted.risk(table.rows[held_out])
    return _Rival(risk, cases, is_fair)


def _folds(labels: Array, risk: Array, patients: Array) -> Array:
    """Each row's (n,) fold. The patients are dealt in turn, by outcome and risk, so the rows' order does not matter."""
    in_order = pd.unique(patients[np.lexsort((risk, -labels))])
    return np.asarray(pd.Index(in_order).get_indexer(patients) % _FOLDS)
