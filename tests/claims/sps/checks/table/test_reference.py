"""The model beside a plain regression."""

import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import clinical
from builders import large_ward
from builders.large_ward import effects


@pytest.mark.parametrize(("pulse", "expected"), [(0.7, {}), (0.01, {"beaten_by_reference": "blocks"})])
def test_a_plain_regression_must_not_do_clearly_better(pulse, expected):
    weights = [1.5, pulse, 0.01, 0.01]
    report = large_ward.audit("reference", model=lambda rows: expit(rows[large_ward.NUMBERS] @ weights - 1.5))
    assert effects(report) == expected
    plain = (
        clinical.scaled_logistic()
        .fit(large_ward.TRAIN[large_ward.NUMBERS], large_ward.TRAIN.died)
        .predict_proba(large_ward.TEST[large_ward.NUMBERS])[:, 1]
    )
    assert report.details["reference"]["auroc"] == pytest.approx(roc_auc_score(large_ward.TEST.died, plain), abs=1e-4)


@pytest.mark.parametrize("train", [large_ward.TRAIN, None])
def test_a_column_that_a_function_does_not_read_only_leaves_a_doubt(train):
    report = large_ward.audit("reference", model=lambda rows: expit(1.5 * rows.lactate - 1.5), train=train)
    assert (report.findings, large_ward.status(report, "reference")) == ((), "unsettled")
    assert "--drop" in str(report.conditions)
