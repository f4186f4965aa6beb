"""Scores that pile up near the threshold."""

import pytest
from scipy.special import expit, logit

from builders.live_log import LOG, REFERENCE, check, found, monitor


@pytest.mark.parametrize(("side", "word"), [(1, "under"), (-1, "over")])
def test_nudged_scores_are_told_from_a_drift(side, word):
    is_nudged = (side * (logit(LOG.risk) - logit(0.3))).between(0, 0.6) & (LOG.index % 2 == 0)
    [finding] = monitor(LOG.assign(risk=LOG.risk.mask(is_nudged, 0.3 - side * 0.01))).periods[-1].findings
    assert finding.id == "threshold_bunching"
    assert f"just {word} the threshold" in finding.message
    assert finding.message.index("mix of patients") < finding.message.index("adjusted")
    narrow = [each.assign(risk=expit(logit(0.3) + (each.lactate - 2) / 2)) for each in (LOG, REFERENCE)]
    drifted = narrow[0].assign(risk=expit(logit(narrow[0].risk) - side * 0.5))
    assert check(monitor(drifted, narrow[1]), "bunching")["status"] == "unsettled"


def test_points_may_pile_up():
    log, reference = (each.assign(risk=(10 * each.risk).round()) for each in (LOG, REFERENCE))
    report = monitor(log, reference, score=True, threshold=4)
    assert not any(found(report))
    nudged = log.assign(risk=log.risk.mask((log.risk == 4) & (log.index % 2 == 0), 3))
    assert found(monitor(nudged, reference, score=True, threshold=4))[2] == {("threshold_bunching", None)}


@pytest.mark.parametrize("decimals", [1, 2])
def test_rounded_risks_are_no_pile(decimals):
    from_month_two = LOG.assign(risk=LOG.risk.mask(LOG.month == 2, LOG.risk.round(decimals)))
    for log, reference in ((from_month_two, REFERENCE), (LOG, REFERENCE.round({"risk": decimals}))):
        assert not any(found(monitor(log, reference)))
