"""Use at the threshold: events missed, false alarms and net benefit."""

import re

import numpy as np
import pandas as pd
import pytest

from builders import known_risk, large_ward, quick_audits
from builders.by_hand import predictions, raised, section
from builders.known_risk import finding, ids, true_risk
from builders.large_ward import effects, of_log, truth
from clinical import scaled_logistic
from superred_claims import sps


def test_use_at_the_threshold_by_hand(sound):
    alert, died, use = true_risk(known_risk.TEST) >= 0.25, known_risk.TEST.died == 1, sound.details["alerts"]
    assert [
        use[name] for name in ("caught", "false_alarms", "ppv", "net_benefit", "net_benefit_of_alerting_all")
    ] == pytest.approx(
        [
            alert[died].mean(),
            alert[~died].mean(),
            died[alert].mean(),
            (alert & died).mean() - (alert & ~died).mean() / 3,
            died.mean() - (~died).mean() / 3,
        ]
    )
    missed_before, missed_after = sound.evasion["missed_events_clean"], sound.evasion["missed_events"]
    assert use["caught_attacked"] == pytest.approx(use["caught"] * (1 - missed_after) / (1 - missed_before))
    assert f"catches {100 * use['caught']:.0f}; under attack, {100 * use['caught_attacked']:.0f}." in sps.to_html(sound)


def test_missed_events_come_with_a_threshold_that_catches_them():
    found = finding(known_risk.audit(true_risk, threshold=0.8), "misses_events")
    better = float(re.search(r"--threshold ([\d.]+)", found.message)[1])
    assert found.severity == "severe"
    assert 0.8 <= (true_risk(known_risk.TEST)[known_risk.TEST.died == 1] >= better).mean() < 0.83
    barely = float(true_risk(known_risk.TEST)[known_risk.TEST.died == 1].quantile(0.53))
    unsure = finding(known_risk.audit(true_risk, threshold=barely), "misses_events")
    assert (found.severity, unsure.severity, unsure.blocks) == ("severe", "warning", True)
    enough = float(true_risk(known_risk.TEST)[known_risk.TEST.died == 1].quantile(0.48))
    assert "misses_events" not in ids(known_risk.audit(true_risk, threshold=enough))


@pytest.mark.parametrize("risk", [lambda rows: 0.3 + true_risk(rows) / 2, lambda rows: true_risk(rows) / 5])
def test_no_net_benefit(risk):
    assert "alert for everyone" in finding(known_risk.audit(risk), "no_net_benefit").message


def test_a_threshold_that_alerts_for_nearly_everyone_has_no_net_benefit():
    assert "no_net_benefit" in ids(known_risk.audit(true_risk, threshold=0.003))


def test_alerting_for_no_one_is_the_rival_above_the_event_rate():
    assert (
        "for no one"
        in finding(known_risk.audit(lambda rows: 0.7 + true_risk(rows) / 4, threshold=0.7), "no_net_benefit").message
    )


# Use and calibration


@pytest.mark.parametrize(("spared", "expected"), [(1, {"no_net_benefit": "blocks"}), (3, {})])
def test_net_benefit_must_clearly_beat_alerting_for_everyone(spared, expected):
    test = predictions(np.repeat([0, 1], [100, 300]), np.where(np.arange(400) < spared, 0.1, 0.9))
    assert raised(section("alerts", test=test)) == expected


def test_a_model_with_its_own_rule_is_weighed_at_the_lowest_risk_that_alerts():
    test = predictions([0, 0, 1, 1], [0.1, 0.2, 0.3, 0.9], predicted=np.array([0, 1, 1, 1]), cut=None)
    use = section("alerts", test=test).details["alerts"]
    assert (use["threshold"], use["net_benefit"]) == pytest.approx((0.2, 2 / 4 - 0.25 / 4))


@pytest.mark.parametrize(("threshold", "effect"), [(0.5, "rules out"), (None, "severe")])
def test_missed_events_rule_out_only_at_a_stated_threshold(threshold, effect):
    report = large_ward.audit("alerts", model=lambda rows: truth(rows) * 0.6, threshold=threshold)
    assert effects(report) == {"misses_events": effect}
    assert ("Audit with --threshold" in report.findings[0].message) == (threshold is None)


def test_net_benefit_is_severe_only_where_the_model_is_shown_to_be_worse():
    assert effects(large_ward.audit("alerts", model=lambda rows: 0.3 + truth(rows) / 2)) == {"no_net_benefit": "blocks"}
    assert effects(large_ward.audit("alerts", model=lambda rows: 0.4 + 0.6 * truth(rows), threshold=0.41)) == {
        "no_net_benefit": "rules out"
    }


@pytest.mark.faithfulness
def test_the_decision_curve_is_that_of_dcurves():
    dcurves = pytest.importorskip("dcurves", reason="dcurves comes with the survival extra's older pandas")
    curve = pd.DataFrame(of_log(truth(large_ward.TEST), large_ward.TEST.died).details["alerts"]["decision_curve"])
    theirs = dcurves.dca(
        large_ward.TEST.assign(risk=truth), outcome="died", modelnames=["risk"], thresholds=list(curve.threshold)
    )
    for model, ours in (("risk", curve.net_benefit), ("all", curve.net_benefit_of_alerting_all)):
        np.testing.assert_allclose(ours, theirs[theirs.model == model].net_benefit, atol=1e-12)


def test_the_threshold_trades_missed_events_for_false_alarms(ward):
    usual, cautious = (quick_audits.audit(scaled_logistic(), *ward, threshold=cut).evasion for cut in (None, 0.15))
    assert cautious["missed_events"] < usual["missed_events"]
    assert cautious["false_alarms"] > usual["false_alarms"]
    assert cautious["auroc_attacked"] == usual["auroc_attacked"]
