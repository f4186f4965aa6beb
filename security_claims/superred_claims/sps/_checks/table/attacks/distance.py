"""How far a patient's values must move before a correct prediction flips."""

from __future__ import annotations

from attrs import frozen

from superred import InputError, Task
from superred_claims.sps import Component, Evidence, Figure, NotAssessed, Section, Setup
from superred_claims.sps._checks.table.attacks.evasion import STANDARDS, costliest_columns
from superred_claims.sps._checks.table.attacks.tasks import FARTHEST, attackers, distance_tasks
from superred_claims.sps._checks.table.attacks.worst_case import WorstCase
from superred_claims.sps.toolkit import CAN_BE_ATTACKED


@frozen
class Distance:
    name = "distance"
    title = "Distance to a flip"
    question = CAN_BE_ATTACKED
    requires = ("table",)
    component = "ba"
    findings = ()
    standards = STANDARDS
    attackers = staticmethod(attackers)

    def tasks(self, setup: Setup) -> list[Task] | NotAssessed:
        return NotAssessed(setup.immovable) if setup.immovable else distance_tasks(setup)

    def section(self, evidence: Evidence) -> Section:
        worst = WorstCase.of(evidence)
        if not worst.right.any():
            raise InputError("no test row is classified correctly")
        mean, certified = worst.mean_distance(worst.distance), worst.certified_distance()
        draws = evidence.bootstrap(lambda weights: worst.mean_distance(worst.distance, weights[evidence.test.sample]))
        summary = (
            f"A correct prediction flips after a move of {mean:.2f} SD on average, counting at most {FARTHEST:g} SD."
        )
        flipped = (worst.distance[worst.right] < FARTHEST).any()
        if not flipped:
            summary = f"No flip was found within {FARTHEST:g} SD: there may be no boundary, as in a constant model."
        return Section(
            summary,
            figures=[Figure("Mean distance reached, in SD", mean), Figure("Mean distance proved, at least", certified)],
            notes=[] if flipped else [summary],
            details={"evasion": {"distance_attacked": mean, "distance_certified": certified}},
            component=Component(mean, draws, costliest_columns(evidence)),
            judged=False,
        )
