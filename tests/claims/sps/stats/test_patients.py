"""Errors by patient are those that statsmodels gives, and cover the truth when stays are unequal."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import t

from superred.stats import clustered, wilson
from superred_claims.sps.toolkit import (
    bootstrap,
    design_effects,
    interval,
    pooled,
    share_interval,
    standard_error,
    withheld,
)


def stays(rng, count, sigma=1.5):
    return np.repeat(np.arange(count), np.ceil(rng.lognormal(1, sigma, count)).astype(int))


def test_equal_stays_get_the_cluster_robust_error():
    rng, patients = np.random.default_rng(0), np.repeat(np.arange(50), 4)
    values = rng.normal(size=50)[patients] + rng.normal(size=200)
    fit = sm.OLS(values, np.ones(200)).fit(cov_type="cluster", cov_kwds={"groups": patients, "use_correction": False})
    assert standard_error((values - values.mean()) / 200, patients) == pytest.approx(fit.bse[0])


def test_unequal_stays_get_the_jackknifes_error_and_students_t():
    rng = np.random.default_rng(0)
    patients = stays(rng, 50)
    values, sizes = rng.normal(size=50)[patients] + rng.normal(size=len(patients)), np.bincount(patients)
    jackknife = sm.GEE(values, np.ones(len(values)), patients).fit(cov_type="bias_reduced").bse[0]
    student = t.ppf(0.975, sizes.sum() ** 2 / (sizes @ sizes) - 1) / t.ppf(0.975, 49)
    assert standard_error((values - values.mean()) / len(values), patients) == pytest.approx(
        jackknife * student * 49 / 50
    )


def test_a_share_of_copies_is_worth_kishs_number_of_patients():
    patients = np.repeat(np.arange(12), [30] + [2] * 11)
    marks = patients % 4 == 1
    expected = pytest.approx(wilson(6 / 52, 52**2 / (30**2 + 11 * 2**2)))
    assert share_interval(marks, np.ones(52), patients) == expected
    assert clustered(marks.tolist(), patients.tolist()) == expected


def test_a_rare_outcome_is_covered_though_the_longest_stays_seldom_have_it():
    rng, by_wilson, by_bootstrap = np.random.default_rng(0), [], []
    for seed in range(300):
        patients = stays(rng, 150)
        marks = (rng.random(150) < 0.2)[patients]
        draws = bootstrap(lambda weights, marks=marks: weights @ marks / weights.sum(), patients, 120, [seed], marks)
        by_bootstrap.append(interval(draws, marks.mean()))
        by_wilson.append(share_interval(marks, np.ones(len(marks)), patients))
    for intervals in (by_wilson, by_bootstrap):
        assert 0.92 <= np.mean([low <= 0.2 <= high for low, high in intervals]) <= 0.99


def test_risks_that_are_too_low_do_not_read_as_a_likeness_between_a_patients_rows():
    rng, patients, bins = np.random.default_rng(0), np.repeat(np.arange(500), 20), np.zeros(10_000, int)
    assert design_effects((rng.random(10_000) < 0.6) - 0.1, patients, bins) == pytest.approx([1], abs=0.15)
    assert design_effects((rng.random(500) < 0.6)[patients] - 0.1, patients, bins) == pytest.approx([20])


def test_patients_who_move_between_small_groups_count_once_in_their_pool():
    wards = np.repeat(["a", "b", "c", "d"], [8, 8, 20, 30])
    patients = np.concatenate([np.arange(8), np.arange(58)])
    lines = pooled({name: wards == name for name in "abcd"}, "others", patients)
    assert lines == {"c and rarer groups": ["c", "a", "b"], "d": ["d"]}
    cells = {"a": [8], "b": [8], "c": [20], "d": [30]}
    assert withheld(cells, (), lambda names: [len(set(patients[np.isin(wards, list(names))]))]) == {"a", "b", "c"}
