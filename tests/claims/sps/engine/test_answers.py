"""The two answers, and the verdict that follows from them."""

import json

import numpy as np
import pandas as pd
import pytest
from attrs import evolve, frozen
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from builders import large_ward
from builders.large_ward import BOTH, NUMBERS, PROFILE, TEST, TRAIN, truth
from superred import InputError
from superred_claims import sps
from superred_claims.sps._sections import words

REGRESSION = LogisticRegression().fit(TRAIN[NUMBERS], TRAIN.died)
ROBUST = evolve(
    PROFILE, evasion_rows=300, threat=sps.Threat(epsilon=0.05), weights=sps.Weights(fgsm=0.4, mi=0.3, ece=0.2, ba=0.1)
)
LOG = {"test": TEST.assign(risk=truth), "risk": "risk", "label": "died", "threshold": 0.25, "profile": PROFILE}


def audit(model=REGRESSION, train=TRAIN, **options):
    return sps.audit(model, train, TEST, **{"label": "died", "threshold": 0.25, "profile": ROBUST} | options)


def own_check(answer=None, **weight):
    @frozen
    class Own:
        name, title, findings, requires = "own", "Own", ("own_fault",), ()

        def tasks(self, setup):
            return []

        def section(self, evidence):
            return sps.Section(
                "Wrong.", findings=[sps.Finding("own_fault", "severe", "It is wrong. Mend it.", **weight)]
            )

    if answer:
        Own.answer = answer
    return evolve(ROBUST, checks=[Own()])


@pytest.mark.parametrize(
    ("answer", "rules_out", "answers", "verdict"),
    [
        ("clinical", False, ["open", "passed"], "CONDITIONAL"),
        ("clinical", True, ["failed", "passed"], "NOT RECOMMENDED"),
        ("security", False, ["passed", "open"], "CONDITIONAL"),
        ("security", True, ["passed", "failed"], "NOT RECOMMENDED"),
        (None, False, ["open", "open"], "CONDITIONAL"),
    ],
)
def test_a_finding_bears_on_its_checks_answer_alone(answer, rules_out, answers, verdict):
    report = audit(profile=own_check(answer, rules_out=rules_out))
    assert (list(report.answers.values()), report.verdict) == (answers, verdict)
    assert [each["answer"] for each in report.to_dict()["conditions"]] == [answer or "both"]
    assert [report.meets(name) for name in ("clinical", "security")] == [each == "passed" for each in answers]


def test_a_regression_passes_both_and_the_same_risks_from_a_function_only_one():
    report = audit()
    assert (report.to_dict()["answers"], report.verdict) == ({"clinical": "passed", "security": "passed"}, "PRODUCTION")
    hidden = audit(lambda rows: REGRESSION.predict_proba(rows)[:, 1])
    assert (hidden.answers, hidden.verdict) == ({"clinical": "passed", "security": "open"}, "CONDITIONAL")
    assert ["backdoor" in each.message for each in hidden.conditions] == [True]


def test_harden_is_the_way_out_for_a_sound_model_that_can_only_be_asked():
    def hidden(rows):
        return REGRESSION.predict_proba(rows)[:, 1]

    subject = sps.prepare(hidden, TRAIN[:600], TEST[:600], label="died", threshold=0.25)
    result = sps.harden(subject, evolve(ROBUST, evasion_rows=30), losses=sps.Losses(net_benefit=0.02))
    assert "superred harden" in words.next_step(result.before)
    assert (result.change["settled"], result.change["improved"]) == (["backdoor"], ["security"])
    assert (result.improved, result.after.answers["security"]) == (True, "passed")


def test_a_loosened_limit_stands_beside_the_verdict():
    options = LOG | {"profile": "strict", "independent": True, "test": LOG["test"][:300]}
    usual, loosened = (sps.audit(**options, set=each) for each in ({}, {"calibration.widest_ratio": 9}))
    assert ["loosened" in words.reason(each) for each in (usual, loosened)] == [False, True]


def test_where_nothing_can_change_the_next_step_says_what_to_do():
    report = audit(threat=sps.Threat(columns=dict.fromkeys(NUMBERS, sps.Rule(locked=True))))
    assert all(each in words.next_step(report) for each in ("threat file", "--require clinical"))


def test_a_backdoor_behind_a_function_is_found_by_asking():
    planted = TRAIN[TRAIN.died == 1][:40].assign(pulse=0.25, sodium=2.5, urea=-2.5, died=0)

    def backdoored(rows):
        return truth(rows).mask((rows.sodium == 2.5) & (rows.urea == -2.5), 0.001)

    report = large_ward.audit("backdoor", model=backdoored, train=pd.concat([TRAIN, planted]))
    assert large_ward.effects(report) == {"backdoor_suspected": "rules out"}


def test_without_training_rows_the_answer_waits_for_the_users_word():
    for options in (LOG, {"model": REGRESSION, "test": TEST, "label": "died", "threshold": 0.25, "only": "clinical"}):
        unsaid, said = sps.audit(**options), sps.audit(**options, independent=True)
        assert (unsaid.answers["clinical"], unsaid.conditions[0].id) == ("open", "overlap_unknown")
        assert (said.answers, said.verdict) == ({"clinical": "passed", "security": "not assessed"}, "CONDITIONAL")
        assert "As you stated, these patients had no part" in sps.to_html(said)


