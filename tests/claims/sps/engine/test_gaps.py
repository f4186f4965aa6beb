"""Whatever is missing from an audit's evidence keeps the model from PRODUCTION. Stand-ins take the checks' places."""

import numpy as np
import pytest
from attrs import evolve, frozen

import clinical
from superred import Controller
from superred_claims import sps
from superred_claims.sps._engine.plan import installed_checks, without_checks


@frozen
class Quotient:
    value: float


@frozen
class StandIn:
    """It gives its `component` 0.9, unless its task divides by a `divisor` of 0."""

    name: str
    component: str | None = None
    divisor: int = 1
    needs: tuple[str, ...] = ()
    unsettled: str | None = None
    title, findings = "Stand-in", ()

    def tasks(self, setup):
        return [sps.measurement(self.name, lambda: Quotient(1 / self.divisor))]

    def section(self, evidence):
        part = sps.Component(0.9, np.full(5, 0.9)) if self.component else None
        return sps.Section("Measured.", component=part, unsettled=self.unsettled)


PARTS = [StandIn(f"gives_{part}", part) for part in ("fgsm", "mi", "ece", "ba")]


@pytest.fixture(scope="module")
def results_of(ward):
    model = clinical.scaled_logistic().fit(ward[0][["lactate", "pulse"]], ward[0].died)
    subject = sps.prepare(model, *ward, label="died")

    def run(*checks):
        profile = without_checks(evolve(clinical.QUICK, checks=checks), installed_checks())
        return Controller(
            optimizer_factory=sps.attackers(subject, profile),
            target_factory=subject.target,
            security_claim=sps.claim(subject, profile),
            scope=sps.SCOPE,
        ).run_sync()

    return run


def test_a_task_without_a_result_is_a_gap(results_of):
    result = results_of(*PARTS)
    assert (result.aggregate().verdict, result.aggregate().sps) == ("PRODUCTION", 90)
    report = sps.aggregate([each for each in result.task_results if "gives_mi" not in each.id], checks=PARTS)
    assert (report.verdict, report.sps) == ("INCONCLUSIVE", None)
    assert "did not run" in report.unmeasured["mi"]


def test_a_part_of_the_score_that_no_check_measures_is_a_gap(results_of):
    report = results_of(*PARTS[:3]).aggregate()
    assert (report.verdict, report.unmeasured) == ("INCONCLUSIVE", {"ba": "no check measures it"})


def test_a_gap_in_a_needed_check_is_a_gap_in_the_part_that_needs_it(results_of):
    report = results_of(*PARTS[:3], evolve(PARTS[3], needs=("helper",)), StandIn("helper", divisor=0)).aggregate()
    assert (report.verdict, list(report.unmeasured), report.components["ba"]) == ("INCONCLUSIVE", ["ba"], None)
    assert "ZeroDivision" in report.unmeasured["ba"]


def test_a_needed_check_that_is_absent_is_a_gap(results_of):
    report = results_of(*PARTS, StandIn("other", needs=("helper",))).aggregate()
    assert (report.verdict, report.unmeasured) == ("INCONCLUSIVE", {"other": "it needs the check 'helper'"})


def test_an_unsettled_check_makes_the_verdict_conditional(results_of):
    report = results_of(*PARTS, StandIn("other", unsettled="Too few rows.")).aggregate()
    assert (report.verdict, [each.message for each in report.conditions]) == ("CONDITIONAL", ["Too few rows."])
