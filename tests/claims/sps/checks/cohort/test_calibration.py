"""Whether stated risks match observed rates."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from attrs import evolve
from scipy.special import expit, logit

from builders import known_risk, large_ward
from builders.by_hand import predictions, raised, section
from builders.known_risk import finding, ids, true_risk
from builders.large_ward import effects, of_log, status, truth
from superred_claims.sps._checks.cohort.calibration import figures, fitted_slope
from superred_claims.sps._engine.stored import unstored_predictions
from superred_claims.sps.toolkit import as_metrics


@pytest.mark.parametrize(
    ("distort", "said"),
    [
        (lambda risk: risk / 10, "understates"),
        (lambda risk: risk / 1.5, "understates"),
        (lambda risk: expit(logit(risk) + 1.2), "overstates"),
        (lambda risk: expit(3 * logit(risk) + 0.7), "too extreme"),
        (lambda risk: expit(logit(risk) / 3 - 0.4), "too timid"),
        (lambda risk: risk / 1.25, None),
        (lambda risk: expit(1.4 * logit(risk) + 0.2), None),
    ],
)
def test_miscalibration(distort, said):
    report = known_risk.audit(lambda rows: distort(true_risk(rows)), threshold=float(distort(0.25)))
    assert report.calibration["observed_over_expected"] == pytest.approx(
        known_risk.TEST.died.sum() / distort(true_risk(known_risk.TEST)).sum()
    )
    assert ("miscalibrated" in ids(report)) == bool(said)
    assert "subgroup_gap" not in ids(report)
    if said:
        assert (said in finding(report, "miscalibrated").message, report.passes(0)) == (True, False)


def test_a_rare_outcome_has_a_reliability_curve_and_a_constant_model_is_called_one():
    rare = known_risk.audit(lambda rows: true_risk(rows) / 12)
    assert [point["rows"] for point in rare.calibration["curve"]] == [90] * 10
    assert "no boundary" in " ".join(known_risk.audit(lambda rows: np.full(len(rows), 0.3)).notes)


@pytest.mark.parametrize(("events", "wrong"), [(65, True), (75, False), (135, False), (150, True)])
def test_a_ratio_of_events_needs_its_whole_interval_outside_the_limits(events, wrong):
    test = predictions(np.arange(400) < events, np.full(400, 0.25) * (1.04 if events == 65 else 1))
    assert raised(section("calibration", test=test)).get("miscalibrated", "none") == ("severe" if wrong else "blocks")


def test_calibration_on_few_events_is_unsettled_and_says_how_many_would_settle_it():
    def report(rows):
        test = large_ward.ward(rows, seed=4)
        return of_log(truth(test), test.died)

    small = report(32)
    assert (status(small, "calibration"), "miscalibrated" in effects(small)) == ("unsettled", False)
    [message] = [each.message for each in small.conditions if each.id == "unsettled"]
    needed = int(re.search(r"About (\d+) test events", message)[1])
    assert small.subject["test_events"] < needed < 200
    assert status(report(8 * needed), "calibration") == "passed"


@pytest.mark.parametrize(
    ("change", "effect"),
    [
        (lambda risk: risk / 1.15, None),
        (lambda risk: risk / 1.33, "blocks"),
        (lambda risk: risk / 1.6, "rules out"),
        (lambda risk: expit(1.4 * logit(risk) + 0.25), None),
        (lambda risk: expit(1.9 * logit(risk) + 0.5), "blocks"),
        (lambda risk: (risk > 0.4) * 1.0, "rules out"),
    ],
)
def test_where_miscalibration_begins(change, effect):
    risk = truth(large_ward.TEST) * large_ward.TEST.died.sum() / truth(large_ward.TEST).sum()
    assert effects(of_log(change(risk.clip(upper=0.999)), large_ward.TEST.died)).get("miscalibrated") == effect


def test_the_smoothed_curve_follows_the_true_rate():
    test = large_ward.ward(20_000, 6)
    stated, observed = np.transpose(of_log(truth(test) / 2, test.died).calibration["smoothed"])
    np.testing.assert_allclose(observed, 2 * stated, atol=0.04)


def test_the_slopes_interval_does_not_narrow_when_each_row_stands_for_ten():
    """Events only at the middle risks leave the sandwich's error under the fit's own."""
    risk = np.linspace(0.05, 0.6, 200)
    labels = (np.abs(np.arange(200) - 120) < 25).astype(int)
    once, tenfold = (fitted_slope(labels, risk, np.arange(200), np.full(200, each), True)[1] for each in (1.0, 10.0))
    assert tenfold == pytest.approx(once)


@pytest.mark.parametrize("is_older", [False, True])
def test_a_risk_that_was_rounded_to_0_flattens_only_an_older_audits_slope(is_older):
    rng = np.random.default_rng(0)
    risk = expit(rng.normal(-5, 1.5, 50_000))
    test = predictions(rng.random(50_000) < risk, risk.round(2))
    stored = {name: value for name, value in as_metrics(test).items() if not is_older or name != "allows_for_rounding"}
    clean = SimpleNamespace(attempts=[SimpleNamespace(verdict=SimpleNamespace(metrics=stored))])
    slope = figures(evolve(test, **unstored_predictions(clean)), None)["slope"]
    assert (abs(slope - 1) < 0.1) != is_older
