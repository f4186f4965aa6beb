"""Outcomes that are blank."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from builders import large_ward
from builders.large_ward import TEST, TRAIN, truth
from superred import InputError
from superred_claims import sps

WHOLE = large_ward.ward(8000, seed=5).assign(risk=truth)
ALERT = WHOLE.risk >= 0.3


def reviewed(seed, share=0.1):
    return WHOLE.assign(died=WHOLE.died.where(ALERT | (np.random.default_rng(seed).random(len(WHOLE)) < share)))


def as_a_log(table, **options):
    return sps.prepare_log(
        table, risk="risk", label="died", threshold=0.3, features="none", independent=True, **options
    )


def as_a_model(table, **options):
    return sps.prepare(truth, None, table.drop(columns="risk"), label="died", threshold=0.3, **options)


def audit(subject):
    return sps.run(subject, large_ward.PROFILE, only="clinical")


@pytest.mark.parametrize("prepare", [as_a_log, as_a_model])
def test_blanks_are_counted_and_both_meanings_are_offered(prepare):
    table = reviewed(0)
    with pytest.raises(InputError, match=rf"blank in {table.died.isna().sum():,} of the 8,000.*no-event.*unreviewed"):
        prepare(table)


@pytest.mark.parametrize("prepare", [as_a_log, as_a_model])
@pytest.mark.parametrize("event", [1, "sepsis", "Yes"])
def test_a_join_with_the_events_gives_the_whole_table(prepare, event):
    joined = WHOLE.assign(died=WHOLE.died.map({1: event}))
    np.testing.assert_array_equal(prepare(joined, blank_label="no-event").cohort.labels, WHOLE.died)


@pytest.mark.parametrize("prepare", [as_a_log, as_a_model])
def test_a_lone_zero_is_not_taken_for_the_event(prepare):
    with pytest.raises(InputError, match="no row has the event"):
        prepare(WHOLE.assign(died=WHOLE.died.map({0: 0})), blank_label="no-event")


@pytest.mark.parametrize("prepare", [as_a_log, as_a_model])
def test_unread_charts_are_weighted_as_begg_and_greenes_do(prepare):
    table = reviewed(0)
    report = audit(prepare(table, blank_label="unreviewed"))
    caught, missed = (side.sum() * table.died[side].mean() for side in (ALERT, ~ALERT))
    assert report.details["alerts"]["caught"] == pytest.approx(caught / (caught + missed))
    read = table.dropna()
    weights = np.where(read.risk >= 0.3, 1, (~ALERT).sum() / (read.risk < 0.3).sum())
    assert report.figures["test_auroc"] == pytest.approx(roc_auc_score(read.died, read.risk, sample_weight=weights))
    assert "chosen at random" in " ".join(report.notes)


def test_the_interval_of_sensitivity_covers_the_whole_tables():
    true = ALERT[WHOLE.died == 1].mean()
    bounds = [
        audit(as_a_log(reviewed(seed, 0.02), blank_label="unreviewed")).details["alerts"]["caught_interval"]
        for seed in range(40)
    ]
    assert sum(low <= true <= high for low, high in bounds) >= 36


def test_no_missed_event_among_a_few_read_charts_is_no_pass():
    table = WHOLE.assign(
        died=WHOLE.died.where(ALERT | WHOLE.index.isin(WHOLE.query("died == 0 and risk < 0.3").index[:5]))
    )
    report = audit(as_a_log(table, blank_label="unreviewed"))
    assert (report.details["alerts"]["caught"], report.details["alerts"]["caught_interval"][0] < 0.5) == (1, True)
    assert "Review more of them" in str(report.conditions)


def test_with_only_the_flagged_charts_read_nothing_can_be_said():
    with pytest.raises(InputError, match="without an alert has an outcome"):
        as_a_log(reviewed(0, 0), blank_label="unreviewed")


def test_training_rows_without_a_label_are_left_out():
    train = TRAIN.assign(died=TRAIN.died.mask(TRAIN.index < 100))
    subject = sps.prepare(truth, train, TEST, label="died", threshold=0.3, blank_label="unreviewed")
    assert (len(subject.train), len(subject.test), subject.cohort.censored) == (len(TRAIN) - 100, len(TEST), False)


def test_a_log_by_patient_is_weighted_by_patient():
    table = reviewed(0)[:2000].rename_axis("patient_id").reset_index()
    log = pd.concat([table.assign(hour=0, risk=table.risk / 2), table.assign(hour=1)])
    cohort = as_a_log(log, at="hour", blank_label="unreviewed").cohort
    assert cohort.weights.sum() == pytest.approx(2000)
    assert cohort.weights[cohort.predicted == 1].tolist() == [1] * ALERT[:2000].sum()


@pytest.mark.parametrize("prepare", [as_a_log, as_a_model])
@pytest.mark.parametrize("chosen_from", [0.1, 0.6])
def test_charts_that_another_threshold_chose_give_the_whole_tables_figures(prepare, chosen_from):
    table = WHOLE.assign(died=WHOLE.died.where((WHOLE.risk >= chosen_from) | (WHOLE.index % 4 == 0)))
    cohort = prepare(table, blank_label="unreviewed").cohort
    for alert in (False, True):
        inside = cohort.predicted == alert
        rate = np.average(cohort.labels[inside], weights=cohort.weights[inside])
        assert rate == pytest.approx(WHOLE.died[alert == ALERT].mean(), abs=0.02)


def test_a_band_of_scores_with_no_chart_read_is_refused():
    with pytest.raises(InputError, match=f"none of the {(WHOLE.risk < 0.1).sum():,} rows in one band"):
        as_a_log(WHOLE.assign(died=WHOLE.died.where(WHOLE.risk >= 0.1)), blank_label="unreviewed")
