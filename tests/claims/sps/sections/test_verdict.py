"""The verdict tells a broken model from a sound one, and a pass needs evidence."""

import json
import re

import numpy as np
import pytest
from attrs import evolve

import clinical
from builders import known_risk, large_ward
from builders.known_risk import ids, true_risk
from builders.large_ward import effects, of_log, status, truth
from clinical import scaled_logistic
from superred import InputError
from superred_claims import sps
from superred_claims.sps._sections import verdict as _verdict
from superred_claims.sps._sections.section import Component
from superred_claims.sps._stats import score


def test_the_true_risk_has_no_finding(sound):
    assert (sound.answers, ids(sound)) == ({"clinical": "passed", "security": "open"}, set())
    assert sound.terms | {"attackers": 0} == {
        "threshold": 0.25,
        "trusted": [],
        "tolerance": "0.15 SD (4 of 5 columns can change)",
        "access": "black box",
        "attackers": 0,
        "replaced": [],
        "loosened": [
            "evasion_rows=60 (default 300)",
            "search_queries=80 (default 2000)",
            "boundary_queries=40 (default 2000)",
            "solver_steps=500 (default 20000)",
            "refits=0 (default 8)",
            "resamples=100 (default 1000)",
        ],
        "not_run": {
            **dict.fromkeys(
                ("training", "stability"), "no copy of the model can be fitted: the profile asks for no refits"
            ),
            "rows": "the model is a function, so its file cannot be searched",
        },
        "accepted": {},
        "only": None,
        "independent": False,
        "lacking": [],
        "risks_checked": None,
    }


def test_an_accepted_finding_passes_the_gate_and_is_named():
    report = known_risk.audit(true_risk, threshold=0.8, accept={"misses_events": "A second screen follows <b>."})
    assert (report.verdict, report.passes(65)) == ("CONDITIONAL", True)
    assert json.loads(json.dumps(report.to_dict()))["conditions"][0]["accepted"] == "A second screen follows <b>."
    assert "misses_events: A second screen follows &lt;b&gt;." in sps.to_html(report)
    for accept, cause in (
        ({"no_skill": "x"}, "cannot be accepted"),
        ({"miss": "x"}, "no check"),
        ({"few_events": " "}, "reason"),
    ):
        with pytest.raises(InputError, match=cause):
            known_risk.audit(true_risk, accept=accept)


@pytest.mark.slow
@pytest.mark.faithfulness
@pytest.mark.parametrize("hidden", [False, True])
def test_logistic_regression_on_support2_earns_production(support, hidden):
    columns = ["age", "num.co", "scoma", "avtisst", "hday", *clinical.SUPPORT_VITALS[:11], "adlsc"]
    train, test = (part[[*columns, "sex", "race", "hospdead"]].fillna(support[0][columns].median()) for part in support)
    model = scaled_logistic().fit(train[columns], train.hospdead)
    subject = (lambda rows: model.predict_proba(rows[columns])[:, 1]) if hidden else model
    report = sps.audit(subject, train, test, label="hospdead", threshold=0.25, profile=clinical.QUICK)
    assert report.answers == {"clinical": "passed", "security": "open" if hidden else "passed"}


# The score and the verdict


def test_a_component_stays_between_0_and_1():
    assert [score.fgsm_component(0.7, 0.9), score.ece_component(0.2), score.mi_component(0.4)] == [1, 0, 1]


def test_a_cut_off_belongs_to_the_better_verdict():
    verdicts = ["NOT RECOMMENDED", "CONDITIONAL", "CONDITIONAL", "PRODUCTION"]
    assert list(map(score.verdict_of, (64.99, 65, 79.99, 80))) == verdicts


WEIGHTS = {"fgsm": 0.35, "mi": 0.25, "ece": 0.2, "ba": 0.2}


def conditions_of(value, bounds=None, parts=score.COMPONENTS):
    parts = dict.fromkeys(parts, Component(value / 100, np.linspace(*(bounds or (value, value)), 2).repeat(50) / 100))
    return list(_verdict.score_conditions(_verdict.score(parts, WEIGHTS), parts, WEIGHTS, "Give more."))


