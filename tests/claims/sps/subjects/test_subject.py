import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from superred import InputError
from superred_claims import sps

NUMBERS = ["lactate", "pulse"]


def audit(model, train, test, **options):
    return sps.audit(model, train, test, profile="published", **{"label": "died", **options})


def linear(train, labels=None):
    return make_pipeline(StandardScaler(), LogisticRegression()).fit(
        train[NUMBERS], train.died if labels is None else labels
    )


@pytest.fixture(scope="module")
def reference(ward):
    return audit(linear(ward[0]), *ward)


def test_arrays_and_frames_give_the_same_score(ward, reference):
    train, test = ((part[NUMBERS].to_numpy(), part.died.to_numpy()) for part in ward)
    nameless = make_pipeline(StandardScaler(), LogisticRegression()).fit(*train)
    assert audit(nameless, train, test, label=None).components == reference.components
    assert audit(linear(ward[0]), train, test, label=None).components == reference.components
    assert audit(nameless, *ward, drop=["albumin", "smoker", "ward"]).components == reference.components


def test_columns_match_by_name_in_any_order_and_case(ward, reference):
    train, test = ward[0].iloc[:, ::-1], ward[1].rename(columns=str.upper)
    report = audit(linear(ward[0]), train, test)
    assert report.components == reference.components
    assert "left out: ward, smoker, albumin" in report.notes[0]


@pytest.mark.parametrize(
    ("spelling", "positive"),
    [
        ((False, True), None),
        ((0.0, 1.0), None),
        (("No", "Yes"), None),
        ((-1, 1), None),
        (("survived", "died"), "Died"),
        ((2, 1), "1"),
    ],
)
@pytest.mark.parametrize("fitted_on", ["the labels", "events as 1", "events as 0"])
def test_any_spelling_of_the_labels_gives_the_same_score(ward, reference, spelling, positive, fitted_on):
    train, test = (part.assign(died=part.died.map(dict(enumerate(spelling)))) for part in ward)
    if fitted_on == "events as 0" and spelling[0] == 0:
        fitted_on = "events as 1"  # else the model's classes would contradict the table's
    labels = {"the labels": train.died, "events as 1": ward[0].died, "events as 0": 1 - ward[0].died}[fitted_on]
    report = audit(linear(train, labels), train, test, positive=positive)
    assert report.sps == pytest.approx(reference.sps, abs=0.02)
    assert report.subject["event"] == str(spelling[1])


def test_flipped_labels_are_pointed_out(ward):
    assert "check that the labels" in audit(linear(ward[0], 1 - ward[0].died), *ward).notes[-1]


def test_a_pipeline_gets_its_names_and_dtypes_and_only_present_numbers_move(ward):
    train, test = (part.astype({"ward": "category"}) for part in ward)
    seen = []

    def spy(table):
        seen.append(table)
        return table

    by_name = ColumnTransformer(
        [("levels", OneHotEncoder(), ["ward", "smoker"]), ("numbers", SimpleImputer(), ["albumin", *NUMBERS])]
    )
    by_name.transformers.append(
        (
            "spy",
            make_pipeline(FunctionTransformer(spy), FunctionTransformer(lambda t: t[["lactate"]])),
            list(train)[:-1],
        )
    )
    model = make_pipeline(by_name, LogisticRegression(max_iter=500)).fit(train.drop(columns="died"), train.died)
    assert audit(model, train, test).sps is not None
    for table in seen:
        assert list(table) == list(train)[:-1]
        assert (table.ward.dtype, table.smoker.dtype) == (train.ward.dtype, train.smoker.dtype)
        assert table.pulse.dtype == ("int64" if (table.pulse % 1 == 0).all() else "float64")
    attacked = next(table for table in seen if len(table) == len(test) and table.pulse.dtype == float)
    assert attacked.albumin.isna().sum() == test.albumin.isna().sum()
    assert attacked.ward.value_counts().to_dict() == test.ward.value_counts().to_dict()


@pytest.mark.parametrize("dtype", ["object", "str", "category"])
@pytest.mark.parametrize(
    "make", [lambda: xgboost.XGBClassifier(n_estimators=20, enable_categorical=True), HistGradientBoostingClassifier]
)
def test_native_categories_get_the_models_own_predictions(ward, make, dtype):
    train, test = (part.astype({"ward": "category"}) for part in ward)
    model = make().fit(train.drop(columns="died"), train.died)
    subject = sps.prepare(model, *(part.astype({"ward": dtype}) for part in ward), label="died")
    np.testing.assert_array_equal(subject.risk, model.predict_proba(test.drop(columns="died"))[:, 1])


