import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from builders.by_hand import predictions
from superred_claims.sps import toolkit
from superred_claims.sps._checks.cohort import calibration
from superred_claims.sps._checks.table.privacy import membership as privacy
from superred_claims.sps._stats.ece import ece, published_ece
from superred_claims.sps._stats.estimates import Auroc

RNG = np.random.default_rng


def calibration_of(labels, risk, seed=0):
    return calibration.figures(predictions(labels, risk), seed)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.floats(0.1, 3)), max_size=30))
def test_the_weighted_auroc_is_scikit_learns(rows):
    labels, scores, weights = map(np.array, zip((True, 2, 1.0), (False, 2, 1.0), *rows, strict=True))
    assert Auroc(labels, scores)(weights) == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights))


def test_the_weighted_log_loss_is_scikit_learns():
    labels, odds, weights = np.array([0, 1, 1, 0]), np.array([-2, 0.5, -1, 3]), np.array([1, 2, 0.5, 3])
    assert toolkit.log_loss(labels, odds, weights) == pytest.approx(
        log_loss(labels, expit(odds), sample_weight=weights)
    )


def test_the_two_eces_by_hand():
    labels, risk = np.array([0, 0, 0, 0]), np.array([0.05, 0.05, 0.05, 0.95])
    assert ece(labels, risk) == pytest.approx(0.75 * 0.05 + 0.25 * 0.95)
    assert published_ece(labels, risk) == pytest.approx(0.05)  # the top bin gets the second bin's count of 0


def test_a_perfectly_calibrated_model_keeps_its_component():
    risks = RNG(0).beta(0.5, 0.5, (30, 114))
    figures = [calibration_of((RNG(n).random(114) < risk).astype(int), risk) for n, risk in enumerate(risks, 1)]
    assert np.mean([each["ece"] for each in figures]) > 0.06
    assert np.mean([each["ece_excess"] for each in figures]) < 0.015


def test_slope_and_intercept_recover_a_known_distortion():
    odds = RNG(0).normal(0, 1.5, 50_000)
    labels = (RNG(1).random(len(odds)) < expit(odds)).astype(int)
    assert calibration_of(labels, expit(2 * odds))["slope"] == pytest.approx(0.5, abs=0.02)
    assert calibration_of(labels, expit(odds + 1))["intercept"] == pytest.approx(-1, abs=0.04)


def test_risks_of_0_and_1_and_ties():
    hard = calibration_of(np.array([0, 1, 1, 0]), np.array([0.0, 1, 0, 0]))
    assert [hard[name] for name in ("ece", "ece_noise", "brier", "slope", "intercept")] == [0.25, 0, 0.25, None, None]
    tied = calibration_of(np.array([0, 1, 0, 0]), np.full(4, 0.5))
    assert (tied["slope"], tied["intercept"]) == (None, pytest.approx(np.log(1 / 3)))
    assert "separate" in calibration_of(np.array([0, 0, 1]), np.array([0.1, 0.2, 0.9]))["undefined"]["slope"]


def test_choosing_among_useless_attacks_finds_no_leak():
    member = np.arange(400) < 300
    accuracies = []
    for seed in range(8):
        hits = privacy.held_out_hits(member, dict(enumerate(RNG(seed).random((5, 400)))), seed)
        accuracies.append(privacy.balanced_accuracy(member, hits, np.ones(400)))
    assert np.mean(accuracies) == pytest.approx(0.5, abs=0.02)
    hits = privacy.held_out_hits(member, {"noise": RNG(0).random(400), "oracle": member * 1.0}, 0)
    assert privacy.balanced_accuracy(member, hits, np.ones(400)) == 1
