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
from superred_claims.sps._engine.check import Predictions
from superred_claims.sps._subjects.outcomes import Outcome, by_horizon, censoring_weights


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
    return by_horizon(outcome, [pd.Series(times, name="days")] * 2, 4, np.zeros(2 * len(labels), bool), {})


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


def aalen_johansen(time, cause, horizon):
    """The sum, over the times of the event, of its hazard times the chance of no event of any kind before."""
    survival = stats.ecdf(stats.CensoredData.right_censored(time, cause == 0)).sf.evaluate
    times = np.unique(time[(cause == 1) & (time <= horizon)])
    return sum(survival(each - 0.5) * ((time == each) & (cause == 1)).sum() / (time >= each).sum() for each in times)


def competing(rows=1500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"pulse": rng.normal(size=rows), "sex": rng.choice(["f", "m"], rows)})
    times = np.ceil(rng.exponential([40, 1, 15] * np.exp(np.outer(table.pulse, [0, -1, 0])) * [1, 30, 1]))
    return table.assign(days=times.min(axis=1), cause=times.argmin(axis=1), risk=0.2)


@pytest.mark.parametrize("names", [[0, 1, 2], ["alive", "relapse", "dead"]])
def test_the_incidence_under_competing_events_is_aalen_and_johansens(names):
    table = competing()
    named = table.assign(cause=np.array(names)[table.cause])
    common = {"label": "cause", "positive": names[1], "time": "days", "horizon": 20, "threshold": 0.3}
    common |= {} if names[0] == 0 else {"censored": "alive"}
    for subject in (
        sps.prepare(lambda rows: rows.risk, named, named, **common),
        sps.prepare_log(named, risk="risk", **common),
    ):
        rate = np.average(subject.cohort.labels, weights=subject.cohort.weights)
        assert rate == pytest.approx(aalen_johansen(table.days, table.cause, 20))
        assert "is a competing event" in " ".join(subject.notes)


def test_labels_that_do_not_say_which_is_censored_are_read_as_censoring_with_a_note():
    named = competing().assign(cause=lambda table: np.array(["alive", "relapse", "dead"])[table.cause])
    common = {"risk": "risk", "label": "cause", "positive": "relapse", "time": "days", "horizon": 20, "threshold": 0.3}
    assert "with --censored" in " ".join(sps.prepare_log(named, **common).notes)
    with pytest.raises(InputError, match="censored='lost' is not among"):
        sps.prepare_log(named, **common, censored="lost")


@pytest.mark.faithfulness
def test_progression_in_mgus_and_its_groups_under_censoring(shared):
    table = pd.read_csv(shared("clinical/mgus2.csv"))
    table = table.assign(cause=np.where(table.pstat == 1, 1, 2 * table.death), risk=0.1)
    log = sps.prepare_log(table, risk="risk", label="cause", positive=1, time="ptime", horizon=240, threshold=0.1)
    assert np.average(log.cohort.labels, weights=log.cohort.weights) == pytest.approx(0.100, abs=5e-4)
    assert sps.run(log, clinical.BRIEF).details["subgroups"]["sex f"]["observed_over_expected"] == pytest.approx(
        1.05, abs=0.1
    )


def test_durations_are_days_and_dates_are_refused():
    days = pd.to_timedelta([1, 5, 2], "D")
    for times in (days, days.astype(str)):
        assert by_day_4(times, [1, 1, 0]).labels[:3].tolist() == [1, 0, 0]
    with pytest.raises(InputError, match="holds dates"):
        by_day_4(pd.Timestamp(0) + days, [1, 1, 0])
    with pytest.raises(InputError, match="in one table only"):
        by_horizon(
            Outcome(model=None, labels=np.arange(6) % 2, event="", position=1),
            [pd.Series([1, 5, 2]), pd.Series(days)],
            4,
            np.zeros(6, bool),
            {},
        )


def two_sites(stayed):
    """At each, 100 of 400 die on day 3. The new one loses half of all on day 1, and the others on day `stayed`."""
    died, is_new = np.arange(800) % 4 == 0, np.arange(800) >= 400
    lost = is_new & (np.arange(800) >= 600)
    days = np.select([lost, died, is_new], [1, 3, stayed], 9)
    site, risk = np.where(is_new, "New", "Old"), np.linspace(0.2, 0.3, 800)
    return pd.DataFrame({"site": site, "risk": risk, "days": days, "died": (died & ~lost).astype(int)})


def as_a_log(table):
    return sps.prepare_log(table, risk="risk", label="died", threshold=0.25, time="days", horizon=4)


def as_a_function(table):
    return sps.prepare(lambda rows: rows.risk, None, table, label="died", time="days", horizon=4)


@pytest.mark.parametrize("prepared", [as_a_log, as_a_function])
def test_a_site_with_a_shorter_follow_up_has_its_own_weights(prepared):
    subject = prepared(two_sites(9))
    assert subject.cohort.weights == pytest.approx([1] * 400 + [2] * 200)
    assert subject.groups["site"].test.tolist() == [1] * 400 + [0] * 200
    assert any("unrelated to risk within each site" in note for note in subject.notes)
    with pytest.raises(InputError, match="nobody whose site is New was followed up to"):
        prepared(two_sites(3.5))


def test_the_time_of_the_outcome_is_no_input_of_a_log():
    with pytest.raises(InputError, match="'days', the outcome's time"):
        sps.prepare_log(two_sites(9), risk="risk", label="died", threshold=0.2, time="days", horizon=4, features="days")
