"""Whether the test patients are like the training ones."""

import pytest

from builders import known_risk, large_ward
from builders.by_hand import raised, section
from builders.known_risk import finding, true_risk
from builders.large_ward import effects, status


def test_another_population_is_named():
    report = known_risk.audit(true_risk, test=known_risk.TEST.assign(sodium=known_risk.TEST.sodium + 3.4))
    assert "differ most in 'sodium'" in finding(report, "population_shift").message
    assert (report.answers["clinical"], status(report, "privacy")) == ("passed", "unsettled")


@pytest.mark.parametrize(("low", "expected"), [(0.59, {}), (0.61, {"population_shift": "warning"})])
def test_a_shift_needs_its_whole_interval(low, expected):
    assert raised(section("population", {"auc": 0.7, "interval": (low, 0.8), "by_column": {"pulse": 0.7}})) == expected


@pytest.mark.parametrize(("shift", "effect"), [(0.8, "warns"), (1.2, "blocks")])
def test_a_moved_mean_blocks_and_unsettles_privacy(shift, effect):
    report = large_ward.audit("population", "privacy", test=large_ward.TEST.assign(pulse=large_ward.TEST.pulse + shift))
    assert (effects(report), status(report, "privacy")) == ({"population_shift": effect}, "unsettled")
    assert "'pulse'" in report.findings[0].message


def test_reviewed_charts_stand_for_all_the_test_rows():
    test = large_ward.ward(12_000, seed=3)
    alerted = large_ward.truth(test) >= 0.6
    test = test.assign(pulse=test.pulse.mask(alerted), died=test.died.where(alerted | (test.index % 25 == 0)))
    train = large_ward.TRAIN.assign(pulse=large_ward.TRAIN.pulse.mask(large_ward.truth(large_ward.TRAIN) >= 0.6))
    inputs = {"train": train, "test": test, "threshold": 0.6, "blank_label": "unreviewed"}
    report = large_ward.audit("population", "feeds", model=lambda rows: 0.1 + 0.6 * rows.pulse.isna(), **inputs)
    assert report.findings == ()