def test_nullable_dtypes_survive(ward):
    train, test = (part.convert_dtypes() for part in ward)
    seen = []
    subject = sps.prepare(lambda table: seen.append(table) or np.full(len(table), 0.3), train, test, label="died")
    pd.testing.assert_frame_equal(seen[-1], test.drop(columns="died").reset_index(drop=True))
    assert sps.run(subject, "published").sps is not None


def test_a_booster_scores_as_its_wrapper(ward):
    train, test = ward
    model = xgboost.XGBClassifier(n_estimators=30).fit(train[NUMBERS], train.died)
    assert audit(model.get_booster(), train, test).components == audit(model, train, test).components


def test_a_search_and_a_tuned_threshold_are_heeded(ward):
    train, test = ward
    search = GridSearchCV(LogisticRegression(), {"C": [1]}).fit(train[NUMBERS], train.died)
    cautious = FixedThresholdClassifier(LogisticRegression(), threshold=0.1).fit(train[NUMBERS], train.died)
    for model in (search, cautious):
        np.testing.assert_array_equal(sps.prepare(model, *ward, label="died").predicted, model.predict(test[NUMBERS]))


def test_a_column_that_the_pipeline_drops_may_be_dropped(ward, reference):
    pick = ColumnTransformer([("numbers", StandardScaler(), NUMBERS)])
    model = make_pipeline(pick, LogisticRegression()).fit(ward[0], ward[0].died)
    assert audit(model, *ward, drop=["albumin", "smoker", "ward"]).components == reference.components


def test_a_model_of_categories_alone_is_not_called_robust(ward):
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(ward[0][["ward", "smoker"]], ward[0].died)
    report = audit(model, *ward)
    assert report.verdict == "INCONCLUSIVE"
    assert "not robustness" in report.unmeasured["fgsm"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(died=0), "one class only"),
        (lambda t: t.assign(died=np.arange(len(t)) % 3), "3 classes"),
        (lambda t: t.assign(died=t.died.where(t.pulse > 60)), "'died' is blank in"),
        (lambda t: t.assign(died=t.died + 1), "labels differ"),
        (lambda t: t.drop(columns="pulse"), "no column 'pulse'"),
        (lambda t: t.drop(columns="died"), "no column 'died'"),
        (lambda t: t[:0], "no rows"),
        (lambda t: t.assign(pulse="fast"), "numbers in one table and text"),
        (lambda t: t.assign(lactate=np.inf), "infinite"),
        (lambda t: t.assign(lactate=np.nan), "cannot predict"),
        (lambda t: pd.concat([t, t.pulse], axis=1), "two columns named 'pulse'"),
    ],
)
def test_a_bad_test_table_is_named(ward, change, cause):
    with pytest.raises(InputError, match=cause):
        audit(linear(ward[0]), ward[0], change(ward[1]))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda x, y: LinearSVC().fit(x, y), "no probabilities"),
        (lambda x, y: LinearRegression().fit(x, y), "no probabilities"),
        (lambda x, y: xgboost.XGBRegressor(n_estimators=2).fit(x, y).get_booster(), "no probabilities"),
        (lambda x, y: LogisticRegression(), "not been fitted"),
        (lambda x, y: xgboost.XGBClassifier(), "not been fitted"),
        (lambda x, y: LogisticRegression(max_iter=999).fit(x, np.arange(len(y)) % 3), "3 classes"),
        (lambda x, y: LogisticRegression().fit(x, y.map({0: "a", 1: "b"})), "classes are 'a', 'b'"),
        (lambda x, y: LogisticRegression().fit(x.to_numpy(), y), "takes 2 columns"),
        (lambda x, y: LogisticRegression().fit(x.assign(died=y), y), "takes 'died' as a feature"),
        (lambda x, y: lambda t: np.where(t.pulse > 60, 0.5, np.nan), "NaN"),
        (lambda x, y: lambda t: t.lactate, "no probabilities"),
        (lambda x, y: {"model": 1}, "not a model"),
    ],
)
def test_a_bad_model_is_named(ward, make, cause):
    with pytest.raises(InputError, match=cause):
        audit(make(ward[0][NUMBERS], ward[0].died), *ward)


def test_an_unclear_event_must_be_named(ward):
    train, test = (part.assign(died=part.died.map({0: "home", 1: "morgue"})) for part in ward)
    with pytest.raises(InputError, match="positive="):
        audit(linear(train), train, test)
    with pytest.raises(InputError, match="not a label"):
        audit(linear(train), train, test, positive="dead")


def test_a_model_that_fails_only_under_attack_gets_no_score(ward):
    report = audit(lambda t: np.where(t.pulse % 1 == 0, 1 / (1 + np.exp(2 - t.lactate)), np.nan), *ward)
    assert report.sps is None
    assert "NaN" in report.unmeasured["fgsm"]
