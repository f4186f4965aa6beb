"""Weights under censoring, against Kaplan-Meier by hand and by SciPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import clinical
from superred import InputError
from superred_claims import sps
from superred_claims.sps._check import Predictions
from superred_claims.sps._inputs.outcomes import Outcome, by_horizon, censoring_weights


def test_an_event_comes_before_a_censoring_at_the_same_time():
    # At time 2, four are still followed after the event, and one of them is lost: the chance falls to 3/4.
    time, happened = np.array([1, 2, 2, 3, 4, 9.0]), np.array([1, 1, 0, 1, 0, 1], bool)
    assert censoring_weights(time, happened, 4) == pytest.approx([1, 1, 0, 4 / 3, 4 / 3, 4 / 3])


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=3, max_size=40))
def test_the_weighted_share_of_events_is_kaplan_and_meiers(rows):
    time, happened = map(np.array, zip(*rows, (9, False), strict=True))
    weights = censoring_weights(time.astype(float), happened, 4.5)
    survival = stats.ecdf(stats.CensoredData.right_censored(time, ~happened)).sf.evaluate(4.5)
    assert np.average(happened & (time <= 4.5), weights=weights) == pytest.approx(1 - survival)
    assert weights.sum() == pytest.approx(len(time))


def test_the_bootstrap_keeps_the_weights():
    labels, weights = np.arange(400) % 2, np.tile([1.0, 3.0], 200)
    unused = {"cut": 0.5, "sample": labels, "threat": (), "black_box": None, "no_refit": None}
    test = Predictions(labels=labels, risk=labels, predicted=labels, weights=weights, **unused)
    draws = sps.Evidence(clinical.BRIEF, test, "", {}).bootstrap(lambda drawn: np.average(labels, weights=drawn))
    assert draws.mean() == pytest.approx(0.75, abs=0.01)


def by_day_4(times, labels):
    outcome = Outcome(model=None, labels=np.array(labels * 2), event="died", position=1)
    return by_horizon(outcome, [pd.Series(times, name="days")] * 2, 4)


def test_an_event_at_the_horizon_counts_and_a_later_one_does_not():
    outcome = by_day_4([0, 4, 5, 4, 1], [1, 1, 1, 0, 0])
    assert outcome.labels[5:].tolist() == [1, 1, 0, 0, 0]
    assert outcome.weights[5:] == pytest.approx([1, 4 / 3, 4 / 3, 4 / 3, 0])
    assert outcome.notes[0].startswith("1 of 5 test rows were censored before 4.")
    assert by_day_4([1, 5], [1, 0]).notes == ()


@pytest.mark.parametrize(
    ("times", "labels", "cause"),
    [
        ([1, -1, 5], [1, 0, 0], "from 0 up"),
        ([1, np.nan, 5], [1, 0, 0], "from 0 up"),
        ([5, 6, 1], [1, 0, 0], "no row has the event by"),
        ([1, 2, 3], [1, 0, 0], "no row is followed without the event"),
    ],
)
def test_times_that_settle_nothing_are_refused(times, labels, cause):
    with pytest.raises(InputError, match=cause):
        by_day_4(times, labels)
