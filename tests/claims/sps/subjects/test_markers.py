"""A number that marks a missing value is read rightly, or refused."""

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import clinical
from superred import InputError
from superred_claims import sps

FEATURES = ["lactate", "pulse"]


def marked(marker, column="lactate"):
    """The marker stands mostly in patients who died, so that it matters how the model gets it."""
    table = clinical.invented(1000)[[*FEATURES, "died"]].astype({"pulse": float})
    table.loc[(table.died == 1) & (table.index % 4 == 0), column] = marker
    return table[:600], table[600:]


def trees(train):
    return XGBClassifier(n_estimators=20, max_depth=2, n_jobs=1).fit(train[FEATURES], train.died)


@pytest.mark.parametrize(("marker", "advice"), [(-999, "missing=-999"), (99, "missing='lactate=99'")])
def test_an_unnamed_marker_is_refused_with_the_option_that_names_it(marker, advice):
    train, test = marked(marker)
    with pytest.raises(InputError, match=rf"'lactate' holds {marker}.*Give {advice};.*not_missing={marker}"):
        sps.prepare(trees(train), train, test, label="died")
    assert (sps.prepare(trees(train), train, test, label="died", not_missing=marker).test.rows[:, 0] == marker).any()


def test_a_marker_of_one_column_leaves_the_others_alone():
    train, test = marked(99)
    rows = sps.prepare(trees(train), train, test, label="died", missing="Lactate=99").test.rows
    assert np.isnan(rows).sum(axis=0).tolist() == [(test.lactate == 99).sum(), 0]
    assert (test.pulse == 99).any()
    with pytest.raises(InputError, match="would also blank true values in 'pulse'"):
        sps.prepare(trees(train), train, test, label="died", missing=99)


@pytest.mark.parametrize("learned_the_number", [True, False])
def test_the_model_gets_a_marker_as_it_learned_it(learned_the_number):
    train, test = marked(-999)
    as_learned = [table if learned_the_number else table.replace(-999, np.nan) for table in (train, test)]
    imputing = make_pipeline(SimpleImputer(), LogisticRegression(max_iter=1000))
    for model in (trees(as_learned[0]), imputing.fit(as_learned[0][FEATURES], train.died)):
        subject = sps.prepare(model, train, test, label="died", missing=-999)
        assert subject.risk == pytest.approx(model.predict_proba(as_learned[1][FEATURES])[:, 1], abs=1e-6)
