"""An attacker's queries get the model's own answers, though forests give them by a shorter way."""

import pickle

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from superred_targets.classifier import Classifier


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


def test_a_scikit_learn_without_the_private_check_is_asked_in_its_own_way(ward, monkeypatch):
    train = ward[0][["lactate", "pulse"]]
    model = RandomForestClassifier(3, random_state=0).fit(train, ward[0].died)
    expected = model.predict_proba(train)
    monkeypatch.delattr("sklearn.ensemble._forest.BaseForest._validate_X_predict")
    monkeypatch.setattr(RandomForestClassifier, "predict_proba", lambda self, table: expected)
    np.testing.assert_array_equal(Classifier.of(model, train).quickened().risk(train.to_numpy(float)), expected[:, 1])
