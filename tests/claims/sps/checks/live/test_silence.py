"""Scores, columns and outcomes that stop arriving."""

import numpy as np
import pandas as pd
import pytest

from builders.live_log import INPUTS, LOG, REFERENCE, check, found, monitor, spoilt, ward
from superred import InputError

STOPPED = {("scoring_stopped", None)}
NO_OUTCOMES = ("outcomes_stopped", None)


def dated(table, first, last):
    return table.assign(month=pd.date_range(first, last, periods=len(table)).floor("min"))


@pytest.mark.parametrize(("rows", "is_found"), [(5, True), (80, True), (120, False)])
def test_under_a_tenth_of_the_usual_rate_is_a_finding(rows, is_found):
    log = pd.concat([dated(LOG[:2000], "2025-01-01", "2025-02-28"), dated(LOG[-rows:], "2025-03-01", "2025-03-31")])
    assert found(monitor(log, every=None))[2] == (STOPPED if is_found else set())


@pytest.mark.parametrize(("last_quiet_day", "is_found"), [(16, False), (18, True), (30, True)])
def test_a_fortnight_without_scores_is_a_finding_and_a_holiday_is_not(last_quiet_day, is_found):
    log = dated(LOG, "2025-01-01", "2025-03-31 23:00")
    is_quiet = (log.month.dt.month == 3) & log.month.dt.day.between(5, last_quiet_day)
    assert found(monitor(log[~is_quiet], every=None))[2] == (STOPPED if is_found else set())


@pytest.mark.parametrize(
    ("day", "rows", "status"), [("01 02:00", 1000, 0), ("01 02:00", 60, 1), ("01 00:00", 60, 0), ("01 00:00", 6, 2)]
)
def test_a_monthly_batch_is_whole_on_its_day(day, rows, status):
    log = LOG.assign(month=[f"2025-0{month}-{day}" for month in LOG.month])
    assert monitor(log[: 2000 + rows], every=None).exit_status == status


def at_sites(table):
    return table.assign(site=np.array(list("ABCDE"))[table.index % 5])


@pytest.mark.parametrize(
    ("change", "months"),
    [
        (lambda t: t[(t.site != "A") | (t.month < 3)], [3]),
        (lambda t: t[(t.site != "A") | (t.month != 2)], [2]),
        (lambda t: t[(t.site != "A") | (t.month < 3) | (t.index % 40 == 0)], []),
        (lambda t: t.assign(risk=t.risk.mask(t.site == "A")), [2, 3]),
        (lambda t: t[t.site != "A"], []),
        (lambda t: t[(t.month < 3) | (t.index % np.where(t.site == "A", 13, 7) == 0)], []),
        (lambda t: t[((t.site == "A") & (t.index % 25 == 0)) | ((t.site != "A") & (t.month > 1))], []),
        (lambda t: t.assign(site=t.site.mask((t.site == "A") & (t.month < 3))), []),
    ],
    ids=[
        "stops",
        "resumes",
        "an eighth",
        "blank",
        "never began",
        "a quiet month",
        "a pilot that spreads",
        "recorded at last",
    ],
)
def test_one_sites_scores_that_stop_are_named(change, months):
    report = monitor(change(at_sites(LOG)), at_sites(REFERENCE), drop="site")
    assert found(report) == [{("scoring_stopped", "site")} if month in months else set() for month in (1, 2, 3)]
    assert report.exit_status == (3 in months)


def test_a_few_long_stays_in_a_sample_are_no_group_that_can_stop():
    """Four patients a month are expected, so one month in 55 has none."""
    log = ward(900, 2, months=3).assign(stay=lambda t: t.index)
    log = log.assign(sex=np.where((log.stay % 300 < 4) & (log.month < 3), "X", "F")).loc[log.index.repeat(600)]
    reference = REFERENCE.assign(sex="F")[["sex", "risk"]]
    assert not any(found(monitor(log, reference, label="none", patient="stay", drop="sex")))


def test_a_log_that_begins_late_in_its_first_month_has_the_second_for_its_usual_rate():
    log = pd.concat([dated(LOG[:1100], "2025-01-29", "2025-02-28"), dated(LOG[-60:], "2025-03-01", "2025-03-31")])
    assert found(monitor(log, every=None))[2] == STOPPED


def test_a_long_fall_never_becomes_usual():
    log = pd.concat([LOG[:1000], ward(600, 5, months=10).assign(month=lambda t: t.month + 1)])
    assert all(each >= STOPPED for each in found(monitor(log))[1:-1])


@pytest.mark.parametrize("every", [None, 1])
def test_quiet_weekends_and_a_period_just_begun_are_no_fall(every):
    log = dated(LOG, "2025-02-03", "2025-03-03 09:00")
    assert not any(each & STOPPED for each in found(monitor(log[log.month.dt.day_of_week < 5], every=every)))


@pytest.mark.parametrize(("last", "status"), [("2025-03-02", 0), ("2025-03-30", 2), ("2025-04-20", 2)])
def test_the_gate_rests_on_no_stale_period(last, status):
    log = pd.concat([dated(LOG[:240], "2025-01-01", "2025-02-28"), dated(LOG[-40:], "2025-03-01", last)])
    report = monitor(log, every=None)
    assert (report.exit_status, bool(report.incomplete)) == (status, bool(status))


def test_a_models_lost_column_is_a_finding_and_a_log_of_scores_alone_is_not(deployed):
    model, log = deployed
    reference = REFERENCE.drop(columns="risk")
    assert ("feed_broken", "pulse") in found(monitor(log.drop(columns="pulse"), reference, model))[0]
    assert not any(found(monitor(log[["month", "risk", "died"]], reference, model)))


