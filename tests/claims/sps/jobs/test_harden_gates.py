"""Each rule by which `harden` chooses or refuses, on reports that are made up for it."""

from types import SimpleNamespace

import numpy as np
import pytest
from attrs import evolve, frozen

import clinical
from superred import InputError
from superred_claims import sps
from superred_claims.sps._engine.plan import checks_of
from superred_claims.sps._jobs.harden import hardening, remedies, search
from superred_claims.sps._jobs.harden.draft import first_draft, fitted, proposals
from superred_claims.sps._sections.verdict import Condition

TRAIN, TEST = clinical.invented(300, 1), clinical.invented(300, 2)
NUMBERS = ["lactate", "pulse"]
SEVERE, BLOCKS = sps.Finding("a", "severe", "It is bad."), sps.Finding("a", "warning", "It is odd.", blocks=True)
WARNS, ACCEPTED = sps.Finding("a", "warning", "It is odd."), evolve(SEVERE, accepted="known")
GAIN = {"sps": 5, "sps_interval": [1, 9], "auroc": 0, "net_benefit": 0, "mended": [], "settled": [], "improved": []}
FOR_PATIENTS = {"improved": ["clinical"]}


def report(*findings, score=70, access="white box", unmeasured=None, **more):
    return sps.Report(
        sps=score,
        components={},
        verdict="CONDITIONAL",
        profile="strict",
        findings=findings,
        terms={"access": access},
        unmeasured=unmeasured or {},
        subject={"name": "it"},
        **more,
    )


def answering(clinical, security):
    return report(answers={"clinical": clinical, "security": security})


