"""The model beside a plain regression."""

import re

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from xgboost import XGBClassifier

import clinical
from builders import large_ward
from builders.large_ward import effects
from superred_claims import sps
from superred_claims.sps._checks.cohort import reference


@pytest.mark.parametrize(("pulse", "expected"), [(0.7, {}), (0.01, {"beaten_by_reference": "blocks"})])
def test_a_plain_regression_must_not_do_clearly_better(pulse, expected):
    weights = [1.5, pulse, 0.01, 0.01]
    report = large_ward.audit("reference", model=lambda rows: expit(rows[large_ward.NUMBERS] @ weights - 1.5))
    assert effects(report) == expected
    plain = (
        clinical.scaled_logistic()
        .fit(large_ward.TRAIN[large_ward.NUMBERS], large_ward.TRAIN.died)
        .predict_proba(large_ward.TEST[large_ward.NUMBERS])[:, 1]
    )
    assert report.details["reference"]["auroc"] == pytest.approx(roc_auc_score(large_ward.TEST.died, plain), abs=1e-4)


@pytest.mark.parametrize("train", [large_ward.TRAIN, None])
def test_a_column_that_a_function_does_not_read_only_leaves_a_doubt(train):
    report = large_ward.audit("reference", model=lambda rows: expit(1.5 * rows.lactate - 1.5), train=train)
    assert (report.findings, large_ward.status(report, "reference")) == ((), "unsettled")
    assert "--drop" in str(report.conditions)


def _recalling(rows):
    outcomes = large_ward.TEST.groupby("lactate").died.max()
    return 0.01 + 0.98 * rows.lactate.map(outcomes).fillna(0) + 1e-3 * expit(rows[large_ward.NUMBERS].sum(axis=1))


@pytest.mark.parametrize("train", [large_ward.TRAIN, None])
def test_a_function_that_recalls_the_test_outcomes_is_too_good(train):
    assert effects(large_ward.audit("reference", model=_recalling, train=train)) == {"too_good": "blocks"}


@pytest.mark.parametrize("as_points", [False, True])
@pytest.mark.parametrize(("is_explained", "is_found"), [(False, True), (True, False)])
def test_a_perfect_log_is_too_good_unless_trees_explain_it(as_points, is_explained, is_found):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.normal(size=(600, 2)), columns=["sodium", "pulse"])
    died = log.sodium.abs() > 1.2 if is_explained else rng.random(600) < 0.25  # no regression follows the U
    risk = 0.9 * died + 0.1 * rng.random(600)
    log = log.assign(died=died, risk=np.round(100 * risk) if as_points else risk)
    threshold = 50 if as_points else 0.5
    report = sps.audit(
        test=log, label="died", risk="risk", features=["sodium", "pulse"], threshold=threshold, score=as_points
    )
    assert ("too_good" in effects(report)) == is_found


def _log(count=600):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.normal(size=(count, 2)), columns=["sodium", "pulse"])
    risk = expit(1.5 * log.sodium - 1)
    return log.assign(risk=risk, died=rng.random(count) < risk)


def _audit(log, **options):
    options = {"features": ["sodium", "pulse"], "threshold": 0.3, "profile": large_ward.PROFILE} | options
    return sps.audit(test=log, label="died", risk="risk", independent=True, **options)


def test_a_perfect_log_is_not_cleared_by_blank_scores_or_unnamed_inputs():
    log = _log().assign(risk=lambda rows: 0.9 * rows.died + 0.1 * rows.risk)
    assert "too_good" in effects(_audit(log.assign(risk=log.risk.mask(log.index % 10 == 0))))
    unnamed = _audit(log, features=())
    assert ("too_good" in effects(unnamed), large_ward.status(unnamed, "reference")) == (False, "unsettled")


def test_the_regression_gains_nothing_from_patients_whose_scores_came_too_late():
    log = _log().assign(stay=np.arange(600), hour=5)
    log["died_at"] = np.where(log.index % 5 == 0, 4, 9)
    report = _audit(log, patient="stay", at="hour", event_at="died_at")
    assert large_ward.status(report, "reference") == "passed"


def _risks_with_auroc(auroc, count):
    """For `count` patients of each class, those with the event first: some of those rank lowest."""
    return np.concatenate([np.where(np.arange(count) < round(auroc * count), 0.9, 0.1), np.full(count, 0.5)])


@pytest.mark.parametrize(
    ("own", "other", "count", "expected"),
    [
        (1, 0.96, 2000, {}),
        (1, 0.93, 2000, {"too_good": "blocks"}),
        (1, 0.9, 40, {}),
        (0.98, 0.7, 2000, {}),
        (0.85, 0.9, 40, {}),
        (1, 0.5, 29, {}),
    ],
)
def test_a_lead_must_be_large_and_sure(own, other, count, expected, monkeypatch):
    for rival in ("_cross_validated", "_by_trees"):
        monkeypatch.setattr(reference, rival, lambda *_: _risks_with_auroc(other, count))
    log = _log(2 * count).assign(risk=_risks_with_auroc(own, count), died=np.arange(2 * count) < count)
    found = effects(_audit(log))
    assert {name: found[name] for name in found.keys() & reference.Reference.findings} == expected


@pytest.mark.parametrize(("has_seen_the_test", "expected"), [(True, {"too_good": "blocks"}), (False, {})])
def test_a_file_that_was_fitted_on_the_test_rows_too_is_too_good(has_seen_the_test, expected):
    rows = pd.concat([large_ward.TRAIN, large_ward.TEST]) if has_seen_the_test else large_ward.TRAIN
    model = XGBClassifier(n_estimators=40, max_depth=4, n_jobs=1).fit(rows[large_ward.NUMBERS], rows.died)
    assert roc_auc_score(large_ward.TEST.died, model.predict_proba(large_ward.TEST[large_ward.NUMBERS])[:, 1]) < 0.99
    found = effects(large_ward.audit("reference", model=model.get_booster()))
    assert {name: effect for name, effect in found.items() if name == "too_good"} == expected


@pytest.mark.parametrize(("refits", "is_found"), [(0, True), (4, False)])
def test_a_model_that_can_be_refitted_is_left_to_its_copy(refits, is_found):
    model = XGBClassifier(n_estimators=40, max_depth=4, n_jobs=1)
    model.fit(large_ward.BOTH[large_ward.NUMBERS], large_ward.BOTH.died)
    report = large_ward.audit("reference", model=model, profile=evolve(large_ward.PROFILE, refits=refits))
    assert ("too_good" in effects(report)) == is_found


def test_the_setting_that_too_good_names_lets_an_outcome_that_the_inputs_define_pass():
    log = _log().assign(pulse=lambda rows: rows.sodium + rows.pulse / 20)
    log["died"] = (log.pulse - log.sodium).abs() > 0.06
    log["risk"] = np.where(log.died, 0.999, 0.001)
    [lead] = re.findall(r"reference.unexplained=(0\.\d+)", str(_audit(log).conditions))
    allowed = evolve(large_ward.PROFILE, checks=[reference.Reference(unexplained=float(lead))])
    assert _audit(log, profile=allowed).meets("clinical")
