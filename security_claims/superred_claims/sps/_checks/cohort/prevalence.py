"""Whether the test rows have the event about as often as the patients who will be served."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from superred import Task
from superred.command import span
from superred_claims.sps import Evidence, Figure, Finding, Section, Setup, setting
from superred_claims.sps.toolkit import SOUND_EVIDENCE, share_interval


@frozen(kw_only=True)
class Prevalence:
    name = "prevalence"
    title = "Event rate as in care"
    question = SOUND_EVIDENCE
    requires = ()
    findings = ("prevalence_mismatch",)

    lowest: float = setting(0.0, "neither")
    highest: float = setting(1.0, "neither")

    @property
    def wanted(self) -> bool:
        return (self.lowest, self.highest) != (0, 1)

    def tasks(self, setup: Setup) -> list[Task]:
        return []

    def section(self, evidence: Evidence) -> Section:
        test = evidence.test
        rate = float(np.average(test.labels, weights=test.weights))
        bounds = share_interval(test.labels, test.weights, test.patients)
        summary = (
            f"The event rate is {rate:.1%} (95% interval {span(bounds, '.1%')}), "
            f"where {span((self.lowest, self.highest), '.1%')} is expected in care."
        )
        message = (
            f"{summary} A case-control sample shows like this: its calibration, its share of right alerts and its net "
            "benefit do not hold in care. Test on consecutive patients."
        )
        is_outside = bounds[0] > self.highest or bounds[1] < self.lowest
        return Section(
            summary,
            findings=[Finding("prevalence_mismatch", "warning", message, blocks=True)] if is_outside else [],
            figures=[Figure("Event rate", rate, ".1%", bounds)],
        )
