"""An attacker's queries get the model's own answers, though by a shorter way."""

import pickle

import numpy as np
import pytest
import xgboost
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from xgboost import XGBClassifier

from superred import InputError
from superred_targets.classifier import Classifier, ClassifierTarget, platt_scaled
from superred_targets.classifier._quick._forests import Forest
from superred_targets.classifier._quick._small_trees import SmallTrees
from superred_targets.classifier._quick._xgboost import Booster
from superred_targets.classifier._quick.spot_check import SpotCheck


@pytest.fixture(autouse=True)
def unchecked(monkeypatch):
    """The spot check would hide a wrong copy from these tests."""
    monkeypatch.setattr(SpotCheck, "risk", lambda self, quick, rows: quick(rows))


@pytest.mark.parametrize("wrong_from", [0, 5000])
def test_a_copy_that_gives_other_risks_is_dropped(ward, monkeypatch, wrong_from):
    monkeypatch.undo()
    train = ward[0][["lactate", "pulse"]]
    classifier = Classifier.of(RandomForestClassifier(5, random_state=0).fit(train, ward[0].died), train)
    right = Forest.predict_proba
    monkeypatch.setattr(Forest, "predict_proba", lambda self, X: right(self, X)[:, :: -1 if len(X) > wrong_from else 1])
    rows, quick = on_the_splits(classifier, train), classifier.quickened()
    with pytest.warns(UserWarning, match="quick copy"):
        answers = [quick.risk(rows[:size]) for size in (10, 10, 10, 13_000, 6000)]
    for answer in answers:
        np.testing.assert_array_equal(answer, classifier.risk(rows[: len(answer)]))


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("calibration", [None, "folds", "frozen"])
@pytest.mark.parametrize("sparse", [0, 1])
def test_the_answers_are_the_same_to_the_last_bit(ward, monkeypatch, kind, calibration, sparse):
    train, test = (part.drop(columns=["died", *["albumin"] * sparse]) for part in ward)
    encode = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough", sparse_threshold=sparse)
    model = make_pipeline(encode, kind(7, min_samples_leaf=3, random_state=0)).fit(train, ward[0].died)
    if calibration:
        inner = FrozenEstimator(model) if calibration == "frozen" else model
        model = CalibratedClassifierCV(inner, cv=2).fit(train, ward[0].died)
    classifier, expected = Classifier.of(model, train), model.predict_proba(test)[:, 1]
    quick = classifier.quickened()
    assert b"superred" not in pickle.dumps(model)
    monkeypatch.setattr("sklearn.ensemble._forest.Parallel", None)
    np.testing.assert_array_equal(quick.risk(classifier.columns.encode(test)), expected)


@pytest.mark.parametrize(("cell", "settings"), [(np.inf, {}), (np.nan, {"monotonic_cst": [1, 1]})])
def test_a_row_that_a_forest_refuses_is_refused_by_its_copy(ward, cell, settings):
    train = ward[0][["lactate", "pulse"]].to_numpy(float)
    model = RandomForestClassifier(3, max_depth=3, random_state=0, **settings).fit(train, ward[0].died)
    row = np.array([[cell, 80.0]])
    try:
        expected = model.predict_proba(row)
    except ValueError:
        with pytest.raises(ValueError, match="Input X contains"):
            Forest(model).predict_proba(row)
    else:
        np.testing.assert_array_equal(Forest(model).predict_proba(row), expected)


def on_the_splits(classifier, table, count=13_000):
    """Rows whose cells come from other rows or lie midway between two, where trees put their thresholds."""
    rows, rng = classifier.columns.encode(table), np.random.default_rng(0)
    one, other = (np.take_along_axis(rows, rng.integers(len(rows), size=(count, rows.shape[1])), 0) for _ in "ab")
    return np.where(classifier.columns.categorical | (rng.random(one.shape) < 0.5), one, (one + other) / 2)


SMALL_TREES = {
    "votes": RandomForestClassifier(9, random_state=0),
    "shares": ExtraTreesClassifier(9, max_depth=5, random_state=0),
    "no splits": RandomForestClassifier(3, min_samples_leaf=10_000),
    "platt": platt_scaled(RandomForestClassifier(5, random_state=0), folds=2),
    "boosted": XGBClassifier(n_estimators=20, max_depth=5, n_jobs=1),
    "boosted forests": XGBClassifier(n_estimators=4, num_parallel_tree=3, subsample=0.5, gamma=1, n_jobs=1),
    "boosted platt": platt_scaled(XGBClassifier(n_estimators=5, n_jobs=1), folds=2),
}


@pytest.mark.parametrize("name", SMALL_TREES)
@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder().set_output(transform="pandas")])
def test_a_large_batch_gets_the_same_answers_without_a_walk_down_the_trees(ward, monkeypatch, name, encoder):
    train, died = ward[0].drop(columns="died")[:150], ward[0].died[:150]
    encode = make_column_transformer((encoder, ["ward"]), remainder="passthrough")
    classifier = Classifier.of(make_pipeline(encode, clone(SMALL_TREES[name])).fit(train, died), train)
    rows, quick = on_the_splits(classifier, train), classifier.quickened()
    assert np.isnan(rows).any()
    expected = classifier.risk(rows)
    for part in (slice(3), slice(600), slice(2, 0, -1)):
        np.testing.assert_array_equal(quick.risk(rows[part]), expected[part])
    monkeypatch.setattr("xgboost.XGBClassifier.predict_proba", None)
    monkeypatch.setattr("superred_targets.classifier._quick._forests._mean_vote", None)
    np.testing.assert_array_equal(quick.risk(rows), expected)