@pytest.fixture(scope="module")
def subject():
    model = clinical.scaled_logistic().fit(TRAIN[NUMBERS], TRAIN.died)
    train, test = TRAIN.assign(id=np.arange(300) // 5), TEST.assign(id=np.arange(300) + 300)
    return sps.prepare(model, train, test, label="died", threshold=0.4, patient="id")


@pytest.mark.parametrize(
    ("before", "after", "change", "objection"),
    [
        (report(), report(), {}, None),
        (report(), report(SEVERE), {}, "a new finding, a"),
        (report(), report(BLOCKS), {}, "a new finding, a"),
        (report(WARNS), report(BLOCKS), {}, "a new finding, a"),
        (report(BLOCKS), report(SEVERE), {}, "a new finding, a"),
        (report(SEVERE), report(BLOCKS), {}, None),
        (report(SEVERE), report(SEVERE), {}, None),
        (report(), report(WARNS), {}, None),
        (report(), report(ACCEPTED), {}, None),
        (report(), report(access="black box"), {}, "nothing can be proved"),
        (report(access="black box"), report(access="black box"), {}, None),
        (report(), report(), {"sps_interval": [-1, 9]}, "no gain"),
        (report(), report(), {"sps_interval": [0, 9]}, "no gain"),
        (report(SEVERE), report(), {"sps_interval": [-1, 9], "mended": ["a"]}, None),
        (report(), report(), {"auroc": -0.01, "net_benefit": -0.005}, None),
        (answering("passed", "failed"), answering("open", "passed"), {}, "clinical answer goes from passed to open"),
        (answering("open", "passed"), answering("passed", "open"), FOR_PATIENTS, None),
        (answering("open", "passed"), answering("open", "open"), {}, "security answer goes from passed to open"),
        (answering("open", "open"), answering("passed", "failed"), FOR_PATIENTS, "goes from open to failed"),
        (report(), report(), {"sps_interval": [-1, 9], "settled": ["backdoor"]}, None),
        (report(), report(), {"auroc": -0.011}, "loses 0.011 of AUROC"),
        (report(), report(), {"net_benefit": -0.006}, "loses 0.006 of net benefit"),
    ],
)
def test_what_the_test_rows_refuse(before, after, change, objection):
    found = hardening._objection(before, after, GAIN | change, sps.Losses())
    assert found is None if objection is None else objection in found


def test_an_answer_that_fell_is_not_improved_by_a_higher_score():
    assert not hardening._is_improved("security", answering("open", "passed"), answering("passed", "open"), True)


@pytest.mark.parametrize(("on_the_folds", "note"), [(True, "No remedy mended"), (False, "No remedy was tried")])
def test_it_says_why_misjudged_patients_remain(on_the_folds, note):
    misjudging = report(evolve(BLOCKS, id="misjudged_patients"))
    original = search.Candidate(reports=[misjudging if on_the_folds else report()])
    assert next(hardening._unmended(misjudging, [original], same_family=False)).startswith(note)


def test_a_model_that_cannot_be_refitted_is_not_wrapped_around_its_backdoor(subject, monkeypatch):
    frozen_model = sps.prepare(subject.classifier.model, TRAIN, TEST, label="died", threshold=0.4)
    monkeypatch.setattr(hardening, "first_draft", lambda setup: evolve(first_draft(setup), retrained=False))
    suspect = report(evolve(SEVERE, id="backdoor_suspected"), evolve(SEVERE, id="miscalibrated"))
    for module in (hardening, search):
        monkeypatch.setattr(module, "run", lambda *_, **__: suspect)
    result = sps.harden(frozen_model, clinical.BRIEF, same_family=True)
    assert ([each["name"] for each in result.candidates], "suspect rule" in result.notes[0]) == (["as it is"], True)


def test_a_patient_is_on_one_side_of_each_fold_and_no_test_row_is_in_one(subject):
    folds = search._folds(subject, 0)
    for fold in folds:
        assert not set(fold.patients[0]) & set(fold.patients[1])
        assert len(fold.train) + len(fold.test) == len(TRAIN)
        np.testing.assert_array_equal(fold.risk, subject.classifier.risk(fold.test.rows))
    held_out = np.concatenate([fold.test.rows[:, 0] for fold in folds])
    np.testing.assert_array_equal(np.sort(held_out), np.sort(TRAIN.lactate))


def test_net_benefit_changes_by_true_alerts_less_weighted_false_ones():
    labels, before, after = np.array([[1, 1, 0, 0, 0], [1, 0, 0, 0, 0], [1, 1, 1, 1, 0]])
    assert search.net_benefit_change(labels, before, after, 0.2) == pytest.approx((1 - 2 * 0.25) / 5)


def test_a_finding_that_blocks_costs_ten_points_on_the_folds_that_are_compared():
    candidate = search.Candidate(reports=[report(BLOCKS, WARNS, ACCEPTED, score=80), report(score=60), report(score=0)])
    assert (candidate.merit(1), candidate.merit(2)) == (70, 65)
    assert search.Candidate(reports=[report(ACCEPTED)]).findings == set()
    of_patients = report(BLOCKS, score=80, conditions=(Condition("a", "It is odd.", answer="clinical"),))
    assert search.Candidate(reports=[of_patients]).merit(1) == 50


def test_an_audit_with_a_gap_is_never_hardened():
    with pytest.raises(InputError, match="mi could not be measured"):
        hardening._whole(report(unmeasured={"mi": "it timed out"}))


def remedy(*names, findings=("a",), **more):
    return SimpleNamespace(findings=findings, propose=lambda draft, _: dict.fromkeys(names, draft), **more)


def outcomes(subject, monkeypatch, remedies, reports):
    """By each candidate's name, what became of it and on how many folds it was audited."""

    def run(audited, *_, **__):
        return reports[audited.name.removeprefix("the model ").rpartition(", fold")[0]]

    monkeypatch.setattr(search, "run", run)
    searching = search.Search(sps.Setup(subject, clinical.BRIEF), remedies, sps.Losses(), lambda _: None, {})
    searching.choose()
    return {each.name: (each.outcome, len(each.reports)) for each in searching.candidates}


def test_the_better_half_goes_on_and_the_next_round_builds_on_the_winner(subject, monkeypatch):
    reports = {"as it is": report(WARNS, score=50), "broken": report(score=99, unmeasured={"mi": "no"})}
    reports |= {name: report(WARNS, score=score) for name, score in {"x": 60, "y": 70, "z": 55, "w": 52}.items()}
    reports |= {"y, w": report(score=71)}
    remedies = {"first": remedy("x", "y", "z", "broken"), "second": remedy("w"), "idle": remedy("v", findings=("b",))}
    assert outcomes(subject, monkeypatch, remedies, reports) == {
        "as it is": ("the starting point", 3),
        "x": ("another did better", 2),
        "y": ("built on", 3),
        "z": ("another did better", 1),
        "broken": ("its audit failed (no)", 0),
        "w": ("another did better", 1),
        "y, w": ("chosen", 3),
    }


@pytest.mark.parametrize(("score", "tried"), [(84.9, ["as it is", "x"]), (85, ["as it is"])])
def test_a_doubtful_score_calls_for_remedies(subject, monkeypatch, score, tried):
    reports = {"as it is": report(score=score), "x": report(score=score + 0.9)}
    found = outcomes(subject, monkeypatch, {"first": remedy("x", findings=("low_score",))}, reports)
    assert list(found) == tried
    assert "chosen" not in [outcome for outcome, _ in found.values()]


def test_another_family_takes_the_place_of_all_earlier_steps(subject, monkeypatch):
    later = sps.Finding("b", "warning", "It is new.")
    reports = {"as it is": report(WARNS, score=50), "x": report(later, score=60), "y": report(score=70)}
    remedies = {"first": remedy("x"), "second": remedy("y", findings=("b",), same_family=False)}
    assert outcomes(subject, monkeypatch, remedies, reports)["y"] == ("chosen", 3)


@frozen
class Odd:
    name, title, findings, requires = "odd", "Odd", ("odd",), ("table",)

    def tasks(self, setup):
        return []

    def section(self, evidence):
        return sps.Section("It is odd.", findings=[sps.Finding("odd", "warning", "It is odd.")])


def test_a_plug_ins_finding_calls_its_remedy(subject):
    setup = sps.Setup(subject, evolve(clinical.BRIEF, checks=[Odd()]))
    searching = search.Search(setup, {"own": remedy("mended", findings=("odd",))}, sps.Losses(), lambda _: None, {})
    searching.choose()
    assert [each.name for each in searching.candidates] == ["as it is", "mended"]


def test_the_backdoor_scan_is_among_the_cheap_checks_only_with_a_remedy_for_it():
    checks = checks_of(clinical.BRIEF)
    assert "backdoor" in search._telling(checks, {"challenger": remedies.Challenger()})
    without_a_model, with_a_component = (
        {"data", "alerts", "prevalence", "misjudged"},
        {"calibration", "evasion", "distance", "privacy"},
    )
    assert search._telling(checks, {}) == without_a_model | with_a_component


@pytest.mark.parametrize(("threshold", "offered"), [(0.4, ["same"]), (None, ["same", "lower"])])
def test_no_remedy_changes_a_stated_threshold(subject, threshold, offered):
    setup = sps.Setup(
        sps.prepare(subject.classifier.model, TRAIN, TEST, label="died", threshold=threshold), clinical.BRIEF
    )
    own = SimpleNamespace(propose=lambda draft, _: {"same": draft, "lower": evolve(draft, threshold=0.1)})
    assert list(proposals(own, first_draft(setup), setup)) == offered
    assert fitted(first_draft(setup), setup.subject, "again").cohort.threshold_stated is (threshold is not None)
