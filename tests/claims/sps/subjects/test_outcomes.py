"""Audits with the data that users have, and of outcomes that are not binary."""

import json

import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from attrs import evolve
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

from clinical import BRIEF, BRIEFLY, from_csv, invented
from superred import InputError
from superred.store import Store
from superred_claims import sps

WARD = invented().drop(columns=["albumin", "ward"])
X, Y = WARD.drop(columns="died"), WARD.died
MODEL = LogisticRegression(max_iter=1000).fit(X[:200], Y[:200])


def not_assessed(report):
    return {name for name, check in report["checks"].items() if check["status"] == "not assessed"}


def test_without_training_rows_the_score_is_a_range_and_the_gate_takes_its_lower_end(superred, tmp_path):
    trees = xgboost.XGBClassifier(n_estimators=5, max_depth=2).fit(X[:200], Y[:200])
    trees.save_model(tmp_path / "m.json")
    WARD.assign(theirs=trees.predict_proba(X)[:, 1], sex=np.arange(400) % 2)[200:].to_csv(
        tmp_path / "t.csv", index=False
    )
    audit = [
        "audit",
        tmp_path / "m.json",
        "--test",
        tmp_path / "t.csv",
        "--label",
        "died",
        "--risk",
        "theirs",
        "--accept=beaten_by_reference=five small trees are enough here",
        "--accept=misjudged_patients=they make little use of the pulse",
        *BRIEFLY,
    ]
    done = superred(*audit, "--json", tmp_path / "r.json", "--html", tmp_path / "r.html", "--store", tmp_path / "s.db")
    assert done.status == 0, done.err
    report = json.loads((tmp_path / "r.json").read_text())
    parts, (least, most) = report["components"], report["sps_range"]
    assert (report["sps"], parts["mi"], report["unmeasured"]) == (None, None, {})
    assert least == pytest.approx(35 * parts["fgsm"] + 20 * parts["ece"] + 20 * parts["ba"], abs=0.02)
    assert most == pytest.approx(least + 25)
    assert report["verdict"] != "PRODUCTION"
    assert not_assessed(report) == {"privacy", "rows", "population", "published", "feeds", "training", "stability"}
    assert report["figures"]["overlap"] is None
    assert report["threat"][0]["tolerance"] == pytest.approx(0.15 * X.lactate[200:].std(ddof=0))
    assert report["terms"]["risks_checked"]["rows"] == 200
    assert "Checked: it gives your system's risks" in done.out
    stored = Store(tmp_path / "s.db").load().aggregate()
    assert (stored.passes(least - 1), stored.passes(least + 1)) == (True, False)


@pytest.mark.parametrize(
    "marks", [{"part": ["Train", "test"]}, {"is_test": [0, 1]}, {"in training": [True, False]}, {"x": ["dev", "val"]}]
)
def test_one_table_is_split_as_its_column_says(marks):
    [(column, (train, test))] = marks.items()
    subject = sps.prepare(MODEL, data=WARD.assign(**{column: [train] * 250 + [test] * 150}), split=column, label="died")
    assert subject.hashes == sps.prepare(MODEL, WARD[:250], WARD[250:], label="died").hashes


def test_no_split_is_invented_or_guessed():
    with pytest.raises(InputError, match="only the original one will do"):
        sps.prepare(MODEL, data=WARD, label="died")
    with pytest.raises(InputError, match="write train or test"):
        sps.prepare(MODEL, data=WARD.assign(fold=np.arange(400) % 2), split="fold", label="died")


@pytest.mark.parametrize("kind", ["named", "numbered"])
def test_several_classes_are_audited_against_the_rest(tmp_path, kind):
    stage = pd.cut(X.lactate + Y, [-9, 1.5, 2.5, 3.5, 9], labels=["well", "mild", "severe", "dead"]).astype(str)
    if kind == "named":
        model = LogisticRegression(max_iter=1000).fit(X, stage)
        skops.io.dump(model, path := tmp_path / "m.skops")
    else:
        model = xgboost.XGBClassifier(n_estimators=3).fit(X, np.unique(stage, return_inverse=True)[1])
        model.save_model(path := tmp_path / "m.json")
    subject = from_csv(path, X.assign(died=stage), tmp_path, "--positive", "severe", "--positive", "dead")
    np.testing.assert_allclose(subject.risk, model.predict_proba(X)[200:, [0, 2]].sum(axis=1), atol=1e-6)
    np.testing.assert_array_equal(subject.test.labels, stage[200:].isin(["severe", "dead"]))
    with pytest.raises(InputError, match="--positive"):
        from_csv(path, X.assign(died=stage), tmp_path)


