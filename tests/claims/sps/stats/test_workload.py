"""Models at an equal number of alerts."""

from itertools import permutations

import numpy as np
import pytest

from superred_claims.sps._stats.workload import Ranking, at_equal_alerts


def compared(labels, alert, risk, patients=None):
    ones = np.ones(len(labels))
    patients = np.arange(len(labels)) if patients is None else patients
    return at_equal_alerts(labels, patients, alert, ones, Ranking.of(risk, ones), 400, 0)


@pytest.mark.parametrize("alerts", range(7))
def test_tied_scores_get_the_mean_over_every_order_of_the_rows(alerts):
    points, labels = np.array([3, 2, 2, 2, 1, 1]), np.array([1, 1, 0, 0, 1, 0])
    caught = [labels[sorted(order, key=lambda row: -points[row])[:alerts]].sum() for order in permutations(range(6))]
    assert Ranking.of(points, np.ones(6)).caught(labels, alerts / 6) == pytest.approx(np.mean(caught) / 3)


@pytest.mark.parametrize(("lead", "is_sure"), [(2, False), (12, True)])
def test_a_lead_of_a_few_patients_is_not_sure(lead, is_sure):
    """McNemar's exact test gives p = 0.5 for two to none, and 0.0005 for twelve."""
    labels = (np.arange(400) < 30).astype(int)
    found = compared(labels, (np.arange(400) >= lead) & (np.arange(400) < 200), -np.arange(400.0))
    assert (found.other - found.own, found.interval[0] > 0) == (pytest.approx(lead / 30), is_sure)


def test_a_patient_counts_once():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 300)
    columns = labels, labels + rng.normal(size=300) > 1, labels + rng.normal(size=300), np.arange(300)
    once, often = compared(*columns), compared(*(np.tile(each, 5) for each in columns))
    assert often.interval == pytest.approx(once.interval, abs=1e-3)
