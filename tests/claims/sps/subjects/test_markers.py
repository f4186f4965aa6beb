"""A number that marks a missing value is read rightly, or refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import clinical
from superred import InputError
from superred_claims import sps
from superred_claims.sps._subjects.roles.markers import seeming_markers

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


@pytest.mark.parametrize(
    ("values", "markers"),
    [
        ((0, 1), [-999]),
        ((1, 2), [7, 9]),
        (range(11), [77, 99]),
        (range(90, 350), [7777, 9999]),
        (range(18, 50), [-9, -8, -7]),
        (range(40, 160), [-1]),
        (range(15, 50), [999.9]),
        (range(60, 720), [999]),
        (range(50, 150), [-999, 999]),
        *((values, []) for values in (range(-5, 5), range(-9, 10), range(-1, 2), range(10), range(18, 100))),
        ((90, 92, 97, 98, 99), []),
        ((*range(0, 990, 30), 999), []),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, float])
def test_a_surveys_markers_are_told_from_the_ends_of_a_scale(values, markers, dtype):
    assert sorted(seeming_markers(np.repeat([*values, *markers], 10).astype(dtype))) == markers


def test_a_marker_for_all_columns_must_not_be_a_count():
    train, test = (table.assign(lactate=table.lactate.abs(), pulse=table.index % 4) for table in marked(0))
    with pytest.raises(InputError, match="would also blank true values in 'pulse'"):
        sps.prepare(trees(train), train, test, label="died", missing=0)


def test_the_monitor_takes_an_unnamed_marker_for_a_blank():
    def rows(blank):
        table = pd.DataFrame(np.random.default_rng(blank).random((1000, 2)), columns=["risk", "lactate"])
        return table.assign(lactate=table.lactate.mask(table.index < blank, -999))

    report = sps.monitor(None, rows(50), rows(380).assign(day=1), at="day", every=7, risk="risk", threshold=0.3)
    assert [(each.id, each.column) for each in report.periods[-1].findings] == [("feed_broken", "lactate")]