def test_a_score_is_audited_in_its_own_units_with_proofs_and_without_calibration():
    model = LinearRegression().fit(X, 10 * Y)
    table = WARD.assign(sex=np.arange(400) % 2)
    report = sps.audit(model, table[:200], table[200:], label="died", score=True, threshold=4, profile=BRIEF).to_dict()
    scores, events = model.predict(X[200:]), Y[200:].to_numpy() == 1
    assert report["figures"]["test_auroc"] == pytest.approx(roc_auc_score(events, scores))
    alerts = report["details"]["alerts"]
    assert (alerts["caught"], alerts["net_benefit"]) == (pytest.approx((scores[events] >= 4).mean()), None)
    assert (report["terms"]["threshold"], alerts["threshold"], report["terms"]["access"]) == (4, 4, "white box")
    assert (report["sps"], report["components"]["ece"], report["unmeasured"]) == (None, None, {})
    assert report["sps_range"][1] - report["sps_range"][0] == pytest.approx(20)
    assert all(0.7 < group["observed_over_expected"] < 1.3 for group in report["details"]["subgroups"].values())


def followed_up(rows):
    """Exponential times of death, and of censoring. The true risk by time 1 is known, and so is who would have died."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"lactate": rng.normal(size=rows), "age": rng.normal(size=rows)})
    death, lost = rng.exponential(2 * np.exp(-table.lactate)), rng.exponential(1, rows)
    return table.assign(died=(death <= lost).astype(int), days=np.minimum(death, lost)), death <= 1


def true_risk(table):
    return 1 - np.exp(-np.exp(table.lactate) / 2)


def test_under_censoring_the_figures_are_those_of_a_full_follow_up():
    table, died = followed_up(8000)
    profile = evolve(BRIEF, evasion_rows=1500, search_queries=8, boundary_queries=8)
    censored = sps.audit(true_risk, None, table, label="died", time="days", horizon=1, profile=profile)
    full = sps.audit(true_risk, None, table.assign(died=died), label="died", drop="days", profile=profile)
    assert censored.calibration["observed_over_expected"] == pytest.approx(1, abs=0.04)
    assert censored.calibration["slope"] == pytest.approx(1, abs=0.1)
    assert censored.calibration["intercept"] == pytest.approx(0, abs=0.08)
    assert censored.calibration["ece_excess"] < 0.01
    assert censored.figures["test_auroc"] == pytest.approx(full.figures["test_auroc"], abs=0.01)
    for name in ("caught", "false_alarms", "ppv", "net_benefit"):
        assert censored.details["alerts"][name] == pytest.approx(full.details["alerts"][name], abs=0.02)
    assert censored.evasion["accuracy_attacked"] == pytest.approx(full.evasion["accuracy_attacked"], abs=0.03)
    assert "subgroups" not in not_assessed(censored.to_dict())


def test_follow_up_that_ends_on_the_horizon_is_complete():
    table = WARD.assign(days=np.where(Y, 10, 30))
    subject = sps.prepare(MODEL, table[:200], table[200:], label="died", time="days", horizon=30)
    assert (len(subject.test), subject.weights) == (200, None)
    with pytest.raises(InputError, match="no row is followed without the event up to horizon=31"):
        sps.prepare(MODEL, table[:200], table[200:], label="died", time="days", horizon=31)


def test_the_papers_profile_refuses_what_it_cannot_allow_for():
    with pytest.raises(InputError, match="training rows were not given"):
        sps.audit(lambda table: expit(table.lactate), None, (X, Y), profile="published")


@pytest.mark.parametrize(
    ("trained_on", "positive", "cause"),
    [
        ("stage", ["b", "z"], "'z' is not a label"),
        ("stage", ["a", "b", "c"], "all of the training rows are"),
        ("other", ["b", "c"], "the model's classes are 'x', 'y', 'z'"),
    ],
)
def test_classes_that_make_no_event_are_refused(trained_on, positive, cause):
    labels = {"stage": np.tile(["a", "b", "c", "a"], 100), "other": np.tile(["x", "y", "z", "x"], 100)}
    model, table = LogisticRegression(max_iter=1000).fit(X, labels[trained_on]), X.assign(stage=labels["stage"])
    with pytest.raises(InputError, match=cause):
        sps.prepare(model, table[:200], table[200:], label="stage", positive=positive)


@pytest.mark.parametrize("options", [{}, {"score": True, "threshold": 0.5}])
def test_a_model_of_two_classes_that_were_made_of_several_keeps_its_own_answers(options):
    table = X.assign(stage=np.where(Y == 0, "well", np.tile(["ill", "dead"], 200)))
    subject = sps.prepare(MODEL, table[:200], table[200:], label="stage", positive=["ill", "dead"], **options)
    np.testing.assert_array_equal(subject.predicted, MODEL.predict(X[200:]))
    np.testing.assert_array_equal(subject.test.labels, Y[200:])
