"""Risks and outcomes, held to the reference."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from builders.live_log import LOG, REFERENCE, check, found, monitor, spoilt, ward


def test_risks_and_outcomes_are_held_to_the_reference():
    halved = monitor(spoilt(risk=lambda t: t.risk / 2))
    assert {("alert_rate_shift", None), ("performance_drop", None)} <= found(halved)[2]
    _, before, after = found(monitor(spoilt(died=lambda t: t.died.to_numpy()[::-1])))
    assert (before, ("performance_drop", None) in after) == (set(), True)
    assert found(monitor(spoilt(risk=lambda t: t.risk.mask(t.index % 2 == 0))))[2] == {("feed_broken", None)}


@pytest.mark.parametrize(
    "log",
    [
        LOG.drop(columns="died"),
        LOG.assign(died=np.nan),
        LOG.assign(died=LOG.died.mask((LOG.died == 0) & (LOG.index % 2 == 0))),
    ],
)
def test_an_unknown_outcome_is_no_survival(log):
    report = monitor(log)
    assert not any(found(report))
    assert {each.status for each in report.periods} == {"unsettled"}
    assert (check(report, "performance")["figures"], check(report, "feeds")["status"]) == ({}, "passed")


@pytest.mark.parametrize(("unknown", "judged"), [(100, True), (101, False), (250, False)])
def test_a_period_is_judged_only_if_at_most_a_tenth_of_its_outcomes_are_unknown(unknown, judged):
    month = LOG[:1000]
    report = monitor(month.assign(died=month.died.mask(month.index < unknown)))
    assert bool(check(report, "performance")["figures"]) == judged


def test_young_rows_are_not_judged_and_an_older_fall_still_stands():
    early_zeros = spoilt(died=lambda t: t.died * (t.index % 3 == 0))
    assert monitor(early_zeros).exit_status == 1
    assert not any(found(monitor(early_zeros, outcome_after=1)))
    assert monitor(spoilt(2, died=lambda t: t.died * (t.index % 3 == 0)), outcome_after=1).exit_status == 1


def test_rare_events_are_pooled_over_periods():
    log = LOG.assign(month=1 + LOG.index // 60)[:480]
    report = monitor(log)
    assert check(report, "performance", 0)["figures"] == {}
    first = max(month for month in range(1, 9) if log.died[log.month >= month].sum() >= 100)
    pooled = log[log.month >= first]
    auroc = check(report, "performance")["figures"]["AUROC"]["value"]
    assert auroc == pytest.approx(roc_auc_score(pooled.died, pooled.risk))


def test_a_fall_in_sensitivity_is_a_finding_and_both_shares_are_drawn():
    last = LOG[LOG.month == 3]
    figures = check(monitor(), "performance")["figures"]
    assert figures["Events caught (sensitivity)"]["value"] == round(recall_score(last.died, last.risk >= 0.3), 2)
    assert figures["Alerts that are right"]["value"] == round(precision_score(last.died, last.risk >= 0.3), 2)
    log, reference = (each.assign(risk=(100 * each.risk).round()) for each in (LOG, REFERENCE))
    for lower, is_found in ((25, True), (3, False)):
        report = monitor(spoilt(log=log, risk=lambda t, by=lower: t.risk - by), reference, score=True, threshold=40)
        assert (("performance_drop", None) in found(report)[2]) == is_found


def test_a_thinned_pool_keeps_its_figures(monkeypatch):
    monkeypatch.setattr("superred_claims.sps._subjects.periods.backlog._MOST_OF_A_CLASS", 2000)
    log = ward(12_000, 3, months=12).assign(risk=lambda t: t.risk / 50)
    log["died"] = np.random.default_rng(0).random(len(log)) < log.risk
    assert log.died.sum() < 100
    figures = check(monitor(log), "performance")["figures"]
    assert figures["AUROC"]["value"] == pytest.approx(roc_auc_score(log.died, log.risk), abs=0.015)
    assert figures["Events for each one expected"]["value"] == pytest.approx(log.died.sum() / log.risk.sum(), rel=0.04)


def test_points_are_held_to_the_events_that_the_reference_had_for_them():
    log = spoilt(died=lambda t: t.died * (t.index % 2))
    log, reference = (each.assign(risk=(5 * each.risk).round()) for each in (log, REFERENCE))
    report, last = monitor(log, reference, score=True, threshold=2), log[log.month == 3]
    assert found(report) == [set(), set(), {("performance_drop", None)}]
    expected = last.risk.map(reference.groupby("risk").died.mean()).sum()
    ratio = check(report, "performance")["figures"]["Events for each one expected"]["value"]
    assert ratio == pytest.approx(last.died.sum() / expected, rel=0.03)


@pytest.mark.parametrize(("alerts", "status"), [(125, "unsettled"), (90, "warning")])
def test_alerts_must_be_surely_beyond_what_a_season_does(alerts, status):
    log, reference = (pd.DataFrame({"risk": np.repeat([0.9, 0.1], [each, 1000 - each])}) for each in (alerts, 200))
    assert check(monitor(log.assign(month=1), reference, label=None), "alerts")["status"] == status


def test_a_low_sensitivity_may_not_lose_a_third():
    threshold, higher = REFERENCE.risk[REFERENCE.died == 1].quantile([0.7, 0.83])
    log = REFERENCE.assign(month=1, risk=np.interp(REFERENCE.risk, [0, 0.5, higher, 1], [0, 0.5, threshold, 1]))
    assert "More events now get no alert" in str(monitor(log, threshold=threshold).standing)


def test_patients_without_outcomes_do_not_help_to_clear_a_fall():
    log = LOG.assign(died=np.select([LOG.month == 1, LOG.month == 2], [LOG.died.to_numpy()[::-1], LOG.died], np.nan))
    reports = (monitor(log.drop(range(1000, 1000 + fewer))) for fewer in (0, 400))
    assert ["performance_drop" in str(each.unmet()) for each in reports] == [False, True]