@pytest.mark.parametrize("stuck_at", [0, 1])
@pytest.mark.parametrize("first", [1, 3])
def test_an_outcome_with_one_value_is_named_in_its_first_period(stuck_at, first):
    assert [NO_OUTCOMES in each for each in found(monitor(spoilt(first, died=stuck_at)))] == [
        month >= first for month in (1, 2, 3)
    ]


def rare(rows, seed, months=1):
    """About one patient in fifty has the event."""
    table = ward(rows, seed, months).assign(risk=lambda t: t.risk / 16)
    return table.assign(died=1.0 * (np.random.default_rng(seed).random(rows) < table.risk))


def test_rare_events_that_stop_are_found_once_thirty_were_expected():
    log = rare(3000, 1, months=12)
    reports = [monitor(each, rare(6000, 0), threshold=0.03, drop=INPUTS) for each in (log, spoilt(6, log, died=0))]
    assert [NO_OUTCOMES in found(each)[-1] for each in reports] == [False, True]


@pytest.mark.parametrize(("last", "died", "status"), [("04-30 12:00", 0, 1), ("05-31", None, 0)])
def test_a_few_outcomes_that_are_due_clear_nothing(last, died, status):
    """March had no event. Of April, only the first hours are 29 days old on the 30th."""
    log = dated(ward(500, 4), "2025-01-01", "2025-05-31")
    month = log.month.dt.month
    log = log.assign(died=log.died.mask((month == 3) | ((month > 3) & (died == 0)), 0))
    report = monitor(log[log.month <= f"2025-{last}"], every=None, outcome_after="29d")
    assert NO_OUTCOMES in found(report)[2]
    assert sum(each.finding.id == "outcomes_stopped" for each in report.standing) == status


@pytest.mark.parametrize("died", [np.nan, 0])
def test_a_reference_without_events_is_refused_as_the_reference(died):
    with pytest.raises(InputError, match=r"^in the reference, (?!.*logged)"):
        monitor(reference=REFERENCE.assign(died=died))


def test_blank_outcomes_are_a_finding_once_they_are_overdue():
    log = ward(2400, 3, months=8)
    assert [monitor(spoilt(first, log, died=np.nan)).exit_status for first in (4, 5)] == [1, 0]
    assert [monitor(spoilt(4, log, died=np.nan), outcome_after=after).exit_status for after in (4, 5)] == [1, 0]


@pytest.mark.parametrize(("blank", "status"), [(12, 0), (20, 1), (100, 1)])
def test_outcomes_that_never_came_are_overdue_too(blank, status):
    assert monitor(LOG.assign(died=LOG.died.mask(LOG.index % 100 < blank)), outcome_after=1).exit_status == status


@pytest.mark.parametrize(("blank", "status"), [("died == 1", 1), ("pulse > 115", 1), ("died == 0", 0)])
def test_outcomes_that_were_never_whole_are_overdue_unless_only_events_have_come(blank, status):
    log = ward(3600, 3, months=6)
    assert monitor(log.assign(died=log.died.mask(log.eval(blank)))).exit_status == status


def test_a_log_that_never_had_outcomes_is_no_fault_unless_they_were_said_to_be_due():
    assert not any(found(monitor(ward(1800, 3, months=6).assign(died=np.nan))))


def test_the_alert_is_not_taken_for_an_outcome():
    log, reference = (each.drop(columns="died").assign(fired=each.risk >= 0.3) for each in (LOG, REFERENCE))
    assert monitor(log, reference, label=None).exit_status == 0


def test_an_outcome_that_is_named_so_and_predicted_is_inferred():
    log = spoilt(died=lambda t: t.died.to_numpy()[::-1])
    report = monitor(log, label=None, outcome_after=0)
    assert (report.to_dict()["periods"], "'died' was taken" in report.notes[0]) == (
        monitor(log).to_dict()["periods"],
        True,
    )


@pytest.mark.parametrize(
    ("name", "cells"),
    [("sepsis3", lambda t: t.died), ("survived", lambda t: 1 - t.died), ("death", lambda t: t.index % 2)],
)
def test_one_that_shows_only_one_sign_is_refused_by_name(name, cells):
    log, reference = (each.assign(**{name: cells}).drop(columns="died") for each in (LOG, REFERENCE))
    with pytest.raises(InputError, match=f"'{name}' seems to be the outcome"):
        monitor(log, reference, label=None)
    assert monitor(log, reference, label="none").exit_status == 0
    assert monitor(log.drop(columns=name), reference, label=None).exit_status == 0


def test_the_events_times_show_which_outcomes_are_still_on_their_way():
    log = dated(LOG, "2025-01-01", "2025-03-31")
    died_at = log.month + pd.to_timedelta(np.random.default_rng(0).uniform(0, 30, len(log)), "D")
    whole = log.assign(death_time=died_at.where(log.died == 1))
    so_far = whole.assign(died=log.died * (died_at <= log.month.max())).assign(
        death_time=lambda t: t.death_time.where(t.died == 1)
    )
    assert monitor(so_far, every=None).exit_status == 0
    assert monitor(so_far, every=None, event_at="none").exit_status == 1
    assert check(monitor(whole, every=None), "performance")["status"] == "passed"


@pytest.mark.parametrize("spelt", [lambda times: times, lambda times: [each.isoformat() for each in times]])
def test_periods_follow_the_logs_own_clock(spelt):
    times = pd.date_range("2025-03-01", "2025-04-30 23:50", periods=len(LOG), tz="America/Los_Angeles")
    periods = monitor(LOG.assign(month=spelt(times.floor("s", ambiguous=True))), every=None).periods
    assert [(each.period, each.rows) for each in periods] == [(f"2025-0{n}", (times.month == n).sum()) for n in (3, 4)]
