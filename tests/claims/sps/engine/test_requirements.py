"""A check says what it needs, and is given no other subject."""

import numpy as np
import pytest
from attrs import evolve, frozen

import clinical
from superred import InputError
from superred_claims import sps
from superred_claims.sps._engine.plan import checks_of, without_checks
from superred_claims.sps._jobs import conformance as _conformance

ALONE = without_checks(clinical.BRIEF, checks_of(clinical.BRIEF))


@pytest.fixture(scope="module")
def subjects(ward):
    model = clinical.scaled_logistic().fit(ward[0][["lactate", "pulse"]], ward[0].died)
    plain = sps.prepare(model, *ward, label="died")
    others = {kind: subject for kind, (subject, _) in _conformance._other_kinds(plain).items()}
    return {"plain": plain, "no training rows": sps.prepare(model, None, ward[1], label="died"), **others}


def check(requires=None, figure=lambda test: 1, findings=(), tasks=lambda setup: []):
    members = {"name": "own", "title": "Own", "findings": ("odd",), "tasks": staticmethod(tasks)}
    members["section"] = lambda _, evidence: sps.Section(
        "Done.", figures=[sps.Figure("It", figure(evidence.test))], findings=findings
    )
    return frozen(type("Own", (), members | ({} if requires is None else {"requires": requires})))()


def status(subject, own):
    report = sps.run(subject, evolve(ALONE, checks=[*ALONE.checks, own]))
    return next((entry.status for entry in report.sections if entry.name == "own"), "left out")


@pytest.mark.parametrize(
    ("requires", "not_assessed"),
    [
        ((), []),
        (("table",), ["a log"]),
        (frozenset({"train"}), ["no training rows", "a log"]),
        ("probability", ["a points score"]),
        (("model", "uncensored"), ["censored rows", "a log"]),
        (None, ["censored rows", "a points score", "a log"]),
    ],
)
def test_an_unmet_requirement_is_not_assessed(subjects, requires, not_assessed):
    found = {kind: status(subject, check(requires)) for kind, subject in subjects.items()}
    assert found == {kind: "not assessed" if kind in not_assessed else "passed" for kind in subjects}


def test_a_check_that_declares_nothing_keeps_its_findings_on_every_model(subjects):
    own = check(findings=[sps.Finding("odd", "severe", "It is odd.")])
    assert [status(subjects[kind], own) for kind in ("censored rows", "a points score")] == ["failed"] * 2


def test_a_check_for_another_kind_of_subject_is_left_out_and_an_unknown_need_refused(subjects):
    assert status(subjects["plain"], check(("times",))) == "left out"
    with pytest.raises(InputError, match="cannot require 'tabel'"):
        status(subjects["plain"], check(("tabel",)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("own", "fault"),
    [
        (check((), tasks=lambda setup: [] if setup.subject else None), "on a log: it did not finish"),
        (check(("probability",), lambda test: test.risk[test.labels == 1].mean()), "ignore `test.weights`"),
        (check((), lambda test: test.risk.mean()), "takes the score for a probability"),
    ],
)
def test_the_conformance_check_tries_the_other_kinds(subjects, own, fault):
    with pytest.raises(AssertionError, match=fault):
        sps.check_check(own, subjects["plain"])


@pytest.mark.slow
def test_a_check_that_allows_for_them_conforms(subjects):
    own = check((), lambda test: np.average(test.predicted == test.labels, weights=test.weights))
    assert sps.check_check(own, subjects["plain"]).sps is not None
