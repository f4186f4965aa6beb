"""Whether the log's risks are those of the audited model."""

import pytest
from scipy.special import expit

from builders.live_log import INPUTS, LOG, REFERENCE, check, encoded_model, found, monitor, spoilt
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


def test_a_function_is_given_ids_and_dates_which_are_not_watched():
    def model(rows):
        assert rows.stay_id.is_unique
        return expit(1.2 * (rows.lactate - 2) + (rows.pulse - 95) / 40 - 1).to_numpy()

    log, reference = (
        each.assign(stay_id=first + each.index, admit_day=first + each.index // 50)
        for each, first in ((LOG, 9000), (REFERENCE, 0))
    )
    report = monitor(log, reference, model)
    assert (report.columns, [each.status for each in report.periods]) == (INPUTS, ["passed"] * 3)
