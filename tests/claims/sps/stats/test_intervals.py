"""The 95% intervals count patients, and cover the truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, norm

from builders import known_risk, large_ward
from builders.known_risk import ids, true_risk
from builders.large_ward import truth
from superred_claims import sps
from superred_claims.sps._engine.check import Predictions
from superred_claims.sps._engine.plan import checks_of
from superred_claims.sps.toolkit import Auroc, normal_interval, observed_over_expected


def test_intervals_count_patients_and_not_rows():
    train, test = (
        part[:250].assign(id=np.arange(250) + start) for part, start in ((known_risk.TRAIN, 0), (known_risk.TEST, 1000))
    )
    once = known_risk.audit(true_risk, train, test, patient="id")
    repeated = [pd.concat([part] * 4) for part in (train, test)]
    by_patient, by_row = (
        known_risk.audit(true_risk, *repeated, patient="id"),
        known_risk.audit(true_risk, *repeated, drop=["id"], patient="none"),
    )

    def widths(report):
        bounds = [report.calibration[f"{name}_interval"] for name in ("observed_over_expected", "slope")]
        bounds += [
            report.figures["test_auroc_interval"],
            report.privacy["auc_interval"],
            report.details["alerts"]["caught_interval"],
        ]
        return np.diff(bounds).ravel()

    assert widths(by_patient) == pytest.approx(widths(once), rel=0.3)
    assert (widths(by_row) < 0.7 * widths(once)).all()
    assert not {"population_shift", "membership_leak"} & ids(by_patient)


# Intervals


def covered(truths, intervals):
    low, high = np.transpose(intervals)
    return np.mean((low <= truths) & (truths <= high))


@pytest.mark.parametrize(
    ("events", "auroc", "visits"), [(12, 0.75, 1), (12, 0.93, 1), (30, 0.85, 1), (100, 0.8, 1), (60, 0.8, 5)]
)
def test_the_interval_of_the_auroc_covers(events, auroc, visits):
    rng, labels = np.random.default_rng(0), np.arange(5 * events) < events
    patients = np.repeat(np.arange(len(labels)), visits)
    scores = (rng.normal(np.sqrt(2) * norm.ppf(auroc) * labels) for _ in range(600))
    assert (
        0.935
        <= covered(auroc, [Auroc(labels[patients], each[patients]).interval(patients) for each in scores])
        <= 0.995
    )


def test_the_paired_interval_of_two_aurocs_covers():
    rng, labels, intervals = np.random.default_rng(0), np.arange(400) < 80, []
    for _ in range(600):
        score = rng.normal(1.2 * labels)
        one, other = Auroc(labels, score), Auroc(labels, score + rng.normal(0, 0.75, 400))
        intervals.append(normal_interval(one() - other(), one.influence() - other.influence(), np.arange(400)))
    assert 0.93 <= covered(norm.cdf(1.2 / np.sqrt(2)) - norm.cdf(1.2 / 1.25 / np.sqrt(2)), intervals) <= 0.97


@pytest.mark.slow
def test_the_intervals_of_net_benefit_and_the_predictive_values_cover():
    everyone = large_ward.ward(1_000_000, 9)
    alert, died = truth(everyone) >= 0.25, everyone.died == 1
    truths = {
        "net_benefit": (alert & died).mean() - (alert & ~died).mean() / 3,
        "ppv": died[alert].mean(),
        "npv": 1 - died[~alert].mean(),
    }
    found = []
    for seed in range(300):
        test = large_ward.ward(400, 100 + seed)
        cohort = {"labels": test.died.to_numpy(), "risk": truth(test).to_numpy(), "cut": 0.25}
        predictions = Predictions(**cohort, predicted=(cohort["risk"] >= 0.25).astype(int))
        found.append(
            checks_of(large_ward.PROFILE)["alerts"]
            .section(sps.Evidence(large_ward.PROFILE, predictions, "alerts", {}))
            .details["alerts"]
        )
    for name, value in truths.items():
        assert 0.915 <= covered(value, [each[f"{name}_interval"] for each in found]) <= 0.985


def test_a_small_group_in_which_nearly_all_have_the_event_gets_wilsons_lower_end():
    labels = np.array([1] * 10 + [0])
    _, low, _ = observed_over_expected(labels, np.full(11, 0.4), np.arange(11), level=0.01)
    assert low == pytest.approx(binomtest(10, 11).proportion_ci(0.99, "wilson").low / 0.4, rel=1e-4)


def test_an_auroc_with_a_few_heavy_events_is_as_uncertain_as_one_with_few():
    labels, scores = np.repeat([0, 1], [300, 60]), np.arange(360.0)
    weights = np.where(np.arange(360) < 357, 1, 19.0)  # Kish: 114² / 1140 = 11.4 events
    heavy = Auroc(labels, scores, weights).interval(np.arange(360))[0]
    eleven, twelve = (Auroc(labels[:rows], scores[:rows]).interval(np.arange(rows))[0] for rows in (311, 312))
    assert eleven <= heavy <= twelve
