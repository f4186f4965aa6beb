"""The model beside a plain regression."""

import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import clinical
from builders import large_ward
from builders.large_ward import effects


@pytest.mark.parametrize(("pulse", "expected"), [(0.7, {}), (0, {"beaten_by_reference": "blocks"})])
def test_a_plain_regression_must_not_do_clearly_better(pulse, expected):
    report = large_ward.audit("reference", model=lambda rows: expit(1.5 * rows.lactate + pulse * rows.pulse - 1.5))
    assert effects(report) == expected
    plain = (
        clinical.scaled_logistic()
        .fit(large_ward.TRAIN[large_ward.NUMBERS], large_ward.TRAIN.died)
        .predict_proba(large_ward.TEST[large_ward.NUMBERS])[:, 1]
    )
    assert report.details["reference"]["auroc"] == pytest.approx(roc_auc_score(large_ward.TEST.died, plain), abs=1e-4)
