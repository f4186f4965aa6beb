"""The shortcuts for a long table, beside what they stand for."""

import numpy as np
import pytest
import statsmodels.api as sm
from attrs import evolve
from scipy.special import expit, logit

from builders.by_hand import PROFILE, predictions
from superred_claims import sps
from superred_claims.sps._checks.cohort import calibration
from superred_claims.sps._checks.cohort.data.check import Data
from superred_claims.sps._engine.aggregate import _pairing
from superred_claims.sps.toolkit import Auroc

ROWS = 120_000


def evidence(test, resamples):
    return sps.Evidence(evolve(PROFILE, resamples=resamples), test, "data", {"data": []})


def log(rows, patients):
    rng = np.random.default_rng(0)
    whose = np.sort(rng.permutation(rows) % patients)
    risk = expit(rng.normal(-2, 1, patients)[whose] + rng.normal(0, 0.3, rows))
    return predictions(rng.random(patients)[whose] < risk, risk, patients=whose, weights=rng.uniform(1, 2, rows))


def test_shares_are_drawn_as_any_statistic_is():
    test = log(300, 40)
    cells, seen = 2 * test.predicted + test.labels, evidence(test, 100)
    plain = seen.bootstrap(lambda weights: np.bincount(cells, weights * test.risk, 5) / weights.sum())
    assert seen.bootstrap_shares(cells, 5, test.risk) == pytest.approx(plain)


def test_the_projected_auroc_follows_each_draw_and_an_old_store_keeps_its_own():
    test = log(ROWS, 2000)
    whole = evidence(test, 100).bootstrap(Auroc(test.labels, test.risk))
    new, old = (Data().section(evidence(evolve(test, no_shortcuts=each), 100)) for each in (False, True))
    assert 0 < np.abs(new.draws["test AUROC"] - whole).max() < whole.std() / 10
    assert old.draws["test AUROC"] == pytest.approx(whole, abs=1e-12)


def test_sets_of_patients_show_the_binomial_error_though_the_table_is_sorted():
    rows = 300_000
    labels = np.arange(rows) < rows // 3
    draws = evidence(predictions(labels, np.full(rows, 0.3)), 200).bootstrap_shares(labels.astype(int), 2)
    assert draws[:, 1].std() == pytest.approx(np.sqrt(2 / 9 / rows), rel=0.15)


@pytest.mark.parametrize(("patients", "alike"), [(2000, True), (ROWS, False)])
def test_an_older_audit_is_paired_with_a_new_one_only_if_they_drew_the_same_weights(patients, alike):
    test = log(ROWS, patients)
    both = [evolve(test, no_shortcuts=each) for each in (False, True)]
    assert np.allclose(*(evidence(each, 100).bootstrap(lambda weights: weights[:5].copy()) for each in both)) == alike
    assert (_pairing(both[0], PROFILE) == _pairing(both[1], PROFILE)) == alike


def test_the_formula_for_the_eces_noise_is_the_simulations_mean():
    test = log(2500, 500)
    by_formula, simulated = (calibration.figures(test, seed)["ece_noise"] for seed in (None, 0))
    assert by_formula == pytest.approx(simulated, rel=0.03)


def test_a_fit_to_narrow_bins_is_that_to_the_rows():
    test = log(ROWS, 2000)
    found, odds = calibration.figures(test, None), logit(test.risk)
    how = {"family": sm.families.Binomial(), "var_weights": test.weights}
    slope = sm.GLM(test.labels, sm.add_constant(odds), **how).fit().params[1]
    intercept = sm.GLM(test.labels, np.ones(ROWS), offset=odds, **how).fit().params[0]
    assert [found["slope"], found["intercept"]] == pytest.approx([slope, intercept], abs=1e-6)
