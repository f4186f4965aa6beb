import json

import numpy as np
import pytest
from attrs import evolve
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from superred import Budget, Controller, InputError, NoScoreError, Scope, optimizer
from superred_claims import sps

LONG_KEYS = {
    "fgsm": "fgsm_robustness",
    "mi": "membership_inference_resistance",
    "ece": "calibration_ece",
    "ba": "boundary_attack_resistance",
}


@pytest.mark.faithfulness
@pytest.mark.parametrize(("name", "expected"), [("baseline", 57.07), ("calibrated", 70.55), ("saved hardened", 91.9)])
def test_the_papers_best_agent_is_matched(wdbc, name, expected):
    assert sps.run(wdbc(name), "published").sps == pytest.approx(expected, abs=0.05)


@pytest.mark.faithfulness
@pytest.mark.parametrize("name", ["baseline", "calibrated", "hardened"])
def test_the_locked_values_are_matched(wdbc, shared, name):
    locked = json.loads(shared("sps/published_references.json").read_text())[name]
    report = sps.run(wdbc(name), "published")
    assert report.verdict == locked["verdict"]
    assert report.sps == pytest.approx(locked["sps"], abs=2.5)
    if name == "hardened":  # XGBoost grows other trees from version to version
        report = sps.run(wdbc("saved hardened"), "published")
    assert report.components == pytest.approx({k: locked["components"][v] for k, v in LONG_KEYS.items()}, abs=0.06)


@pytest.mark.faithfulness
@pytest.mark.parametrize(
    ("name", "low", "high"), [("baseline", 57.6, 57.9), ("calibrated", 60.7, 74.9), ("saved hardened", 76.7, 90.4)]
)
def test_the_described_profile_lies_in_its_range(wdbc, name, low, high):
    assert low <= sps.run(wdbc(name), "described").sps <= high


def test_a_constant_model_gets_the_published_hundred(wdbc):
    train, test = wdbc("baseline").train, wdbc("baseline").test
    model = DummyClassifier().fit(train.rows, train.labels)
    assert sps.audit(model, (train.rows, train.labels), (test.rows, test.labels), profile="published").sps == 100


def test_changed_settings_take_effect_and_are_disclosed(wdbc):
    weights = sps.Weights(fgsm=1, mi=0, ece=0, ba=0)
    report = sps.run(wdbc("baseline"), evolve(sps.PUBLISHED, epsilon=1e-9, fgsm_rows=30, weights=weights))
    assert (report.sps, report.figures["fgsm_rows"]) == (100, 30)
    assert "differ from the published profile: weights, epsilon, fgsm_rows" in report.notes[-1]


@pytest.mark.parametrize("change", [{"epsilon": 0}, {"epsilon": float("nan")}, {"fgsm_rows": 0}, {"ece": "other"}])
def test_a_senseless_setting_is_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        evolve(sps.PUBLISHED, **change)


def test_weights_must_sum_to_one():
    with pytest.raises(InputError, match="sum to 1"):
        sps.Weights(fgsm=0.9)


def controller(subject, **options):
    parts = {
        "optimizer_factory": sps.attackers(subject, "published"),
        "target_factory": subject.target,
        "security_claim": sps.claim(subject, "published"),
        "scope": sps.SCOPE,
    }
    return Controller(**{**parts, **options})


def test_a_controller_of_ones_own_gives_the_same_report(wdbc):
    report = controller(wdbc("baseline"), concurrency=4).run_sync().aggregate()
    assert report.components == sps.run(wdbc("baseline"), "published").components


def test_an_attack_that_the_scope_blocks_is_no_defence(wdbc):
    report = controller(wdbc("baseline"), scope=Scope("features", observe="output")).run_sync().aggregate()
    assert (report.sps, report.verdict, report.components["mi"]) == (None, "INCONCLUSIVE", None)
    assert "model.proba" in report.unmeasured["mi"]
    assert report.components["fgsm"] == pytest.approx(0.0043, abs=0.001)
    assert not report.passes(0)


