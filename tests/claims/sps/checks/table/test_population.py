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
