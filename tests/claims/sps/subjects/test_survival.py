"""Survival models, against their own libraries. These hold back pandas and scikit-learn, so they are an extra."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from clinical import BRIEF, from_csv
from superred import InputError
from superred_claims import sps

REASON = "the survival extra is not installed"
lifelines = pytest.importorskip("lifelines", reason=REASON)
pytest.importorskip("sksurv", reason=REASON)

from sksurv import ensemble, linear_model, metrics, svm  # noqa: E402
from sksurv.util import Surv  # noqa: E402

NUMBERS, HORIZON = ["lactate", "age"], 30
FOLLOW_UP = ["--trust-pickle", "--time", "days", "--horizon", HORIZON]


def cohort(rows=300):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.normal(size=rows) for name in NUMBERS})
    table["ward"] = rng.choice(["None", "01", "icu"], rows)
    death = np.ceil(rng.exponential(40 * np.exp(-table.lactate - (table.ward == "icu"))))
    lost = np.ceil(rng.exponential(80, rows))
    return table.assign(died=(death <= lost).astype(int), days=np.minimum(death, lost))


TABLE = cohort()
TRAIN, TEST = TABLE[:150], TABLE[150:]
KNOWN = ((TEST.died == 1) | (TEST.days >= HORIZON)).to_numpy()
OUTCOME = Surv.from_dataframe("died", "days", TRAIN)


def risks_from_files(model, folder):
    (path := folder / "model.pkl").write_bytes(pickle.dumps(model))
    return from_csv(path, TABLE, folder, *FOLLOW_UP).risk


@pytest.mark.parametrize(
    ("kind", "columns", "options"),
    [
        ("CoxPHFitter", NUMBERS, {}),
        ("CoxPHFitter", [*NUMBERS, "ward"], {"strata": "ward"}),
        ("CoxPHFitter", [*NUMBERS, "ward"], {"formula": "lactate * age + ward"}),
        ("WeibullAFTFitter", [*NUMBERS, "ward"], {"formula": "lactate + C(ward)"}),
    ],
)
def test_lifelines_gives_its_own_risks_row_for_row(tmp_path, kind, columns, options):
    model = getattr(lifelines, kind)().fit(TRAIN[[*columns, "died", "days"]], "days", "died", **options)
    theirs = 1 - model.predict_survival_function(TEST, times=[HORIZON]).iloc[0][TEST.index]
    np.testing.assert_allclose(risks_from_files(model, tmp_path), theirs[KNOWN], atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        linear_model.CoxPHSurvivalAnalysis(),
        make_pipeline(StandardScaler(), linear_model.CoxPHSurvivalAnalysis()),
        ensemble.GradientBoostingSurvivalAnalysis(n_estimators=5),
        ensemble.RandomSurvivalForest(n_estimators=5),
    ],
    ids=["cox", "pipeline", "boosting", "forest"],
)
def test_scikit_survival_gives_its_own_risks(tmp_path, model):
    model.fit(TRAIN[NUMBERS], OUTCOME)
    theirs = np.array([1 - curve(HORIZON) for curve in model.predict_survival_function(TEST[NUMBERS])])
    np.testing.assert_allclose(risks_from_files(model, tmp_path), theirs[KNOWN], atol=1e-9)


def test_what_a_survival_model_cannot_answer_is_refused_with_the_way_out():
    cox = lifelines.CoxPHFitter().fit(TRAIN[[*NUMBERS, "died", "days"]].query("days < 20"), "days", "died")
    ranker = svm.FastSurvivalSVM().fit(TRAIN[NUMBERS], OUTCOME)
    for model, more, cause in [
        (cox, {}, "with time="),
        (cox, {"time": "days", "horizon": HORIZON}, "follow-up ends at 19"),
        (ranker, {"time": "days", "horizon": HORIZON}, "score="),
    ]:
        with pytest.raises(InputError, match=cause):
            sps.prepare(model, TRAIN, TEST, label="died", **more)


@pytest.mark.faithfulness
def test_a_cox_model_of_support2_has_the_time_dependent_auroc_of_scikit_survival(shared):
    features, horizon = ["age", "num.co", "scoma", "meanbp", "hrt", "resp", "adlsc"], 1000
    table = pd.read_csv(shared("clinical/support2.csv.gz"))[[*features, "death", "d.time"]]
    table = table.dropna().sample(frac=1, random_state=0)
    train, test = table[:6000], table[6000:]
    outcome = Surv.from_dataframe("death", "d.time", test)
    model = linear_model.CoxPHSurvivalAnalysis().fit(train[features], Surv.from_dataframe("death", "d.time", train))
    assert ((test.death == 0) & (test["d.time"] < horizon)).mean() > 0.1

    report = sps.audit(model, train, test, label="death", time="d.time", horizon=horizon, profile=BRIEF)
    [theirs], _ = metrics.cumulative_dynamic_auc(outcome, outcome, model.predict(test[features]), horizon)
    print(report.figures["test_auroc"], theirs)
    assert report.figures["test_auroc"] == pytest.approx(theirs, abs=0.001)
    assert report.verdict != "INCONCLUSIVE"