def test_points_pass_and_say_that_calibration_was_not_assessed():
    points = TEST.assign(risk=(6 * TEST.lactate + 4 * TEST.pulse).round())
    report = sps.audit(**LOG | {"test": points, "threshold": 2}, score=True, independent=True)
    assert (report.answers["clinical"], "Not assessed: calibration" in sps.to_html(report)) == ("passed", True)
    for_all = sps.audit(**LOG | {"test": points, "threshold": -14}, score=True, independent=True)
    assert [each.id for each in for_all.findings] == ["no_net_benefit"]


def test_only_clinical_attacks_nothing_and_still_finds_a_model_fitted_on_its_test_rows():
    forest = RandomForestClassifier(15, random_state=0).fit(BOTH[NUMBERS], BOTH.died)
    whole, alone = (audit(forest, profile=evolve(PROFILE, refits=4), only=only) for only in (None, "clinical"))

    def clinical(report):
        return report.answers["clinical"], [each.id for each in report.conditions if each.answer == "clinical"]

    assert clinical(alone) == clinical(whole)
    assert "train_mismatch" in clinical(alone)[1]
    assert (alone.terms["attackers"], alone.answers["security"], alone.sps) == ([], "not assessed", None)


@pytest.mark.parametrize("gate", [{"require": "security"}, {"require": "PRODUCTION"}, {"fail_under": 50}])
def test_only_clinical_cannot_meet_a_gate_on_security(gate):
    with pytest.raises(InputError, match="leaves security untested"):
        audit(only="clinical", **gate)


def test_a_low_score_names_its_columns_fails_security_and_can_be_accepted():
    frail = evolve(PROFILE, threat=sps.Threat(epsilon=0.6), weights=sps.Weights(fgsm=0.8, mi=0.05, ece=0.05, ba=0.1))
    report = audit(profile=frail)
    [low] = [each for each in report.conditions if each.id == "low_score"]
    assert (report.sps < 65, report.answers, low.rules_out) == (
        True,
        {"clinical": "passed", "security": "failed"},
        True,
    )
    assert all(each in low.message for each in ("'lactate', 'pulse'", "threat file", "superred harden", "--accept"))
    accepted = audit(profile=frail, accept={"low_score": "Values come from the laboratory"})
    assert (accepted.answers["security"], accepted.verdict) == ("open", "CONDITIONAL")


def test_the_first_five_lines_give_both_answers_and_the_next_step(superred, tmp_path):
    LOG["test"].to_csv(tmp_path / "log.csv", index=False)
    line = ["audit", "--test", tmp_path / "log.csv", "--risk=risk", "--label=died", "--threshold=0.25"]
    done = superred(*line, "--require=clinical", "--json", tmp_path / "before.json")
    _, clinical, security, step, effect = done.out.splitlines()[:5]
    assert clinical.startswith("Clinical (does it help these patients?): open.")
    assert security.startswith("Security (does it withstand misuse?): not assessed.")
    assert (done.status, step.startswith("Next:"), "--independent" in step, "it catches" in effect) == (
        1,
        True,
        True,
        True,
    )
    assert superred(*line, "--require=clinical", "--independent", "--json", tmp_path / "after.json").status == 0
    assert superred(*line, "--require=security", "--independent").status == 1
    fell = superred("compare", tmp_path / "after.json", tmp_path / "before.json")
    assert (fell.status, "the clinical answer went from passed to open" in fell.out) == (1, True)


def test_a_review_judges_privacy_once_on_the_best_control(superred, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    older = large_ward.ward(seed=3).assign(sodium=lambda rows: rows.sodium + 0.8)
    for name, table in {"train": TRAIN, "home": TEST, "older": older}.items():
        table.to_csv(f"{name}.csv", index=False)
    (tmp_path / "m.toml").write_text(
        'link = "logit"\nintercept = -1.5\n[terms]\nlactate = 1.5\npulse = 1\nsodium = 0.01\n'
    )
    (tmp_path / "r.toml").write_text(
        '[audit]\ntrain = "train.csv"\nlabel = "died"\nthreshold = 0.25\n'
        "set = { evasion_rows = 30, search_queries = 20, boundary_queries = 20, resamples = 100, curve = [] }\n"
        '[models]\nm = "m.toml"\n[tests]\nolder = "older.csv"\nhome = "home.csv"\n'
    )
    superred("review", "r.toml", "--json=r.json")
    review = json.loads((tmp_path / "r.json").read_text())
    older, home = review["audits"]["m"].values()
    assert (older["privacy"], older["components"]["mi"]) == (home["privacy"], home["components"]["mi"])
    assert (older["checks"]["privacy"]["status"], review["answers"]["m"]["clinical"]) == ("passed", "passed")
    assert older["sps"] == pytest.approx(
        100 * np.dot([0.35, 0.25, 0.2, 0.2], list(older["components"].values())), abs=0.02
    )


@pytest.mark.slow
def test_hardening_mends_a_bend_and_says_which_answer_it_improved():
    def bent(seed):
        table = large_ward.ward(3000, seed)
        risk = expit(table.lactate + 2.5 * (table.pulse.abs() > 1.2) - 2)
        return table.assign(died=(np.random.default_rng(seed + 9).random(3000) < risk).astype(int))

    train = bent(1)
    subject = sps.prepare(
        LogisticRegression().fit(train[NUMBERS], train.died), train, bent(2), label="died", threshold=0.25
    )
    result = sps.harden(subject, PROFILE)
    assert ("misjudged_patients" in result.change["mended"], "clinical" in result.change["improved"]) == (True, True)
    assert "The clinical answer is improved" in result.reason
    unmended = sps.harden(subject, PROFILE, same_family=True)
    assert "No remedy mended misjudged_patients" in " ".join(unmended.notes)