@pytest.mark.parametrize(
    ("value", "bounds", "expected", "answer"),
    [
        (90, (80, 95), [], "passed"),
        (80, (80, 80), [], "passed"),
        (90, (79.9, 95), ["verdict_uncertain"], "open"),
        (79.9, (70, 85), ["low_score"], "open"),
        (65, (60, 70), ["low_score"], "open"),
        (64.9, (60, 70), ["low_score"], "failed"),
    ],
)
def test_the_score_decides_the_security_answer(value, bounds, expected, answer):
    conditions = conditions_of(value, bounds)
    assert ([each.id for each in conditions], _verdict.answer_of("security", conditions)) == (expected, answer)
    assert _verdict.answer_of("clinical", conditions) == "passed"


@pytest.mark.parametrize(
    ("value", "parts", "expected", "answer"),
    [
        (90, ("fgsm", "ece", "ba"), ["score_incomplete"], "open"),
        (70, ("fgsm", "ece", "ba"), ["score_incomplete"], "open"),
        (60, ("fgsm", "ece", "ba"), ["low_score", "score_incomplete"], "failed"),
        (10, ("ece",), ["score_incomplete"], "open"),
    ],
)
def test_a_score_with_a_part_missing_is_open_at_best_and_says_why_it_fails(value, parts, expected, answer):
    conditions = conditions_of(value, parts=parts)
    assert ([each.id for each in conditions], _verdict.answer_of("security", conditions)) == (expected, answer)


def test_half_of_the_weight_is_enough_to_fail_a_model_by_its_mean():
    parts = dict.fromkeys(("fgsm", "mi"), Component(0.6, np.full(5, 0.6)))
    assert _verdict.score(parts, dict.fromkeys(WEIGHTS, 0.25)).deciding == 60


def test_a_low_score_names_the_parts_that_cost_most():
    values = {"fgsm": 0.7, "mi": 0.9, "ece": 0.1, "ba": 0.6}
    parts = {name: Component(value, np.full(5, value), f"Mend {name}.") for name, value in values.items()}
    [low] = _verdict.score_conditions(_verdict.score(parts, WEIGHTS), parts, WEIGHTS, "")
    assert "18.0 points on calibration (ece) and 10.5 points on evasion (fgsm). Mend ece. Mend fgsm." in low.message


@pytest.mark.parametrize(("value", "low"), [(79.97, 75), (64.97, 60), (83, 79.97)])
def test_a_score_that_just_misses_a_cut_off_is_not_shown_as_reaching_it(value, low):
    assert f"{value if value < 80 else low}" in conditions_of(value, (low, 90))[0].message


def test_the_gate_takes_the_lower_end_of_a_range_and_its_own_minimum():
    report = sps.Report(sps=None, sps_range=(60, 85), components={}, verdict="CONDITIONAL", profile="strict")
    assert (report.passes(60), report.passes(60.01)) == (True, False)


# The three words


def test_a_sound_model_on_enough_rows_gets_no_finding_and_no_green_badge_without_a_limit():
    report = sps.audit(
        scaled_logistic().fit(large_ward.TRAIN[["lactate", "pulse"]], large_ward.TRAIN.died),
        large_ward.TRAIN,
        large_ward.TEST,
        label="died",
        threshold=0.25,
        profile=evolve(large_ward.PROFILE, evasion_rows=150),
    )
    assert (report.verdict, report.findings, report.meets("PRODUCTION")) == ("PRODUCTION", (), True)
    assert [status(report, name) for name in ("distance", "faults", "evasion")] == ["measured", "measured", "passed"]
    page = re.sub(r"<style>.*?</style>", "", sps.to_html(report), flags=re.DOTALL)
    order = [
        "No fault was found",
        "It withstood the attacks",
        "Next:",
        "are right",
        "Does it help patients?",
        "Can it be attacked?",
        "cannot see",
        "Tolerance",
    ]
    assert sorted(order, key=page.index) == order


def test_a_fault_rules_a_model_out_until_it_is_accepted():
    report = of_log(truth(large_ward.TEST) / 3, large_ward.TEST.died, threshold=0.08)
    assert (report.verdict, report.meets("CONDITIONAL")) == ("NOT RECOMMENDED", False)
    accepted = of_log(
        truth(large_ward.TEST) / 3,
        large_ward.TEST.died,
        threshold=0.08,
        accept={"miscalibrated": "Only the order is used."},
    )
    assert (effects(accepted)["miscalibrated"], accepted.verdict) == ("rules out", "CONDITIONAL")
    with pytest.raises(InputError, match="CONDITIONAL, PRODUCTION, clinical or security"):
        report.meets("fine")
