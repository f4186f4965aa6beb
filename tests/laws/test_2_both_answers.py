"""Law 2 for the two answers: the same risks are stopped as a model, a function, a log and points."""

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy.special import expit, logit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import clinical
from superred_claims import sps

INPUTS = ["lactate", "pulse", "ventilated"]
THRESHOLD = 0.25
PROFILE = evolve(clinical.BRIEF, resamples=200)
ROUTES = ("model", "function", "log", "points")


def ward(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 2)).round(2), columns=INPUTS[:2])
    table = table.assign(ventilated=(rng.random(rows) < 0.2).astype(int), sex=rng.choice(["f", "m"], rows))
    truth = expit(-1.8 + 1.4 * table.lactate + 0.7 * table.pulse + table.ventilated)
    return table.assign(died=(rng.random(rows) < truth).astype(int))


TRAIN, TEST = ward(3000, 0), ward(3000, 1)
MODEL = LogisticRegression().fit(TRAIN[INPUTS], TRAIN.died)
DRAW = np.random.default_rng(2).random(len(TEST))

FAULTS = {
    "ventilated patients' outcomes were lost": TEST.assign(
        died=TEST.died.mask((TEST.ventilated == 1) & (DRAW < 0.8), 0)
    ),
    "one sex's events are far commoner": TEST.assign(died=TEST.died.mask((TEST.sex == "f") & (DRAW < 0.35), 1)),
    "the outcomes are other patients'": TEST.assign(died=TEST.died.to_numpy()[::-1]),
    "a blank was filled by the outcome": TEST.assign(pulse=TEST.pulse.mask((TEST.died == 1) & (DRAW < 0.25), 0.37)),
}


def audited(route, test):
    common = {"label": "died", "threshold": THRESHOLD, "profile": PROFILE}
    if route == "model":
        return sps.audit(MODEL, TRAIN, test, only="clinical", **common)
    if route == "function":
        return sps.audit(lambda rows: MODEL.predict_proba(rows[INPUTS])[:, 1], TRAIN, test, only="clinical", **common)
    risk = MODEL.predict_proba(test[INPUTS])[:, 1]
    if route == "points":
        risk = np.round(5 * (logit(risk) - logit(THRESHOLD)))
        common |= {"threshold": 0, "score": True}
    return sps.audit(test=test.assign(risk=risk), risk="risk", independent=True, **common)


@pytest.mark.parametrize("route", ROUTES)
def test_sound_risks_pass_by_every_route(route):
    assert audited(route, TEST).answers == {"clinical": "passed", "security": "not assessed"}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("fault", FAULTS)
def test_no_route_passes_a_clinical_fault(fault, route):
    report = audited(route, FAULTS[fault])
    assert report.answers["clinical"] in ("open", "failed")
    assert not report.meets("clinical")


def logged(test, as_points, **options):
    risk = MODEL.predict_proba(test[INPUTS].fillna(0))[:, 1]
    options |= {"threshold": THRESHOLD}
    if as_points:
        risk, options = np.round(5 * (logit(risk) - logit(THRESHOLD))), options | {"threshold": 0, "score": True}
    return sps.audit(
        test=test.assign(risk=risk), risk="risk", label="died", independent=True, profile=PROFILE, **options
    )


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("value", [0.1, np.nan, [0.1] * 900 + [np.nan] * 95 + [2.0] * 5, [0.1] + [np.nan] * 999])
def test_a_dead_input_passes_by_no_route_without_the_training_rows(route, value):
    test = TEST[:1000].assign(pulse=value)
    models = {
        "model": make_pipeline(SimpleImputer(), LogisticRegression()).fit(TRAIN[INPUTS], TRAIN.died),
        "function": lambda rows: MODEL.predict_proba(rows[INPUTS].fillna(0))[:, 1],
    }
    if route in models:
        common = {"label": "died", "threshold": THRESHOLD, "profile": PROFILE}
        report = sps.audit(models[route], test=test, only="clinical", independent=True, **common)
    else:
        report = logged(test, route == "points", features=INPUTS)
    [doubt] = [each.message for each in report.conditions if each.answer == "clinical"]
    assert (report.answers["clinical"], "in nearly every test row: 'pulse'" in doubt) == ("open", True)


def test_a_rare_flag_a_tick_a_category_and_a_column_that_is_no_input_may_have_one_value():
    test = TEST.assign(rare=0, ticked=np.where(DRAW < 0.3, 2, np.nan), kind="adult", version=3)
    assert logged(test, False, features=[*INPUTS, "rare", "ticked", "kind"]).meets("clinical")
    assert logged(test, False).meets("clinical")


@pytest.mark.parametrize("as_points", [False, True])
def test_a_pass_says_on_its_first_screen_what_its_route_can_miss(as_points):
    [first_screen, _] = sps.to_html(logged(TEST, as_points)).split("Next:")
    assert "inputs that have changed since training" in first_screen
    assert ("risks that are too high or too low" in first_screen) == as_points


def test_security_passes_by_no_route_that_hides_the_model():
    risk = MODEL.predict_proba(TEST[INPUTS])[:, 1]
    common = {"label": "died", "threshold": THRESHOLD, "profile": PROFILE}
    log = sps.audit(test=TEST.assign(risk=risk), risk="risk", independent=True, **common)
    function = sps.audit(lambda rows: MODEL.predict_proba(rows[INPUTS])[:, 1], TRAIN, TEST, **common)
    assert [each.answers["security"] for each in (log, function)] == ["not assessed", "open"]
    assert [each.verdict for each in (log, function)] == ["CONDITIONAL", "CONDITIONAL"]