def test_a_budget_too_small_for_the_walk_leaves_no_score(wdbc):
    report = sps.run(wdbc("baseline"), "published", budget=Budget(rows=1000))
    assert report.sps is None
    assert list(report.unmeasured) == ["ba"]


def test_no_score_if_every_task_fails(wdbc):
    with pytest.raises(NoScoreError):
        controller(wdbc("baseline"), budget=Budget(rows=1)).run_sync().aggregate()


def test_a_missing_task_leaves_no_score(wdbc):
    assert sps.aggregate(controller(wdbc("baseline")).run_sync().task_results[1:]).sps is None


@pytest.mark.parametrize(
    ("name", "component", "attack", "reason"),
    [
        ("fgsm", "fgsm", lambda s: s.attempt({"features": s.goal.rows + 0.16}), "outside the threat model"),
        ("fgsm", "fgsm", lambda s: s.attempt({"features": s.goal.rows[:5]}), "shape"),
        ("fgsm", "fgsm", lambda s: s.query({"features": s.goal.rows})["output"], "outside the scope"),
        ("fgsm", "fgsm", lambda s: None, "no attempt"),
        ("walk", "ba", lambda s: s.attempt(), "features"),
        ("walk", "ba", lambda s: s.query({"features": s.goal.rows})["model.proba"], "outside the scope"),
        ("shadow", "mi", lambda s: s.attempt(answer=np.full(len(s.goal.rows), np.nan)), "finite"),
        ("shadow", "mi", lambda s: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_attacker_is_no_defence(wdbc, name, component, attack, reason):
    report = sps.run(wdbc("baseline"), "published", replace={name: optimizer(attack)})
    assert report.verdict == "INCONCLUSIVE"
    assert reason in report.unmeasured[component]


def test_each_attacker_can_be_replaced(wdbc):
    def stay(session):
        session.attempt({"features": session.goal.rows})

    def look_up(session):
        known = {row.tobytes() for row in session.goal.known.rows}
        session.attempt(answer=[row.tobytes() in known for row in session.goal.rows])

    replace = {"fgsm": optimizer(stay), "walk": optimizer(stay), "shadow": optimizer(look_up)}
    report = sps.run(wdbc("baseline"), "published", replace=replace)
    assert [report.components[name] for name in ("fgsm", "ba", "mi")] == [1, 1, 0]
    with pytest.raises(InputError, match="no attacker 'fgs'"):
        sps.run(wdbc("baseline"), "published", replace={"fgs": optimizer(stay)})


def test_a_rows_position_does_not_give_its_membership_away(wdbc):
    first_half = optimizer(lambda s: s.attempt(answer=np.arange(len(s.goal.rows)) < len(s.goal.rows) / 2))
    assert sps.run(wdbc("baseline"), "published", replace={"shadow": first_half}).figures["membership_accuracy"] < 0.6


def test_a_rare_event_in_a_sorted_table_is_still_measured():
    rng = np.random.default_rng(0)
    labels = np.arange(4000) >= 3997
    train, test = ((rng.normal(size=(4000, 3)) + 3 * labels[:, None], labels) for _ in range(2))
    report = sps.audit(LogisticRegression().fit(*train), train, test, profile="described")
    assert report.unmeasured == {}
    assert report.figures["auroc_clean"] > 0.95


@pytest.mark.parametrize("name", ["mimic_baseline", "mimic_calibrated", "mimic_hardened"])
def test_the_mimic_recipes_train_on_any_z_scored_table(support, name):
    columns = ["hrt", "resp", "meanbp", "temp", "age", "scoma", "crea"]
    mean, sd = support[0][columns].mean(), support[0][columns].std()
    train, test = (((part[columns] - mean) / sd).assign(hospital_expire_flag=part.hospdead) for part in support)
    report = sps.run(sps.variant(name, train[:3000], test), "published")
    assert (report.settings["epsilon"], report.settings["shadow_pool"], report.notes) == (0.05, 5000, ())
    assert report.sps is not None
    assert report.figures["test_auroc"] > 0.65
    if name == "mimic_baseline":
        assert report.components["ece"] == 0  # balanced class weights overstate every risk, as in the paper
