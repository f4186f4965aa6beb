"""Whether the log's risks are those of the audited model."""

import pytest

from builders.live_log import INPUTS, REFERENCE, check, encoded_model, found, monitor, spoilt
from superred import InputError


def test_another_model_is_told_from_rounding(deployed):
    (model, log), other, reference = deployed, encoded_model(REFERENCE[:1000]), REFERENCE.drop(columns="risk")
    log = spoilt(log=log, risk=lambda t: other.predict_proba(t[INPUTS])[:, 1])
    report = monitor(log, reference.drop(columns="died"), model, label=None)
    assert [check(report, "model", n)["status"] for n in range(3)] == ["passed", "passed", "failed"]
    with pytest.raises(InputError, match="this is not the model that gave 'risk'"):
        monitor(log, REFERENCE, model)


def test_rows_that_the_model_cannot_score_are_no_pass(deployed):
    (model, log), reference = deployed, REFERENCE.drop(columns="risk")
    report = monitor(spoilt(log=log, ward=lambda t: t.ward.replace("icu", "new")), reference, model)
    assert (found(report)[2], check(report, "model")["status"]) == ({("feed_broken", "ward")}, "unsettled")
    report = monitor(log.drop(columns="dose"), reference, model)
    assert [check(report, name)["status"] for name in ("feeds", "model")] == ["failed", "unsettled"]


def test_digits_that_were_cut_off_are_no_other_model(deployed):
    (model, log), reference = deployed, REFERENCE.drop(columns="risk")
    risk = model.predict_proba(log[INPUTS])[:, 1]
    for shift, status in ((0, "passed"), (0.01, "failed")):
        cut = log.assign(risk=(risk - shift).clip(0) * 100 // 1 / 100)[:1000]
        assert check(monitor(cut, reference, model), "model")["status"] == status
