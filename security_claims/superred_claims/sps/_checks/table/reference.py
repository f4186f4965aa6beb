"""Whether a plain regression on the same rows does clearly better."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from superred import Task
from superred.command import span
from superred.typing import Array
from superred_claims.sps import Evidence, Figure, Finding, Section, Setup, measurement, setting
from superred_claims.sps.toolkit import HELPS_PATIENTS, Auroc, normal_interval


@frozen(eq=False)
class _Rival:
    """The regression's `risk` (n,) for the test rows."""

    risk: Array


@frozen
class _Columns:
    """What the check of the test data measured."""

    column_auroc: dict[str, float]


@frozen(kw_only=True)
class Reference:
    name = "reference"
    title = "Beside a regression"
    question = HELPS_PATIENTS
    requires = ("table", "train")
    findings = ("beaten_by_reference",)

    auroc_gap: float = setting(0.03, "lower")

    def tasks(self, setup: Setup) -> list[Task]:
        return [measurement("strict.reference", _measure, setup)]

    def section(self, evidence: Evidence) -> Section:
        test, [rival] = evidence.test, evidence.read(_Rival)
        own, other = (Auroc(test.labels, risk, test.weights) for risk in (test.risk, rival.risk))
        gap = other() - own()
        bounds = normal_interval(gap, other.influence() - own.influence(), test.patients, test.labels)
        summary = f"A plain regression on the same columns has AUROC {other():.2f}, and the model {own():.2f}."
        message = (
            f"{summary} The regression is better by {gap:.3f} (paired 95% interval {span(bounds, '.3f')}). Check the "
            "model's coefficients, signs and units; if they are right, it does not suit these patients."
        )
        figures = [
            Figure("AUROC of the model", own(), interval=own.interval(test.patients)),
            Figure("AUROC of a scaled logistic regression", other(), interval=other.interval(test.patients)),
            Figure("The regression's lead, paired", gap, "+.3f", bounds),
        ]
        for columns in evidence.read(_Columns, "data"):
            best = max(columns.column_auroc, key=columns.column_auroc.__getitem__)
            figures += [Figure("The best single column", best), Figure("Its AUROC", columns.column_auroc[best])]
        is_beaten = gap > self.auroc_gap and bounds[0] > 0
        return Section(
            summary,
            findings=[Finding("beaten_by_reference", "warning", message, blocks=True)] if is_beaten else [],
            figures=figures,
            details={"reference": {"auroc": other(), "lead": gap, "lead_interval": list(bounds)}},
        )


def _measure(setup: Setup) -> _Rival:
    return _Rival(np.asarray(setup.regression.risk(setup.subject.test.rows)))