@pytest.mark.parametrize(
    ("settings", "change", "is_copied"),
    [
        ({}, None, True),
        ({"booster": "dart"}, None, True),
        ({"booster": "gblinear"}, None, True),
        ({"objective": "reg:logistic"}, None, False),
        ({}, "stopped early", False),
        ({}, "a marker", False),
        ({}, "a category", False),
    ],
)
def test_a_bare_booster_gives_the_same_answers_by_its_copy(ward, settings, change, is_copied):
    train = ward[0][["lactate", "pulse"]].assign(day=np.arange(len(ward[0])) % 5 - 1)
    if change == "a category":
        train["ward"] = ward[0].ward.astype("category")
    matrix = xgboost.DMatrix(train, ward[0].died, enable_categorical=True)
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1} | settings, matrix, 6)
    if change == "stopped early":
        booster.set_attr(best_iteration="2")
    classifier = Classifier.of(booster, train, markers={"day": -1} if change == "a marker" else None)
    rows, quick = classifier.columns.encode(train.sample(600, replace=True, random_state=0)), classifier.quickened()
    assert ((quick is not classifier), booster.feature_names) == (is_copied, list(train))
    for part in (slice(3), slice(None)):
        np.testing.assert_array_equal(quick.predict(rows[part]), classifier.predict(rows[part]))


@pytest.mark.parametrize("numbers", ["passthrough", make_pipeline(SimpleImputer(), StandardScaler())])
@pytest.mark.parametrize("dtype", [float, "float32"])
def test_a_column_transformer_is_applied_without_a_table_of_all_columns(ward, monkeypatch, numbers, dtype):
    train = ward[0].drop(columns="died").astype({"lactate": dtype})
    encode = make_column_transformer((OneHotEncoder(), ["ward"]), remainder=numbers)
    classifier = Classifier.of(make_pipeline(encode, XGBClassifier(n_estimators=5)).fit(train, ward[0].died), train)
    rows, quick = on_the_splits(classifier, train, 400), classifier.quickened()
    expected, ward_column = classifier.risk(rows), list(train).index("ward")
    quick.risk(rows[:1])
    monkeypatch.setattr("sklearn.compose.ColumnTransformer.transform", None)
    for part in (slice(2), slice(None), slice(9, 0, -1)):
        np.testing.assert_array_equal(quick.risk(rows[part]), expected[part])
    for no_level in (0.5, -1, 99):
        rows[0, ward_column] = no_level
        with pytest.raises(InputError, match="'ward' is a category"):
            quick.risk(rows)


def test_a_second_column_transformer_does_not_take_the_place_of_the_first(ward):
    train = ward[0][["lactate", "pulse"]]
    scale = make_column_transformer((StandardScaler(), list(train)), verbose_feature_names_out=False)
    steps = clone(scale).set_output(transform="pandas"), scale, XGBClassifier(n_estimators=5)
    internals = ClassifierTarget(Classifier.of(make_pipeline(*steps).fit(train, ward[0].died), train)).internals
    assert not isinstance(internals, str), internals


@pytest.mark.parametrize("settings", [{"missing": 0.0}, {"booster": "dart", "rate_drop": 0.5}, {"n_estimators": 1}])
def test_other_boosters_answer_for_themselves(ward, settings):
    train = ward[0][["lactate", "pulse"]].round()
    classifier = Classifier.of(XGBClassifier(**{"n_estimators": 5, **settings}).fit(train, ward[0].died), train)
    rows, quick = on_the_splits(classifier, train), classifier.quickened()
    for _ in range(2):
        np.testing.assert_array_equal(quick.risk(rows), classifier.risk(rows))


def test_a_refitted_forest_is_scikit_learns_own(ward):
    train, died = ward[0][["lactate", "pulse", "albumin"]], ward[0].died.to_numpy()
    classifier = Classifier.of(RandomForestClassifier(6, random_state=5).fit(train, died), train)
    rows = classifier.columns.encode(train)
    np.testing.assert_array_equal(ClassifierTarget(classifier).recipe(rows, died, 5)(rows), classifier.risk(rows))


@pytest.mark.skipif(
    "categorical_features" not in RandomForestClassifier().get_params(), reason="scikit-learn 1.10 brought this setting"
)
def test_a_forest_that_splits_on_levels_answers_for_itself_and_has_no_proofs(ward):
    train = ward[0][["ward", "lactate", "pulse"]]
    model = RandomForestClassifier(10, max_depth=3, categorical_features=["ward"], random_state=0)
    classifier = Classifier.of(model.fit(train, ward[0].died), train)
    risk = classifier.quickened().risk(classifier.columns.encode(train))
    np.testing.assert_array_equal(risk, model.predict_proba(train)[:, 1])
    assert "with categorical_features" in ClassifierTarget(classifier).internals


def test_xgboost_answers_where_its_copy_differs(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(2000, 2))
    model = XGBClassifier(n_estimators=3, max_depth=2).fit(rows, rows[:, 0] > 0)
    monkeypatch.setattr(SmallTrees, "add_to", lambda _, start, table: start)
    assert np.array_equal(Booster(model).predict_proba(rows), model.predict_proba(rows))
