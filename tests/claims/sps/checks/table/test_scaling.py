"""Inputs that are not scaled as in training."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from xgboost import XGBClassifier

from builders import known_risk
from builders.by_hand import raised, section
from builders.known_risk import FEATURES, fit


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
@pytest.mark.parametrize("model", [LogisticRegression(), XGBClassifier(n_estimators=20, max_depth=2, n_jobs=1)])
def test_a_missing_scaler_is_named_first(model, scaler):
    scaled = (
        scaler.set_output(transform="pandas")
        .fit_transform(known_risk.TRAIN[FEATURES])
        .assign(died=known_risk.TRAIN.died)
    )
    first = known_risk.audit(fit(model, scaled)).conditions[0]
    assert (first.id, first.severity) == ("inputs_mismatch", "severe")
    assert ("z-scored" in first.message) == isinstance(scaler, StandardScaler)


@pytest.mark.parametrize(
    ("log_loss", "auroc", "mismatch"),
    [(0.79, 0.71, True), (0.81, 0.79, False), (0.5, 0.7, False), (0.99, 0.81, True), (1.01, 0.95, False)],
)
def test_scaling_must_help_both_log_loss_and_auroc(log_loss, auroc, mismatch):
    found = section("scaling", {"fits": {"as given": (1.0, 0.7), "z-scored": (log_loss, auroc)}})
    assert raised(found) == ({"inputs_mismatch": "severe"} if mismatch else {})
